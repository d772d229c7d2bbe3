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
const SCRIPT: &str = "text/javascript; charset=utf-8";

const ASSETS: [(&str, &str, &str); 7] = [
    (DASHBOARD, HTML, include_str!("assets/dashboard.html")),
    (
        "/admin/dashboard.css",
        "text/css; charset=utf-8",
        include_str!("assets/dashboard.css"),
    ),
    (
        "/admin/dashboard.js",
        SCRIPT,
        include_str!("assets/dashboard.js"),
    ),
    (
        "/admin/catalog.js",
        SCRIPT,
        include_str!("assets/catalog.js"),
    ),
    ("/admin/charts.js", SCRIPT, include_str!("assets/charts.js")),
    ("/admin/parts.js", SCRIPT, include_str!("assets/parts.js")),
    (
        "/admin/icon.svg",
        "image/svg+xml",
        include_str!("assets/icon.svg"),
    ),
];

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
    ASSETS
        .into_iter()
        .fold(routes, |routes, (path, kind, body)| {
            routes.route(
                path,
                get(async move || ([(header::CONTENT_TYPE, kind)], body)),
            )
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
