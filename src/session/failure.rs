//! Why a request got no result, in words that tell a model what to do next.

use std::fmt::Display;

use rmcp::model::ErrorCode;

use crate::base::{Cause, Json, cause, limits, text};
use crate::catalog::{CatalogError, Withheld};
use crate::downstream::{CallError, Unavailable};
use crate::secrets::{scrub, scrub_json};
use crate::stats::{HistoryError, Outcome};
use crate::wire::{self, RpcError};

const MESSAGE_CHARS: usize = 8000;
const LOST_STATE: &str = " Its state is lost, such as what was selected, opened or begun. Set that up \
                          again if you need it; the next call goes to a fresh server.";

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("Unknown tool `{id}`. Nearest ids: {nearest}. Use {search} to find the right one.")]
    UnknownTool {
        id: String,
        nearest: String,
        /// The meta-tool or command with which the caller can search.
        search: &'static str,
    },
    #[error(
        "Unknown server `{name}`. Servers: {}.",
        if .nearest.is_empty() { "none" } else { .nearest }
    )]
    UnknownServer { name: String, nearest: String },
    /// The session's client must not reach this server through search.
    #[error("Server `{server}` is not offered here. {reason}")]
    LeftOut {
        server: String,
        reason: crate::clients::Exclusion,
    },
    /// The request itself is wrong.
    #[error("{0}")]
    Invalid(Cause),
    #[error("{id} was not run: {reason}.")]
    Denied { id: String, reason: Denial },
    /// Nothing was sent to the server.
    #[error("Server `{server}` is unavailable: {}.", .cause.to_string().trim_end_matches('.'))]
    Unavailable { server: String, cause: Outage },
    #[error(
        "Server `{server}` failed during the call: {cause}. The outcome is unknown: check whether \
         it took effect before you try again.{}",
        if *.has_lost_state { LOST_STATE } else { "" }
    )]
    Lost {
        server: String,
        cause: CallError,
        has_lost_state: bool,
    },
    /// The server has ended since the window called it, and the call was not sent to its successor.
    #[error(
        "The call was not run, because server `{server}` has ended since this window used it: {}.{LOST_STATE}",
        .cause.trim_end_matches('.')
    )]
    StateLost { server: String, cause: String },
    #[error(
        "Server `{server}` timed out: {cause}. The call was cancelled, but it may have taken \
         effect."
    )]
    Timeout { server: String, cause: CallError },
    #[error("Server `{server}` answered with error {}: {}", .error.code.0, .error.message)]
    Rpc { server: String, error: RpcError },
    #[error("Refused: {0}. Try again later.")]
    Busy(Limit),
    #[error(transparent)]
    History(#[from] HistoryError),
    /// A fault of the router's own.
    #[error("{0}")]
    Internal(String),
}

/// Why the router would not run a tool.
#[derive(Debug, thiserror::Error)]
pub enum Denial {
    #[error(transparent)]
    Withheld(#[from] Withheld),
    #[error(
        "agents may not manage this router. Only the user can allow it, with \
         `trust.agentsMayManage`"
    )]
    Managing,
    /// Holds the id of the pending call.
    #[error(
        "its `confirm` rule needs the user's approval, and this client cannot ask for it (no \
         elicitation). Ask the user to approve call {0}, with `mcp-router pending` or in the \
         dashboard; do not approve it yourself. Then repeat the call with the same arguments"
    )]
    Pending(String),
    #[error("the user has denied this call")]
    DeniedByUser,
    #[error("its confirmation was declined, by the user or by a client that runs unattended")]
    Declined,
    #[error("nobody confirmed it: the question was dismissed, or the client runs unattended")]
    Unanswered,
    #[error("it is not marked as read-only. Run it with execute_tool")]
    NotReadOnly,
    #[error("the user could not be asked to confirm it ({})", .0.message)]
    NotAsked(RpcError),
}

/// Why a server cannot be sent a request.
#[derive(Debug, thiserror::Error)]
#[error("{}", self.cause())]
pub enum Outage {
    Instance(#[from] Unavailable),
    /// Such as a fault in its entry, a missing variable, or a pipe that has closed.
    Other(Cause),
}

impl Outage {
    fn cause(&self) -> Cause {
        match self {
            Self::Instance(error) => error.cause(),
            Self::Other(cause) => cause.clone(),
        }
    }
}

/// Says that a server may have failed because of another window's copy, and what to do.
pub(super) fn contention(holder: &str) -> Cause {
    cause!(
        "Another copy runs for {holder}, and may hold its port or its lock. Close that window, or let windows share one copy with \"scope\": \"shared\" in the server's entry",
        holder
    )
}

/// A limit of the router's that has been reached.
#[derive(Debug, thiserror::Error)]
pub enum Limit {
    #[error("the router serves {} windows, which is the limit", limits::WINDOWS)]
    Sessions,
    #[error(
        "this window has {} calls in flight, which is the limit",
        limits::CALLS_PER_WINDOW
    )]
    Calls,
    #[error(
        "{} scripts are running, which is the limit",
        limits::CONCURRENT_SCRIPTS
    )]
    Scripts,
}

impl Failure {
    pub fn invalid(reason: impl Display) -> Self {
        Self::Invalid(Cause::quoting(reason))
    }

    pub fn unavailable(server: &str, cause: Outage) -> Self {
        Self::Unavailable {
            server: server.to_owned(),
            cause,
        }
    }

    pub fn denied(id: &str, reason: Denial) -> Self {
        let id = text::one_line(id, 200);
        Self::Denied { id, reason }
    }

    pub fn withheld(id: &str, reason: Withheld) -> Self {
        Self::denied(id, reason.into())
    }

    /// Describes a request that a server's connection could not complete.
    pub fn of_call(server: &str, error: CallError) -> Self {
        let server = server.to_owned();
        match error {
            CallError::Rpc(error) => Self::Rpc { server, error },
            CallError::NotSent(cause) => Self::Unavailable {
                server,
                cause: Outage::Other(cause),
            },
            CallError::Lost(_) => Self::Lost {
                server,
                cause: error,
                has_lost_state: false,
            },
            CallError::Timeout { .. } => Self::Timeout {
                server,
                cause: error,
            },
            CallError::NeedsAuth => {
                let cause = Unavailable::NeedsAuth(server.clone()).into();
                Self::Unavailable { server, cause }
            }
        }
    }

    /// Returns how the history records a call that ended this way.
    pub fn outcome(&self) -> Outcome {
        match self {
            Self::UnknownTool { .. } | Self::UnknownServer { .. } | Self::Invalid(_) => {
                Outcome::Invalid
            }
            Self::Denied {
                reason: Denial::Pending(_),
                ..
            } => Outcome::Pending,
            Self::Denied { .. } | Self::LeftOut { .. } => Outcome::Denied,
            Self::Unavailable { .. }
            | Self::Lost { .. }
            | Self::StateLost { .. }
            | Self::Busy(_)
            | Self::History(_)
            | Self::Internal(_) => Outcome::Unavailable,
            Self::Timeout { .. } => Outcome::Timeout,
            Self::Rpc { .. } => Outcome::ToolError,
        }
    }

    /// Returns it for a person who has asked the dashboard to act, without secrets.
    pub fn cause(&self) -> Cause {
        let cause = match self {
            Self::Invalid(cause) => cause.clone(),
            Self::Unavailable { server, cause } => {
                cause!("Server `{server}` is unavailable", server).because(cause.cause())
            }
            Self::UnknownServer { name, .. } => {
                cause!("the config has no server named `{name}`", name)
            }
            Self::History(error) => error.cause(),
            other => Cause::quoting(other),
        };
        cause.with_values(|it| text::head(&scrub(it), MESSAGE_CHARS).to_owned())
    }

    /// Returns its text, without secrets and of a length that a model can take.
    pub fn message(&self) -> String {
        text::head(&scrub(&self.to_string()), MESSAGE_CHARS).to_owned()
    }

    /// Converts it to a tool result with `isError`.
    pub fn into_result(self) -> Json {
        wire::error_result(self.message())
    }

    /// Converts it to a JSON-RPC error. A server's own error keeps its code and data.
    pub fn into_rpc(self) -> RpcError {
        if let Self::Rpc { mut error, .. } = self {
            error.message = scrub(&error.message).into_owned().into();
            if let Some(data) = &mut error.data {
                scrub_json(data);
            }
            return error;
        }
        let code = match self.outcome() {
            Outcome::Invalid => ErrorCode::INVALID_PARAMS,
            _ => ErrorCode::INTERNAL_ERROR,
        };
        wire::rpc_error(code, self.message())
    }
}

impl From<CatalogError> for Failure {
    fn from(error: CatalogError) -> Self {
        match error {
            CatalogError::History(error) => error.into(),
            CatalogError::Registration(error) => Self::invalid(error),
            CatalogError::Edit(error) => Self::Invalid(error.cause()),
            CatalogError::BuildFailed => Self::Internal(error.to_string()),
        }
    }
}
