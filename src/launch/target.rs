//! What an entry resolves to for one window.

use std::path::PathBuf;
use std::sync::Arc;

use url::Url;

use super::confinement::Confinement;
use crate::base::net::Network;
use crate::base::{Env, ListingKey};
use crate::config::{OAuthEntry, TransportKind};
use crate::secrets::Secret;
use crate::wire::Introduction;

/// The process to run or the URL to reach.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Target {
    Local(Secret<Local>),
    Remote(Secret<Remote>),
}

/// A local server's process, with every variable expanded.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Local {
    pub command: String,
    pub args: Vec<String>,
    /// What it gets on top of [`Launch::inherited`].
    pub env: Env,
    pub cwd: PathBuf,
    pub sandbox: Option<Confinement>,
}

/// A remote server's address and credentials, with every variable expanded.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Remote {
    pub url: Url,
    /// Sorted, with names in lower case and no empty values.
    pub headers: Vec<(String, String)>,
    pub kind: Option<TransportKind>,
    pub oauth: OAuthEntry,
    pub network: Network,
    /// The entry's name. Entries with one URL sign in apart.
    pub account: String,
}

/// Everything needed to start a server for one window.
#[derive(Debug, Clone)]
pub struct Launch {
    pub target: Target,
    /// What `roots/list` is answered with, or `None` if the server is told of no roots.
    pub roots: Option<Arc<[serde_json::Value]>>,
    /// The command, as found on this window's `PATH`. Empty for a remote server.
    pub program: PathBuf,
    /// The variables that a local server gets from the window, beneath its entry's own.
    pub inherited: Secret<Env>,
    /// The window's variables that must be equal for another window to share the process.
    pub chosen: Secret<Env>,
    pub introduction: Arc<Introduction>,
    pub listing_key: ListingKey,
    /// Whether windows that would start the same thing get one instance.
    pub is_shared: bool,
}

impl Launch {
    /// Whether one of these command lines looks like a running copy of its program.
    pub fn is_among(&self, command_lines: &[String]) -> bool {
        let Target::Local(local) = &self.target else {
            return false;
        };
        let name = self
            .program
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy();
        // Launchers rename themselves, and leave out their own options.
        let args = local
            .expose()
            .args
            .iter()
            .skip_while(|it| it.starts_with('-'));
        let ending = Vec::from_iter(args.map(String::as_str)).join(" ");
        let whole = [&*name, &local.expose().args.join(" ")].join(" ");
        command_lines.iter().any(|line| match ending.as_str() {
            "" => line.ends_with(&format!("/{}", whole.trim())) || line == whole.trim(),
            ending => {
                line.ends_with(ending) && (line.contains(&*name) || line.starts_with("npm exec"))
            }
        })
    }
}
