//! `pending`: shows the calls that wait for the user's approval, and answers them.

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::arguments::PendingCommand;
use super::output::{self, BOLD, FAINT, PLAIN};
use super::{CliError, Invocation, Outcome, terminal};
use crate::base::{limits, text};
use crate::call::{Answer, PendingCall};
use crate::ipc::{ControlRequest, DaemonClient};

#[derive(Default, Serialize, Deserialize)]
struct PendingList {
    calls: Vec<PendingCall>,
}

pub fn run(invocation: &Invocation, command: Option<PendingCommand>) -> Outcome {
    let (id, answer) = match command {
        None => return list(invocation),
        Some(PendingCommand::Approve { id }) => (id, Answer::Approved),
        Some(PendingCommand::Deny { id }) => (id, Answer::Denied),
    };
    let Some(mut daemon) = invocation.current_daemon()? else {
        let reason = "no daemon is running, so no call is pending";
        return Err(CliError::Usage(reason.into()));
    };
    let call = send_answer(&mut daemon, id, answer)?;
    invocation.report_change(&json!({ "answer": answer, "call": call }));
    Ok(())
}

/// Shows each call. At a terminal, also asks what to do with it.
fn list(invocation: &Invocation) -> Outcome {
    let mut daemon = invocation.current_daemon()?;
    let pending: PendingList = match &mut daemon {
        Some(daemon) => daemon.control(ControlRequest::Pending {})?,
        None => PendingList::default(),
    };
    if invocation.json {
        output::json(&pending);
        return Ok(());
    }
    let Some(daemon) = daemon.as_mut().filter(|_| !pending.calls.is_empty()) else {
        output::say("No call is pending.");
        return Ok(());
    };
    if !terminal::is_attended() {
        pending.calls.iter().for_each(show);
        output::say("Answer with `mcp-router pending approve ID` or `mcp-router pending deny ID`.");
        return Ok(());
    }
    for call in pending.calls {
        show(&call);
        let typed = terminal::ask("Approve it? [y]es, [n]o, or Enter to decide later:");
        let answer = match typed.unwrap_or_default().as_str() {
            "" => continue,
            typed if terminal::is_yes(typed) => Answer::Approved,
            _ => Answer::Denied,
        };
        send_answer(daemon, call.id, answer)?;
    }
    Ok(())
}

fn send_answer(daemon: &mut DaemonClient, id: String, answer: Answer) -> Outcome<PendingCall> {
    let call: PendingCall = daemon.control(ControlRequest::Answer { id, answer })?;
    let tool = text::one_line(&call.tool_id, 200);
    output::say(match answer {
        Answer::Denied => format!("Denied {tool}."),
        Answer::Approved => format!(
            "Approved {tool}. Tell the agent to call it again, within {} minutes.",
            limits::ANSWER_TIME.as_secs() / 60
        ),
    });
    Ok(call)
}

fn show(call: &PendingCall) {
    let time = call.at.to_zoned_datetime(TimeZone::system());
    let mut origin = format!("  at {}", time.strftime("%H:%M:%S"));
    if let Some(client) = &call.client {
        origin += &format!(" from {client}");
    }
    if let Some(workspace) = &call.workspace {
        origin += &format!(" in {}", text::one_line(workspace, 300));
    }
    output::say_styled(&[
        (PLAIN, &format!("{}  ", call.id)),
        (BOLD, &text::one_line(&call.tool_id, 200)),
        (FAINT, &origin),
    ]);
    for (name, value) in &call.fields {
        output::say(format!("  {}: {value}", text::one_line(name, 300)));
    }
}
