//! Turns bytes into messages, and says as much as it can about bytes that are none.

use std::sync::LazyLock;

use regex::bytes::{Captures, Regex};
use rmcp::model::{ErrorCode, RequestId};
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::json_text::{compact, parse_tree};
use super::message::{Message, Sender};
use super::payload::Payload;
use super::{RpcError, rpc_error};
use crate::base::limits;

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

    /// Explains a parse error, with the message's id if that alone can be read.
    fn diagnose(bytes: &[u8], sender: Sender, error: &serde_json::Error) -> Self {
        #[derive(Deserialize)]
        struct Header {
            id: Option<RequestId>,
            method: Option<IgnoredAny>,
        }

        if let Ok(header) = serde_json::from_slice::<Header>(bytes) {
            let reason = format!("unreadable message: {error}");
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
struct Envelope<'a> {
    id: Option<RequestId>,
    method: Option<String>,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
    #[serde(borrow, default, deserialize_with = "present")]
    result: Option<&'a RawValue>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
    jsonrpc: Option<IgnoredAny>,
}

/// Tells `null` from an absent key.
fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<&'de RawValue>, D::Error> {
    Deserialize::deserialize(deserializer).map(Some)
}

impl Envelope<'_> {
    fn into_message(self, sender: Sender) -> Result<Message, Malformed> {
        let invalid = |id, is_request, reason| {
            Malformed::new(id, is_request, ErrorCode::INVALID_REQUEST, reason)
        };
        if let Some(method) = self.method {
            let is_servers_notification = sender == Sender::Server && self.id.is_none();
            let json = self.params.map_or("null", RawValue::get);
            if is_servers_notification && json.len() > limits::NOTIFICATION_BYTES {
                return Err(invalid(None, true, "the notification is too large".into()));
            }
            return match (read_params(json, sender), self.id) {
                (Ok(params), Some(id)) => Ok(Message::Request { id, method, params }),
                (Ok(params), None) => Ok(Message::Notification { method, params }),
                (Err(reason), id) => Err(invalid(id, true, reason)),
            };
        }
        match (self.id, self.result, self.error) {
            (id, _, Some(error)) if self.jsonrpc.is_some() || id.is_some() => {
                let error = read_error(error.get());
                Ok(Message::Error { id, error })
            }
            (Some(id), Some(result), _) => {
                let result = on_one_line(result);
                Ok(Message::Response { id, result })
            }
            (id, ..) => {
                // Without `jsonrpc`, a server's line is more likely a log record than a reply.
                let is_reply = self.jsonrpc.is_some() && sender == Sender::Server;
                let reason = "not JSON-RPC: no method, result or error".into();
                Err(invalid(id, !is_reply, reason))
            }
        }
    }
}

fn read_params(json: &str, sender: Sender) -> Result<Payload, String> {
    let parsed = match memchr::memchr2(b'\n', b'\r', json.as_bytes()) {
        Some(_) => Payload::parse(&compact(json)),
        None => Payload::parse(json),
    };
    match parsed {
        Some(params) => Ok(params),
        // PHP and Lua write an empty object as an empty list.
        None if sender == Sender::Server || ["null", "[]"].contains(&&*compact(json)) => {
            Ok(Payload::default())
        }
        None => Err("unreadable message: `params` is not an object".into()),
    }
}

/// Reads an error. One in another shape becomes the message of an internal error.
fn read_error(json: &str) -> RpcError {
    let error = parse_tree(json)
        .ok()
        .and_then(|tree| RpcError::deserialize(tree).ok());
    error.unwrap_or_else(|| rpc_error(ErrorCode::INTERNAL_ERROR, compact(json)))
}

/// Copies JSON without its line breaks. Over HTTP it may have some.
fn on_one_line(json: &RawValue) -> Box<RawValue> {
    if memchr::memchr2(b'\n', b'\r', json.get().as_bytes()).is_none() {
        return json.to_owned();
    }
    RawValue::from_string(compact(json.get())).unwrap_or_default()
}

fn parse(bytes: &[u8], sender: Sender) -> serde_json::Result<Vec<Result<Message, Malformed>>> {
    let envelopes: Vec<Envelope<'_>> = match bytes.first() {
        None => Vec::new(),
        Some(b'[') => {
            let limit = limits::MESSAGES_PER_BATCH;
            if serde_json::from_slice::<Vec<IgnoredAny>>(bytes)?.len() > limit {
                let reason =
                    format!("the batch has more than {limit} messages, which is the limit");
                let error = rpc_error(ErrorCode::INVALID_REQUEST, reason);
                return Ok(vec![Err(Malformed::Request(None, error))]);
            }
            serde_json::from_slice(bytes)?
        }
        Some(_) => vec![serde_json::from_slice(bytes)?],
    };
    let messages = envelopes.into_iter().map(|it| it.into_message(sender));
    Ok(messages.collect())
}

/// Whether bytes are not UTF-8, or have an escape that could be half of a character.
fn may_have_broken_characters(bytes: &[u8]) -> bool {
    let mut escapes = memchr::memchr_iter(b'\\', bytes);
    str::from_utf8(bytes).is_err()
        || escapes.any(|at| matches!(bytes[at + 1..], [b'u', b'd' | b'D', ..]))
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
    let messages = if sender == Sender::Server && may_have_broken_characters(bytes) {
        parse(&without_broken_characters(bytes), sender)
    } else {
        parse(bytes, sender)
    };
    messages.unwrap_or_else(|error| vec![Err(Malformed::diagnose(bytes, sender, &error))])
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
        for line in [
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
            let Ok(Message::Response { result, .. }) = decode(&line, Sender::Server).remove(0)
            else {
                panic!("no response");
            };
            assert_eq!(parse_tree(result.get()).unwrap(), read);
        }
    }

    #[test]
    fn a_broken_character_in_a_clients_request_is_passed_on() {
        let request = br#"{"jsonrpc":"2.0","id":7,"method":"x","params":{"text":"\ud83d"}}"#;
        let Ok(Message::Request { params, .. }) = decode(request, Sender::Client).remove(0) else {
            panic!("no request");
        };
        assert_eq!(params.raw("text").unwrap(), r#""\ud83d""#);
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
