//! Answers one client's MCP requests, with a handshake or without.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arc_swap::{ArcSwap, ArcSwapOption};
use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use rmcp::model::ErrorCode;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::changes::{self, Filter, Updates};
use super::exchange::{Client, Exchanges, LOG_LEVELS};
use super::outbox::Outbox;
use super::request::{Request, invalid_params};
use super::rpc::Handler;
use crate::base::tasks::{self, OwnedTask};
use crate::base::{Json, object};
use crate::downstream::Caller;
use crate::router::resources::ResourceList;
use crate::router::{self, Failure, Router, Session};
use crate::tools::meta::ToolCall;
use crate::tools::resources::Subscription;
use crate::tools::{self, Context};
use crate::wire::{self, ClientMethod, Method, Notification, Revision, RpcError, meta, str_field};

type Reply = Result<Json, RpcError>;

/// The protocol state of one client.
pub struct McpSession {
    router: Arc<Router>,
    session: Arc<Session>,
    /// Takes the messages that belong to no request.
    outbox: Outbox,
    /// As declared in `initialize`. A stateless request brings its own, and its own log level.
    capabilities: ArcSwap<Value>,
    log_level: ArcSwapOption<String>,
    is_introduced: AtomicBool,
    /// Whether a stateless client has told its roots.
    has_roots: AtomicBool,
    /// Marked as changed when the client says that its roots have.
    roots_changed: watch::Sender<()>,
    updates: Updates,
    subscriptions: Mutex<HashMap<String, Subscription>>,
    exchanges: Exchanges,
    /// Announces changes and follows the client's roots, from the end of the handshake on.
    background: Mutex<Option<OwnedTask>>,
}

/// A request that a server may have to answer.
#[derive(Clone, Copy, PartialEq)]
enum Forwarded {
    CallTool,
    GetPrompt,
    ReadResource,
    Complete,
}

impl Handler for McpSession {
    fn answer(self: Arc<Self>, request: Request, outbox: &Outbox) -> BoxFuture<'_, Reply> {
        async move {
            if !request.is_stateless() {
                return self.dispatch(request, outbox).await;
            }
            request.check_stateless()?;
            self.introduce(request.meta.get(meta::CLIENT_INFO));
            let method = request.method;
            in_stateless_form(method, self.dispatch(request, outbox).await)
        }
        .boxed()
    }

    fn notified(self: Arc<Self>, notification: Notification) {
        if notification == Notification::Initialized {
            let this = Arc::clone(&self);
            let task = tasks::spawn_owned("session", async move { this.run_in_background().await });
            *self.background.lock() = Some(task);
        } else if notification == Notification::RootsChanged && self.declares_roots() {
            self.session.expect_roots();
            self.roots_changed.send_replace(());
        }
    }
}

impl McpSession {
    /// Starts the protocol for a session. `outbox` takes the messages that belong to no request.
    pub fn new(router: Arc<Router>, session: Arc<Session>, outbox: Outbox) -> Arc<Self> {
        Arc::new(Self {
            router,
            session,
            outbox,
            capabilities: ArcSwap::default(),
            log_level: ArcSwapOption::empty(),
            is_introduced: AtomicBool::new(false),
            has_roots: AtomicBool::new(false),
            roots_changed: watch::Sender::default(),
            updates: Updates::default(),
            subscriptions: Mutex::default(),
            exchanges: Exchanges::default(),
            background: Mutex::default(),
        })
    }

    pub fn context(&self) -> Context<'_> {
        Context {
            router: &self.router,
            session: &self.session,
        }
    }

    /// Stops all that runs on the client's behalf, and leaves its session.
    pub fn end(&self) {
        self.background.lock().take();
        self.subscriptions.lock().clear();
        self.exchanges.cancel_parked();
        self.router.leave(&self.session);
    }

    async fn dispatch(self: &Arc<Self>, request: Request, outbox: &Outbox) -> Reply {
        let context = self.context();
        let is_stateless = request.is_stateless();
        let Some(method) = request
            .method
            .filter(|method| exists(*method, is_stateless))
        else {
            return Err(wire::unknown_method(&request.method_name));
        };
        // Prompts and resources wait for listings, since some clients list them only once.
        match method {
            Method::Initialize => Ok(self.initialize(&request.params)),
            Method::Discover => Ok(object! {
                "supportedVersions": Revision::NEWEST_FIRST,
                "capabilities": capabilities(),
                "instructions": tools::meta::instructions(context),
            }),
            Method::Ping => Ok(Json::new()),
            Method::SetLogLevel => self.set_log_level(&request.params),
            Method::ListTools => Ok(object! { "tools": tools::meta::list_tools(context).await }),
            Method::ListPrompts => {
                let view = context.listed_view(None).await;
                Ok(object! { "prompts": tools::prompts::list(&view) })
            }
            Method::ListResources => {
                let view = context.listed_view(None).await;
                Ok(object! { "resources": router::resources::list(&view, ResourceList::Resources) })
            }
            Method::ListTemplates => {
                let view = context.listed_view(None).await;
                let templates = router::resources::list(&view, ResourceList::Templates);
                Ok(object! { "resourceTemplates": templates })
            }
            Method::Subscribe => self.subscribe(request.required("uri")?).await,
            Method::Unsubscribe => {
                self.subscriptions.lock().remove(request.required("uri")?);
                Ok(Json::new())
            }
            Method::Listen => changes::listen(context, &request, outbox).await,
            Method::CallTool => self.exchange(Forwarded::CallTool, request, outbox).await,
            Method::GetPrompt => self.exchange(Forwarded::GetPrompt, request, outbox).await,
            Method::ReadResource => {
                self.exchange(Forwarded::ReadResource, request, outbox)
                    .await
            }
            Method::Complete => self.exchange(Forwarded::Complete, request, outbox).await,
        }
    }

    fn initialize(&self, params: &Json) -> Json {
        let declared = params.get("capabilities").cloned().unwrap_or_default();
        self.capabilities.store(Arc::new(declared));
        if self.declares_roots() {
            self.session.expect_roots();
        }
        self.introduce(params.get("clientInfo"));
        let revision = str_field(params, "protocolVersion")
            .and_then(Revision::parse)
            .filter(|offered| !offered.is_stateless())
            .unwrap_or(Revision::LAST_HANDSHAKE);
        object! {
            "protocolVersion": revision,
            "capabilities": capabilities(),
            "serverInfo": wire::implementation(),
            "instructions": tools::meta::instructions(self.context()),
        }
    }

    /// Notes the client's name and, the first time, starts the servers that it needs running.
    fn introduce(&self, client_info: Option<&Value>) {
        if let Some(name) = client_info.and_then(|info| info["name"].as_str()) {
            self.session.set_client_name(name);
        }
        if !self.is_introduced.swap(true, Ordering::Relaxed) {
            self.router.binder.warm(&self.session);
        }
    }

    fn set_log_level(&self, params: &Json) -> Reply {
        let level = str_field(params, "level")
            .filter(|level| LOG_LEVELS.contains(level))
            .ok_or_else(|| invalid_params("unknown log level"))?;
        self.log_level.store(Some(Arc::new(level.to_owned())));
        Ok(Json::new())
    }

    async fn subscribe(&self, uri: &str) -> Reply {
        changes::check_subscription_count(self.subscriptions.lock().len() + 1)?;
        let subscription =
            tools::resources::subscribe(self.context(), uri, self.updates.sink()).await?;
        self.subscriptions
            .lock()
            .insert(uri.to_owned(), subscription);
        Ok(Json::new())
    }

    /// Runs a request during which a server may send progress and ask questions.
    async fn exchange(
        self: &Arc<Self>,
        kind: Forwarded,
        request: Request,
        outbox: &Outbox,
    ) -> Reply {
        let client = match request.meta.get(meta::CLIENT_CAPABILITIES) {
            Some(declared) if request.is_stateless() => Client {
                id: self.session.caller_id(),
                capabilities: Arc::new(declared.clone()),
                log_level: str_field(&request.meta, meta::LOG_LEVEL).map(str::to_owned),
            },
            _ => Client {
                id: self.session.caller_id(),
                capabilities: self.capabilities.load_full(),
                log_level: self.log_level.load().as_deref().cloned(),
            },
        };
        let this = Arc::clone(self);
        let work =
            |request, caller| async move { this.forward(kind, request, caller).await }.boxed();
        self.exchanges.run(request, client, outbox, work).await
    }

    async fn forward(
        &self,
        kind: Forwarded,
        mut request: Request,
        caller: Arc<dyn Caller>,
    ) -> Reply {
        let context = self.context();
        if kind == Forwarded::CallTool && request.is_stateless() {
            self.ask_for_roots_once(caller.as_ref()).await?;
        }
        let meta = request.take_onward_meta();
        let with_meta = |mut params: Json, meta: Json| {
            if !meta.is_empty() {
                params.insert("_meta".into(), meta.into());
            }
            params
        };
        // The rarer futures are boxed, so that a tool call's need not have room for them.
        match kind {
            Forwarded::CallTool => {
                let arguments = request.params.remove("arguments").unwrap_or_default();
                let name = request.required("name")?;
                tools::meta::call_tool(
                    context,
                    ToolCall {
                        name,
                        arguments,
                        meta,
                        caller,
                    },
                )
                .await
            }
            Forwarded::GetPrompt => {
                let params = with_meta(request.params, meta);
                Box::pin(tools::prompts::get(context, params, &caller))
                    .await
                    .map_err(Failure::into_rpc)
            }
            Forwarded::Complete => {
                let params = with_meta(request.params, meta);
                Box::pin(tools::prompts::complete(context, params, &caller))
                    .await
                    .map_err(Failure::into_rpc)
            }
            Forwarded::ReadResource => {
                let params = with_meta(request.params, meta);
                Box::pin(tools::resources::read(context, params, &caller)).await
            }
        }
    }

    fn declares_roots(&self) -> bool {
        self.capabilities.load()["roots"].is_object()
    }

    /// Asks a stateless client for its roots. That costs a round trip, so it is done only where
    /// the workspace matters.
    async fn ask_for_roots_once(&self, caller: &dyn Caller) -> Result<(), RpcError> {
        let is_needed = caller.capabilities()["roots"].is_object()
            && self.session.is_client()
            && !self.has_roots.load(Ordering::Relaxed)
            && self.context().view_now().depends_on_workspace();
        if is_needed {
            let method = ClientMethod::ListRoots.as_str();
            let answers = caller
                .ask(object! { "roots": { "method": method, "params": {} } })
                .await?;
            self.has_roots.store(true, Ordering::Relaxed);
            self.adopt_roots(answers.get("roots"));
        }
        Ok(())
    }

    async fn run_in_background(&self) {
        let filter = Filter::all_lists();
        let announcing =
            changes::announce(self.context(), &filter, &self.updates, &self.outbox, None);
        tokio::join!(announcing, self.follow_roots());
    }

    /// Asks the client for its roots, and again each time that it says they have changed.
    async fn follow_roots(&self) {
        let mut changes = self.roots_changed.subscribe();
        while self.declares_roots() {
            // A client that never answers must not keep a later change from being asked about.
            tokio::select! {
                answer = self.outbox.request(ClientMethod::ListRoots.as_str(), Json::new()) => {
                    self.adopt_roots(answer.ok().as_ref());
                }
                _ = changes.changed() => continue,
            }
            let _ = changes.changed().await;
        }
    }

    /// Makes the first folder among a client's roots its workspace.
    fn adopt_roots(&self, answer: Option<&Value>) {
        let mut roots = answer
            .and_then(|answer| answer["roots"].as_array())
            .into_iter()
            .flatten();
        let first = roots.find_map(|root| folder_of(root["uri"].as_str()?));
        self.router.set_root(&self.session, first.as_deref());
    }
}

fn folder_of(uri: &str) -> Option<PathBuf> {
    let from_url = url::Url::parse(uri)
        .ok()
        .and_then(|url| url.to_file_path().ok());
    // Some editors send a plain path.
    from_url.or_else(|| Some(PathBuf::from(uri)).filter(|path| path.is_absolute()))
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

/// Whether a method exists in the stateless revision, or in those with a handshake.
fn exists(method: Method, is_stateless: bool) -> bool {
    match method {
        Method::Discover | Method::Listen => is_stateless,
        Method::Initialize
        | Method::Ping
        | Method::SetLogLevel
        | Method::Subscribe
        | Method::Unsubscribe => !is_stateless,
        Method::ListTools
        | Method::CallTool
        | Method::ListPrompts
        | Method::GetPrompt
        | Method::ListResources
        | Method::ListTemplates
        | Method::ReadResource
        | Method::Complete => true,
    }
}

/// Adds to a reply what the stateless revision asks for.
fn in_stateless_form(method: Option<Method>, reply: Reply) -> Reply {
    let mut result = reply.map_err(|error| match error.code {
        ErrorCode::RESOURCE_NOT_FOUND => RpcError {
            code: ErrorCode::INVALID_PARAMS,
            ..error
        },
        _ => error,
    })?;
    let is_complete = result.entry("resultType").or_insert("complete".into()) == "complete";
    let is_cacheable = matches!(
        method,
        Some(
            Method::Discover
                | Method::ListTools
                | Method::ListPrompts
                | Method::ListResources
                | Method::ListTemplates
                | Method::ReadResource
        )
    );
    if is_complete && is_cacheable {
        // The config can change at any moment, and what a session sees is its own.
        result.entry("ttlMs").or_insert(0.into());
        result.insert("cacheScope".into(), "private".into());
    }
    if let Value::Object(fields) = result.entry("_meta").or_insert_with(|| json!({})) {
        fields.insert(meta::SERVER_INFO.into(), wire::implementation());
    }
    Ok(result)
}
