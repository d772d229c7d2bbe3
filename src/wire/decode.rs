//! Bytes to rmcp messages, with nothing dropped.

use std::sync::LazyLock;

use regex::bytes::{Captures, Regex};
use rmcp::model::{
    CallToolRequest, CallToolRequestParams, CancelledNotification, ClientRequest, ClientResult,
    CustomNotification, CustomRequest, CustomResult, ErrorCode, GetMeta, JsonRpcMessage,
    MetaObject, RequestId, RequestMetaObject, ServerRequest, ServerResult,
};
use rmcp::service::{RxJsonRpcMessage, ServiceRole};
use rmcp::{RoleClient, RoleServer};
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::{RpcError, into_object, rpc_error};
use crate::base::{Json, limits};

/// How one of rmcp's two roles wraps untyped messages.
pub trait Side: ServiceRole<PeerNot: From<CustomNotification>> {
    fn request(method: String, params: Json) -> Self::PeerReq;
    fn result(result: Value) -> Self::PeerResp;
}

impl Side for RoleClient {
    fn request(method: String, params: Json) -> ServerRequest {
        ServerRequest::CustomRequest(CustomRequest::new(method, Some(params.into())))
    }

    fn result(result: Value) -> ServerResult {
        ServerResult::CustomResult(CustomResult(result))
    }
}

impl Side for RoleServer {
    fn request(method: String, mut params: Json) -> ClientRequest {
        let meta = into_object(params.remove("_meta"));
        let mut request = match params.get("name") {
            // rmcp refuses a custom `tools/call`, so this one is typed, with the untouched params as its arguments.
            Some(Value::String(name)) if method == "tools/call" => {
                let carrier = CallToolRequestParams::new(name.clone()).with_arguments(params);
                ClientRequest::CallToolRequest(CallToolRequest::new(carrier))
            }
            _ => ClientRequest::CustomRequest(CustomRequest::new(method, Some(params.into()))),
        };
        *request.get_meta_mut() = RequestMetaObject(MetaObject(meta));
        request
    }

    fn result(result: Value) -> ClientResult {
        ClientResult::CustomResult(CustomResult(result))
    }
}

/// Bytes that are not a message.
#[derive(Debug, PartialEq)]
pub enum Malformed {
    /// A request that can be told why, or a line that has no id at all.
    Request(Option<RequestId>, RpcError),
    /// A reply: whoever waits for it gets the error instead.
    Reply(RequestId, RpcError),
}

impl Malformed {
    pub fn oversized(head: &[u8], tail: &[u8]) -> Self {
        let reason = format!(
            "the message is larger than the router's limit of {} MiB",
            limits::MESSAGE_BYTES >> 20
        );
        Self::from_ends(head, tail, reason)
    }

    /// Makes what it can of a message from its two ends. SDKs put the id at one of them.
    fn from_ends(head: &[u8], tail: &[u8], reason: String) -> Self {
        static ID: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#""id"\s*:\s*(-?\d+|"[^"]*")"#).expect("a fixed pattern"));
        let has = |end: &[u8], key: &[u8]| memchr::memmem::find(end, key).is_some();
        let top_level = head
            .iter()
            .skip(1)
            .position(|byte| b"{[".contains(byte))
            .map_or(head, |end| &head[..end]);
        let last = tail.trim_ascii_end();
        let last = last
            .iter()
            .rev()
            .skip(1)
            .position(|byte| b"}]".contains(byte))
            .map_or(last, |n| &last[last.len() - n - 1..]);
        let found = ID.captures(top_level).or_else(|| ID.captures(last));
        let id = found.and_then(|found| serde_json::from_slice(&found[1]).ok());
        Self::new(
            id,
            has(top_level, b"\"method\"") || has(last, b"\"method\""),
            ErrorCode::INVALID_REQUEST,
            reason,
        )
    }

    fn new(id: Option<RequestId>, is_request: bool, code: ErrorCode, reason: String) -> Self {
        match id {
            Some(id) if !is_request => {
                Self::Reply(id, rpc_error(ErrorCode::INTERNAL_ERROR, reason))
            }
            id => Self::Request(id, rpc_error(code, reason)),
        }
    }

    /// Reads the envelope alone, which works at any depth of nesting.
    fn diagnose<R: Side>(bytes: &[u8], error: &serde_json::Error) -> Self {
        #[derive(Deserialize)]
        struct Outline {
            id: Option<RequestId>,
            method: Option<IgnoredAny>,
        }
        match serde_json::from_slice::<Outline>(bytes) {
            Ok(outline) => {
                let reason = match error.to_string() {
                    text if text.starts_with("recursion limit") => {
                        "the message is nested deeper than 127 levels".into()
                    }
                    text => format!("unreadable message: {text}"),
                };
                Self::new(
                    outline.id,
                    outline.method.is_some(),
                    ErrorCode::INVALID_REQUEST,
                    reason,
                )
            }
            Err(_) if error.is_data() => Self::new(
                None,
                true,
                ErrorCode::INVALID_REQUEST,
                format!("not JSON-RPC: {error}"),
            ),
            // Such as with Python's NaN in it. No better reply will come, so its call need not wait for one.
            Err(_)
                if R::IS_CLIENT
                    && bytes.starts_with(b"{")
                    && memchr::memmem::find(bytes, b"\"jsonrpc\"").is_some() =>
            {
                Self::from_ends(
                    bytes,
                    bytes,
                    format!("the server's reply is not JSON: {error}"),
                )
            }
            Err(_) => Self::new(
                None,
                true,
                ErrorCode::PARSE_ERROR,
                format!("not JSON: {error}"),
            ),
        }
    }
}

#[derive(Deserialize)]
struct Envelope {
    id: Option<RequestId>,
    method: Option<String>,
    params: Option<Json>,
    #[serde(default, deserialize_with = "present")]
    result: Option<Value>,
    error: Option<Value>,
    jsonrpc: Option<IgnoredAny>,
}

/// Tells `null` from an absent key.
fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

impl Envelope {
    fn open<R: Side>(self) -> Result<RxJsonRpcMessage<R>, Malformed> {
        let params = self.params.unwrap_or_default();
        Ok(match (self.id, self.method, self.result, self.error) {
            (Some(id), Some(method), ..) => JsonRpcMessage::request(R::request(method, params), id),
            (None, Some(method), ..) => {
                JsonRpcMessage::notification(notification::<R>(method, params))
            }
            (id, None, _, Some(error)) if self.jsonrpc.is_some() || id.is_some() => {
                let fallback = |_| rpc_error(ErrorCode::INTERNAL_ERROR, error.to_string());
                JsonRpcMessage::error(RpcError::deserialize(&error).unwrap_or_else(fallback), id)
            }
            (Some(id), None, Some(result), _) => JsonRpcMessage::response(R::result(result), id),
            // Without `jsonrpc` it is more likely a log record than a reply.
            (id, ..) => {
                let reason = "not JSON-RPC: no method, result or error".into();
                return Err(Malformed::new(
                    id,
                    self.jsonrpc.is_none() || !R::IS_CLIENT,
                    ErrorCode::INVALID_REQUEST,
                    reason,
                ));
            }
        })
    }
}

fn notification<R: Side>(method: String, params: Json) -> R::PeerNot {
    let params = Value::Object(params);
    // rmcp acts on a cancellation only in its typed form.
    if method == "notifications/cancelled"
        && let Ok(cancelled) = Deserialize::deserialize(&params)
    {
        return CancelledNotification::new(cancelled).into();
    }
    CustomNotification::new(method, Some(params)).into()
}

fn parse(bytes: &[u8]) -> serde_json::Result<Vec<Envelope>> {
    match bytes.first() {
        None => Ok(Vec::new()),
        Some(b'[') => serde_json::from_slice(bytes),
        Some(_) => serde_json::from_slice(bytes).map(|envelope| vec![envelope]),
    }
}

/// Puts U+FFFD for each part of a character. JavaScript leaves half an emoji wherever it cuts a string inside one.
fn without_broken_characters(bytes: &[u8]) -> Vec<u8> {
    static ESCAPES: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i-u)\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})")
            .expect("a fixed pattern")
    });
    let mend = |escape: &Captures<'_>| {
        if escape.get(1).is_some() {
            br"\ufffd".to_vec()
        } else {
            escape[0].to_vec()
        }
    };
    ESCAPES
        .replace_all(String::from_utf8_lossy(bytes).as_bytes(), mend)
        .into_owned()
}

/// The message in `bytes`, or each one of a batch.
pub fn decode<R: Side>(bytes: &[u8]) -> Vec<Result<RxJsonRpcMessage<R>, Malformed>> {
    let bytes = bytes
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(bytes)
        .trim_ascii();
    // A window can send its request again, but a server's tool has run, and its result is all there is.
    let envelopes = match parse(bytes) {
        Err(error) if R::IS_CLIENT && error.is_syntax() => parse(&without_broken_characters(bytes)),
        parsed => parsed,
    };
    match envelopes {
        Ok(envelopes) => envelopes.into_iter().map(Envelope::open::<R>).collect(),
        Err(error) => vec![Err(Malformed::diagnose::<R>(bytes, &error))],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn subject(malformed: Malformed) -> (&'static str, Option<String>) {
        match malformed {
            Malformed::Request(id, _) => ("request", id.map(|id| id.to_string())),
            Malformed::Reply(id, _) => ("reply", Some(id.to_string())),
        }
    }

    #[test]
    fn a_reply_that_cannot_be_read_fails_its_own_call() {
        let deep = format!(
            r#"{{"jsonrpc":"2.0","id":7,"result":{}{}}}"#,
            "[".repeat(5000),
            "]".repeat(5000)
        );
        for line in [
            deep.as_str(),
            r#"{"jsonrpc":"2.0","id":7}"#,
            r#"{"jsonrpc": "2.0", "id": 7, "result": {"n": NaN}}"#,
        ] {
            let malformed = decode::<RoleClient>(line.as_bytes()).remove(0).unwrap_err();
            assert_eq!(subject(malformed), ("reply", Some("7".into())));
        }
    }

    #[test]
    fn a_broken_character_costs_a_result_that_character_alone() {
        for (written, read) in [
            (&br"ok \ud83d"[..], "ok \u{fffd}"),
            (br"\uDE00 \ud83d\ud83d\uDE00", "\u{fffd} \u{fffd}😀"),
            (br"\\ud83d \\\ud83d", "\\ud83d \\\u{fffd}"),
            (b"\xe4\xb8\xad\xe6\x96", "中\u{fffd}"),
        ] {
            let line = [br#"{"jsonrpc":"2.0","id":7,"result":""#, written, br#""}"#].concat();
            let message = decode::<RoleClient>(&line).remove(0).unwrap();
            assert_eq!(serde_json::to_value(message).unwrap()["result"], read);
        }
        let request = br#"{"jsonrpc":"2.0","id":7,"method":"x","params":{"text":"\ud83d"}}"#;
        assert_eq!(
            subject(decode::<RoleServer>(request).remove(0).unwrap_err()),
            ("request", Some("7".into()))
        );
    }

    #[test]
    fn a_log_record_fails_no_call() {
        for line in [
            "ready",
            "[info] up",
            r#"{"level":"info"}"#,
            r#"{"id":7,"msg":"x"}"#,
            r#"{"error":"disk"}"#,
            r#"{"id":7,"n":NaN}"#,
        ] {
            assert_eq!(
                subject(decode::<RoleClient>(line.as_bytes()).remove(0).unwrap_err()).0,
                "request",
                "{line}"
            );
        }
    }

    #[test]
    fn the_id_of_an_oversized_message_is_found_at_either_end_and_never_inside() {
        let first = Malformed::oversized(
            br#"{"jsonrpc":"2.0","id":3,"method":"x","params":{"id":9"#,
            br#"{"id":8}}}"#,
        );
        assert_eq!(subject(first), ("request", Some("3".into())));
        let last = Malformed::oversized(
            br#"{"result":{"id":9,"a":""#,
            br#"","id":8},"jsonrpc":"2.0","id":4}"#,
        );
        assert_eq!(subject(last), ("reply", Some("4".into())));
    }
}
