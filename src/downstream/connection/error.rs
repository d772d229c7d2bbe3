//! Why a request to a server fails, and why a connection ends.

use std::time::Duration;

use crate::base::{Cause, cause, text};
use crate::wire::RpcError;

/// Which of a call's two time limits ran out. It prints as its key in the config.
#[derive(Debug, Clone, Copy, strum::Display)]
pub enum TimeLimit {
    /// The time without a reply or progress.
    #[strum(to_string = "callMs")]
    Silence,
    #[strum(to_string = "maxCallMs")]
    Total,
}

/// Why a request to a server got no result.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{}", self.cause())]
pub enum CallError {
    /// The server answered, with an error.
    Rpc(RpcError),
    /// The server provably did not act on the request.
    NotSent(Cause),
    /// The server may have acted on the request.
    Lost(Cause),
    Timeout {
        after: Duration,
        limit: TimeLimit,
    },
    NeedsAuth,
}

impl CallError {
    pub fn cause(&self) -> Cause {
        match self {
            Self::Rpc(error) => Cause::quoting(&error.message),
            Self::NotSent(cause) | Self::Lost(cause) => cause.clone(),
            Self::Timeout { after, limit } => cause!(
                "no reply within {time} ({limit})",
                time = text::duration(*after),
                limit
            ),
            Self::NeedsAuth => cause!("the server asks for a sign-in"),
        }
    }
}

/// Why a connection is over.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{}", self.cause())]
pub enum CloseReason {
    /// No window had state in it, and nobody used it.
    Idle,
    Restarted,
    Killed,
    Edited,
    Displaced,
    OverBudget,
    Closed,
    /// The server forgot the session, which is no fault of its health.
    Expired,
    NeedsAuth,
    Failed(Cause),
}

impl CloseReason {
    pub fn cause(&self) -> Cause {
        match self {
            Self::Idle => cause!("it was not in use"),
            Self::Restarted => cause!("it was restarted"),
            Self::Killed => cause!("the user stopped it"),
            Self::Edited => cause!("its entry was changed"),
            Self::Displaced => cause!("it was stopped, as the longest unused of too many"),
            Self::OverBudget => cause!(
                "it was stopped, as the longest unused when the servers took more than maxMemoryMb"
            ),
            Self::Closed => cause!("the router stopped it"),
            Self::Expired => cause!("its session expired"),
            Self::NeedsAuth => cause!("it asks for a sign-in"),
            Self::Failed(cause) => cause.clone(),
        }
    }
}
