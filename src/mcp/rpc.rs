//! The JSON-RPC session of one client, for the socket and for HTTP alike.
//!
//! It runs each request in a task of its own, cancels requests when told to, and hands the
//! client's answers to those who asked. It knows nothing of what a request means.

use std::collections::HashMap;
use std::sync::Arc;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use rmcp::model::{ErrorCode, RequestId};
use serde::Deserialize;

use tokio_util::sync::CancellationToken;

use super::outbox::Outbox;
use super::request::Request;
use crate::base::active::ActiveCount;
use crate::base::{limits, offload, tasks};
use crate::wire::{Encoded, Message, Notification, Payload, RpcError, rpc_error};

/// Answers a client's requests, and takes its notifications.
pub trait Responder: Send + Sync {
    /// Answers a request. `outbox` takes what is said on the way. Dropping the future cancels it.
    fn answer(
        self: Arc<Self>,
        request: Request,
        outbox: &Outbox,
    ) -> BoxFuture<'_, Result<Payload, RpcError>>;

    fn notified(&self, method: String, params: Payload);
}

pub struct RpcSession {
    /// Cancelling it cancels every request.
    pub ended: CancellationToken,
    /// Counts the requests that are running.
    pub requests: ActiveCount,
    responder: Arc<dyn Responder>,
    in_flight: Arc<Mutex<HashMap<RequestId, CancellationToken>>>,
}

impl RpcSession {
    pub fn new(responder: Arc<dyn Responder>) -> Self {
        Self {
            ended: CancellationToken::new(),
            requests: ActiveCount::default(),
            responder,
            in_flight: Arc::default(),
        }
    }

    /// Acts on one message from the client. The reply to a request goes to `outbox`.
    pub fn receive(&self, message: Message, outbox: &Outbox) {
        match message {
            Message::Request { id, method, params } => {
                self.start(Request::new(id, method, params), outbox.clone());
            }
            Message::Notification { method, params } => match method.parse() {
                Ok(Notification::Cancelled) => self.cancel(&params),
                _ => self.responder.notified(method, params),
            },
            Message::Response { id, result } => outbox.questions.answer(&id, Ok(result)),
            Message::Error {
                id: Some(id),
                error,
            } => outbox.questions.answer(&id, Err(error)),
            Message::Error { id: None, .. } => {}
        }
    }

    /// Starts answering a request, and returns the token that cancels it.
    ///
    /// A cancelled request gets no reply. One whose handler panics gets an error.
    pub fn start(&self, request: Request, outbox: Outbox) -> CancellationToken {
        let id = request.id.clone();
        let cancelled = self.ended.child_token();
        self.in_flight.lock().insert(id.clone(), cancelled.clone());
        let in_flight = Arc::clone(&self.in_flight);
        let responder = Arc::clone(&self.responder);
        let running = self.requests.enter();
        let is_over_limit = self.requests.count() > limits::REQUESTS_PER_WINDOW;
        let token = cancelled.clone();
        tasks::spawn("request", async move {
            let replying = async {
                let outcome = if is_over_limit {
                    Err(too_many_requests())
                } else {
                    answer(responder, request, &outbox).await
                };
                let reply = Encoded::reply(&id, &outcome);
                drop(outcome);
                outbox.send(reply).await;
            };
            cancelled.run_until_cancelled(replying).await;
            // The client may have used the id again since it cancelled this request.
            let mut in_flight = in_flight.lock();
            if in_flight.get(&id) == Some(&cancelled) {
                in_flight.remove(&id);
            }
            drop(running);
        });
        token
    }

    fn cancel(&self, params: &Payload) {
        if let Some(id) = params
            .get("requestId")
            .and_then(|id| RequestId::deserialize(&*id).ok())
            && let Some(request) = self.in_flight.lock().remove(&id)
        {
            request.cancel();
        }
    }
}

async fn answer(
    responder: Arc<dyn Responder>,
    request: Request,
    outbox: &Outbox,
) -> Result<Payload, RpcError> {
    let size = request.params.size() + offload::size_of_object(&request.meta);
    offload::if_large(size).await;
    let outcome = tasks::watch("request", responder.answer(request, outbox)).await;
    outcome.map_err(|panicked| rpc_error(ErrorCode::INTERNAL_ERROR, panicked.to_string()))?
}

fn too_many_requests() -> RpcError {
    let limit = limits::REQUESTS_PER_WINDOW;
    let reason = format!("this window has {limit} requests in flight, which is the limit");
    rpc_error(ErrorCode::INTERNAL_ERROR, reason)
}
