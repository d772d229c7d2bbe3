//! The folder of a server that has no `cwd` and was not moved from a client.
//!
//! It is the window's project, and never the router's home, where a relative path could name the
//! config. Data that an entry names beside its config is still found.

use std::path::{Path, PathBuf};

use super::variables::VariableSources;
use crate::base::Env;
use crate::base::worktree::Worktree;
use crate::config::Server;
use crate::config::dialect::{is_relative_path, split_option};

/// What the router keeps in its home. A word such as the `run` of `uv run` does not mean these.
const OWN_FILES: [&str; 9] = [
    "backups",
    "bin",
    "cache",
    "config",
    "http-token",
    "installs",
    "logs",
    "run",
    "sandboxes",
];
const OWN_STEMS: [&str; 4] = ["config.", "oauth.json", "router.db", "secrets.json"];

/// Whether the entry's relative paths start at its config's folder.
fn has_paths_beside_config(server: &Server) -> bool {
    server.entry.cwd.is_none() && !server.is_moved() && !server.uses_workspace
}

pub(super) fn by_default(
    server: &Server,
    workspace: Option<PathBuf>,
    router_home: &Path,
) -> PathBuf {
    if server.folder.starts_with(router_home) {
        return workspace
            .or_else(std::env::home_dir)
            .unwrap_or_else(std::env::temp_dir);
    }
    // A config in a folder of the user's own may stand beside the server's code.
    let entry = &server.entry;
    let command = entry.command.iter().filter(|it| it.contains(['/', '\\']));
    let mut words = entry.args.iter().chain(entry.env.values()).chain(command);
    let stays =
        has_paths_beside_config(server) && words.any(|it| is_relative_path(it, &server.folder));
    workspace
        .filter(|_| !stays)
        .unwrap_or_else(|| server.folder.clone())
}

/// Makes each argument and variable absolute that names the user's data in the router's home.
pub(super) fn anchor_data(server: &Server, args: &mut [String], env: &mut Env, router_home: &Path) {
    if !has_paths_beside_config(server) || !server.folder.starts_with(router_home) {
        return;
    }
    for word in args.iter_mut().chain(env.values_mut()) {
        let (option, path) = split_option(word);
        if names_data(path, &server.folder) {
            *word = format!("{option}{}", server.folder.join(path).display());
        }
    }
}

/// Whether `npx` may find another release of a server's package in `folder` than elsewhere.
pub(super) fn may_have_own_release(server: &Server, folder: &Path) -> bool {
    let (Some(package), home) = (server.package(), std::env::home_dir()) else {
        return false;
    };
    let mut project = folder
        .ancestors()
        .take_while(|it| Some(*it) != home.as_deref());
    project.any(|it| {
        it.join(".npmrc").exists() || it.join("node_modules").join(package.as_str()).exists()
    })
}

fn names_data(path: &str, folder: &Path) -> bool {
    let plain = path.trim_start_matches("./").trim_end_matches('/');
    let is_own = OWN_FILES.contains(&plain) || OWN_STEMS.iter().any(|it| plain.starts_with(it));
    !is_own
        && !["", "."].contains(&plain)
        && Path::new(path).is_relative()
        && folder.join(path).exists()
}

/// The worktree in which a window runs a server that was moved from the project's main checkout.
pub(super) struct Checkout(Option<Worktree>);

impl Checkout {
    pub fn of(server: &Server, sources: &VariableSources) -> Self {
        let projects = server
            .entry
            .workspaces
            .as_ref()
            .filter(|_| server.is_moved());
        let worktree = projects
            .and(sources.workspace.as_deref())
            .and_then(Worktree::of);
        Self(worktree.filter(|it| {
            projects
                .into_iter()
                .flatten()
                .any(|project| Path::new(project).starts_with(&it.main))
        }))
    }

    /// Makes a word that names a path in the main checkout name the worktree's.
    pub fn own(&self, word: String) -> String {
        let (option, path) = split_option(&word);
        match self.0.as_ref().and_then(|it| it.own(Path::new(path))) {
            Some(own) => format!("{option}{}", own.display()),
            None => word,
        }
    }

    /// The same for a file that git may not track, such as a virtual environment's `python`.
    pub fn own_if_present(&self, path: String) -> String {
        Some(self.own(path.clone()))
            .filter(|own| Path::new(own).exists())
            .unwrap_or(path)
    }
}
