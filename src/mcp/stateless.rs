//! How the stateless revision differs from those with a handshake.

use rmcp::model::ErrorCode;
use serde_json::{Value, json};

use crate::wire::{Method, Payload, RpcError, meta};

/// Whether a method exists in the stateless revision, or in those with a handshake.
pub(super) fn has_method(method: Method, is_stateless: bool) -> bool {
    match method {
        Method::Discover | Method::Listen => is_stateless,
        Method::Initialize
        | Method::Ping
        | Method::SetLogLevel
        | Method::Subscribe
        | Method::Unsubscribe => !is_stateless,
        Method::ListTools
        | Method::CallTool
        | Method::ListPrompts
        | Method::GetPrompt
        | Method::ListResources
        | Method::ListTemplates
        | Method::ReadResource
        | Method::Complete
        | Method::GetTask
        | Method::UpdateTask
        | Method::CancelTask => true,
    }
}

/// Gives an error the code that the stateless revision has for it.
pub(super) fn adapt_error(error: RpcError) -> RpcError {
    match error.code {
        ErrorCode::RESOURCE_NOT_FOUND => RpcError {
            code: ErrorCode::INVALID_PARAMS,
            ..error
        },
        _ => error,
    }
}

/// Adds to a result what the stateless revision asks for.
pub(super) fn adapt_result(
    method: Option<Method>,
    mut result: Payload,
    server_info: Value,
) -> Payload {
    if !result.has("resultType") {
        result.insert("resultType", "complete");
    }
    let is_complete = result
        .get("resultType")
        .is_some_and(|kind| *kind == "complete");
    let is_cacheable = matches!(
        method,
        Some(
            Method::Discover
                | Method::ListTools
                | Method::ListPrompts
                | Method::ListResources
                | Method::ListTemplates
                | Method::ReadResource
        )
    );
    if is_complete && is_cacheable {
        // The config can change at any moment, and what a session sees is its own.
        if !result.has("ttlMs") {
            result.insert("ttlMs", 0);
        }
        result.insert("cacheScope", "private");
    }
    if !result.has("_meta") {
        result.insert("_meta", json!({}));
    }
    if let Some(Value::Object(fields)) = result.get_mut("_meta") {
        fields.insert(meta::SERVER_INFO.into(), server_info);
    }
    result
}
