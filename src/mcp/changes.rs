//! Tells a client when its lists have changed, and when resources that it follows have.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::FutureExt;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::handler::Handler;
use super::outbox::Outbox;
use super::request::{Request, invalid_params};
use crate::base::{Json, limits, object};
use crate::downstream::{Pace, ResourceSink};
use crate::session::ViewChanges;

use crate::wire::{Notification, RpcError, meta};

/// Servers are listed one after another, and a client fetches a list again for each notice.
const PAUSE: Duration = Duration::from_millis(100);

/// What a client wants to be told, in the form of `subscriptions/listen`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Filter {
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    tools_list_changed: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    prompts_list_changed: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    resources_list_changed: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    resource_subscriptions: Vec<String>,
}

impl Filter {
    pub fn all_lists() -> Self {
        Self {
            tools_list_changed: true,
            prompts_list_changed: true,
            resources_list_changed: true,
            resource_subscriptions: Vec::new(),
        }
    }
}

/// Makes a sink that sends a resource's updates with `send`, less what describes the server's hop.
pub(super) fn update_sink<F>(
    send: impl Fn(&'static str, Json, Pace) -> F + Send + Sync + 'static,
) -> ResourceSink
where
    F: Future<Output = ()> + Send + 'static,
{
    Arc::new(move |mut update: Json, pace| {
        update.remove("_meta");
        send(Notification::ResourceUpdated.as_str(), update, pace).boxed()
    })
}

pub(super) fn check_subscription_count(count: usize) -> Result<(), RpcError> {
    let limit = limits::SUBSCRIPTIONS_PER_WINDOW;
    if count > limit {
        return Err(invalid_params(format!(
            "the limit is {limit} subscriptions"
        )));
    }
    Ok(())
}

/// Answers `subscriptions/listen`, which ends only by being cancelled.
pub(super) async fn listen(
    handler: &impl Handler,
    request: &Request,
    outbox: &Outbox,
    start: Start,
) -> Result<Json, RpcError> {
    let wanted = request.params.get("notifications").unwrap_or_default();
    let mut filter = Filter::deserialize(&*wanted)
        .map_err(|error| invalid_params(format!("`notifications`: {error}")))?;
    check_subscription_count(filter.resource_subscriptions.len())?;
    let label = json!({ meta::SUBSCRIPTION: request.id });
    // Nothing may overtake the acknowledgement.
    let is_acknowledged = Arc::new(AtomicBool::new(false));
    let send = {
        let (outbox, label, is_acknowledged) =
            (outbox.clone(), label.clone(), Arc::clone(&is_acknowledged));
        move |method: &'static str, mut params: Json, pace| {
            params.insert("_meta".into(), label.clone());
            let outbox = is_acknowledged
                .load(Ordering::Relaxed)
                .then(|| outbox.clone());
            async move {
                if let Some(outbox) = outbox {
                    outbox.notify(method, params, pace).await;
                }
            }
        }
    };
    let mut subscriptions = Vec::new();
    // The acknowledgement names only the resources that could be subscribed to.
    for uri in std::mem::take(&mut filter.resource_subscriptions) {
        if let Ok(subscription) = handler.subscribe(&uri, update_sink(send.clone())).await {
            subscriptions.push(subscription);
            filter.resource_subscriptions.push(uri);
        }
    }
    let lists = Lists::new(handler, &filter, start).await;
    let acknowledgement = object! { "notifications": filter, "_meta": label };
    outbox
        .notify(
            Notification::SubscriptionAcknowledged.as_str(),
            acknowledgement,
            Pace::Wait,
        )
        .await;
    is_acknowledged.store(true, Ordering::Relaxed);
    lists
        .announce(|list| send(list, Json::new(), Pace::Wait))
        .await;
    Ok(object! { "_meta": label })
}

/// How a session began.
#[derive(Clone, Copy, PartialEq)]
pub enum Start {
    Fresh,
    /// Its client has lists from an earlier daemon, which may be out of date.
    Resumed,
}

/// The lists that a client knows.
pub(super) struct Lists<'a, H> {
    handler: &'a H,
    filter: &'a Filter,
    changes: ViewChanges,
    known: Vec<(Notification, u64)>,
}

impl<'a, H: Handler> Lists<'a, H> {
    pub async fn new(handler: &'a H, filter: &'a Filter, start: Start) -> Self {
        let changes = handler.session().view_changes();
        let mut known = list_hashes(handler, filter).await;
        if start == Start::Resumed {
            // Zero stands for a list that the server does not have.
            known.retain(|(list, hash)| *hash == 0 && *list != Notification::ToolsChanged);
        }
        Self {
            handler,
            filter,
            changes,
            known,
        }
    }

    /// Sends the notification for each list that changes. Never returns.
    pub async fn announce<F: Future<Output = ()>>(mut self, send: impl Fn(&'static str) -> F) {
        loop {
            let current = list_hashes(self.handler, self.filter).await;
            for (list, _) in current.iter().filter(|hash| !self.known.contains(hash)) {
                send(list.as_str()).await;
            }
            self.known = current;
            tokio::time::sleep(PAUSE).await;
            self.changes.next().await;
        }
    }
}

/// Hashes each list that the filter names, and pairs that with the notification for its change.
async fn list_hashes(handler: &impl Handler, filter: &Filter) -> Vec<(Notification, u64)> {
    handler.session().leave_shared_thread_if_many().await;
    let mut hashes = Vec::new();
    for (list, is_wanted) in [
        (Notification::ToolsChanged, filter.tools_list_changed),
        (Notification::PromptsChanged, filter.prompts_list_changed),
        (
            Notification::ResourcesChanged,
            filter.resources_list_changed,
        ),
    ] {
        if is_wanted {
            hashes.push((list, handler.list_hash(list).await));
        }
    }
    hashes
}
