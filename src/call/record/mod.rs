//! Records a call in the log, the metrics and the history, and lets the ranking learn from it.

mod details;

use serde_json::Value;
use tokio::time::Instant;

use super::executor::Executor;
use crate::base::{ToolId, text};
use crate::secrets::scrub;
use crate::session::{Failure, Session};
use crate::stats::{CallDetails, CallRecord, Event, Outcome, now_ms};
use crate::tools::results;
use crate::wire::Payload;

/// Writes its record when it is dropped, so that a call that is cancelled is recorded too.
pub struct CallRecorder<'a> {
    pub session: &'a Session,
    pub request_id: u64,
    executor: &'a Executor,
    at: i64,
    began: Instant,
    tool_id: ToolId,
    is_known: bool,
    outcome: Outcome,
    result_chars: usize,
    details: Option<Box<CallDetails>>,
}

impl<'a> CallRecorder<'a> {
    /// Starts the record of a call of `id`, as the caller wrote it.
    pub fn new(executor: &'a Executor, session: &'a Session, id: &str, arguments: &Value) -> Self {
        let keeps_details = executor.catalog.config().settings.history.arguments;
        let details = keeps_details.then(|| CallDetails {
            arguments: details::of_arguments(arguments),
            result: None,
        });
        Self {
            executor,
            session,
            request_id: executor.next_request_id(),
            at: now_ms(),
            began: Instant::now(),
            tool_id: (*scrub(text::head(id, 200))).into(),
            is_known: false,
            outcome: Outcome::Cancelled,
            result_chars: 0,
            details: details.map(Box::new),
        }
    }

    /// Notes the tool that the call turned out to name.
    pub fn identify(&mut self, tool_id: ToolId) {
        self.tool_id = tool_id;
        self.is_known = true;
    }

    /// Notes a result. `id` is the tool that was asked for.
    pub fn note_result(&mut self, id: &ToolId, result: &Payload) {
        self.result_chars = results::size(result);
        if let Some(details) = &mut self.details {
            details.result = Some(details::of_result(result));
        }
        if result.is_error() {
            self.note_outcome(Outcome::ToolError);
        } else {
            self.executor.choices.note_success(self.session, id);
            self.note_outcome(Outcome::Ok);
        }
    }

    pub fn note_failure(&mut self, failure: &Failure) {
        // A withheld tool was never found, yet its refusals belong in its totals.
        if let Failure::Denied { id, .. } = failure
            && let Some((server, _)) = ToolId::split(id)
            && self.executor.catalog.snapshot().group(server).is_some()
        {
            self.identify(id.as_str().into());
        }
        if let Some(details) = &mut self.details {
            details.result = Some(details::of_text(&failure.to_string()));
        }
        self.note_outcome(failure.outcome());
    }

    fn note_outcome(&mut self, outcome: Outcome) {
        self.outcome = outcome;
        let choices = &self.executor.choices;
        choices.note_call(self.session, &self.tool_id, outcome, self.at);
    }
}

impl Drop for CallRecorder<'_> {
    fn drop(&mut self) {
        let duration = self.began.elapsed();
        tracing::info!(
            request = self.request_id,
            window = self.session.id.number(),
            tool = self.tool_id.as_str(),
            outcome = self.outcome.as_str(),
            micros = duration.as_micros() as u64,
            "call"
        );
        let server = self.tool_id.server().filter(|_| self.is_known);
        let metrics = &self.executor.metrics;
        metrics.note_call(server.unwrap_or_default(), self.outcome, duration);
        self.executor.history.record(Event::Call(CallRecord {
            at: self.at,
            tool_id: self.tool_id.clone(),
            is_known: self.is_known,
            outcome: self.outcome,
            duration,
            result_chars: self.result_chars,
            origin: self.session.origin(),
            details: self.details.take(),
        }));
    }
}
