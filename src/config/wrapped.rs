//! A server that is defined in its client's own file, behind `mcp-router run`.

use serde::{Deserialize, Serialize};

use super::entry::{Scope, ServerEntry, Start};
use super::facts::Facts;
use super::package::Package;
use super::sandbox::Sandbox;
use crate::base::{Cause, cause};

/// What the router knows of it. Its command line and variables stay with its window.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Wrapped {
    pub name: String,
    pub package: Package,
    /// The name of its client, if the entry gives it.
    pub client: Option<String>,
    /// What is known of its package, with these arguments and variables.
    #[serde(default)]
    pub facts: Facts,
    #[serde(flatten)]
    pub options: RunOptions,
}

/// The options of `run` that stand for keys of an entry.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[serde(default)]
pub struct RunOptions {
    /// Who shares one instance
    #[arg(long)]
    pub scope: Option<Scope>,
    /// Start it with the window, and again after a crash
    #[arg(long)]
    pub eager: bool,
    /// Confine it to the workspace and the network (Linux)
    #[arg(long)]
    pub sandbox: bool,
    /// It keeps no state, so it may be stopped when idle, and shared
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub stateless: Option<bool>,
    /// It is stateless, and the same in any folder
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub any_folder: Option<bool>,
    /// It lists the same tools in every folder
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub same_tools: Option<bool>,
    /// Run its calls one at a time
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub serial: Option<bool>,
}

impl Wrapped {
    /// Makes its entry. `named` is the config's entry of its name, which gives it its rules.
    pub(super) fn entry(&self, named: Option<&ServerEntry>) -> ServerEntry {
        let mut entry = match named {
            Some(only_rules) if only_rules.has_no_launch() => only_rules.clone(),
            Some(other) => other.rules(),
            None => ServerEntry::default(),
        };
        entry.command = Some(self.package.as_str().to_owned());
        entry.scope = self.options.scope.or(entry.scope);
        entry.stateless = self.options.stateless.or(entry.stateless);
        entry.any_folder = self.options.any_folder.or(entry.any_folder);
        entry.same_tools = self.options.same_tools.or(entry.same_tools);
        entry.serial = self.options.serial.or(entry.serial);
        if self.options.eager {
            entry.start = Start::Eager;
        }
        if self.options.sandbox && entry.grants().is_none() {
            entry.sandbox = Some(Sandbox::Workspace(true));
        }
        entry
    }

    /// Says why only its client can call it.
    pub fn ownership_note(&self) -> Cause {
        let owner = match &self.client {
            Some(client) => cause!("It belongs to {client}", client),
            None => cause!("It belongs to the client that runs it"),
        };
        owner.then(cause!(
            "`mcp-router import` would give other clients and the shell a copy"
        ))
    }
}
