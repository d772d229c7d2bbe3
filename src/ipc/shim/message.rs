//! The little that a shim reads of a JSON-RPC message, and the few lines that it writes itself.

use std::collections::HashMap;

use rmcp::model::{ErrorCode, RequestId};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::wire::{self, Method, Notification, meta, rpc_error};

/// The fields of a message that say what it is. The rest is skipped, however large.
#[derive(Clone, Deserialize)]
pub struct MessageHead {
    /// `None` for a notification.
    pub id: Option<RequestId>,
    /// `None` for a reply.
    pub method: Option<MethodName>,
    #[serde(default, deserialize_with = "leniently")]
    params: Option<Params>,
}

/// The `method` of a message, parsed.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(from = "String")]
pub enum MethodName {
    Request(Method),
    Notification(Notification),
    /// One of the daemon's requests to the editor, or a name that MCP does not have.
    Other,
}

impl From<String> for MethodName {
    fn from(name: String) -> Self {
        if let Ok(method) = name.parse() {
            Self::Request(method)
        } else if let Ok(notification) = name.parse() {
            Self::Notification(notification)
        } else {
            Self::Other
        }
    }
}

#[derive(Clone, Deserialize)]
struct Params {
    #[serde(rename = "_meta", default, deserialize_with = "leniently")]
    meta: Option<HashMap<String, IgnoredAny>>,
    #[serde(rename = "requestId", default, deserialize_with = "leniently")]
    request_id: Option<RequestId>,
    #[serde(default, deserialize_with = "leniently")]
    uri: Option<String>,
}

/// Reads a field, and takes one of another type for absent. Its message is still a request.
fn leniently<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    field: D,
) -> Result<Option<T>, D::Error> {
    let text = <&RawValue>::deserialize(field)?;
    Ok(serde_json::from_str(text.get()).ok())
}

impl MessageHead {
    pub fn is_request(&self) -> bool {
        self.request_id().is_some()
    }

    /// Returns the id, if this is a request.
    pub fn request_id(&self) -> Option<&RequestId> {
        self.method.and(self.id.as_ref())
    }

    /// Returns the id of the request that a cancellation is about.
    pub fn cancelled_id(&self) -> Option<&RequestId> {
        self.params.as_ref()?.request_id.as_ref()
    }

    /// Returns the resource that a subscription is about.
    pub fn uri(&self) -> Option<&str> {
        self.params.as_ref()?.uri.as_deref()
    }

    /// Whether it is of the stateless revision, in which each request names its version.
    fn is_stateless(&self) -> bool {
        let keys = self.params.as_ref().and_then(|params| params.meta.as_ref());
        keys.is_some_and(|keys| keys.contains_key(meta::VERSION))
    }

    /// Makes the reply that fails this request. A tool call gets a result, which the model reads.
    fn failure(&self, reason: &str) -> Value {
        if self.method != Some(MethodName::Request(Method::CallTool)) {
            let error = rpc_error(ErrorCode::INTERNAL_ERROR, reason.to_owned());
            return json!({ "jsonrpc": "2.0", "id": self.id, "error": error });
        }
        let mut result = wire::error_result(reason);
        if self.is_stateless() {
            result.insert("resultType".into(), "complete".into());
        }
        json!({ "jsonrpc": "2.0", "id": self.id, "result": result })
    }
}

/// Reads the message in a line, or those of a batch.
///
/// A line that is no message has none; the daemon says what is wrong with it.
pub fn parse_heads(line: &[u8]) -> Vec<MessageHead> {
    let parsed = if line.trim_ascii_start().starts_with(b"[") {
        serde_json::from_slice(line)
    } else {
        serde_json::from_slice(line).map(|one| vec![one])
    };
    parsed.unwrap_or_default()
}

/// Returns a line for each request among `messages`, which fails it with `reason`.
pub fn failure_lines<'a>(
    messages: impl IntoIterator<Item = &'a MessageHead>,
    reason: &str,
) -> Vec<u8> {
    let mut lines = Vec::new();
    for message in messages {
        if message.is_request() {
            lines.extend(to_line(&message.failure(reason)));
        }
    }
    lines
}

/// Serializes a message, with its line break.
pub fn to_line(message: &Value) -> Vec<u8> {
    format!("{message}\n").into_bytes()
}

/// Replaces the value at the JSON pointer `pointer` in a line, if it has one.
pub fn rewrite(line: &mut Vec<u8>, pointer: &str, value: Value) {
    if let Ok(mut message) = serde_json::from_slice::<Value>(line)
        && let Some(place) = message.pointer_mut(pointer)
    {
        *place = value;
        *line = to_line(&message);
    }
}
