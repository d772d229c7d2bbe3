//! Gets a token with the client's own secret or key, for a server that needs no user.
//!
//! rmcp's own code for this takes only strict replies, and needs eight more crates to sign.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use reqwest::{Method, Request};
use rmcp::transport::auth::AuthError;
use url::{Url, form_urlencoded};

use super::error::SignInError;
use super::issuer::{AUTH_METHODS_KEY, Issuer};
use super::store::SignInStore;
use super::{assertion, replies};
use crate::base::Json;
use crate::launch::Remote;
use crate::secrets::{Secret, conceal};
use crate::wire::str_field;

const JWT_ASSERTION_TYPE: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";

/// Asks the issuer that the server's `challenge` leads to for a new access token.
pub async fn request_token(
    remote: &Remote,
    store: &SignInStore,
    challenge: Option<&str>,
) -> Result<Secret, SignInError> {
    let mut issuer = Issuer::discover(remote, challenge).await?;
    store.check_issuer(remote, issuer.name())?;
    let mut form = vec![("grant_type", "client_credentials".to_owned())];
    let mut scopes = remote.oauth.scopes.clone();
    if scopes.is_empty() {
        scopes = issuer.manager.select_initial_scopes(&[]).await;
        // It asks for a refresh token, which this grant does not have.
        scopes.retain(|scope| scope != "offline_access");
    }
    if !scopes.is_empty() {
        form.push(("scope", scopes.join(" ")));
    }
    form.push(("resource", resource(&mut issuer, remote).await?));

    let request = authenticated_request(remote, &issuer, form)?;
    let reply = issuer.http.send(request, false).await?;
    let fields: Json = serde_json::from_slice(reply.body()).unwrap_or_default();
    let Some(token) = str_field(&fields, "access_token") else {
        return Err(SignInError::Refused(replies::describe_error(&fields)));
    };
    conceal(token);
    store.approve_issuer(issuer.name()).await?;
    Ok(Secret::new(token.to_owned()))
}

/// Gives the server's name for itself, as its metadata has it, or else its URL.
///
/// rmcp has read and checked that name, but shows it only in the address of a sign-in page. So this
/// has it make one for a stand-in issuer, which leaves the manager unfit for requests.
async fn resource(issuer: &mut Issuer, remote: &Remote) -> Result<String, AuthError> {
    let mut stand_in = issuer.metadata.clone();
    stand_in.authorization_endpoint = "http://localhost/".to_owned();
    stand_in.response_types_supported = None;
    stand_in.code_challenge_methods_supported = Some(vec!["S256".to_owned()]);
    issuer.manager.set_metadata(stand_in);
    issuer.manager.configure_client_id("")?;
    let page = Url::parse(&issuer.manager.get_authorization_url(&[]).await?)?;
    match page.query_pairs().find(|(name, _)| name == "resource") {
        Some((_, resource)) => Ok(resource.into_owned()),
        None => Ok(remote.url.to_string()),
    }
}

/// Makes the request that posts `form`, with proof of the client in the way that the issuer takes.
fn authenticated_request(
    remote: &Remote,
    issuer: &Issuer,
    mut form: Vec<(&str, String)>,
) -> Result<Request, SignInError> {
    let endpoint = &issuer.metadata.token_endpoint;
    let url = Url::parse(endpoint).map_err(AuthError::from)?;
    if remote.url.scheme() == "https" && url.scheme() != "https" {
        return Err(SignInError::InsecureIssuer);
    }
    let mut request = Request::new(Method::POST, url);

    let id = remote.oauth.client_id.clone().unwrap_or_default();
    let secret = remote.oauth.client_secret.clone().unwrap_or_default();
    let takes_only_post = issuer.lists(AUTH_METHODS_KEY, "client_secret_post")
        && !issuer.lists(AUTH_METHODS_KEY, "client_secret_basic");
    if let Some(key) = &remote.oauth.private_key {
        form.push(("client_assertion_type", JWT_ASSERTION_TYPE.to_owned()));
        form.push((
            "client_assertion",
            assertion::sign(key, &id, issuer.name())?,
        ));
        form.push(("client_id", id));
    } else if takes_only_post {
        form.push(("client_id", id));
        form.push(("client_secret", secret));
    } else {
        let header = basic_authorization(&id, &secret);
        request.headers_mut().insert(AUTHORIZATION, header);
    }

    let content_type = HeaderValue::from_static("application/x-www-form-urlencoded");
    request.headers_mut().insert(CONTENT_TYPE, content_type);
    let mut body = form_urlencoded::Serializer::new(String::new());
    *request.body_mut() = Some(body.extend_pairs(form).finish().into());
    Ok(request)
}

/// Makes the header for HTTP Basic. OAuth has both parts form-encoded first.
fn basic_authorization(id: &str, secret: &str) -> HeaderValue {
    let id: String = form_urlencoded::byte_serialize(id.as_bytes()).collect();
    let secret: String = form_urlencoded::byte_serialize(secret.as_bytes()).collect();
    let pair = STANDARD.encode(format!("{id}:{secret}"));
    conceal(&pair);
    let mut header = HeaderValue::try_from(format!("Basic {pair}")).expect("Base64 fits a header");
    header.set_sensitive(true);
    header
}
