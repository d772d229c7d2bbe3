//! What a server sends unasked, and whom it is for.
//!
//! Progress goes by its token. A question goes to the client whose call it must be about, and is
//! refused if that could be more than one client. Only what is about no call at all goes to every
//! session that has the server in direct mode.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use rmcp::model::{
    ClientConfig, ClientResult, CustomResult, ErrorCode, ProgressToken, RequestId,
    ServerNotification, ServerRequest,
};
use rmcp::service::{InboundStreamOrigin, NotificationContext, RequestContext};
use rmcp::{RoleClient, Service};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{Notify, Semaphore, broadcast, watch};
use tokio::time::Instant;

use super::caller::Caller;
use super::health::Liveness;
use super::subscriptions::Subscriptions;
use crate::base::{Json, SessionId, limits, object, offload};
use crate::launch::Launch;
use crate::secrets::scrub_json;
use crate::wire::{self, ClientFeatures, ClientMethod, Notification, RpcError, rpc_error};

/// A server may go on with a cancelled call, so for this long a question could be about that one.
const ABANDONED_FOR: Duration = Duration::from_secs(10);

/// A session that falls further behind than this loses the oldest unprompted notifications.
const UNPROMPTED_BACKLOG: usize = 32;

/// A call that the server has not answered yet.
pub struct OpenCall {
    pub caller: Arc<dyn Caller>,
    pub id: RequestId,
    pub token: ProgressToken,
    pub sent: Instant,
    /// Woken by progress and by answers, which restart the call's clock.
    pub alive: Notify,
    /// While the client is being asked, the call's clock does not run out.
    pub open_questions: AtomicUsize,
}

pub struct Inbox {
    roots: Option<Arc<[Value]>>,
    /// What the server is told that its client can do, where there is no caller.
    pub client_features: ClientFeatures,
    /// Notifications that are about no call, for sessions in direct mode: each method and params.
    pub unprompted: broadcast::Sender<(String, Json)>,
    pub pending: watch::Sender<Vec<Arc<OpenCall>>>,
    abandoned: Mutex<HashMap<SessionId, Instant>>,
    /// One permit for each question that may still be put to a client.
    question_slots: Semaphore,
    pub subscriptions: Subscriptions,
    pub liveness: Liveness,
    pub lists_changed: Notify,
}

impl Inbox {
    pub fn new(launch: &Launch) -> Arc<Self> {
        Arc::new(Self {
            roots: launch.roots.clone(),
            client_features: launch.client_features,
            unprompted: broadcast::Sender::new(UNPROMPTED_BACKLOG),
            pending: watch::Sender::default(),
            abandoned: Mutex::default(),
            question_slots: Semaphore::new(limits::QUESTIONS_PER_SERVER),
            subscriptions: Subscriptions::default(),
            liveness: Liveness::default(),
            lists_changed: Notify::new(),
        })
    }

    pub fn has_roots(&self) -> bool {
        self.roots.is_some()
    }

    pub fn roots(&self) -> Value {
        json!({ "roots": self.roots.as_deref().unwrap_or_default() })
    }

    /// Waits until the server has answered every call, or they have been given up.
    pub async fn no_calls_pending(&self) {
        let _ = self.pending.subscribe().wait_for(Vec::is_empty).await;
    }

    /// Notes that a client has given up a call, which the server may still be working on.
    pub fn note_abandoned(&self, client: SessionId) {
        let mut abandoned = self.abandoned.lock();
        abandoned.retain(|_, at| at.elapsed() < ABANDONED_FOR);
        abandoned.insert(client, Instant::now());
    }

    /// Returns the calls that a message may be about, provided that they are all one client's.
    fn addressees(&self, origin: Option<&InboundStreamOrigin>) -> Vec<Arc<OpenCall>> {
        let pending = self.pending.borrow();
        if let Some(InboundStreamOrigin::OutboundRequest(id)) = origin {
            return pending
                .iter()
                .filter(|call| call.id == *id)
                .cloned()
                .collect();
        }
        let abandoned = self.abandoned.lock();
        let recent = abandoned
            .iter()
            .filter(|(_, at)| at.elapsed() < ABANDONED_FOR)
            .map(|(client, _)| *client);
        let mut clients = pending.iter().map(|call| call.caller.id()).chain(recent);
        let first = clients.next();
        if clients.all(|client| Some(client) == first) {
            pending.clone()
        } else {
            Vec::new()
        }
    }

    async fn relay_question(
        &self,
        method: String,
        params: Value,
        origin: Option<&InboundStreamOrigin>,
    ) -> Result<Value, RpcError> {
        let Ok(_slot) = self.question_slots.try_acquire() else {
            let limit = limits::QUESTIONS_PER_SERVER;
            let reason = format!("{limit} questions are open, which is the router's limit");
            return Err(rpc_error(ErrorCode::INTERNAL_ERROR, reason));
        };
        offload::if_large(offload::size_of_value(&params)).await;
        let calls = self.addressees(origin);
        let Some(call) = calls.last() else {
            return Err(rpc_error(
                ErrorCode::INVALID_REQUEST,
                "the router cannot tell which window this request is for",
            ));
        };
        if call.caller.missing_capability(&method, &params).is_some() {
            return Err(rpc_error(
                ErrorCode::METHOD_NOT_FOUND,
                format!("the calling client does not support {method}"),
            ));
        }
        let _paused = Paused::all(&calls);
        let question = object! { "question": { "method": method, "params": params } };
        let mut pending = self.pending.subscribe();
        let all_ended = pending.wait_for(|now| {
            !now.iter()
                .any(|it| calls.iter().any(|call| Arc::ptr_eq(it, call)))
        });
        let failure = |reason| rpc_error(ErrorCode::INTERNAL_ERROR, reason);
        tokio::select! {
            answers = call.caller.ask(question) => {
                answers?.remove("question").ok_or_else(|| failure("no answer"))
            }
            _ = async { all_ended.await.is_ok() } => Err(failure("the call has ended")),
        }
    }

    /// Passes a notification to those whom it concerns.
    fn deliver(&self, method: &str, params: Json, origin: Option<&InboundStreamOrigin>) {
        match method.parse() {
            Ok(Notification::Progress) => self.deliver_progress(params),
            Ok(notification @ (Notification::Log | Notification::ElicitationComplete)) => {
                if let Some(call) = self.addressees(origin).last() {
                    call.caller.notify(notification, scrubbed(params));
                } else if notification == Notification::Log && self.pending.borrow().is_empty() {
                    let _ = self.unprompted.send((method.to_owned(), scrubbed(params)));
                }
            }
            Ok(Notification::ResourceUpdated) => self.subscriptions.deliver(&params),
            Ok(
                Notification::ToolsChanged
                | Notification::PromptsChanged
                | Notification::ResourcesChanged,
            ) => self.lists_changed.notify_one(),
            Ok(
                Notification::Initialized
                | Notification::Cancelled
                | Notification::RootsChanged
                | Notification::SubscriptionAcknowledged,
            ) => {}
            Err(_) => {
                let _ = self.unprompted.send((method.to_owned(), scrubbed(params)));
            }
        }
    }

    fn deliver_progress(&self, params: Json) {
        let token = params
            .get("progressToken")
            .and_then(|token| ProgressToken::deserialize(token).ok());
        let pending = self.pending.borrow();
        if let Some(call) = pending
            .iter()
            .find(|call| Some(&call.token) == token.as_ref())
        {
            self.liveness.note_sign_of_life();
            call.alive.notify_one();
            call.caller.notify(Notification::Progress, scrubbed(params));
        }
    }
}

fn scrubbed(mut params: Json) -> Json {
    params.values_mut().for_each(scrub_json);
    params
}

/// Stops the clocks of calls while their client is being asked something.
struct Paused<'a>(&'a [Arc<OpenCall>]);

impl<'a> Paused<'a> {
    fn all(calls: &'a [Arc<OpenCall>]) -> Self {
        for call in calls {
            call.open_questions.fetch_add(1, Ordering::Relaxed);
        }
        Self(calls)
    }
}

impl Drop for Paused<'_> {
    fn drop(&mut self) {
        for call in self.0 {
            call.open_questions.fetch_sub(1, Ordering::Relaxed);
            call.alive.notify_one();
        }
    }
}

/// The router as rmcp's client.
pub struct Client(pub Arc<Inbox>);

impl Service<RoleClient> for Client {
    async fn handle_request(
        &self,
        request: ServerRequest,
        context: RequestContext<RoleClient>,
    ) -> Result<ClientResult, RpcError> {
        let ServerRequest::CustomRequest(request) = request else {
            return Err(wire::unknown_method(request.method()));
        };
        let answer = match request.method.parse() {
            Ok(ClientMethod::Ping) => json!({}),
            Ok(ClientMethod::ListRoots) => self.0.roots(),
            Ok(ClientMethod::Elicit | ClientMethod::Sample) => {
                let inbox = Arc::clone(&self.0);
                let origin = context.extensions.get().cloned();
                let params = request.params.unwrap_or_default();
                let relayed = offload::movable(async move {
                    inbox
                        .relay_question(request.method, params, origin.as_ref())
                        .await
                });
                context
                    .ct
                    .run_until_cancelled(relayed)
                    .await
                    .ok_or_else(|| rpc_error(ErrorCode::INTERNAL_ERROR, "cancelled"))??
            }
            Err(_) => return Err(wire::unknown_method(&request.method)),
        };
        Ok(ClientResult::CustomResult(CustomResult(answer)))
    }

    async fn handle_notification(
        &self,
        notification: ServerNotification,
        context: NotificationContext<RoleClient>,
    ) -> Result<(), RpcError> {
        if let ServerNotification::CustomNotification(notification) = notification {
            self.0.deliver(
                &notification.method,
                wire::into_object(notification.params),
                context.extensions.get(),
            );
        }
        Ok(())
    }

    fn get_info(&self) -> ClientConfig {
        ClientConfig::default()
    }
}
