//! The servers that a client must not reach through its search entry or its shell.
//!
//! They are worked out from the client's own files whenever those or the config change. So a
//! project's entry cannot override them, and a rule that was added after `install` holds too.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::counterpart;
use super::exclusion::Exclusion;
use crate::base::home::Home;
use crate::base::worktree::Worktree;
use crate::base::{Env, LaunchDigest};
use crate::clients::known::{CLIENTS, Client, Forwarding, client_with_id};
use crate::clients::read::entries::Role;
use crate::clients::read::files::ClientFile;
use crate::clients::read::receipt::{self, Receipt};
use crate::clients::read::survey::Placement;
use crate::clients::read::survey::{FileSurvey, Survey, Surveyed};
use crate::clients::rules::identity::{CommandOrUrl, keeps_filters};
use crate::clients::rules::locations::{Consulted, Locations};
use crate::clients::rules::rule::{Effect, Rule, Subject};
use crate::clients::rules::scanner::Scanner;
use crate::config::{Config, Package, Server};

/// A server that was moved out of the client for search.
struct Searched {
    /// Its name in the router's config.
    server: String,
    name_in_client: String,
    /// The client's entry for it.
    original: Arc<Server>,
    launch: CommandOrUrl,
}

/// What one client's files say, for one window.
#[derive(Default)]
pub struct Exclusions {
    client_id: String,
    /// What to give `install` for this client.
    install_target: String,
    /// What is left out together with its twins.
    by_launch: HashMap<CommandOrUrl, Exclusion>,
    /// What is left out by its name in the router's config.
    by_name: HashMap<String, Exclusion>,
    searched: Vec<Searched>,
    /// The names and packages under which no other client's server may stand in.
    guarded: Vec<(String, Option<Package>, Exclusion)>,
    /// The names of the client's own entries.
    own_names: HashSet<String>,
    config: Weak<Config>,
    pub(super) consulted: Consulted,
    /// The rules that the user has not given up.
    rules: Vec<Rule>,
    /// By launch digest, which covers a server's name too. They hold for one config.
    verdicts: Mutex<HashMap<LaunchDigest, Option<Exclusion>>>,
}

/// Finds the id of the client that gives this name in a handshake, if `install` has chosen modes
/// for it. The entries of the first release go on as they were.
pub fn installed_client_named(home: &Home, handshake_name: &str) -> Option<String> {
    let client = CLIENTS.iter().find(|client| {
        let start = client.handshake_name;
        start.is_some_and(|start| handshake_name.starts_with(start))
    })?;
    let mut receipts = Receipt::all(home).into_iter().flatten();
    let is_installed = receipts.any(|it| it.client == client.id && it.modes.is_some());
    is_installed.then(|| client.id.to_owned())
}

/// Returns each set of variables by which a window's client may have found its files.
///
/// A client that withholds variables from the shim may have any that `install` has noted.
fn possible_variables(home: &Home, client: &Client, window: &Env) -> Vec<Env> {
    let mut possible = Vec::new();
    if !matches!(client.forwarding, Forwarding::Nothing) {
        for receipt in Receipt::all(home).into_iter().flatten() {
            if receipt.client == client.id
                && let Some(modes) = receipt.modes
            {
                let mut variables = modes.variables;
                variables.extend(window.clone());
                if !possible.contains(&variables) {
                    possible.push(variables);
                }
            }
        }
    }
    if possible.is_empty() {
        possible.push(window.clone());
    }
    possible
}

/// Whether an entry applies in a window with these folders. The user's file may also have entries
/// for other projects.
fn applies_in(server: &Surveyed, folders: &[PathBuf]) -> bool {
    match &server.entry.server {
        Ok(theirs) if server.entry.is_under_projects() => {
            folders.iter().any(|it| theirs.is_offered_in(Some(it)))
        }
        _ => true,
    }
}

impl Exclusions {
    /// Reads the files of a client, for a window with these variables and folders.
    pub(super) fn read(
        home: &Home,
        config: &Arc<Config>,
        client_id: &str,
        env: &Env,
        folders: &[PathBuf],
    ) -> Self {
        let client = client_with_id(client_id);
        let mut exclusions = Self {
            client_id: client_id.to_owned(),
            install_target: client_id.to_owned(),
            config: Arc::downgrade(config),
            ..Self::default()
        };
        exclusions.consulted.note_path(&receipt::folder(home));
        let in_main = |folder: &PathBuf| Worktree::of(folder)?.in_main(folder);
        let of_main = folders
            .iter()
            .filter(|_| client.shares_with_worktrees)
            .filter_map(in_main);
        let folders = &Vec::from_iter(folders.iter().cloned().chain(of_main));
        for variables in possible_variables(home, client, env) {
            let locations = Locations::new(variables, folders.clone());
            let mut files = client.files_upwards(&locations);
            if client.user_files.is_empty() {
                files = ClientFile::of_unknown_clients(home);
                files.retain(|file| file.client_id() == client_id && locations.is_file(&file.path));
            }
            if files.is_empty() {
                let mut scanner = Scanner::new(&locations);
                (client.read_rules)(&mut scanner);
                exclusions.rules.extend(scanner.rules);
            } else {
                exclusions.learn(&Survey::read(home, &locations, &files), config, folders);
            }
            exclusions.consulted.add(locations.consulted.take(), env);
        }
        exclusions
    }

    /// Whether they were worked out for this very config.
    pub fn is_for(&self, config: &Arc<Config>) -> bool {
        std::ptr::eq(self.config.as_ptr(), Arc::as_ptr(config))
    }

    /// Notes the entries that were wrapped or direct, and that the user has deleted since.
    fn learn_deleted(&mut self, file: &FileSurvey, folders: &[PathBuf]) {
        let Some(modes) = &file.receipt.modes else {
            return;
        };
        let deleted = |place: &[String]| {
            let is_elsewhere = matches!(place, [key, project, ..] if key == "projects" && !folders.iter().any(|it| it.starts_with(project)));
            let is_there = file.servers.iter().any(|it| it.entry.raw.place == place);
            place.last().filter(|_| !is_elsewhere && !is_there).cloned()
        };
        for (place, package) in &modes.wrapped {
            if let Some(name) = deleted(place) {
                self.guarded.push((
                    name.clone(),
                    Some(package.clone()),
                    Exclusion::Deleted(name),
                ));
            }
        }
        for moved in modes.moved.iter().filter(|it| it.is_direct) {
            if let Some(name) = deleted(&moved.place) {
                self.by_name
                    .insert(moved.server.clone(), Exclusion::Deleted(name));
            }
        }
    }

    fn learn(&mut self, survey: &Survey, config: &Config, folders: &[PathBuf]) {
        self.rules.extend(survey.rules_in_force());
        let mut servers = Vec::new();
        for file in &survey.files {
            if !file.file.is_of_a_known_client() {
                self.install_target = file.file.quoted_path();
            }
            self.learn_deleted(file, folders);
            let here = file.servers.iter().filter(|it| applies_in(it, folders));
            servers.extend(here.map(|server| (file, server)));
            for entry in &file.router_entries {
                if let Role::Direct(server) = &entry.role {
                    let reason = Exclusion::OwnEntry(entry.name().to_owned());
                    self.by_name.insert(server.clone(), reason.clone());
                    if let Some(server) = config.servers.get(server) {
                        self.leave_out_with_twins(server, reason);
                    }
                }
            }
        }
        for (file, server) in &servers {
            self.learn_server(config, file, server);
        }
        for (file, server) in &servers {
            let name = server.entry.name();
            let is_shadowed = !file.is_of_project(server)
                && servers
                    .iter()
                    .any(|(file, other)| file.is_of_project(other) && other.entry.name() == name);
            if is_shadowed && let Some(ours) = counterpart::of_moved(config, file, server) {
                let reason = Exclusion::Shadowed(name.to_owned());
                self.by_name.entry(ours.name.clone()).or_insert(reason);
            }
        }
    }

    fn leave_out_with_twins(&mut self, server: &Server, reason: Exclusion) {
        let launch = CommandOrUrl::of(&server.entry);
        self.by_name.insert(server.name.clone(), reason.clone());
        self.by_launch.insert(launch, reason);
    }

    /// Notes one of the client's servers.
    fn learn_server(&mut self, config: &Config, file: &FileSurvey, surveyed: &Surveyed) {
        let name = surveyed.entry.name().to_owned();
        let Some(launch) = surveyed.entry.launch.clone() else {
            return;
        };
        let ours = counterpart::of_moved(config, file, surveyed);
        if let Some(old) = counterpart::outdated(config, file, surveyed) {
            self.by_name
                .insert(old.name.clone(), Exclusion::OwnEntry(name.clone()));
        }
        if surveyed.current != Placement::Search && !surveyed.is_off {
            self.own_names.insert(name.clone());
        }
        let restricts =
            |rule: &Rule| rule.effect != Effect::Approves && rule.is_bypassed_for(&name);
        if surveyed.current != Placement::Search
            && (surveyed.has_filters() || surveyed.rules.iter().any(restricts))
        {
            self.guarded.push((
                name.clone(),
                surveyed.package(),
                Exclusion::Restricted(name.clone()),
            ));
        }
        let reason = match surveyed.current {
            Placement::InPlace | Placement::Direct if surveyed.is_off => {
                Exclusion::SwitchedOff(name)
            }
            Placement::InPlace | Placement::Direct => Exclusion::OwnEntry(name),
            Placement::Search if surveyed.is_off => match surveyed.bypassed_rule(&self.rules) {
                Some(rule) => self.because_of(rule, true),
                None => Exclusion::SwitchedOff(name),
            },
            Placement::Search => {
                if let (Some(ours), Ok(original)) = (ours, &surveyed.entry.server) {
                    self.searched.push(Searched {
                        server: ours.name.clone(),
                        name_in_client: name,
                        original: Arc::clone(original),
                        launch,
                    });
                }
                return;
            }
        };
        // The user may have changed it in the router's config since it was moved.
        if let Some(ours) = ours {
            self.leave_out_with_twins(ours, reason.clone());
        }
        self.by_launch.insert(launch, reason);
    }

    /// Explains a name that is no server of the router's, if the client has an entry of that name.
    pub fn of_name(&self, name: &str) -> Option<Exclusion> {
        self.own_names.get(name).cloned().map(Exclusion::OwnEntry)
    }

    /// Returns why a wrapped server with this command line must not run, if it must not.
    pub fn of_command(&self, words: &[String]) -> Option<Exclusion> {
        // A list of the allowed entries has let this one start.
        let mut rules = self
            .rules
            .iter()
            .filter(|it| matches!(it.subject, Subject::Command(_)))
            .peekable();
        rules.peek()?;
        let launch = CommandOrUrl::of_words(words.iter());
        rules
            .find(|it| it.matches_launch(&launch))
            .map(|it| Exclusion::Command(it.to_string()))
    }

    /// Returns why the client's model must not call a server with `mcp-router call`, if it must not.
    pub fn in_shell(&self, server: &Server) -> Option<Exclusion> {
        match self.in_search(server) {
            None | Some(Exclusion::OwnEntry(_) | Exclusion::Twin(_) | Exclusion::Shadowed(_)) => {}
            reason => return reason,
        }
        // A rule on all tools of all servers sees the meta-tools, but not a command.
        let covers_all = |it: &&Rule| {
            it.effect != Effect::Approves && it.is_catch_all() && it.subject != Subject::EveryCall
        };
        let is_own = self.searched.iter().any(|it| it.server == server.name);
        let guard = self.guard_on(server).filter(|_| !is_own);
        guard.or_else(|| Some(self.because_of(self.rules.iter().find(covers_all)?, false)))
    }

    /// Finds what keeps a server from standing in for an entry of its name or package.
    fn guard_on(&self, server: &Server) -> Option<Exclusion> {
        let package = server.package();
        let is_like = |name: &str, other: &Option<Package>| {
            let label = server
                .name
                .strip_prefix(name)
                .and_then(|it| it.strip_prefix('-'));
            server.name == name
                || label.is_some_and(|it| server.is_from(it))
                || (package.is_some() && package == *other)
        };
        let mut alike = self
            .guarded
            .iter()
            .filter(|(name, other, _)| is_like(name, other));
        // What the user has added to the router since is meant for every client.
        let found = alike
            .find(|(.., reason)| server.is_moved() || !matches!(reason, Exclusion::Deleted(_)));
        found.map(|(.., reason)| reason.clone())
    }

    /// Returns why a server is left out of the search entry, if it is.
    pub fn in_search(&self, server: &Server) -> Option<Exclusion> {
        let mut verdicts = self.verdicts.lock();
        if let Some(verdict) = verdicts.get(&server.launch_digest) {
            return verdict.clone();
        }
        let verdict = self.judge(server);
        verdicts.insert(server.launch_digest.clone(), verdict.clone());
        verdict
    }

    fn judge(&self, server: &Server) -> Option<Exclusion> {
        let launch = CommandOrUrl::of(&server.entry);
        let by_name = self.by_name.get(&server.name);
        if let Some(reason) = by_name.or(self.by_launch.get(&launch)) {
            return Some(reason.clone());
        }
        let is_the_clients = self.searched.iter().any(|it| it.server == server.name);
        let mut names = vec![&server.name];
        for searched in &self.searched {
            if searched.server != server.name && searched.launch != launch {
                continue;
            }
            // A twin that the user added is meant for every client, unless it lacks their filters.
            let has_filters = keeps_filters(&server.entry, &searched.original.entry);
            if !is_the_clients && (server.is_moved() || !has_filters) {
                return Some(Exclusion::Twin(searched.server.clone()));
            }
            names.push(&searched.name_in_client);
        }
        let rule = self.rules.iter().find(|rule| {
            rule.matches_launch(&launch) || names.iter().any(|name| rule.is_bypassed_for(name))
        });
        match rule {
            Some(rule) => Some(self.because_of(rule, is_the_clients)),
            None => self
                .guard_on(server)
                .filter(|_| !is_the_clients && server.is_moved()),
        }
    }

    /// Describes a rule with its remedy. `install` gives entries only to the client's own servers.
    fn because_of(&self, rule: &Rule, is_the_clients: bool) -> Exclusion {
        let remedy = if is_the_clients {
            format!(
                "The user can run `mcp-router install {}` in this folder to get an entry where it \
                 does.",
                self.install_target
            )
        } else {
            format!(
                "It would apply to an entry of the server's name that runs `mcp-router connect \
                 --client {} --direct SERVER`, which the user can add.",
                self.client_id
            )
        };
        Exclusion::Rule {
            rule: rule.to_string(),
            remedy,
        }
    }
}
