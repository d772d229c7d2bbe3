//! A JSON-RPC message whose params and result stay untyped, so that no field is lost.

use rmcp::model::{ErrorCode, RequestId};
use serde::Serialize;
use serde_json::value::RawValue;

use super::payload::Payload;
use rmcp::ErrorData as RpcError;

/// A message as it was read.
#[derive(Debug)]
pub enum Message {
    Request {
        id: RequestId,
        method: String,
        params: Payload,
    },
    Notification {
        method: String,
        params: Payload,
    },
    Response {
        id: RequestId,
        /// It has no line break, so it can be passed on as it is.
        result: Box<RawValue>,
    },
    /// The id is missing where the peer could not read ours.
    Error {
        id: Option<RequestId>,
        error: RpcError,
    },
}

/// Which side of MCP wrote some bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sender {
    Client,
    Server,
}

/// A message that is ready to be written.
pub struct Encoded {
    /// Its JSON, and a line break.
    pub line: Vec<u8>,
    pub kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    RequestOrNotification,
    Result,
    Error(ErrorCode),
}

#[derive(Serialize)]
struct Envelope<'a, T> {
    jsonrpc: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a RequestId>,
    #[serde(flatten)]
    body: Body<'a, T>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Body<'a, T> {
    Call { method: &'a str, params: &'a T },
    Result { result: &'a T },
    Error { error: &'a T },
}

impl Encoded {
    /// Encodes a request, or a notification if there is no id.
    pub fn call(id: Option<&RequestId>, method: &str, params: &impl Serialize) -> Self {
        let body = Body::Call { method, params };
        Self::new(Kind::RequestOrNotification, id, body)
    }

    pub fn reply(id: &RequestId, outcome: &Result<impl Serialize, RpcError>) -> Self {
        match outcome {
            Ok(result) => Self::new(Kind::Result, Some(id), Body::Result { result }),
            Err(error) => Self::error(Some(id), error),
        }
    }

    pub fn error(id: Option<&RequestId>, error: &RpcError) -> Self {
        Self::new(Kind::Error(error.code), id, Body::Error { error })
    }

    fn new(kind: Kind, id: Option<&RequestId>, body: Body<'_, impl Serialize>) -> Self {
        let jsonrpc = "2.0";
        Self {
            line: to_line(&Envelope { jsonrpc, id, body }),
            kind,
        }
    }

    pub fn is_reply(&self) -> bool {
        self.kind != Kind::RequestOrNotification
    }
}

/// Writes a message as JSON, followed by a line break.
pub fn to_line(message: &impl Serialize) -> Vec<u8> {
    // Only a map with keys that are no strings could fail, and JSON has none.
    let mut line = serde_json::to_vec(message).unwrap_or_default();
    line.push(b'\n');
    line
}
