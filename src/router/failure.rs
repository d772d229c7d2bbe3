//! Why a request got no result, in words that tell a model what to do next.

use std::fmt::Display;

use rmcp::model::ErrorCode;

use crate::base::{Json, text};
use crate::catalog::{RegistrationError, Withheld};
use crate::config::edit::EditError;
use crate::downstream::CallError;
use crate::secrets::{scrub, scrub_json};
use crate::stats::{HistoryError, Outcome};
use crate::wire::{self, RpcError};

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("Unknown tool `{id}`. Nearest ids: {nearest}. Use {search} to find the right one.")]
    UnknownTool {
        id: String,
        nearest: String,
        search: &'static str,
    },
    #[error("Unknown server `{name}`. Servers: {}.", if .nearest.is_empty() { "none" } else { .nearest })]
    UnknownServer { name: String, nearest: String },
    #[error("{0}")]
    Invalid(String),
    #[error("{id} was not run: {reason}.")]
    Denied { id: String, reason: String },
    /// Nothing was sent.
    #[error("Server `{server}` is unavailable: {cause}.")]
    Unavailable { server: String, cause: String },
    #[error(
        "Server `{server}` failed during the call: {cause}. The outcome is unknown: check whether it took effect \
         before you try again."
    )]
    Lost { server: String, cause: String },
    #[error(
        "Server `{server}` timed out: {cause}. The call was cancelled, but it may have taken effect."
    )]
    Timeout { server: String, cause: String },
    #[error("Server `{server}` answered with error {}: {}", .error.code.0, .error.message)]
    Rpc { server: String, error: RpcError },
    #[error("Refused: {0}. Try again later.")]
    Busy(String),
    #[error(transparent)]
    History(#[from] HistoryError),
}

impl Failure {
    pub(super) fn invalid(reason: impl Display) -> Self {
        Self::Invalid(reason.to_string())
    }

    pub(super) fn unavailable(server: &str, cause: impl Display) -> Self {
        Self::Unavailable {
            server: server.to_owned(),
            cause: cause.to_string().trim_end_matches('.').to_owned(),
        }
    }

    pub(super) fn withheld(id: &str, reason: Withheld) -> Self {
        Self::Denied {
            id: text::one_line(id, 200),
            reason: reason.to_string(),
        }
    }

    pub(super) fn of_call(server: &str, error: CallError) -> Self {
        let (server, cause) = (server.to_owned(), error.to_string());
        match error {
            CallError::Rpc(error) => Self::Rpc { server, error },
            CallError::NotSent(_) => Self::Unavailable { server, cause },
            CallError::Lost(_) => Self::Lost { server, cause },
            CallError::Timeout { .. } => Self::Timeout { server, cause },
            CallError::NeedsAuth => Self::unavailable(
                &server,
                crate::downstream::Unavailable::NeedsAuth(server.clone()),
            ),
        }
    }

    pub(super) fn outcome(&self) -> Outcome {
        match self {
            Self::UnknownTool { .. } | Self::UnknownServer { .. } | Self::Invalid(_) => {
                Outcome::Invalid
            }
            Self::Denied { .. } => Outcome::Denied,
            Self::Unavailable { .. } | Self::Lost { .. } | Self::Busy(_) | Self::History(_) => {
                Outcome::Unavailable
            }
            Self::Timeout { .. } => Outcome::Timeout,
            Self::Rpc { .. } => Outcome::ToolError,
        }
    }

    /// Without secrets, and of a length that a model can take.
    pub fn message(&self) -> String {
        text::head(&scrub(&self.to_string()), 8000).to_owned()
    }

    pub fn into_result(self) -> Json {
        wire::error_result(self.message())
    }

    /// A server's own error keeps its code and data.
    pub fn into_rpc(self) -> RpcError {
        match self {
            Self::Rpc { mut error, .. } => {
                error.message = scrub(&error.message).into_owned().into();
                error.data.iter_mut().for_each(scrub_json);
                error
            }
            _ if self.outcome() == Outcome::Invalid => {
                wire::rpc_error(ErrorCode::INVALID_PARAMS, self.message())
            }
            _ => wire::rpc_error(ErrorCode::INTERNAL_ERROR, self.message()),
        }
    }
}

impl From<RegistrationError> for Failure {
    fn from(error: RegistrationError) -> Self {
        match error {
            RegistrationError::History(error) => error.into(),
            other => Self::invalid(other),
        }
    }
}

impl From<EditError> for Failure {
    fn from(error: EditError) -> Self {
        Self::invalid(error)
    }
}
