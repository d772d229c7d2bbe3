//! A server's state as users and models are told it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::failure::contention;
use super::handle::SessionKind;
use super::view::View;
use crate::base::{Cause, cause, text};
use crate::config::Server;
use crate::downstream::{Instance, State};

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
    pub cause: Cause,
}

impl StateReport {
    pub fn new(state: ServerState, cause: Cause) -> Self {
        Self { state, cause }
    }

    pub fn failed(cause: Cause) -> Self {
        Self::new(ServerState::Failed, cause)
    }

    /// Describes one instance of a server, or a server that has none.
    fn of(server: &Server, is_listed: bool, instance: Option<&Instance>) -> Self {
        let plain = |state| Self::new(state, Cause::default());
        if server.entry.disabled {
            return plain(ServerState::Disabled);
        }
        if let Some(fault) = &server.fault {
            return Self::failed(fault.clone());
        }
        let status = instance.map(Instance::status).unwrap_or_default();
        let cause = status.last_error.unwrap_or_default();
        let next_try = |at: Instant| {
            cause!(
                "Next try in {time}",
                time = text::duration(at.saturating_duration_since(Instant::now()))
            )
        };
        match status.state {
            State::Idle | State::Retired if is_listed => plain(ServerState::Idle),
            State::Idle | State::Retired | State::Starting => {
                Self::new(ServerState::Starting, cause)
            }
            State::Ready(_) => plain(ServerState::Ready),
            State::Backoff { until: at } | State::Failed { next_try: at }
                if at <= Instant::now() =>
            {
                Self::failed(cause.then(cause!("The next call tries again")))
            }
            State::Backoff { until } => {
                Self::new(ServerState::Backoff, cause.then(next_try(until)))
            }
            State::Failed { next_try: at } => Self::failed(cause.then(next_try(at))),
            State::NeedsAuth => Self::new(
                ServerState::NeedsAuth,
                cause!("run `mcp-router login {name}`", name = server.name),
            ),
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
            return StateReport::failed(cause);
        }
        let mut report = of(own.as_deref());
        if let ServerState::Backoff | ServerState::Failed = report.state
            && let Some(holder) = own.as_ref().and_then(|it| self.session.holder_of(it))
        {
            report.cause = report.cause.then(contention(&holder));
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
                cause!("not listed, as a copy runs outside the router"),
            ),
            None if self.session.kind == SessionKind::Observer => {
                StateReport::new(ServerState::Idle, cause!("waits for a window"))
            }
            None => report,
        }
    }
}
