//! Runs a tool: the one path from every way in to a server, with the one check of policy.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use super::{Failure, Router, Window, arguments, results};
use crate::base::backoff::Backoff;
use crate::base::{Json, limits, object, text};
use crate::catalog::Tool;
use crate::config::{BUILT_IN, Server};
use crate::downstream::{CallError, Caller, Connection, Lease, Request, Unavailable};
use crate::secrets::scrub_json;
use crate::stats::{CallRecord, Event, Outcome, now_ms};
use crate::wire;

const ATTEMPTS: u32 = 3;
const RETRIES: Backoff = Backoff::from_millis(25, 1000);
const CONFIRMED_CHARS: usize = 20_000;

pub struct Call {
    pub id: String,
    pub arguments: Value,
    /// Passed on as the request's `_meta`.
    pub meta: Json,
    pub caller: Arc<dyn Caller>,
}

/// Puts a call in the history however it ends; dropped unfinished, it was cancelled.
struct Attempt<'a> {
    router: &'a Router,
    window: &'a Window,
    request: u64,
    at: i64,
    began: Instant,
    tool_id: Arc<str>,
    is_known: bool,
    outcome: Outcome,
    result_chars: usize,
}

impl Drop for Attempt<'_> {
    fn drop(&mut self) {
        let Self {
            router,
            window,
            request,
            at,
            is_known,
            outcome,
            result_chars,
            ..
        } = *self;
        let (duration, tool_id) = (self.began.elapsed(), Arc::clone(&self.tool_id));
        tracing::info!(
            request,
            window = window.id,
            tool = &*tool_id,
            outcome = outcome.as_str(),
            micros = duration.as_micros() as u64,
            "call"
        );
        router.metrics.note_call(
            tool_id
                .split_once("::")
                .filter(|_| is_known)
                .map_or("", |(server, _)| server),
            outcome,
            duration,
        );
        router.history.record(Event::Call(CallRecord {
            at,
            tool_id,
            is_known,
            outcome,
            duration,
            result_chars,
            origin: window.origin(),
        }));
    }
}

impl Router {
    /// The result, cut to `maxResultChars`.
    pub async fn execute(
        self: &Arc<Self>,
        window: &Arc<Window>,
        call: Call,
    ) -> Result<Json, Failure> {
        let (tool, result) = self.execute_whole(window, call).await?;
        let is_a_page = *tool.id == *results::READ_RESULT;
        Ok(if is_a_page {
            result
        } else {
            self.results.cut(
                result,
                self.catalog
                    .snapshot()
                    .config
                    .settings
                    .max_result_chars
                    .get(),
            )
        })
    }

    pub(super) async fn execute_whole(
        self: &Arc<Self>,
        window: &Arc<Window>,
        call: Call,
    ) -> Result<(Arc<Tool>, Json), Failure> {
        let _in_flight = self.calls_in_flight.enter();
        let mut attempt = Attempt {
            router: self,
            window,
            request: self.next_request_id(),
            at: now_ms(),
            began: Instant::now(),
            tool_id: crate::secrets::scrub(text::head(&call.id, 200)).into(),
            is_known: false,
            outcome: Outcome::Cancelled,
            result_chars: 0,
        };
        let mut outcome = self.attempt(window, call, &mut attempt).await;
        attempt.outcome = match &mut outcome {
            Ok((tool, result)) => {
                results::ensure_text(result);
                attempt.result_chars = results::size(result);
                self.view_now(window).claim_links(&tool.server, result);
                if wire::is_error(result) {
                    result.values_mut().for_each(scrub_json);
                    Outcome::ToolError
                } else {
                    self.note_choice(window, &tool.id);
                    Outcome::Ok
                }
            }
            Err(failure) => failure.outcome(),
        };
        // A withheld tool is on no shelf, yet its refusals belong in its totals.
        if let Err(Failure::Denied { id, .. }) = &outcome
            && id
                .split_once("::")
                .is_some_and(|(server, _)| self.catalog.snapshot().shelf(server).is_some())
        {
            (attempt.tool_id, attempt.is_known) = (id.as_str().into(), true);
        }
        if matches!(
            attempt.outcome,
            Outcome::Ok | Outcome::ToolError | Outcome::Timeout
        ) {
            let (has_worked, origin) = (attempt.outcome == Outcome::Ok, window.origin());
            self.semantics.learning().write().note_call(
                &(*attempt.tool_id).into(),
                has_worked,
                origin.workspace.as_deref(),
                attempt.at,
            );
        }
        outcome
    }

    async fn attempt(
        self: &Arc<Self>,
        window: &Arc<Window>,
        call: Call,
        attempt: &mut Attempt<'_>,
    ) -> Result<(Arc<Tool>, Json), Failure> {
        let too_many = |_| {
            Failure::Busy(format!(
                "this window has {} calls in flight, which is the limit",
                limits::CALLS_PER_WINDOW
            ))
        };
        let _slot = window.call_slots.try_acquire().map_err(too_many)?;
        let tool = self.tool_once_listed(window, &call.id).await?;
        (attempt.tool_id, attempt.is_known) = (Arc::clone(&tool.id), true);
        let arguments = Value::Object(arguments::as_object(call.arguments)?);
        if *tool.server == *BUILT_IN {
            return Ok((
                Arc::clone(&tool),
                self.run_built_in(window, &tool, arguments, call.caller)
                    .await?,
            ));
        }
        if tool.server.is_empty() {
            return Err(Failure::Invalid(format!(
                "{} was registered with no server, so it can be found but not run.",
                tool.id
            )));
        }
        if tool.id.split_once("::") != Some((&tool.server, &tool.name)) {
            // A registered id is another name for a server's tool, and the history tells what ran.
            attempt.tool_id = format!("{}::{}", tool.server, tool.name).into();
        }
        let mut params = Json::from_iter([
            ("name".to_owned(), Value::from(&*tool.name)),
            ("arguments".to_owned(), arguments),
        ]);
        params.extend((!call.meta.is_empty()).then(|| ("_meta".to_owned(), call.meta.into())));

        let (mut is_confirmed, mut tries, mut lost) = (false, 0, None);
        loop {
            // A server that cannot be reached again must not hide that the call may have run.
            let (server, connection, _lease) = self
                .connect(window, &tool.server)
                .await
                .map_err(|failure| lost.take().unwrap_or(failure))?;
            let (server, target) = self.permitted(window, &server, &connection, &tool.name)?;
            arguments::fit(&target, &mut params["arguments"])?;
            if !is_confirmed && server.entry.confirm.matches(&target.name) {
                confirm(&target, &params["arguments"], call.caller.as_ref()).await?;
                // The rules may have changed while the user was thinking.
                is_confirmed = true;
                continue;
            }
            let request = Request {
                id: attempt.request,
                method: "tools/call",
                params: &params,
                caller: &call.caller,
                timeouts: server.timeouts_for(&target.name),
            };
            tries += 1;
            match connection.call(request).await {
                Ok(result) => return Ok((tool, result)),
                Err(CallError::NotSent(_)) if tries < ATTEMPTS => {}
                Err(error @ CallError::Lost(_)) if tries < ATTEMPTS && target.is_repeatable => {
                    lost = Some(Failure::of_call(&server.name, error))
                }
                Err(error) => return Err(Failure::of_call(&server.name, error)),
            }
            tokio::time::sleep(RETRIES.delay(tries)).await;
        }
    }

    /// Looks a tool up, first waiting for its server if that has never been listed.
    pub(super) async fn tool_once_listed(
        self: &Arc<Self>,
        window: &Arc<Window>,
        id: &str,
    ) -> Result<Arc<Tool>, Failure> {
        let view = self.view(window).await;
        let unknown = match view.tool(id) {
            Err(unknown @ Failure::UnknownTool { .. }) => unknown,
            found => return found.cloned(),
        };
        let is_named = |server: &Server| {
            id.strip_prefix(&server.name)
                .is_some_and(|rest| rest.starts_with("::") || rest.starts_with('_'))
        };
        let server = view
            .servers()
            .find(|server| {
                is_named(server) && server.is_runnable() && !view.snapshot.is_listed(server)
            })
            .ok_or(unknown)?;
        self.connect(window, &server.name).await?;
        self.view_now(window).tool(id).cloned()
    }

    /// The check that counts: against the rules in force now, and the definition that this very process gave.
    fn permitted(
        &self,
        window: &Window,
        server: &Server,
        connection: &Connection,
        name: &str,
    ) -> Result<(Arc<Server>, Arc<Tool>), Failure> {
        let view = self.view_now(window);
        let server = view.server(&server.name)?;
        let shelf = view
            .snapshot
            .shelf(&server.name)
            .ok_or_else(|| Failure::unavailable(&server.name, "it has just been disabled"))?;
        let found = match connection.listing() {
            Some(own)
                if shelf
                    .listing
                    .as_ref()
                    .is_none_or(|listed| !Arc::ptr_eq(listed, &own)) =>
            {
                self.catalog.review(server, view.settings(), &own, name)
            }
            _ => shelf.find(name).map(|found| found.cloned()),
        };
        let id = || format!("{}::{name}", server.name);
        match found {
            Some(Ok(tool)) => Ok((Arc::clone(server), tool)),
            Some(Err(reason)) => Err(Failure::withheld(&id(), reason)),
            None => Err(view.tool(&id()).err().unwrap_or_else(|| {
                Failure::Invalid(format!(
                    "This window's instance of `{}` has no tool `{name}`.",
                    server.name
                ))
            })),
        }
    }

    /// The window's connection to a server, which is started if need be.
    pub(super) async fn connect(
        &self,
        window: &Window,
        name: &str,
    ) -> Result<(Arc<Server>, Arc<Connection>, Lease), Failure> {
        let mut tries = 0;
        loop {
            let server = Arc::clone(self.view_now(window).server(name)?);
            let connected = match self.bind(window, &server).await {
                Ok(instance) => {
                    async { Ok((instance.lease_for_call()?, instance.connection().await?)) }.await
                }
                Err(_)
                    if self
                        .catalog
                        .snapshot()
                        .config
                        .servers
                        .get(name)
                        .is_some_and(|now| !Arc::ptr_eq(now, &server)) =>
                {
                    Err(Unavailable::Retired)
                }
                Err(cause) => return Err(Failure::unavailable(name, cause)),
            };
            tries += 1;
            match connected {
                Ok((lease, connection)) => {
                    window.hold(name);
                    return Ok((server, connection, lease));
                }
                Err(Unavailable::Retired) if tries < ATTEMPTS => {
                    tokio::time::sleep(Duration::from_millis(10)).await
                }
                Err(cause) => return Err(Failure::unavailable(name, cause)),
            }
        }
    }

    /// Sends a request that only reads, such as for a prompt or a resource.
    pub(super) async fn forward(
        &self,
        window: &Window,
        name: &str,
        method: &str,
        params: &Json,
        caller: &Arc<dyn Caller>,
    ) -> Result<Json, Failure> {
        let (id, mut tries) = (self.next_request_id(), 0);
        loop {
            let (server, connection, _lease) = self.connect(window, name).await?;
            tries += 1;
            match connection
                .call(Request {
                    id,
                    method,
                    params,
                    caller,
                    timeouts: server.timeouts,
                })
                .await
            {
                Err(CallError::NotSent(_) | CallError::Lost(_)) if tries < ATTEMPTS => {
                    tokio::time::sleep(RETRIES.delay(tries)).await
                }
                outcome => return outcome.map_err(|error| Failure::of_call(name, error)),
            }
        }
    }
}

async fn confirm(tool: &Tool, arguments: &Value, caller: &dyn Caller) -> Result<(), Failure> {
    let refuse = |reason: &str| {
        Err(Failure::Denied {
            id: tool.id.to_string(),
            reason: reason.to_owned(),
        })
    };
    let whole = format!("{arguments:#}");
    let shown = text::head(&whole, CONFIRMED_CHARS);
    let rest = if shown.len() < whole.len() {
        format!(
            "\n… and {} more characters",
            whole[shown.len()..].chars().count()
        )
    } else {
        String::new()
    };
    let message = format!("Run {} with these arguments?\n{shown}{rest}", tool.id);
    let params = serde_json::json!({ "message": message, "requestedSchema": { "type": "object", "properties": {} } });
    if caller.lacks("elicitation/create", &params).is_some() {
        return refuse(
            "its `confirm` rule needs the user's confirmation, and this client cannot ask for it (no elicitation)",
        );
    }
    match caller
        .ask(object! { "confirm": { "method": "elicitation/create", "params": params } })
        .await
    {
        Ok(answers)
            if answers
                .get("confirm")
                .is_some_and(|answer| answer["action"] == "accept") =>
        {
            Ok(())
        }
        Ok(_) => refuse("the user declined to confirm it"),
        Err(error) => refuse(&format!(
            "the user could not be asked to confirm it ({})",
            error.message
        )),
    }
}
