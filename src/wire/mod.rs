//! MCP as bytes and untyped JSON, for both directions.
//!
//! Messages stay untyped, because rmcp's types drop the fields that they do not know.

mod decode;
mod features;
pub mod headers;
mod json_text;
mod lines;
mod message;
mod method;
mod numbers;
mod payload;
mod revision;

use std::borrow::Cow;

pub use decode::{Malformed, decode};
pub use features::{ClientFeatures, Introduction};
pub use json_text::{compact, parse_tree};
pub use lines::{LineReader, LineWriter};
pub use message::{Encoded, Kind, Message, Sender, to_line};
pub use method::{ClientMethod, Method, Notification};
pub use numbers::LongNumbers;
pub use payload::{Payload, text_in};
pub use revision::Revision;
pub use rmcp::ErrorData as RpcError;
use rmcp::model::ErrorCode;
use serde::Serialize;
use serde_json::{Value, json};

use crate::base::{Json, object};

/// Keys of `_meta` that the stateless revision defines.
pub mod meta {
    pub const PREFIX: &str = "io.modelcontextprotocol/";
    pub const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
    pub const CLIENT_CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
    pub const CLIENT_INFO: &str = "io.modelcontextprotocol/clientInfo";
    pub const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";
    pub const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
    pub const RELATED_TASK: &str = "io.modelcontextprotocol/related-task";
    pub const SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";
}

/// The ids of the official extensions that the router passes on.
pub mod extension {
    pub const APPS: &str = "io.modelcontextprotocol/ui";
    pub const TASKS: &str = "io.modelcontextprotocol/tasks";
}

/// The levels of a log message, from the least severe to the most.
pub const LOG_LEVELS: [&str; 8] = [
    "debug",
    "info",
    "notice",
    "warning",
    "error",
    "critical",
    "alert",
    "emergency",
];

/// Whether a log message of `level` is for a client that wants those from `lowest` up.
pub fn is_log_wanted(level: Option<&str>, lowest: Option<&str>) -> bool {
    let severity = |level| LOG_LEVELS.iter().position(|known| Some(*known) == level);
    severity(lowest).is_some() && severity(level) >= severity(lowest)
}

/// The error that sends the user to a web page before a request can succeed.
pub const URL_ELICITATION_REQUIRED: i32 = -32042;

/// Returns the name and version that the router gives, as a client and as a server.
pub fn implementation() -> Value {
    json!({ "name": "mcp-router", "version": crate::base::VERSION })
}

pub fn rpc_error(code: ErrorCode, message: impl Into<Cow<'static, str>>) -> RpcError {
    RpcError::new(code, message, None)
}

pub fn unknown_method(method: &str) -> RpcError {
    rpc_error(
        ErrorCode::METHOD_NOT_FOUND,
        format!("method not found: {}", crate::base::text::head(method, 100)),
    )
}

pub fn text_block(text: impl Into<String>) -> Value {
    let mut block = object! { "type": "text" };
    block.insert("text".into(), Value::String(text.into()));
    block.into()
}

pub fn text_result(text: impl Into<String>) -> Json {
    Json::from_iter([("content".into(), Value::Array(vec![text_block(text)]))])
}

pub fn error_result(text: impl Into<String>) -> Json {
    let mut result = text_result(text);
    result.insert("isError".into(), true.into());
    result
}

/// Takes the object out of `value`. Anything else counts as empty.
pub fn into_object(value: impl Into<Option<Value>>) -> Json {
    match value.into() {
        Some(Value::Object(map)) => map,
        _ => Json::new(),
    }
}

/// Converts one of our own reply types to a JSON object.
pub fn to_object(value: &impl Serialize) -> Json {
    into_object(serde_json::to_value(value).ok())
}

pub fn str_field<'a>(object: &'a Json, key: &str) -> Option<&'a str> {
    object.get(key).and_then(Value::as_str)
}
