//! Turns bytes into messages, and says as much as it can about bytes that are none.

use std::sync::LazyLock;

use regex::bytes::{Captures, Regex};
use rmcp::model::{ErrorCode, RequestId};
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::message::{Message, Sender};
use super::{RpcError, rpc_error};
use crate::base::{Json, limits};

/// Bytes that are not a message.
#[derive(Debug, PartialEq)]
pub enum Malformed {
    /// A request that can be told why, or a line that has no id at all.
    Request(Option<RequestId>, RpcError),
    /// A reply: whoever waits for it gets the error instead.
    Reply(RequestId, RpcError),
}

impl Malformed {
    /// Describes a message that is past the size limit, from its first and last bytes.
    pub fn oversized(head: &[u8], tail: &[u8]) -> Self {
        let limit = limits::MESSAGE_BYTES >> 20;
        let reason = format!("the message is larger than the router's limit of {limit} MiB");
        Self::from_ends(head, tail, reason)
    }

    /// Makes what it can of a message from its two ends. SDKs put the id at one of them.
    fn from_ends(head: &[u8], tail: &[u8], reason: String) -> Self {
        static ID: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#""id"\s*:\s*(-?\d+|"[^"]*")"#).expect("a fixed pattern"));

        // Only what stands before the first nested value, and after the last, is the envelope's.
        let first = match head.iter().skip(1).position(|byte| b"{[".contains(byte)) {
            Some(end) => &head[..end],
            None => head,
        };
        let tail = tail.trim_ascii_end();
        let last = match tail
            .iter()
            .rev()
            .skip(1)
            .position(|byte| b"}]".contains(byte))
        {
            Some(length) => &tail[tail.len() - length - 1..],
            None => tail,
        };
        let found = ID.captures(first).or_else(|| ID.captures(last));
        let id = found.and_then(|found| serde_json::from_slice(&found[1]).ok());
        let is_request = contains(first, b"\"method\"") || contains(last, b"\"method\"");
        Self::new(id, is_request, ErrorCode::INVALID_REQUEST, reason)
    }

    fn new(id: Option<RequestId>, is_request: bool, code: ErrorCode, reason: String) -> Self {
        match id {
            Some(id) if !is_request => {
                Self::Reply(id, rpc_error(ErrorCode::INTERNAL_ERROR, reason))
            }
            id => Self::Request(id, rpc_error(code, reason)),
        }
    }

    /// Explains a parse error by reading the envelope alone, which works at any depth of nesting.
    fn diagnose(bytes: &[u8], sender: Sender, error: &serde_json::Error) -> Self {
        #[derive(Deserialize)]
        struct Header {
            id: Option<RequestId>,
            method: Option<IgnoredAny>,
        }

        if let Ok(header) = serde_json::from_slice::<Header>(bytes) {
            let reason = if error.to_string().starts_with("recursion limit") {
                "the message is nested deeper than 127 levels".to_owned()
            } else {
                format!("unreadable message: {error}")
            };
            let is_request = header.method.is_some();
            return Self::new(header.id, is_request, ErrorCode::INVALID_REQUEST, reason);
        }
        if error.is_data() {
            let reason = format!("not JSON-RPC: {error}");
            return Self::new(None, true, ErrorCode::INVALID_REQUEST, reason);
        }
        // Such as a reply with Python's NaN in it. No better one will come, so its call fails now.
        if sender == Sender::Server && bytes.starts_with(b"{") && contains(bytes, b"\"jsonrpc\"") {
            let reason = format!("the server's reply is not JSON: {error}");
            return Self::from_ends(bytes, bytes, reason);
        }
        Self::new(
            None,
            true,
            ErrorCode::PARSE_ERROR,
            format!("not JSON: {error}"),
        )
    }
}

fn contains(bytes: &[u8], part: &[u8]) -> bool {
    memchr::memmem::find(bytes, part).is_some()
}

/// The keys that any kind of message may have.
#[derive(Deserialize)]
struct Envelope {
    id: Option<RequestId>,
    method: Option<String>,
    #[serde(default)]
    params: Value,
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
    fn into_message(self, sender: Sender) -> Result<Message, Malformed> {
        let params = match self.params {
            Value::Object(params) => params,
            Value::Null => Json::new(),
            // PHP and Lua write an empty object as an empty list.
            Value::Array(items) if items.is_empty() => Json::new(),
            _ if sender == Sender::Server => Json::new(),
            _ => {
                let reason = "unreadable message: `params` is not an object".into();
                return Err(Malformed::new(
                    self.id,
                    true,
                    ErrorCode::INVALID_REQUEST,
                    reason,
                ));
            }
        };
        match (self.id, self.method, self.result, self.error) {
            (Some(id), Some(method), ..) => Ok(Message::Request { id, method, params }),
            (None, Some(method), ..) => Ok(Message::Notification { method, params }),
            (id, None, _, Some(error)) if self.jsonrpc.is_some() || id.is_some() => {
                let error = RpcError::deserialize(&error)
                    .unwrap_or_else(|_| rpc_error(ErrorCode::INTERNAL_ERROR, error.to_string()));
                Ok(Message::Error { id, error })
            }
            (Some(id), None, Some(result), _) => Ok(Message::Response { id, result }),
            (id, ..) => {
                // Without `jsonrpc`, a server's line is more likely a log record than a reply.
                let is_reply = self.jsonrpc.is_some() && sender == Sender::Server;
                let reason = "not JSON-RPC: no method, result or error".into();
                Err(Malformed::new(
                    id,
                    !is_reply,
                    ErrorCode::INVALID_REQUEST,
                    reason,
                ))
            }
        }
    }
}

fn parse(bytes: &[u8]) -> serde_json::Result<Vec<Envelope>> {
    match bytes.first() {
        None => Ok(Vec::new()),
        Some(b'[') => serde_json::from_slice(bytes),
        Some(_) => serde_json::from_slice(bytes).map(|envelope| vec![envelope]),
    }
}

/// Puts U+FFFD for each part of a character.
///
/// JavaScript leaves half an emoji wherever it cuts a string inside one.
fn without_broken_characters(bytes: &[u8]) -> Vec<u8> {
    static ESCAPES: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i-u)\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})")
            .expect("a fixed pattern")
    });
    let replace = |escape: &Captures<'_>| match escape.get(1) {
        Some(_lone_surrogate) => br"\ufffd".to_vec(),
        None => escape[0].to_vec(),
    };
    ESCAPES
        .replace_all(String::from_utf8_lossy(bytes).as_bytes(), replace)
        .into_owned()
}

/// Skips the terminal's escape sequences that a wrapper script may have printed before a message.
fn without_leading_escapes(bytes: &[u8]) -> &[u8] {
    static ESCAPES: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?-u)^(\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(\x07|\x1b\\)|\x1b\(B|\s)+")
            .expect("a fixed pattern")
    });
    if !bytes.starts_with(b"\x1b") {
        return bytes;
    }
    ESCAPES
        .find(bytes)
        .map_or(bytes, |found| &bytes[found.end()..])
}

/// Decodes the message in `bytes`, or each one of a batch.
pub fn decode(bytes: &[u8], sender: Sender) -> Vec<Result<Message, Malformed>> {
    let bytes = bytes
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(bytes)
        .trim_ascii();
    let bytes = without_leading_escapes(bytes);
    // A client can send its request again. A server's tool has run, and its result is all there is.
    let envelopes = match parse(bytes) {
        Err(error) if sender == Sender::Server && error.is_syntax() => {
            parse(&without_broken_characters(bytes))
        }
        parsed => parsed,
    };
    match envelopes {
        Ok(envelopes) => envelopes
            .into_iter()
            .map(|envelope| envelope.into_message(sender))
            .collect(),
        Err(error) => vec![Err(Malformed::diagnose(bytes, sender, &error))],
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
            let malformed = decode(line.as_bytes(), Sender::Server)
                .remove(0)
                .unwrap_err();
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
            let message = decode(&line, Sender::Server).remove(0).unwrap();
            assert_eq!(serde_json::to_value(message).unwrap()["result"], read);
        }
    }

    #[test]
    fn a_broken_character_fails_a_clients_request() {
        let request = br#"{"jsonrpc":"2.0","id":7,"method":"x","params":{"text":"\ud83d"}}"#;
        assert_eq!(
            subject(decode(request, Sender::Client).remove(0).unwrap_err()),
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
                subject(
                    decode(line.as_bytes(), Sender::Server)
                        .remove(0)
                        .unwrap_err()
                )
                .0,
                "request",
                "{line}"
            );
        }
    }

    #[test]
    fn the_id_of_an_oversized_message_is_found_at_either_end() {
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
