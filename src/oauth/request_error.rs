//! The ways in which a request to a remote server fails, be it for want of a sign-in or not.

use reqwest::StatusCode;

use crate::base::{Cause, cause, net, text};
use crate::secrets;

/// How much of a response's body an error quotes.
const QUOTED_BODY_CHARS: usize = 200;

/// Why a request failed, and so whether it is safe to send again.
#[derive(Debug, thiserror::Error)]
#[error("{}", self.cause())]
pub enum HttpError {
    /// The request never left.
    NotSent(Cause),
    /// The request may have been acted on.
    Interrupted(Cause),
    /// The server is up, and turned this request down.
    Refused { status: StatusCode, body: String },
    /// The server no longer knows the session, and has not acted on the request.
    SessionExpired,
    /// The server wants a sign-in that only `mcp-router login` can give.
    NeedsAuth,
    /// The sign-in is good, but does not cover this request.
    NeedsScope { scope: String, server: String },
}

impl HttpError {
    pub fn cause(&self) -> Cause {
        match self {
            Self::NotSent(cause) | Self::Interrupted(cause) => cause.clone(),
            Self::Refused { status, body } => Cause::quoting(format!("HTTP {status}: {body}")),
            Self::SessionExpired => cause!("its session expired"),
            Self::NeedsAuth => cause!("it asks for a sign-in"),
            Self::NeedsScope { scope, server } => cause!(
                "this needs the scope `{scope}`. Ask the user to run `mcp-router login {server}`, \
                 which asks for it",
                scope,
                server
            ),
        }
    }

    /// Makes the error for an unwelcome status whose body is not JSON-RPC.
    ///
    /// After a status of 500 or above, the request may have been acted on.
    pub fn from_status(status: StatusCode, body: &[u8]) -> Self {
        let body = String::from_utf8_lossy(body);
        let body = text::one_line(&secrets::scrub(&body), QUOTED_BODY_CHARS);
        let refused = Self::Refused { status, body };
        if status.is_server_error() {
            Self::Interrupted(refused.cause())
        } else {
            refused
        }
    }
}

impl From<reqwest::Error> for HttpError {
    fn from(error: reqwest::Error) -> Self {
        let origin = error.url().map(|url| url.origin().ascii_serialization());
        if error.is_connect() || error.is_builder() {
            let error = net::cause(error);
            Self::NotSent(match origin {
                Some(origin) => cause!("cannot reach {origin}: {error}", origin, error),
                None => cause!("cannot reach it: {error}", error),
            })
        } else if error.is_redirect() {
            Self::Interrupted(Cause::quoting(net::cause(error)))
        } else {
            Self::Interrupted(cause!(
                "the connection broke: {error}",
                error = net::cause(error)
            ))
        }
    }
}
