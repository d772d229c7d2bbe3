//! Reads servers' resources and subscribes to them, under the URIs that a session was shown.

pub mod uris;

use std::sync::Arc;
use std::time::Duration;

use rmcp::model::ErrorCode;
use serde_json::json;

use super::context::Context;
use crate::base::tasks::{self, OwnedTask};
use crate::base::{Json, text};
use crate::daemon::Router;
use crate::downstream::{Caller, Connection, Lease, ResourceSink, ResourceWatch};
use crate::session::{Connected, Failure, Outage, Session};
use crate::wire::{Method, Payload, RpcError, str_field};
use uris::Owner;

const RESUBSCRIBE_PAUSE: Duration = Duration::from_secs(1);

/// Keeps a resource's updates coming, across restarts of its server, until it is dropped.
pub struct Subscription {
    _task: OwnedTask,
}

/// Finds the server of a resource, after a brief wait for servers that have never been listed.
pub async fn owner_of(context: Context<'_>, uri: &str) -> Result<Owner, RpcError> {
    uris::owner(&context.listed_view(None).await, uri).ok_or_else(|| {
        RpcError::new(
            ErrorCode::RESOURCE_NOT_FOUND,
            format!("no server has the resource {}", text::one_line(uri, 300)),
            Some(json!({ "uri": uri })),
        )
    })
}

/// Answers `resources/read`.
pub async fn read(
    context: Context<'_>,
    mut params: Json,
    caller: &Arc<dyn Caller>,
) -> Result<Payload, RpcError> {
    let Some(uri) = str_field(&params, "uri").map(str::to_owned) else {
        return Err(Failure::invalid("`uri` is missing.").into_rpc());
    };
    let owner = owner_of(context, &uri).await?;
    params.insert("uri".into(), owner.uri.clone().into());
    let mut result = context
        .router
        .executor
        .forward(
            context.session,
            &owner.server,
            Method::ReadResource.as_str(),
            &params,
            caller,
        )
        .await
        .map_err(Failure::into_rpc)?;
    if uri != owner.uri {
        for content in result
            .items_mut("contents")
            .iter_mut()
            .filter(|content| content["uri"] == owner.uri)
        {
            content["uri"] = uri.clone().into();
        }
    }
    Ok(result)
}

/// Subscribes to a resource, and passes the params of each update to `deliver`.
pub async fn subscribe(
    context: Context<'_>,
    uri: &str,
    deliver: ResourceSink,
) -> Result<Subscription, RpcError> {
    let owner = owner_of(context, uri).await?;
    let prefix = uri[..uri.len() - owner.uri.len()].to_owned();
    let sink = Arc::new(move |mut update: Json| {
        let uri = format!("{prefix}{}", str_field(&update, "uri").unwrap_or_default());
        update.insert("uri".into(), uri.into());
        update.remove("_meta");
        deliver(update);
    });
    let subscriber = Subscriber {
        router: Arc::clone(context.router),
        session: Arc::clone(context.session),
        owner,
        sink,
    };
    let first = subscriber.subscribe().await.map_err(Failure::into_rpc)?;
    let task = tasks::spawn_owned("subscription", subscriber.keep_subscribed(first));
    Ok(Subscription { _task: task })
}

struct Subscriber {
    router: Arc<Router>,
    session: Arc<Session>,
    owner: Owner,
    sink: ResourceSink,
}

/// A subscription on one connection.
struct Subscribed {
    connection: Arc<Connection>,
    _watch: ResourceWatch,
    _lease: Lease,
}

impl Subscriber {
    async fn subscribe(&self) -> Result<Subscribed, Failure> {
        let name = &self.owner.server;
        let Connected {
            server,
            connection,
            lease,
        } = self.router.binder.connect(&self.session, name).await?;
        let following = connection.follow(&self.owner.uri, Arc::clone(&self.sink));
        let watch = tokio::time::timeout(server.timeouts.call, following)
            .await
            .map_err(|_| Failure::unavailable(name, Outage::SubscriptionUnanswered))?
            .map_err(|error| Failure::of_call(name, error))?;
        Ok(Subscribed {
            connection,
            _watch: watch,
            _lease: lease.without_call_slot(),
        })
    }

    /// Subscribes again each time that the connection ends.
    async fn keep_subscribed(self, first: Subscribed) {
        let mut current = Some(first);
        for round in 0u32.. {
            match current.take() {
                Some(subscribed) => subscribed.connection.ended().await,
                None => tokio::time::sleep(RESUBSCRIBE_PAUSE * round.min(30)).await,
            }
            current = self.subscribe().await.ok();
        }
    }
}
