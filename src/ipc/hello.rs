//! The first request of a shim or a command, and the daemon's answer.
//!
//! Different releases meet here, so fields may be added but never changed.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::base::build::Build;
use crate::base::{Env, VERSION, current_env};
use crate::session::{SessionKind, SessionOptions};

pub(super) const HELLO: &str = "router/hello";

/// What a shim or a command says of itself.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Hello {
    version: String,
    directory: Option<PathBuf>,
    env: Env,
    /// The only servers that the session may see.
    servers: Option<Vec<String>>,
    is_command: bool,
    #[serde(flatten)]
    pub(super) entry: EntryOptions,
}

/// What an editor's entry for the router asks for, besides `--servers`.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct EntryOptions {
    /// The one server to present as itself.
    pub direct: Option<String>,
    /// Whether the handshake waits for that server to run.
    pub waits: bool,
    /// The id of the client that the entry is in.
    pub client: Option<String>,
    pub has_read_only_tool: bool,
}

/// The daemon's answer to a [`Hello`].
#[derive(Serialize, Deserialize)]
pub struct Welcome {
    #[serde(flatten)]
    pub(super) build: Build,
    pub pid: u32,
}

impl Hello {
    /// Describes this process as an editor's shim.
    pub fn of_editor(servers: Option<Vec<String>>, entry: EntryOptions) -> Self {
        Self {
            version: VERSION.to_owned(),
            directory: std::env::current_dir()
                .ok()
                .filter(|folder| folder.to_str().is_some()),
            env: current_env(),
            servers,
            is_command: false,
            entry,
        }
    }

    /// Describes this process as a command.
    pub fn of_command() -> Self {
        Self {
            is_command: true,
            ..Self::of_editor(None, EntryOptions::default())
        }
    }

    pub(super) fn into_session_options(self) -> SessionOptions {
        let kind = if self.is_command {
            SessionKind::Commands
        } else {
            SessionKind::Client
        };
        let direct = self.entry.direct.map(|server| vec![server]);
        SessionOptions {
            kind,
            env: self.env,
            directory: self.directory,
            only: direct.or(self.servers),
            client: self.entry.client,
        }
    }
}
