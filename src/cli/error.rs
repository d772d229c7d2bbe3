//! Why a command failed, and its exit status.

use std::process::ExitCode;

use rmcp::model::ErrorCode;

use crate::base::files::FileError;
use crate::base::home::NoHome;
use crate::clients::EditorError;
use crate::config::ConfigError;
use crate::config::edit::EditError;
use crate::daemon::DaemonError;
use crate::http::WebError;
use crate::ipc::IpcError;
use crate::launch::LaunchError;
use crate::oauth::SignInError;
use crate::registry::RegistryError;
use crate::secrets::{VaultError, scrub};
use crate::stats::{HistoryError, QueryError};

pub type Outcome<T = ()> = Result<T, CliError>;

#[derive(Debug, thiserror::Error)]
pub enum CliError {
    #[error("{0}")]
    Usage(String),
    #[error("{0}")]
    Failed(String),
    #[error(
        "{0}. The outcome is unknown: check whether the call took effect before you try again."
    )]
    CallLost(IpcError),
    /// What went wrong has been printed.
    #[error("failed")]
    Reported,
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Edit(#[from] EditError),
    #[error(transparent)]
    NoHome(#[from] NoHome),
    #[error(transparent)]
    Link(#[from] IpcError),
    #[error(transparent)]
    Daemon(#[from] DaemonError),
    #[error(transparent)]
    Launch(#[from] LaunchError),
    #[error("the sign-in failed: {0}")]
    SignIn(#[from] SignInError),
    #[error(transparent)]
    Vault(#[from] VaultError),
    #[error(transparent)]
    Query(#[from] QueryError),
    #[error(transparent)]
    Registry(#[from] RegistryError),
    #[error(transparent)]
    History(#[from] HistoryError),
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl From<EditorError> for CliError {
    fn from(error: EditorError) -> Self {
        match error {
            EditorError::UnknownClient { .. } => Self::Usage(error.to_string()),
            EditorError::DamagedReceipt(_) | EditorError::Overtaken(_) | EditorError::Locked(_) => {
                Self::Failed(error.to_string())
            }
            EditorError::Config(error) => error.into(),
            EditorError::Edit(error) => error.into(),
            EditorError::File(error) => error.into(),
        }
    }
}

impl CliError {
    pub fn report(self) -> ExitCode {
        if !matches!(self, Self::Reported) {
            super::output::complain("error", scrub(&self.to_string()));
        }
        match self {
            Self::Usage(_)
            | Self::Config(_)
            | Self::NoHome(_)
            | Self::Registry(RegistryError::BadUrl | RegistryError::NotFound(_))
            | Self::Edit(EditError::Config(_) | EditError::BadName(_) | EditError::Missing(_))
            | Self::Daemon(DaemonError::Web(WebError::Unguarded(_) | WebError::EmptyToken)) => {
                ExitCode::from(2)
            }
            Self::Link(IpcError::Refused(error)) if error.code == ErrorCode::INVALID_PARAMS => {
                ExitCode::from(2)
            }
            _ => ExitCode::FAILURE,
        }
    }
}
