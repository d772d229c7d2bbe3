//! What passes outside any call: changed lists, updated resources and the client's roots.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::broadcast;

use super::{Conversation, Incoming, Outlet, invalid};
use crate::base::{Json, digest, limits, object};
use crate::wire::{RpcError, meta};

/// Servers are listed one after another, and a client fetches a list again for each notice.
const PAUSE: Duration = Duration::from_millis(100);

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Filter {
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    tools_list_changed: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    prompts_list_changed: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    resources_list_changed: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    resource_subscriptions: Vec<String>,
}

/// Updates of resources on their way to a client. One that falls behind loses the oldest.
pub(super) struct Updates(broadcast::Sender<Json>);

impl Default for Updates {
    fn default() -> Self {
        Self(broadcast::Sender::new(64))
    }
}

impl Updates {
    pub fn sink(&self) -> impl Fn(Json) + Send + Sync + 'static {
        let sender = self.0.clone();
        move |update| drop(sender.send(update))
    }
}

pub(super) fn check_subscriptions(count: usize) -> Result<(), RpcError> {
    if count > limits::SUBSCRIPTIONS_PER_WINDOW {
        return Err(invalid(format!(
            "the limit is {} subscriptions",
            limits::SUBSCRIPTIONS_PER_WINDOW
        )));
    }
    Ok(())
}

impl Conversation {
    /// Runs beside a session for as long as it lasts.
    pub(super) async fn accompany(self: Arc<Self>) {
        let all = Filter {
            tools_list_changed: true,
            prompts_list_changed: true,
            resources_list_changed: true,
            ..Filter::default()
        };
        let following_roots = async {
            let mut changes = self.roots_changed.subscribe();
            while self.declares_roots() {
                // A client that never answers must not keep a later change from being asked about.
                tokio::select! {
                    roots = self.standing.request("roots/list", json!({})) => self.adopt_roots(roots.ok().as_ref()),
                    _ = changes.changed() => continue,
                }
                let _ = changes.changed().await;
            }
        };
        tokio::join!(
            self.announce(&all, &self.updates, self.standing.as_ref(), None),
            following_roots
        );
    }

    pub(super) fn adopt_roots(&self, answer: Option<&Value>) {
        let roots = answer
            .and_then(|answer| answer["roots"].as_array())
            .into_iter()
            .flatten();
        let folder = |uri: &str| match url::Url::parse(uri)
            .ok()
            .and_then(|url| url.to_file_path().ok())
        {
            // Some editors send a plain path.
            None => Some(std::path::PathBuf::from(uri)).filter(|path| path.is_absolute()),
            found => found,
        };
        self.router.set_root(
            &self.window,
            roots
                .filter_map(|root| folder(root["uri"].as_str()?))
                .next()
                .as_deref(),
        );
    }

    /// Answers `subscriptions/listen`, which ends only by being cancelled.
    pub(super) async fn listen(
        &self,
        request: &Incoming,
        outlet: &dyn Outlet,
    ) -> Result<Json, RpcError> {
        let filter =
            Filter::deserialize(request.params.get("notifications").unwrap_or(&Value::Null));
        let mut filter = filter.map_err(|error| invalid(format!("`notifications`: {error}")))?;
        check_subscriptions(filter.resource_subscriptions.len())?;
        let (updates, mut subscriptions) = (Updates::default(), Vec::new());
        for uri in std::mem::take(&mut filter.resource_subscriptions) {
            if let Ok(subscription) = self
                .router
                .subscribe(&self.window, &uri, updates.sink())
                .await
            {
                subscriptions.push(subscription);
                filter.resource_subscriptions.push(uri);
            }
        }
        let label = json!({ meta::SUBSCRIPTION: request.id });
        self.announce(&filter, &updates, outlet, Some(&label)).await;
        Ok(object! { "_meta": label })
    }

    /// `label` is the `_meta` of a stateless client's subscription.
    async fn announce(
        &self,
        filter: &Filter,
        updates: &Updates,
        outlet: &dyn Outlet,
        label: Option<&Value>,
    ) {
        let tell = async |method: &str, mut params: Json| {
            params.extend(label.map(|label| ("_meta".to_owned(), label.clone())));
            outlet.notify(method, params).await;
        };
        let (mut snapshots, mut moves, mut updates) = (
            self.router.catalog.subscribe(),
            self.window.moves(),
            updates.0.subscribe(),
        );
        let mut told = self.fingerprints(filter).await;
        if label.is_some() {
            tell(
                "notifications/subscriptions/acknowledged",
                object! { "notifications": filter },
            )
            .await;
        }
        loop {
            tokio::select! {
                update = updates.recv() => {
                    if let Ok(update) = update {
                        tell("notifications/resources/updated", update).await;
                    }
                    continue;
                }
                Ok(()) = snapshots.changed() => {}
                Ok(()) = moves.changed() => {}
            }
            let now = self.fingerprints(filter).await;
            for (kind, _) in now.iter().filter(|fingerprint| !told.contains(fingerprint)) {
                tell(&format!("notifications/{kind}/list_changed"), Json::new()).await;
            }
            told = now;
            tokio::time::sleep(PAUSE).await;
        }
    }

    async fn fingerprints(&self, filter: &Filter) -> Vec<(&'static str, String)> {
        let (router, window, mut lists) = (&self.router, &self.window, Vec::new());
        if filter.tools_list_changed {
            lists.push(("tools", json!(router.list_tools(window).await)));
        }
        if filter.prompts_list_changed {
            lists.push(("prompts", json!(router.list_prompts(window).await)));
        }
        if filter.resources_list_changed {
            lists.push((
                "resources",
                json!([
                    router.list_resources(window).await,
                    router.list_templates(window).await
                ]),
            ));
        }
        lists
            .into_iter()
            .map(|(kind, list)| (kind, digest(list.to_string())))
            .collect()
    }
}
