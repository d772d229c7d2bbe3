//! The checks that every request passes before any route sees it, and a browser's sign-in.

use std::sync::Arc;

use axum::extract::{Query, Request, State};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Redirect, Response};
use serde::Deserialize;

use super::access::{Access, is_same_secret};
use super::dashboard;
use super::error::ApiError;
use super::state::AppState;

pub const SIGN_IN: &str = "/admin/sign-in";
pub const DASHBOARD: &str = "/admin/dashboard";
/// What needs no credentials. The page for a browser that is signed out uses the last two.
const PUBLIC_PATHS: [&str; 4] = [
    "/health",
    SIGN_IN,
    "/admin/dashboard.css",
    "/admin/icon.svg",
];
const KEY_HEADER: &str = "x-dashboard-key";
const SIGNED_OUT_PAGE: &str = include_str!("assets/signed-out.html");
const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'";

/// Returns a header's value. One that is not ASCII counts as empty.
pub fn text_header(headers: &HeaderMap, name: impl header::AsHeaderName) -> Option<&str> {
    headers
        .get(name)
        .map(|value| value.to_str().unwrap_or_default())
}

/// Names the cookie after the daemon, since browsers share cookies between the ports of a host.
fn cookie_name(state: &AppState) -> String {
    format!("mcp-router-{}", state.backend.home.daemon_id())
}

fn has_token(headers: &HeaderMap, token: &str) -> bool {
    let credentials =
        text_header(headers, header::AUTHORIZATION).and_then(|value| value.split_once(' '));
    credentials.is_some_and(|(scheme, given)| {
        scheme.eq_ignore_ascii_case("bearer") && is_same_secret(given.trim(), token)
    })
}

fn valid_cookie<'a>(state: &AppState, headers: &'a HeaderMap) -> Option<&'a str> {
    let name = cookie_name(state);
    text_header(headers, header::COOKIE)?
        .split(';')
        .filter_map(|pair| pair.trim().split_once('='))
        .find(|(key, value)| *key == name && state.browser_tokens.is_valid_cookie(value))
        .map(|(_, value)| value)
}

/// Whether a request comes from the signed-in dashboard itself: it has the cookie and the cookie's
/// key, and names no other origin.
fn is_from_dashboard(state: &AppState, headers: &HeaderMap) -> bool {
    let host = text_header(headers, header::HOST);
    let is_same_origin = text_header(headers, header::ORIGIN)
        .is_none_or(|origin| origin.split_once("://").map(|(_, rest)| rest) == host);
    let key = text_header(headers, KEY_HEADER).unwrap_or_default();
    is_same_origin
        && valid_cookie(state, headers)
            .is_some_and(|cookie| is_same_secret(key, &state.browser_tokens.key_for(cookie)))
}

/// Whether a person is opening a page, as opposed to a program that wants JSON.
fn wants_a_page(request: &Request) -> bool {
    let accepted = text_header(request.headers(), header::ACCEPT).unwrap_or_default();
    request.method() == Method::GET && accepted.starts_with("text/html")
}

/// Whether a request only shows something to a browser, so that the cookie is enough for it.
fn is_for_browser(request: &Request) -> bool {
    let path = request.uri().path();
    let is_page = ["/", "/docs", "/redoc", "/openapi.json"].contains(&path);
    let is_admin = path.starts_with("/admin/") || path.starts_with("/api/admin/");
    request.method() == Method::GET && (is_page || is_admin)
}

fn check(state: &AppState, request: &Request) -> Result<(), ApiError> {
    let rules = state.rules.load();
    let headers = request.headers();
    let host = text_header(headers, header::HOST).unwrap_or_default();
    let origin = text_header(headers, header::ORIGIN);
    if !rules.allows_origin(&format!("http://{host}"))
        || origin.is_some_and(|origin| !rules.allows_origin(origin))
    {
        let rule = "Host and Origin must be loopback, or in http.allowedHosts";
        return Err(ApiError::new(StatusCode::FORBIDDEN, rule));
    }
    let token = match &rules.access {
        Access::Closed => {
            let reason = "HTTP has been switched off";
            return Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, reason));
        }
        // The bearer token is not enough, or a caller could approve its own pending call.
        _ if request.uri().path().starts_with(dashboard::PREFIX) => {
            if is_from_dashboard(state, headers) {
                return Ok(());
            }
            let remedy = "only the dashboard may do this; run `mcp-router dashboard` to sign in";
            return Err(ApiError::new(StatusCode::UNAUTHORIZED, remedy));
        }
        Access::Open => return Ok(()),
        Access::Token(token) => token,
    };
    if PUBLIC_PATHS.contains(&request.uri().path())
        || has_token(headers, token.expose())
        || (is_for_browser(request) && valid_cookie(state, headers).is_some())
    {
        return Ok(());
    }
    let remedy = "send `Authorization: Bearer TOKEN`, with http.token or the file http-token in \
                  the router's home; for a browser, run `mcp-router dashboard`";
    Err(ApiError::new(StatusCode::UNAUTHORIZED, remedy))
}

/// The middleware: refuses a request that may not pass, and adds security headers to any reply.
pub async fn admit(State(state): State<Arc<AppState>>, request: Request, next: Next) -> Response {
    let wants_a_page = wants_a_page(&request);
    let mut response = match check(&state, &request) {
        Ok(()) => {
            let _present = state.backend.clients.enter();
            next.run(request).await
        }
        Err(refusal) => refusal.into_response(),
    };
    let mut headers = vec![
        (header::CONTENT_SECURITY_POLICY, CONTENT_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    if response.status() == StatusCode::UNAUTHORIZED {
        headers.push((header::WWW_AUTHENTICATE, "Bearer"));
        if wants_a_page {
            response = (StatusCode::UNAUTHORIZED, Html(SIGNED_OUT_PAGE)).into_response();
        }
    }
    for (name, value) in headers {
        response
            .headers_mut()
            .entry(name)
            .or_insert(HeaderValue::from_static(value));
    }
    response
}

#[derive(Deserialize)]
pub struct SignIn {
    code: String,
}

/// Exchanges a dashboard link's code for a cookie, and sends the browser on to the dashboard with
/// the cookie's key.
pub async fn sign_in(
    State(state): State<Arc<AppState>>,
    Query(SignIn { code }): Query<SignIn>,
) -> Result<Response, ApiError> {
    let Some(value) = state.browser_tokens.exchange(&code) else {
        let remedy = "this link is used or has expired; run `mcp-router dashboard` again";
        return Err(ApiError::new(StatusCode::UNAUTHORIZED, remedy));
    };
    let cookie = format!(
        "{}={value}; Path=/; HttpOnly; SameSite=Strict",
        cookie_name(&state)
    );
    let page = format!("{DASHBOARD}#key={}", state.browser_tokens.key_for(&value));
    Ok(([(header::SET_COOKIE, cookie)], Redirect::to(&page)).into_response())
}
