//! Records a call in the log, the metrics and the history, and lets the ranking learn from it.

mod details;

use std::sync::Arc;

use serde_json::Value;
use tokio::sync::SemaphorePermit;
use tokio::time::Instant;

use super::choices::Choices;
use crate::base::active::ActiveGuard;
use crate::base::{ToolId, text};
use crate::secrets::scrub;
use crate::session::{Failure, Limit, Session};
use crate::stats::{CallDetails, CallRecord, Event, History, Outcome, now_ms};
use crate::telemetry::metrics::Metrics;
use crate::wire::Payload;

/// Where the records of calls go.
pub(super) struct Records {
    pub history: History,
    pub choices: Arc<Choices>,
    pub metrics: Arc<Metrics>,
}

/// Writes its record when it is dropped, so that a call that is cancelled is recorded too.
pub struct CallRecorder<'a> {
    session: &'a Session,
    pub(super) request_id: u64,
    records: &'a Records,
    slot: Option<SemaphorePermit<'a>>,
    _in_flight: ActiveGuard,
    at: i64,
    pub(super) began: Instant,
    tool_id: ToolId,
    is_known: bool,
    outcome: Outcome,
    result_chars: usize,
    details: Option<Box<CallDetails>>,
}

impl<'a> CallRecorder<'a> {
    pub(super) fn start(
        records: &'a Records,
        session: &'a Session,
        request_id: u64,
        id: &str,
        arguments: impl FnOnce() -> Value,
    ) -> Result<Self, Failure> {
        let keeps_details = session.view_now().settings().history.arguments;
        let details = keeps_details.then(|| CallDetails {
            arguments: Some(details::of_arguments(&arguments())),
            result: None,
        });
        let mut record = Self {
            records,
            slot: session.call_slots.try_acquire().ok(),
            _in_flight: records.metrics.calls_in_flight.enter(),
            session,
            request_id,
            at: now_ms(),
            began: Instant::now(),
            tool_id: (*scrub(text::head(id, 200))).into(),
            is_known: false,
            outcome: Outcome::Cancelled,
            result_chars: 0,
            details: details.map(Box::new),
        };
        if record.slot.is_none() {
            let failure = Failure::Busy(Limit::Calls);
            record.note_failure(&failure);
            return Err(failure);
        }
        Ok(record)
    }

    /// Notes the tool that the call turned out to name.
    pub fn identify(&mut self, tool_id: ToolId) {
        self.tool_id = tool_id;
        self.is_known = true;
    }

    /// Notes a result. `id` is the tool that was asked for.
    pub fn note_result(&mut self, id: &ToolId, result: &Payload) {
        self.result_chars = result.text_chars();
        let is_error = result.is_error();
        self.keep_result(is_error, || details::of_result(result));
        if is_error {
            self.note_outcome(Outcome::ToolError);
        } else {
            self.records.choices.note_success(self.session, id);
            self.note_outcome(Outcome::Ok);
        }
    }

    pub fn note_failure(&mut self, failure: &Failure) {
        // A withheld tool was never found, yet its refusals belong in its totals.
        if let Failure::Denied { id, .. } = failure
            && let Some((server, _)) = ToolId::split(id)
            && self.session.view_now().snapshot.group(server).is_some()
        {
            self.identify(id.as_str().into());
        }
        self.keep_result(failure.outcome().is_error(), || {
            details::of_text(&failure.to_string())
        });
        self.note_outcome(failure.outcome());
    }

    /// Keeps the start of a result where arguments are kept, and otherwise only that of an error.
    fn keep_result(&mut self, is_error: bool, text: impl FnOnce() -> String) {
        if let Some(details) = &mut self.details {
            details.result = Some(text());
        } else if is_error && self.session.view_now().settings().history.errors {
            self.details = Some(Box::new(CallDetails {
                arguments: None,
                result: Some(text()),
            }));
        }
    }

    fn note_outcome(&mut self, outcome: Outcome) {
        self.outcome = outcome;
        let choices = &self.records.choices;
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
        let metrics = &self.records.metrics;
        metrics.note_call(server.unwrap_or_default(), self.outcome, duration);
        self.records.history.record(Event::Call(CallRecord {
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
