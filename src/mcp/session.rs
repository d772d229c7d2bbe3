//! Answers one client's MCP requests, with a handshake or without.

use std::collections::HashMap;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arc_swap::ArcSwap;
use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{OnceCell, watch};

use super::changes::{self, Filter, Updates};
use super::exchange::{CallerFacts, Exchanges};
use super::identity::Identity;
use super::outbox::Outbox;
use super::request::{Request, invalid_params};
use super::rpc::Handler;
use super::unprompted::relay_unprompted;
use super::{stateless, translation};
use crate::base::tasks::{self, OwnedTask};
use crate::base::{Json, object};
use crate::daemon::Router;
use crate::downstream::{Caller, ProgressFor};
use crate::session::{Failure, Session};
use crate::tools::meta::ToolCall;
use crate::tools::resources::Subscription;
use crate::tools::resources::uris;
use crate::tools::resources::uris::ResourceList;
use crate::tools::{self, Context, listed};
use crate::wire::{
    self, ClientMethod, LOG_LEVELS, Method, Notification, Payload, Revision, RpcError, extension,
    meta, str_field,
};

type Reply = Result<Payload, RpcError>;

/// A reply that the router writes itself.
type OwnReply = Result<Json, RpcError>;

/// The protocol state of one client.
pub struct McpSession {
    router: Arc<Router>,
    session: Arc<Session>,
    /// Takes the messages that belong to no request.
    outbox: Outbox,
    /// As declared in `initialize`. A stateless request brings its own.
    capabilities: ArcSwap<Value>,
    /// The revision agreed in `initialize`, unless it is the server's own in direct mode.
    translates_to: Mutex<Option<Revision>>,

    /// Set once the client's rules apply, and the servers that it needs are starting.
    introduced: OnceCell<()>,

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
    Task,
    /// Any other request, in direct mode.
    Other,
}

impl Handler for McpSession {
    fn answer(self: Arc<Self>, request: Request, outbox: &Outbox) -> BoxFuture<'_, Reply> {
        async move {
            if !request.is_stateless() {
                let method = request.method;
                let mut result = self.dispatch(request, outbox).await?;
                if let (Some(method), Some(revision)) = (method, *self.translates_to.lock()) {
                    translation::adapt_result(method, &mut result, revision);
                }
                return Ok(result);
            }
            request.check_stateless()?;
            let declared = &request.meta[meta::CLIENT_CAPABILITIES];
            self.router
                .binder
                .note_capabilities(&self.session, declared);
            if declared["roots"].is_object() {
                self.session.assume_roots();
            }
            self.introduce(request.meta.get(meta::CLIENT_INFO)).await;
            let method = request.method;
            let result = self
                .dispatch(request, outbox)
                .await
                .map_err(stateless::adapt_error)?;
            Ok(stateless::adapt_result(method, result, self.server_info()))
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
            translates_to: Mutex::default(),

            introduced: OnceCell::new(),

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
        let direct = self.session.direct();
        let method = match request.method {
            Some(method) if stateless::has_method(method, is_stateless) => method,
            None if direct.is_some() => {
                return self.exchange(Forwarded::Other, request, outbox).await;
            }
            Some(_) | None => return Err(wire::unknown_method(&request.method_name)),
        };
        let forwarded = match method {
            Method::CallTool => Forwarded::CallTool,
            Method::GetPrompt => Forwarded::GetPrompt,
            Method::ReadResource => Forwarded::ReadResource,
            Method::Complete => Forwarded::Complete,
            Method::GetTask | Method::UpdateTask | Method::CancelTask => Forwarded::Task,
            Method::ListPrompts | Method::ListResources | Method::ListTemplates
                if let Some(direct) = direct
                    && tools::direct::is_listed_live(context, direct, &request.params) =>
            {
                Forwarded::Other
            }
            // Boxed, so that a tool call's future need not have room for it.
            _ => {
                return Ok(Box::pin(self.answer_here(method, &request, outbox))
                    .await?
                    .into());
            }
        };
        self.exchange(forwarded, request, outbox).await
    }

    /// Answers a request that is not passed on to a server.
    async fn answer_here(&self, method: Method, request: &Request, outbox: &Outbox) -> OwnReply {
        let context = self.context();
        // Prompts and resources wait for listings, since some clients list them only once.
        match method {
            Method::Initialize => self.initialize(&request.params).await,
            Method::Discover => Identity::of(context).await?.discover_result(),
            Method::ListTools
            | Method::ListPrompts
            | Method::ListResources
            | Method::ListTemplates
                if let Some(direct) = self.session.direct() =>
            {
                tools::direct::list(context, direct, method).await
            }
            Method::Ping => Ok(Json::new()),
            Method::SetLogLevel => self.set_log_level(&request.params).await,
            Method::ListTools => Ok(object! { "tools": tools::meta::list_tools(context).await }),
            Method::ListPrompts => {
                let view = context.listed_view(None).await;
                Ok(object! { "prompts": listed::repaired(tools::prompts::list(&view)) })
            }
            Method::ListResources => {
                let view = context.listed_view(None).await;
                let resources = uris::list(&view, ResourceList::Resources);
                Ok(object! { "resources": listed::repaired(resources) })
            }
            Method::ListTemplates => {
                let view = context.listed_view(None).await;
                let templates = uris::list(&view, ResourceList::Templates);
                Ok(object! { "resourceTemplates": listed::repaired(templates) })
            }
            Method::Subscribe => self.subscribe(request.required("uri")?).await,
            Method::Unsubscribe => {
                self.subscriptions.lock().remove(request.required("uri")?);
                Ok(Json::new())
            }
            Method::Listen => changes::listen(context, request, outbox).await,
            Method::CallTool
            | Method::GetPrompt
            | Method::ReadResource
            | Method::Complete
            | Method::GetTask
            | Method::UpdateTask
            | Method::CancelTask => Err(wire::unknown_method(&request.method_name)),
        }
    }

    async fn initialize(&self, params: &Json) -> OwnReply {
        let declared = params.get("capabilities").cloned().unwrap_or_default();
        self.router
            .binder
            .note_capabilities(&self.session, &declared);
        self.capabilities.store(Arc::new(declared));
        if self.declares_roots() {
            self.session.assume_roots();
        }
        // A client tells its roots only after the handshake, so a server that the handshake has
        // to wait for cannot wait for them.
        if let Some(direct) = self.session.direct() {
            tools::direct::listing(self.context(), direct)
                .await
                .map_err(Failure::into_rpc)?;
        }
        if self.declares_roots() {
            self.session.expect_roots();
        }
        self.introduce(params.get("clientInfo")).await;
        let offered = str_field(params, "protocolVersion").and_then(Revision::parse);
        let identity = Identity::cached(self.context());
        let agreed = identity.agreed_revision(offered);
        *self.translates_to.lock() = (agreed != identity.revision).then_some(agreed);
        Ok(identity.initialize_result(agreed))
    }

    /// Notes the client's name and, the first time, applies its rules and starts the servers that
    /// it needs running.
    async fn introduce(&self, client_info: Option<&Value>) {
        let name = client_info.and_then(|info| info["name"].as_str());
        if let Some(name) = name {
            self.session.set_client_name(name);
        }
        let first_time = async || {
            self.router.apply_client_rules(&self.session, name).await;
            self.router.binder.warm(&self.session);
        };
        self.introduced.get_or_init(first_time).await;
    }

    /// Returns the name and version that go with each stateless result.
    fn server_info(&self) -> Value {
        match self.session.direct() {
            Some(_) => Identity::cached(self.context()).server_info,
            None => wire::implementation(),
        }
    }

    async fn set_log_level(&self, params: &Json) -> OwnReply {
        let level = str_field(params, "level")
            .filter(|level| LOG_LEVELS.contains(level))
            .ok_or_else(|| invalid_params("unknown log level"))?;
        self.session.set_log_level(level);
        if let Some(direct) = self.session.direct()
            && let Some(connection) = self
                .router
                .binder
                .open_connection(&self.session, &direct.server)
        {
            connection.lower_log_level(level).await;
        }
        Ok(Json::new())
    }

    async fn subscribe(&self, uri: &str) -> OwnReply {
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
        let progress_for = if request.meta.contains_key("progressToken") {
            ProgressFor::Client
        } else if self.session.direct().is_some() {
            ProgressFor::Nobody
        } else {
            ProgressFor::Router
        };
        let client = match request.meta.get(meta::CLIENT_CAPABILITIES) {
            Some(declared) if request.is_stateless() => CallerFacts {
                progress_for,
                accepts_tasks: declared["extensions"][extension::TASKS].is_object(),
                id: self.session.caller_id(),
                capabilities: Arc::new(declared.clone()),
                log_level: str_field(&request.meta, meta::LOG_LEVEL).map(str::to_owned),
            },
            _ => CallerFacts {
                progress_for,
                accepts_tasks: false,
                id: self.session.caller_id(),
                capabilities: self.capabilities.load_full(),
                log_level: self.session.log_level(),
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
        let is_stateless = request.is_stateless();
        let may_ask = matches!(
            kind,
            Forwarded::CallTool | Forwarded::GetPrompt | Forwarded::ReadResource
        );
        if may_ask && is_stateless {
            self.ask_for_roots_once(caller.as_ref()).await?;
        }
        if kind == Forwarded::CallTool {
            // Rules go by this name, and a server could take a list of one name for that name.
            request.required("name")?;
        }
        let meta = request.take_onward_meta();
        let with_meta = |mut params: Json, meta: Json| {
            if !meta.is_empty() {
                params.insert("_meta".into(), meta.into());
            }
            params
        };
        if let Some(direct) = self.session.direct() {
            let params = with_meta(request.params, meta);
            return tools::direct::forward(context, direct, &request.method_name, params, &caller)
                .await;
        }
        // The rarer futures are boxed, so that a tool call's need not have room for them.
        match kind {
            Forwarded::Other => Err(wire::unknown_method(&request.method_name)),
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
            Forwarded::Task => {
                let params = with_meta(request.params, meta);
                Box::pin(tools::tasks::forward(
                    context,
                    &request.method_name,
                    params,
                    &caller,
                ))
                .await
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
            self.adopt_roots(answers.get("roots")).await;
        }
        Ok(())
    }

    async fn run_in_background(&self) {
        let filter = Filter::all_lists();
        let announcing =
            changes::announce(self.context(), &filter, &self.updates, &self.outbox, None);
        let relaying = relay_unprompted(&self.session, &self.outbox);
        tokio::join!(announcing, self.follow_roots(), relaying);
    }

    /// Asks the client for its roots, and again each time that it says they have changed.
    async fn follow_roots(&self) {
        let mut changes = self.roots_changed.subscribe();
        while self.declares_roots() {
            // A client that never answers must not keep a later change from being asked about.
            tokio::select! {
                answer = self.outbox.request(ClientMethod::ListRoots.as_str(), Json::new()) => {
                    self.adopt_roots(answer.ok().as_ref()).await;
                }
                _ = changes.changed() => continue,
            }
            let _ = changes.changed().await;
        }
    }

    /// Takes a client's answer to `roots/list`.
    async fn adopt_roots(&self, answer: Option<&Value>) {
        let roots = answer.and_then(|answer| answer["roots"].as_array());
        self.router
            .set_roots(&self.session, roots.map(|roots| roots.as_slice().into()))
            .await;
    }
}
