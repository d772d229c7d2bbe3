//! A client's request, with its method parsed and its `_meta` set apart.

use rmcp::model::{ErrorCode, RequestId};
use serde_json::{Value, json};

use crate::base::Json;
use crate::wire::{self, Method, Payload, Revision, RpcError, meta, rpc_error, str_field};

pub struct Request {
    pub id: RequestId,
    /// `None` if it is no method of MCP's.
    pub method: Option<Method>,
    /// The method as the client wrote it.
    pub method_name: String,
    /// Without `_meta`.
    pub params: Payload,
    pub meta: Json,
}

pub(super) fn invalid_params(reason: impl Into<String>) -> RpcError {
    rpc_error(ErrorCode::INVALID_PARAMS, reason.into())
}

/// Makes the error for a revision that the router does not speak.
pub fn unsupported_revision(requested: &str) -> RpcError {
    let versions = json!({ "supported": Revision::NEWEST_FIRST, "requested": requested });
    RpcError::new(
        ErrorCode::UNSUPPORTED_PROTOCOL_VERSION,
        "unsupported protocol version",
        Some(versions),
    )
}

impl Request {
    pub fn new(id: RequestId, method_name: String, mut params: Payload) -> Self {
        let meta = wire::into_object(params.take("_meta"));
        Self {
            id,
            method: method_name.parse().ok(),
            method_name,
            params,
            meta,
        }
    }

    /// Returns a string parameter that must be there.
    pub(super) fn required(&self, key: &str) -> Result<String, RpcError> {
        self.params
            .string(key)
            .ok_or_else(|| invalid_params(format!("`{key}` is missing")))
    }

    /// Whether it claims, rightly or not, to need no handshake.
    pub fn is_stateless(&self) -> bool {
        let needs_handshake = |version: &Value| {
            version
                .as_str()
                .and_then(Revision::parse)
                .is_some_and(|revision| !revision.is_stateless())
        };
        self.method == Some(Method::Discover)
            || self
                .meta
                .get(meta::VERSION)
                .is_some_and(|version| !needs_handshake(version))
    }

    /// Checks that it brings what a stateless request needs in place of a handshake.
    pub fn check_stateless(&self) -> Result<(), RpcError> {
        let missing = |key| invalid_params(format!("`_meta` must have {key}"));
        let requested =
            str_field(&self.meta, meta::VERSION).ok_or_else(|| missing(meta::VERSION))?;
        if Revision::parse(requested).is_none() {
            return Err(unsupported_revision(requested));
        }
        if !self
            .meta
            .get(meta::CLIENT_CAPABILITIES)
            .is_some_and(Value::is_object)
        {
            return Err(missing(meta::CLIENT_CAPABILITIES));
        }
        Ok(())
    }

    /// Returns the params for a server, with the part of `_meta` that is for it.
    pub(super) fn take_onward_params(&mut self) -> Payload {
        let mut params = std::mem::take(&mut self.params);
        let meta = self.take_onward_meta();
        if !meta.is_empty() {
            params.insert("_meta", meta);
        }
        params
    }

    /// Takes the part of `_meta` that is for the server, such as trace context, as opposed to the
    /// part that describes this hop.
    pub(super) fn take_onward_meta(&mut self) -> Json {
        let mut onward = std::mem::take(&mut self.meta);
        onward.retain(|key, _| key != "progressToken" && !key.starts_with(meta::PREFIX));
        onward
    }
}
