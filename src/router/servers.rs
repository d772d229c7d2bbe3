//! Each server's state, as a window or the dashboard is told it.

use std::fmt::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::view::View;
use super::{Failure, Router, Window};
use crate::base::text;
use crate::catalog::Snapshot;
use crate::config::{OnChange, Server};
use crate::downstream::{Instance, State, Unavailable};
use crate::embedding::Readiness;
use crate::secrets::scrub;

/// Resolving variables is quick unless the login shell or a keyring is not.
const BINDING_WAIT: Duration = Duration::from_millis(300);
const INSTRUCTION_CHARS: usize = 8000;
const SHOWN_WARNINGS: usize = 10;

/// In the order in which one instance's state stands for the server's.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum ServerState {
    Failed,
    Backoff,
    NeedsAuth,
    Starting,
    Ready,
    Idle,
    Disabled,
}

impl fmt::Display for ServerState {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ServerRow {
    pub name: String,
    pub transport: String,
    pub state: ServerState,
    pub tools: usize,
    pub detail: String,
    /// Running, for all windows together.
    pub instances: usize,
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
}

impl ServerList {
    pub fn header(&self) -> String {
        let detail = self
            .search
            .detail
            .as_ref()
            .map(|detail| format!(" ({detail})"))
            .unwrap_or_default();
        format!(
            "{}, {}; search: {}{detail}",
            text::count(self.servers.len(), "server"),
            text::count(self.tools, "tool"),
            self.search.state
        )
    }

    pub fn text(&self) -> String {
        let mut text = self.header();
        for ServerRow {
            name,
            transport,
            state,
            tools,
            detail,
            instructions,
            ..
        } in &self.servers
        {
            let _ = write!(
                text,
                "\n{}",
                format!("{name} | {transport} | {state} | {tools} tools | {detail}").trim_end()
            );
            let _ = instructions
                .iter()
                .try_for_each(|own| write!(text, "\nInstructions from {name}:\n{own}"));
        }
        self.notices
            .iter()
            .fold(text, |text, notice| text + "\n" + notice)
    }
}

pub(super) fn how_to_add_servers(snapshot: &Snapshot) -> String {
    let path = snapshot.config.path.display();
    match &snapshot.config_problem {
        Some(problem) => {
            format!("No servers are loaded, because the config has an error: {problem}")
        }
        None => format!(
            "No servers yet. `mcp-router init` or `mcp-router add` adds them, as does an entry under \"mcpServers\" \
             in {path}."
        ),
    }
}

fn state_of(
    snapshot: &Snapshot,
    server: &Server,
    instance: Option<&Instance>,
) -> (ServerState, String) {
    if server.entry.disabled {
        return (ServerState::Disabled, String::new());
    }
    if let Some(fault) = &server.fault {
        return (ServerState::Failed, fault.clone());
    }
    let status = instance.map(Instance::status).unwrap_or_default();
    let cause = status.last_error.unwrap_or_default();
    let down = |at: Instant| {
        Unavailable::Down {
            cause: Arc::clone(&cause),
            next_try: at.saturating_duration_since(Instant::now()),
        }
        .to_string()
    };
    match status.state {
        State::Idle | State::Retired if snapshot.is_listed(server) => {
            (ServerState::Idle, String::new())
        }
        State::Idle | State::Retired | State::Starting => {
            (ServerState::Starting, cause.to_string())
        }
        State::Ready(_) => (ServerState::Ready, String::new()),
        State::Backoff { until } => (ServerState::Backoff, down(until)),
        State::Failed { next_try } if next_try <= Instant::now() => (
            ServerState::Failed,
            format!("{cause}. The next call tries again"),
        ),
        State::Failed { next_try } => (ServerState::Failed, down(next_try)),
        State::NeedsAuth => (
            ServerState::NeedsAuth,
            format!("run `mcp-router login {}`", server.name),
        ),
    }
}

impl Router {
    /// The state of the window's own instance.
    pub(super) fn state_for(&self, view: &View<'_>, server: &Server) -> (ServerState, String) {
        match view
            .window
            .bound(&server.name)
            .filter(|_| server.is_runnable())
        {
            Some(Err(cause)) => (ServerState::Failed, cause.to_string()),
            bound => state_of(
                &view.snapshot,
                server,
                bound.and_then(Result::ok).as_deref(),
            ),
        }
    }

    pub async fn list_servers(
        self: &Arc<Self>,
        window: &Arc<Window>,
        only: Option<&str>,
    ) -> Result<ServerList, Failure> {
        let view = self.view(window).await;
        let servers = match only.filter(|name| !name.is_empty()) {
            Some(name) => vec![view.server(name)?],
            None => view.servers().collect(),
        };
        let runnable = servers.iter().filter(|server| server.is_runnable());
        let bindings = runnable.map(|&server| {
            tokio::spawn(Arc::clone(self).warm_one(Arc::clone(window), Arc::clone(server), false))
        });
        let _ = tokio::time::timeout(BINDING_WAIT, futures::future::join_all(bindings)).await;

        let view = self.view_now(window);
        let row = |server: &Arc<Server>| {
            let instructions = view
                .snapshot
                .shelf(&server.name)
                .filter(|_| only.is_some())
                .and_then(|it| it.listing.as_ref()?.instructions.as_deref());
            let instructions =
                instructions.map(|own| text::head(own, INSTRUCTION_CHARS).to_owned());
            ServerRow {
                instructions,
                ..self.row(&view.snapshot, server, self.state_for(&view, server))
            }
        };
        let mut list = self.server_list(&view.snapshot, servers.into_iter().map(row).collect());
        list.notices.extend(view.stray_names());
        Ok(list)
    }

    /// Every server, whichever windows see it.
    pub fn overview(&self) -> ServerList {
        let (snapshot, windows) = (self.catalog.snapshot(), self.all_windows());
        let row = |server: &Arc<Server>| {
            let instances = self.pool.instances_of(&server.name);
            let unbound = || {
                let cause = windows
                    .iter()
                    .find_map(|window| window.bound(&server.name)?.err())
                    .filter(|_| server.is_runnable());
                match (cause, state_of(&snapshot, server, None)) {
                    (Some(cause), _) => (ServerState::Failed, cause.to_string()),
                    (None, (ServerState::Starting, _)) if server.heeds_workspace() => {
                        (ServerState::Idle, "waits for a window".to_owned())
                    }
                    (None, state) => state,
                }
            };
            self.row(
                &snapshot,
                server,
                instances
                    .iter()
                    .map(|it| state_of(&snapshot, server, Some(it)))
                    .min()
                    .unwrap_or_else(unbound),
            )
        };
        self.server_list(
            &snapshot,
            snapshot.config.servers.values().map(row).collect(),
        )
    }

    fn row(
        &self,
        snapshot: &Snapshot,
        server: &Server,
        (state, cause): (ServerState, String),
    ) -> ServerRow {
        let shelf = snapshot.shelf(&server.name);
        let listing = shelf.and_then(|shelf| shelf.listing.as_ref());
        let mut details = Vec::from_iter((!cause.is_empty()).then_some(cause));
        if let Some(unapproved) = shelf
            .map(|shelf| &shelf.unapproved)
            .filter(|pins| !pins.is_empty())
        {
            let fate = if snapshot.config.settings.trust.on_change == OnChange::Block {
                " and blocked"
            } else {
                ""
            };
            details.push(format!(
                "{} changed{fate}: `mcp-router approve` shows how",
                text::count(unapproved.len(), "tool")
            ));
        }
        details.extend(
            listing
                .into_iter()
                .flat_map(|listing| listing.warnings.iter().cloned()),
        );
        if let Some(shelf) = shelf.filter(|_| listing.is_some()) {
            details.extend(server.stray_rules(|name| shelf.find(name).is_some()));
        }
        let instances = self.pool.instances_of(&server.name);
        let statuses: Vec<_> = instances.iter().map(|instance| instance.status()).collect();
        ServerRow {
            name: server.name.clone(),
            transport: listing
                .map_or(server.transport(), |listing| listing.transport)
                .as_str()
                .to_owned(),
            state,
            tools: shelf.map_or(0, |shelf| shelf.tools.len()),
            detail: text::one_line(&scrub(&details.join("; ")), 1000),
            instances: statuses
                .iter()
                .filter(|status| matches!(status.state, State::Ready(_)))
                .count(),
            process_ids: instances
                .iter()
                .filter_map(|instance| instance.process_id())
                .collect(),
            restarts: statuses.iter().map(|status| status.restarts).sum(),
            last_error: statuses
                .iter()
                .find_map(|status| Some(scrub(status.last_error.as_ref()?).into_owned())),
            instructions: None,
        }
    }

    fn server_list(&self, snapshot: &Snapshot, servers: Vec<ServerRow>) -> ServerList {
        let mut notices = match &snapshot.config_problem {
            _ if snapshot.config.servers.is_empty() => vec![how_to_add_servers(snapshot)],
            Some(problem) => vec![format!(
                "The config has an error, so the last good one is in force: {problem}"
            )],
            None => Vec::new(),
        };
        notices.extend(
            snapshot
                .config
                .warnings
                .iter()
                .take(SHOWN_WARNINGS)
                .map(|warning| format!("Config warning: {warning}")),
        );
        notices.extend(
            self.history
                .problem()
                .map(|problem| format!("History: {problem}")),
        );
        ServerList {
            tools: servers.iter().map(|row| row.tools).sum(),
            search: self.semantics.readiness(&snapshot.index),
            config_error: snapshot.config_problem.clone(),
            notices: notices
                .iter()
                .map(|notice| text::one_line(&scrub(notice), 1000))
                .collect(),
            servers,
        }
    }

    /// Restarts every instance of a server that is not resting, and the window's own in any case.
    pub async fn restart(&self, window: &Window, name: &str) -> Result<(), Failure> {
        let snapshot = self.catalog.snapshot();
        let view = self.view_now(window);
        let server = snapshot
            .config
            .servers
            .get(name)
            .map_or_else(|| view.server(name), Ok)?;
        if let (ServerState::Disabled | ServerState::Failed, cause) =
            state_of(&snapshot, server, None)
        {
            return Err(Failure::unavailable(
                name,
                if cause.is_empty() {
                    "it is disabled"
                } else {
                    &cause
                },
            ));
        }
        self.login_shell.refresh();
        self.login_shell.settled().await;
        for other in self
            .all_windows()
            .iter()
            .filter(|other| other.bound(name).is_some())
        {
            let _ = self.bind_afresh(other, server).await;
        }
        let mut active = self.pool.instances_of(name);
        active.retain(|instance| !matches!(instance.status().state, State::Idle));
        if active.is_empty() {
            active.push(
                self.bind(window, server)
                    .await
                    .map_err(|cause| Failure::unavailable(name, cause))?,
            );
        }
        active.iter().for_each(|instance| instance.restart());
        for instance in active {
            instance
                .connection()
                .await
                .map_err(|cause| Failure::unavailable(name, cause))?;
        }
        Ok(())
    }
}
