//! A program to start, in a form that one process can hand to another.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};
use tokio::process::Command;

/// Environment variables. Names are upper case on Windows, which ignores their case.
pub type Env = std::collections::BTreeMap<String, String>;

/// It has no `Debug`, since its words and variables may be credentials.
#[derive(Clone, Serialize, Deserialize)]
pub struct Program {
    pub path: OsString,
    /// Options that go before `args`, each with the content of a file whose descriptor it takes.
    /// Only Linux has these.
    pub file_options: Vec<(String, Vec<u8>)>,
    pub args: Vec<OsString>,
    pub cwd: OsString,
    /// Its whole environment.
    pub env: Env,
}

impl Program {
    /// Makes the command, with `leading` before its arguments.
    pub(super) fn command(&self, leading: &[String]) -> Command {
        let mut command = Command::new(&self.path);
        command
            .args(leading)
            .args(&self.args)
            .current_dir(&self.cwd)
            .env_clear()
            .envs(&self.env);
        command
    }
}
