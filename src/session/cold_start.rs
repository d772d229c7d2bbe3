//! Waits briefly for a session's listings, so that its first search can find every server.

use std::sync::Arc;
use std::time::Duration;

use super::failure::Failure;
use super::handle::{Session, SessionKind};
use super::server_state::ServerState;
use super::slot::Purpose;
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
    let is_starting = |view: &View<'_>, server: &Server| {
        !view.is_listed(server) && view.state_of(server).state == ServerState::Starting
    };
    let view = session
        .wait_while(Purpose::Request, only, is_starting)
        .await;
    let is_missing = |server: &&Arc<Server>| {
        !server.entry.disabled
            && only.is_none_or(|name| name == server.name)
            && !view.is_listed(server)
    };
    let (starting, broken): (Vec<_>, Vec<_>) = view
        .servers()
        .filter(is_missing)
        .partition(|server| is_starting(&view, server));
    let notes = notes(&view, &starting, &broken);
    let is_complete = starting.is_empty() && broken.is_empty();
    Listed {
        view,
        notes,
        is_complete,
    }
}

fn notes(view: &View<'_>, starting: &[&Arc<Server>], broken: &[&Arc<Server>]) -> Vec<String> {
    let names = |servers: &[&Arc<Server>]| {
        let names = Vec::from_iter(servers.iter().map(|server| &*server.name));
        text::one_line(&names.join(", "), 400)
    };
    let has_failed = |server: &&Arc<Server>| !view.state_of(server).cause.is_empty();
    let (crashing, starting): (Vec<_>, Vec<_>) = starting.iter().copied().partition(has_failed);
    let mut notes = Vec::new();
    if !crashing.is_empty() {
        let names = names(&crashing);
        notes.push(format!(
            "Keeps crashing, so not searched: {names}. list_servers says why."
        ));
    }
    if !starting.is_empty() {
        let names = names(&starting);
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
    notes.extend(view.no_servers_note().map(|it| it.to_string()));
    notes.extend(view.stray_names_note());
    notes.extend(view.withheld_notes());
    notes
}

impl Session {
    /// Prepares its servers, or `only` one, and returns its view once none `is_awaited` or the time
    /// is up.
    async fn wait_while(
        self: &Arc<Self>,
        purpose: Purpose,
        only: Option<&str>,
        is_awaited: impl Fn(&View<'_>, &Server) -> bool,
    ) -> View<'_> {
        loop {
            let mut changes = self.view_changes();
            let view = self.view().await;
            self.prepare(purpose, only);
            let has_time = |server: &Server| {
                let began =
                    self.read_slot(&server.name, |slot| Some(slot.resolution_of(server)?.began));
                began.is_some_and(|began| began.elapsed() < COLD_START_WAIT)
            };
            let waits_for = |server: &Arc<Server>| {
                only.is_none_or(|name| name == server.name)
                    && has_time(server)
                    && is_awaited(&view, server)
            };
            if !view.servers().any(waits_for) {
                // A listing may have arrived since the view was made.
                return self.view_now();
            }
            // A server that fails changes no view, hence the poll.
            let _ = tokio::time::timeout(POLL, changes.next()).await;
        }
    }

    /// Returns its view once the listings that are cached for it have been found. It waits for no
    /// server to start.
    pub async fn cached_view(self: &Arc<Self>, purpose: Purpose, only: Option<&str>) -> View<'_> {
        let is_unresolved = |_: &View<'_>, server: &Server| {
            self.read_slot(&server.name, |slot| {
                Some(slot.resolution_of(server)?.outcome.is_none())
            }) == Some(true)
        };
        self.wait_while(purpose, only, is_unresolved).await
    }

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
    pub async fn find_tool(self: &Arc<Self>, id: &str) -> Result<Arc<Tool>, Failure> {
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
    async fn find_unlisted_tool(
        self: &Arc<Self>,
        view: &View<'_>,
        id: &str,
    ) -> Result<Arc<Tool>, Failure> {
        let is_named = |server: &&Arc<Server>| {
            let rest = id.strip_prefix(&server.name).unwrap_or_default();
            server.is_runnable() && (rest.starts_with(ToolId::SEPARATOR) || rest.starts_with('_'))
        };
        let named = Vec::from_iter(view.servers().filter(is_named));
        for server in &named {
            let only = Some(server.name.as_str());
            if !self
                .cached_view(Purpose::Call, only)
                .await
                .is_listed(server)
            {
                self.route(&server.name).await?;
            }
        }
        match self.view_now().tool(id) {
            // The id may be a bare name, or a slip that only the other servers' tools can put right.
            Err(Failure::UnknownTool { .. }) if self.kind != SessionKind::Observer => self
                .cached_view(Purpose::Call, None)
                .await
                .tool(id)
                .cloned(),
            found => found.cloned(),
        }
    }
}
