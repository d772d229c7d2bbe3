//! Reads a server's messages in order: ends requests, passes on notifications, answers questions.

use std::collections::HashMap;
use std::sync::Arc;

use rmcp::model::{ErrorCode, RequestId};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::peer::Connection;
use crate::base::tasks::{self, OwnedTask};
use crate::base::{limits, offload};
use crate::downstream::transport::{Inbound, Input};
use crate::wire::{
    self, ClientMethod, Encoded, Message, Notification, Payload, RpcError, rpc_error,
};

/// Some servers echo an id as a string.
fn number_of(id: &RequestId) -> Option<i64> {
    match id {
        RequestId::Number(number) => Some(*number),
        RequestId::String(text) => text.parse().ok(),
    }
}

impl Connection {
    /// Reads until the server hangs up.
    pub async fn read(self: Arc<Self>, mut input: Input) {
        let mut questions = Questions::new();
        while let Some(Inbound { message, during }) = input.next().await {
            let during = during.as_ref().and_then(number_of);
            match message {
                Message::Response { id, result } => self.answer(number_of(&id), Ok(result)),
                Message::Error { id, error } => {
                    self.answer(id.as_ref().and_then(number_of), Err(error))
                }
                Message::Request { id, method, params } => {
                    questions.start(&self, id, method, params, during)
                }
                Message::Notification { method, params }
                    if method.parse() == Ok(Notification::Cancelled) =>
                {
                    questions.cancel(&params);
                }
                Message::Notification { method, params } => {
                    let inbox = Arc::clone(&self.inbox);
                    // A large one leaves the shared thread by itself, and this loop stays.
                    offload::movable(async move {
                        offload::if_large(params.size()).await;
                        inbox.deliver(&method, params.into_tree(), during).await;
                    })
                    .await;
                }
            }
        }
    }
}

/// The server's requests that are being answered. Dropping it withdraws them.
struct Questions {
    open: HashMap<RequestId, OwnedTask>,
    /// One permit for each that may still be put to a client.
    slots: Arc<Semaphore>,
    /// One permit for each that may still wait for an answer, or for the server to read that.
    unread: Arc<Semaphore>,
    has_dropped_some: bool,
}

impl Questions {
    fn new() -> Self {
        Self {
            open: HashMap::new(),
            slots: Arc::new(Semaphore::new(limits::QUESTIONS_PER_SERVER)),
            unread: Arc::new(Semaphore::new(limits::UNREAD_REPLIES)),
            has_dropped_some: false,
        }
    }

    fn start(
        &mut self,
        connection: &Arc<Connection>,
        id: RequestId,
        method: String,
        params: Payload,
        during: Option<i64>,
    ) {
        let Ok(unread) = Arc::clone(&self.unread).try_acquire_owned() else {
            if !std::mem::replace(&mut self.has_dropped_some, true) {
                let server = &connection.server;
                tracing::warn!(
                    server,
                    "it asks more than it reads; some replies are dropped"
                );
            }
            return;
        };
        if self.open.len() == self.open.capacity() {
            self.open.retain(|_, task| !task.is_finished());
        }
        let (connection, slots, key) =
            (Arc::clone(connection), Arc::clone(&self.slots), id.clone());
        let task = tasks::spawn_owned("server's request", async move {
            let answer = answer(&connection, &method, params, during, &slots).await;
            let _ = connection
                .send_unanswered("", Encoded::reply(&id, &answer))
                .await;
            drop(unread);
        });
        // A server that uses an id twice still gets both answers.
        if let Some(earlier) = self.open.insert(key, task) {
            drop(earlier.detach());
        }
    }

    fn cancel(&mut self, params: &Payload) {
        if let Some(id) = params
            .get("requestId")
            .and_then(|id| RequestId::deserialize(&*id).ok())
        {
            self.open.remove(&id);
        }
    }
}

async fn answer(
    connection: &Connection,
    method: &str,
    params: Payload,
    during: Option<i64>,
    slots: &Semaphore,
) -> Result<Value, RpcError> {
    let inbox = &connection.inbox;
    match method.parse() {
        Ok(ClientMethod::Ping) => return Ok(json!({})),
        Ok(ClientMethod::ListRoots) => return Ok(inbox.audience.roots()),
        Err(_) if !inbox.audience.introduction.is_verbatim => {
            return Err(wire::unknown_method(method));
        }
        Ok(ClientMethod::Elicit | ClientMethod::Sample) | Err(_) => {}
    }
    let Ok(_slot) = slots.try_acquire() else {
        let limit = limits::QUESTIONS_PER_SERVER;
        let reason = format!("{limit} questions are open, which is the router's limit");
        return Err(rpc_error(ErrorCode::INTERNAL_ERROR, reason));
    };
    offload::if_large(params.size()).await;
    inbox.ask(method, params.into_tree(), during).await
}
