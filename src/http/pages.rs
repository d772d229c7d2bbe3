//! What a browser loads. All of it is in the binary.

use std::sync::Arc;

use aide::redoc::Redoc;
use aide::swagger::Swagger;
use axum::http::header;
use axum::response::{IntoResponse, Redirect};
use axum::routing::get;

use super::guard::{self, DASHBOARD};
use super::state::AppState;
use crate::base::unguessable;

const HTML: &str = "text/html; charset=utf-8";

/// Pairs the path of a file in `assets/` with its content.
macro_rules! assets {
    ($($name:literal),* $(,)?) => {
        [$((concat!("/admin/", $name), include_str!(concat!("assets/", $name)))),*]
    };
}

const ASSETS: &[(&str, &str)] = &assets![
    "actions.js",
    "activity.js",
    "api.js",
    "approvals.js",
    "catalog.js",
    "charts.js",
    "chinese.js",
    "dashboard.css",
    "dashboard.js",
    "icon.svg",
    "instances.js",
    "language.js",
    "parts.js",
    "servers.js",
    "usage.js",
];

fn content_type(path: &str) -> &'static str {
    match path.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => HTML,
    }
}

pub fn routes() -> axum::Router<Arc<AppState>> {
    let routes = axum::Router::new()
        .route("/", get(async || Redirect::to(DASHBOARD)))
        .route(guard::SIGN_IN, get(guard::sign_in))
        .route(
            "/docs",
            get(async || {
                api_docs(
                    &Swagger::new("/openapi.json")
                        .with_title("mcp-router API")
                        .html(),
                )
            }),
        )
        .route(
            "/redoc",
            get(async || {
                api_docs(
                    &Redoc::new("/openapi.json")
                        .with_title("mcp-router API")
                        .html(),
                )
            }),
        );
    let page = (DASHBOARD, include_str!("assets/dashboard.html"));
    let files = ASSETS.iter().copied().chain([page]);
    files.fold(routes, |routes, (path, body)| {
        let headers = [(header::CONTENT_TYPE, content_type(path))];
        routes.route(path, get(async move || (headers, body)))
    })
}

/// Serves a viewer of the API, whose scripts and styles are inline. Its policy allows those, and
/// still no other host.
fn api_docs(html: &str) -> impl IntoResponse + use<> {
    let nonce = unguessable();
    let policy = format!(
        "default-src 'none'; script-src 'nonce-{nonce}'; style-src 'unsafe-inline'; \
         img-src 'self' data:; connect-src 'self'; worker-src blob:; base-uri 'none'; \
         frame-ancestors 'none'"
    );
    // The page's own tags start their lines. Others are text inside the bundles.
    let sign = |line: &str| match line.trim_start().strip_prefix("<script>") {
        Some(rest) => format!("<script nonce=\"{nonce}\">{rest}"),
        None => line.to_owned(),
    };
    let page: String = html.split_inclusive('\n').map(sign).collect();
    (
        [
            (header::CONTENT_TYPE, HTML.to_owned()),
            (header::CONTENT_SECURITY_POLICY, policy),
        ],
        page,
    )
}
