//! A client's request, taken out of rmcp's wrapping.

use rmcp::model::{ClientRequest, ErrorCode, RequestId};
use serde_json::{Value, json};

use super::invalid;
use crate::base::Json;
use crate::wire::{self, Revision, RpcError, meta, str_field};

pub struct Incoming {
    pub id: RequestId,
    pub method: String,
    /// Without `_meta`.
    pub params: Json,
    pub meta: Json,
}

impl Incoming {
    /// `request` is as [`wire::decode`] made it.
    pub fn new(id: RequestId, request: ClientRequest, meta: Json) -> Self {
        let (method, params) = match request {
            ClientRequest::CallToolRequest(call) => (
                "tools/call".to_owned(),
                call.params.arguments.unwrap_or_default(),
            ),
            ClientRequest::CustomRequest(custom) => {
                (custom.method, wire::into_object(custom.params))
            }
            other => (other.method().to_owned(), Json::new()),
        };
        Self {
            id,
            method,
            params,
            meta,
        }
    }

    /// Whether it claims, rightly or not, to need no handshake.
    pub fn is_stateless(&self) -> bool {
        let is_of_a_session = |version: &Value| {
            version
                .as_str()
                .and_then(Revision::parse)
                .is_some_and(|it| !it.is_stateless())
        };
        self.method == "server/discover"
            || self
                .meta
                .get(meta::VERSION)
                .is_some_and(|version| !is_of_a_session(version))
    }

    pub fn check_stateless(&self) -> Result<(), RpcError> {
        let missing = |key| invalid(format!("`_meta` must have {key}"));
        let requested =
            str_field(&self.meta, meta::VERSION).ok_or_else(|| missing(meta::VERSION))?;
        if Revision::parse(requested).is_none() {
            return Err(Self::unsupported_revision(requested));
        }
        self.meta
            .get(meta::CLIENT_CAPABILITIES)
            .filter(|it| it.is_object())
            .map(drop)
            .ok_or_else(|| missing(meta::CLIENT_CAPABILITIES))
    }

    pub fn unsupported_revision(requested: &str) -> RpcError {
        let versions = json!({ "supported": Revision::NEWEST_FIRST, "requested": requested });
        RpcError::new(
            ErrorCode::UNSUPPORTED_PROTOCOL_VERSION,
            "unsupported protocol version",
            Some(versions),
        )
    }

    /// What is for the server, such as trace context, as opposed to what describes this hop.
    pub(super) fn take_onward_meta(&mut self) -> Json {
        let mut onward = std::mem::take(&mut self.meta);
        onward.retain(|key, _| key != "progressToken" && !key.starts_with(meta::PREFIX));
        onward
    }
}
