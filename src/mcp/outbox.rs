//! The way back to a client: a bounded queue of messages, which its transport writes out.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering};
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use rmcp::model::{ErrorCode, RequestId};
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};

use crate::base::{Json, limits, object, offload};
use crate::downstream::Pace;
use crate::wire::{self, Encoded, Notification, RpcError, rpc_error};

/// How long a notification waits for room where others would be held up.
const BRIEF_WAIT: Duration = Duration::from_millis(250);

type Answer = Result<Box<RawValue>, RpcError>;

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

/// A queued message, and its share of the queue's bytes.
type Queued = (Encoded, Option<OwnedSemaphorePermit>);

/// Sends messages to a client. A socket has one; over HTTP each event stream has its own.
#[derive(Clone)]
pub struct Outbox {
    messages: mpsc::Sender<Queued>,
    /// One permit for each byte that may still be queued.
    room: Arc<Semaphore>,
    pub(super) questions: Arc<OpenQuestions>,
    /// How many notifications in a row have been dropped.
    dropped: Arc<AtomicUsize>,
}

/// The end of an [`Outbox`] that its transport reads.
pub struct Queue(mpsc::Receiver<Queued>);

impl Queue {
    /// Waits for the next message. `None` once no outbox is left. Safe to cancel.
    pub async fn next(&mut self) -> Option<Encoded> {
        self.0.recv().await.map(|(message, _room)| message)
    }
}

impl Outbox {
    /// Makes the first outbox of a session, for `capacity` messages.
    pub fn new(capacity: usize) -> (Self, Queue) {
        Self::with_questions(capacity, Arc::default())
    }

    /// Makes another outbox to the same client, with a queue of its own.
    pub fn sibling(&self) -> (Self, Queue) {
        Self::with_questions(self.messages.max_capacity(), Arc::clone(&self.questions))
    }

    fn with_questions(capacity: usize, questions: Arc<OpenQuestions>) -> (Self, Queue) {
        let (messages, queue) = mpsc::channel(capacity);
        let outbox = Self {
            messages,
            room: Arc::new(Semaphore::new(limits::UNSENT_BYTES)),
            questions,
            dropped: Arc::default(),
        };
        (outbox, Queue(queue))
    }

    /// Queues a message, waiting for room. It is dropped if the client has gone.
    pub async fn send(&self, message: Encoded) {
        let bytes = message.line.len().min(limits::UNSENT_BYTES) as u32;
        let room = Arc::clone(&self.room).acquire_many_owned(bytes).await;
        let _ = self.messages.send((message, room.ok())).await;
    }

    /// Waits until the queue has room, so that a transport can stop reading from a client that
    /// does not read.
    pub async fn has_room(&self) {
        let _ = self.room.acquire().await;
        let _ = self.messages.reserve().await;
    }

    /// Queues a notification. With a brief pace it is dropped if the client has stopped reading.
    pub(super) async fn notify(&self, method: &str, params: Json, pace: Pace) {
        let sending = self.send(Encoded::call(None, method, &params));
        if pace == Pace::Wait {
            return sending.await;
        }
        // A client that has not caught up since the last drop is not waited for again.
        let is_sent = match self.dropped.load(Ordering::Relaxed) {
            0 => tokio::time::timeout(BRIEF_WAIT, sending).await.is_ok(),
            _ => tokio::task::unconstrained(sending).now_or_never().is_some(),
        };
        if !is_sent && self.dropped.fetch_add(1, Ordering::Relaxed) == 0 {
            tracing::warn!(
                method,
                "a client is not reading, so notifications are dropped"
            );
        } else if is_sent && let count @ 1.. = self.dropped.swap(0, Ordering::Relaxed) {
            tracing::warn!(
                count,
                "a client reads again, after notifications were dropped"
            );
        }
    }

    /// Asks the client something, and waits for its answer. Dropping the future withdraws the
    /// question, so that the client can close its dialog.
    pub(super) async fn request(&self, method: &str, params: Json) -> Result<Value, RpcError> {
        let failure = |reason: String| rpc_error(ErrorCode::INTERNAL_ERROR, reason);
        let id = RequestId::Number(self.questions.last_id.fetch_add(1, Ordering::Relaxed) + 1);
        let (waiter, answer) = oneshot::channel();
        self.questions.waiting.lock().insert(id.clone(), waiter);
        let _withdrawal = Withdrawal {
            outbox: self,
            id: id.clone(),
        };
        offload::if_large(offload::size_of_object(&params)).await;
        self.send(Encoded::call(Some(&id), method, &params)).await;
        let answer = if self.messages.is_closed() {
            None
        } else {
            answer.await.ok()
        };
        let answer = answer.ok_or_else(|| failure("the client has gone".into()))??;
        offload::if_large(answer.get().len()).await;
        wire::parse_tree(answer.get()).map_err(|error| failure(error.to_string()))
    }
}

/// Cancels a question when it is dropped, unless the question has been answered.
struct Withdrawal<'a> {
    outbox: &'a Outbox,
    id: RequestId,
}

impl Drop for Withdrawal<'_> {
    fn drop(&mut self) {
        let was_open = self.outbox.questions.waiting.lock().remove(&self.id);
        if was_open.is_some() {
            let params = object! { "requestId": self.id };
            let notice = Encoded::call(None, Notification::Cancelled.as_str(), &params);
            let _ = self.outbox.messages.try_send((notice, None));
        }
    }
}
