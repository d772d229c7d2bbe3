//! A server's state as users and models are told it.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::catalog::Snapshot;
use crate::config::Server;
use crate::downstream::{Instance, State, Unavailable};

/// A server's state. One with several instances is reported in whichever comes first here.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum ServerState {
    Failed,
    Backoff,
    NeedsAuth,
    Starting,
    Ready,
    Idle,
    Disabled,
}

/// A state and what there is to say about it. The least of several is the one to show.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct StateReport {
    pub state: ServerState,
    /// May be empty.
    pub cause: String,
}

impl StateReport {
    pub fn new(state: ServerState, cause: impl Into<String>) -> Self {
        Self {
            state,
            cause: cause.into(),
        }
    }

    pub fn failed(cause: &str) -> Self {
        Self::new(ServerState::Failed, cause)
    }

    /// Describes one instance of a server, or a server that has none.
    pub fn of(snapshot: &Snapshot, server: &Server, instance: Option<&Instance>) -> Self {
        if server.entry.disabled {
            return Self::new(ServerState::Disabled, "");
        }
        if let Some(fault) = &server.fault {
            return Self::failed(fault);
        }
        let status = instance.map(Instance::status).unwrap_or_default();
        let cause = status.last_error.unwrap_or_default();
        let down_until = |at: Instant| {
            let next_try = at.saturating_duration_since(Instant::now());
            Unavailable::Down {
                cause: Arc::clone(&cause),
                next_try,
            }
            .to_string()
        };
        match status.state {
            State::Idle | State::Retired if snapshot.is_listed(server) => {
                Self::new(ServerState::Idle, "")
            }
            State::Idle | State::Retired | State::Starting => {
                Self::new(ServerState::Starting, &*cause)
            }
            State::Ready(_) => Self::new(ServerState::Ready, ""),
            State::Backoff { until } => Self::new(ServerState::Backoff, down_until(until)),
            State::Failed { next_try } if next_try <= Instant::now() => {
                Self::failed(&format!("{cause}. The next call tries again"))
            }
            State::Failed { next_try } => Self::failed(&down_until(next_try)),
            State::NeedsAuth => {
                let remedy = format!("run `mcp-router login {}`", server.name);
                Self::new(ServerState::NeedsAuth, remedy)
            }
        }
    }
}
