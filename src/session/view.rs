//! The catalog as one session may see it.

use std::sync::Arc;

use indexmap::IndexSet;

use super::context::Context;
use super::failure::{Denial, Failure, Outage};
use super::handle::{Session, SessionKind};
use crate::base::{Cause, ToolId, cause, text};
use crate::catalog::{BuiltInTool, MetaTool, Snapshot, Tool, ToolGroup, Withheld};
use crate::clients::Exclusion;
use crate::config::{BUILT_IN, Server, Settings};
use crate::downstream::Listing;

/// One snapshot, less the servers that are not on offer to one session.
pub struct View<'a> {
    pub snapshot: Arc<Snapshot>,
    pub context: Arc<Context>,
    pub session: &'a Session,
    /// Whether any window's listing may stand in for the session's own.
    pub(super) is_overview: bool,
}

impl Session {
    /// Returns the catalog as it sees it, once its workspace is known if that matters.
    pub async fn view(&self) -> View<'_> {
        let mut view = self.view_now();
        if self.are_client_rules_due(&view.context, &view.snapshot) {
            Box::pin(self.apply_client_rules()).await;
            view = self.view_now();
        }
        if view.context.awaits_roots && view.depends_on_workspace() {
            self.wait_for_roots().await;
            return self.view_now();
        }
        view
    }

    /// Returns the catalog as it sees it at this moment.
    pub fn view_now(&self) -> View<'_> {
        View {
            snapshot: self.around.catalog.snapshot(),
            context: self.context(),
            session: self,
            is_overview: self.kind == SessionKind::Observer,
        }
    }
}

impl View<'_> {
    /// Whether a server is on offer, going by `--servers`, the workspace and the client's rules.
    pub fn sees(&self, server: &Server) -> bool {
        self.session.kind == SessionKind::Observer
            || (self.is_within_reach(server)
                && self.session.exclusion(&self.context, server).is_none())
    }

    fn is_within_reach(&self, server: &Server) -> bool {
        self.session.admits(&server.name) && self.context.is_in_workspaces_of(server)
    }

    /// Whether the workspace matters to any server, or to the rules of the session's client.
    pub fn depends_on_workspace(&self) -> bool {
        self.context.exclusions.is_some()
            || self.session.wrapped.is_some()
            || self
                .snapshot
                .config
                .servers
                .values()
                .any(|server| server.depends_on_workspace())
    }

    pub fn settings(&self) -> &Settings {
        &self.snapshot.config.settings
    }

    /// Returns the session's servers, disabled and faulty ones too.
    pub fn servers(&self) -> impl Iterator<Item = &Arc<Server>> {
        let all = self
            .snapshot
            .config
            .servers
            .values()
            .filter(|_| self.session.wrapped.is_none());
        let is_named = |server: &&Arc<Server>| {
            self.named(&server.name)
                .is_some_and(|it| Arc::ptr_eq(it, server))
        };
        let wrapped = self.snapshot.wrapped_servers().iter().filter(is_named);
        all.chain(wrapped).filter(|server| self.sees(server))
    }

    /// Finds the server that a name means here, whether or not the session may see it.
    ///
    /// A person is also shown the servers in clients' own files.
    pub fn named(&self, name: &str) -> Option<&Arc<Server>> {
        let own = self.session.wrapped.as_ref().map(|it| &it.server);
        let is_person = matches!(
            self.session.kind,
            SessionKind::Commands | SessionKind::Observer
        );
        let wrapped = || {
            self.snapshot
                .wrapped_servers()
                .iter()
                .find(|it| is_person && it.name == name)
        };
        self.snapshot.server(name, own).or_else(wrapped)
    }

    /// Returns a server's note if it is another window's wrapped one, which this session cannot run.
    pub fn ownership_note(&self, server: &Server) -> Option<Cause> {
        let wrapped = server
            .wrapped
            .as_ref()
            .filter(|_| self.session.wrapped.is_none())?;
        Some(wrapped.ownership_note())
    }

    /// Finds one of the session's servers. The error names those that are spelled most like it.
    pub fn server(&self, name: &str) -> Result<&Arc<Server>, Failure> {
        match self.named(name) {
            Some(server) if self.sees(server) => Ok(server),
            Some(server) if let Some(reason) = self.exclusion(server) => Err(Failure::LeftOut {
                server: name.to_owned(),
                reason,
            }),
            _ => {
                let names = self.servers().map(|server| &*server.name);
                Err(Failure::UnknownServer {
                    name: text::one_line(name, 100),
                    nearest: text::nearest(name, names, 20).join(", "),
                })
            }
        }
    }

    /// Finds one of the session's servers, and fails with the cause if it cannot run.
    pub fn runnable_server(&self, name: &str) -> Result<&Arc<Server>, Failure> {
        let server = self
            .server(name)
            .map_err(|unknown| match self.snapshot.config_problem() {
                Some(problem) => Failure::unavailable(name, Outage::Other(problem.clone())),
                None => unknown,
            })?;
        if let Some(note) = self.ownership_note(server) {
            return Err(Failure::unavailable(name, Outage::Other(note)));
        }
        if let Some(problem) = self.snapshot.config_problem()
            && server.wrapped.is_some()
            && !self.snapshot.config.is_from_file
        {
            let cause = cause!("the router's config has an error, so its rules are not known")
                .because(problem.clone());
            return Err(Failure::unavailable(name, Outage::Other(cause)));
        }
        if let Some(fault) = &server.fault {
            return Err(Failure::unavailable(name, Outage::Other(fault.clone())));
        }
        if server.entry.disabled {
            return Err(Failure::unavailable(
                name,
                Outage::Other(cause!(
                    "it is disabled. The user can run `mcp-router enable {name}`",
                    name
                )),
            ));
        }
        Ok(server)
    }

    fn exclusion(&self, server: &Server) -> Option<Exclusion> {
        self.session
            .exclusion(&self.context, server)
            .filter(|_| self.is_within_reach(server))
    }

    /// Says which servers are withheld because of the client's rules, and how to get them back.
    pub fn withheld_notes(&self) -> Vec<String> {
        let mut by_reason = indexmap::IndexMap::<String, Vec<&str>>::new();
        for server in self
            .snapshot
            .config
            .servers
            .values()
            .filter(|it| it.is_runnable())
        {
            if let Some(reason @ Exclusion::Rule { .. }) = self.exclusion(server) {
                by_reason
                    .entry(reason.to_string())
                    .or_default()
                    .push(&server.name);
            }
        }
        let note = |(reason, names): (String, Vec<&str>)| {
            format!(
                "Withheld from this window: {}. {reason}",
                text::one_line(&names.join(", "), 400)
            )
        };
        let wrapped = self
            .servers()
            .filter(|it| self.ownership_note(it).is_some());
        let names = text::one_line(
            &Vec::from_iter(wrapped.map(|it| it.name.as_str())).join(", "),
            400,
        );
        let of_clients = (!names.is_empty())
            .then(|| format!("Only their own clients can call these servers: {names}."));
        by_reason
            .into_iter()
            .take(5)
            .map(note)
            .chain(of_clients)
            .collect()
    }

    /// Checks the name in a `server` filter, which may also be a group that is no server's.
    pub fn check_filter(&self, name: &str) -> Result<(), Failure> {
        if !self.groups().any(|group| group.name == name) {
            self.server(name)?;
        }
        Ok(())
    }

    /// Says how to add servers, if the config has none.
    pub fn no_servers_note(&self) -> Option<Cause> {
        let config = &self.snapshot.config;
        if !config.servers.is_empty() || self.servers().next().is_some() {
            return None;
        }
        Some(match self.snapshot.config_problem() {
            Some(problem) => cause!("No servers are loaded, because the config has an error")
                .because(problem.clone()),
            None => cause!(
                "No servers yet. `mcp-router init` or `mcp-router add` adds them, as does an entry \
                 under \"mcpServers\" in {path}.",
                path = config.path.display()
            ),
        })
    }

    /// Names the servers in `connect --servers` that do not exist, if there are any.
    pub fn stray_names_note(&self) -> Option<String> {
        let exists = |name: &str| {
            self.snapshot.config.servers.contains_key(name)
                || self.snapshot.groups.iter().any(|group| group.name == name)
        };
        let named = self.session.only.iter().flatten().map(String::as_str);
        let strays = Vec::from_iter(named.filter(|name| !exists(name)));
        let names = text::one_line(&strays.join(", "), 400);
        if names.is_empty() {
            return None;
        }
        Some(format!(
            "Named in `connect --servers`, but not in the config: {names}."
        ))
    }

    /// Whether the session may see a group's tools.
    pub fn shows(&self, group: &ToolGroup) -> bool {
        match self.named(&group.name) {
            Some(server) if group.is_registered() => self.sees(server),
            Some(server) => {
                self.sees(server)
                    && self
                        .group_of(server)
                        .is_some_and(|own| std::ptr::eq(&**own, group))
            }
            None => {
                group.name == BUILT_IN
                    || (group.is_registered() && self.session.admits(&group.name))
            }
        }
    }

    /// Returns the tools of a server as they are listed for this session, or the router's own. It
    /// does not check that the session sees the server.
    pub fn group(&self, name: &str) -> Option<&Arc<ToolGroup>> {
        match self.named(name) {
            Some(server) => self.group_of(server),
            None => self.snapshot.group(name).filter(|_| name == BUILT_IN),
        }
    }

    fn group_of(&self, server: &Server) -> Option<&Arc<ToolGroup>> {
        let own = self.session.read_slot(&server.name, |slot| {
            let instance = slot.instance_of(server).map(|it| &it.listing_owner);
            self.snapshot.group_of(server, instance, slot.key(server))
        });
        let is_foreign = server.wrapped.is_some() && self.session.wrapped.is_none();
        let latest = || self.snapshot.groups_of(&server.launch_digest).first();
        own.or_else(|| latest().filter(|_| self.is_overview || is_foreign))
    }

    /// Whether the session's tools of a server are known.
    pub fn is_listed(&self, server: &Server) -> bool {
        self.group_of(server)
            .is_some_and(|group| group.listing.is_some())
    }

    /// Makes it show a server's latest listing where the session has none, if it is for a person.
    pub fn for_report(self) -> Self {
        let is_overview = self.is_overview || self.session.kind == SessionKind::Commands;
        Self {
            is_overview,
            ..self
        }
    }

    /// Returns the bytes of all that the session's servers have listed.
    pub fn listed_bytes(&self) -> usize {
        let listings = self.groups().filter_map(|group| group.listing.as_ref());
        listings.map(|listing| listing.summary().bytes).sum()
    }

    pub fn groups(&self) -> impl Iterator<Item = &Arc<ToolGroup>> {
        self.snapshot
            .groups
            .iter()
            .filter(|group| self.shows(group))
    }

    /// Returns the groups that servers have listed, without the router's own and registered tools.
    pub fn listed_groups(&self) -> impl Iterator<Item = &Arc<ToolGroup>> {
        self.groups().filter(|group| group.listing.is_some())
    }

    /// Applies rules and pins to a listing of the session's instance.
    pub fn tools_of(&self, server: &Server, listing: &Arc<Listing>) -> Arc<ToolGroup> {
        match self
            .group(&server.name)
            .filter(|it| it.is_made_from(listing))
        {
            Some(group) => Arc::clone(group),
            // A connection has its new listing a moment before the catalog does.
            None => Arc::new(
                self.session
                    .around
                    .catalog
                    .review(server, self.settings(), listing),
            ),
        }
    }

    /// Finds a server's tool by its exact name.
    pub fn tool_of(&self, server: &str, name: &str) -> Option<Result<&Arc<Tool>, Withheld>> {
        self.group(server)
            .filter(|group| self.shows(group))?
            .find(name)
    }

    /// Finds a tool by its id. `SERVER_TOOL`, `SERVER__TOOL` and a bare name do as well, where
    /// they fit only one tool.
    pub fn tool(&self, id: &str) -> Result<&Arc<Tool>, Failure> {
        let of_server = ToolId::split(id).and_then(|(server, name)| self.tool_of(server, name));
        if let Some(found) = of_server.or_else(|| self.registered_tool(id)) {
            return found.map_err(|reason| Failure::withheld(id, reason));
        }
        if let Some(found) = self.loosely_named_tool(id) {
            return found;
        }
        if BuiltInTool::from_id(id).is_some_and(BuiltInTool::is_managing) {
            return Err(Failure::Denied {
                id: id.to_owned(),
                reason: Denial::Managing,
            });
        }
        Err(self.explain_unknown(id))
    }

    fn registered_tool(&self, id: &str) -> Option<Result<&Arc<Tool>, Withheld>> {
        self.groups()
            .filter(|group| group.is_registered())
            .find_map(|group| group.find(id))
    }

    fn loosely_named_tool(&self, id: &str) -> Option<Result<&Arc<Tool>, Failure>> {
        let mut matches = Vec::new();
        for group in self.groups().filter(|group| !group.is_registered()) {
            let after_server = id.strip_prefix(&group.name).unwrap_or_default();
            let names = [
                Some(id),
                after_server.strip_prefix('_'),
                after_server.strip_prefix("__"),
            ];
            for name in names.into_iter().flatten() {
                if let Some(found) = group.find(name) {
                    let withheld =
                        |reason| Failure::withheld(&ToolId::new(&group.name, name), reason);
                    matches.push(found.map_err(withheld));
                }
            }
        }
        if matches.len() == 1 {
            matches.pop()
        } else {
            None
        }
    }

    /// Says why an id names no tool: its server is off, or it is misspelt.
    fn explain_unknown(&self, id: &str) -> Failure {
        let (server, name) = ToolId::split(id).unwrap_or(("", id));
        if self.named(server).is_some()
            && let Err(off @ (Failure::Unavailable { .. } | Failure::LeftOut { .. })) = self
                .server(server)
                .and_then(|_| self.runnable_server(server))
        {
            return off;
        }
        if self.named(server).is_none()
            && let Some(reason) = self
                .context
                .exclusions
                .as_ref()
                .and_then(|it| it.of_name(server))
        {
            return Failure::LeftOut {
                server: server.to_owned(),
                reason,
            };
        }
        // A catalog can be huge, so spelling is compared mainly with tools that share the server
        // or a word.
        let tools = || self.groups().flat_map(|group| &group.tools);
        let is_related = |tool: &&Arc<Tool>| {
            *tool.server == *server
                || name
                    .split(['_', '-'])
                    .take(8)
                    .any(|word| tool.name.contains(word))
        };
        let related = tools().filter(is_related).take(2000);
        let candidates: IndexSet<&str> = related
            .chain(tools().take(1000))
            .map(|tool| tool.id.as_str())
            .collect();
        let search = if self.session.kind == SessionKind::Commands {
            "`mcp-router search`"
        } else {
            MetaTool::roles(self.settings().toolset).search.as_str()
        };
        Failure::UnknownTool {
            id: text::one_line(id, 200),
            nearest: text::nearest(id, candidates, 3).join(", "),
            search,
        }
    }
}
