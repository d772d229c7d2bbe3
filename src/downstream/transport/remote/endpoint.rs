//! Sends HTTP requests to one server, with its headers and its sign-in.

use std::borrow::Cow;
use std::collections::HashMap;
use std::time::Duration;

use axum::body::Bytes;
use parking_lot::Mutex;
use reqwest::header::{
    AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, RETRY_AFTER, WWW_AUTHENTICATE,
};
use reqwest::{Method as HttpMethod, RequestBuilder, Response, StatusCode, redirect};
use serde_json::Value;
use url::{Origin, Url};

use crate::base::home::Home;
use crate::base::{Cause, blocking, cause, limits};
use crate::launch::Remote;
use crate::oauth::Authorizer;
use crate::oauth::HttpError;
use crate::secrets::Secret;
use crate::wire::headers::{self, Mirrored};
use crate::wire::{self, Method, Payload};

/// How long an unused connection is kept. Servers close one after as little as 5 s, and a request
/// that is lost to that cannot be sent again.
const IDLE_CONNECTION_TIME: Duration = Duration::from_secs(4);
/// The longest chain of requests that redirects may lead to.
const MAX_REDIRECT_CHAIN: usize = 5;

/// An HTTP client for one server, which adds that server's credentials to each request.
pub struct Endpoint {
    pub url: Url,
    client: reqwest::Client,
    /// `None` where the config supplies credentials of its own.
    authorizer: Option<Authorizer>,
    /// The parameters that are repeated in headers, by the tool's name.
    mirrored: Mutex<HashMap<String, Vec<Mirrored>>>,
}

impl Endpoint {
    /// Builds the client and loads the server's stored sign-in. It sends nothing.
    pub async fn new(remote: &Remote, home: &Home) -> Result<Self, HttpError> {
        let headers = configured_headers(remote)?;
        let has_credentials =
            headers.contains_key(AUTHORIZATION) || remote.url.password().is_some();
        let (network, url) = (remote.network.clone(), remote.url.clone());
        let client = blocking(move || network.client_for(&url))
            .await?
            .default_headers(headers)
            .redirect(redirects_within(remote.url.origin()))
            // A load balancer finds a session's node by its cookie.
            .cookie_store(true)
            .pool_idle_timeout(IDLE_CONNECTION_TIME)
            .build()?;
        let authorizer = if has_credentials {
            None
        } else {
            Some(Authorizer::load(home, remote).await)
        };
        Ok(Self {
            url: remote.url.clone(),
            client,
            authorizer,
            mirrored: Mutex::default(),
        })
    }

    /// Sends a request, and once more with a refreshed token if the first is refused.
    ///
    /// `fill` adds the headers and the body, once for each try.
    pub async fn send(
        &self,
        method: HttpMethod,
        url: &Url,
        fill: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response, HttpError> {
        let send_with = |token: Option<&Secret>| {
            let mut request = fill(self.client.request(method.clone(), url.clone()));
            if let Some(token) = token {
                request = request.bearer_auth(token.expose());
            }
            request.send()
        };
        let Some(authorizer) = &self.authorizer else {
            return unless_told_to_wait(send_with(None).await?).await;
        };
        let token = authorizer.token();
        let mut response = send_with(token.as_ref()).await?;
        if response.status() == StatusCode::UNAUTHORIZED
            && let Some(fresh) = authorizer
                .replace_token(token, sign_in_challenge(&response))
                .await?
        {
            response = send_with(Some(&fresh)).await?;
        }
        if let Some(challenge) = sign_in_challenge(&response) {
            return Err(authorizer.refusal(response.status(), challenge));
        }
        unless_told_to_wait(response).await
    }

    pub fn has_token(&self) -> bool {
        self.authorizer
            .as_ref()
            .is_some_and(|it| it.token().is_some())
    }

    /// Notes which of a tool's parameters go into headers.
    ///
    /// It fails for a tool that marks them wrongly, which must not be offered.
    pub fn learn_mirrored_parameters(&self, tool: &Value) -> Result<(), Cause> {
        let name = tool["name"].as_str().unwrap_or_default();
        let parameters = headers::mirrored_parameters(&tool["inputSchema"])?;
        self.mirrored.lock().insert(name.to_owned(), parameters);
        Ok(())
    }

    /// Returns the encoded headers that must mirror the body of a stateless request.
    pub fn stateless_headers(&self, method: &str, params: &Payload) -> Vec<(String, String)> {
        let mirrored = self.mirrored.lock();
        let mut parameters: &[Mirrored] = &[];
        if method.parse() == Ok(Method::CallTool)
            && let Some(tool) = params.string("name")
            && let Some(learned) = mirrored.get(&tool)
        {
            parameters = learned;
        }
        let meta = wire::into_object(params.get("_meta").map(Cow::into_owned));
        let mut encoded = Vec::new();
        for (name, value) in headers::expected(method, params, &meta, parameters) {
            if let Some(value) = value {
                encoded.push((name, headers::encode(&value)));
            }
        }
        encoded
    }
}

/// Converts the headers of a server's entry, and marks their values as not to be logged.
fn configured_headers(remote: &Remote) -> Result<HeaderMap, HttpError> {
    let mut headers = HeaderMap::new();
    for (name, value) in &remote.headers {
        let invalid = || {
            let problem = cause!(
                "its header `{name}` has a character that headers cannot hold",
                name
            );
            HttpError::NotSent(problem)
        };
        let header = HeaderName::try_from(name).map_err(|_| invalid())?;
        let mut value = HeaderValue::try_from(value).map_err(|_| invalid())?;
        value.set_sensitive(true);
        headers.insert(header, value);
    }
    Ok(headers)
}

/// Follows redirects only within `origin`, since the configured headers are for it alone.
fn redirects_within(origin: Origin) -> redirect::Policy {
    redirect::Policy::custom(move |next| {
        if next.status() == StatusCode::SEE_OTHER {
            // It says that the request has been acted on, and following it could fail as if nothing
            // had been sent.
            next.error("it answers with a redirect (HTTP 303)")
        } else if next.previous().len() < MAX_REDIRECT_CHAIN && next.url().origin() == origin {
            next.follow()
        } else {
            next.error("it redirects to another host; put that address in the config")
        }
    })
}

/// Returns the `WWW-Authenticate` value, perhaps empty, of a response that asks for a sign-in.
fn sign_in_challenge(response: &Response) -> Option<&str> {
    let header = response.headers().get(WWW_AUTHENTICATE);
    let challenge = header
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default();
    match response.status() {
        StatusCode::UNAUTHORIZED => Some(challenge),
        StatusCode::FORBIDDEN if challenge.contains("insufficient_scope") => Some(challenge),
        _ => None,
    }
}

/// Turns a refusal that says when to try again into an error that says so too.
async fn unless_told_to_wait(response: Response) -> Result<Response, HttpError> {
    let status = response.status();
    let header = response.headers().get(RETRY_AFTER);
    let Some(when) = header
        .and_then(|it| it.to_str().ok())
        .filter(|_| status.as_u16() >= 400)
    else {
        return Ok(response);
    };
    let unit = if when.parse::<u64>().is_ok() {
        " s"
    } else {
        ""
    };
    let mut reason = format!("try again after {when}{unit}. ").into_bytes();
    reason.extend(read_body(response).await?);
    Err(HttpError::from_status(status, &reason))
}

/// Gives a request a body that is JSON already.
pub fn with_json(request: RequestBuilder, body: &Bytes) -> RequestBuilder {
    request
        .header(CONTENT_TYPE, "application/json")
        .body(body.clone())
}

/// Reads a whole body, up to the limit on a message.
pub async fn read_body(mut response: Response) -> Result<Vec<u8>, HttpError> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend_from_slice(&chunk);
        if body.len() > limits::MESSAGE_BYTES {
            return Err(too_large());
        }
    }
    Ok(body)
}

/// Makes the error for a server's message that is past the limit.
pub fn too_large() -> HttpError {
    let body = format!(
        "the message is larger than the router's limit of {} MiB",
        limits::MESSAGE_BYTES >> 20
    );
    HttpError::Refused {
        status: StatusCode::PAYLOAD_TOO_LARGE,
        body,
    }
}
