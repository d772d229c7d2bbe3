//! Both ends of the socket or pipe. It carries newline-delimited MCP, after an optional [`Hello`].

mod client;
mod launching;
mod serving;
pub mod shim;

use std::path::PathBuf;

pub use client::{Client, Link, LinkError};
pub use launching::{launch, reach, stop};
use serde::{Deserialize, Serialize};
pub use serving::{Control, serve};

use crate::base::{Env, VERSION, current_env};

const HELLO: &str = "router/hello";
pub const STOP: &str = "router/stop";

/// The first request of a shim or a command. Releases meet here, so fields may be added but never changed.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Hello {
    version: String,
    directory: Option<PathBuf>,
    env: Env,
    /// The only servers that the window may see.
    servers: Option<Vec<String>>,
    is_command: bool,
}

/// The daemon's answer to a [`Hello`].
#[derive(Serialize, Deserialize)]
pub struct Welcome {
    version: semver::Version,
    pub pid: u32,
}

fn own_version() -> semver::Version {
    VERSION.parse().expect("cargo checks it")
}

impl Hello {
    pub fn of_editor(servers: Option<Vec<String>>) -> Self {
        let directory = std::env::current_dir()
            .ok()
            .filter(|folder| folder.to_str().is_some());
        Self {
            version: VERSION.to_owned(),
            directory,
            env: current_env(),
            servers,
            is_command: false,
        }
    }

    pub fn of_command() -> Self {
        Self {
            is_command: true,
            ..Self::of_editor(None)
        }
    }
}
