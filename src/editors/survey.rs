//! Reads all of one client's servers and rules, and chooses where each server belongs.

use std::path::Path;

use serde_json::Value;

use super::client::{Client, ProjectEntry};
use super::entries::{Entry, Role};
use super::error::EditorError;
use super::files::ClientFile;
use super::git;
use super::identity::{CommandOrUrl, has_filters, has_same_launch};
use super::locations::Locations;
use super::receipt::Receipt;
use super::rule::{Effect, Rule, Subject};
use super::scanner::{RuleFile, Scanner, values};
use crate::base::home::Home;
use crate::config::Config;
use crate::config::edit::Draft;

/// The keys of an entry, in any client, that list the only tools allowed.
const ALLOW_LIST_KEYS: [&str; 3] = ["includeTools", "enabled_tools", "enabledTools"];
/// The keys that list denied tools.
const DENY_LIST_KEYS: [&str; 3] = ["excludeTools", "disabled_tools", "disabledTools"];
/// The keys that let tools run without asking.
const APPROVAL_KEYS: [&str; 3] = ["trust", "autoApprove", "alwaysAllow"];

/// What `--mode` asks for.
#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Mode {
    /// Direct where a rule may name the server or the client defers tools, and otherwise search
    Auto,
    /// Behind the meta-tools, even if a rule stops applying
    Search,
    /// Each server under its own name
    Direct,
}

/// What a command asks of a survey.
#[derive(Clone, Copy, Default)]
pub struct Request<'a> {
    /// Without one, a server that has been moved keeps its mode.
    pub mode: Option<Mode>,
    /// A file that the user has named, which may be changed although git tracks it.
    pub named_file: Option<&'a Path>,
}

/// Where a server's entry is, or is to be.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Placement {
    /// The client starts it itself.
    InPlace,
    Direct,
    Search,
}

/// One of a client's servers, with its entry as it was before any move.
pub struct Surveyed {
    pub entry: Entry,
    pub current: Placement,
    pub wanted: Placement,
    /// Why it is wanted there.
    pub reason: String,
    /// The rules that may name it, those in its own entry too.
    pub(super) rules: Vec<Rule>,
    /// Whether the router must not run it, since the client would not.
    pub(super) is_forbidden: bool,
    pub(super) is_off: bool,
    may_be_imported: bool,
}

pub struct FileSurvey {
    pub file: ClientFile,
    pub servers: Vec<Surveyed>,
    /// The entries that start the router and that `install` did not make out of a server's.
    pub(super) router_entries: Vec<Entry>,
    pub(super) receipt: Receipt,
    pub(super) is_tracked: bool,
}

pub struct Survey {
    pub client: &'static Client,
    pub client_id: String,
    pub files: Vec<FileSurvey>,
    /// The files that could not be read, and are left alone.
    pub unreadable: Vec<(ClientFile, EditorError)>,
    pub(super) mode: Option<Mode>,
    pub(super) rules: Vec<Rule>,
}

impl Survey {
    /// Surveys the files of one client, and chooses a placement for each server.
    pub fn plan(
        home: &Home,
        locations: &Locations,
        files: &[ClientFile],
        request: Request<'_>,
    ) -> Self {
        let mut survey = Self::read(home, locations, files);
        survey.mode = request.mode;
        let scanner = Scanner::new(locations);
        let waived = survey.waived();
        for file in &mut survey.files {
            let is_named = request.named_file.is_some_and(|path| file.file.is(path));
            file.is_tracked = !is_named && git::may_be_tracked(&file.file.path);
            for server in &mut file.servers {
                let state = match &file.file.project {
                    Some(project) => {
                        (survey.client.project_entry_state)(&scanner, project, server.entry.name())
                    }
                    None => ProjectEntry::Runs,
                };
                let facts = Facts {
                    client: survey.client,
                    mode: request.mode,
                    is_tracked: file.is_tracked,
                    state,
                    all_rules: &survey.rules,
                    waived: &waived,
                };
                server.choose(&facts);
            }
        }
        survey.keep_twins_out_of_search();
        survey
    }

    /// Reads the files of one client, with every server wanted where it is. `files` is not empty.
    pub(super) fn read(home: &Home, locations: &Locations, files: &[ClientFile]) -> Self {
        let client = files[0].client;
        let mut scanner = Scanner::new(locations);
        (client.read_rules)(&mut scanner);
        let mut surveyed = Vec::new();
        let mut unreadable = Vec::new();
        for file in files {
            match FileSurvey::read(home, file, &mut scanner) {
                Ok(survey) => surveyed.push(survey),
                Err(error) => {
                    scanner.add_unreadable(&file.path);
                    unreadable.push((file.clone(), error));
                }
            }
        }
        let rules = scanner.rules;
        for server in surveyed.iter_mut().flat_map(|file| &mut file.servers) {
            let name = server.entry.name();
            server
                .rules
                .extend(rules.iter().filter(|rule| rule.may_name(name)).cloned());
            if server
                .rules
                .iter()
                .any(|rule| rule.effect == Effect::SwitchesOff)
            {
                server.is_off = true;
            }
        }
        Self {
            client,
            client_id: files[0].client_id(),
            files: surveyed,
            unreadable,
            mode: None,
            rules,
        }
    }

    pub(super) fn servers(&self) -> impl Iterator<Item = &Surveyed> {
        self.files.iter().flat_map(|file| &file.servers)
    }

    /// Returns the rules that the user has given up with `--mode search`.
    pub(super) fn waived(&self) -> Vec<Rule> {
        let modes = Vec::from_iter(self.files.iter().filter_map(|it| it.receipt.modes.as_ref()));
        let is_waived = |rule: &&Rule| {
            let key = (rule.file.clone(), rule.text.clone());
            modes.iter().any(|modes| modes.waived.contains(&key))
        };
        self.rules.iter().filter(is_waived).cloned().collect()
    }

    /// Returns each server that is behind the meta-tools, with a rule that this lets a model get
    /// around.
    pub fn bypassed_rules(&self) -> Vec<(&str, &Rule)> {
        let waived = self.waived();
        let searched = self
            .servers()
            .filter(|server| server.current == Placement::Search);
        searched
            .filter_map(|it| Some((it.entry.name(), it.bypassed_rule(&self.rules, &waived)?)))
            .collect()
    }

    /// Makes a server direct if its twin is not searched, since the search entry leaves out both.
    fn keep_twins_out_of_search(&mut self) {
        let unsearched = self
            .servers()
            .filter(|server| server.wanted != Placement::Search);
        let others: Vec<_> = unsearched
            .filter_map(|server| Some((server.launch()?, server.entry.name().to_owned())))
            .collect();
        for server in self.files.iter_mut().flat_map(|file| &mut file.servers) {
            if server.wanted == Placement::Search
                && let Some((_, twin)) = others
                    .iter()
                    .find(|(launch, _)| Some(launch) == server.launch().as_ref())
            {
                server.wanted = Placement::Direct;
                server.reason = format!("it is a twin of {twin}, which is not searched");
            }
        }
    }
}

impl FileSurvey {
    /// Leaves in place the servers that the router's config does not have.
    pub fn move_only_what_the_router_has(&mut self, config: &Config) {
        for server in self
            .servers
            .iter_mut()
            .filter(|it| it.current == Placement::InPlace)
        {
            let is_there = server.entry.server.as_ref().is_ok_and(|theirs| {
                let mut runnable = config.servers.values().filter(|ours| ours.is_runnable());
                runnable.any(|ours| has_same_launch(&ours.entry, &theirs.entry))
            });
            server.may_be_imported = is_there;
            if !is_there && server.wanted != Placement::InPlace {
                server.wanted = Placement::InPlace;
                server.reason = "the router does not have it; `mcp-router import` copies it".into();
            }
        }
    }

    fn read(
        home: &Home,
        file: &ClientFile,
        scanner: &mut Scanner<'_>,
    ) -> Result<Self, EditorError> {
        let receipt = Receipt::for_file(home, &file.client_id(), &file.path)?;
        let mut draft = Draft::open(&file.path)?;
        let live = file.entries_in(&draft.document()?)?;
        receipt.restore_entries(&mut draft)?;
        let original = draft.document()?;
        if !file.is_of_a_known_client() {
            scan_unknown_file(file, original.root(), scanner);
        }

        let mut servers = Vec::new();
        let mut router_entries = Vec::new();
        for entry in file.entries_in(&original)? {
            let now = live.iter().find(|now| now.raw.place == entry.raw.place);
            if entry.role != Role::Server {
                router_entries.extend(now.cloned());
                continue;
            }
            let current = match now.map(|now| &now.role) {
                None => Placement::Search,
                Some(Role::Server) => Placement::InPlace,
                Some(Role::Direct(_) | Role::Search) => Placement::Direct,
            };
            servers.push(Surveyed {
                current,
                wanted: current,
                reason: String::new(),
                rules: rules_in_entry(&file.path, &entry),
                is_forbidden: false,
                may_be_imported: true,
                is_off: entry
                    .raw
                    .fields
                    .get("disabled")
                    .is_some_and(|it| it == true),
                entry,
            });
        }
        Ok(Self {
            file: file.clone(),
            servers,
            router_entries,
            receipt,
            is_tracked: false,
        })
    }
}

/// Takes anything that an unknown client's file says outside its servers for a rule.
fn scan_unknown_file(file: &ClientFile, root: &crate::base::Json, scanner: &mut Scanner<'_>) {
    let mut rest = root.clone();
    rest.retain(|key, value| {
        !crate::config::dialect::CONTAINER_KEYS.contains(&key.as_str())
            && value.get("command").or(value.get("url")).is_none()
    });
    let rule_file = RuleFile {
        path: file.path.clone(),
        root: Value::Null,
    };
    for value in rest.values() {
        scanner.add_mentions(&rule_file, Effect::Restricts, value);
    }
}

/// Finds the filters and approvals within an entry.
pub(super) fn rules_in_entry(file: &Path, entry: &Entry) -> Vec<Rule> {
    let written = &entry.written;
    let mut found = Vec::new();
    for key in ALLOW_LIST_KEYS {
        // An empty one denies every tool.
        if written[key].is_array() {
            found.push((key, Effect::Restricts));
        }
    }
    for key in DENY_LIST_KEYS {
        if written[key].as_array().is_some_and(|list| !list.is_empty()) {
            found.push((key, Effect::Restricts));
        }
    }
    for key in APPROVAL_KEYS {
        if written[key] == true || written[key].as_array().is_some_and(|list| !list.is_empty()) {
            found.push((key, Effect::Approves));
        }
    }
    let of_tools = values(&written["tools"]).map(|tool| &tool["approval_mode"]);
    for mode in of_tools
        .chain([&written["default_tools_approval_mode"]])
        .filter_map(Value::as_str)
    {
        found.push((
            "approval_mode",
            if mode == "approve" {
                Effect::Approves
            } else {
                Effect::Restricts
            },
        ));
    }
    found.dedup();
    let rule = |(key, effect): (&str, Effect)| Rule {
        file: file.to_owned(),
        text: format!("{}.{key}", entry.name()),
        effect,
        subject: Subject::Server(entry.name().to_owned()),
    };
    found.into_iter().map(rule).collect()
}

/// What the choice for one server depends on, besides the server.
struct Facts<'a> {
    client: &'static Client,
    mode: Option<Mode>,
    is_tracked: bool,
    state: ProjectEntry,
    all_rules: &'a [Rule],
    waived: &'a [Rule],
}

impl Surveyed {
    /// Whether its move needs a server in the router's config that may not be there yet.
    ///
    /// A direct entry that goes behind the meta-tools needs one that has its filters.
    pub fn needs_import(&self) -> bool {
        let has_filters = self
            .entry
            .server
            .as_ref()
            .is_ok_and(|it| has_filters(&it.entry));
        self.may_be_imported
            && match (self.current, self.wanted) {
                (Placement::InPlace, Placement::InPlace) => false,
                (Placement::InPlace, _) => true,
                (Placement::Direct, Placement::Search) => has_filters,
                _ => false,
            }
    }
    pub(super) fn launch(&self) -> Option<CommandOrUrl> {
        Some(CommandOrUrl::of(&self.entry.server.as_ref().ok()?.entry))
    }

    /// Finds a rule in the client's rule files that search lets a model get around.
    fn bypassed_rule<'a>(&self, rules: &'a [Rule], waived: &[Rule]) -> Option<&'a Rule> {
        let launch = self.launch();
        rules.iter().find(|rule| {
            launch
                .as_ref()
                .is_some_and(|launch| rule.matches_launch(launch))
                || (rule.is_bypassed_for(self.entry.name()) && !waived.contains(rule))
        })
    }

    fn choose(&mut self, facts: &Facts<'_>) {
        let launch = self.launch();
        let on_launch = facts.all_rules.iter().find(|rule| {
            launch
                .as_ref()
                .is_some_and(|launch| rule.matches_launch(launch))
        });
        self.is_forbidden = on_launch.is_some() || facts.state == ProjectEntry::AwaitsApproval;
        if facts.state == ProjectEntry::SwitchedOff {
            self.is_off = true;
        }
        let keeps_mode = match self.current {
            Placement::InPlace => false,
            _ if facts.is_tracked => true,
            _ if facts.mode.is_some() => false,
            Placement::Direct => on_launch.is_none(),
            Placement::Search => self.bypassed_rule(facts.all_rules, facts.waived).is_none(),
        };
        let (wanted, reason) = if keeps_mode {
            (self.current, "as before".to_owned())
        } else if let Some(reason) = self.reason_to_stay(facts, on_launch) {
            (Placement::InPlace, reason)
        } else {
            self.best_mode(facts)
        };
        self.wanted = wanted;
        self.reason = reason;
    }

    fn reason_to_stay(&self, facts: &Facts<'_>, on_launch: Option<&Rule>) -> Option<String> {
        let server = match &self.entry.server {
            Ok(server) => server,
            Err(reason) => return Some(reason.clone()),
        };
        if let Some(rule) = on_launch {
            return Some(format!("{rule} goes by its command or URL"));
        }
        let reason = if facts.is_tracked {
            "git tracks this file, and others who use it have no such router. To change it \
             anyway, name it in `mcp-router install FILE`"
        } else if self.is_off {
            "it is switched off"
        } else if facts.state == ProjectEntry::AwaitsApproval {
            "it still awaits your approval in the client"
        } else if facts.state == ProjectEntry::ApprovedByContent {
            "the client approves a project's entry by its command, and would ask again"
        } else if server.entry.url.is_some()
            && facts.client.defers_tools
            && facts.mode != Some(Mode::Search)
        {
            "it is remote, so there is no process to share, and the client holds its sign-in"
        } else {
            return None;
        };
        Some(reason.to_owned())
    }

    fn best_mode(&self, facts: &Facts<'_>) -> (Placement, String) {
        let naming = self
            .rules
            .iter()
            .min_by_key(|rule| (rule.effect == Effect::Approves, rule.is_catch_all()));
        match (facts.mode, naming) {
            (Some(Mode::Search), _) => (Placement::Search, "as --mode asks".into()),
            (Some(Mode::Direct), _) => (Placement::Direct, "as --mode asks".into()),
            (_, Some(rule)) => (Placement::Direct, format!("{rule} may name it")),
            (_, None) if facts.client.defers_tools => (
                Placement::Direct,
                format!("{} defers tools itself", facts.client.name),
            ),
            (_, None) if self.entry.written["required"] == true => {
                (Placement::Direct, "it is marked as required".into())
            }
            (_, None) => (Placement::Search, "no rule names it".into()),
        }
    }
}
