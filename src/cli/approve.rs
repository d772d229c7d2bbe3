//! `approve`: shows how tools differ from their pins, and pins them anew.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::arguments::Consent;
use super::connection::{Awaited, wait_until_ready};
use super::output::{self, BAD, BOLD, GOOD, PLAIN};
use super::{Invocation, Outcome};
use crate::base::{Json, text};
use crate::catalog::ToolChange;
use crate::ipc::ControlRequest;

#[derive(Serialize, Deserialize)]
struct Changes {
    changes: Vec<ToolChange>,
    /// How many of them this command has approved.
    #[serde(default)]
    approved: u64,
}

pub fn run(invocation: &Invocation, only: Option<&str>, consent: Consent) -> Outcome {
    let mut daemon = invocation.connect()?;
    wait_until_ready(
        &mut daemon,
        only.and_then(|name| name.split("::").next()),
        Awaited::Servers,
    )?;
    let mut report: Changes = daemon.control(ControlRequest::Changes {})?;
    report.changes.retain(|change| {
        only.is_none_or(|name| name == change.server || name == change.tool_id.as_str())
    });
    if report.changes.is_empty() {
        output::say("No tool has changed.");
    }
    report.changes.iter().for_each(show);
    let tools = text::count(report.changes.len(), "tool");
    let is_accepted = || {
        if invocation.json {
            Ok(consent.yes && !consent.dry_run)
        } else {
            consent.obtain(&format!("Approve {tools}?"))
        }
    };
    if !report.changes.is_empty() && is_accepted()? {
        let digests = report
            .changes
            .iter()
            .map(|change| change.digest.clone())
            .collect();
        let reply: Json = daemon.control(ControlRequest::Approve { digests })?;
        report.approved = reply.get("approved").and_then(Value::as_u64).unwrap_or(0);
        output::say(format!("Approved {} of {tools}.", report.approved));
    }
    invocation.report_change(&report);
    Ok(())
}

fn show(change: &ToolChange) {
    output::say_styled(&[(BOLD, &change.tool_id)]);
    for line in change.diff.lines() {
        let style = [('+', GOOD), ('-', BAD)]
            .into_iter()
            .find(|(mark, _)| line.starts_with(*mark))
            .map_or(PLAIN, |(_, style)| style);
        output::say_styled(&[(style, line)]);
    }
}
