//! Tells a client when its lists have changed, and when resources that it follows have.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::broadcast;

use super::outbox::Outbox;
use super::request::{Request, invalid_params};
use crate::base::{Json, limits, object};
use crate::downstream::ResourceSink;

use crate::tools::{self, Context};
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
pub(super) struct Updates(broadcast::Sender<Json>);

impl Default for Updates {
    fn default() -> Self {
        Self(broadcast::Sender::new(64))
    }
}

impl Updates {
    pub fn sink(&self) -> ResourceSink {
        let sender = self.0.clone();
        Arc::new(move |update| {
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
    context: Context<'_>,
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
        if let Ok(subscription) = tools::resources::subscribe(context, &uri, updates.sink()).await {
            subscriptions.push(subscription);
            filter.resource_subscriptions.push(uri);
        }
    }
    let label = json!({ meta::SUBSCRIPTION: request.id });
    announce(context, &filter, &updates, outbox, Some(&label)).await;
    Ok(object! { "_meta": label })
}

/// Sends notifications for as long as it runs. `label` is the `_meta` of a stateless client's
/// subscription.
pub(super) async fn announce(
    context: Context<'_>,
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
    let mut snapshots = context.router.catalog.subscribe();
    let mut workspace_changes = context.session.workspace_changes();
    let mut updates = updates.0.subscribe();
    let mut known = list_hashes(context, filter).await;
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
            Ok(()) = snapshots.changed() => {}
            Ok(()) = workspace_changes.changed() => {}
        }
        let current = list_hashes(context, filter).await;
        for (notification, _) in current.iter().filter(|hash| !known.contains(hash)) {
            notify(*notification, Json::new()).await;
        }
        known = current;
        tokio::time::sleep(PAUSE).await;
    }
}

/// Hashes each list that the filter names, and pairs that with the notification for its change.
///
/// Every window does this after every snapshot, so it goes by hashes that the catalog has made.
async fn list_hashes(context: Context<'_>, filter: &Filter) -> Vec<(Notification, u64)> {
    let mut hashes = Vec::new();
    if filter.tools_list_changed {
        hashes.push((Notification::ToolsChanged, tools_hash(context).await));
    }
    let view = match context.session.direct() {
        Some(_) => context.view_now(),
        None => context.view().await,
    };
    let mut prompts = DefaultHasher::new();
    let mut resources = DefaultHasher::new();
    for group in view.groups() {
        let Some(listing) = &group.listing else {
            continue;
        };
        let summary = listing.summary();
        if !listing.prompts.is_empty() {
            let prefix = view.server(&group.name).ok().map(|server| server.prefix());
            let prefix = prefix.filter(|_| context.session.direct().is_none());
            (prefix, summary.prompts_hash).hash(&mut prompts);
        }
        if !listing.resources.is_empty() || !listing.templates.is_empty() {
            (&group.name, summary.resources_hash).hash(&mut resources);
        }
    }
    if filter.prompts_list_changed {
        hashes.push((Notification::PromptsChanged, prompts.finish()));
    }
    if filter.resources_list_changed {
        hashes.push((Notification::ResourcesChanged, resources.finish()));
    }
    hashes
}

async fn tools_hash(context: Context<'_>) -> u64 {
    if let Some(direct) = context.session.direct() {
        let view = context.view_now();
        let group = view.group(&direct.server).filter(|it| view.shows(it));
        return group.map_or(0, |group| group.tools_hash);
    }
    let mut hasher = DefaultHasher::new();
    let tools = tools::meta::list_tools(context).await;
    json!(tools).to_string().hash(&mut hasher);
    hasher.finish()
}
