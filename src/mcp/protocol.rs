//! The part of MCP that is the same in both modes: the handshake, roots, subscriptions, and which
//! requests go to the [`Handler`].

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
use super::handler::Handler;
use super::outbox::Outbox;
use super::request::{Request, invalid_params};
use super::rpc::Responder;
use super::{roots, stateless, translation};
use crate::base::Json;
use crate::base::tasks::{self, OwnedTask};
use crate::call::Subscription;
use crate::downstream::{Caller, ProgressFor};
use crate::session::Session;
use crate::wire::{
    self, LOG_LEVELS, Method, Notification, Payload, Revision, RpcError, extension, meta, str_field,
};

type Reply = Result<Payload, RpcError>;
/// A reply that the router writes itself.
type OwnReply = Result<Json, RpcError>;

/// The protocol state of one client. Dropping it stops all that runs on the client's behalf.
pub(super) struct Protocol<H> {
    handler: Arc<H>,
    /// Takes the messages that belong to no request.
    outbox: Outbox,
    /// As declared in `initialize`. A stateless request brings its own.
    capabilities: ArcSwap<Value>,
    /// As the client set it with `logging/setLevel`.
    log_level: Mutex<Option<String>>,
    /// The revision agreed in `initialize`, unless it is the server's own in direct mode.
    translates_to: Mutex<Option<Revision>>,
    /// Set once the client's rules apply, and the servers that it needs are starting.
    introduced: OnceCell<()>,
    /// Whether a stateless client has told its roots.
    has_roots: Arc<AtomicBool>,
    /// Marked as changed when the client says that its roots have.
    roots_changed: watch::Sender<()>,
    updates: Updates,
    subscriptions: Mutex<HashMap<String, Subscription>>,
    exchanges: Exchanges,
    /// Announces changes and follows the client's roots, from the end of the handshake on.
    background: Mutex<Option<OwnedTask>>,
}

impl<H: Handler> Responder for Protocol<H> {
    fn answer(self: Arc<Self>, request: Request, outbox: &Outbox) -> BoxFuture<'_, Reply> {
        async move {
            let method = request.method;
            if !request.is_stateless() {
                let mut result = self.dispatch(request, outbox).await?;
                if let (Some(method), Some(revision)) = (method, *self.translates_to.lock()) {
                    translation::adapt_result(method, &mut result, revision);
                }
                return Ok(result);
            }
            request.check_stateless()?;
            self.handler
                .note_capabilities(&request.meta[meta::CLIENT_CAPABILITIES]);
            Box::pin(self.introduce(request.meta.get(meta::CLIENT_INFO))).await;
            let outcome = self.dispatch(request, outbox).await;
            let result = outcome.map_err(stateless::adapt_error)?;
            Ok(stateless::adapt_result(
                method,
                result,
                self.handler.server_info(),
            ))
        }
        .boxed()
    }

    fn notified(self: Arc<Self>, notification: Notification) {
        if notification == Notification::Initialized {
            let task = tasks::spawn_owned("session", self.background_work());
            *self.background.lock() = Some(task);
        } else if notification == Notification::RootsChanged && self.declares_roots() {
            self.session().expect_roots();
            self.roots_changed.send_replace(());
        }
    }
}

impl<H: Handler> Protocol<H> {
    /// Starts the protocol for a session. `outbox` takes the messages that belong to no request.
    pub fn new(handler: H, outbox: Outbox) -> Arc<Self> {
        Arc::new(Self {
            handler: Arc::new(handler),
            outbox,
            capabilities: ArcSwap::default(),
            log_level: Mutex::new(H::DEFAULT_LOG_LEVEL.map(str::to_owned)),
            translates_to: Mutex::default(),
            introduced: OnceCell::new(),
            has_roots: Arc::default(),
            roots_changed: watch::Sender::default(),
            updates: Updates::default(),
            subscriptions: Mutex::default(),
            exchanges: Exchanges::default(),
            background: Mutex::default(),
        })
    }

    fn session(&self) -> &Arc<Session> {
        self.handler.session()
    }

    async fn dispatch(&self, request: Request, outbox: &Outbox) -> Reply {
        let is_stateless = request.is_stateless();
        match request.method {
            Some(method) if !stateless::has_method(method, is_stateless) => {
                Err(wire::unknown_method(&request.method_name))
            }
            Some(
                Method::CallTool
                | Method::GetPrompt
                | Method::ReadResource
                | Method::Complete
                | Method::GetTask
                | Method::UpdateTask
                | Method::CancelTask,
            ) => self.exchange(request, outbox).await,
            method if method.is_none_or(Method::is_list) && self.handler.forwards(&request) => {
                self.exchange(request, outbox).await
            }
            // Boxed, so that a tool call's future need not have room for it.
            _ => Ok(Box::pin(self.answer_here(&request, outbox)).await?.into()),
        }
    }

    /// Answers a request that is not passed on to a server.
    async fn answer_here(&self, request: &Request, outbox: &Outbox) -> OwnReply {
        match request.method {
            Some(Method::Initialize) => self.initialize(&request.params).await,
            Some(Method::Discover) => {
                self.handler.prepare_identity().await?;
                self.handler.identity().discover_result()
            }
            Some(Method::Ping) => Ok(Json::new()),
            Some(Method::SetLogLevel) => self.set_log_level(&request.params).await,
            Some(Method::Subscribe) => self.subscribe(request.required("uri")?).await,
            Some(Method::Unsubscribe) => {
                self.subscriptions.lock().remove(request.required("uri")?);
                Ok(Json::new())
            }
            Some(Method::Listen) => changes::listen(&*self.handler, request, outbox).await,
            Some(method) if method.is_list() => self.handler.list(method).await,
            _ => Err(wire::unknown_method(&request.method_name)),
        }
    }

    async fn initialize(&self, params: &Json) -> OwnReply {
        let declared = params.get("capabilities").cloned().unwrap_or_default();
        self.handler.note_capabilities(&declared);
        self.capabilities.store(Arc::new(declared));
        // A client tells its roots only after the handshake, so a server that the handshake has
        // to wait for cannot wait for them.
        self.handler.prepare_identity().await?;
        if self.declares_roots() {
            self.session().expect_roots();
        }
        self.introduce(params.get("clientInfo")).await;
        let offered = str_field(params, "protocolVersion").and_then(Revision::parse);
        let identity = self.handler.identity();
        let agreed = identity.agreed_revision(offered);
        *self.translates_to.lock() = (agreed != identity.revision).then_some(agreed);
        Ok(identity.initialize_result(agreed))
    }

    /// Notes the client's name and, the first time, applies its rules and starts the servers that
    /// it needs running.
    async fn introduce(&self, client_info: Option<&Value>) {
        let session = self.session();
        let name = client_info.and_then(|info| info["name"].as_str());
        if let Some(name) = name {
            session.set_client_name(name);
        }
        let first_time = async || {
            if let Some(name) = name {
                session.recognise_client(name).await;
            }
            self.handler.meet_client().await;
            session.warm();
        };
        self.introduced.get_or_init(first_time).await;
    }

    async fn set_log_level(&self, params: &Json) -> OwnReply {
        let level = str_field(params, "level")
            .filter(|level| LOG_LEVELS.contains(level))
            .ok_or_else(|| invalid_params("unknown log level"))?;
        *self.log_level.lock() = Some(level.to_owned());
        self.handler.set_log_level(level).await;
        Ok(Json::new())
    }

    async fn subscribe(&self, uri: &str) -> OwnReply {
        changes::check_subscription_count(self.subscriptions.lock().len() + 1)?;
        let subscription = self.handler.subscribe(uri, self.updates.sink()).await?;
        self.subscriptions
            .lock()
            .insert(uri.to_owned(), subscription);
        Ok(Json::new())
    }

    /// Runs a request during which a server may send progress and ask questions.
    async fn exchange(&self, request: Request, outbox: &Outbox) -> Reply {
        if request.method == Some(Method::CallTool) {
            // Rules go by this name, and a server could take a list of one name for that name.
            request.required("name")?;
        }
        let facts = self.caller_facts(&request);
        let handler = Arc::clone(&self.handler);
        let may_ask = matches!(
            request.method,
            Some(Method::CallTool | Method::GetPrompt | Method::ReadResource)
        );
        let has_roots = (may_ask && request.is_stateless()).then(|| Arc::clone(&self.has_roots));
        let work = |request, caller: Arc<dyn Caller>| {
            async move {
                if let Some(has_roots) = has_roots.filter(|it| !it.load(Ordering::Relaxed)) {
                    Box::pin(roots::ask_once(handler.session(), &*caller, &has_roots)).await?;
                }
                handler.forward(request, caller).await
            }
            .boxed()
        };
        self.exchanges.run(request, facts, outbox, work).await
    }

    fn caller_facts(&self, request: &Request) -> CallerFacts {
        let id = self.session().caller_id();
        let progress_for = if request.meta.contains_key("progressToken") {
            ProgressFor::Client
        } else {
            H::UNASKED_PROGRESS
        };
        match request.meta.get(meta::CLIENT_CAPABILITIES) {
            Some(declared) if request.is_stateless() => CallerFacts {
                id,
                progress_for,
                accepts_tasks: declared["extensions"][extension::TASKS].is_object(),
                capabilities: Arc::new(declared.clone()),
                log_level: str_field(&request.meta, meta::LOG_LEVEL).map(str::to_owned),
            },
            _ => CallerFacts {
                id,
                progress_for,
                accepts_tasks: false,
                capabilities: self.capabilities.load_full(),
                log_level: self.log_level.lock().clone(),
            },
        }
    }

    fn declares_roots(&self) -> bool {
        self.capabilities.load()["roots"].is_object()
    }

    fn background_work(&self) -> impl Future<Output = ()> + use<H> {
        let handler = Arc::clone(&self.handler);
        let outbox = self.outbox.clone();
        let updates = self.updates.clone();
        let roots_changes = self
            .declares_roots()
            .then(|| self.roots_changed.subscribe());
        async move {
            let filter = Filter::all_lists();
            let following = async {
                if let Some(changes) = roots_changes {
                    roots::follow(handler.session(), &outbox, changes).await;
                }
            };
            tokio::join!(
                changes::announce(&*handler, &filter, &updates, &outbox, None),
                following,
                handler.pass_on_unprompted(&outbox)
            );
        }
    }
}
