//! Why the port cannot be opened, and the one JSON shape of every HTTP error.

use std::io;
use std::net::SocketAddr;

use aide::generate::GenContext;
use aide::openapi::{self, Operation};
use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Serialize;

use crate::base::files::FileError;
use crate::base::{Cause, limits};
use crate::launch::variables::VariableError;
use crate::session::Failure;

/// Why the daemon does not listen.
#[derive(Debug, thiserror::Error)]
pub enum WebError {
    #[error("cannot listen on {0}: {1}")]
    Bind(SocketAddr, io::Error),
    #[error("`\"token\": false` is accepted on loopback only, and {0} is not")]
    Unguarded(SocketAddr),
    #[error("http.token is empty")]
    EmptyToken,
    #[error("http.token: {0}")]
    Variable(#[from] VariableError),
    #[error(transparent)]
    File(#[from] FileError),
}

#[derive(Serialize, JsonSchema)]
pub struct ApiError {
    #[serde(skip)]
    status: StatusCode,
    /// The status in words, such as `not_found`.
    error: String,
    /// The cause, and what to do next.
    message: String,
    /// The same as data, for a page in another language. Not every error has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    cause: Option<Cause>,
}

impl ApiError {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self {
            status,
            error: heck::AsSnakeCase(status.canonical_reason().unwrap_or("error")).to_string(),
            message: message.into(),
            cause: None,
        }
    }

    pub fn with_cause(self, cause: Cause) -> Self {
        Self {
            cause: Some(cause),
            ..self
        }
    }
}

impl From<Failure> for ApiError {
    fn from(failure: Failure) -> Self {
        let status = match failure {
            Failure::UnknownTool { .. } | Failure::UnknownServer { .. } => StatusCode::NOT_FOUND,
            Failure::Invalid(_) => StatusCode::BAD_REQUEST,
            Failure::Denied { .. } | Failure::LeftOut { .. } => StatusCode::FORBIDDEN,
            Failure::Unavailable { .. } | Failure::History(_) => StatusCode::SERVICE_UNAVAILABLE,
            Failure::Lost { .. } | Failure::Rpc { .. } => StatusCode::BAD_GATEWAY,
            Failure::Timeout { .. } => StatusCode::GATEWAY_TIMEOUT,
            Failure::Internal(_) => StatusCode::INTERNAL_SERVER_ERROR,
            Failure::StateLost { .. } => StatusCode::CONFLICT,
            Failure::Busy(_) => StatusCode::TOO_MANY_REQUESTS,
        };
        Self::new(status, failure.message()).with_cause(failure.cause())
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.status, Json(self)).into_response()
    }
}

impl aide::OperationOutput for ApiError {
    type Inner = Self;

    fn inferred_responses(
        context: &mut GenContext,
        operation: &mut Operation,
    ) -> Vec<(Option<openapi::StatusCode>, openapi::Response)> {
        let response = Json::<Self>::operation_response(context, operation);
        response
            .map(|response| {
                (
                    None,
                    openapi::Response {
                        description: "An error".into(),
                        ..response
                    },
                )
            })
            .into_iter()
            .collect()
    }
}

/// Rewrites axum's own refusals, such as of a body or a method, from plain text to JSON.
pub async fn always_json(response: Response) -> Response {
    let is_json = response
        .headers()
        .get(header::CONTENT_TYPE)
        .is_some_and(|kind| kind == "application/json");
    if !response.status().is_client_error() || is_json {
        return response;
    }
    let (mut parts, body) = response.into_parts();
    let text = axum::body::to_bytes(body, 4096).await.unwrap_or_default();
    let message = match parts.status {
        StatusCode::PAYLOAD_TOO_LARGE => {
            let rest = limits::REST_BODY_BYTES >> 20;
            let mcp = limits::MESSAGE_BYTES >> 20;
            format!("The body is too large: the limit is {rest} MiB, and {mcp} MiB at /mcp.")
        }
        status if text.is_empty() => status.to_string(),
        _ => String::from_utf8_lossy(&text).into_owned(),
    };
    parts.headers.remove(header::CONTENT_TYPE);
    parts.headers.remove(header::CONTENT_LENGTH);
    (parts.headers, ApiError::new(parts.status, message)).into_response()
}
