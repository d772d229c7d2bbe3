//! The ways in which a request to a remote server fails, be it for want of a sign-in or not.

use reqwest::StatusCode;

use crate::base::{net, text};
use crate::secrets;

/// How much of a response's body an error quotes.
const QUOTED_BODY_CHARS: usize = 200;

/// Why a request failed, and so whether it is safe to send again.
#[derive(Debug, thiserror::Error)]
pub enum HttpError {
    /// The request never left.
    #[error("{0}")]
    NotSent(String),
    /// The request may have been acted on.
    #[error("{0}")]
    Interrupted(String),
    /// The server is up, and turned this request down.
    #[error("HTTP {status}: {body}")]
    Refused { status: StatusCode, body: String },
    /// The server no longer knows the session, and has not acted on the request.
    #[error("its session expired")]
    SessionExpired,
    /// The server wants a sign-in that only `mcp-router login` can give.
    #[error("it asks for a sign-in")]
    NeedsAuth,
    /// The sign-in is good, but does not cover this request.
    #[error(
        "this needs the scope `{scope}`. Ask the user to run `mcp-router login {server}`, which asks for it"
    )]
    NeedsScope { scope: String, server: String },
}

impl HttpError {
    /// Makes the error for an unwelcome status whose body is not JSON-RPC.
    ///
    /// After a status of 500 or above, the request may have been acted on.
    pub fn from_status(status: StatusCode, body: &[u8]) -> Self {
        let body = String::from_utf8_lossy(body);
        let body = text::one_line(&secrets::scrub(&body), QUOTED_BODY_CHARS);
        if status.is_server_error() {
            Self::Interrupted(format!("HTTP {status}: {body}"))
        } else {
            Self::Refused { status, body }
        }
    }
}

impl From<reqwest::Error> for HttpError {
    fn from(error: reqwest::Error) -> Self {
        let origin = match error.url() {
            Some(url) => format!(" {}", url.origin().ascii_serialization()),
            None => String::new(),
        };
        if error.is_connect() || error.is_builder() {
            Self::NotSent(format!("cannot reach{origin}: {}", net::cause(error)))
        } else if error.is_redirect() {
            Self::Interrupted(net::cause(error))
        } else {
            Self::Interrupted(format!("the connection broke: {}", net::cause(error)))
        }
    }
}
