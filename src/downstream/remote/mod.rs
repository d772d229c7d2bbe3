//! Servers behind a URL.
//!
//! These are our own rmcp transports: its Streamable HTTP client decodes results into types that drop fields and does
//! not say whether a failed request had left, and it has none for HTTP+SSE.

mod endpoint;
mod events;
pub mod oauth;
mod sse;
mod streamable;

pub(super) use endpoint::Endpoint;
pub(super) use sse::SseTransport;
pub(super) use streamable::StreamableTransport;

use crate::base::net;

#[derive(Debug, thiserror::Error)]
pub enum HttpError {
    #[error("{0}")]
    NotSent(String),
    /// The request may have been acted on.
    #[error("{0}")]
    Interrupted(String),
    /// The server is up, and turned this request down.
    #[error("HTTP {status}: {body}")]
    Refused {
        status: reqwest::StatusCode,
        body: String,
    },
    #[error("its session expired")]
    SessionExpired,
    #[error("it asks for a sign-in")]
    NeedsAuth,
}

impl From<reqwest::Error> for HttpError {
    fn from(error: reqwest::Error) -> Self {
        let origin = error
            .url()
            .map(|url| format!(" {}", url.origin().ascii_serialization()))
            .unwrap_or_default();
        if error.is_connect() || error.is_builder() {
            Self::NotSent(format!("cannot reach{origin}: {}", net::cause(error)))
        } else if error.is_redirect() {
            Self::Interrupted(net::cause(error))
        } else {
            Self::Interrupted(format!("the connection broke: {}", net::cause(error)))
        }
    }
}
