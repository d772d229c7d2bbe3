//! Reads all of one client's servers and rules, with each entry as it was before any move.

use super::entries::{Entry, Role};
use super::entry_rules;
use super::files::ClientFile;
use super::identity::has_filters;
use super::locations::Locations;
use super::rule::{Effect, Rule};
use super::scanner::{RuleFile, Scanner};
use crate::base::Json;
use crate::base::home::Home;
use crate::clients::apply::receipt::Receipt;
use crate::clients::error::EditorError;
use crate::clients::known::{Client, EntryShape};
use crate::clients::plan::placement::{Mode, Placement};
use crate::clients::plan::router_entry;
use crate::config::dialect::CONTAINER_KEYS;
use crate::config::edit::Draft;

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
        let current = match now {
            None => Placement::Search,
            Some(now) if now.role == Role::Server => Placement::InPlace,
            Some(now) => {
                added_variables = router_entry::added_variables(&now.written);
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
            is_forbidden: false,
            is_off: disabled.is_some_and(|it| it == true),
            entry,
        }
    }

    /// Whether its move needs a server in the router's config that may not be there yet.
    ///
    /// A direct entry that goes behind the meta-tools needs one that has its filters.
    pub fn needs_import(&self) -> bool {
        match (self.current, self.wanted) {
            (Placement::InPlace, Placement::Direct | Placement::Search) => true,
            (Placement::Direct, Placement::Search) => self.has_filters(),
            _ => false,
        }
    }

    /// Whether its entry withholds tools in a way that the router's config can express.
    pub fn has_filters(&self) -> bool {
        let server = self.entry.server.as_ref();
        server.is_ok_and(|server| has_filters(&server.entry))
    }

    /// Finds a rule that goes by its command or URL.
    pub fn rule_on_launch<'a>(&self, rules: &'a [Rule]) -> Option<&'a Rule> {
        let launch = self.entry.launch()?;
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
