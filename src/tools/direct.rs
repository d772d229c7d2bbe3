//! Direct mode: presents one server as itself, with no meta-tools and nothing renamed.
//!
//! The handshake and the lists come from the cached listing, so they start nothing.

use std::sync::Arc;

use serde_json::Value;
use serde_json::value::RawValue;

use super::context::Context;
use crate::base::{Json, object};
use crate::downstream::{Caller, Listing};
use crate::router::{Direct, Failure, Outage};
use crate::wire::{self, Method, RpcError};

/// Returns the server's listing, starting the server if there is none or the client requires it.
pub async fn listing(context: Context<'_>, direct: &Direct) -> Result<Arc<Listing>, Failure> {
    let cached = || {
        let view = context.view_now();
        let listing = view.snapshot.group(&direct.server)?.listing.clone()?;
        // The first release cached listings without the server's info.
        listing.server_info.is_some().then_some(listing)
    };
    context.view_now().runnable_server(&direct.server)?;
    if !direct.waits
        && let Some(listing) = cached()
    {
        return Ok(listing);
    }
    context
        .router
        .binder
        .connect(context.session, &direct.server)
        .await?;
    cached().ok_or_else(|| Failure::unavailable(&direct.server, Outage::JustDisabled))
}

/// Answers one of the four list requests.
pub async fn list(context: Context<'_>, direct: &Direct, method: Method) -> Result<Json, RpcError> {
    let listing = listing(context, direct).await.map_err(Failure::into_rpc)?;
    cached_list(context, direct, &listing, method)
        .ok_or_else(|| wire::unknown_method(method.as_str()))
}

/// Makes the result of a list request from a listing. `None` if the server has no such list.
pub fn cached_list(
    context: Context<'_>,
    direct: &Direct,
    listing: &Listing,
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
        Method::ListTools => {
            // The catalog has the tools that the router's own rules leave.
            let view = context.view_now();
            let tools = view
                .snapshot
                .group(&direct.server)
                .into_iter()
                .flat_map(|it| &it.tools);
            Some(object! { "tools": Vec::from_iter(tools.map(|tool| tool.definition())) })
        }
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

/// Passes a request to the server, and returns its result or its error as they are.
///
/// A tool call is checked against the router's rules, and recorded in the history.
pub async fn forward(
    context: Context<'_>,
    direct: &Direct,
    method: &str,
    params: Json,
    caller: &Arc<dyn Caller>,
) -> Result<Json, RpcError> {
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
    match outcome {
        Ok(result) => Ok(result),
        Err(Failure::Rpc { error, .. }) => Err(error),
        Err(failure) if is_tool_call => Ok(failure.into_result()),
        Err(failure) => Err(failure.into_rpc()),
    }
}
