//! A request that may reach a server, and what that server says and asks before it answers.
//!
//! A stateless client cannot be sent a request. It gets `input_required`, and the running call is parked until the
//! client repeats its request with the answers, so that the tool runs only once.

use std::collections::HashMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};

use futures::future::{BoxFuture, try_join_all};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use parking_lot::Mutex;
use rmcp::model::ErrorCode;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

use super::{Conversation, Incoming, LOG_LEVELS, Outlet, invalid, required};
use crate::base::{Json, limits, object, unguessable};
use crate::downstream::Caller;
use crate::router::Failure;
use crate::wire::{self, RpcError, meta, rpc_error, str_field};

type Answers = Result<Json, RpcError>;

struct Questions {
    asked: Json,
    reply: oneshot::Sender<Answers>,
}

enum Interim {
    Notice(String, Json),
    Questions(Questions),
}

/// The calling window, as the router sees it.
struct Relay {
    window: u64,
    capabilities: Arc<Value>,
    log_level: Option<String>,
    interims: mpsc::Sender<Interim>,
}

fn ended() -> RpcError {
    rpc_error(ErrorCode::INTERNAL_ERROR, "the call has ended")
}

impl Caller for Relay {
    fn window_id(&self) -> u64 {
        self.window
    }

    fn capabilities(&self) -> &Value {
        &self.capabilities
    }

    fn log_level(&self) -> Option<String> {
        self.log_level.clone()
    }

    fn notify(&self, method: &str, params: Json) {
        let rank = |level: Option<&str>| LOG_LEVELS.iter().position(|known| Some(*known) == level);
        let is_wanted = || {
            rank(self.log_level.as_deref())
                .is_some_and(|lowest| rank(str_field(&params, "level")) >= Some(lowest))
        };
        if method != "notifications/message" || is_wanted() {
            let _ = self
                .interims
                .try_send(Interim::Notice(method.to_owned(), params));
        }
    }

    fn ask(&self, asked: Json) -> BoxFuture<'_, Answers> {
        async move {
            let (reply, answers) = oneshot::channel();
            self.interims
                .send(Interim::Questions(Questions { asked, reply }))
                .await
                .map_err(|_| ended())?;
            answers.await.map_err(|_| ended())?
        }
        .boxed()
    }
}

struct Running {
    work: BoxFuture<'static, Answers>,
    interims: mpsc::Receiver<Interim>,
}

struct Parked {
    /// The method and what it names, which the repeated request must match.
    subject: String,
    running: Running,
    questions: Questions,
    _expiry: AbortOnDropHandle<()>,
}

/// By `requestState`.
#[derive(Default)]
pub(super) struct Parking(Arc<Mutex<HashMap<String, Parked>>>);

impl Parking {
    pub fn clear(&self) {
        self.0.lock().clear();
    }

    fn park(&self, subject: String, running: Running, questions: Questions) -> Json {
        let state = unguessable();
        let result = object! { "resultType": "input_required", "inputRequests": questions.asked, "requestState": state };
        let (all, key) = (Arc::downgrade(&self.0), state.clone());
        let expiry = tokio::spawn(async move {
            tokio::time::sleep(limits::PARKED_CALL_TIME).await;
            Weak::upgrade(&all).map(|all| all.lock().remove(&key));
        });
        // In a task, so that its deadlines keep running.
        let work = AbortOnDropHandle::new(tokio::spawn(running.work))
            .map(|joined| joined.map_err(|_| ended())?)
            .boxed();
        let parked = Parked {
            subject,
            running: Running { work, ..running },
            questions,
            _expiry: AbortOnDropHandle::new(expiry),
        };
        self.0.lock().insert(state, parked);
        result
    }

    fn take(&self, state: &str, subject: &str) -> Result<Parked, RpcError> {
        let mut all = self.0.lock();
        let is_ours = all
            .get(state)
            .is_some_and(|parked| parked.subject == subject);
        is_ours
            .then(|| all.remove(state))
            .flatten()
            .ok_or_else(|| invalid("this requestState is unknown, used or expired"))
    }
}

async fn pass_on(
    outlet: &dyn Outlet,
    method: String,
    mut params: Json,
    progress_token: Option<&Value>,
) {
    if method == "notifications/progress" {
        let Some(token) = progress_token else { return };
        params.insert("progressToken".into(), token.clone());
    }
    outlet.notify(&method, params).await;
}

async fn put_to_client(outlet: &dyn Outlet, Questions { asked, mut reply }: Questions) {
    let ask = async |(key, mut question): (String, Value)| {
        let params = question
            .get_mut("params")
            .map(Value::take)
            .unwrap_or_default();
        Ok((
            key,
            outlet
                .request(question["method"].as_str().unwrap_or_default(), params)
                .await?,
        ))
    };
    tokio::select! {
        answers = try_join_all(asked.into_iter().map(ask)) => drop(reply.send(answers.map(Json::from_iter))),
        () = reply.closed() => {}
    }
}

impl Conversation {
    pub(super) async fn exchange(
        self: &Arc<Self>,
        mut request: Incoming,
        outlet: &dyn Outlet,
    ) -> Answers {
        let (is_stateless, progress_token) =
            (request.is_stateless(), request.meta.remove("progressToken"));
        let named = str_field(&request.params, "name")
            .or(str_field(&request.params, "uri"))
            .unwrap_or_default();
        let subject = if is_stateless {
            format!("{} {named}", request.method)
        } else {
            String::new()
        };
        let [state, answers] =
            ["requestState", "inputResponses"].map(|key| request.params.shift_remove(key));
        let mut running = match state.as_ref().and_then(Value::as_str) {
            None => self.begin(request),
            Some(state) => {
                let Parked {
                    running, questions, ..
                } = self.parked.take(state, &subject)?;
                let mut answers = wire::into_object(answers);
                answers
                    .retain(|key, answer| questions.asked.contains_key(key) && answer.is_object());
                if answers.len() < questions.asked.len() {
                    return Ok(self.parked.park(subject, running, questions));
                }
                let _ = questions.reply.send(Ok(answers));
                running
            }
        };

        // One notice at a time keeps their order; the call goes on meanwhile, even if the client is not reading.
        let (mut telling, mut asking) = (FuturesUnordered::new(), FuturesUnordered::new());
        let outcome = loop {
            tokio::select! {
                biased;
                outcome = &mut running.work => break outcome,
                Some(()) = telling.next() => {}
                Some(()) = asking.next() => {}
                Some(interim) = running.interims.recv(), if telling.is_empty() => match interim {
                    Interim::Notice(method, params) => {
                        telling.push(pass_on(outlet, method, params, progress_token.as_ref()))
                    }
                    Interim::Questions(questions) if is_stateless => {
                        return Ok(self.parked.park(subject, running, questions))
                    }
                    Interim::Questions(questions) => asking.push(put_to_client(outlet, questions)),
                },
            }
        };
        telling.next().await;
        while let Ok(Interim::Notice(method, params)) = running.interims.try_recv() {
            pass_on(outlet, method, params, progress_token.as_ref()).await;
        }
        outcome
    }

    fn begin(self: &Arc<Self>, mut request: Incoming) -> Running {
        let is_stateless = request.is_stateless();
        let (capabilities, log_level) = match request
            .meta
            .remove(meta::CLIENT_CAPABILITIES)
            .filter(|_| is_stateless)
        {
            Some(declared) => (
                Arc::new(declared),
                str_field(&request.meta, meta::LOG_LEVEL).map(str::to_owned),
            ),
            None => (
                self.capabilities.load_full(),
                self.log_level.load().as_deref().cloned(),
            ),
        };
        let (sender, interims) = mpsc::channel(limits::UNSENT_MESSAGES);
        let caller: Arc<dyn Caller> = Arc::new(Relay {
            window: self.window.caller_id(),
            capabilities,
            log_level,
            interims: sender,
        });
        let this = Arc::clone(self);
        let work = async move {
            if is_stateless && request.method == "tools/call" {
                this.ask_for_roots_once(caller.as_ref()).await?;
            }
            this.dispatch(request, caller).await
        };
        Running {
            work: work.boxed(),
            interims,
        }
    }

    /// It costs a round trip, so only where the workspace matters.
    async fn ask_for_roots_once(&self, caller: &dyn Caller) -> Result<(), RpcError> {
        let matters = caller.capabilities()["roots"].is_object()
            && self.window.is_session()
            && self.router.depends_on_workspace();
        if matters && !self.has_asked_for_roots.load(Ordering::Relaxed) {
            let answers = caller
                .ask(object! { "roots": { "method": "roots/list", "params": {} } })
                .await?;
            self.has_asked_for_roots.store(true, Ordering::Relaxed);
            self.adopt_roots(answers.get("roots"));
        }
        Ok(())
    }

    async fn dispatch(&self, mut request: Incoming, caller: Arc<dyn Caller>) -> Answers {
        let (router, window, onward) = (&self.router, &self.window, request.take_onward_meta());
        let Incoming {
            method, mut params, ..
        } = request;
        if method == "tools/call" {
            let arguments = params.remove("arguments").unwrap_or_default();
            return router
                .call_tool(
                    window,
                    required(&params, "name")?,
                    arguments,
                    onward,
                    caller,
                )
                .await;
        }
        params.extend((!onward.is_empty()).then(|| ("_meta".to_owned(), onward.into())));
        // Boxed, so that a tool call's future need not have room for these.
        match method.as_str() {
            "prompts/get" => Box::pin(router.get_prompt(window, params, &caller))
                .await
                .map_err(Failure::into_rpc),
            "completion/complete" => Box::pin(router.complete(window, params, &caller))
                .await
                .map_err(Failure::into_rpc),
            _ => Box::pin(router.read_resource(window, params, &caller)).await,
        }
    }
}
