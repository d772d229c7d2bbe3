//! The router as an MCP server, in every revision and over any transport. It translates, and decides nothing.

mod announcing;
mod exchange;
mod request;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use arc_swap::{ArcSwap, ArcSwapOption};
use futures::future::BoxFuture;
use parking_lot::Mutex;
pub use request::Incoming;
use rmcp::model::ErrorCode;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::base::{Json, object};
use crate::router::{Router, Subscription, Window};
use crate::wire::{self, Revision, RpcError, meta, rpc_error, str_field};

const LOG_LEVELS: [&str; 8] = [
    "debug",
    "info",
    "notice",
    "warning",
    "error",
    "critical",
    "alert",
    "emergency",
];

/// The way back to a client: for one request, or for what belongs to none.
pub trait Outlet: Send + Sync {
    fn notify<'a>(&'a self, method: &'a str, params: Json) -> BoxFuture<'a, ()>;

    /// Dropping the future withdraws the request.
    fn request<'a>(
        &'a self,
        method: &'a str,
        params: Value,
    ) -> BoxFuture<'a, Result<Value, RpcError>>;
}

/// All that passes between the router and one window.
pub struct Conversation {
    router: Arc<Router>,
    window: Arc<Window>,
    /// As declared in `initialize`. A stateless request brings its own, and its own log level.
    capabilities: ArcSwap<Value>,
    log_level: ArcSwapOption<String>,
    is_introduced: AtomicBool,
    has_asked_for_roots: AtomicBool,
    /// Marked as changed when the client's roots have.
    roots_changed: watch::Sender<()>,
    updates: announcing::Updates,
    subscriptions: Mutex<HashMap<String, Subscription>>,
    parked: exchange::Parking,
    announcer: Mutex<Option<AbortOnDropHandle<()>>>,
    standing: Arc<dyn Outlet>,
}

fn capabilities() -> Value {
    json!({
        "tools": { "listChanged": true },
        "prompts": { "listChanged": true },
        "resources": { "listChanged": true, "subscribe": true },
        "completions": {},
        "logging": {},
    })
}

fn invalid(reason: impl Into<String>) -> RpcError {
    rpc_error(ErrorCode::INVALID_PARAMS, reason.into())
}

fn required<'a>(params: &'a Json, key: &str) -> Result<&'a str, RpcError> {
    str_field(params, key).ok_or_else(|| invalid(format!("`{key}` is missing")))
}

impl Conversation {
    /// `standing` takes the messages that belong to no request.
    pub fn new(router: Arc<Router>, window: Arc<Window>, standing: Arc<dyn Outlet>) -> Arc<Self> {
        Arc::new(Self {
            router,
            window,
            standing,
            capabilities: ArcSwap::default(),
            log_level: ArcSwapOption::empty(),
            is_introduced: AtomicBool::new(false),
            has_asked_for_roots: AtomicBool::new(false),
            roots_changed: watch::Sender::default(),
            updates: announcing::Updates::default(),
            subscriptions: Mutex::default(),
            parked: exchange::Parking::default(),
            announcer: Mutex::default(),
        })
    }

    pub fn window(&self) -> &Arc<Window> {
        &self.window
    }

    /// Stops all that runs on the client's behalf.
    pub fn end(&self) {
        self.announcer.lock().take();
        self.subscriptions.lock().clear();
        self.parked.clear();
        self.router.leave_window(&self.window);
    }

    /// Dropping the future cancels the request.
    pub async fn answer(
        self: &Arc<Self>,
        request: Incoming,
        outlet: &dyn Outlet,
    ) -> Result<Json, RpcError> {
        if !request.is_stateless() {
            return self.answer_in_session(request, outlet).await;
        }
        request.check_stateless()?;
        self.introduce(request.meta.get(meta::CLIENT_INFO));
        let is_cacheable = request.method.ends_with("/list")
            || ["server/discover", "resources/read"].contains(&&*request.method);
        let outcome = match request.method.as_str() {
            "server/discover" => Ok(object! {
                "supportedVersions": Revision::NEWEST_FIRST,
                "capabilities": capabilities(),
                "instructions": self.router.instructions(&self.window),
            }),
            "subscriptions/listen" => self.listen(&request, outlet).await,
            _ => self.answer_in_any_revision(request, outlet).await,
        };
        let mut result = outcome.map_err(|error| match error.code {
            ErrorCode::RESOURCE_NOT_FOUND => RpcError {
                code: ErrorCode::INVALID_PARAMS,
                ..error
            },
            _ => error,
        })?;
        if result.entry("resultType").or_insert("complete".into()) == "complete" && is_cacheable {
            // The config can change at any moment, and what a window sees is its own.
            result.entry("ttlMs").or_insert(0.into());
            result.insert("cacheScope".into(), "private".into());
        }
        if let Value::Object(fields) = result.entry("_meta").or_insert_with(|| json!({})) {
            fields.insert(meta::SERVER_INFO.into(), wire::implementation());
        }
        Ok(result)
    }

    async fn answer_in_session(
        self: &Arc<Self>,
        request: Incoming,
        outlet: &dyn Outlet,
    ) -> Result<Json, RpcError> {
        let params = &request.params;
        match request.method.as_str() {
            "initialize" => return Ok(self.initialize(params)),
            "ping" => {}
            "logging/setLevel" => {
                let level = str_field(params, "level").filter(|level| LOG_LEVELS.contains(level));
                self.log_level.store(Some(Arc::new(
                    level
                        .ok_or_else(|| invalid("unknown log level"))?
                        .to_owned(),
                )));
            }
            "resources/subscribe" => {
                let uri = required(params, "uri")?;
                announcing::check_subscriptions(self.subscriptions.lock().len() + 1)?;
                let subscription = self
                    .router
                    .subscribe(&self.window, uri, self.updates.sink())
                    .await?;
                self.subscriptions
                    .lock()
                    .insert(uri.to_owned(), subscription);
            }
            "resources/unsubscribe" => {
                drop(self.subscriptions.lock().remove(required(params, "uri")?))
            }
            _ => return self.answer_in_any_revision(request, outlet).await,
        }
        Ok(Json::new())
    }

    async fn answer_in_any_revision(
        self: &Arc<Self>,
        request: Incoming,
        outlet: &dyn Outlet,
    ) -> Result<Json, RpcError> {
        let (router, window) = (&self.router, &self.window);
        // Some clients list these once, and heed no notice of a change.
        if matches!(
            &*request.method,
            "prompts/list" | "resources/list" | "resources/templates/list"
        ) {
            router.after_cold_start(window, None).await;
        }
        Ok(match request.method.as_str() {
            "tools/list" => object! { "tools": router.list_tools(window).await },
            "prompts/list" => object! { "prompts": router.list_prompts(window).await },
            "resources/list" => object! { "resources": router.list_resources(window).await },
            "resources/templates/list" => {
                object! { "resourceTemplates": router.list_templates(window).await }
            }
            "tools/call" | "prompts/get" | "resources/read" | "completion/complete" => {
                self.exchange(request, outlet).await?
            }
            other => return Err(wire::unknown_method(other)),
        })
    }

    fn initialize(&self, params: &Json) -> Json {
        let offered = str_field(params, "protocolVersion").and_then(Revision::parse);
        self.capabilities.store(Arc::new(
            params.get("capabilities").cloned().unwrap_or_default(),
        ));
        if self.declares_roots() {
            self.window.expect_roots();
        }
        self.introduce(params.get("clientInfo"));
        object! {
            "protocolVersion": offered.filter(|revision| !revision.is_stateless()).unwrap_or(Revision::LAST_HANDSHAKE),
            "capabilities": capabilities(),
            "serverInfo": wire::implementation(),
            "instructions": self.router.instructions(&self.window),
        }
    }

    fn introduce(&self, client: Option<&Value>) {
        if let Some(name) = client.and_then(|client| client["name"].as_str()) {
            self.window.name_client(name);
        }
        if !self
            .is_introduced
            .swap(true, std::sync::atomic::Ordering::Relaxed)
        {
            self.router.warm(&self.window);
        }
    }

    fn declares_roots(&self) -> bool {
        self.capabilities.load()["roots"].is_object()
    }

    /// Takes a notification. Cancellation is the transport's business.
    pub fn hear(self: &Arc<Self>, method: &str) {
        match method {
            "notifications/initialized" => {
                *self.announcer.lock() = Some(AbortOnDropHandle::new(tokio::spawn(
                    Arc::clone(self).accompany(),
                )));
            }
            "notifications/roots/list_changed" if self.declares_roots() => {
                self.window.expect_roots();
                self.roots_changed.send_replace(());
            }
            _ => {}
        }
    }
}
