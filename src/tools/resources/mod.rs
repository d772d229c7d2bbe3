//! Reads servers' resources and subscribes to them, under the URIs that a session was shown.

pub mod uris;

use std::sync::Arc;

use rmcp::model::ErrorCode;
use serde_json::json;

use crate::base::{Json, text};
use crate::call::{self, Calls, Clock, Subscription};
use crate::downstream::{Caller, ResourceSink};
use crate::session::{Failure, Session};
use crate::wire::{Method, Payload, RpcError, str_field};
use uris::Owner;

/// Finds the server of a resource, after a brief wait for servers that have never been listed.
pub async fn owner_of(session: &Arc<Session>, uri: &str) -> Result<Owner, RpcError> {
    uris::owner(&session.listed_view(None).await, uri).ok_or_else(|| {
        RpcError::new(
            ErrorCode::RESOURCE_NOT_FOUND,
            format!("no server has the resource {}", text::one_line(uri, 300)),
            Some(json!({ "uri": uri })),
        )
    })
}

/// Answers `resources/read`.
pub async fn read(
    calls: &Calls,
    session: &Arc<Session>,
    mut params: Json,
    caller: &Arc<dyn Caller>,
) -> Result<Payload, RpcError> {
    let Some(uri) = str_field(&params, "uri").map(str::to_owned) else {
        return Err(Failure::invalid("`uri` is missing.").into_rpc());
    };
    let owner = owner_of(session, &uri).await?;
    params.insert("uri".into(), owner.uri.clone().into());
    let mut result = calls
        .forward(
            session,
            &owner.server,
            Method::ReadResource.as_str(),
            &params.into(),
            caller,
            Clock::Router,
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
    session: &Arc<Session>,
    uri: &str,
    deliver: ResourceSink,
) -> Result<Subscription, RpcError> {
    let owner = owner_of(session, uri).await?;
    let prefix = uri[..uri.len() - owner.uri.len()].to_owned();
    let sink = Arc::new(move |mut update: Json, pace| {
        let uri = format!("{prefix}{}", str_field(&update, "uri").unwrap_or_default());
        update.insert("uri".into(), uri.into());
        deliver(update, pace)
    });
    let subscribing = call::subscribe(session, &owner.server, &owner.uri, sink);
    subscribing.await.map_err(Failure::into_rpc)
}
