//! Finds what has gone wrong with a client's entries since they were moved, for `doctor`.

use std::path::PathBuf;

use super::counterpart;
use super::placement::ModeChoice;
use crate::base::home::Home;
use crate::base::{Cause, cause};
use crate::clients::read::entries::Role;
use crate::clients::read::files::ClientFile;
use crate::clients::read::form;
use crate::clients::read::survey::Placement;
use crate::clients::read::survey::{Access, FileSurvey, Survey};
use crate::clients::rules::locations::Locations;
use crate::clients::rules::rule::Rule;
use crate::config::Config;

/// Something that is wrong with an entry.
pub enum Fault {
    /// A rule of the client's does not apply to this server where it is now.
    BypassedRule {
        server: String,
        placement: Placement,
        rule: Rule,
    },
    /// This direct entry presents a server that the router's config lacks.
    MissingServer(String),
    /// This server was added to the client after `init`, and does not run behind the router.
    Unmoved(String),
    /// This search entry has no `--client`, so it may offer what the client's rules forbid.
    NoClient { entry: String, file: PathBuf },
}

/// A fault, and what to give `install` to repair it.
pub struct Finding {
    pub fault: Fault,
    pub install_target: String,
}

impl Finding {
    pub fn cause(&self) -> Cause {
        match &self.fault {
            Fault::BypassedRule {
                server,
                placement: Placement::Search,
                rule,
            } => {
                cause!(
                    "{rule} does not apply to {server}, which is behind the meta-tools",
                    rule,
                    server
                )
            }
            Fault::BypassedRule { server, rule, .. } => {
                cause!(
                    "{rule} does not apply to {server}, whose entry now starts the router",
                    rule,
                    server
                )
            }
            Fault::MissingServer(name) => cause!(
                "its entry {name} needs a server that the router's config no longer has",
                name
            ),
            Fault::Unmoved(name) => cause!("{name} does not run behind the router", name),
            Fault::NoClient { entry, file } => {
                cause!(
                    "{entry} in {file} has no --client, so it may offer what the client's rules forbid",
                    entry,
                    file = file.display()
                )
            }
        }
    }

    /// Returns the command that repairs it.
    pub fn remedy(&self) -> String {
        match self.fault {
            Fault::Unmoved(_) => "mcp-router init".to_owned(),
            _ => format!("mcp-router install {}", self.install_target),
        }
    }
}

/// Surveys every client that has a file.
pub fn survey_all(home: &Home, locations: &Locations) -> Vec<Survey> {
    let clients = ClientFile::of_every_client(home, locations);
    clients
        .iter()
        .map(|files| Survey::plan(home, locations, files, ModeChoice::default()))
        .collect()
}

impl Survey {
    /// Lists the faults in the client's files.
    pub fn audit(&self, config: &Config) -> Vec<Finding> {
        let rules = self.rules_in_force();
        let is_installed = self.files.iter().any(|it| !it.router_entries.is_empty())
            || self.servers().any(|it| it.current != Placement::InPlace);
        let mut findings = Vec::new();
        for file in &self.files {
            for fault in faults_in(file, &rules, config, is_installed) {
                findings.push(Finding {
                    fault,
                    install_target: file.install_target(),
                });
            }
        }
        findings
    }
}

impl FileSurvey {
    /// Returns the argument with which `install` changes this file.
    pub fn install_target(&self) -> String {
        if self.access == Access::Editable && self.file.is_of_a_known_client() {
            return self.file.client.id.to_owned();
        }
        self.file.quoted_path()
    }
}

fn faults_in(file: &FileSurvey, rules: &[Rule], config: &Config, is_installed: bool) -> Vec<Fault> {
    let mut faults = Vec::new();
    for server in &file.servers {
        let name = server.entry.name().to_owned();
        if server.current == Placement::InPlace {
            faults.extend(
                (is_installed && server.wanted != Placement::InPlace)
                    .then_some(Fault::Unmoved(name)),
            );
        } else if server.has_copy() && counterpart::of_moved(config, file, server).is_none() {
            if server.current == Placement::Direct {
                faults.push(Fault::MissingServer(name));
            }
        } else if let Some(rule) = server.bypassed_rule(rules) {
            faults.push(Fault::BypassedRule {
                server: name,
                placement: server.current,
                rule: rule.clone(),
            });
        }
    }
    for entry in &file.router_entries {
        if entry.role == Role::Search
            && !entry.is_under_projects()
            && form::starts_router(&entry.written)
            && !form::names_client(&entry.written)
        {
            faults.push(Fault::NoClient {
                entry: entry.name().to_owned(),
                file: file.file.path.clone(),
            });
        }
    }
    faults
}
