//! The part of MCP that is the same in both modes: the handshake, roots, subscriptions, and which
//! requests go to the [`Handler`].

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{OnceCell, mpsc, watch};

use super::backchannel::{Backchannel, Unprompted};
use super::caller::{RequestCaller, Stream};
use super::changes::{self, Filter, Lists, Start};
use super::exchange::Exchanges;
use super::handler::Handler;
use super::outbox::Outbox;
use super::request::{Request, invalid_params};
use super::rpc::Responder;
use super::{roots, stateless, translation};
use crate::base::active::ActiveCount;
use crate::base::tasks::{self, OwnedTask};
use crate::base::{Json, limits};
use crate::call::Subscription;
use crate::downstream::{Caller, Pace, ProgressFor};
use crate::session::{Session, SessionKind};
use crate::wire::{
    self, LOG_LEVELS, Method, Notification, Payload, Revision, RpcError, extension, meta, str_field,
};

type Reply = Result<Payload, RpcError>;
/// A reply that the router writes itself.
type OwnReply = Result<Json, RpcError>;

/// The protocol state of one client. Dropping it stops all that runs on the client's behalf.
pub(super) struct Protocol<H> {
    handler: Arc<H>,
    listener: Arc<Backchannel>,
    start: Start,
    /// Counts an `initialize` that is being answered. A shim that replays one does not wait.
    handshakes: ActiveCount,
    /// Takes the notifications that are for the server, and keeps their order.
    onward: OnceLock<mpsc::Sender<(String, Payload)>>,
    /// The revision agreed in `initialize`, unless it is the server's own in direct mode.
    translates_to: Mutex<Option<Revision>>,
    /// Set once the client's rules apply.
    has_met: OnceCell<()>,
    /// Whether a stateless client has told its roots.
    has_roots: Arc<AtomicBool>,
    /// Marked as changed when the client says that its roots have.
    roots_changed: watch::Sender<()>,
    subscriptions: Mutex<HashMap<String, Subscription>>,
    exchanges: Exchanges,
    /// Announces changes and follows the client's roots, from the end of the handshake on.
    background: Mutex<Option<OwnedTask>>,
}

impl<H: Handler> Responder for Protocol<H> {
    fn answer(self: Arc<Self>, request: Request, outbox: &Outbox) -> BoxFuture<'_, Reply> {
        async move {
            let method = request.method;
            let mut _handshake = None;
            if method == Some(Method::Initialize) {
                _handshake = Some(self.handshakes.enter());
            } else if self.handshakes.count() > 0 && method != Some(Method::Ping) {
                self.handshakes.fewer_than(1).await;
            }
            if !request.is_stateless() {
                let mut result = self.dispatch(request, outbox).await?;
                if let (Some(method), Some(revision)) = (method, *self.translates_to.lock()) {
                    translation::adapt_result(method, &mut result, revision);
                }
                return Ok(result);
            }
            request.check_stateless()?;
            let client_info = request.meta.get(meta::CLIENT_INFO);
            let declared = &request.meta[meta::CLIENT_CAPABILITIES];
            self.session()
                .introduce(declared, H::introduction(client_info, declared));
            Box::pin(self.meet(client_info)).await;
            if !self.session().context().is_introduced {
                self.session().finish_introduction();
            }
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

    fn notified(&self, method: String, params: Payload) {
        match method.parse() {
            Ok(Notification::Initialized) => {
                *self.background.lock() =
                    Some(tasks::spawn_owned("session", self.background_work()));
            }
            Ok(Notification::RootsChanged) if self.listener.declares_roots() => {
                self.session().expect_roots();
                self.roots_changed.send_replace(());
            }
            // A request without an id would reach the server past every rule.
            Err(_) if method.parse::<Method>().is_ok() => {}
            Err(_) if H::UNPROMPTED == Unprompted::All => self.pass_on(method, params),
            Ok(_) | Err(_) => {}
        }
    }
}

impl<H: Handler> Protocol<H> {
    /// Starts the protocol for a session. `outbox` takes the messages that belong to no request.
    pub fn new(handler: H, outbox: Outbox, start: Start) -> Arc<Self> {
        let session = handler.session();
        let is_http = session.kind != SessionKind::Window;
        let listener = Arc::new(Backchannel::new(
            outbox,
            session.window,
            H::UNPROMPTED,
            is_http,
        ));
        if session.is_client() {
            let _ = session
                .listener
                .set(Arc::<Backchannel>::downgrade(&listener));
        }
        Arc::new(Self {
            handler: Arc::new(handler),
            listener,
            start,
            handshakes: ActiveCount::default(),
            onward: OnceLock::new(),
            translates_to: Mutex::default(),
            has_met: OnceCell::new(),
            has_roots: Arc::default(),
            roots_changed: watch::Sender::default(),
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
            Some(Method::Initialize) => self.initialize(&request.params.clone().into_tree()).await,
            Some(Method::Discover) => {
                self.handler.prepare_identity().await?;
                self.handler.identity().discover_result()
            }
            Some(Method::Ping) => Ok(Json::new()),
            Some(Method::SetLogLevel) => self.set_log_level(&request.params).await,
            Some(Method::Subscribe) => self.subscribe(&request.required("uri")?).await,
            Some(Method::Unsubscribe) => {
                self.subscriptions.lock().remove(&request.required("uri")?);
                Ok(Json::new())
            }
            Some(Method::Listen) => {
                changes::listen(&*self.handler, request, outbox, self.start).await
            }
            Some(method) if method.is_list() => self.handler.list(method).await,
            _ => Err(wire::unknown_method(&request.method_name)),
        }
    }

    async fn initialize(&self, params: &Json) -> OwnReply {
        let declared = params.get("capabilities").cloned().unwrap_or_default();
        let client_info = params.get("clientInfo");
        self.session()
            .introduce(&declared, H::introduction(client_info, &declared));
        let _ = self.listener.capabilities.set(Arc::new(declared));
        self.meet(client_info).await;
        // A client tells its roots only after the handshake, so a server that the handshake has
        // to wait for cannot wait for them.
        self.handler.prepare_identity().await?;
        if self.listener.declares_roots() {
            self.session().expect_roots();
        }
        self.session().finish_introduction();
        let offered = str_field(params, "protocolVersion").and_then(Revision::parse);
        let identity = self.handler.identity();
        let agreed = identity.agreed_revision(offered);
        *self.translates_to.lock() = (agreed != identity.revision).then_some(agreed);
        Ok(identity.initialize_result(agreed))
    }

    /// Notes the client's name and, the first time, applies its rules.
    async fn meet(&self, client_info: Option<&Value>) {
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
        };
        self.has_met.get_or_init(first_time).await;
    }

    async fn set_log_level(&self, params: &Payload) -> OwnReply {
        let level = params
            .string("level")
            .filter(|level| LOG_LEVELS.contains(&&**level))
            .ok_or_else(|| invalid_params("unknown log level"))?;
        *self.listener.log_level.lock() = Some(level.clone());
        self.handler.set_log_level(&level).await;
        Ok(Json::new())
    }

    async fn subscribe(&self, uri: &str) -> OwnReply {
        changes::check_subscription_count(self.subscriptions.lock().len() + 1)?;
        let listener = Arc::clone(&self.listener);
        let sink = changes::update_sink(move |method, update, pace| {
            let listener = Arc::clone(&listener);
            async move { listener.send(method, update, pace).await }
        });
        let subscription = self.handler.subscribe(uri, sink).await?;
        self.subscriptions
            .lock()
            .insert(uri.to_owned(), subscription);
        Ok(Json::new())
    }

    /// Runs a request during which a server may send progress and ask questions.
    async fn exchange(&self, mut request: Request, outbox: &Outbox) -> Reply {
        if request.method == Some(Method::CallTool) {
            // Rules go by this name, and a server could take a list of one name for that name.
            request.required("name")?;
        }
        let caller = self.caller(&mut request, outbox);
        if !request.is_stateless() {
            return self.handler.forward(request, Arc::new(caller)).await;
        }
        let (handler, has_roots) = (Arc::clone(&self.handler), Arc::clone(&self.has_roots));
        let work = |request: Request, caller: Arc<dyn Caller>| {
            async move {
                let may_ask = matches!(
                    request.method,
                    Some(Method::CallTool | Method::GetPrompt | Method::ReadResource)
                );
                if may_ask && !has_roots.load(Ordering::Relaxed) {
                    Box::pin(roots::ask_once(handler.session(), &*caller, &has_roots)).await?;
                }
                handler.forward(request, caller).await
            }
            .boxed()
        };
        Box::pin(self.exchanges.run(request, caller, work)).await
    }

    fn caller(&self, request: &mut Request, outbox: &Outbox) -> RequestCaller {
        let progress_token = request.meta.remove("progressToken");
        let mut caller = RequestCaller {
            id: self.session().caller_id(),
            capabilities: self
                .listener
                .capabilities
                .get()
                .cloned()
                .unwrap_or_default(),
            log_level: self.listener.log_level(),
            progress_for: progress_token
                .as_ref()
                .map_or(H::UNASKED_PROGRESS, |_| ProgressFor::Client),
            accepts_tasks: false,
            stream: Mutex::new(Some(Stream {
                outbox: outbox.clone(),
                progress_token,
            })),
            questions: None,
        };
        if let Some(declared) = request
            .meta
            .get(meta::CLIENT_CAPABILITIES)
            .filter(|_| request.is_stateless())
        {
            caller.accepts_tasks = declared["extensions"][extension::TASKS].is_object();
            caller.capabilities = Arc::new(declared.clone());
            caller.log_level = str_field(&request.meta, meta::LOG_LEVEL).map(str::to_owned);
        }
        caller
    }

    /// Queues a notification for the server. It is dropped if the server has stopped reading.
    fn pass_on(&self, method: String, params: Payload) {
        let queue = self.onward.get_or_init(|| {
            let (queue, mut queued) =
                mpsc::channel::<(String, Payload)>(limits::REQUESTS_PER_WINDOW);
            let handler = Arc::clone(&self.handler);
            tasks::spawn("client's notifications", async move {
                while let Some((method, params)) = queued.recv().await {
                    handler.pass_on(&method, &params).await;
                }
            });
            queue
        });
        if queue.try_send((method, params)).is_err() {
            tracing::warn!("a server is not reading, so a client's notification is dropped");
        }
    }

    fn background_work(&self) -> impl Future<Output = ()> + use<H> {
        let (handler, listener) = (Arc::clone(&self.handler), Arc::clone(&self.listener));
        let (handshakes, start) = (self.handshakes.clone(), self.start);
        let roots_changes = self.roots_changed.subscribe();
        async move {
            handshakes.fewer_than(1).await;
            listener.open().await;
            handler.begin();
            let following = async {
                if listener.declares_roots() {
                    roots::follow(handler.session(), &listener.outbox, roots_changes).await;
                }
            };
            let announcing = async {
                let filter = Filter::all_lists();
                let lists = Lists::new(&*handler, &filter, start).await;
                lists
                    .announce(|list| listener.send(list, Json::new(), Pace::Wait))
                    .await;
            };
            tokio::join!(following, announcing);
        }
    }
}
