//! The baseline: the environment variables that every local server gets without asking.

use std::path::PathBuf;

use indexmap::IndexSet;

use super::variables::VariableSources;
use crate::base::Env;
use crate::config::credentials;

/// What programs need to find their files, the desktop and the network: Unix's, then Windows's.
const NAMES: [&str; 52] = [
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "LANG",
    "LANGUAGE",
    "TZ",
    "TMPDIR",
    "TEMP",
    "TMP",
    "DISPLAY",
    "WAYLAND_DISPLAY",
    "XAUTHORITY",
    "DBUS_SESSION_BUS_ADDRESS",
    "SSH_AUTH_SOCK",
    "DOCKER_HOST",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "PATH",
    "ALLUSERSPROFILE",
    "APPDATA",
    "COMMONPROGRAMFILES",
    "COMMONPROGRAMFILES(X86)",
    "COMMONPROGRAMW6432",
    "COMPUTERNAME",
    "COMSPEC",
    "HOMEDRIVE",
    "HOMEPATH",
    "LOCALAPPDATA",
    "NUMBER_OF_PROCESSORS",
    "OS",
    "PATHEXT",
    "PROCESSOR_ARCHITECTURE",
    "PROGRAMDATA",
    "PROGRAMFILES",
    "PROGRAMFILES(X86)",
    "PROGRAMW6432",
    "PSMODULEPATH",
    "PUBLIC",
    "SYSTEMDRIVE",
    "SYSTEMROOT",
    "USERDOMAIN",
    "USERNAME",
    "USERPROFILE",
    "WINDIR",
];

/// Whether the variable `name` is part of the baseline.
pub fn includes(name: &str) -> bool {
    let name = name.to_uppercase();
    NAMES.contains(&name.as_str()) || name.starts_with("LC_") || name.starts_with("XDG_")
}

/// Whether a baseline variable describes the user's login, as opposed to where one window has
/// chosen to connect.
pub fn describes_the_login(name: &str) -> bool {
    let name = name.to_uppercase();
    includes(&name) && name != "DOCKER_HOST" && !name.ends_with("_PROXY")
}

/// Returns the baseline of a window. Its own values win over the login shell's.
pub fn environment(sources: &VariableSources) -> Env {
    let mut env = Env::new();
    for (name, value) in sources.login_shell.iter().chain(sources.window.iter()) {
        if includes(name) {
            env.insert(name.clone(), value.clone());
        }
    }
    if let Some(path) = merged_path(sources) {
        env.insert("PATH".into(), path);
    }
    // A proxy's URL may hold a password.
    for value in env.values() {
        credentials::conceal_in_url(value);
    }
    env
}

/// Joins the absolute folders of the window's `PATH` and of the login shell's, in that order.
fn merged_path(sources: &VariableSources) -> Option<String> {
    let mut folders = IndexSet::<PathBuf>::new();
    for env in [&sources.window, &sources.login_shell] {
        if let Some(path) = env.get("PATH") {
            folders.extend(std::env::split_paths(path).filter(|folder| folder.is_absolute()));
        }
    }
    std::env::join_paths(folders).ok()?.into_string().ok()
}

/// Returns the variables that the router itself runs with, when `env` is meant for a server.
pub fn for_router(mut env: Env) -> Env {
    let is_own = |name: &str| name.starts_with("MCP_ROUTER_");
    let configures_network = |name: &str| name.contains("CERT") || name.contains("CA_BUNDLE");
    env.retain(|name, _| is_own(name) || (describes_the_login(name) && !configures_network(name)));
    env
}
