//! `history`: lists calls and searches, and follows new ones.

use std::time::Duration;

use jiff::tz::TimeZone;

use super::arguments::History;
use super::output::{self, BAD, BOLD, FAINT, GOOD, PLAIN};
use super::{Invocation, Outcome};
use crate::base::{files, text};
use crate::stats::{Action, Activity, ActivityFilter, ActivityReader};

const POLL: Duration = Duration::from_millis(250);
/// Of a result, in the form for people. `--json` gives all that is stored.
const RESULT_CHARS: usize = 200;

pub fn run(invocation: &Invocation, options: History) -> Outcome {
    invocation.flush_history()?;
    let workspace = options.workspace.map(|folder| files::canonical(&folder));
    let mut filter = ActivityFilter {
        since: options.since.map(|time| time.as_millisecond()),
        until: options.until.map(|time| time.as_millisecond()),
        server: options.server,
        client: options.client,
        workspace: workspace.map(|folder| folder.to_string_lossy().into_owned()),
        outcomes: options.outcome.into_iter().flat_map(|it| it.0).collect(),
        limit: options.lines,
    };
    let mut reader = ActivityReader::open(&invocation.home)?;
    let entries = reader.read_new(&filter)?;
    entries.iter().for_each(|entry| show(invocation, entry));
    if !options.follow {
        show_notes(invocation, &entries, filter.limit);
        return Ok(());
    }
    filter.limit = u32::MAX;
    loop {
        std::thread::sleep(POLL);
        for entry in reader.read_new(&filter)? {
            show(invocation, &entry);
        }
    }
}

fn show(invocation: &Invocation, entry: &Activity) {
    if invocation.json {
        return output::json_line(entry);
    }
    let time = entry.at.to_zoned_datetime(TimeZone::system());
    let time = time.strftime("%Y-%m-%d %H:%M:%S  ").to_string();
    let origin = [entry.client.as_deref(), entry.workspace.as_deref()];
    let origin = Vec::from_iter(origin.into_iter().flatten()).join(" in ");
    let origin = format!("  {}", text::one_line(&origin, 300));
    match &entry.action {
        Action::Call {
            tool_id,
            outcome,
            duration_ms,
            arguments,
            result,
        } => {
            let duration = Duration::try_from_secs_f64(duration_ms / 1000.0).unwrap_or_default();
            output::say_styled(&[
                (FAINT, &time),
                (BOLD, &text::one_line(tool_id, 200)),
                (
                    if outcome == "ok" { GOOD } else { BAD },
                    &format!("  {outcome}"),
                ),
                (PLAIN, &format!("  {}", text::duration(duration))),
                (FAINT, &origin),
            ]);
            if let Some(arguments) = arguments {
                output::say(format!("  arguments: {arguments}"));
            }
            if let Some(result) = result {
                output::say(format!(
                    "  result: {}",
                    text::one_line(result, RESULT_CHARS)
                ));
            }
        }
        Action::Search {
            query,
            results,
            chosen_id,
        } => {
            let query = text::one_line(query.as_deref().unwrap_or("(not stored)"), 200);
            let mut found = text::count(usize::try_from(*results).unwrap_or(0), "result");
            if let Some(id) = chosen_id {
                found += &format!(", chose {}", text::one_line(id, 200));
            }
            let search = format!("search \"{query}\"  {found}");
            output::say_styled(&[(FAINT, &time), (PLAIN, &search), (FAINT, &origin)]);
        }
    }
}

fn show_notes(invocation: &Invocation, entries: &[Activity], limit: u32) {
    if entries.is_empty() {
        output::complain("note", "the history has no such call or search");
    } else if entries.len() == limit as usize {
        output::complain("note", format!("these are the last {limit}; -n shows more"));
    }
    let has_calls = entries
        .iter()
        .any(|it| matches!(it.action, Action::Call { .. }));
    let keeps_arguments = || {
        invocation
            .config()
            .is_ok_and(|it| it.settings.history.arguments)
    };
    if has_calls && !invocation.json && !keeps_arguments() {
        let remedy = r#"to record arguments and results, set "history": {"arguments": true}"#;
        output::complain("note", remedy);
    }
}
