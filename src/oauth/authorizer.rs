//! Supplies a connection's access token, and replaces it when the server refuses it.

use std::sync::Arc;

use parking_lot::Mutex;
use reqwest::StatusCode;
use rmcp::transport::auth::{AuthError, WWWAuthenticateParams};

use super::client_credentials;
use super::error::SignInError;
use super::issuer::Issuer;
use super::request_error::HttpError;
use super::store::SignInStore;
use crate::base::home::Home;
use crate::base::{cause, tasks, text};
use crate::launch::Remote;
use crate::secrets::Secret;

/// Holds the access token for one server.
pub struct Authorizer {
    remote: Arc<Remote>,
    store: SignInStore,
    token: Arc<Mutex<Option<Secret>>>,
    /// Held during a refresh, so that requests that are refused together share one.
    refreshing: Arc<tokio::sync::Mutex<()>>,
}

impl Authorizer {
    /// Loads the user's stored token for `remote`. An unreadable vault counts as having none.
    ///
    /// With client credentials, there is no token until the server has asked for one.
    pub async fn load(home: &Home, remote: &Remote) -> Self {
        let store = SignInStore::new(home, remote);
        let mut token = None;
        if !remote.oauth.uses_client_credentials() {
            match store.read_token().await {
                Ok(stored) => token = stored,
                Err(error) => tracing::warn!(%error, "cannot read a sign-in"),
            }
        }
        Self {
            remote: Arc::new(remote.clone()),
            store,
            token: Arc::new(Mutex::new(token)),
            refreshing: Arc::default(),
        }
    }

    /// Returns the current access token, if there is one.
    pub fn token(&self) -> Option<Secret> {
        self.token.lock().clone()
    }

    /// Gets a token to use in place of `refused`, or `None` if only a new sign-in will do.
    ///
    /// `challenge` is the `WWW-Authenticate` value that came with the refusal.
    pub async fn replace_token(
        &self,
        refused: Option<Secret>,
        challenge: Option<&str>,
    ) -> Result<Option<Secret>, HttpError> {
        let challenge = challenge.filter(|text| !text.is_empty()).map(str::to_owned);
        let remote = Arc::clone(&self.remote);
        let store = self.store.clone();
        let token = Arc::clone(&self.token);
        let guard = Arc::clone(&self.refreshing).lock_owned().await;
        // In a task of its own: a refresh token is single-use, so a cancelled call must not drop
        // the exchange midway.
        let task = tasks::spawn("token refresh", async move {
            let _guard = guard;
            let is_still_current = *token.lock() == refused;
            if is_still_current {
                let fresh = if remote.oauth.uses_client_credentials() {
                    Some(
                        client_credentials::request_token(&remote, &store, challenge.as_deref())
                            .await?,
                    )
                } else {
                    refresh(&remote, &store, refused).await?
                };
                *token.lock() = fresh;
            }
            Ok::<_, SignInError>(token.lock().clone())
        });
        let reason = match tasks::join(task).await {
            Ok(Ok(token)) => return Ok(token),
            Ok(Err(error)) => error.cause(),
            Err(panicked) => panicked.cause(),
        };
        let problem = if self.remote.oauth.uses_client_credentials() {
            cause!("cannot get a token with its client credentials")
        } else {
            cause!("cannot refresh its sign-in")
        };
        Err(HttpError::NotSent(problem.because(reason)))
    }

    /// Gives the error for a request that the server refused for good, with `challenge`.
    ///
    /// Where a `login` can help, it saves the challenge, which names the issuer and the scopes.
    pub fn refusal(&self, status: StatusCode, challenge: &str) -> HttpError {
        if self.remote.oauth.uses_client_credentials() {
            let reason = format!("it refuses the token for its client credentials. {challenge}");
            return HttpError::from_status(status, reason.as_bytes());
        }
        self.store.write_challenge(challenge);
        if status != StatusCode::FORBIDDEN {
            return HttpError::NeedsAuth;
        }
        let scope = WWWAuthenticateParams::parse(challenge, &self.remote.url).scope;
        HttpError::NeedsScope {
            scope: text::one_line(scope.as_deref().unwrap_or("(unnamed)"), 200),
            server: self.remote.account.clone(),
        }
    }
}

/// Gets the token that follows `refused`: from the vault if it has a newer one, else the issuer.
async fn refresh(
    remote: &Remote,
    store: &SignInStore,
    refused: Option<Secret>,
) -> Result<Option<Secret>, SignInError> {
    let _guard = store.lock().await?;
    let store = store.in_use().await?;
    let Some(sign_in) = store.read().await? else {
        return Ok(None);
    };
    // Another instance or daemon may have refreshed it, or the user signed in again.
    let stored = sign_in.access_token();
    if stored != refused || refused.is_none() {
        return Ok(stored);
    }

    let Some(credentials) = sign_in.credentials.clone() else {
        return Ok(None);
    };
    let mut issuer = Issuer::discover(remote, sign_in.challenge.as_deref()).await?;
    if issuer.is_guessed && credentials.issuer.as_deref() != Some(issuer.name()) {
        return Err(SignInError::NoMetadata);
    }
    issuer.use_client(&sign_in)?;
    let mut manager = issuer.manager;
    manager.set_credential_store(store.credential_store(sign_in));
    // rmcp sends the token to no other issuer than the one that gave it.
    let mut outcome = manager.refresh_token().await;
    // Entra can refuse a refresh that names no scope, and others refuse one that does.
    if matches!(outcome, Err(AuthError::TokenRefreshRejected(_)))
        && !credentials.granted_scopes.is_empty()
    {
        manager.set_refresh_scopes(credentials.granted_scopes);
        outcome = manager.refresh_token().await;
    }
    match outcome {
        Ok(_) => Ok(store.read_token().await?),
        Err(AuthError::AuthorizationRequired) => Ok(None),
        Err(AuthError::TokenRefreshRejected(reason)) => {
            tracing::warn!(
                server = remote.account,
                reason,
                "the issuer has ended the sign-in"
            );
            Ok(None)
        }
        Err(error) => Err(error.into()),
    }
}
