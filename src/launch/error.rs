//! Why an entry does not resolve.

use std::path::PathBuf;

use super::variables::VariableError;
use crate::base::files::FileError;
use crate::base::{Cause, cause};
use crate::secrets::scrub_cause;

/// Why a server cannot be started for a window.
#[derive(Debug, thiserror::Error)]
#[error("{}", self.cause())]
pub enum LaunchError {
    /// The entry has a fault of its own, whatever the window.
    Entry(Cause),
    Variable(#[from] VariableError),
    EnvFile(#[from] FileError),
    EnvFileSyntax {
        path: PathBuf,
        line: usize,
    },
    NoCommand {
        command: String,
        path: String,
    },
    NotExecutable(PathBuf),
    NoFolder(PathBuf),
    BadUrl,
}

impl LaunchError {
    pub fn cause(&self) -> Cause {
        let cause = match self {
            Self::NoCommand { command, path } => cause!(
                "the command `{command}` was not found; PATH was {path}",
                command,
                path
            ),
            Self::NotExecutable(path) => cause!(
                "the command `{path}` does not exist or is not executable",
                path = path.display()
            ),
            Self::NoFolder(path) => {
                cause!("its folder {path} does not exist", path = path.display())
            }
            Self::BadUrl => {
                cause!("its `url` must be a full address that starts with http:// or https://")
            }
            Self::Entry(fault) => fault.clone(),
            Self::Variable(error) => error.cause(),
            Self::EnvFile(error) => Cause::quoting(format!("envFile {error}")),
            Self::EnvFileSyntax { path, line } => cause!(
                "envFile {path}: line {line} is not NAME=value, or has a quote that does not end it",
                path = path.display(),
                line
            ),
        };
        scrub_cause(cause)
    }

    /// Whether the login shell's variables could change the outcome.
    pub fn depends_on_environment(&self) -> bool {
        matches!(
            self,
            Self::NoCommand { .. } | Self::Variable(VariableError::Unset(_))
        )
    }
}
