//! The error of signing in and of getting a token.

use std::net::SocketAddr;

use rmcp::transport::auth::AuthError;

use crate::config::BadRedirectUri;
use crate::secrets::VaultError;

/// Why a sign-in could not be made, or a token not be had.
#[derive(Debug, thiserror::Error)]
pub enum SignInError {
    #[error(transparent)]
    Auth(AuthError),
    #[error(transparent)]
    Vault(#[from] VaultError),
    #[error(transparent)]
    RedirectUri(#[from] BadRedirectUri),
    #[error("{0}")]
    Request(String),
    #[error("the server does not register clients; put an `oauth.clientId` in its entry")]
    NoClient,
    #[error("the issuer's PKCE methods are {0:?}, and a safe sign-in needs S256")]
    NoS256(Vec<String>),
    #[error("the server's sign-in page is not a web address")]
    NotAWebPage,
    #[error("cannot listen on {address} for the browser: {error}")]
    Listen {
        address: SocketAddr,
        error: std::io::Error,
    },
    #[error("the browser did not come back within 10 minutes")]
    NoCallback,
    /// The issuer's error code, and its description if it gave one.
    #[error("the issuer answered {0}")]
    Refused(String),
    #[error("the server uses https and its issuer does not, so it is sent no credentials")]
    InsecureIssuer,
    #[error("the server names the issuer {found}, and `oauth.issuer` is {expected}")]
    UnexpectedIssuer { found: String, expected: String },
    #[error(
        "the server now names the issuer {found}, and its credentials have only gone to {approved}. If that is right, run `mcp-router logout` for it"
    )]
    ChangedIssuer { found: String, approved: String },
    #[error("the server does not say who its issuer is at the moment")]
    NoMetadata,
    #[error("`oauth.privateKey` must be an unencrypted RSA, P-256 or P-384 key in PEM form")]
    BadKey,
}

impl From<AuthError> for SignInError {
    /// Adds the cause of a failed request, which rmcp's message leaves out.
    fn from(error: AuthError) -> Self {
        match error {
            AuthError::DiscoveryRequestFailed { source, .. } => {
                Self::Request(format!("cannot find the server's issuer: {source}"))
            }
            error => Self::Auth(error),
        }
    }
}
