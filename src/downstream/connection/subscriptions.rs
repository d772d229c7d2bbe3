//! Subscriptions to a server's resources. All followers of a resource share one at the server.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::error::CallError;
use super::followers::ResourceSink;
use super::inbox::Inbox;
use super::peer::Connection;
use crate::base::{object, tasks};
use crate::wire::Method;

const LISTEN_AGAIN_AFTER: Duration = Duration::from_secs(5);

/// Keeps a resource's updates coming until it is dropped.
pub struct ResourceWatch {
    inbox: Arc<Inbox>,
    uri: String,
    key: u64,
}

impl Drop for ResourceWatch {
    fn drop(&mut self) {
        let mut all = self.inbox.subscriptions.0.lock();
        if let Some(followers) = all.get_mut(&self.uri) {
            followers.sinks.remove(&self.key);
            if followers.sinks.is_empty() {
                all.remove(&self.uri);
            }
        }
    }
}

impl Connection {
    /// Passes updates of `uri` to `sink`. Returns once the server has a subscription.
    ///
    /// If another follower's request is under way, this one waits for it, and asks again if that
    /// fails.
    pub async fn follow(
        self: &Arc<Self>,
        uri: &str,
        sink: ResourceSink,
    ) -> Result<ResourceWatch, CallError> {
        let watch = ResourceWatch {
            inbox: Arc::clone(&self.inbox),
            uri: uri.to_owned(),
            key: fastrand::u64(..),
        };
        let subscription = {
            let mut all = self.inbox.subscriptions.0.lock();
            let followers = all.entry(uri.to_owned()).or_default();
            followers.sinks.insert(watch.key, sink);
            Arc::clone(&followers.subscription)
        };
        subscription.get_or_try_init(|| self.subscribe(uri)).await?;
        Ok(watch)
    }

    /// Subscribes at the server, until the returned guard is dropped.
    async fn subscribe(self: &Arc<Self>, uri: &str) -> Result<DropGuard, CallError> {
        if !self.is_stateless() {
            self.request(Method::Subscribe, object! { "uri": uri })
                .await?;
        }
        let unwanted = CancellationToken::new();
        let guard = unwanted.clone().drop_guard();
        let this = Arc::clone(self);
        let uri = uri.to_owned();
        tasks::spawn("subscription", async move {
            tokio::select! {
                () = this.keep_subscription(uri, unwanted) => {}
                () = this.ended() => {}
            }
        });
        Ok(guard)
    }

    async fn keep_subscription(&self, uri: String, unwanted: CancellationToken) {
        if self.is_stateless() {
            let listening = self.listen(json!({ "resourceSubscriptions": [uri] }));
            unwanted.run_until_cancelled(listening).await;
            return;
        }
        unwanted.cancelled().await;
        let has_new_followers = self.inbox.subscriptions.0.lock().contains_key(&uri);
        if !has_new_followers {
            let _ = self
                .request(Method::Unsubscribe, object! { "uri": uri })
                .await;
        }
    }

    /// Keeps a stateless server's notification stream open, unless it has none.
    pub async fn listen(&self, filter: Value) {
        while self
            .request(Method::Listen, object! { "notifications": filter })
            .await
            .is_ok()
        {
            tokio::time::sleep(LISTEN_AGAIN_AFTER).await;
        }
    }
}
