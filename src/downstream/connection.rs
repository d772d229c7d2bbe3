//! Requests on one open session with a server: their deadlines, their cancellation, and what is
//! known when one fails.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use rmcp::model::{
    CancelledNotification, CancelledNotificationParam, ClientRequest, CustomNotification,
    CustomRequest, CustomResult, ErrorCode, RequestId, ServerResult,
};
use rmcp::service::{PeerRequestOptions, RequestHandle};
use rmcp::{Peer, RoleClient, ServiceError};
use serde_json::{Value, json};
use tokio::sync::{Notify, SetOnce, oneshot};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::adapter::WantsProgress;
use super::caller::Caller;
use super::inbox::{Inbox, Pending, ResourceSink, ResourceWatch};
use super::listing::Listing;
use super::progress::{ProgressFor, TokenSupport};
use super::remote::HttpError;
use crate::base::{Json, limits, object, tasks, text};
use crate::config::Timeouts;
use crate::wire::{
    self, ClientFeatures, ClientMethod, Method, Notification, Revision, RpcError, extension, meta,
    rpc_error,
};

/// How long a failed call waits to learn how its server died.
const CLOSE_CAUSE_WAIT: Duration = Duration::from_secs(1);

/// Which of a call's two time limits ran out. It prints as its key in the config.
#[derive(Debug, Clone, Copy, strum::Display)]
pub enum TimeLimit {
    /// The time without a reply or progress.
    #[strum(to_string = "callMs")]
    Silence,
    #[strum(to_string = "maxCallMs")]
    Total,
}

/// Why a request to a server got no result.
#[derive(Debug, Clone, thiserror::Error)]
pub enum CallError {
    /// The server answered, with an error.
    #[error("{}", .0.message)]
    Rpc(RpcError),
    /// The server provably did not act on the request.
    #[error("{0}")]
    NotSent(String),
    /// The server may have acted on the request.
    #[error("{0}")]
    Lost(String),
    #[error("no reply within {} ({limit})", text::duration(*.after))]
    Timeout { after: Duration, limit: TimeLimit },
    #[error("the server asks for a sign-in")]
    NeedsAuth,
}

/// Why a connection is over.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum CloseReason {
    /// The router closed it.
    Closed,
    /// The server forgot the session, which is no fault of its health.
    Expired,
    NeedsAuth,
    Failed(String),
}

/// A client's request on its way to a server.
pub struct Request<'a> {
    /// Follows the call through the log.
    pub id: u64,
    pub method: &'a str,
    pub params: &'a Json,
    pub caller: &'a Arc<dyn Caller>,
    pub timeouts: Timeouts,
}

impl Request<'_> {
    fn timeout(&self, limit: TimeLimit) -> CallError {
        let after = match limit {
            TimeLimit::Silence => self.timeouts.call,
            TimeLimit::Total => self.timeouts.max_call,
        };
        CallError::Timeout { after, limit }
    }
}

/// An open session with a server, shared by all calls to its instance.
pub struct Connection {
    pub(super) server: String,
    peer: Peer<RoleClient>,
    pub(super) inbox: Arc<Inbox>,
    pub(super) revision: OnceLock<Revision>,
    pub(super) listing: ArcSwapOption<Listing>,
    pub(super) close_reason: SetOnce<CloseReason>,
    /// Calls that were answered, which shows that the server works.
    pub(super) answered: AtomicU64,
    /// Woken by a timeout, which may mean that the server hangs.
    pub(super) timed_out: Notify,
    pub(super) process_id: Option<u32>,
    /// The lowest log level that the server has been asked for, as a position among the levels.
    log_severity: AtomicUsize,
    progress_tokens: TokenSupport,
}

impl Connection {
    pub(super) fn new(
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
            timed_out: Notify::new(),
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
    pub(super) fn end(&self, reason: CloseReason) {
        let _ = self.close_reason.set(reason);
    }

    pub(super) fn is_stateless(&self) -> bool {
        self.revision
            .get()
            .is_some_and(|revision| revision.is_stateless())
    }

    /// Sends a client's request, and any further rounds that the server needs input for.
    ///
    /// Dropping the future cancels the request.
    pub async fn call(&self, request: Request<'_>) -> Result<Json, CallError> {
        let deadline = Instant::now() + request.timeouts.max_call;
        let mut params = request.params.clone();
        for round in 0..limits::INPUT_ROUNDS {
            let wanted_by = request.caller.progress_for();
            let has_token = self.progress_tokens.should_send(wanted_by);
            let mut outcome = self.round(&request, params, has_token, deadline).await;
            match &outcome {
                Ok(_) if has_token => self.progress_tokens.note_result(),
                Err(CallError::Rpc(error))
                    if has_token
                        && wanted_by == ProgressFor::Router
                        && round == 0
                        && self.progress_tokens.note_error(error) =>
                {
                    let params = request.params.clone();
                    outcome = self.round(&request, params, false, deadline).await;
                }
                _ => {}
            }
            let mut result = match outcome {
                // An earlier round did reach the server.
                Err(CallError::NotSent(reason)) if round > 0 => {
                    return Err(CallError::Lost(reason));
                }
                outcome => outcome?,
            };
            if wire::is_task(&result)
                || result
                    .shift_remove("resultType")
                    .is_none_or(|kind| kind != "input_required")
            {
                remove_server_info(&mut result);
                return Ok(result);
            }
            params = request.params.clone();
            params.extend(result.remove_entry("requestState"));
            if let Some(Value::Object(questions)) = result.remove("inputRequests") {
                let answers = tokio::time::timeout_at(
                    deadline,
                    self.collect_answers(questions, request.caller.as_ref()),
                )
                .await;
                let answers = answers.map_err(|_| request.timeout(TimeLimit::Total))?;
                params.insert(
                    "inputResponses".into(),
                    answers.map_err(CallError::Rpc)?.into(),
                );
            }
        }
        let reason = format!(
            "the server still wanted input after {} rounds",
            limits::INPUT_ROUNDS
        );
        Err(CallError::Rpc(rpc_error(ErrorCode::INTERNAL_ERROR, reason)))
    }

    /// Answers a stateless server's questions: those about roots here, and the rest by the caller.
    async fn collect_answers(
        &self,
        questions: Json,
        caller: &dyn Caller,
    ) -> Result<Json, RpcError> {
        let (roots, for_client): (Json, Json) = questions
            .into_iter()
            .partition(|(_, it)| it["method"] == ClientMethod::ListRoots.as_str());
        if let Some(missing) = for_client.values().find_map(|it| {
            caller.missing_capability(it["method"].as_str().unwrap_or_default(), &it["params"])
        }) {
            let reason = format!("the server needs input that this client cannot give: {missing}");
            return Err(RpcError::new(
                ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY,
                reason,
                Some(json!({ "requiredCapabilities": missing })),
            ));
        }
        let mut answers = if for_client.is_empty() {
            Json::new()
        } else {
            caller.ask(for_client).await?
        };
        answers.extend(roots.into_iter().map(|(key, _)| (key, self.inbox.roots())));
        Ok(answers)
    }

    /// Sends the request once, and waits for its reply within both time limits.
    async fn round(
        &self,
        request: &Request<'_>,
        mut params: Json,
        wants_progress: bool,
        deadline: Instant,
    ) -> Result<Json, CallError> {
        if self.is_stateless() {
            self.add_stateless_meta(&mut params, Some(request.caller.as_ref()));
        }

        let mut handle = self.send(request.method, params, wants_progress).await?;
        let pending = Arc::new(Pending {
            caller: Arc::clone(request.caller),
            id: handle.id.clone(),
            token: handle.progress_token.clone(),
            alive: Notify::new(),
            open_questions: AtomicUsize::new(0),
        });
        self.inbox
            .pending
            .send_modify(|all| all.push(Arc::clone(&pending)));
        let mut outstanding = Outstanding {
            connection: self,
            id: Some(handle.id.clone()),
            pending: Some(&pending),
        };
        tracing::info!(request = request.id, server = self.server, downstream_id = %handle.id, "sent");

        let reply = loop {
            let quiet_until = Instant::now() + request.timeouts.call;
            tokio::select! {
                biased;
                reply = &mut handle.rx => break reply,
                () = tokio::time::sleep_until(quiet_until.min(deadline)) => {
                    let limit = if deadline <= quiet_until {
                        TimeLimit::Total
                    } else if pending.open_questions.load(Ordering::Relaxed) == 0 {
                        TimeLimit::Silence
                    } else {
                        continue;
                    };
                    self.timed_out.notify_one();
                    return Err(request.timeout(limit));
                }
                () = pending.alive.notified() => {}
            }
        };
        outstanding.id = None;
        if matches!(reply, Ok(Ok(_) | Err(ServiceError::McpError(_)))) {
            self.answered.fetch_add(1, Ordering::Relaxed);
        }
        self.interpret(request.method, reply).await
    }

    /// Sends a request of the router's own, with no deadline.
    ///
    /// Dropping the future cancels the request, unless it is part of the handshake.
    pub(super) async fn request(
        &self,
        method: Method,
        mut params: Json,
    ) -> Result<Json, CallError> {
        if self.is_stateless() || method == Method::Discover {
            self.add_stateless_meta(&mut params, None);
        }
        let handle = self.send(method.as_str(), params, false).await?;
        let mut outstanding = Outstanding {
            connection: self,
            id: self.revision.get().map(|_| handle.id),
            pending: None,
        };
        let reply = handle.rx.await;
        outstanding.id = None;
        self.interpret(method.as_str(), reply).await
    }

    pub(super) async fn notify(&self, notification: Notification) -> Result<(), CallError> {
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
    fn add_stateless_meta(&self, params: &mut Json, caller: Option<&dyn Caller>) {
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
    pub(super) fn capabilities(&self, caller: Option<&dyn Caller>) -> Json {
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

    async fn send(
        &self,
        method: &str,
        params: Json,
        wants_progress: bool,
    ) -> Result<RequestHandle<RoleClient>, CallError> {
        let mut request = CustomRequest::new(method, Some(params.into()));
        if wants_progress {
            request.extensions.insert(WantsProgress);
        }
        let request = ClientRequest::CustomRequest(request);
        match self
            .peer
            .send_request_with_option(request, PeerRequestOptions::no_options())
            .await
        {
            Ok(handle) => Ok(handle),
            Err(_) => Err(CallError::NotSent(self.close_cause().await)),
        }
    }

    async fn interpret(
        &self,
        method: &str,
        reply: Result<Result<ServerResult, ServiceError>, oneshot::error::RecvError>,
    ) -> Result<Json, CallError> {
        match reply.unwrap_or(Err(ServiceError::TransportClosed)) {
            Ok(ServerResult::CustomResult(CustomResult(Value::Object(result)))) => Ok(result),
            // The tool has run, and this is all that it said.
            Ok(ServerResult::CustomResult(CustomResult(odd)))
                if method == Method::CallTool.as_str() =>
            {
                Ok(wire::text_result(
                    odd.as_str().map_or_else(|| odd.to_string(), str::to_owned),
                ))
            }
            // PHP writes an empty object as an empty list, and others write null.
            Ok(ServerResult::CustomResult(CustomResult(odd)))
                if odd.is_null() || odd == json!([]) =>
            {
                Ok(Json::new())
            }
            Ok(_) => Err(CallError::Rpc(rpc_error(
                ErrorCode::INTERNAL_ERROR,
                "the server's result is not an object",
            ))),
            Err(error) => Err(self.explain(error).await),
        }
    }

    /// Works out whether a failed request can have been acted on, and ends a broken connection.
    async fn explain(&self, error: ServiceError) -> CallError {
        let failure = match error {
            ServiceError::McpError(error) => return CallError::Rpc(error),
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

    /// Passes updates of `uri` to `sink`. All followers of a resource share one subscription at
    /// the server.
    pub async fn follow(
        self: &Arc<Self>,
        uri: &str,
        sink: ResourceSink,
    ) -> Result<ResourceWatch, CallError> {
        let mut is_first = false;
        let unwanted = CancellationToken::new();
        let watch = self.inbox.follow(uri, sink, || {
            is_first = true;
            unwanted.clone().drop_guard()
        });
        if !is_first {
            return Ok(watch);
        }
        if !self.is_stateless() {
            self.request(Method::Subscribe, object! { "uri": uri })
                .await?;
        }
        let this = Arc::clone(self);
        let uri = uri.to_owned();
        tasks::spawn("subscription", async move {
            let subscription = async {
                if this.is_stateless() {
                    unwanted
                        .run_until_cancelled(this.listen(json!({ "resourceSubscriptions": [uri] })))
                        .await;
                } else {
                    unwanted.cancelled().await;
                    let _ = this
                        .request(Method::Unsubscribe, object! { "uri": uri })
                        .await;
                }
            };
            tokio::select! {
                () = subscription => {}
                () = this.ended() => {}
            }
        });
        Ok(watch)
    }

    /// Keeps a stateless server's notification stream open, unless it has none.
    pub(super) async fn listen(&self, filter: Value) {
        while self
            .request(Method::Listen, object! { "notifications": filter })
            .await
            .is_ok()
        {
            tokio::time::sleep(Duration::from_secs(5)).await;
        }
    }
}

/// Removes the name that a stateless server puts in each result. It describes this hop only.
fn remove_server_info(result: &mut Json) {
    if let Some(Value::Object(fields)) = result.get_mut("_meta")
        && fields.shift_remove(meta::SERVER_INFO).is_some()
        && fields.is_empty()
    {
        result.shift_remove("_meta");
    }
}

/// Tells the server when a request is given up, however that happens.
struct Outstanding<'a> {
    connection: &'a Connection,
    /// `None` once there is nothing to cancel.
    id: Option<RequestId>,
    pending: Option<&'a Arc<Pending>>,
}

impl Drop for Outstanding<'_> {
    fn drop(&mut self) {
        let inbox = &self.connection.inbox;
        if let Some(pending) = self.pending {
            inbox
                .pending
                .send_modify(|all| all.retain(|other| !Arc::ptr_eq(other, pending)));
            if self.id.is_some() {
                inbox.note_abandoned(pending.caller.id());
            }
        }
        // At shutdown this may be dropped outside the runtime.
        if let Some(id) = self.id.take()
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
