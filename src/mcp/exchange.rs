//! Runs a stateless client's request, during which a server may have questions.
//!
//! Such a client cannot be sent a request. It gets `input_required`, and the running call is parked
//! until the client repeats its request with the answers, so that the tool runs only once.

use std::collections::HashMap;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::caller::{Questions, RequestCaller, call_ended};
use super::request::{Request, invalid_params};
use crate::base::tasks::{self, OwnedTask};
use crate::base::{limits, object, offload, unguessable};
use crate::downstream::Caller;
use crate::wire::{self, Method, Payload, RpcError};

type Reply = Result<Payload, RpcError>;

/// A request that is being worked on.
struct Running {
    work: BoxFuture<'static, Reply>,
    caller: Arc<RequestCaller>,
    questions: mpsc::Receiver<Questions>,
}

/// A request that waits for a stateless client to come back with answers.
struct Parked {
    /// The method and what it names, which the repeated request must match.
    subject: String,
    running: Running,
    questions: Questions,
    _expiry: OwnedTask,
}

/// Runs one client's exchanges, and keeps the parked ones by their `requestState`.
#[derive(Default)]
pub(super) struct Exchanges(Arc<Mutex<HashMap<String, Parked>>>);

impl Exchanges {
    /// Runs a request with `start`, or resumes the parked one that it continues.
    pub async fn run(
        &self,
        mut request: Request,
        mut caller: RequestCaller,
        start: impl FnOnce(Request, Arc<dyn Caller>) -> BoxFuture<'static, Reply>,
    ) -> Reply {
        let named = request
            .params
            .string("name")
            .or(request.params.string("uri"));
        let subject = format!("{} {}", request.method_name, named.unwrap_or_default());
        let state = request.params.take("requestState");
        // A task's questions are the server's own, and so are the answers to them.
        let answers = match request.method {
            Some(Method::UpdateTask) => None,
            _ => request.params.take("inputResponses"),
        };
        let mut running = if let Some(state) = state.as_ref().and_then(|it| it.as_str()) {
            let Parked {
                running, questions, ..
            } = self.unpark(state, &subject)?;
            let mut answers = wire::into_object(answers);
            answers.retain(|key, answer| questions.asked.contains_key(key) && answer.is_object());
            if answers.len() < questions.asked.len() {
                return Ok(self.park(subject, running, questions));
            }
            *running.caller.stream.lock() = caller.stream.into_inner();
            let _ = questions.answers.send(Ok(answers));
            running
        } else {
            let (sender, questions) = mpsc::channel(1);
            caller.questions = Some(sender);
            let caller = Arc::new(caller);
            Running {
                work: start(request, caller.clone()),
                caller,
                questions,
            }
        };
        tokio::select! {
            biased;
            reply = &mut running.work => reply,
            Some(questions) = running.questions.recv() => Ok(self.park(subject, running, questions)),
        }
    }

    /// Sets a running request aside, and returns the `input_required` result for its client.
    fn park(&self, subject: String, running: Running, questions: Questions) -> Payload {
        // Over HTTP, the response ends only when its outbox is gone.
        running.caller.stream.lock().take();
        let state = unguessable();
        let result = object! {
            "resultType": "input_required",
            "inputRequests": questions.asked,
            "requestState": state,
        };
        let all = Arc::downgrade(&self.0);
        let key = state.clone();
        let expiry = tasks::spawn_owned("parked call expiry", async move {
            tokio::time::sleep(limits::PARKED_CALL_TIME).await;
            if let Some(all) = all.upgrade() {
                all.lock().remove(&key);
            }
        });
        // In a task, so that its deadlines keep running.
        let task = tasks::spawn_owned("parked call", running.work);
        let work = async {
            let reply = tasks::join(task).await;
            // The reply may be large, and comes from another task.
            offload::leave_shared_thread().await;
            reply.unwrap_or_else(|_| Err(call_ended()))
        };
        let running = Running {
            work: work.boxed(),
            ..running
        };
        self.0.lock().insert(
            state,
            Parked {
                subject,
                running,
                questions,
                _expiry: expiry,
            },
        );
        result.into()
    }

    fn unpark(&self, state: &str, subject: &str) -> Result<Parked, RpcError> {
        let mut all = self.0.lock();
        if all
            .get(state)
            .is_some_and(|parked| parked.subject == subject)
            && let Some(parked) = all.remove(state)
        {
            return Ok(parked);
        }
        Err(invalid_params(
            "this requestState is unknown, used or expired",
        ))
    }
}
