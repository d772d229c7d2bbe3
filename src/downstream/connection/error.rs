//! Why a request to a server fails, and why a connection ends.

use std::time::Duration;

use crate::base::Cause;
use crate::base::text;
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
pub enum CallError {
    /// The server answered, with an error.
    #[error("{}", .0.message)]
    Rpc(RpcError),
    /// The server provably did not act on the request.
    #[error("{0}")]
    NotSent(String),
    /// The server may have acted on the request.
    #[error("{0}")]
    Lost(String),
    #[error("no reply within {} ({limit})", text::duration(*.after))]
    Timeout { after: Duration, limit: TimeLimit },
    #[error("the server asks for a sign-in")]
    NeedsAuth,
}

/// Why a connection is over.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum CloseReason {
    /// No window had state in it, and nobody used it.
    #[error("it was not in use")]
    Idle,
    #[error("it was restarted")]
    Restarted,
    #[error("the user stopped it")]
    Killed,
    #[error("its entry was changed")]
    Edited,
    #[error("it was stopped, as the longest unused of too many")]
    Displaced,
    #[error("it was stopped, as the longest unused when the servers took more than maxMemoryMb")]
    OverBudget,
    #[error("the router stopped it")]
    Closed,
    /// The server forgot the session, which is no fault of its health.
    #[error("its session expired")]
    Expired,
    #[error("it asks for a sign-in")]
    NeedsAuth,
    #[error("{0}")]
    Failed(Cause),
}
