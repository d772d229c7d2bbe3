//! Reads all of one client's servers and rules, with each entry as it was before any move.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::json;

use super::entries::{Entry, Role};
use super::entry_rules;
use super::files::ClientFile;
use super::form::{self, Wrapper};
use crate::base::Json;
use crate::base::home::Home;
use crate::clients::error::EditorError;
use crate::clients::known::{Client, EntryShape};
use crate::clients::read::receipt::Receipt;
use crate::clients::rules::identity::{CommandOrUrl, has_filters};
use crate::clients::rules::locations::Locations;
use crate::clients::rules::rule::{Effect, Rule};
use crate::clients::rules::scanner::{RuleFile, Scanner};
use crate::config::Package;
use crate::config::dialect::CONTAINER_KEYS;
use crate::config::edit::Draft;
use crate::config::{Config, Server};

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

/// Where a server's entry is, or is to be.
#[derive(Debug, Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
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
    pub rules: Vec<Rule>,
    /// The variables that the user has put in its direct entry.
    pub added_variables: Json,
    /// Set if its own entry runs it through the router, which then needs no copy of it.
    pub wrapper: Option<Wrapper>,
    /// Whether the router must not run it, since the client would not.
    pub is_forbidden: bool,
    pub is_off: bool,
}

/// The servers in one of a client's files.
pub struct FileSurvey {
    pub file: ClientFile,
    pub servers: Vec<Surveyed>,
    /// The entries that start the router and that `install` did not make out of a server's.
    pub router_entries: Vec<Entry>,
    pub receipt: Receipt,
    pub access: Access,
    /// Whether the user has named a project's file that git tracks, so that it must suit any machine.
    pub is_shared: bool,
}

/// Whether a command may change a file.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Editable,
    /// Git tracks it, and the user has not named it.
    Tracked,
    /// The user has named another file. This one only informs the choices there.
    NotNamed,
}

/// The servers and rules of one client.
pub struct Survey {
    pub client: &'static Client,
    pub client_id: String,
    pub files: Vec<FileSurvey>,
    /// The files that could not be read, and are left alone.
    pub unreadable: Vec<(ClientFile, EditorError)>,
    pub mode: Option<Mode>,
    pub rules: Vec<Rule>,
}

impl Survey {
    /// Reads the files of one client, with every server wanted where it is. `files` is not empty.
    pub fn read(home: &Home, locations: &Locations, files: &[ClientFile]) -> Self {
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
            for rule in &rules {
                if rule.may_name(server.entry.name()) {
                    server.is_off |= rule.effect == Effect::SwitchesOff;
                    server.rules.push(rule.clone());
                }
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

    /// Returns some servers that need no copy, as their client would start them.
    pub fn wrapped_servers(&self, is_wrapped: impl Fn(&Surveyed) -> bool) -> Vec<Arc<Server>> {
        let mut servers = Vec::new();
        for file in &self.files {
            for server in file
                .servers
                .iter()
                .filter(|it| is_wrapped(it) && !it.is_off)
            {
                let mut fields = server.entry.raw.fields.clone();
                fields.insert("fromClients".into(), json!([self.client_id]));
                let alone =
                    json!({ "mcpServers": { server.entry.server_name(): fields } }).to_string();
                let config = Config::parse(&file.file.path.with_extension("json"), alone);
                servers.extend(config.into_iter().flat_map(|it| it.servers.into_values()));
            }
        }
        servers
    }

    pub fn servers(&self) -> impl Iterator<Item = &Surveyed> {
        self.files.iter().flat_map(|file| &file.servers)
    }

    /// Returns the rules that the user has not given up with `--mode search`.
    pub fn rules_in_force(&self) -> Vec<Rule> {
        let mut rules = self.rules.clone();
        rules.retain(|rule| !self.files.iter().any(|file| file.receipt.waives(rule)));
        rules
    }
}

impl FileSurvey {
    pub fn read(
        home: &Home,
        file: &ClientFile,
        scanner: &mut Scanner<'_>,
    ) -> Result<Self, EditorError> {
        let receipt = Receipt::for_file(home, &file.client_id(), &file.path)?;
        Self::with_receipt(file, receipt, scanner)
    }

    pub fn with_receipt(
        file: &ClientFile,
        receipt: Receipt,
        scanner: &mut Scanner<'_>,
    ) -> Result<Self, EditorError> {
        let mut draft = Draft::open(&file.path)?;
        let live = file.entries_in(draft.document())?;
        receipt.restore_entries(&mut draft)?;
        for entry in &live {
            if let Some((_, own)) = Wrapper::of(&entry.written) {
                draft.put(&entry.raw.place, Some(&own))?;
            }
        }
        let live = HashMap::<_, _>::from_iter(live.iter().map(|entry| (&entry.raw.place, entry)));
        let original = draft.document();
        if !file.is_of_a_known_client() {
            scan_unknown_file(file, original.root(), scanner);
        }

        let mut servers = Vec::new();
        let mut router_entries = Vec::new();
        for entry in file.entries_in(original)? {
            let now = live.get(&entry.raw.place).copied();
            if entry.role == Role::Server {
                servers.push(Surveyed::new(file, entry, now));
            } else {
                router_entries.extend(now.cloned());
            }
        }
        Ok(Self {
            file: file.clone(),
            servers,
            router_entries,
            receipt,
            access: Access::Editable,
            is_shared: false,
        })
    }

    /// Returns the shape of its entries. An unknown client's is told from those that it has.
    pub fn entry_shape(&self) -> EntryShape {
        if self.file.is_of_a_known_client() {
            return self.file.client.shape;
        }
        let mut entries = self.servers.iter().map(|server| &server.entry.written);
        match entries.find(|entry| entry.get("command").is_some()) {
            Some(local) if local["command"].is_array() => EntryShape::CommandList,
            Some(local) if local.get("type").is_some() => EntryShape::Typed,
            _ => EntryShape::Plain,
        }
    }

    /// Whether one of its servers belongs to a project, and so wins over a user's of its name.
    pub fn is_of_project(&self, server: &Surveyed) -> bool {
        self.file.project.is_some() || server.entry.is_under_projects()
    }
}

/// Takes anything that an unknown client's file says outside its servers for a rule.
fn scan_unknown_file(file: &ClientFile, root: &Json, scanner: &mut Scanner<'_>) {
    let rule_file = RuleFile {
        path: file.path.clone(),
        root: serde_json::Value::Null,
    };
    for (key, value) in root {
        let is_server = value.get("command").or(value.get("url")).is_some();
        if !is_server && !CONTAINER_KEYS.contains(&key.as_str()) {
            scanner.add_mentions(&rule_file, Effect::Restricts, value);
        }
    }
}

impl Surveyed {
    /// Describes a server by its own `entry`, and by what stands in its place `now`.
    fn new(file: &ClientFile, entry: Entry, now: Option<&Entry>) -> Self {
        let mut added_variables = Json::new();
        let wrapper = now.and_then(|now| Some(Wrapper::of(&now.written)?.0));
        let current = match now {
            Some(_) if wrapper.is_some() => Placement::Direct,
            None => Placement::Search,
            Some(now) if now.role == Role::Server => Placement::InPlace,
            Some(now) => {
                added_variables = form::added_variables(&now.written);
                Placement::Direct
            }
        };
        let disabled = entry.raw.fields.get("disabled");
        Self {
            current,
            wanted: current,
            reason: String::new(),
            rules: entry_rules::find(&file.path, &entry),
            added_variables,
            wrapper,
            is_forbidden: false,
            is_off: disabled.is_some_and(|it| it == true),
            entry,
        }
    }

    /// Whether it runs from a copy in the router's config.
    pub fn has_copy(&self) -> bool {
        self.current != Placement::InPlace && self.wrapper.is_none()
    }

    /// Whether it is wanted behind `mcp-router run`, which only a local server can be.
    pub fn is_to_be_wrapped(&self) -> bool {
        let is_local = matches!(self.entry.launch, Some(CommandOrUrl::Local(_)));
        self.wanted == Placement::Direct && is_local
    }

    /// Whether its move needs a server in the router's config that may not be there yet.
    ///
    /// A direct entry that goes behind the meta-tools needs one that has its filters.
    pub fn needs_import(&self) -> bool {
        match (self.current, self.wanted) {
            (_, Placement::InPlace) => false,
            _ if self.is_to_be_wrapped() => false,
            _ if !self.has_copy() => true,
            (Placement::Direct, Placement::Search) => self.has_filters(),
            _ => false,
        }
    }

    /// Returns what it runs, if it is local.
    pub fn package(&self) -> Option<Package> {
        self.entry.server.as_ref().ok()?.package()
    }

    /// Whether its entry withholds tools in a way that the router's config can express.
    pub fn has_filters(&self) -> bool {
        let server = self.entry.server.as_ref();
        server.is_ok_and(|server| has_filters(&server.entry))
    }

    /// Finds a rule that goes by its command or URL.
    pub fn rule_on_launch<'a>(&self, rules: &'a [Rule]) -> Option<&'a Rule> {
        let launch = self.entry.launch.clone()?;
        rules.iter().find(|rule| rule.matches_launch(&launch))
    }

    /// Finds a rule that does not apply where the server is now.
    pub fn bypassed_rule<'a>(&self, rules: &'a [Rule]) -> Option<&'a Rule> {
        let name = self.entry.name();
        match self.current {
            Placement::InPlace => None,
            Placement::Direct => self.rule_on_launch(rules),
            Placement::Search => self
                .rule_on_launch(rules)
                .or_else(|| rules.iter().find(|rule| rule.is_bypassed_for(name))),
        }
    }
}
