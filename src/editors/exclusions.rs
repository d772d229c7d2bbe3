//! The servers that a client must not reach through its search entry.
//!
//! They are worked out from the client's own files each time that a window connects. So a
//! project's entry cannot override them, and a rule that was added after `install` holds too.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::path::PathBuf;

use parking_lot::Mutex;

use super::clients::{CLIENTS, client_with_id};
use super::entries::Role;
use super::files::ClientFile;
use super::identity::{CommandOrUrl, has_same_launch};
use super::locations::Locations;
use super::receipt::Receipt;
use super::rule::Rule;
use super::scanner::Scanner;
use super::survey::{Placement, Survey, Surveyed};
use crate::base::Env;
use crate::base::home::Home;
use crate::config::{Config, Server};

/// Why a server is left out of a client's search entry.
#[derive(Debug, Clone)]
pub enum Exclusion {
    /// The client has this entry for it or for its twin, under which its own rules apply.
    OwnEntry(String),
    /// The client reaches it as this other server of the router's.
    Twin(String),
    /// A rule of the client's names it.
    Rule { rule: String, client: String },
}

impl fmt::Display for Exclusion {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OwnEntry(name) => write!(
                formatter,
                "This client has its own entry for it, `{name}`. Use that entry's tools."
            ),
            Self::Twin(name) => write!(formatter, "This client has it as `{name}`."),
            Self::Rule { rule, client } => write!(
                formatter,
                "The client's rule {rule} would not apply through the meta-tools. The user can \
                 run `mcp-router install {client}` in this folder to get an entry where it does."
            ),
        }
    }
}

/// What one client's files say, for one window.
#[derive(Default)]
pub struct Exclusions {
    /// What to give `install` for this client.
    client: String,
    /// The launches that the client has entries of its own for, each with the entry's name.
    own_entries: HashMap<CommandOrUrl, String>,
    /// The router's servers that it has direct entries for, each with the entry's name.
    direct: HashMap<String, String>,
    /// The router's servers that were moved out of it for search, each with its name there.
    searched: HashMap<String, String>,
    /// The launches of those, each with the server's name in the router.
    searched_launches: HashMap<CommandOrUrl, String>,
    /// The rules that the user has not given up.
    rules: Vec<Rule>,
    /// By launch digest, which covers a server's name too.
    verdicts: Mutex<HashMap<String, Option<Exclusion>>>,
}

/// Finds the id of the client that gives this name in a handshake, if `install` has chosen modes
/// for it. The entries of the first release go on as they were.
pub fn installed_client_named(home: &Home, handshake_name: &str) -> Option<String> {
    let client = CLIENTS.iter().find(|client| {
        client
            .handshake_name
            .is_some_and(|start| handshake_name.starts_with(start))
    })?;
    let receipts = Receipt::all(home).ok()?;
    let is_installed = receipts
        .iter()
        .any(|it| it.client == client.id && it.modes.is_some());
    is_installed.then(|| client.id.to_owned())
}

impl Exclusions {
    /// Reads the files of a client, for a window with these variables and folders.
    pub fn read(
        home: &Home,
        config: &Config,
        client_id: &str,
        env: &Env,
        folders: &[PathBuf],
    ) -> Self {
        let client = client_with_id(client_id);
        let mut receipts = Receipt::all(home).unwrap_or_default();
        receipts.retain(|receipt| receipt.client == client_id);
        let noted = receipts.iter().filter_map(|receipt| receipt.modes.as_ref());
        let mut variables: Env = noted.flat_map(|modes| modes.variables.clone()).collect();
        variables.extend(env.clone());
        let locations = Locations {
            env: variables,
            folders: folders.to_vec(),
        };

        let mut files = client.files_upwards(&locations);
        let mut exclusions = Self {
            client: client_id.to_owned(),
            ..Self::default()
        };
        if client.user_files.is_empty() {
            for receipt in &receipts {
                exclusions.client = receipt.path.display().to_string();
                files.push(ClientFile {
                    client,
                    path: receipt.path.clone(),
                    project: None,
                });
            }
        }
        if files.is_empty() {
            let mut scanner = Scanner::new(&locations);
            (client.read_rules)(&mut scanner);
            exclusions.rules = scanner.rules;
        } else {
            exclusions.learn(&Survey::read(home, &locations, &files), config);
        }
        exclusions
    }

    fn learn(&mut self, survey: &Survey, config: &Config) {
        let waived = survey.waived();
        self.rules = survey
            .rules
            .iter()
            .filter(|rule| !waived.contains(rule))
            .cloned()
            .collect();
        for file in &survey.files {
            for server in &file.servers {
                let noted = file.receipt.moved(&server.entry.raw.place);
                self.learn_server(server, noted.map(|moved| moved.server.as_str()), config);
            }
            for entry in &file.router_entries {
                if let Role::Direct(server) = &entry.role {
                    self.direct.insert(server.clone(), entry.name().to_owned());
                }
            }
        }
        // The user may have changed a direct server in the router's config since it was moved.
        for (server, name) in &self.direct {
            if let Some(server) = config.servers.get(server) {
                self.own_entries
                    .insert(CommandOrUrl::of(&server.entry), name.clone());
            }
        }
    }

    /// Notes one of the client's servers. `noted` is its name in the router, if that is known.
    fn learn_server(&mut self, surveyed: &Surveyed, noted: Option<&str>, config: &Config) {
        let name = surveyed.entry.name().to_owned();
        let Some(launch) = surveyed.launch() else {
            return;
        };
        if surveyed.current != Placement::Search || surveyed.is_off {
            if let (Placement::Direct, Some(server)) = (surveyed.current, noted) {
                self.direct.insert(server.to_owned(), name.clone());
            }
            self.own_entries.insert(launch, name);
            return;
        }
        let alike = config.servers.values().filter(|ours| {
            surveyed
                .entry
                .server
                .as_ref()
                .is_ok_and(|it| has_same_launch(&ours.entry, &it.entry))
        });
        let servers: HashSet<&str> = match noted {
            Some(server) => HashSet::from([server]),
            None => alike.map(|server| server.name.as_str()).collect(),
        };
        for server in servers
            .into_iter()
            .filter(|name| config.servers.contains_key(*name))
        {
            self.searched.insert(server.to_owned(), name.clone());
            self.searched_launches
                .insert(launch.clone(), server.to_owned());
        }
    }

    /// Returns why a server is left out, if it is.
    pub fn of(&self, server: &Server) -> Option<Exclusion> {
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
        if let Some(name) = self
            .direct
            .get(&server.name)
            .or(self.own_entries.get(&launch))
        {
            return Some(Exclusion::OwnEntry(name.clone()));
        }
        let name_in_client = self.searched.get(&server.name);
        // A twin may lack the filters that this client's copy has. One that the user added is
        // meant for every client.
        if name_in_client.is_none()
            && server.is_moved()
            && let Some(twin) = self.searched_launches.get(&launch)
        {
            return Some(Exclusion::Twin(twin.clone()));
        }
        let twins_name = self
            .searched_launches
            .get(&launch)
            .and_then(|twin| self.searched.get(twin));
        let names = [Some(&server.name), name_in_client, twins_name];
        let rule = self.rules.iter().find(|rule| {
            rule.matches_launch(&launch)
                || names
                    .iter()
                    .flatten()
                    .any(|name| rule.is_bypassed_for(name))
        })?;
        Some(Exclusion::Rule {
            rule: rule.to_string(),
            client: self.client.clone(),
        })
    }
}
