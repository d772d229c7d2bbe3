//! A server's state as users and models are told it.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::failure::contention;
use super::handle::SessionKind;
use super::view::View;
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
    fn of(server: &Server, is_listed: bool, instance: Option<&Instance>) -> Self {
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
            State::Idle | State::Retired if is_listed => Self::new(ServerState::Idle, ""),
            State::Idle | State::Retired | State::Starting => {
                Self::new(ServerState::Starting, &*cause)
            }
            State::Ready(_) => Self::new(ServerState::Ready, ""),
            State::Backoff { until } if until <= Instant::now() => {
                Self::failed(&format!("{cause}. The next call tries again"))
            }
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

impl View<'_> {
    /// Returns the state of the session's own instance of a server. An overview has the state of
    /// the worst, whichever window has it.
    pub fn state_of(&self, server: &Server) -> StateReport {
        let is_listed = self.is_listed(server);
        let of = |instance| StateReport::of(server, is_listed, instance);
        if !server.is_runnable() {
            return of(None);
        }
        let slots = self.session.slots.lock();
        let slot = slots.get(&server.name);
        let resolution = slot.and_then(|it| it.resolution_of(server));
        let own = slot.and_then(|it| it.instance_of(server)).cloned();
        let error = resolution.and_then(|it| it.outcome.clone()?.err());
        let spares_a_copy = resolution.is_some_and(|it| it.spares_a_copy);
        drop(slots);

        if let Some(cause) = error.filter(|_| !own.as_ref().is_some_and(|it| it.is_live())) {
            return StateReport::failed(&cause);
        }
        let mut report = of(own.as_deref());
        if let ServerState::Backoff | ServerState::Failed = report.state
            && let Some(holder) = own.as_ref().and_then(|it| self.session.holder_of(it))
        {
            report.cause += &format!(". {}", contention(&holder));
        }
        let is_at_rest = own.is_none_or(|it| matches!(it.state(), State::Idle));
        if !self.is_overview || !is_at_rest {
            return report;
        }
        let all = self.session.around.pool.instances_of(&server.name);
        let worst = all
            .iter()
            .map(|it| StateReport::of(server, is_listed, Some(it)))
            .min();
        match worst {
            Some(worst) => worst,
            None if is_listed => report,
            None if spares_a_copy => StateReport::new(
                ServerState::Idle,
                "not listed, as a copy runs outside the router",
            ),
            None if self.session.kind == SessionKind::Observer => {
                StateReport::new(ServerState::Idle, "waits for a window")
            }
            None => report,
        }
    }
}
