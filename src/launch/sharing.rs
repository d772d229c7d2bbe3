//! Which of a window's variables make a difference: to what a server lists, and to whether two
//! windows can share a process where the user lets them.

use std::collections::HashSet;
use std::sync::LazyLock;

use super::baseline;
use super::variables::VariableSources;
use crate::base::Env;
use crate::config::{Server, facts};

/// Variables that only identify a terminal, a login session or one run of a client: whole names,
/// and beginnings of names.
static INCIDENTAL: LazyLock<(HashSet<&str>, Vec<&str>)> = LazyLock::new(|| {
    let lines = include_str!("incidental_variables.txt").lines();
    let patterns = lines
        .filter(|line| !line.starts_with('#'))
        .flat_map(str::split_whitespace);
    let prefixes = patterns.clone().filter_map(|it| it.strip_suffix('*'));
    (patterns.collect(), prefixes.collect())
});

/// The baseline variables that say where a server connects to, or as whom.
const CONNECTING_BASELINE: [&str; 12] = [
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
    let (names, prefixes) = &*INCIDENTAL;
    let name = name.to_uppercase();
    names.contains(&*name) || prefixes.iter().any(|prefix| name.starts_with(prefix))
}

fn names_the_project(name: &str) -> bool {
    name.ends_with("_PROJECT_DIR")
}

/// Whether no window could tell that it shares a local server, so that it needs no `scope`.
pub(super) fn is_harmless(server: &Server, sources: &VariableSources) -> bool {
    // macOS grants folders to each app, and does not say what it has granted.
    let may_need_grants = cfg!(target_os = "macos") && !server.facts.any_folder;
    server.facts.stateless
        && server.entry.scope.is_none()
        && sources.is_like_daemon
        && !may_need_grants
}

/// How the names of variables start that a package's launcher or runtime reads.
const RUNTIME_PREFIXES: [&str; 7] = [
    "HOME",
    "LD_",
    "NODE_",
    "NPM_CONFIG_",
    "PIP_",
    "PYTHON",
    "UV_",
];

/// Picks all variables that a server may act on. They must be equal where the user has not asked
/// for sharing.
pub(super) fn effective(server: &Server, inherited: &Env) -> Env {
    let reads = server
        .package()
        .and_then(|package| facts::variables_read(&package));
    let is_read = |name: &String| match reads {
        Some(reads) => {
            reads.contains(name)
                || RUNTIME_PREFIXES
                    .iter()
                    .any(|it| name.to_uppercase().starts_with(it))
        }
        None => name != "PATH" && !names_the_project(name),
    };
    let mut effective = inherited.clone();
    effective.retain(|name, _| !is_incidental(name) && is_read(name));
    effective
}

/// Picks the variables by which a window has chosen an account or a host of its own.
///
/// One that the login shell has too is no choice, since clients differ in what they pass on.
pub(super) fn chosen(inherited: &Env, login_shell: &Env) -> Env {
    let is_chosen = |(name, value): &(&String, &String)| {
        let can_choose = if baseline::includes(name) {
            CONNECTING_BASELINE.contains(&&*name.to_uppercase())
        } else {
            // The folder is compared by itself.
            !is_incidental(name) && !names_the_project(name)
        };
        can_choose && !value.is_empty() && login_shell.get(*name) != Some(value)
    };
    let chosen = inherited.iter().filter(is_chosen);
    chosen
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect()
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
