//! Keeps each server's sign-in in the vault.
//!
//! A sign-in is stored under the server's URL and its entry's name, so a token can never follow a
//! changed config to another host.

use std::fs::File;
use std::path::PathBuf;

use rmcp::transport::auth::{AuthError, CredentialStore, OAuthClientConfig, StoredCredentials};
use serde::{Deserialize, Serialize};
use serde_json::json;
use url::Url;

use super::error::SignInError;
use crate::base::home::Home;
use crate::base::{blocking, digest, files, text};
use crate::launch::Remote;
use crate::secrets::{Secret, Vault, VaultError, conceal};

/// What is stored of a sign-in: the client that made it, and its tokens.
#[derive(Clone, Serialize, Deserialize)]
pub struct SignIn {
    pub client_id: String,
    pub client_secret: Option<String>,
    pub redirect_uri: String,
    /// The server's `WWW-Authenticate` value, which leads discovery to the same issuer again.
    pub challenge: Option<String>,
    /// The `token_endpoint_auth_method` that the client was registered with.
    pub auth_method: Option<String>,
    pub credentials: Option<StoredCredentials>,
}

impl SignIn {
    /// Returns the client's registration, in the form that rmcp takes.
    pub fn client(&self) -> OAuthClientConfig {
        let mut client = OAuthClientConfig::new(&self.client_id, &self.redirect_uri);
        client.client_secret.clone_from(&self.client_secret);
        client
    }

    /// Returns the access token, and conceals it and the sign-in's other secrets.
    pub fn access_token(&self) -> Option<Secret> {
        let tokens = json!(self.credentials.as_ref()?.token_response);
        let access_token = tokens["access_token"].as_str();
        let refresh_token = tokens["refresh_token"].as_str();
        let secrets = [access_token, refresh_token, self.client_secret.as_deref()];
        for secret in secrets.into_iter().flatten() {
            conceal(secret);
        }
        access_token.map(|token| Secret::new(token.to_owned()))
    }
}

/// Reads and writes the sign-in of one server, and the last challenge that the server sent.
#[derive(Clone)]
pub struct SignInStore {
    pub url: Url,
    vault: Vault,
    /// The name in the vault: a digest, since a URL can hold credentials and names are not secret.
    key: String,
    /// Releases before 0.3.0 stored one sign-in for all entries with a URL. It serves each of them
    /// until that has its own, since a copy of a single-use refresh token would be of no use.
    url_key: String,
    challenge_file: PathBuf,
    /// Names the issuer that the entry's client credentials first went to.
    issuer_file: PathBuf,
}

impl SignInStore {
    pub fn new(home: &Home, remote: &Remote) -> Self {
        let url = &remote.url;
        let key = digest(format!("{url} {}", remote.account));
        Self {
            url: url.clone(),
            vault: Vault::sign_ins(home),
            challenge_file: home.cache().join("challenges").join(&key),
            issuer_file: home.root().join("issuers").join(&key),
            url_key: digest(url.as_str()),
            key,
        }
    }

    /// Returns the store in which the entry's current sign-in is, and so where its refresh goes.
    pub async fn in_use(&self) -> Result<Self, VaultError> {
        let mut this = self.clone();
        blocking(move || {
            let names = this.vault.names()?;
            if !names.contains(&this.key) && names.contains(&this.url_key) {
                this.key.clone_from(&this.url_key);
            }
            Ok(this)
        })
        .await
    }

    /// Reads the sign-in. One that cannot be parsed counts as none.
    pub async fn read(&self) -> Result<Option<SignIn>, VaultError> {
        let this = self.in_use().await?;
        let stored = blocking(move || this.vault.get(&this.key)).await?;
        Ok(stored.and_then(|text| serde_json::from_str(text.expose()).ok()))
    }

    /// Reads the sign-in's access token.
    pub async fn read_token(&self) -> Result<Option<Secret>, VaultError> {
        let sign_in = self.read().await?;
        Ok(sign_in.and_then(|sign_in| sign_in.access_token()))
    }

    async fn write(&self, sign_in: &SignIn) -> Result<(), VaultError> {
        let this = self.clone();
        let text = Secret::new(json!(sign_in).to_string());
        blocking(move || this.vault.set(&this.key, &text)).await
    }

    /// Removes the sign-in, and returns whether there was one. Blocks.
    pub fn remove(&self) -> Result<bool, VaultError> {
        let _ = std::fs::remove_file(&self.issuer_file);
        Ok(self.vault.remove(&self.key)? | self.vault.remove(&self.url_key)?)
    }

    /// Waits until no other process or instance is refreshing this sign-in. Drop it to unlock.
    pub async fn lock(&self) -> Result<File, VaultError> {
        let this = self.clone();
        Ok(blocking(move || this.vault.lock(&this.url_key)).await?)
    }

    /// Refuses an issuer other than the one that the entry's own secret or key has gone to before.
    pub fn check_issuer(&self, remote: &Remote, issuer: &str) -> Result<(), SignInError> {
        let oauth = &remote.oauth;
        let has_secret = oauth.client_secret.is_some() || oauth.private_key.is_some();
        match files::read_optional(&self.issuer_file).map_err(VaultError::from)? {
            Some(approved) if has_secret && oauth.issuer.is_none() && approved != issuer => {
                let [found, approved] = [issuer, &approved].map(|it| text::one_line(it, 200));
                Err(SignInError::ChangedIssuer { found, approved })
            }
            _ => Ok(()),
        }
    }

    /// Notes that `issuer` has accepted the entry's client.
    pub async fn approve_issuer(&self, issuer: &str) -> Result<(), VaultError> {
        let (path, issuer) = (self.issuer_file.clone(), issuer.to_owned());
        Ok(blocking(move || files::write_durably(&path, issuer.as_bytes())).await?)
    }

    /// Reads the server's last challenge, unless there is none or it was empty.
    pub fn read_challenge(&self) -> Option<String> {
        let challenge = files::read_text(&self.challenge_file).ok();
        challenge.filter(|challenge| !challenge.is_empty())
    }

    /// Saves the server's challenge. A failure is ignored, since a sign-in can be tried without.
    pub fn write_challenge(&self, challenge: &str) {
        let _ = files::write_cache(&self.challenge_file, challenge.as_bytes());
    }

    /// Returns the store through which rmcp loads and saves the tokens of `sign_in`.
    pub fn credential_store(&self, sign_in: SignIn) -> impl CredentialStore + use<> {
        TokenStore {
            store: self.clone(),
            sign_in,
        }
    }
}

/// rmcp's view of one sign-in. It writes through, so a new refresh token is stored before its use.
struct TokenStore {
    store: SignInStore,
    sign_in: SignIn,
}

impl TokenStore {
    async fn write(&self, credentials: Option<StoredCredentials>) -> Result<(), AuthError> {
        let sign_in = SignIn {
            credentials,
            ..self.sign_in.clone()
        };
        let written = self.store.write(&sign_in).await;
        written.map_err(|error| AuthError::CredentialStoreError(error.to_string()))
    }
}

#[async_trait::async_trait]
impl CredentialStore for TokenStore {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        Ok(self.sign_in.credentials.clone())
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        self.write(Some(credentials)).await
    }

    async fn clear(&self) -> Result<(), AuthError> {
        self.write(None).await
    }
}
