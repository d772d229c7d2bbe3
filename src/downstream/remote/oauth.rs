//! OAuth through rmcp's client: signing in from the CLI, and using and refreshing the token in the daemon.
//!
//! A sign-in is stored under the server's URL, so a token can never follow a changed config to another host.

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use rmcp::transport::auth::{
    AuthError, AuthorizationCallback, AuthorizationManager, CredentialStore, OAuthClientConfig,
    StoredCredentials, WWWAuthenticateParams,
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use url::Url;

use super::HttpError;
use crate::base::home::Home;
use crate::base::{blocking, digest, files};
use crate::config::launch::Remote;
use crate::secrets::{Secret, Vault, VaultError, conceal};

#[derive(Debug, thiserror::Error)]
pub enum SignInError {
    #[error(transparent)]
    Auth(#[from] AuthError),
    #[error(transparent)]
    Vault(#[from] VaultError),
    #[error("the server does not register clients; put an `oauth.clientId` in its entry")]
    NoClient,
}

#[derive(Clone, Serialize, Deserialize)]
struct SignIn {
    client_id: String,
    client_secret: Option<String>,
    redirect_uri: String,
    /// Leads discovery to the same issuer again.
    challenge: Option<String>,
    credentials: Option<StoredCredentials>,
}

impl SignIn {
    fn client(&self) -> OAuthClientConfig {
        let mut client = OAuthClientConfig::new(&self.client_id, &self.redirect_uri);
        client.client_secret.clone_from(&self.client_secret);
        client
    }

    fn access_token(&self) -> Option<Secret> {
        let tokens = json!(self.credentials.as_ref()?.token_response);
        [
            &tokens["access_token"],
            &tokens["refresh_token"],
            &json!(self.client_secret),
        ]
        .iter()
        .filter_map(|it| it.as_str())
        .for_each(conceal);
        tokens["access_token"]
            .as_str()
            .map(|token| Secret::new(token.to_owned()))
    }
}

/// One URL's place in the vault.
#[derive(Clone)]
struct Slot {
    vault: Vault,
    url: Url,
    challenge_file: PathBuf,
}

impl Slot {
    fn new(home: &Home, url: &Url) -> Self {
        let challenge_file = home.cache().join("challenges").join(digest(url.as_str()));
        Self {
            vault: Vault::sign_ins(home),
            url: url.clone(),
            challenge_file,
        }
    }

    /// A digest, because a URL can hold credentials and names are not secret.
    fn key(&self) -> String {
        digest(self.url.as_str())
    }

    async fn read(&self) -> Result<Option<SignIn>, VaultError> {
        let this = self.clone();
        Ok(blocking(move || this.vault.get(&this.key()))
            .await?
            .and_then(|stored| serde_json::from_str(stored.expose()).ok()))
    }

    async fn write(&self, sign_in: &SignIn) -> Result<(), VaultError> {
        let (this, value) = (self.clone(), Secret::new(json!(sign_in).to_string()));
        blocking(move || this.vault.set(&this.key(), &value)).await
    }

    async fn manager(
        &self,
        challenge: Option<&str>,
    ) -> Result<(AuthorizationManager, bool), AuthError> {
        // The user chose this URL, and an intranet's issuer has a private address.
        let mut manager =
            AuthorizationManager::new_allowing_private_addresses(self.url.clone()).await?;
        let metadata = manager
            .resolve_metadata_from_challenge(challenge)
            .await?
            .metadata;
        let takes_metadata_url = metadata
            .additional_fields
            .get("client_id_metadata_document_supported")
            == Some(&json!(true));
        manager.set_metadata(metadata);
        Ok((manager, takes_metadata_url))
    }
}

/// rmcp saves through this, so a new refresh token is stored before it is used.
struct Store {
    slot: Slot,
    sign_in: SignIn,
}

impl Store {
    async fn keep(&self, credentials: Option<StoredCredentials>) -> Result<(), AuthError> {
        let sign_in = SignIn {
            credentials,
            ..self.sign_in.clone()
        };
        self.slot
            .write(&sign_in)
            .await
            .map_err(|error| AuthError::CredentialStoreError(error.to_string()))
    }
}

#[async_trait::async_trait]
impl CredentialStore for Store {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        Ok(self.sign_in.credentials.clone())
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        self.keep(Some(credentials)).await
    }

    async fn clear(&self) -> Result<(), AuthError> {
        self.keep(None).await
    }
}

/// A sign-in that waits for the user's browser.
pub struct PendingSignIn {
    manager: AuthorizationManager,
    pub authorization_url: String,
}

impl PendingSignIn {
    pub async fn begin(
        home: &Home,
        remote: &Remote,
        redirect_uri: &str,
    ) -> Result<Self, SignInError> {
        let slot = Slot::new(home, &remote.url);
        let challenge = files::read_text(&slot.challenge_file)
            .ok()
            .filter(|challenge| !challenge.is_empty());
        let (mut manager, takes_metadata_url) = slot.manager(challenge.as_deref()).await?;

        let asked = challenge
            .as_deref()
            .map(|challenge| WWWAuthenticateParams::parse(challenge, &remote.url));
        let mut scopes = remote.oauth.scopes.clone();
        if scopes.is_empty() {
            scopes = manager.select_initial_scopes(&[]).await;
        }
        // A step up asks for what was granted as well, or the new token would lose it.
        if let Some(asked) = asked.filter(WWWAuthenticateParams::is_insufficient_scope) {
            let granted = slot
                .read()
                .await?
                .and_then(|earlier| earlier.credentials)
                .map(|it| it.granted_scopes);
            scopes.extend(
                granted.into_iter().flatten().chain(
                    asked
                        .scope
                        .iter()
                        .flat_map(|it| it.split(' '))
                        .map(str::to_owned),
                ),
            );
            scopes.sort();
            scopes.dedup();
        }
        let scopes: Vec<&str> = scopes.iter().map(String::as_str).collect();

        let given = remote.oauth.client_id.as_ref().or(remote
            .oauth
            .client_metadata_url
            .as_ref()
            .filter(|_| takes_metadata_url));
        let (client_id, client_secret) = match given {
            Some(client_id) => (client_id.clone(), remote.oauth.client_secret.clone()),
            None => match manager
                .register_client("mcp-router", redirect_uri, &scopes)
                .await
            {
                Ok(client) => (client.client_id, client.client_secret),
                Err(AuthError::RegistrationFailed(reason)) if reason.contains("not supported") => {
                    return Err(SignInError::NoClient);
                }
                Err(error) => return Err(error.into()),
            },
        };
        let sign_in = SignIn {
            client_id,
            client_secret,
            redirect_uri: redirect_uri.to_owned(),
            challenge,
            credentials: None,
        };
        manager.configure_client(sign_in.client())?;
        manager.set_credential_store(Store { slot, sign_in });
        Ok(Self {
            authorization_url: manager.get_authorization_url(&scopes).await?,
            manager,
        })
    }

    /// `redirected_to` is the whole URL that the browser came back to.
    pub async fn finish(self, redirected_to: &str) -> Result<(), SignInError> {
        let callback = AuthorizationCallback::from_redirect_url(redirected_to)?;
        self.manager
            .exchange_code_for_token_with_issuer(
                &callback.code,
                &callback.csrf_token,
                callback.issuer.as_deref(),
            )
            .await?;
        Ok(())
    }
}

/// Whether there was a sign-in to forget. Blocks.
pub fn sign_out(home: &Home, url: &Url) -> Result<bool, VaultError> {
    let slot = Slot::new(home, url);
    slot.vault.remove(&slot.key())
}

pub(super) struct Authorizer {
    slot: Slot,
    token: Arc<Mutex<Option<Secret>>>,
    refreshing: Arc<tokio::sync::Mutex<()>>,
}

impl Authorizer {
    pub async fn load(home: &Home, url: &Url) -> Self {
        let slot = Slot::new(home, url);
        let stored = slot
            .read()
            .await
            .inspect_err(|error| tracing::warn!(%error, "cannot read a sign-in"));
        let token = stored
            .ok()
            .flatten()
            .and_then(|sign_in| sign_in.access_token());
        Self {
            slot,
            token: Arc::new(Mutex::new(token)),
            refreshing: Arc::default(),
        }
    }

    pub fn token(&self) -> Option<Secret> {
        self.token.lock().clone()
    }

    /// A token to use in place of `refused`, or `None` if only a new sign-in will do.
    pub async fn replace(&self, refused: Option<Secret>) -> Result<Option<Secret>, HttpError> {
        let (slot, token, turn) = (
            self.slot.clone(),
            Arc::clone(&self.token),
            Arc::clone(&self.refreshing).lock_owned().await,
        );
        // In a task of its own: a refresh token is single-use, so a cancelled call must not drop the exchange midway.
        let refresh = tokio::spawn(async move {
            let _turn = turn;
            if *token.lock() == refused {
                let fresh = refresh(slot, refused).await?;
                *token.lock() = fresh;
            }
            Ok::<_, SignInError>(token.lock().clone())
        });
        let failed =
            |reason: String| HttpError::NotSent(format!("cannot refresh its sign-in: {reason}"));
        refresh
            .await
            .map_err(|error| failed(error.to_string()))?
            .map_err(|error| failed(error.to_string()))
    }

    /// For the next `login`, which needs to know the issuer and the scopes that the server asked for.
    pub fn remember_challenge(&self, challenge: &str) {
        let _ = files::write_cache(&self.slot.challenge_file, challenge.as_bytes());
    }
}

async fn refresh(slot: Slot, refused: Option<Secret>) -> Result<Option<Secret>, SignInError> {
    let (vault, key) = (slot.vault.clone(), slot.key());
    let _turn = blocking(move || vault.lock(&key))
        .await
        .map_err(VaultError::from)?;
    let Some(sign_in) = slot.read().await? else {
        return Ok(None);
    };
    // Another instance or daemon may have refreshed it, or the user signed in again.
    if sign_in.access_token() != refused || refused.is_none() {
        return Ok(sign_in.access_token());
    }
    let (mut manager, _) = slot.manager(sign_in.challenge.as_deref()).await?;
    let client = sign_in.client();
    manager.set_credential_store(Store {
        slot: slot.clone(),
        sign_in,
    });
    // False if the server has moved to another issuer, which must not be sent this one's token.
    if !manager.initialize_from_store().await? {
        return Ok(None);
    }
    manager.configure_client(client)?;
    match manager.refresh_token().await {
        Ok(_) => Ok(slot
            .read()
            .await?
            .and_then(|sign_in| sign_in.access_token())),
        Err(AuthError::AuthorizationRequired | AuthError::TokenRefreshRejected(_)) => Ok(None),
        Err(error) => Err(error.into()),
    }
}
