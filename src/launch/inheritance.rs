//! What a server gets from a window besides what its entry says: a folder, roots and variables.
//!
//! A server with `fromClients` gets what its client gave it before the move. A client starts the
//! shim just as it would have started the server, so the shim's own folder and environment say
//! what that was.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Value, json};

use super::variables::{FORWARDED_PREFIX, VariableError, VariableSources};
use super::{baseline, folder};
use crate::base::{Env, env_name};
use crate::config::dialect::is_relative_path;
use crate::config::{InheritEnv, Scope, Server, credentials};

/// Lists, with commas, the variables that a client passes to the shim only for the servers that
/// name them. It is for a client that cannot put [`FORWARDED_PREFIX`] before their names.
pub const FORWARDED_LIST: &str = "MCP_ROUTER_FORWARDED";

/// Variables that `inheritEnv` never passes on: those of a shell, and `PATH`, which is merged.
const NEVER_INHERITED: [&str; 5] = ["PWD", "OLDPWD", "SHLVL", "_", "PATH"];

pub struct Inheritance {
    /// Where the server runs if its entry has no `cwd`.
    pub folder: PathBuf,
    pub roots: Option<Arc<[Value]>>,
    pub env: Env,
}

impl Inheritance {
    /// Gives a server the baseline, and the window's project as its folder.
    pub fn by_default(server: &Server, sources: &VariableSources) -> Result<Self, VariableError> {
        let workspace = match server.scope {
            Scope::Shared => None,
            Scope::Workspace if !server.entry.is_confined_to_workspace() => {
                Some(sources.workspace()?.to_owned())
            }
            Scope::Workspace | Scope::Session => sources.workspace.clone(),
        };
        // Some servers let roots replace the folders in their arguments.
        let root = workspace.as_deref().filter(|_| server.uses_workspace);
        Ok(Self {
            roots: root.map(|folder| root_of(folder).into_iter().collect()),
            folder: folder::by_default(server, workspace, &sources.router_home),
            env: baseline::environment(sources),
        })
    }

    /// Gives a moved server what the window's client would give it.
    ///
    /// Another client than its own may start the shim anywhere and with next to no variables. For
    /// such a window the workspace is the folder, and the login shell completes the baseline.
    pub fn as_in_client(server: &Server, sources: &VariableSources, is_own_client: bool) -> Self {
        let mut env = passed_on(&sources.window);
        let mut folder = sources.directory.clone();
        if !is_own_client {
            env.extend(baseline::environment(sources));
            folder = sources.workspace.clone().or(folder);
        }
        for (name, value) in &env {
            credentials::conceal_by_name(name, value);
        }
        let mut roots = sources.roots.clone();
        // It then belongs to no project, and runs in the user's home.
        if server.scope == Scope::Shared {
            folder = None;
            roots = None;
        }
        let folder = folder
            .or_else(std::env::home_dir)
            .unwrap_or_else(|| server.folder.clone());
        Self { folder, roots, env }
    }

    /// Gives a wrapped server all that its client gave the shim.
    pub fn of_wrapped(server: &Server, sources: &VariableSources) -> Self {
        let mut inherited = Self::as_in_client(server, sources, true);
        inherited.env = Env::clone(&sources.window);
        // Even a shared one needs the folder that its relative paths start at.
        if let Some(folder) = &sources.directory
            && sources
                .command
                .iter()
                .any(|word| is_relative_path(word, folder))
        {
            inherited.folder.clone_from(folder);
        }
        inherited
    }

    /// Moves a server that is the same in any folder to the user's home, unless its words name files.
    pub fn leave_project(&mut self, server: &Server, sources: &VariableSources) {
        let mut words = sources
            .command
            .iter()
            .chain(&server.entry.args)
            .chain(server.entry.env.values())
            .chain(&server.entry.command);
        if !words.any(|word| is_relative_path(word, &self.folder))
            && let Some(home) = std::env::home_dir()
        {
            self.folder = home;
            self.roots = None;
        }
    }

    /// Adds the variables that the entry's `inheritEnv` asks for.
    pub fn add_wanted(&mut self, wanted: &InheritEnv, sources: &VariableSources) {
        let names: Vec<String> = match wanted {
            InheritEnv::All(false) => Vec::new(),
            InheritEnv::Named(names) => names.clone(),
            InheritEnv::All(true) => {
                let of_window = passed_on(&sources.window).into_keys();
                let all = sources.login_shell.keys().cloned().chain(of_window);
                all.filter(|name| !baseline::includes(name)).collect()
            }
        };
        for name in names {
            let Some(value) = sources.variable(&name) else {
                continue;
            };
            if NEVER_INHERITED.contains(&name.as_str()) {
                continue;
            }
            if !baseline::includes(&name) {
                credentials::conceal_named(&name, value);
            }
            self.env.insert(env_name(&name), value.clone());
        }
    }
}

/// Returns a window's variables, less those that its client's entry set only for the router.
fn passed_on(window: &Env) -> Env {
    let mut env = window.clone();
    let forwarded = env.remove(FORWARDED_LIST).unwrap_or_default();
    for name in forwarded.split(',') {
        env.remove(&env_name(name));
    }
    env.retain(|name, _| !name.starts_with(FORWARDED_PREFIX) && name != "MCP_ROUTER_HOME");
    env
}

/// Describes a folder as an item of `roots/list`.
pub fn root_of(folder: &Path) -> Option<Value> {
    let uri = url::Url::from_file_path(folder).ok()?;
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    Some(json!({ "uri": uri.as_str(), "name": name }))
}
