//! Signing in and out, for `mcp-router login` and `logout`.

use rmcp::transport::auth::{
    AuthError, AuthorizationCallback, AuthorizationManager, WWWAuthenticateParams,
};
use url::Url;

use super::error::SignInError;
use super::issuer::Issuer;
use super::store::{SignIn, SignInStore};
use crate::base::home::Home;
use crate::config::launch::Remote;
use crate::secrets::VaultError;

/// A sign-in that waits for the user's browser.
pub struct PendingSignIn {
    manager: AuthorizationManager,
    /// The page on which the user signs in.
    pub authorization_url: String,
}

impl PendingSignIn {
    /// Finds the server's issuer, registers a client if need be, and prepares the page to open.
    pub async fn begin(
        home: &Home,
        remote: &Remote,
        redirect_uri: &str,
    ) -> Result<Self, SignInError> {
        let store = SignInStore::new(home, &remote.url);
        let challenge = store.read_challenge();
        let mut issuer = Issuer::discover(&remote.url, challenge.as_deref()).await?;

        let mut scopes = remote.oauth.scopes.clone();
        if scopes.is_empty() {
            scopes = issuer.manager.select_initial_scopes(&[]).await;
        }
        if let Some(challenge) = &challenge {
            add_step_up_scopes(&mut scopes, challenge, &store).await?;
        }
        let scopes: Vec<&str> = scopes.iter().map(String::as_str).collect();

        let client = match configured_client(remote, &issuer) {
            Some(client) => client,
            None => register_client(&mut issuer, redirect_uri, &scopes).await?,
        };
        let sign_in = SignIn {
            client_id: client.id,
            client_secret: client.secret,
            redirect_uri: redirect_uri.to_owned(),
            challenge,
            credentials: None,
        };
        let mut manager = issuer.manager;
        manager.configure_client(sign_in.client())?;
        manager.set_credential_store(store.credential_store(sign_in));
        let authorization_url = manager.get_authorization_url(&scopes).await?;
        Ok(Self {
            manager,
            authorization_url,
        })
    }

    /// Exchanges the code for tokens and stores them, given the whole URL the browser came back to.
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

/// Forgets the sign-in for the server at `url`, and returns whether there was one. Blocks.
pub fn sign_out(home: &Home, url: &Url) -> Result<bool, VaultError> {
    SignInStore::new(home, url).remove()
}

/// Adds the scopes that `challenge` asks for, if it says that the last token had too few.
///
/// Those that were granted before are added too, or the new token would lose them.
async fn add_step_up_scopes(
    scopes: &mut Vec<String>,
    challenge: &str,
    store: &SignInStore,
) -> Result<(), VaultError> {
    let asked = WWWAuthenticateParams::parse(challenge, &store.url);
    if !asked.is_insufficient_scope() {
        return Ok(());
    }
    if let Some(earlier) = store.read().await?
        && let Some(credentials) = earlier.credentials
    {
        scopes.extend(credentials.granted_scopes);
    }
    if let Some(list) = &asked.scope {
        scopes.extend(list.split(' ').map(str::to_owned));
    }
    scopes.sort();
    scopes.dedup();
    Ok(())
}

/// How the router identifies itself to an issuer.
struct Client {
    id: String,
    secret: Option<String>,
}

/// Returns the client that the server's entry names, if it names one that the issuer takes.
fn configured_client(remote: &Remote, issuer: &Issuer) -> Option<Client> {
    let oauth = &remote.oauth;
    let id = match &oauth.client_id {
        Some(id) => id,
        None if issuer.takes_metadata_url => oauth.client_metadata_url.as_ref()?,
        None => return None,
    };
    Some(Client {
        id: id.clone(),
        secret: oauth.client_secret.clone(),
    })
}

/// Registers the router as a new client of the issuer.
async fn register_client(
    issuer: &mut Issuer,
    redirect_uri: &str,
    scopes: &[&str],
) -> Result<Client, SignInError> {
    let manager = &mut issuer.manager;
    match manager
        .register_client("mcp-router", redirect_uri, scopes)
        .await
    {
        Ok(client) => Ok(Client {
            id: client.client_id,
            secret: client.client_secret,
        }),
        Err(AuthError::RegistrationFailed(reason)) if reason.contains("not supported") => {
            Err(SignInError::NoClient)
        }
        Err(error) => Err(error.into()),
    }
}
