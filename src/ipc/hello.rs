//! The first request of a shim or a command, and the daemon's answer.
//!
//! Different releases meet here, so fields may be added but never changed.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::base::{Env, VERSION, current_env};
use crate::router::{SessionKind, SessionOptions};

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
}

/// The daemon's answer to a [`Hello`].
#[derive(Serialize, Deserialize)]
pub struct Welcome {
    pub(super) version: semver::Version,
    pub pid: u32,
}

pub(super) fn own_version() -> semver::Version {
    VERSION.parse().expect("cargo checks it")
}

impl Hello {
    /// Describes this process as an editor's shim.
    pub fn of_editor(servers: Option<Vec<String>>) -> Self {
        Self {
            version: VERSION.to_owned(),
            directory: std::env::current_dir()
                .ok()
                .filter(|folder| folder.to_str().is_some()),
            env: current_env(),
            servers,
            is_command: false,
        }
    }

    /// Describes this process as a command.
    pub fn of_command() -> Self {
        Self {
            is_command: true,
            ..Self::of_editor(None)
        }
    }

    pub(super) fn into_session_options(self) -> SessionOptions {
        let kind = if self.is_command {
            SessionKind::Commands
        } else {
            SessionKind::Client
        };
        SessionOptions {
            kind,
            env: self.env,
            directory: self.directory,
            only: self.servers,
        }
    }
}
