//! Turns the patterns that describe where a client keeps its files into paths.
//!
//! | A pattern that starts with | Is under |
//! |---|---|
//! | `~/` | the user's home |
//! | `<config>/` | the system's folder for configs |
//! | `${NAME}` or `${NAME:-default}` | the folder or file that a variable names |
//! | `/` | the root |
//! | anything else | each project folder, and each folder above one |
//!
//! A last part such as `*.toml` stands for every file that ends so, also in subfolders.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use indexmap::IndexSet;

use crate::base::files::{canonical, with_home};
use crate::base::{Env, current_env};

/// How deep in subfolders `*` looks.
const MAX_DEPTH: usize = 4;

/// The variables that move a client's files. A client may keep them from the shim, so `install`
/// notes their values.
const VARIABLES: [&str; 8] = [
    "COPILOT_HOME",
    "CLAUDE_CONFIG_DIR",
    "CODEX_HOME",
    "GEMINI_CLI_HOME",
    "QWEN_HOME",
    "CLINE_DIR",
    "XDG_CONFIG_HOME",
    "OPENCODE_CONFIG_DIR",
];

/// The variables and the project folders of one command or window.
pub struct Locations {
    env: Env,
    pub folders: Vec<PathBuf>,
    pub consulted: RefCell<Consulted>,
}

/// The variables and paths that were looked at, as they were then.
#[derive(Default)]
pub struct Consulted {
    variables: HashMap<String, Option<String>>,
    paths: HashMap<PathBuf, Option<(SystemTime, u64)>>,
}

fn stamp(path: &Path) -> Option<(SystemTime, u64)> {
    let metadata = path.metadata().ok()?;
    Some((metadata.modified().ok()?, metadata.len()))
}

impl Consulted {
    pub fn note_path(&mut self, path: &Path) {
        self.paths
            .entry(path.to_owned())
            .or_insert_with(|| stamp(path));
    }

    /// Adds what was looked at for a window with the variables `env`.
    pub fn add(&mut self, other: Self, env: &Env) {
        self.paths.extend(other.paths);
        self.variables.extend(
            other
                .variables
                .into_keys()
                .map(|name| (name.clone(), env.get(&name).cloned())),
        );
    }

    /// Whether another look, with these variables, would find the same.
    pub fn is_unchanged(&self, env: &Env) -> bool {
        self.variables
            .iter()
            .all(|(name, value)| env.get(name) == value.as_ref())
            && self.paths.iter().all(|(path, then)| stamp(path) == *then)
    }
}

impl Locations {
    /// Takes this process's variables, and the folder that it runs in.
    pub fn of_command() -> Self {
        let folders = std::env::current_dir()
            .into_iter()
            .map(|folder| canonical(&folder));
        Self::new(current_env(), folders.collect())
    }

    pub fn new(env: Env, folders: Vec<PathBuf>) -> Self {
        Self {
            env,
            folders,
            consulted: RefCell::default(),
        }
    }

    /// Returns a variable's value, unless that is empty.
    pub fn variable(&self, name: &str) -> Option<&String> {
        let value = self.env.get(name);
        self.consulted
            .borrow_mut()
            .variables
            .insert(name.to_owned(), value.cloned());
        value.filter(|value| !value.is_empty())
    }

    pub fn is_file(&self, path: &Path) -> bool {
        self.consulted.borrow_mut().note_path(path);
        path.is_file()
    }

    /// Makes another folder the project, as for a file that the user has named.
    pub fn move_to(&mut self, project: &Path) {
        self.folders = vec![project.to_owned()];
    }

    /// Returns those of its variables that move a client's files.
    pub fn moving_variables(&self) -> Env {
        let mut env = self.env.clone();
        env.retain(|name, _| VARIABLES.contains(&name.as_str()));
        env
    }

    /// Resolves a pattern that does not depend on a project. `None` if its variable is not set.
    pub fn locate(&self, pattern: &str) -> Option<PathBuf> {
        let (base, rest) = if let Some(rest) = pattern.strip_prefix("<config>") {
            (dirs::config_dir()?, rest)
        } else if let Some(opened) = pattern.strip_prefix("${") {
            let (reference, rest) = opened.split_once('}')?;
            let (name, default) = reference.split_once(":-").unwrap_or((reference, ""));
            let value = self.variable(name);
            (
                PathBuf::from(with_home(value.map_or(default, String::as_str))),
                rest,
            )
        } else if let Some(rest) = pattern.strip_prefix('~') {
            (std::env::home_dir()?, rest)
        } else {
            return Some(pattern.into());
        };
        if base.as_os_str().is_empty() {
            return None;
        }
        let parts = rest.split('/').filter(|part| !part.is_empty());
        Some(parts.fold(base, |path, part| path.join(part)))
    }

    /// Returns the project folders, and every folder above them.
    pub fn folders_upwards(&self) -> IndexSet<&Path> {
        self.folders
            .iter()
            .flat_map(|folder| folder.ancestors())
            .collect()
    }

    /// Finds the files that exist for these patterns.
    pub fn find(&self, patterns: &[&str]) -> IndexSet<PathBuf> {
        let mut found = IndexSet::new();
        for pattern in patterns {
            let is_anchored =
                pattern.starts_with(['~', '<', '$', '/']) || Path::new(pattern).is_absolute();
            let paths = if is_anchored {
                Vec::from_iter(self.locate(pattern))
            } else {
                self.folders_upwards()
                    .iter()
                    .map(|folder| folder.join(pattern))
                    .collect()
            };
            for path in paths {
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                match (name.strip_prefix('*'), path.parent()) {
                    (Some(ending), Some(folder)) => {
                        self.find_below(folder, ending, MAX_DEPTH, &mut found)
                    }
                    _ if self.is_file(&path) => {
                        found.insert(canonical(&path));
                    }
                    _ => {}
                }
            }
        }
        found
    }

    fn find_below(&self, folder: &Path, ending: &str, depth: usize, found: &mut IndexSet<PathBuf>) {
        self.consulted.borrow_mut().note_path(folder);
        let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
        let mut paths = Vec::from_iter(entries.map(|entry| entry.path()));
        paths.sort();
        for path in paths {
            if path.to_string_lossy().ends_with(ending) && self.is_file(&path) {
                found.insert(canonical(&path));
            } else if depth > 1 && path.is_dir() && !path.ends_with("node_modules") {
                self.find_below(&path, ending, depth - 1, found);
            }
        }
    }
}
