//! The way back to a client: a bounded queue of messages, which its transport writes out.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use parking_lot::Mutex;
use rmcp::model::{ErrorCode, RequestId};
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

use crate::base::{Json, object};
use crate::wire::{Message, Notification, RpcError, rpc_error};

type Answer = Result<Value, RpcError>;

/// The router's requests that a client has not answered yet.
#[derive(Default)]
pub(super) struct OpenQuestions {
    last_id: AtomicI64,
    waiting: Mutex<HashMap<RequestId, oneshot::Sender<Answer>>>,
}

impl OpenQuestions {
    /// Hands an answer to whoever asked. One that nobody waits for is dropped.
    pub fn answer(&self, id: &RequestId, answer: Answer) {
        if let Some(waiter) = self.waiting.lock().remove(id) {
            let _ = waiter.send(answer);
        }
    }
}

/// Sends messages to a client. A socket has one; over HTTP each event stream has its own.
#[derive(Clone)]
pub struct Outbox {
    messages: mpsc::Sender<Message>,
    pub(super) questions: Arc<OpenQuestions>,
}

impl Outbox {
    /// Makes the first outbox of a session, and the queue that its transport reads.
    pub fn new(capacity: usize) -> (Self, mpsc::Receiver<Message>) {
        let (messages, queue) = mpsc::channel(capacity);
        (
            Self {
                messages,
                questions: Arc::default(),
            },
            queue,
        )
    }

    /// Makes another outbox to the same client, with a queue of its own.
    pub fn sibling(&self) -> (Self, mpsc::Receiver<Message>) {
        let (messages, queue) = mpsc::channel(self.messages.max_capacity());
        (
            Self {
                messages,
                questions: Arc::clone(&self.questions),
            },
            queue,
        )
    }

    /// Queues a message, waiting for room. It is dropped if the client has gone.
    pub async fn send(&self, message: Message) {
        let _ = self.messages.send(message).await;
    }

    /// Waits until the queue has room, so that a transport can stop reading from a client that
    /// does not read.
    pub async fn has_room(&self) {
        let _ = self.messages.reserve().await;
    }

    pub(super) async fn notify(&self, notification: Notification, params: Json) {
        self.send(Message::Notification {
            method: notification.to_string(),
            params,
        })
        .await;
    }

    /// Asks the client something, and waits for its answer. Dropping the future withdraws the
    /// question, so that the client can close its dialog.
    pub(super) async fn request(&self, method: &str, params: Json) -> Answer {
        let gone = || rpc_error(ErrorCode::INTERNAL_ERROR, "the client has gone");
        let id = RequestId::Number(self.questions.last_id.fetch_add(1, Ordering::Relaxed) + 1);
        let (waiter, answer) = oneshot::channel();
        self.questions.waiting.lock().insert(id.clone(), waiter);
        let _withdrawal = Withdrawal {
            outbox: self,
            id: id.clone(),
        };
        let request = Message::Request {
            id,
            method: method.to_owned(),
            params,
        };
        self.messages.send(request).await.map_err(|_| gone())?;
        answer.await.map_err(|_| gone())?
    }
}

/// Cancels a question when it is dropped, unless the question has been answered.
struct Withdrawal<'a> {
    outbox: &'a Outbox,
    id: RequestId,
}

impl Drop for Withdrawal<'_> {
    fn drop(&mut self) {
        if self
            .outbox
            .questions
            .waiting
            .lock()
            .remove(&self.id)
            .is_some()
        {
            let _ = self.outbox.messages.try_send(Message::Notification {
                method: Notification::Cancelled.to_string(),
                params: object! { "requestId": self.id },
            });
        }
    }
}
