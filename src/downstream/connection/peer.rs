//! An open session with a server: sends requests, cancels those that are given up, and works out
//! what is known when one fails.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use rmcp::model::{
    CancelledNotification, CancelledNotificationParam, ClientRequest, CustomNotification,
    CustomRequest, ErrorCode, RequestId, ServerResult,
};
use rmcp::service::{PeerRequestOptions, RequestHandle};
use rmcp::{Peer, RoleClient, ServiceError};
use serde_json::{Value, json};
use tokio::sync::{SetOnce, oneshot};

use super::call::CallError;
use super::caller::Caller;
use super::inbox::{Inbox, OpenCall};
use super::progress::TokenSupport;
use crate::base::{Json, object, offload, tasks};
use crate::downstream::listing::Listing;
use crate::downstream::transport::Departure;
use crate::downstream::transport::adapter::{self, WantsProgress};
use crate::downstream::transport::remote::HttpError;
use crate::wire::{
    self, ClientFeatures, Method, Notification, Payload, Revision, extension, meta, rpc_error,
};

/// How long a failed call waits to learn how its server died.
const CLOSE_CAUSE_WAIT: Duration = Duration::from_secs(1);

/// Why a connection is over.
#[derive(Debug, Clone, PartialEq)]
pub enum CloseReason {
    /// The router closed it.
    Closed,
    /// The server forgot the session, which is no fault of its health.
    Expired,
    NeedsAuth,
    Failed(String),
}

/// An open session with a server, shared by all calls to its instance.
pub struct Connection {
    pub server: String,
    peer: Peer<RoleClient>,
    pub inbox: Arc<Inbox>,
    pub revision: OnceLock<Revision>,
    pub listing: ArcSwapOption<Listing>,
    pub close_reason: SetOnce<CloseReason>,
    /// Calls that were answered, which shows that the server works.
    pub answered: AtomicU64,

    pub process_id: Option<u32>,
    /// The lowest log level that the server has been asked for, as a position among the levels.
    log_severity: AtomicUsize,
    pub progress_tokens: TokenSupport,
}

impl Connection {
    pub fn new(
        server: &str,
        peer: Peer<RoleClient>,
        inbox: Arc<Inbox>,
        process_id: Option<u32>,
    ) -> Arc<Self> {
        Arc::new(Self {
            server: server.to_owned(),
            peer,
            inbox,
            revision: OnceLock::new(),
            listing: ArcSwapOption::empty(),
            close_reason: SetOnce::new(),
            answered: AtomicU64::new(0),

            log_severity: AtomicUsize::new(usize::MAX),
            progress_tokens: TokenSupport::default(),
            process_id,
        })
    }

    /// Returns what this instance last listed. The catalog may have another instance's listing.
    pub fn listing(&self) -> Option<Arc<Listing>> {
        self.listing.load_full()
    }

    /// Subscribes to the notifications that are about no call, such as a log line while idle.
    pub fn unprompted_notifications(&self) -> tokio::sync::broadcast::Receiver<(String, Json)> {
        self.inbox.unprompted.subscribe()
    }

    /// Asks a server with a session for log messages from `level` up.
    ///
    /// Others may share the session, so the level is only ever lowered. Each client's own level
    /// is applied on the way out.
    pub async fn lower_log_level(&self, level: &str) {
        let severity = wire::LOG_LEVELS.iter().position(|known| *known == level);
        if let Some(severity) = severity
            && !self.is_stateless()
            && self.log_severity.fetch_min(severity, Ordering::Relaxed) > severity
        {
            let request = self.request(Method::SetLogLevel, object! { "level": level });
            let _ = tokio::time::timeout(Duration::from_secs(1), request).await;
        }
    }

    pub fn is_open(&self) -> bool {
        !self.close_reason.initialized()
    }

    pub async fn ended(&self) {
        self.close_reason.wait().await;
    }

    /// Marks the connection as over. The first reason given stands.
    pub fn end(&self, reason: CloseReason) {
        let _ = self.close_reason.set(reason);
    }

    pub fn is_stateless(&self) -> bool {
        self.revision
            .get()
            .is_some_and(|revision| revision.is_stateless())
    }

    /// Sends a request of the router's own, with no deadline.
    ///
    /// Dropping the future cancels the request, unless it is part of the handshake.
    pub async fn request(&self, method: Method, mut params: Json) -> Result<Payload, CallError> {
        if self.is_stateless() || method == Method::Discover {
            self.add_stateless_meta(&mut params, None);
        }
        let (handle, mut outstanding) = self.send(method.as_str(), params, false).await?;
        if self.revision.get().is_none() {
            outstanding.settle();
        }
        let reply = handle.rx.await;
        outstanding.settle();
        self.interpret(method.as_str(), reply).await
    }

    pub async fn notify(&self, notification: Notification) -> Result<(), CallError> {
        let method = notification.as_str();
        match self
            .peer
            .send_notification(CustomNotification::new(method, None).into())
            .await
        {
            Ok(()) => Ok(()),
            Err(error) => Err(self.explain(error).await),
        }
    }

    /// Adds what a stateless server is told with each request in place of a handshake.
    pub fn add_stateless_meta(&self, params: &mut Json, caller: Option<&dyn Caller>) {
        let Value::Object(fields) = params.entry("_meta").or_insert_with(|| json!({})) else {
            return;
        };
        fields.insert(meta::VERSION.into(), Revision::STATELESS.as_str().into());
        fields.insert(meta::CLIENT_INFO.into(), wire::implementation());
        fields.insert(
            meta::CLIENT_CAPABILITIES.into(),
            self.capabilities(caller).into(),
        );
        if let Some(level) = caller.and_then(Caller::log_level) {
            fields.insert(meta::LOG_LEVEL.into(), level.into());
        }
    }

    /// Returns the capabilities to declare: the caller's, or the instance's where there is none.
    pub fn capabilities(&self, caller: Option<&dyn Caller>) -> Json {
        let features = match caller {
            Some(caller) => ClientFeatures::of(caller.capabilities()),
            None => self.inbox.client_features,
        };
        let mut capabilities = features.capabilities();
        if caller.is_some_and(Caller::accepts_tasks) {
            capabilities.entry("extensions").or_insert(Value::Null)[extension::TASKS] = json!({});
        }
        if self.inbox.has_roots() {
            capabilities.insert("roots".into(), json!({}));
        }
        capabilities
    }

    /// Queues a request. It is cancelled if the second value is dropped before it is settled.
    pub async fn send(
        &self,
        method: &str,
        params: Json,
        wants_progress: bool,
    ) -> Result<(RequestHandle<RoleClient>, Outstanding<'_>), CallError> {
        let mut request = CustomRequest::new(method, Some(params.into()));
        let departure = Arc::<Departure>::default();
        request.extensions.insert(Arc::clone(&departure));
        if wants_progress {
            request.extensions.insert(WantsProgress);
        }
        let request = ClientRequest::CustomRequest(request);
        match self
            .peer
            .send_request_with_option(request, PeerRequestOptions::no_options())
            .await
        {
            Ok(handle) => {
                let outstanding = Outstanding {
                    connection: self,
                    id: Some(handle.id.clone()),
                    departure,
                    pending: None,
                    has_timed_out: false,
                };
                Ok((handle, outstanding))
            }
            Err(_) => Err(CallError::NotSent(self.close_cause().await)),
        }
    }

    /// Reads the reply to a request. A large one takes the rest of the task off the shared thread.
    pub async fn interpret(
        &self,
        method: &str,
        reply: Result<Result<ServerResult, ServiceError>, oneshot::error::RecvError>,
    ) -> Result<Payload, CallError> {
        let json = match reply.unwrap_or(Err(ServiceError::TransportClosed)) {
            Ok(result) => adapter::result_text(result),
            Err(error) => return Err(self.explain(error).await),
        };
        offload::if_large(json.len()).await;
        if let Some(result) = Payload::parse(&json) {
            return Ok(result);
        }
        if method == Method::CallTool.as_str() {
            // The tool has run, and this is all that it said.
            let said = serde_json::from_str(&json).unwrap_or_else(|_| wire::compact(&json));
            return Ok(wire::text_result(said).into());
        }
        // PHP writes an empty object as an empty list, and others write null.
        if ["null", "[]"].contains(&&*wire::compact(&json)) {
            return Ok(Payload::default());
        }
        let reason = "the server's result is not an object";
        Err(CallError::Rpc(rpc_error(ErrorCode::INTERNAL_ERROR, reason)))
    }

    /// Works out whether a failed request can have been acted on, and ends a broken connection.
    async fn explain(&self, error: ServiceError) -> CallError {
        let failure = match error {
            ServiceError::McpError(error) => {
                let data_size = error.data.as_ref().map_or(0, offload::size_of_value);
                offload::if_large(error.message.len() + data_size).await;
                return CallError::Rpc(error);
            }
            ServiceError::TransportSend(failure) => failure,
            _ => return CallError::Lost(self.close_cause().await),
        };
        let Some(http) = failure.error.downcast_ref::<HttpError>() else {
            let reason = self.close_cause().await;
            self.end(CloseReason::Failed(reason.clone()));
            return CallError::NotSent(reason);
        };
        let reason = http.to_string();
        let (ending, error) = match http {
            HttpError::Refused { .. } => {
                return CallError::Rpc(rpc_error(ErrorCode::INTERNAL_ERROR, reason));
            }
            HttpError::SessionExpired => (CloseReason::Expired, CallError::NotSent(reason)),
            HttpError::NeedsAuth => (CloseReason::NeedsAuth, CallError::NeedsAuth),
            HttpError::NotSent(_) => (
                CloseReason::Failed(reason.clone()),
                CallError::NotSent(reason),
            ),
            HttpError::Interrupted(_) => {
                (CloseReason::Failed(reason.clone()), CallError::Lost(reason))
            }
        };
        // During the handshake a failed probe is not the end.
        if self.revision.get().is_some() {
            self.end(ending);
        }
        error
    }

    /// Says why the connection closed, waiting a moment for the server's exit status and stderr.
    async fn close_cause(&self) -> String {
        match tokio::time::timeout(CLOSE_CAUSE_WAIT, self.close_reason.wait()).await {
            Ok(CloseReason::Failed(reason)) => reason.clone(),
            Ok(CloseReason::Closed) => "the router stopped it".to_owned(),
            _ => "the connection closed".to_owned(),
        }
    }
}

/// Tells the server when a request is given up, however that happens.
pub struct Outstanding<'a> {
    connection: &'a Connection,
    /// `None` once there is nothing to cancel.
    id: Option<RequestId>,
    departure: Arc<Departure>,
    pending: Option<Arc<OpenCall>>,
    pub has_timed_out: bool,
}

impl Outstanding<'_> {
    /// Lists the request among the calls that the server may say something about.
    pub fn register(&mut self, pending: Arc<OpenCall>) {
        let all = &self.connection.inbox.pending;
        all.send_modify(|all| all.push(Arc::clone(&pending)));
        self.pending = Some(pending);
    }

    /// Notes that there is nothing to cancel.
    pub fn settle(&mut self) {
        self.id = None;
    }
}

impl Drop for Outstanding<'_> {
    fn drop(&mut self) {
        let inbox = &self.connection.inbox;
        let may_be_running = self.id.is_some() && self.departure.give_up();
        if let Some(pending) = &self.pending {
            inbox
                .pending
                .send_modify(|all| all.retain(|other| !Arc::ptr_eq(other, pending)));
            if self.id.is_some() {
                let liveness = &inbox.liveness;
                liveness.note_given_up(pending.sent, self.has_timed_out);
            }
            if may_be_running {
                inbox.note_abandoned(pending.caller.id());
            }
        }
        // At shutdown this may be dropped outside the runtime.
        if may_be_running
            && let Some(id) = self.id.take()
            && tokio::runtime::Handle::try_current().is_ok()
        {
            let peer = self.connection.peer.clone();
            let notice =
                CancelledNotification::new(CancelledNotificationParam::new(Some(id), None));
            tasks::spawn("cancellation", async move {
                peer.send_notification(notice.into()).await
            });
        }
    }
}
