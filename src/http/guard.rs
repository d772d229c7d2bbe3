//! Who gets in: the checks that every request passes before any route sees it.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Query, Request, State};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use parking_lot::Mutex;
use serde::Deserialize;
use subtle::ConstantTimeEq;
use tokio::time::Instant;
use url::Url;

use super::error::ApiError;
use super::{Web, WebError};
use crate::base::files::{self, FileError};
use crate::base::home::Home;
use crate::base::{blocking, digest, net, unguessable};
use crate::config::{Config, HttpSettings, HttpToken};
use crate::router::Router;
use crate::secrets::{Secret, conceal};

pub const SIGN_IN: &str = "/admin/sign-in";
const CODE_LIFE: Duration = Duration::from_secs(5 * 60);
const COOKIE_LIFE: Duration = Duration::from_secs(30 * 86_400);
const KEPT_PASSES: usize = 64;
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

#[derive(Default, PartialEq)]
enum Door {
    #[default]
    Shut,
    Open,
    Token(Secret),
}

#[derive(Default)]
pub struct Rules {
    door: Door,
    hosts: Vec<String>,
}

/// Compares digests, so that neither a secret's content nor its length shows in the time taken.
fn is_same(given: &str, secret: &str) -> bool {
    digest(given)
        .as_bytes()
        .ct_eq(digest(secret).as_bytes())
        .into()
}

fn generated_token(home: &Home) -> Result<String, FileError> {
    let (path, _turn) = (
        home.root().join("http-token"),
        files::lock(&home.root().join("run/http-token.lock"))?,
    );
    match files::read_optional(&path)? {
        Some(token) if !token.trim().is_empty() => Ok(token),
        _ => {
            let token = unguessable();
            files::write_durably(&path, token.as_bytes()).map(|()| token)
        }
    }
}

pub fn check_exposure(settings: &HttpSettings, address: SocketAddr) -> Result<(), WebError> {
    let is_open = matches!(settings.token, Some(HttpToken::Required(false)));
    if is_open && !address.ip().is_loopback() {
        Err(WebError::Unguarded(address))
    } else {
        Ok(())
    }
}

impl Rules {
    pub async fn of(
        router: &Router,
        config: &Config,
        address: SocketAddr,
    ) -> Result<Self, WebError> {
        let (settings, home) = (&config.settings.http, router.home.clone());
        check_exposure(settings, address)?;
        let token = match &settings.token {
            Some(HttpToken::Required(false)) => None,
            Some(HttpToken::Given(template)) => {
                Some(router.expand(template, config.folder()).await?)
            }
            Some(HttpToken::Required(true)) | None => {
                Some(blocking(move || generated_token(&home)).await?)
            }
        };
        let door = match token.as_deref().map(str::trim) {
            None => Door::Open,
            Some("") => return Err(WebError::EmptyToken),
            Some(token) => {
                conceal(token);
                Door::Token(Secret::new(token.to_owned()))
            }
        };
        let from_environment = std::env::var("ALLOWED_MCP_HOSTS").unwrap_or_default();
        let hosts = settings
            .allowed_hosts
            .iter()
            .map(String::as_str)
            .chain(from_environment.split(','));
        let bare = |host: &str| {
            host.trim()
                .rsplit("://")
                .next()
                .unwrap_or_default()
                .trim_end_matches('/')
                .to_lowercase()
        };
        Ok(Self {
            door,
            hosts: hosts.map(bare).collect(),
        })
    }

    pub fn has_other_token_than(&self, other: &Self) -> bool {
        self.door != other.door
    }

    fn allows(&self, origin: &str) -> bool {
        let Some(url) = Url::parse(origin)
            .ok()
            .filter(|url| url.username().is_empty() && url.path() == "/")
        else {
            return false;
        };
        let (host, port) = (
            url.host_str().unwrap_or_default(),
            url.port_or_known_default().unwrap_or_default(),
        );
        net::is_loopback(&url)
            || self
                .hosts
                .iter()
                .any(|allowed| allowed == host || *allowed == format!("{host}:{port}"))
    }
}

/// One-time codes, and the cookies that they were exchanged for.
#[derive(Default)]
pub struct Passes {
    codes: Ring,
    cookies: Ring,
}

#[derive(Default)]
struct Ring(Mutex<VecDeque<(String, Instant)>>);

impl Ring {
    fn issue(&self, life: Duration) -> String {
        let (pass, mut all) = (unguessable(), self.0.lock());
        all.truncate(KEPT_PASSES - 1);
        all.push_front((pass.clone(), Instant::now() + life));
        pass
    }

    fn accepts(&self, given: &str, uses_it_up: bool) -> bool {
        let mut all = self.0.lock();
        let found = all
            .iter()
            .position(|(pass, until)| is_same(given, pass) && Instant::now() < *until);
        found.filter(|_| uses_it_up).map(|at| all.remove(at));
        found.is_some()
    }
}

impl Passes {
    pub fn new_code(&self) -> String {
        self.codes.issue(CODE_LIFE)
    }

    pub fn revoke_all(&self) {
        self.cookies.0.lock().clear();
    }
}

pub fn text_header(headers: &HeaderMap, name: impl header::AsHeaderName) -> Option<&str> {
    headers
        .get(name)
        .map(|value| value.to_str().unwrap_or_default())
}

/// Browsers share cookies between the ports of a host.
fn cookie_name(web: &Web) -> String {
    format!("mcp-router-{}", web.router.home.daemon_id())
}

fn check(web: &Web, request: &Request) -> Result<(), ApiError> {
    let (rules, headers, path) = (web.rules.load(), request.headers(), request.uri().path());
    let host = text_header(headers, header::HOST).unwrap_or_default();
    if !rules.allows(&format!("http://{host}"))
        || text_header(headers, header::ORIGIN).is_some_and(|origin| !rules.allows(origin))
    {
        return Err(ApiError::new(
            StatusCode::FORBIDDEN,
            "Host and Origin must be loopback, or in http.allowedHosts",
        ));
    }
    let token = match &rules.door {
        Door::Shut => {
            return Err(ApiError::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "HTTP has been switched off",
            ));
        }
        Door::Token(token) if path != "/health" && path != SIGN_IN => token,
        _ => return Ok(()),
    };
    let credentials =
        text_header(headers, header::AUTHORIZATION).and_then(|value| value.split_once(' '));
    let has_token = credentials.is_some_and(|(scheme, given)| {
        scheme.eq_ignore_ascii_case("bearer") && is_same(given.trim(), token.expose())
    });
    let has_cookie = || {
        let (name, pairs) = (
            cookie_name(web),
            text_header(headers, header::COOKIE)
                .unwrap_or_default()
                .split(';'),
        );
        pairs
            .filter_map(|pair| pair.trim().split_once('='))
            .any(|(key, given)| key == name && web.passes.cookies.accepts(given, false))
    };
    let only_shows = request.method() == Method::GET
        && (path.starts_with("/admin/")
            || path.starts_with("/api/admin/")
            || ["/", "/docs", "/redoc", "/openapi.json"].contains(&path));
    if has_token || only_shows && has_cookie() {
        return Ok(());
    }
    let remedy = "send `Authorization: Bearer TOKEN`, with http.token or the file http-token in the router's home; \
                  for a browser, run `mcp-router dashboard`";
    Err(ApiError::new(StatusCode::UNAUTHORIZED, remedy))
}

pub async fn admit(State(web): State<Arc<Web>>, request: Request, next: Next) -> Response {
    let mut response = match check(&web, &request) {
        Ok(()) => {
            let _visit = web.clients.enter();
            next.run(request).await
        }
        Err(refusal) => refusal.into_response(),
    };
    let challenge = (response.status() == StatusCode::UNAUTHORIZED)
        .then_some((header::WWW_AUTHENTICATE, "Bearer"));
    let standing = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    for (name, value) in standing.into_iter().chain(challenge) {
        response
            .headers_mut()
            .entry(name)
            .or_insert(HeaderValue::from_static(value));
    }
    response
}

#[derive(Deserialize)]
pub struct Code {
    code: String,
}

pub async fn sign_in(
    State(web): State<Arc<Web>>,
    Query(Code { code }): Query<Code>,
) -> Result<Response, ApiError> {
    if !web.passes.codes.accepts(&code, true) {
        return Err(ApiError::new(
            StatusCode::UNAUTHORIZED,
            "this link is used or has expired; run `mcp-router dashboard` again",
        ));
    }
    let cookie = format!(
        "{}={}; Path=/; HttpOnly; SameSite=Strict",
        cookie_name(&web),
        web.passes.cookies.issue(COOKIE_LIFE)
    );
    Ok((
        [(header::SET_COOKIE, cookie)],
        Redirect::to(super::pages::DASHBOARD),
    )
        .into_response())
}
