//! Which environment variables keep two windows from sharing an instance.
//!
//! A variable that can change what a server acts on must split instances. One that only
//! identifies a terminal or a client's run must not, or no two windows would ever share.
//!
//! An ordinary server inherits only the baseline, of which a short list splits instances. A moved
//! server, or one with `inheritEnv`, inherits any variable, and all but a listed few split them.

use std::path::PathBuf;

use crate::base::Env;

/// Variables that only identify a terminal, a login session or one run of a client. A `*` at the
/// end stands for any rest. A server still gets them, from the window that started it.
const INCIDENTAL: &str = include_str!("incidental_variables.txt");

/// The baseline variables that say where a server connects to, or as whom.
const DECISIVE_BASELINE: [&str; 12] = [
    "DOCKER_HOST",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "SSH_AUTH_SOCK",
    "DISPLAY",
    "WAYLAND_DISPLAY",
    "HOME",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "TZ",
];

/// Whether a variable only identifies a terminal or a client's run.
pub fn is_incidental(name: &str) -> bool {
    let patterns = INCIDENTAL.lines().filter(|line| !line.starts_with('#'));
    let name = name.to_uppercase();
    patterns
        .flat_map(str::split_whitespace)
        .any(|pattern| match pattern.strip_suffix('*') {
            Some(prefix) => name.starts_with(prefix),
            None => name == pattern,
        })
}

/// Picks from a baseline the variables that split instances.
pub fn decisive_in_baseline(baseline: &Env) -> Env {
    let mut decisive = baseline.clone();
    decisive.retain(|name, value| {
        !value.is_empty() && DECISIVE_BASELINE.contains(&name.to_uppercase().as_str())
    });
    decisive
}

/// Picks from a window's whole environment the variables that split instances. Blocks.
pub fn decisive_in_window(env: &Env) -> Env {
    let mut decisive = env.clone();
    decisive.retain(|name, _| !is_incidental(name));
    if let Some(path) = decisive.get_mut("PATH") {
        *path = comparable_path(path);
    }
    decisive
}

/// Rewrites `PATH` so that it is equal for two windows that would find the same programs.
///
/// fnm gives each shell its own link to Node's folder, and Codex adds a folder for each run.
fn comparable_path(path: &str) -> String {
    let is_of_one_run = |folder: &PathBuf| {
        folder
            .file_name()
            .is_some_and(|name| name.to_string_lossy().starts_with("codex-arg0"))
    };
    let folders: indexmap::IndexSet<_> = std::env::split_paths(path)
        .filter(|folder| !is_of_one_run(folder))
        .filter_map(|folder| {
            // A relative one starts at the server's folder, which is compared separately.
            if folder.is_relative() {
                return Some(folder);
            }
            dunce::canonicalize(folder).ok()
        })
        .collect();
    format!("{folders:?}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_identifies_a_run_is_incidental() {
        for name in [
            "TERM_SESSION_ID",
            "CLAUDE_CODE_SESSION_ID",
            "npm_config_user_agent",
            "_",
        ] {
            assert!(is_incidental(name), "{name}");
        }
    }

    #[test]
    fn what_picks_an_account_is_not_incidental() {
        for name in [
            "AWS_PROFILE",
            "KUBECONFIG",
            "CLAUDE_CODE_OAUTH_TOKEN",
            "TERMINUS_TOKEN",
        ] {
            assert!(!is_incidental(name), "{name}");
        }
    }
}
