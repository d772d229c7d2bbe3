//! An open session with a server: sends requests, cancels those that are given up, and works out
//! what is known when one fails.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use parking_lot::Mutex;
use rmcp::model::{ErrorCode, RequestId};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::{SetOnce, oneshot};

use super::audience::Audience;
use super::caller::Caller;
use super::error::{CallError, CloseReason};
use super::inbox::Inbox;
use super::progress::TokenSupport;
use crate::base::{Cause, Json, RunId, cause, object, offload, tasks};
use crate::downstream::listing::Listing;
use crate::downstream::transport::{Outbound, Output, SendError};
use crate::oauth::HttpError;
use crate::wire::{
    self, ClientFeatures, Encoded, Method, Notification, Payload, Revision, RpcError, extension,
    meta, rpc_error, to_line,
};

/// How long a failed call waits to learn how its server died.
const CLOSE_CAUSE_WAIT: Duration = Duration::from_secs(1);
/// The range of ids that each daemon uses with one process, so that a late reply to an earlier
/// daemon matches no request. All stay within 32 bits.
const IDS_PER_DAEMON: i64 = 1 << 24;
const ID_RANGES: u32 = 64;

type Reply = Result<Box<RawValue>, RpcError>;

/// An open session with a server, shared by all calls to its instance.
pub struct Connection {
    pub run: RunId,
    pub server: String,
    /// `None` for a remote server.
    pub process_id: Option<u32>,
    pub revision: OnceLock<Revision>,
    /// What this very run listed last.
    pub listing: ArcSwapOption<Listing>,
    pub close_reason: SetOnce<CloseReason>,
    /// Whether a tool call has been sent, so that the server may have state.
    pub was_called: AtomicBool,
    /// Whether a call has been answered, which shows that the server works.
    pub has_answered: AtomicBool,
    pub(super) inbox: Arc<Inbox>,
    pub(super) progress_tokens: TokenSupport,
    output: Arc<Output>,
    next_id: AtomicI64,
    /// The requests that wait for a reply. `None` once none can come.
    waiting: Mutex<Option<HashMap<i64, oneshot::Sender<Reply>>>>,
    /// The log level that the server has been asked for, as a position among the levels.
    log_severity: AtomicUsize,
}

impl Connection {
    /// `earlier_daemons` have talked to the same process.
    pub fn new(
        server: &str,
        run: RunId,
        output: Output,
        audience: Arc<Audience>,
        process_id: Option<u32>,
        earlier_daemons: u32,
    ) -> Arc<Self> {
        Arc::new(Self {
            run,
            server: server.to_owned(),
            process_id,
            revision: OnceLock::new(),
            listing: ArcSwapOption::empty(),
            close_reason: SetOnce::new(),
            was_called: AtomicBool::new(earlier_daemons > 0),
            has_answered: AtomicBool::new(false),
            inbox: Inbox::new(audience),
            progress_tokens: TokenSupport::default(),
            output: Arc::new(output),
            next_id: AtomicI64::new(i64::from(earlier_daemons % ID_RANGES) * IDS_PER_DAEMON),
            waiting: Mutex::new(Some(HashMap::new())),
            log_severity: AtomicUsize::new(usize::MAX),
        })
    }

    pub fn is_open(&self) -> bool {
        !self.close_reason.initialized()
    }

    pub async fn ended(&self) {
        self.close_reason.wait().await;
    }

    /// Marks the connection as over, so that it gets no new calls. The first reason given stands.
    pub fn end(&self, reason: CloseReason) {
        let _ = self.close_reason.set(reason);
    }

    /// Fails the requests that are open, and sends no more.
    pub fn abort(&self) {
        self.end(CloseReason::Closed);
        self.waiting.lock().take();
        self.output.abort();
    }

    /// Aborts, and closes a process's input or ends a remote session.
    pub async fn close(&self) {
        self.abort();
        self.output.close().await;
    }

    pub fn is_stateless(&self) -> bool {
        self.revision.get().is_some_and(|it| it.is_stateless())
    }

    /// Whether one call can leave something behind for the next. Only a remote server without a
    /// session is known to keep nothing.
    pub fn can_keep_state(&self) -> bool {
        self.output.can_keep_state()
    }

    /// Lists what each open call runs, and for how long it has.
    pub fn running_calls(&self) -> Vec<(String, std::time::Duration)> {
        self.inbox
            .calls
            .borrow()
            .iter()
            .map(|call| (call.subject.clone(), call.sent.elapsed()))
            .collect()
    }

    /// Waits until the server says that its lists have changed.
    pub async fn lists_changed(&self) {
        self.inbox.lists_changed.notified().await;
    }

    /// Has the server listed again.
    pub fn doubt_lists(&self) {
        self.inbox.lists_changed.notify_one();
    }

    /// Waits until the server has answered every call, or they have been given up.
    pub async fn no_calls_open(&self) {
        let _ = self.inbox.calls.subscribe().wait_for(Vec::is_empty).await;
    }

    /// Tells the server each time that its window's roots change. Never returns.
    pub async fn announce_roots(&self) {
        let mut roots = self.inbox.audience.roots.subscribe();
        while roots.changed().await.is_ok() {
            if !self.is_stateless() {
                let _ = self.notify(Notification::RootsChanged).await;
            }
        }
    }

    /// Asks a server with a session for log messages from `level` up.
    ///
    /// The level of a shared one is only ever lowered. Each client's own is applied on the way out.
    pub async fn set_log_level(&self, level: &str) {
        let Some(severity) = wire::LOG_LEVELS.iter().position(|known| *known == level) else {
            return;
        };
        let is_new = if self.inbox.audience.is_shared {
            self.log_severity.fetch_min(severity, Ordering::Relaxed) > severity
        } else {
            self.log_severity.swap(severity, Ordering::Relaxed) != severity
        };
        if is_new && !self.is_stateless() {
            let request = self.request(Method::SetLogLevel, object! { "level": level });
            let _ = tokio::time::timeout(Duration::from_secs(1), request).await;
        }
    }

    /// Sends a request of the router's own, with no deadline.
    ///
    /// Dropping the future cancels the request, unless it is part of the handshake.
    pub async fn request(&self, method: Method, params: Json) -> Result<Payload, CallError> {
        let mut params = Payload::from(params);
        if self.is_stateless() || method == Method::Discover {
            self.add_stateless_meta(&mut params, None);
        }
        let request = self.begin_request();
        request.send(method.as_str(), &params).await
    }

    /// Sends a `ping` whose reply nobody waits for. It ends a line that an earlier daemon may have
    /// left half written, and unlike an empty line it upsets no server.
    pub async fn end_torn_line(&self) {
        let id = RequestId::Number(self.next_id.fetch_add(1, Ordering::Relaxed));
        let method = Method::Ping.as_str();
        let _ = self
            .send_unanswered(method, Encoded::call(Some(&id), method, &Json::new()))
            .await;
    }

    pub(super) async fn notify(&self, notification: Notification) -> Result<(), CallError> {
        let method = notification.as_str();
        let line = to_line(&json!({ "jsonrpc": "2.0", "method": method }));
        match send_unanswered(&self.output, method, line).await {
            Ok(()) => Ok(()),
            Err(error) => Err(self.explain(error).await),
        }
    }

    /// Passes on a client's notification.
    pub async fn pass_on(&self, method: &str, params: &Payload) {
        let _ = self
            .send_unanswered(method, Encoded::call(None, method, params))
            .await;
    }

    /// Sends a notification, or with no `method` a reply.
    pub(super) async fn send_unanswered(
        &self,
        method: &str,
        message: Encoded,
    ) -> Result<(), SendError> {
        send_unanswered(&self.output, method, message.line).await
    }

    /// Adds what a stateless server is told with each request in place of a handshake.
    pub(super) fn add_stateless_meta(&self, params: &mut Payload, caller: Option<&dyn Caller>) {
        let mut fields = wire::into_object(params.take("_meta"));
        fields.insert(meta::VERSION.into(), Revision::STATELESS.as_str().into());
        fields.insert(meta::CLIENT_INFO.into(), self.client_info());
        fields.insert(
            meta::CLIENT_CAPABILITIES.into(),
            self.capabilities(caller).into(),
        );
        if let Some(level) = caller.and_then(Caller::log_level) {
            fields.insert(meta::LOG_LEVEL.into(), level.into());
        }
        params.insert("_meta", fields);
    }

    pub(super) fn client_info(&self) -> Value {
        self.inbox.audience.introduction.client_info.clone()
    }

    /// Returns the capabilities to declare: the caller's, or the instance's where there is none.
    pub(super) fn capabilities(&self, caller: Option<&dyn Caller>) -> Json {
        let audience = &self.inbox.audience;
        let mut capabilities = match caller.map(Caller::capabilities) {
            Some(declared) if audience.introduction.is_verbatim => {
                wire::into_object(declared.clone())
            }
            Some(declared) => ClientFeatures::of(declared).capabilities(),
            None => audience.introduction.capabilities.clone(),
        };
        if caller.is_some_and(Caller::accepts_tasks) && !audience.introduction.is_verbatim {
            capabilities.entry("extensions").or_insert(Value::Null)[extension::TASKS] = json!({});
        }
        capabilities.shift_remove("roots");
        if audience.roots.borrow().is_some() {
            capabilities.insert("roots".into(), json!({ "listChanged": true }));
        }
        capabilities
    }

    /// Takes the id of the next request.
    pub(super) fn begin_request(&self) -> OpenRequest<'_> {
        OpenRequest {
            connection: self,
            id: self.next_id.fetch_add(1, Ordering::Relaxed),
            has_left: AtomicBool::new(false),
            is_settled: AtomicBool::new(false),
        }
    }

    /// Hands a reply to the request that waits for it, if one still does.
    pub(super) fn answer(&self, id: Option<i64>, reply: Reply) {
        let Some(id) = id else {
            return;
        };
        self.inbox
            .note_reply(id, reply.as_ref().map(|result| result.get()));
        if let Some(waiter) = self.waiting.lock().as_mut().and_then(|all| all.remove(&id)) {
            let _ = waiter.send(reply);
        }
    }

    /// Works out whether a failed request can have been acted on, and ends a broken connection.
    async fn explain(&self, error: SendError) -> CallError {
        let SendError::Http(http) = error else {
            let reason = self.close_cause().await;
            self.end(CloseReason::Failed(reason.clone()));
            return CallError::NotSent(reason);
        };
        let reason = http.cause();
        let failed = Some(CloseReason::Failed(reason.clone()));
        // A session outlasts a fault of the network, and the server says when it has not.
        let unless_in_session = failed.filter(|_| !self.output.has_session_id());
        let (ending, error) = match http {
            HttpError::Refused { .. } | HttpError::NeedsScope { .. } => (
                None,
                CallError::Rpc(rpc_error(ErrorCode::INTERNAL_ERROR, reason.to_string())),
            ),
            HttpError::SessionExpired => (Some(CloseReason::Expired), CallError::NotSent(reason)),
            HttpError::NeedsAuth => (Some(CloseReason::NeedsAuth), CallError::NeedsAuth),
            HttpError::NotSent(_) => (unless_in_session, CallError::NotSent(reason)),
            HttpError::Interrupted(_) => (unless_in_session, CallError::Lost(reason)),
        };
        // During the handshake a failed probe is not the end.
        if let Some(ending) = ending.filter(|_| self.revision.get().is_some()) {
            self.end(ending);
        }
        error
    }

    /// Says why the connection closed, waiting a moment for the server's exit status and stderr.
    async fn close_cause(&self) -> Cause {
        match tokio::time::timeout(CLOSE_CAUSE_WAIT, self.close_reason.wait()).await {
            Ok(reason) => reason.cause(),
            Err(_) => cause!("the connection closed"),
        }
    }
}

async fn send_unanswered(output: &Output, method: &str, line: Vec<u8>) -> Result<(), SendError> {
    let message = Outbound {
        line,
        method,
        request: None,
        has_left: &AtomicBool::new(false),
    };
    output.send(message).await
}

/// One request. If it is dropped before its reply, the server is told.
pub(super) struct OpenRequest<'a> {
    connection: &'a Connection,
    pub id: i64,
    has_left: AtomicBool,
    is_settled: AtomicBool,
}

impl OpenRequest<'_> {
    /// Whether it has been given up with no reply and no failure.
    pub fn is_given_up(&self) -> bool {
        !self.is_settled.load(Ordering::Relaxed)
    }

    pub fn has_left(&self) -> bool {
        self.has_left.load(Ordering::Relaxed)
    }

    /// Sends it, and waits for the reply. A large one takes the rest of the task off the shared
    /// thread.
    pub async fn send(&self, method: &str, params: &Payload) -> Result<Payload, CallError> {
        let outcome = self.exchange(method, params).await;
        self.is_settled.store(true, Ordering::Relaxed);
        match outcome? {
            Ok(result) => {
                offload::if_large(result.get().len()).await;
                read_result(method, result.get())
            }
            Err(error) => {
                let data_size = error.data.as_ref().map_or(0, offload::size_of_value);
                offload::if_large(error.message.len() + data_size).await;
                Err(CallError::Rpc(error))
            }
        }
    }

    async fn exchange(&self, method: &str, params: &Payload) -> Result<Reply, CallError> {
        let connection = self.connection;
        let (waiter, mut reply) = oneshot::channel();
        let is_waiting = connection
            .waiting
            .lock()
            .as_mut()
            .map(|all| all.insert(self.id, waiter))
            .is_some();
        if !is_waiting {
            return Err(CallError::NotSent(connection.close_cause().await));
        }
        let id = RequestId::Number(self.id);
        let message = Outbound {
            line: Encoded::call(Some(&id), method, params).line,
            method,
            request: Some((&id, params)),
            has_left: &self.has_left,
        };
        let reply = tokio::select! {
            biased;
            sent = connection.output.send(message) => match sent {
                Ok(()) => reply.await,
                // Boxed, so that every call's future need not have room for it.
                Err(error) => return Err(Box::pin(connection.explain(error)).await),
            },
            reply = &mut reply => reply,
        };
        match reply {
            Ok(reply) => Ok(reply),
            Err(_) if self.has_left() => Err(CallError::Lost(connection.close_cause().await)),
            Err(_) => Err(CallError::NotSent(connection.close_cause().await)),
        }
    }
}

impl Drop for OpenRequest<'_> {
    fn drop(&mut self) {
        let connection = self.connection;
        let waiter = connection
            .waiting
            .lock()
            .as_mut()
            .and_then(|all| all.remove(&self.id));
        let may_be_running = waiter.is_some() && self.has_left() && self.is_given_up();
        // The handshake cannot be cancelled, and at shutdown there may be no runtime.
        if may_be_running
            && connection.revision.get().is_some()
            && tokio::runtime::Handle::try_current().is_ok()
        {
            let method = Notification::Cancelled.as_str();
            let notice = Encoded::call(None, method, &object! { "requestId": self.id });
            let output = Arc::clone(&connection.output);
            tasks::spawn("cancellation", async move {
                let _ = send_unanswered(&output, method, notice.line).await;
            });
        }
    }
}

fn read_result(method: &str, json: &str) -> Result<Payload, CallError> {
    if let Some(result) = Payload::parse(json) {
        return Ok(result);
    }
    if method == Method::CallTool.as_str() {
        // The tool has run, and this is all that it said.
        let said = serde_json::from_str(json).unwrap_or_else(|_| wire::compact(json));
        return Ok(wire::text_result(said).into());
    }
    // PHP writes an empty object as an empty list, and others write null.
    if ["null", "[]"].contains(&&*wire::compact(json)) {
        return Ok(Payload::default());
    }
    let reason = "the server's result is not an object";
    Err(CallError::Rpc(rpc_error(ErrorCode::INTERNAL_ERROR, reason)))
}
