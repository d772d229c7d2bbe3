//! The catalog as one window may see it.

use std::sync::Arc;

use super::{Failure, Router, Window};
use crate::base::text;
use crate::catalog::{Shelf, Snapshot, Tool, Withheld};
use crate::config::{BUILT_IN, Server, Settings};

pub struct View<'a> {
    pub snapshot: Arc<Snapshot>,
    pub window: &'a Window,
}

impl Router {
    pub(super) async fn view<'a>(&self, window: &'a Window) -> View<'a> {
        if window.is_awaiting_roots() && self.depends_on_workspace() {
            window.roots_known().await;
        }
        self.view_now(window)
    }

    pub(super) fn view_now<'a>(&self, window: &'a Window) -> View<'a> {
        View {
            snapshot: self.catalog.snapshot(),
            window,
        }
    }

    pub fn depends_on_workspace(&self) -> bool {
        self.catalog
            .snapshot()
            .config
            .servers
            .values()
            .any(|server| server.heeds_workspace())
    }
}

impl View<'_> {
    pub fn settings(&self) -> &Settings {
        &self.snapshot.config.settings
    }

    /// Disabled and faulty ones too.
    pub fn servers(&self) -> impl Iterator<Item = &Arc<Server>> {
        self.snapshot
            .config
            .servers
            .values()
            .filter(|server| self.window.sees(server))
    }

    pub fn server(&self, name: &str) -> Result<&Arc<Server>, Failure> {
        self.snapshot
            .config
            .servers
            .get(name)
            .filter(|server| self.window.sees(server))
            .ok_or_else(|| {
                let nearest =
                    text::nearest(name, self.servers().map(|server| &*server.name), 20).join(", ");
                Failure::UnknownServer {
                    name: text::one_line(name, 100),
                    nearest,
                }
            })
    }

    /// A `server` filter may also name a shelf that is no server's, such as the router's own.
    pub fn check_filter(&self, name: &str) -> Result<(), Failure> {
        if self.shelves().any(|shelf| shelf.name == name) {
            Ok(())
        } else {
            self.server(name).map(drop)
        }
    }

    /// A note, where the window is limited to servers that do not exist.
    pub fn stray_names(&self) -> Option<String> {
        let is_stray = |name: &&str| {
            !self.snapshot.config.servers.contains_key(*name)
                && self.snapshot.shelves.iter().all(|it| it.name != *name)
        };
        let names = Vec::from_iter(
            self.window
                .only
                .iter()
                .flatten()
                .map(String::as_str)
                .filter(is_stray),
        )
        .join(", ");
        (!names.is_empty()).then(|| {
            format!(
                "Named in `connect --servers`, but not in the config: {}.",
                text::one_line(&names, 400)
            )
        })
    }

    pub fn shows(&self, shelf: &Shelf) -> bool {
        match self.snapshot.config.servers.get(&shelf.name) {
            Some(server) => self.window.sees(server),
            None => shelf.name == BUILT_IN || self.window.admits(&shelf.name),
        }
    }

    pub fn shelves(&self) -> impl Iterator<Item = &Arc<Shelf>> {
        self.snapshot
            .shelves
            .iter()
            .filter(|shelf| self.shows(shelf))
    }

    /// What servers offer, as opposed to the router itself and registrations.
    pub fn listed_shelves(&self) -> impl Iterator<Item = &Arc<Shelf>> {
        self.shelves().filter(|shelf| shelf.listing.is_some())
    }

    pub fn on_shelf(&self, server: &str, name: &str) -> Option<Result<&Arc<Tool>, Withheld>> {
        self.snapshot
            .shelf(server)
            .filter(|shelf| self.shows(shelf))?
            .find(name)
    }

    /// The tool with this id. `SERVER_TOOL`, `SERVER__TOOL` and a bare name do as well, where they fit only one tool.
    pub fn tool(&self, id: &str) -> Result<&Arc<Tool>, Failure> {
        let as_given = |found: Result<_, _>| found.map_err(|reason| Failure::withheld(id, reason));
        let exact = id
            .split_once("::")
            .and_then(|(server, name)| self.on_shelf(server, name));
        let registered = || {
            self.shelves()
                .filter(|shelf| shelf.is_registered())
                .find_map(|shelf| shelf.find(id))
        };
        let loose = || {
            let mut fitting = self
                .shelves()
                .filter(|shelf| !shelf.is_registered())
                .flat_map(|shelf| {
                    let rest = id.strip_prefix(&shelf.name);
                    let names = [
                        Some(id),
                        rest.and_then(|it| it.strip_prefix('_')),
                        rest.and_then(|it| it.strip_prefix("__")),
                    ];
                    names.into_iter().flatten().filter_map(|name| {
                        let withheld =
                            |reason| Failure::withheld(&format!("{}::{name}", shelf.name), reason);
                        Some(shelf.find(name)?.map_err(withheld))
                    })
                });
            fitting.next().filter(|_| fitting.next().is_none())
        };
        match exact.or_else(registered).map(as_given).or_else(loose) {
            Some(found) => found,
            None => Err(super::tools::refuse_managing(id).unwrap_or_else(|| self.unknown(id))),
        }
    }

    fn unknown(&self, id: &str) -> Failure {
        let (server, name) = id.split_once("::").unwrap_or(("", id));
        if let Some(off) = self
            .server(server)
            .ok()
            .filter(|server| !server.is_runnable())
        {
            let cause = off.fault.clone().unwrap_or_else(|| {
                format!("it is disabled. The user can run `mcp-router enable {server}`")
            });
            return Failure::unavailable(server, cause);
        }
        // Spelling is compared only with what shares the server or a word, as a catalog can be huge.
        let tools = || self.shelves().flat_map(|shelf| &shelf.tools);
        let is_related = |tool: &&Arc<Tool>| {
            *tool.server == *server
                || name
                    .split(['_', '-'])
                    .take(8)
                    .any(|word| tool.name.contains(word))
        };
        let mut candidates: indexmap::IndexSet<&str> = tools()
            .filter(is_related)
            .take(2000)
            .map(|tool| &*tool.id)
            .collect();
        candidates.extend(tools().take(1000).map(|tool| &*tool.id));
        let [search, ..] = super::tools::flow(self.settings().toolset);
        let nearest = text::nearest(id, candidates, 3).join(", ");
        Failure::UnknownTool {
            id: text::one_line(id, 200),
            nearest,
            search,
        }
    }
}
