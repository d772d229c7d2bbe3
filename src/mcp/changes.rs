//! Tells a client when its lists have changed, and when resources that it follows have.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::broadcast;

use super::handler::Handler;
use super::outbox::Outbox;
use super::request::{Request, invalid_params};
use crate::base::{Json, limits, object};
use crate::downstream::ResourceSink;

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

/// Updates of resources on their way to a client. One that falls behind loses the oldest.
#[derive(Clone)]
pub(super) struct Updates(broadcast::Sender<Json>);

impl Default for Updates {
    fn default() -> Self {
        Self(broadcast::Sender::new(64))
    }
}

impl Updates {
    pub fn sink(&self) -> ResourceSink {
        let sender = self.0.clone();
        Arc::new(move |mut update: Json| {
            update.remove("_meta");
            let _ = sender.send(update);
        })
    }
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
) -> Result<Json, RpcError> {
    let mut filter =
        Filter::deserialize(request.params.get("notifications").unwrap_or(&Value::Null))
            .map_err(|error| invalid_params(format!("`notifications`: {error}")))?;
    check_subscription_count(filter.resource_subscriptions.len())?;
    let updates = Updates::default();
    let mut subscriptions = Vec::new();
    // The acknowledgement names only the resources that could be subscribed to.
    for uri in std::mem::take(&mut filter.resource_subscriptions) {
        if let Ok(subscription) = handler.subscribe(&uri, updates.sink()).await {
            subscriptions.push(subscription);
            filter.resource_subscriptions.push(uri);
        }
    }
    let label = json!({ meta::SUBSCRIPTION: request.id });
    announce(handler, &filter, &updates, outbox, Some(&label)).await;
    Ok(object! { "_meta": label })
}

/// Sends notifications for as long as it runs. `label` is the `_meta` of a stateless client's
/// subscription.
pub(super) async fn announce(
    handler: &impl Handler,
    filter: &Filter,
    updates: &Updates,
    outbox: &Outbox,
    label: Option<&Value>,
) {
    let notify = async |notification, mut params: Json| {
        if let Some(label) = label {
            params.insert("_meta".into(), label.clone());
        }
        outbox
            .notify(Notification::as_str(notification), params)
            .await;
    };
    let mut view_changes = handler.session().view_changes();
    let mut updates = updates.0.subscribe();
    let mut known = list_hashes(handler, filter).await;
    if label.is_some() {
        let params = object! { "notifications": filter };
        notify(Notification::SubscriptionAcknowledged, params).await;
    }
    loop {
        tokio::select! {
            update = updates.recv() => {
                if let Ok(update) = update {
                    notify(Notification::ResourceUpdated, update).await;
                }
                continue;
            }
            () = view_changes.next() => {}
        }
        let current = list_hashes(handler, filter).await;
        for (notification, _) in current.iter().filter(|hash| !known.contains(hash)) {
            notify(*notification, Json::new()).await;
        }
        known = current;
        tokio::time::sleep(PAUSE).await;
    }
}

/// Hashes each list that the filter names, and pairs that with the notification for its change.
async fn list_hashes(handler: &impl Handler, filter: &Filter) -> Vec<(Notification, u64)> {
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
