//! The error of signing in and of refreshing a token.

use rmcp::transport::auth::AuthError;

use crate::secrets::VaultError;

/// Why a sign-in could not be made or refreshed.
#[derive(Debug, thiserror::Error)]
pub enum SignInError {
    #[error(transparent)]
    Auth(#[from] AuthError),
    #[error(transparent)]
    Vault(#[from] VaultError),
    #[error("the server does not register clients; put an `oauth.clientId` in its entry")]
    NoClient,
}
