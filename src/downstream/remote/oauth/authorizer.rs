//! Supplies a connection's access token, and refreshes it when the server refuses it.

use std::sync::Arc;

use parking_lot::Mutex;
use rmcp::transport::auth::AuthError;
use url::Url;

use super::error::SignInError;
use super::issuer::Issuer;
use super::store::SignInStore;
use crate::base::home::Home;
use crate::base::tasks;
use crate::downstream::remote::error::HttpError;
use crate::secrets::Secret;

/// Holds the access token for one server.
pub struct Authorizer {
    store: SignInStore,
    token: Arc<Mutex<Option<Secret>>>,
    /// Held during a refresh, so that requests that are refused together share one.
    refreshing: Arc<tokio::sync::Mutex<()>>,
}

impl Authorizer {
    /// Loads the stored token for `url`. A vault that cannot be read counts as having none.
    pub async fn load(home: &Home, url: &Url) -> Self {
        let store = SignInStore::new(home, url);
        let token = store.read_token().await.unwrap_or_else(|error| {
            tracing::warn!(%error, "cannot read a sign-in");
            None
        });
        Self {
            store,
            token: Arc::new(Mutex::new(token)),
            refreshing: Arc::default(),
        }
    }

    /// Returns the current access token, if the user has signed in.
    pub fn token(&self) -> Option<Secret> {
        self.token.lock().clone()
    }

    /// Gets a token to use in place of `refused`, or `None` if only a new sign-in will do.
    pub async fn replace_token(
        &self,
        refused: Option<Secret>,
    ) -> Result<Option<Secret>, HttpError> {
        let store = self.store.clone();
        let token = Arc::clone(&self.token);
        let guard = Arc::clone(&self.refreshing).lock_owned().await;
        // In a task of its own: a refresh token is single-use, so a cancelled call must not drop
        // the exchange midway.
        let task = tasks::spawn("token refresh", async move {
            let _guard = guard;
            let is_still_current = *token.lock() == refused;
            if is_still_current {
                let fresh = refresh(&store, refused).await?;
                *token.lock() = fresh;
            }
            Ok::<_, SignInError>(token.lock().clone())
        });
        let reason = match tasks::join(task).await {
            Ok(Ok(token)) => return Ok(token),
            Ok(Err(error)) => error.to_string(),
            Err(panicked) => panicked.to_string(),
        };
        Err(HttpError::NotSent(format!(
            "cannot refresh its sign-in: {reason}"
        )))
    }

    /// Saves a challenge for the next `login`, which learns the issuer and the scopes from it.
    pub fn remember_challenge(&self, challenge: &str) {
        self.store.write_challenge(challenge);
    }
}

/// Gets the token that follows `refused`: from the vault if it has a newer one, else the issuer.
async fn refresh(
    store: &SignInStore,
    refused: Option<Secret>,
) -> Result<Option<Secret>, SignInError> {
    let _guard = store.lock().await?;
    let Some(sign_in) = store.read().await? else {
        return Ok(None);
    };
    // Another instance or daemon may have refreshed it, or the user signed in again.
    let stored = sign_in.access_token();
    if stored != refused || refused.is_none() {
        return Ok(stored);
    }

    let issuer = Issuer::discover(&store.url, sign_in.challenge.as_deref()).await?;
    let mut manager = issuer.manager;
    let client = sign_in.client();
    manager.set_credential_store(store.credential_store(sign_in));
    // False if the server has moved to another issuer, which must not be sent this one's token.
    if !manager.initialize_from_store().await? {
        return Ok(None);
    }
    manager.configure_client(client)?;
    match manager.refresh_token().await {
        Ok(_) => Ok(store.read_token().await?),
        Err(AuthError::AuthorizationRequired | AuthError::TokenRefreshRejected(_)) => Ok(None),
        Err(error) => Err(error.into()),
    }
}
