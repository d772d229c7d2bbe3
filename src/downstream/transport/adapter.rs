//! Hands a server's messages to rmcp, which runs the client side of each session.
//!
//! rmcp's typed messages drop unknown fields, so everything goes in its `Custom` variants. A result
//! travels there as a string of JSON, so that it need not become a tree.

use rmcp::model::{
    CancelledNotification, ClientJsonRpcMessage, CustomNotification, CustomRequest, CustomResult,
    GetExtensions, JsonRpcMessage, RequestMetaObject, ServerJsonRpcMessage, ServerNotification,
    ServerRequest, ServerResult,
};
use serde::Deserialize;
use serde_json::Value;

use crate::wire::{Malformed, Message, Notification};

/// Marks a request that asks for progress.
#[derive(Clone)]
pub struct WantsProgress;

/// Takes rmcp's progress token off a request that asks for none. Some servers take no `_meta`.
pub fn from_rmcp(mut message: ClientJsonRpcMessage) -> ClientJsonRpcMessage {
    if let JsonRpcMessage::Request(request) = &mut message {
        let extensions = request.request.extensions_mut();
        if extensions.get::<WantsProgress>().is_none() {
            extensions.remove::<RequestMetaObject>();
        }
    }
    message
}

/// Converts what was decoded. An unreadable reply becomes an error for its call, and any other
/// unreadable line gives `None`.
pub fn to_rmcp(decoded: Result<Message, Malformed>) -> Option<ServerJsonRpcMessage> {
    Some(match decoded {
        Ok(Message::Request { id, method, params }) => {
            let request = CustomRequest::new(method, Some(params.into()));
            JsonRpcMessage::request(ServerRequest::CustomRequest(request), id)
        }
        Ok(Message::Notification { method, params }) => {
            JsonRpcMessage::notification(notification(method, params.into()))
        }
        Ok(Message::Response { id, result }) => {
            let json = Value::String(Box::<str>::from(result).into());
            JsonRpcMessage::response(ServerResult::CustomResult(CustomResult(json)), id)
        }
        Ok(Message::Error { id, error }) => JsonRpcMessage::error(error, id),
        Err(Malformed::Reply(id, error)) => JsonRpcMessage::error(error, Some(id)),
        Err(Malformed::Request(..)) => return None,
    })
}

/// Returns the JSON of a result that [`to_rmcp`] has wrapped.
pub fn result_text(result: ServerResult) -> String {
    match result {
        ServerResult::CustomResult(CustomResult(Value::String(json))) => json,
        _ => String::new(),
    }
}

fn notification(method: String, params: Value) -> ServerNotification {
    // rmcp acts on a cancellation only in its typed form.
    if method.parse() == Ok(Notification::Cancelled)
        && let Ok(cancelled) = Deserialize::deserialize(&params)
    {
        return CancelledNotification::new(cancelled).into();
    }
    CustomNotification::new(method, Some(params)).into()
}
