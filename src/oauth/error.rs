//! The error of signing in and of getting a token.

use std::net::SocketAddr;

use rmcp::transport::auth::AuthError;

use crate::base::{Cause, cause};
use crate::config::BadRedirectUri;
use crate::secrets::VaultError;

/// Why a sign-in could not be made, or a token not be had.
#[derive(Debug, thiserror::Error)]
#[error("{}", self.cause())]
pub enum SignInError {
    Auth(AuthError),
    Vault(#[from] VaultError),
    RedirectUri(#[from] BadRedirectUri),
    Request(Cause),
    NoClient,
    NoS256(Vec<String>),
    NotAWebPage,
    Listen {
        address: SocketAddr,
        error: std::io::Error,
    },
    NoCallback,
    /// The issuer's error code, and its description if it gave one.
    Refused(String),
    InsecureIssuer,
    UnexpectedIssuer {
        found: String,
        expected: String,
    },
    ChangedIssuer {
        found: String,
        approved: String,
    },
    NoMetadata,
    BadKey,
}

impl SignInError {
    pub fn cause(&self) -> Cause {
        match self {
            Self::Auth(error) => Cause::quoting(error),
            Self::Vault(error) => error.cause(),
            Self::RedirectUri(error) => error.cause(),
            Self::Request(cause) => cause.clone(),
            Self::NoClient => {
                cause!("the server does not register clients; put an `oauth.clientId` in its entry")
            }
            Self::NoS256(methods) => cause!(
                "the issuer's PKCE methods are {methods}, and a safe sign-in needs S256",
                methods = format!("{methods:?}")
            ),
            Self::NotAWebPage => cause!("the server's sign-in page is not a web address"),
            Self::Listen { address, error } => cause!(
                "cannot listen on {address} for the browser: {error}",
                address,
                error
            ),
            Self::NoCallback => cause!("the browser did not come back within 10 minutes"),
            Self::Refused(answer) => cause!("the issuer answered {answer}", answer),
            Self::InsecureIssuer => cause!(
                "the server uses https and its issuer does not, so it is sent no credentials"
            ),
            Self::UnexpectedIssuer { found, expected } => cause!(
                "the server names the issuer {found}, and `oauth.issuer` is {expected}",
                found,
                expected
            ),
            Self::ChangedIssuer { found, approved } => cause!(
                "the server now names the issuer {found}, and its credentials have only gone to \
                 {approved}. If that is right, run `mcp-router logout` for it",
                found,
                approved
            ),
            Self::NoMetadata => cause!("the server does not say who its issuer is at the moment"),
            Self::BadKey => cause!(
                "`oauth.privateKey` must be an unencrypted RSA, P-256 or P-384 key in PEM form"
            ),
        }
    }
}

impl From<AuthError> for SignInError {
    /// Adds the cause of a failed request, which rmcp's message leaves out.
    fn from(error: AuthError) -> Self {
        match error {
            AuthError::DiscoveryRequestFailed { source, .. } => {
                Self::Request(cause!("cannot find the server's issuer: {source}", source))
            }
            error => Self::Auth(error),
        }
    }
}
