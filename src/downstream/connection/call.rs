//! A client's request to a server: its deadlines, and the rounds in which the server asks for
//! input.

use std::borrow::Cow;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use rmcp::model::ErrorCode;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::time::Instant;

use super::caller::{Caller, ProgressFor};
use super::claims::Claim;
use super::error::{CallError, TimeLimit};
use super::inbox::OpenCall;
use super::peer::{Connection, OpenRequest};
use crate::base::{Json, SessionId, limits};
use crate::config::Timeouts;
use crate::wire::{self, ClientMethod, Method, Payload, RpcError, meta, rpc_error};

/// A client's request on its way to a server.
pub struct Outgoing<'a> {
    /// Follows the call through the log.
    pub id: u64,
    pub method: &'a str,
    pub params: &'a Payload,
    /// Owns the tasks that the request starts.
    pub window: SessionId,
    pub caller: &'a Arc<dyn Caller>,
    pub timeouts: Timeouts,
}

impl Outgoing<'_> {
    fn timeout(&self, limit: TimeLimit) -> CallError {
        let after = match limit {
            TimeLimit::Silence => self.timeouts.call,
            TimeLimit::Total => self.timeouts.max_call,
        };
        CallError::Timeout { after, limit }
    }
}

impl Connection {
    /// Sends a client's request, and any further rounds that the server needs input for.
    ///
    /// Dropping the future cancels the request.
    pub async fn call(&self, request: Outgoing<'_>) -> Result<Payload, CallError> {
        let hides_tasks = self.inbox.audience.is_shared && request.method.starts_with("tasks/");
        if hides_tasks
            && let Some(task) = request.params.string("taskId")
            && self
                .owner_of_task(task)
                .is_some_and(|it| it != request.window)
        {
            let reason = "no task of this window has this `taskId`";
            return Err(CallError::Rpc(rpc_error(ErrorCode::INVALID_PARAMS, reason)));
        }
        let deadline = Instant::now() + request.timeouts.max_call;
        let mut result = self.first_round(&request, deadline).await?;
        for _ in 0..limits::INPUT_ROUNDS {
            if result.is_task()
                || result
                    .take("resultType")
                    .is_none_or(|it| it != "input_required")
            {
                if self.is_stateless() {
                    remove_server_info(&mut result);
                }
                if hides_tasks && let Some(Value::Array(tasks)) = result.get_mut("tasks") {
                    let id_of =
                        |task: &Value| task["taskId"].as_str().unwrap_or_default().to_owned();
                    tasks.retain(|task| self.owner_of_task(id_of(task)) == Some(request.window));
                }
                return Ok(result);
            }
            // Boxed, so that every call's future need not have room for it.
            result = Box::pin(self.next_round(&request, result, deadline)).await?;
        }
        let rounds = limits::INPUT_ROUNDS;
        let reason = format!("the server still wanted input after {rounds} rounds");
        Err(CallError::Rpc(rpc_error(ErrorCode::INTERNAL_ERROR, reason)))
    }

    fn owner_of_task(&self, id: String) -> Option<SessionId> {
        Some(self.inbox.claims.owner(&Claim::Task(id))?.window)
    }

    /// Sends the request, and again if the server refuses the progress token that the router added.
    async fn first_round(
        &self,
        request: &Outgoing<'_>,
        deadline: Instant,
    ) -> Result<Payload, CallError> {
        let (tokens, params) = (&self.progress_tokens, request.params);
        let wanted_by = request.caller.progress_for();
        let has_token = tokens.should_send(wanted_by, params);
        let outcome = self.round(request, params, has_token, deadline).await;
        match &outcome {
            Ok(_) => tokens.note_result(wanted_by, has_token),
            Err(CallError::Rpc(error))
                if has_token
                    && wanted_by == ProgressFor::Router
                    && tokens.note_error(error, params) =>
            {
                return Box::pin(self.round(request, params, false, deadline)).await;
            }
            Err(_) => {}
        }
        outcome
    }

    /// Repeats the request with what a stateless server has asked for in `wanted`.
    async fn next_round(
        &self,
        request: &Outgoing<'_>,
        mut wanted: Payload,
        deadline: Instant,
    ) -> Result<Payload, CallError> {
        let mut params = request.params.clone();
        if let Some(state) = wanted.take("requestState") {
            params.insert("requestState", state);
        }
        if let Some(Value::Object(questions)) = wanted.take("inputRequests") {
            let answers = self.collect_answers(questions, request.caller.as_ref());
            let answers = tokio::time::timeout_at(deadline, answers).await;
            let answers = answers.map_err(|_| request.timeout(TimeLimit::Total))?;
            params.insert("inputResponses", answers.map_err(CallError::Rpc)?);
        }
        let has_token = self
            .progress_tokens
            .should_send(request.caller.progress_for(), &params);
        match self.round(request, &params, has_token, deadline).await {
            // An earlier round did reach the server.
            Err(CallError::NotSent(reason)) => Err(CallError::Lost(reason)),
            outcome => outcome,
        }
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
        answers.extend(
            roots
                .into_iter()
                .map(|(key, _)| (key, self.inbox.audience.roots())),
        );
        Ok(answers)
    }

    /// Sends the request once, and waits for its reply within both time limits.
    async fn round(
        &self,
        request: &Outgoing<'_>,
        params: &Payload,
        has_token: bool,
        deadline: Instant,
    ) -> Result<Payload, CallError> {
        let open = self.begin_request();
        let mut params = Cow::Borrowed(params);
        if has_token {
            let mut fields = wire::into_object(params.to_mut().take("_meta"));
            fields.insert("progressToken".into(), open.id.into());
            params.to_mut().insert("_meta", fields);
        }
        if self.is_stateless() {
            self.add_stateless_meta(params.to_mut(), Some(request.caller.as_ref()));
        }
        if request.method == Method::CallTool.as_str() {
            self.was_called.store(true, Ordering::Relaxed);
        }
        let mut listed = OpenCallGuard::new(self, &open, request);
        tracing::info!(
            request = request.id,
            server = self.server,
            downstream_id = open.id,
            "sent"
        );
        let mut reply = pin!(open.send(request.method, &params));
        let outcome = loop {
            let quiet_until = Instant::now() + request.timeouts.call;
            tokio::select! {
                biased;
                outcome = &mut reply => break outcome,
                () = tokio::time::sleep_until(quiet_until.min(deadline)) => {
                    let limit = if deadline <= quiet_until {
                        TimeLimit::Total
                    } else if listed.call.open_questions.load(Ordering::Relaxed) == 0 {
                        TimeLimit::Silence
                    } else {
                        continue;
                    };
                    listed.has_timed_out = true;
                    return Err(request.timeout(limit));
                }
                () = listed.call.alive.notified() => {}
            }
        };
        if matches!(outcome, Ok(_) | Err(CallError::Rpc(_))) {
            self.has_answered.store(true, Ordering::Relaxed);
        }
        outcome
    }
}

/// Lists a request among the calls that the server may say something about, until it is dropped.
struct OpenCallGuard<'a> {
    connection: &'a Connection,
    request: &'a OpenRequest<'a>,
    call: Arc<OpenCall>,
    has_timed_out: bool,
}

impl<'a> OpenCallGuard<'a> {
    fn new(
        connection: &'a Connection,
        request: &'a OpenRequest<'a>,
        outgoing: &Outgoing<'_>,
    ) -> Self {
        let call = Arc::new(OpenCall {
            id: request.id,
            window: outgoing.window,
            caller: Arc::clone(outgoing.caller),
            may_become_task: outgoing.params.has("task") || outgoing.caller.accepts_tasks(),
            subject: outgoing
                .params
                .string("name")
                .unwrap_or_else(|| outgoing.method.to_owned()),
            sent: Instant::now(),
            alive: Notify::new(),
            open_questions: AtomicUsize::new(0),
            is_abandoned: AtomicBool::new(false),
        });
        connection
            .inbox
            .calls
            .send_modify(|all| all.push(Arc::clone(&call)));
        Self {
            connection,
            request,
            call,
            has_timed_out: false,
        }
    }
}

impl Drop for OpenCallGuard<'_> {
    fn drop(&mut self) {
        let inbox = &self.connection.inbox;
        if self.request.is_given_up() {
            inbox
                .liveness
                .note_given_up(self.call.sent, self.has_timed_out);
            if self.request.has_left() {
                inbox.note_abandoned(&self.call);
            }
        }
        inbox
            .calls
            .send_modify(|all| all.retain(|other| other.id != self.call.id));
    }
}

/// Removes the name that a stateless server puts in each result. It describes this hop only.
fn remove_server_info(result: &mut Payload) {
    if let Some(Value::Object(fields)) = result.get_mut("_meta")
        && fields.shift_remove(meta::SERVER_INFO).is_some()
        && fields.is_empty()
    {
        result.remove("_meta");
    }
}
