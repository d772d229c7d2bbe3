//! The conversations behind `/mcp`, and the event streams that lead back to their clients.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use rmcp::model::{ErrorCode, RequestId};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use crate::base::presence::Presence;
use crate::base::{Json, current_env, limits, unguessable};
use crate::mcp::{Conversation, Outlet};
use crate::router::{Arrival, Failure, Router, Window, WindowKind};
use crate::wire::{RpcError, rpc_error};

const STREAM_BUFFER: usize = 32;

/// The router's requests that a client has not answered yet.
#[derive(Default)]
struct Asked {
    last_id: AtomicI64,
    waiting: Mutex<HashMap<RequestId, oneshot::Sender<Result<Value, RpcError>>>>,
}

/// The sending end of one event stream.
pub struct Stream {
    pub messages: mpsc::Sender<Value>,
    asked: Arc<Asked>,
}

struct Unanswered<'a>(&'a Stream, RequestId);

impl Drop for Unanswered<'_> {
    fn drop(&mut self) {
        if self.0.asked.waiting.lock().remove(&self.1).is_some() {
            let _ = self.0.messages.try_send(
                json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": self.1 } }),
            );
        }
    }
}

impl Outlet for Stream {
    fn notify<'a>(&'a self, method: &'a str, params: Json) -> BoxFuture<'a, ()> {
        self.messages
            .send(json!({ "jsonrpc": "2.0", "method": method, "params": params }))
            .map(drop)
            .boxed()
    }

    fn request<'a>(
        &'a self,
        method: &'a str,
        params: Value,
    ) -> BoxFuture<'a, Result<Value, RpcError>> {
        async move {
            let gone = || rpc_error(ErrorCode::INTERNAL_ERROR, "the client has gone");
            let (id, (reply, answer)) =
                (RequestId::Number(self.asked.last_id.fetch_add(1, Ordering::Relaxed) + 1), oneshot::channel());
            self.asked.waiting.lock().insert(id.clone(), reply);
            let unanswered = Unanswered(self, id);
            self.messages
                .send(json!({ "jsonrpc": "2.0", "id": unanswered.1, "method": method, "params": params }))
                .await
                .map_err(|_| gone())?;
            answer.await.map_err(|_| gone())?
        }
        .boxed()
    }
}

pub struct Session {
    pub conversation: Arc<Conversation>,
    /// What belongs to no request waits here for the client's GET.
    pub standing: Arc<tokio::sync::Mutex<mpsc::Receiver<Value>>>,
    /// Ends the current GET, which a newer one replaces.
    pub listener: Mutex<CancellationToken>,
    pub in_flight: Mutex<HashMap<RequestId, CancellationToken>>,
    pub requests: Presence,
    pub ended: CancellationToken,
    asked: Arc<Asked>,
}

impl Session {
    fn new(router: &Arc<Router>, window: Arc<Window>) -> Arc<Self> {
        let (asked, (messages, standing)) = (Arc::<Asked>::default(), mpsc::channel(STREAM_BUFFER));
        Arc::new(Self {
            conversation: Conversation::new(
                Arc::clone(router),
                window,
                Arc::new(Stream {
                    messages,
                    asked: Arc::clone(&asked),
                }),
            ),
            standing: Arc::new(standing.into()),
            listener: Mutex::default(),
            in_flight: Mutex::default(),
            requests: Presence::default(),
            ended: CancellationToken::new(),
            asked,
        })
    }

    pub fn new_stream(&self) -> (Stream, mpsc::Receiver<Value>) {
        let (messages, receiver) = mpsc::channel(STREAM_BUFFER);
        (
            Stream {
                messages,
                asked: Arc::clone(&self.asked),
            },
            receiver,
        )
    }

    pub fn take_answer(&self, id: &RequestId, answer: Result<Value, RpcError>) {
        self.asked
            .waiting
            .lock()
            .remove(id)
            .map(|waiter| waiter.send(answer));
    }
}

pub struct Sessions {
    router: Arc<Router>,
    by_id: Arc<Mutex<HashMap<String, Arc<Session>>>>,
    /// The one conversation of all stateless callers.
    stateless: Mutex<Arc<Session>>,
}

impl Sessions {
    pub fn new(router: &Arc<Router>) -> Self {
        Self {
            router: Arc::clone(router),
            by_id: Arc::default(),
            stateless: Mutex::new(Session::new(router, Arc::clone(&router.own_window))),
        }
    }

    pub fn stateless(&self) -> Arc<Session> {
        Arc::clone(&self.stateless.lock())
    }

    pub fn get(&self, id: &str) -> Option<Arc<Session>> {
        self.by_id
            .lock()
            .get(id)
            .filter(|session| !session.ended.is_cancelled())
            .cloned()
    }

    /// It lasts until it is ended or has long been unused, and keeps the daemon's `clients` company until then.
    pub fn open(&self, clients: &Presence) -> Result<(String, Arc<Session>), Failure> {
        let window = self.router.open_window(Arrival {
            kind: WindowKind::Session,
            env: current_env(),
            directory: None,
            only: None,
        })?;
        let (id, session) = (unguessable(), Session::new(&self.router, window));
        self.by_id.lock().insert(id.clone(), Arc::clone(&session));
        let (all, key, this, visit) = (
            Arc::clone(&self.by_id),
            id.clone(),
            Arc::clone(&session),
            clients.enter(),
        );
        tokio::spawn(async move {
            this.ended
                .run_until_cancelled(this.requests.deserted_for(limits::HTTP_SESSION_IDLE_TIME))
                .await;
            this.ended.cancel();
            all.lock().remove(&key);
            this.conversation.end();
            drop(visit);
        });
        Ok((id, session))
    }

    pub fn end_all(&self) {
        self.by_id
            .lock()
            .values()
            .for_each(|session| session.ended.cancel());
        let fresh = Session::new(&self.router, Arc::clone(&self.router.own_window));
        let stateless = std::mem::replace(&mut *self.stateless.lock(), fresh);
        stateless.ended.cancel();
        stateless.conversation.end();
    }
}
