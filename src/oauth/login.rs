//! Signing in and out, for `mcp-router login` and `logout`.

use reqwest::{Method, Request, StatusCode};
use rmcp::transport::auth::{
    AuthError, AuthorizationCallback, AuthorizationManager, OAuthClientConfig,
    WWWAuthenticateParams,
};
use url::Url;

use super::callback::CallbackListener;
use super::error::SignInError;
use super::issuer::Issuer;
use super::replies;
use super::store::{SignIn, SignInStore};
use crate::base::home::Home;
use crate::base::{Cause, Json, cause};
use crate::launch::Remote;
use crate::secrets::VaultError;

/// The scope that asks for a refresh token.
const OFFLINE: &str = "offline_access";

/// A sign-in that waits for the user's browser.
pub struct PendingSignIn {
    manager: AuthorizationManager,
    listener: CallbackListener,
    store: SignInStore,
    issuer_name: String,
    /// The page on which the user signs in.
    pub authorization_url: String,
    /// What the user should know before that.
    pub warnings: Vec<Cause>,
}

impl PendingSignIn {
    /// Finds the server's issuer, registers a client if need be, and prepares the page to open.
    pub async fn begin(home: &Home, remote: &Remote) -> Result<Self, SignInError> {
        let oauth = &remote.oauth;
        let default_uri = callback_uri("127.0.0.1", oauth.callback_port.unwrap_or(0));
        let redirect_uri = oauth.redirect_uri.as_ref().unwrap_or(&default_uri);
        let mut listener = CallbackListener::bind(redirect_uri).await?;

        let store = SignInStore::new(home, remote);
        let challenge = store.read_challenge();
        let mut issuer = Issuer::discover(remote, challenge.as_deref()).await?;
        store.check_issuer(remote, issuer.name())?;
        let mut warnings = Vec::new();
        match &issuer.metadata.code_challenge_methods_supported {
            Some(methods) if methods.iter().any(|method| method == "S256") => {}
            Some(methods) => return Err(SignInError::NoS256(methods.clone())),
            None => warnings.push(cause!(
                "the issuer names no PKCE methods. The router sends an S256 challenge, but cannot \
                 tell whether the issuer checks it"
            )),
        }

        let mut scopes = oauth.scopes.clone();
        if scopes.is_empty() {
            scopes = issuer.manager.select_initial_scopes(&[]).await;
        }
        if let Some(challenge) = &challenge {
            add_step_up_scopes(&mut scopes, challenge, &store).await?;
        }
        let mut scopes: Vec<&str> = scopes.iter().map(String::as_str).collect();
        let mut supported = issuer.metadata.scopes_supported.iter().flatten();
        // On its own, it would replace the issuer's default scopes.
        if !scopes.is_empty() && !scopes.contains(&OFFLINE) && supported.any(|it| it == OFFLINE) {
            scopes.push(OFFLINE);
        }

        let client = match configured_client(remote, &issuer) {
            Some(client) => client,
            None => register_client(&mut issuer, &listener.redirect_uri, &scopes).await?,
        };
        // The entry may have been pasted from Claude Code, where the same key means `localhost`.
        if oauth.client_id.is_some()
            && oauth.redirect_uri.is_none()
            && let Some(port) = oauth.callback_port.filter(|port| *port != 0)
        {
            let by_name = callback_uri("localhost", port);
            if refuses(&mut issuer, &client, &default_uri, &scopes).await?
                && !refuses(&mut issuer, &client, &by_name, &scopes).await?
            {
                drop(listener);
                listener = CallbackListener::bind(&by_name).await?;
            } else {
                warnings.push(cause!(
                    "the redirect URI is {default_uri}. If the client is registered for another, \
                     such as {by_name}, set `oauth.redirectUri`",
                    default_uri,
                    by_name
                ));
            }
        }

        let sign_in = SignIn {
            client_id: client.id,
            client_secret: client.secret,
            redirect_uri: listener.redirect_uri.clone(),
            challenge,
            auth_method: issuer.http.repairs.lock().registered_method.take(),
            credentials: None,
        };
        issuer.use_client(&sign_in)?;
        issuer
            .manager
            .set_credential_store(store.credential_store(sign_in));
        let mut page = sign_in_page(&issuer.manager, &scopes).await?;
        issuer.ask_for_lasting_access(&mut page, &scopes);
        Ok(Self {
            issuer_name: issuer.name().to_owned(),
            manager: issuer.manager,
            listener,
            store,
            authorization_url: page.into(),
            warnings,
        })
    }

    /// Waits for the browser, exchanges the code that it brings for tokens, and stores them.
    pub async fn finish(self) -> Result<(), SignInError> {
        let manager = self.manager;
        let redeem = async |redirected_to| redeem_code(&manager, &redirected_to).await;
        self.listener.serve(redeem).await?;
        Ok(self.store.approve_issuer(&self.issuer_name).await?)
    }
}

fn callback_uri(host: &str, port: u16) -> String {
    format!("http://{host}:{port}/callback")
}

/// Gives the address of the page on which the user signs in.
async fn sign_in_page(manager: &AuthorizationManager, scopes: &[&str]) -> Result<Url, SignInError> {
    let page = manager.get_authorization_url(scopes).await?;
    // Any other scheme would have the server choose a program to run.
    let is_web_page = |url: &Url| matches!(url.scheme(), "http" | "https");
    let page = Url::parse(&page).ok().filter(is_web_page);
    page.ok_or(SignInError::NotAWebPage)
}

/// Whether the sign-in page turns `redirect_uri` down at once, as it must one that is unregistered.
async fn refuses(
    issuer: &mut Issuer,
    client: &OAuthClient,
    redirect_uri: &str,
    scopes: &[&str],
) -> Result<bool, SignInError> {
    let config = OAuthClientConfig::new(&client.id, redirect_uri);
    issuer.manager.configure_client(config)?;
    let page = sign_in_page(&issuer.manager, scopes).await?;
    let reply = issuer
        .http
        .send(Request::new(Method::GET, page), false)
        .await;
    Ok(reply.is_ok_and(|reply| {
        reply.status().is_client_error() && reply.status() != StatusCode::TOO_MANY_REQUESTS
    }))
}

/// Exchanges the code for tokens, given the whole URL that the browser came back to.
async fn redeem_code(
    manager: &AuthorizationManager,
    redirected_to: &Url,
) -> Result<(), SignInError> {
    let mut fields = Json::new();
    for (name, value) in redirected_to.query_pairs() {
        fields.insert(name.into_owned(), value.into());
    }
    if !fields.contains_key("code") {
        return Err(SignInError::Refused(replies::describe_error(&fields)));
    }
    let callback = AuthorizationCallback::from_redirect_url(redirected_to.as_str())?;
    let issuer = callback.issuer.as_deref();
    manager
        .exchange_code_for_token_with_issuer(&callback.code, &callback.csrf_token, issuer)
        .await?;
    Ok(())
}

/// Forgets the sign-in of a server, and returns whether there was one. Blocks.
pub fn sign_out(home: &Home, remote: &Remote) -> Result<bool, VaultError> {
    SignInStore::new(home, remote).remove()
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
struct OAuthClient {
    id: String,
    secret: Option<String>,
}

/// Returns the client that the server's entry names, if it names one that the issuer takes.
fn configured_client(remote: &Remote, issuer: &Issuer) -> Option<OAuthClient> {
    let oauth = &remote.oauth;
    let id = match &oauth.client_id {
        Some(id) => id,
        None if issuer.takes_metadata_url() => oauth.client_metadata_url.as_ref()?,
        None => return None,
    };
    Some(OAuthClient {
        id: id.clone(),
        secret: oauth.client_secret.clone(),
    })
}

/// Registers the router as a new client of the issuer.
async fn register_client(
    issuer: &mut Issuer,
    redirect_uri: &str,
    scopes: &[&str],
) -> Result<OAuthClient, SignInError> {
    let manager = &mut issuer.manager;
    match manager
        .register_client("mcp-router", redirect_uri, scopes)
        .await
    {
        Ok(client) => Ok(OAuthClient {
            id: client.client_id,
            secret: client.client_secret,
        }),
        Err(AuthError::RegistrationFailed(reason)) if reason.contains("not supported") => {
            Err(SignInError::NoClient)
        }
        Err(error) => Err(error.into()),
    }
}
