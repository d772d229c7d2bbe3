//! A client's request to a server: its deadlines, and the rounds in which the server asks for
//! input.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use rmcp::ServiceError;
use rmcp::model::ErrorCode;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::time::Instant;

use super::caller::Caller;
use super::inbox::OpenCall;
use super::peer::Connection;
use super::progress::ProgressFor;
use crate::base::{Json, limits, text};
use crate::config::Timeouts;
use crate::wire::{ClientMethod, Payload, RpcError, meta, rpc_error};

/// Which of a call's two time limits ran out. It prints as its key in the config.
#[derive(Debug, Clone, Copy, strum::Display)]
pub enum TimeLimit {
    /// The time without a reply or progress.
    #[strum(to_string = "callMs")]
    Silence,
    #[strum(to_string = "maxCallMs")]
    Total,
}

/// Why a request to a server got no result.
#[derive(Debug, Clone, thiserror::Error)]
pub enum CallError {
    /// The server answered, with an error.
    #[error("{}", .0.message)]
    Rpc(RpcError),
    /// The server provably did not act on the request.
    #[error("{0}")]
    NotSent(String),
    /// The server may have acted on the request.
    #[error("{0}")]
    Lost(String),
    #[error("no reply within {} ({limit})", text::duration(*.after))]
    Timeout { after: Duration, limit: TimeLimit },
    #[error("the server asks for a sign-in")]
    NeedsAuth,
}

/// A client's request on its way to a server.
pub struct Outgoing<'a> {
    /// Follows the call through the log.
    pub id: u64,
    pub method: &'a str,
    pub params: &'a Json,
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
        let deadline = Instant::now() + request.timeouts.max_call;
        let mut params = request.params.clone();
        for round in 0..limits::INPUT_ROUNDS {
            let wanted_by = request.caller.progress_for();
            let has_token = self.progress_tokens.should_send(wanted_by);
            let mut outcome = self.round(&request, params, has_token, deadline).await;
            match &outcome {
                Ok(_) if has_token => self.progress_tokens.note_result(),
                Err(CallError::Rpc(error))
                    if has_token
                        && wanted_by == ProgressFor::Router
                        && round == 0
                        && self.progress_tokens.note_error(error) =>
                {
                    let params = request.params.clone();
                    outcome = self.round(&request, params, false, deadline).await;
                }
                _ => {}
            }
            let mut result = match outcome {
                // An earlier round did reach the server.
                Err(CallError::NotSent(reason)) if round > 0 => {
                    return Err(CallError::Lost(reason));
                }
                outcome => outcome?,
            };
            if result.is_task()
                || result
                    .take("resultType")
                    .is_none_or(|kind| kind != "input_required")
            {
                if self.is_stateless() {
                    remove_server_info(&mut result);
                }
                return Ok(result);
            }
            params = request.params.clone();
            params.extend(
                result
                    .take("requestState")
                    .map(|state| ("requestState".into(), state)),
            );
            if let Some(Value::Object(questions)) = result.take("inputRequests") {
                let answers = tokio::time::timeout_at(
                    deadline,
                    self.collect_answers(questions, request.caller.as_ref()),
                )
                .await;
                let answers = answers.map_err(|_| request.timeout(TimeLimit::Total))?;
                params.insert(
                    "inputResponses".into(),
                    answers.map_err(CallError::Rpc)?.into(),
                );
            }
        }
        let reason = format!(
            "the server still wanted input after {} rounds",
            limits::INPUT_ROUNDS
        );
        Err(CallError::Rpc(rpc_error(ErrorCode::INTERNAL_ERROR, reason)))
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
        answers.extend(roots.into_iter().map(|(key, _)| (key, self.inbox.roots())));
        Ok(answers)
    }

    /// Sends the request once, and waits for its reply within both time limits.
    async fn round(
        &self,
        request: &Outgoing<'_>,
        mut params: Json,
        wants_progress: bool,
        deadline: Instant,
    ) -> Result<Payload, CallError> {
        if self.is_stateless() {
            self.add_stateless_meta(&mut params, Some(request.caller.as_ref()));
        }

        let (mut handle, mut outstanding) =
            self.send(request.method, params, wants_progress).await?;
        let pending = Arc::new(OpenCall {
            caller: Arc::clone(request.caller),
            id: handle.id.clone(),
            token: handle.progress_token.clone(),
            sent: Instant::now(),
            alive: Notify::new(),
            open_questions: AtomicUsize::new(0),
        });
        outstanding.register(Arc::clone(&pending));
        let downstream_id = &handle.id;
        tracing::info!(request = request.id, server = self.server, %downstream_id, "sent");

        let reply = loop {
            let quiet_until = Instant::now() + request.timeouts.call;
            tokio::select! {
                biased;
                reply = &mut handle.rx => break reply,
                () = tokio::time::sleep_until(quiet_until.min(deadline)) => {
                    let limit = if deadline <= quiet_until {
                        TimeLimit::Total
                    } else if pending.open_questions.load(Ordering::Relaxed) == 0 {
                        TimeLimit::Silence
                    } else {
                        continue;
                    };
                    outstanding.has_timed_out = true;
                    return Err(request.timeout(limit));
                }
                () = pending.alive.notified() => {}
            }
        };
        outstanding.settle();
        if matches!(reply, Ok(Ok(_) | Err(ServiceError::McpError(_)))) {
            self.answered.fetch_add(1, Ordering::Relaxed);
        }
        self.interpret(request.method, reply).await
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
