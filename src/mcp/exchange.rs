//! Passes on what a server says and asks while it works on a client's request.
//!
//! A stateless client cannot be sent a request. It gets `input_required`, and the running call is
//! parked until the client repeats its request with the answers, so that the tool runs only once.

use std::collections::HashMap;
use std::sync::Arc;

use futures::future::{BoxFuture, try_join_all};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use parking_lot::Mutex;
use rmcp::model::ErrorCode;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

use super::outbox::Outbox;
use super::request::{Request, invalid_params};
use super::translation;
use crate::base::tasks::{self, OwnedTask};
use crate::base::{Json, SessionId, limits, object, offload, unguessable};
use crate::downstream::{Caller, ProgressFor};
use crate::wire::{self, Method, Notification, Payload, RpcError, rpc_error, str_field};

type Reply = Result<Payload, RpcError>;
/// A client's answers, under the keys of the questions.
type Answers = Result<Json, RpcError>;

/// What a server may know of the client behind a request.
pub(super) struct CallerFacts {
    pub id: SessionId,
    pub capabilities: Arc<Value>,
    pub log_level: Option<String>,
    pub progress_for: ProgressFor,
    pub accepts_tasks: bool,
}

/// Requests for the client, by key, and where their answers go.
struct Questions {
    asked: Json,
    answers: oneshot::Sender<Answers>,
}

/// Something that a server sends before its reply.
enum Interim {
    Notification(Notification, Json),
    Questions(Questions),
}

/// The [`Caller`] of one exchange: queues what the server sends, for the exchange to pass on.
struct QueueingCaller {
    client: CallerFacts,
    interims: mpsc::Sender<Interim>,
}

fn call_ended() -> RpcError {
    rpc_error(ErrorCode::INTERNAL_ERROR, "the call has ended")
}

impl Caller for QueueingCaller {
    fn id(&self) -> SessionId {
        self.client.id
    }

    fn capabilities(&self) -> &Value {
        &self.client.capabilities
    }

    fn log_level(&self) -> Option<String> {
        self.client.log_level.clone()
    }

    fn progress_for(&self) -> ProgressFor {
        self.client.progress_for
    }

    fn accepts_tasks(&self) -> bool {
        self.client.accepts_tasks
    }

    fn notify(&self, notification: Notification, params: Json) {
        let level = str_field(&params, "level");
        if notification != Notification::Log
            || wire::is_log_wanted(level, self.client.log_level.as_deref())
        {
            let _ = self
                .interims
                .try_send(Interim::Notification(notification, params));
        }
    }

    fn ask(&self, asked: Json) -> BoxFuture<'_, Answers> {
        async move {
            let (answers, answered) = oneshot::channel();
            let questions = Interim::Questions(Questions { asked, answers });
            self.interims
                .send(questions)
                .await
                .map_err(|_| call_ended())?;
            answered.await.map_err(|_| call_ended())?
        }
        .boxed()
    }
}

/// A request that is being worked on.
struct Running {
    work: BoxFuture<'static, Reply>,
    interims: mpsc::Receiver<Interim>,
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
        client: CallerFacts,
        outbox: &Outbox,
        start: impl FnOnce(Request, Arc<dyn Caller>) -> BoxFuture<'static, Reply>,
    ) -> Reply {
        let is_stateless = request.is_stateless();
        let subject = if is_stateless {
            subject_of(&request)
        } else {
            String::new()
        };
        let progress_token = request.meta.remove("progressToken");
        let state = request.params.shift_remove("requestState");
        // A task's questions are the server's own, and so are the answers to them.
        let answers = match request.method {
            Some(Method::UpdateTask) => None,
            _ => request.params.shift_remove("inputResponses"),
        };

        let mut running = if let Some(state) = state.as_ref().and_then(Value::as_str) {
            let Parked {
                running, questions, ..
            } = self.unpark(state, &subject)?;
            let mut answers = wire::into_object(answers);
            answers.retain(|key, answer| questions.asked.contains_key(key) && answer.is_object());
            if answers.len() < questions.asked.len() {
                return Ok(self.park(subject, running, questions));
            }
            let _ = questions.answers.send(Ok(answers));
            running
        } else {
            let (sender, interims) = mpsc::channel(limits::UNSENT_MESSAGES);
            let caller = Arc::new(QueueingCaller {
                client,
                interims: sender,
            });
            Running {
                work: start(request, caller),
                interims,
            }
        };

        // Notifications go one at a time, to keep their order. The call goes on meanwhile, even
        // if the client is not reading.
        let notify =
            |notification, params| pass_on(outbox, notification, params, progress_token.as_ref());
        let mut notifying = FuturesUnordered::new();
        let mut asking = FuturesUnordered::new();
        let reply = loop {
            tokio::select! {
                biased;
                reply = &mut running.work => break reply,
                Some(()) = notifying.next() => {}
                Some(()) = asking.next() => {}
                Some(interim) = running.interims.recv(), if notifying.is_empty() => match interim {
                    Interim::Notification(kind, params) => notifying.push(notify(kind, params)),
                    Interim::Questions(questions) if is_stateless => {
                        return Ok(self.park(subject, running, questions));
                    }
                    Interim::Questions(questions) => asking.push(ask(outbox, questions)),
                },
            }
        };
        notifying.next().await;
        while let Ok(Interim::Notification(kind, params)) = running.interims.try_recv() {
            notify(kind, params).await;
        }
        reply
    }

    /// Sets a running request aside, and returns the `input_required` result for its client.
    fn park(&self, subject: String, running: Running, questions: Questions) -> Payload {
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
            interims: running.interims,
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

fn subject_of(request: &Request) -> String {
    let named = str_field(&request.params, "name").or(str_field(&request.params, "uri"));
    format!("{} {}", request.method_name, named.unwrap_or_default())
}

/// Sends a server's notification to the client. Progress goes under the client's own token, and
/// is dropped if it gave none.
async fn pass_on(
    outbox: &Outbox,
    notification: Notification,
    mut params: Json,
    progress_token: Option<&Value>,
) {
    if notification == Notification::Progress {
        let Some(token) = progress_token else {
            return;
        };
        params.insert("progressToken".into(), token.clone());
    }
    outbox.notify(notification.as_str(), params).await;
}

/// Puts questions to the client as requests, until they are answered or no longer wanted.
async fn ask(outbox: &Outbox, Questions { asked, mut answers }: Questions) {
    let ask_one = async |(key, mut question): (String, Value)| {
        let mut params = wire::into_object(question.get_mut("params").map(Value::take));
        translation::adapt_question(&mut params);
        let method = question["method"].as_str().unwrap_or_default();
        Ok((key, outbox.request(method, params).await?))
    };
    tokio::select! {
        given = try_join_all(asked.into_iter().map(ask_one)) => {
            let _ = answers.send(given.map(Json::from_iter));
        }
        () = answers.closed() => {}
    }
}
