//! Sends HTTP requests to one server, with its headers and its sign-in.

use std::collections::HashMap;

use parking_lot::Mutex;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue, WWW_AUTHENTICATE};
use reqwest::{Method, RequestBuilder, Response, StatusCode, redirect};
use serde_json::Value;
use url::Url;

use super::HttpError;
use super::oauth::Authorizer;
use crate::base::home::Home;
use crate::base::{limits, net, text};
use crate::config::launch::Remote;
use crate::secrets;
use crate::wire::headers::{self, Mirrored};

pub struct Endpoint {
    pub url: Url,
    client: reqwest::Client,
    /// `None` where the config supplies credentials of its own.
    authorizer: Option<Authorizer>,
    mirrored: Mutex<HashMap<String, Vec<Mirrored>>>,
}

impl Endpoint {
    pub async fn new(remote: &Remote, home: &Home) -> Result<Self, HttpError> {
        let mut headers = HeaderMap::new();
        for (name, value) in &remote.headers {
            let (Ok(header), Ok(mut value)) =
                (HeaderName::try_from(name), HeaderValue::try_from(value))
            else {
                return Err(HttpError::NotSent(format!(
                    "its header `{name}` has a character that headers cannot hold"
                )));
            };
            value.set_sensitive(true);
            headers.insert(header, value);
        }
        let has_credentials =
            headers.contains_key(AUTHORIZATION) || remote.url.password().is_some();
        let origin = remote.url.origin();
        // The configured headers are for this origin alone.
        let redirects = redirect::Policy::custom(move |next| match next.previous().len() {
            // It says that the request has been acted on, and following it could fail as if nothing had been sent.
            _ if next.status() == StatusCode::SEE_OTHER => {
                next.error("it answers with a redirect (HTTP 303)")
            }
            ..5 if next.url().origin() == origin => next.follow(),
            _ => next.error("it redirects to another host; put that address in the config"),
        });
        let builder = net::client_for(&remote.url)
            .default_headers(headers)
            .redirect(redirects);
        // Servers close a kept connection after as little as 5 s, and a request lost to that cannot be sent again.
        let builder = builder.pool_idle_timeout(std::time::Duration::from_secs(4));
        let client = crate::base::blocking(move || builder.build()).await?;
        let authorizer = if has_credentials {
            None
        } else {
            Some(Authorizer::load(home, &remote.url).await)
        };
        Ok(Self {
            url: remote.url.clone(),
            client,
            authorizer,
            mirrored: Mutex::default(),
        })
    }

    /// Sends a request, and once more with a refreshed token if the first is refused.
    pub async fn send(
        &self,
        method: Method,
        url: &Url,
        fill: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response, HttpError> {
        let attempt = |token: Option<&secrets::Secret>| {
            let request = fill(self.client.request(method.clone(), url.clone()));
            token
                .iter()
                .fold(request, |request, token| {
                    request.bearer_auth(token.expose())
                })
                .send()
        };
        let Some(authorizer) = &self.authorizer else {
            return Ok(attempt(None).await?);
        };
        let token = authorizer.token();
        let mut response = attempt(token.as_ref()).await?;
        if response.status() == StatusCode::UNAUTHORIZED
            && let Some(fresh) = authorizer.replace(token).await?
        {
            response = attempt(Some(&fresh)).await?;
        }
        let challenge = response
            .headers()
            .get(WWW_AUTHENTICATE)
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default();
        match response.status() {
            StatusCode::UNAUTHORIZED => {}
            StatusCode::FORBIDDEN if challenge.contains("insufficient_scope") => {}
            _ => return Ok(response),
        }
        authorizer.remember_challenge(challenge);
        Err(HttpError::NeedsAuth)
    }

    /// Notes which of a tool's parameters go into headers. A tool that marks them wrongly must not be offered.
    pub fn learn_mirrored_parameters(&self, tool: &Value) -> Result<(), String> {
        let mirrored = headers::mirrored_parameters(&tool["inputSchema"])?;
        self.mirrored.lock().insert(
            tool["name"].as_str().unwrap_or_default().to_owned(),
            mirrored,
        );
        Ok(())
    }

    pub fn stateless_headers(&self, method: &str, params: &Value) -> Vec<(String, String)> {
        let mirrored = self.mirrored.lock();
        let of_tool = params["name"]
            .as_str()
            .filter(|_| method == "tools/call")
            .and_then(|name| mirrored.get(name));
        let Some((params, meta)) = params.as_object().zip(params["_meta"].as_object()) else {
            return Vec::new();
        };
        let plain = headers::expected(method, params, meta, of_tool.map_or(&[], Vec::as_slice));
        plain
            .into_iter()
            .filter_map(|(name, value)| Some((name, headers::encode(&value?))))
            .collect()
    }
}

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

/// The error for an unwelcome status whose body is not JSON-RPC.
pub fn refusal(status: StatusCode, body: &[u8]) -> HttpError {
    let body = text::one_line(&secrets::scrub(&String::from_utf8_lossy(body)), 200);
    if status.is_server_error() {
        HttpError::Interrupted(format!("HTTP {status}: {body}"))
    } else {
        HttpError::Refused { status, body }
    }
}
