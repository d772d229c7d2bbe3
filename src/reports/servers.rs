//! Each server's state, for one session or for the whole daemon.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::sources::Reports;
use crate::base::{Cause, cause, text};
use crate::config::sandbox::Grants;
use crate::config::{OnChange, Server};
use crate::downstream::State;
use crate::embedding::Readiness;
use crate::secrets::scrub;
use crate::session::{Failure, Purpose, ServerState, Session, StateReport, View};

const INSTRUCTION_CHARS: usize = 8000;
const SHOWN_WARNINGS: usize = 10;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ServerRow {
    pub name: String,
    pub transport: String,
    pub state: ServerState,
    pub tools: usize,
    pub detail: String,
    /// `detail` and `last_error` as data, for a page in another language.
    #[serde(default)]
    pub causes: Vec<Cause>,
    #[serde(default)]
    pub last_cause: Option<Cause>,
    /// What it may reach, if it is confined.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<Grants>,
    /// Running, for all windows together.
    pub instances: usize,
    /// What differs between its running instances, such as a variable.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kept_apart_by: Vec<String>,
    pub process_ids: Vec<u32>,
    pub restarts: u32,
    pub last_error: Option<String>,
    /// The server's own, where one server was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instructions: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ServerList {
    pub servers: Vec<ServerRow>,
    pub tools: usize,
    pub search: Readiness,
    /// Why the config file is not the config in force.
    pub config_error: Option<String>,
    pub notices: Vec<String>,
    /// The daemon's own `notices` as data, for a page in another language.
    #[serde(default)]
    pub notice_causes: Vec<Cause>,
}

impl ServerRow {
    /// Returns its detail, followed by its sandbox.
    pub fn remarks(&self) -> String {
        let mut remarks = Vec::from_iter(self.sandbox.as_ref().map(Grants::to_string));
        if !self.detail.is_empty() {
            remarks.insert(0, self.detail.clone());
        }
        text::one_line(&remarks.join("; "), 1500)
    }
}

impl ServerList {
    /// Writes the first line: how many servers and tools there are, and how search works.
    pub fn header(&self) -> String {
        let servers = text::count(self.servers.len(), "server");
        let tools = text::count(self.tools, "tool");
        let state = &self.search.state;
        match &self.search.detail {
            Some(detail) => format!("{servers}, {tools}; search: {state} ({detail})"),
            None => format!("{servers}, {tools}; search: {state}"),
        }
    }

    /// Writes the reply to a model.
    pub fn text(&self) -> String {
        let mut lines = vec![self.header()];
        for row in &self.servers {
            let ServerRow {
                name,
                transport,
                state,
                tools,
                ..
            } = row;
            let detail = row.remarks();
            let line = format!("{name} | {transport} | {state} | {tools} tools | {detail}");
            lines.push(line.trim_end().to_owned());
            if let Some(instructions) = &row.instructions {
                lines.push(format!("Instructions from {name}:\n{instructions}"));
            }
        }
        lines.extend(self.notices.iter().cloned());
        lines.join("\n")
    }
}

/// Lists a session's servers, or `only` one with its instructions, in the state of the session's
/// own instances.
pub async fn for_session(
    reports: &Reports,
    session: &Arc<Session>,
    only: Option<&str>,
    purpose: Purpose,
) -> Result<ServerList, Failure> {
    let view = session.view().await;
    let servers = match only.filter(|name| !name.is_empty()) {
        Some(name) => vec![view.server(name)?],
        None => view.servers().collect(),
    };
    // A missing command or variable shows only once the server has been prepared.
    let only = only.filter(|name| !name.is_empty());
    drop(session.cached_view(purpose, only).await);
    session.leave_shared_thread_if_many().await;

    let mut view = session.view_now();
    if purpose == Purpose::Overview {
        view = view.for_report();
    }
    let mut rows = Vec::new();
    for server in servers {
        let mut row = row(reports, &view, server, view.state_of(server));
        if only.is_some() {
            row.instructions = instructions(&view, server);
        }
        rows.push(row);
    }
    let mut list = with_notices(reports, &view, rows);
    list.notices.extend(view.stray_names_note());
    list.notices.extend(view.withheld_notes());
    Ok(list)
}

/// Lists every server, whichever sessions see it, in the state of its worst instance.
pub fn overview(reports: &Reports) -> ServerList {
    let view = reports.sessions.observer().view_now();
    let mut rows = Vec::new();
    for server in view.servers() {
        let mut state = view.state_of(server);
        if state.state == ServerState::Idle
            && let Some(cause) = reports.sessions.any_error(server)
        {
            state = StateReport::failed(cause);
        }
        rows.push(row(reports, &view, server, state));
    }
    with_notices(reports, &view, rows)
}

fn instructions(view: &View<'_>, server: &Server) -> Option<String> {
    let listing = view.group(&server.name)?.listing.as_ref()?;
    Some(text::head(listing.instructions.as_ref()?, INSTRUCTION_CHARS).to_owned())
}

fn row(reports: &Reports, view: &View<'_>, server: &Server, report: StateReport) -> ServerRow {
    let group = view.group(&server.name);
    let listing = group.and_then(|group| group.listing.as_ref());
    let mut details = vec![report.cause];
    details.extend(warnings(view, server));
    if let Some(wrapped) = &server.wrapped {
        details.push(match &wrapped.client {
            Some(client) => cause!("defined in {client}", client),
            None => cause!("defined in a client's file"),
        });
    }
    details.retain(|it| !it.is_empty());
    let details = Vec::from_iter(details.into_iter().map(as_shown));

    let instances = reports.sessions.around.pool.instances_of(&server.name);
    let statuses: Vec<_> = instances.iter().map(|instance| instance.status()).collect();
    let last_error = statuses
        .iter()
        .find_map(|status| status.last_error.as_ref());
    ServerRow {
        name: server.name.clone(),
        transport: listing
            .map_or(server.transport(), |listing| listing.transport)
            .as_str()
            .to_owned(),
        state: report.state,
        tools: group.map_or(0, |group| group.tools.len()),
        detail: text::one_line(
            &Vec::from_iter(details.iter().map(Cause::to_string)).join("; "),
            1000,
        ),
        causes: details,
        last_cause: last_error.cloned(),
        sandbox: server.entry.grants(),
        instances: statuses
            .iter()
            .filter(|status| matches!(status.state, State::Ready(_)))
            .count(),
        kept_apart_by: reports.sessions.around.pool.differences(&server.name),
        process_ids: instances
            .iter()
            .filter_map(|instance| instance.process_id())
            .collect(),
        restarts: statuses.iter().map(|status| status.restarts).sum(),
        last_error: last_error.map(|error| scrub(&error.to_string()).into_owned()),
        instructions: None,
    }
}

fn as_shown(cause: Cause) -> Cause {
    cause.with_values(|value| text::one_line(&scrub(value), 2000))
}

/// Says what is odd about a server's tools: changed ones, skipped ones, and rules that name none.
fn warnings(view: &View<'_>, server: &Server) -> Vec<Cause> {
    let mut warnings = Vec::new();
    let Some(group) = view.group(&server.name) else {
        return warnings;
    };
    if !group.unapproved.is_empty() {
        let n = group.unapproved.len();
        let tools = text::count(n, "tool");
        warnings.push(match view.settings().trust.on_change {
            OnChange::Block => cause!(
                "{tools} changed and blocked: `mcp-router approve` shows how",
                tools,
                n
            ),
            OnChange::Warn => cause!("{tools} changed: `mcp-router approve` shows how", tools, n),
        });
    }
    if let Some(listing) = &group.listing {
        warnings.extend(listing.warnings.iter().cloned());
        warnings.extend(server.unknown_tool_warnings(|name| group.find(name).is_some()));
    }
    warnings
}

/// Completes a list with what there is to say about the config, the history and search.
fn with_notices(reports: &Reports, view: &View<'_>, servers: Vec<ServerRow>) -> ServerList {
    let snapshot = &view.snapshot;
    let mut notices = Vec::new();
    if let Some(note) = view.no_servers_note() {
        notices.push(note);
    } else if let Some(problem) = snapshot.config_problem() {
        notices.push(
            cause!("The config has an error, so the last good one is in force")
                .because(problem.clone()),
        );
    }
    for warning in snapshot.config.warnings.iter().take(SHOWN_WARNINGS) {
        notices.push(cause!("Config warning").because(warning.clone()));
    }
    if let Some(problem) = reports.history.problem() {
        notices.push(cause!("History").because(problem));
    }
    ServerList {
        tools: servers.iter().map(|row| row.tools).sum(),
        search: reports.embedder.readiness(&snapshot.index),
        config_error: snapshot.config_problem().map(Cause::to_string),
        notices: notices
            .iter()
            .map(|notice| text::one_line(&scrub(&notice.to_string()), 1000))
            .collect(),
        notice_causes: notices.into_iter().map(as_shown).collect(),
        servers,
    }
}
