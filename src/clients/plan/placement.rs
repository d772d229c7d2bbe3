//! Chooses for each of a client's servers between search mode, direct mode and leaving it in place.

use std::path::Path;

use crate::base::home::Home;
use crate::clients::known::{Client, ProjectEntry};
use crate::clients::read::files::ClientFile;
use crate::clients::read::git;
use crate::clients::read::survey::{Access, FileSurvey, Survey, Surveyed};
use crate::clients::read::survey::{Mode, Placement};
use crate::clients::rules::identity::has_same_launch;
use crate::clients::rules::locations::Locations;
use crate::clients::rules::rule::{Effect, Rule};
use crate::clients::rules::scanner::Scanner;
use crate::config::Config;

/// What a command asks of a survey.
#[derive(Clone, Copy, Default)]
pub struct ModeChoice<'a> {
    /// Without one, a server that has been moved keeps its mode.
    pub mode: Option<Mode>,
    /// The only file to change, even if git tracks it.
    pub named_file: Option<&'a Path>,
    /// If given, a server that this config lacks stays in place.
    pub only_servers_of: Option<&'a Config>,
}

impl Survey {
    /// Surveys the files of one client, and chooses a placement for each server.
    pub fn plan(
        home: &Home,
        locations: &Locations,
        files: &[ClientFile],
        request: ModeChoice<'_>,
    ) -> Self {
        let mut survey = Self::read(home, locations, files);
        survey.mode = request.mode;
        let client = survey.client;
        let scanner = Scanner::new(locations);
        let rules = survey.rules_in_force();
        for file in &mut survey.files {
            file.access = access_to(&file.file, request.named_file);
            let is_named = file.access == Access::Editable && request.named_file.is_some();
            file.is_shared =
                is_named && file.file.project.is_some() && git::may_be_tracked(&file.file.path);
            if file.access == Access::NotNamed {
                continue;
            }
            for server in &mut file.servers {
                let name = server.entry.name();
                let state = match &file.file.project {
                    Some(project) => (client.project_entry_state)(&scanner, project, name),
                    None => ProjectEntry::Runs,
                };
                let facts = Facts {
                    client,
                    request,
                    is_tracked: file.access == Access::Tracked,
                    is_shared: file.is_shared,
                    state,
                    rules: &rules,
                };
                facts.choose(server);
            }
        }
        // Each change can call for another.
        while let Some((file, server, reason)) = survey.next_that_cannot_be_searched() {
            let server = &mut survey.files[file].servers[server];
            server.wanted = Placement::Direct;
            server.reason = reason;
        }
        survey
    }

    /// Finds a server that is wanted in search mode, and needs its own entry because of another.
    /// Returns the index of its file, its index there, and the reason.
    fn next_that_cannot_be_searched(&self) -> Option<(usize, usize, String)> {
        for (file_index, file) in self.files.iter().enumerate() {
            for (index, server) in file.servers.iter().enumerate() {
                if file.access == Access::Editable
                    && server.wanted == Placement::Search
                    && let Some(reason) = self.reason_for_own_entry(file, server)
                {
                    return Some((file_index, index, reason));
                }
            }
        }
        None
    }

    fn reason_for_own_entry(&self, file: &FileSurvey, server: &Surveyed) -> Option<String> {
        for other_file in &self.files {
            for other in &other_file.servers {
                if other.wanted == Placement::Search {
                    continue;
                }
                let name = other.entry.name();
                // The search entry leaves out both.
                if other.entry.launch == server.entry.launch {
                    return Some(format!("it is a copy of {name}, which is not searched"));
                }
                // Without the project's entry, the user's would come back into force there.
                if name == server.entry.name()
                    && file.is_of_project(server)
                    && !other_file.is_of_project(other)
                {
                    return Some(format!("it takes the place of your own {name} here"));
                }
            }
        }
        None
    }
}

fn access_to(file: &ClientFile, named_file: Option<&Path>) -> Access {
    match named_file {
        Some(path) if file.is(path) => Access::Editable,
        Some(_) => Access::NotNamed,
        None if git::may_be_tracked(&file.path) => Access::Tracked,
        None => Access::Editable,
    }
}

/// What the choice for one server depends on, besides the server.
struct Facts<'a> {
    client: &'static Client,
    request: ModeChoice<'a>,
    is_tracked: bool,
    is_shared: bool,
    state: ProjectEntry,
    /// The client's rules that the user has not given up.
    rules: &'a [Rule],
}

impl Facts<'_> {
    /// Sets where a server is wanted, and why.
    fn choose(&self, server: &mut Surveyed) {
        let on_launch = server.rule_on_launch(self.rules);
        server.is_forbidden = on_launch.is_some() || self.state == ProjectEntry::AwaitsApproval;
        server.is_off |= self.state == ProjectEntry::SwitchedOff;
        let (wanted, reason) = if self.keeps_mode(server) {
            (server.current, "as before".to_owned())
        } else if let Some(reason) = self.reason_to_stay(server, on_launch) {
            (Placement::InPlace, reason)
        } else {
            self.best_mode(server)
        };
        server.wanted = wanted;
        server.reason = reason;
        if let (Some(config), Ok(theirs)) = (self.request.only_servers_of, &server.entry.server)
            && server.current == Placement::InPlace
            && server.needs_import()
            && !config
                .servers
                .values()
                .any(|ours| has_same_launch(&ours.entry, &theirs.entry))
        {
            server.wanted = Placement::InPlace;
            server.reason = "the router does not have it; `mcp-router import` copies it".into();
        }
    }

    fn keeps_mode(&self, server: &Surveyed) -> bool {
        match server.current {
            Placement::InPlace => false,
            _ if self.is_tracked => true,
            _ if self.request.mode.is_some() => false,
            // The search entry leaves it out, so only its own entry can switch it on again.
            Placement::Search if server.is_off => false,
            Placement::Direct | Placement::Search => server.bypassed_rule(self.rules).is_none(),
        }
    }

    fn reason_to_stay(&self, server: &Surveyed, on_launch: Option<&Rule>) -> Option<String> {
        let theirs = match &server.entry.server {
            Ok(theirs) => &theirs.entry,
            Err(reason) => return Some(reason.clone()),
        };
        if let Some(rule) = on_launch {
            return Some(format!("{rule} goes by its command or URL"));
        }
        let reason = if self.is_tracked {
            "git tracks this file, and others who use it have no such router. To change it \
             anyway, name it in `mcp-router install FILE`"
        } else if self.is_shared && theirs.url.is_some() && self.request.mode != Some(Mode::Search)
        {
            "it is remote, and others who use this file have no copy of it"
        } else if server.is_off {
            "it is switched off"
        } else if self.state == ProjectEntry::AwaitsApproval {
            "it still awaits your approval in the client"
        } else if self.state == ProjectEntry::ApprovedByContent {
            "the client approves a project's entry by its command, and would ask again"
        } else if theirs.url.is_some()
            && self.client.defers_tools
            && self.request.mode != Some(Mode::Search)
        {
            "it is remote, so there is no process to save, and the client holds its sign-in"
        } else {
            return None;
        };
        Some(reason.to_owned())
    }

    fn best_mode(&self, server: &Surveyed) -> (Placement, String) {
        let rules = server.rules.iter();
        let naming = rules.min_by_key(|it| (it.effect == Effect::Approves, it.is_catch_all()));
        match (self.request.mode, naming) {
            (Some(Mode::Search), _) => (Placement::Search, "as --mode asks".into()),
            (Some(Mode::Direct), _) => (Placement::Direct, "as --mode asks".into()),
            _ if self.is_shared => (
                Placement::Direct,
                "others use this file, so its servers stay defined in it".into(),
            ),
            (_, Some(rule)) => (Placement::Direct, format!("{rule} may name it")),
            (_, None) if self.client.defers_tools => (
                Placement::Direct,
                format!("{} defers tools itself", self.client.name),
            ),
            (_, None) if server.entry.written["required"] == true => {
                (Placement::Direct, "it is marked as required".into())
            }
            (_, None) => (Placement::Search, "no rule names it".into()),
        }
    }
}
