//! A JSON-RPC message whose params and result stay untyped, so that no field is lost.

use rmcp::model::RequestId;
use serde_json::Value;

use super::RpcError;
use crate::base::Json;

#[derive(Debug, PartialEq)]
pub enum Message {
    Request {
        id: RequestId,
        method: String,
        params: Json,
    },
    Notification {
        method: String,
        params: Json,
    },
    Response {
        id: RequestId,
        result: Value,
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

impl Message {
    /// Makes the reply to the request `id`.
    pub fn reply(id: RequestId, outcome: Result<Value, RpcError>) -> Self {
        match outcome {
            Ok(result) => Self::Response { id, result },
            Err(error) => Self::Error {
                id: Some(id),
                error,
            },
        }
    }
}

impl serde::Serialize for Message {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        use serde::ser::SerializeMap;

        let mut fields = serializer.serialize_map(None)?;
        fields.serialize_entry("jsonrpc", "2.0")?;
        match self {
            Self::Request { id, method, params } => {
                fields.serialize_entry("id", id)?;
                fields.serialize_entry("method", method)?;
                fields.serialize_entry("params", params)?;
            }
            Self::Notification { method, params } => {
                fields.serialize_entry("method", method)?;
                fields.serialize_entry("params", params)?;
            }
            Self::Response { id, result } => {
                fields.serialize_entry("id", id)?;
                fields.serialize_entry("result", result)?;
            }
            Self::Error { id, error } => {
                if let Some(id) = id {
                    fields.serialize_entry("id", id)?;
                }
                fields.serialize_entry("error", error)?;
            }
        }
        fields.end()
    }
}
