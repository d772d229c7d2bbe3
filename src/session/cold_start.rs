//! Waits briefly for servers that have never been listed, so that a first search can find them.

use std::sync::Arc;
use std::time::Duration;

use super::failure::Failure;
use super::handle::{Session, SessionKind};
use super::own_listings::list_with_own_credentials;
use super::server_state::ServerState;
use super::view::View;
use crate::base::{ToolId, offload, text};
use crate::catalog::Tool;
use crate::config::Server;

/// Counted from the moment that a server was first needed.
const COLD_START_WAIT: Duration = Duration::from_millis(3900);
const POLL: Duration = Duration::from_millis(25);

/// A session's view, after the wait.
pub struct Listed<'a> {
    pub view: View<'a>,
    /// Sentences for the model about what is still missing from it.
    pub notes: Vec<String>,
    /// Whether every server's tools are known.
    pub is_complete: bool,
}

/// Waits until the session's servers, or `only` one of them, are listed or the time is up.
pub async fn wait_for_listings<'a>(session: &'a Arc<Session>, only: Option<&str>) -> Listed<'a> {
    let binder = &session.binder;
    let view = session.view().await;
    if view.servers().any(|server| server.has_variables) {
        Box::pin(wait_for_own_listings(session, only)).await;
    }
    drop(view);
    let mut may_warm = session.kind != SessionKind::Observer;
    loop {
        let view = session.view().await;
        let is_missing = |server: &&Arc<Server>| {
            !view.snapshot.is_listed(server)
                && !server.entry.disabled
                && only.is_none_or(|name| name == server.name)
        };
        let (starting, broken): (Vec<_>, Vec<_>) = view
            .servers()
            .filter(is_missing)
            .partition(|server| binder.state_for(&view, server).state == ServerState::Starting);
        if may_warm && !starting.is_empty() {
            may_warm = false;
            binder.warm(session);
        }
        let newest = starting
            .iter()
            .filter_map(|server| binder.wanted_since(server))
            .max();
        if newest.is_none_or(|since| since.elapsed() >= COLD_START_WAIT) {
            let notes = notes(&view, &starting, &broken);
            let is_complete = starting.is_empty() && broken.is_empty();
            return Listed {
                view,
                notes,
                is_complete,
            };
        }
        // A server that fails changes no snapshot, hence the poll.
        let _ = tokio::time::timeout(POLL, binder.catalog.subscribe().changed()).await;
    }
}

/// Waits briefly for servers that have been listed only with other windows' credentials.
pub async fn wait_for_own_listings(session: &Session, only: Option<&str>) {
    list_with_own_credentials(&session.binder, session, only, COLD_START_WAIT).await;
}

fn notes(view: &View<'_>, starting: &[&Arc<Server>], broken: &[&Arc<Server>]) -> Vec<String> {
    let names = |servers: &[&Arc<Server>]| {
        let names = Vec::from_iter(servers.iter().map(|server| &*server.name));
        text::one_line(&names.join(", "), 400)
    };
    let mut notes = Vec::new();
    if !starting.is_empty() {
        let names = names(starting);
        notes.push(format!(
            "Still starting, so not searched: {names}. Search again shortly."
        ));
    }
    if !broken.is_empty() {
        let names = names(broken);
        notes.push(format!(
            "Unavailable, so not searched: {names}. list_servers says why."
        ));
    }
    notes.extend(view.no_servers_note());
    notes.extend(view.stray_names_note());
    notes.extend(view.withheld_notes());
    notes
}

impl Session {
    /// Returns its view after a brief wait for servers that have never been listed.
    ///
    /// It is for reading their lists, so large ones take the rest of the task off the shared
    /// thread.
    pub async fn listed_view(self: &Arc<Self>, only: Option<&str>) -> View<'_> {
        let Listed { view, .. } = wait_for_listings(self, only).await;
        offload::if_large(view.listed_bytes()).await;
        view
    }

    /// Finds a tool by its id, first waiting for its server if that has never been listed.
    ///
    /// A large definition takes the rest of the task off the shared thread.
    pub async fn find_tool(&self, id: &str) -> Result<Arc<Tool>, Failure> {
        let view = self.view().await;
        let tool = match view.tool(id).cloned() {
            Err(Failure::UnknownTool { .. }) => {
                Box::pin(self.find_unlisted_tool(&view, id)).await?
            }
            found => found?,
        };
        offload::if_large(tool.bytes()).await;
        Ok(tool)
    }

    /// Looks for a tool again, after listing the server that its id names if that is still to do.
    async fn find_unlisted_tool(&self, view: &View<'_>, id: &str) -> Result<Arc<Tool>, Failure> {
        let is_named = |server: &&Arc<Server>| {
            let rest = id.strip_prefix(&server.name).unwrap_or_default();
            server.is_runnable() && (rest.starts_with(ToolId::SEPARATOR) || rest.starts_with('_'))
        };
        for server in Vec::from_iter(view.servers().filter(is_named)) {
            if view.snapshot.is_listed(server) {
                wait_for_own_listings(self, Some(&server.name)).await;
            } else {
                self.connect(&server.name).await?;
            }
        }
        self.view_now().tool(id).cloned()
    }
}
