//! Direct mode: presents one server as itself, with no meta-tools and nothing renamed.
//!
//! The handshake and the lists come from the cached listing, so they start nothing.

use std::sync::Arc;

use serde_json::Value;
use serde_json::value::RawValue;

use super::context::Context;
use crate::base::{Json, object, offload};
use crate::catalog::{ToolGroup, name_in};
use crate::downstream::{Caller, Listing};
use crate::session::cold_start::wait_for_own_listings;
use crate::session::{Direct, Failure, Outage};
use crate::wire::{self, Method, Payload, RpcError};

/// Returns the listing of the session's instance if that runs, and otherwise the catalog's.
fn known_listing(context: Context<'_>, direct: &Direct) -> Option<Arc<Listing>> {
    let binder = &context.router.binder;
    if let Some(connection) = binder.open_connection(context.session, &direct.server) {
        return connection.listing();
    }
    let view = context.view_now();
    let listing = view.group(&direct.server)?.listing.clone()?;
    // The first release cached listings without the server's info.
    listing.server_info.is_some().then_some(listing)
}

/// Returns the server's listing, starting the server if there is none or the client requires it.
pub async fn listing(context: Context<'_>, direct: &Direct) -> Result<Arc<Listing>, Failure> {
    context.view_now().runnable_server(&direct.server)?;
    let only = Some(direct.server.as_str());
    wait_for_own_listings(&context.router.binder, context.session, only).await;
    if !direct.waits
        && let Some(listing) = known_listing(context, direct)
    {
        return Ok(listing);
    }
    context
        .router
        .binder
        .connect(context.session, &direct.server)
        .await?;
    known_listing(context, direct)
        .ok_or_else(|| Failure::unavailable(&direct.server, Outage::JustDisabled))
}

/// Whether a request for prompts or resources goes to the server, which may change them without
/// notice. Tools always come from a listing, since the router's rules apply to them.
pub fn is_listed_live(context: Context<'_>, direct: &Direct, params: &Json) -> bool {
    let binder = &context.router.binder;
    let is_running = binder
        .open_connection(context.session, &direct.server)
        .is_some();
    is_running || params.contains_key("cursor")
}

/// Answers one of the four list requests from a listing.
pub async fn list(context: Context<'_>, direct: &Direct, method: Method) -> Result<Json, RpcError> {
    let listing = listing(context, direct).await.map_err(Failure::into_rpc)?;
    offload::if_large(context.view_now().listed_bytes()).await;
    cached_list(context, direct, &listing, method)
        .ok_or_else(|| wire::unknown_method(method.as_str()))
}

/// Makes the result of a list request from a listing. `None` if the server has no such list.
fn cached_list(
    context: Context<'_>,
    direct: &Direct,
    listing: &Arc<Listing>,
    method: Method,
) -> Option<Json> {
    let declares = |capability: &str| listing.capabilities.get(capability).is_some();
    let parsed = |items: &[Arc<RawValue>]| -> Vec<Value> {
        items
            .iter()
            .filter_map(|item| serde_json::from_str(item.get()).ok())
            .collect()
    };
    match method {
        Method::ListTools => Some(object! { "tools": allowed_tools(context, direct, listing) }),
        Method::ListPrompts if declares("prompts") => {
            Some(object! { "prompts": parsed(&listing.prompts) })
        }
        Method::ListResources if declares("resources") => {
            Some(object! { "resources": parsed(&listing.resources) })
        }
        Method::ListTemplates if declares("resources") => {
            Some(object! { "resourceTemplates": parsed(&listing.templates) })
        }
        _ => None,
    }
}

/// Returns the tools of a listing that the router's own rules leave.
fn allowed_tools(context: Context<'_>, direct: &Direct, listing: &Arc<Listing>) -> Vec<Json> {
    let view = context.view_now();
    let (Ok(server), Some(group)) = (view.server(&direct.server), view.group(&direct.server))
    else {
        return Vec::new();
    };
    let definitions = |group: &ToolGroup| {
        let names = listing
            .tools
            .iter()
            .filter_map(|definition| name_in(definition));
        let allowed = names.filter_map(|name| group.find_for_app(&name)?.ok());
        allowed.map(|tool| tool.definition()).collect()
    };
    if group.is_made_from(listing) {
        return definitions(group);
    }
    definitions(
        &context
            .router
            .catalog
            .review_all(server, view.settings(), listing),
    )
}

/// Passes a request to the server, and returns its result or its error as they are.
///
/// A tool call is checked against the router's rules, and recorded in the history.
pub async fn forward(
    context: Context<'_>,
    direct: &Direct,
    method: &str,
    params: Json,
    caller: &Arc<dyn Caller>,
) -> Result<Payload, RpcError> {
    let Context { router, session } = context;
    let is_tool_call = method.parse() == Ok(Method::CallTool);
    let outcome = if is_tool_call {
        router
            .executor
            .execute_direct(session, &direct.server, params, caller)
            .await
    } else {
        router
            .executor
            .forward(session, &direct.server, method, &params, caller)
            .await
    };
    let is_list = matches!(
        method.parse(),
        Ok(Method::ListPrompts | Method::ListResources | Method::ListTemplates)
    );
    match outcome {
        Ok(mut list) if is_list => {
            list.scrub();
            Ok(list)
        }
        Ok(result) => Ok(result),
        Err(Failure::Rpc { error, .. }) => Err(error),
        Err(failure) if is_tool_call => Ok(failure.into_result().into()),
        Err(failure) => Err(failure.into_rpc()),
    }
}
