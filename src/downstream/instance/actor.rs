//! The actor of one instance: starts and stops its server when told to, and counts its failures.
//! It is the only writer of the instance's status.
//!
//! It awaits nothing. Each run of the server is a task that reports back, and reports about an
//! earlier run are ignored.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::future::BoxFuture;
use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::sync::{oneshot, watch};
use tokio::time::Instant;
use tokio_util::task::TaskTracker;

use super::handle::{Blueprint, Instance, Message, RunNumber, State, Status, Stop};
use crate::base::supervision::Supervisor;
use crate::base::{Cause, cause, tasks, text};
use crate::downstream::connection::{CloseReason, Connection};
use crate::secrets::scrub;
use crate::stats::ServerEventKind;

#[cfg(test)]
mod tests;

/// A run this long shows that earlier failures are over, as an answered call does.
const STABLE: Duration = Duration::from_secs(30);

/// One run of a server, as the actor orders it.
pub struct Run {
    pub instance: Arc<Instance>,
    pub number: RunNumber,
    /// Whether to probe for the revision again rather than use the remembered one.
    pub is_fresh: bool,
    pub(super) stop: oneshot::Receiver<Stop>,
}

/// What the actor needs from outside, so that its timing can be tested with no server.
pub trait Runner: Send + Sync + 'static {
    /// Runs the server to its end, sending the actor `Up` and `Down` on the way.
    fn run(self: Arc<Self>, run: Run) -> BoxFuture<'static, ()>;

    /// Adds an event to the history.
    fn record(&self, server: &str, kind: ServerEventKind, cause: Cause);

    /// Tells the pool that a status has changed.
    fn note_change(&self);
}

/// Makes an idle instance, and starts its actor. Its process starts only after the runs of
/// `predecessors` have ended.
pub fn start_instance(
    supervisor: &Supervisor,
    runner: Arc<dyn Runner>,
    blueprint: Blueprint,
    predecessors: Vec<TaskTracker>,
) -> Arc<Instance> {
    let status = watch::Sender::default();
    let instance = Arc::new(Instance::new(blueprint, predecessors, status.subscribe()));
    let actor = Lifecycle {
        instance: Arc::clone(&instance),
        status,
        runner,
    };
    supervisor.supervise(&instance.server.load().name, &instance.mailbox, actor);
    instance
}

#[derive(Clone)]
struct Lifecycle {
    instance: Arc<Instance>,
    status: watch::Sender<Status>,
    runner: Arc<dyn Runner>,
}

/// What the actor knows of the current run.
#[derive(Default)]
struct Current {
    number: RunNumber,
    /// `None` while nothing runs. Dropping it, as a panic of the actor does, stops the run too.
    stop: Option<oneshot::Sender<Stop>>,
    /// Since when the server has been ready, and on which connection.
    ready: Option<(Instant, Arc<Connection>)>,
    failures_in_a_row: u32,
    /// Whether the next start follows a `restart`.
    is_fresh: bool,
}

impl Actor for Lifecycle {
    type Msg = Message;
    type State = Current;
    type Arguments = ();

    async fn pre_start(
        &self,
        myself: ActorRef<Message>,
        (): (),
    ) -> Result<Current, ActorProcessingErr> {
        // This actor may replace one that failed. Its server is then started again, and callers
        // whose message was lost with it are woken to send another.
        match self.instance.state() {
            State::Idle => self.publish(State::Idle),
            _ => self.publish(State::Starting),
        }
        if self.instance.is_retired() {
            myself.cast(Message::Retired)?;
        } else if matches!(self.instance.state(), State::Starting) {
            myself.cast(Message::Wake)?;
        }
        // Reports about a failed actor's runs must not match ours.
        Ok(Current {
            number: fastrand::u64(..u64::MAX / 2),
            ..Current::default()
        })
    }

    async fn handle(
        &self,
        myself: ActorRef<Message>,
        message: Message,
        current: &mut Current,
    ) -> Result<(), ActorProcessingErr> {
        if let Some(stop) = self.instance.retirement.get() {
            self.stop(current, stop.clone());
            self.publish(State::Retired);
            myself.stop(None);
            return Ok(());
        }
        match message {
            Message::Wake => self.wake(current),
            Message::Stop(reason) => {
                let usage = self.instance.usage();
                let is_in_use = usage.calls > 0 || (usage.holds > 0 && reason == CloseReason::Idle);
                if current.ready.is_some() && !is_in_use {
                    current.failures_in_a_row = 0;
                    self.stop(current, Stop::at_once(reason));
                    self.publish(State::Idle);
                }
            }
            Message::Reset(reason, done) => {
                self.stop(current, Stop::at_once(reason));
                current.failures_in_a_row = 0;
                current.is_fresh = true;
                self.publish(State::Idle);
                let _ = done.send(());
            }
            Message::Reloaded => {
                if let State::Failed { .. } | State::NeedsAuth = self.instance.state() {
                    self.publish(State::Idle);
                }
            }
            // Handled above.
            Message::Retired => {}
            Message::Up(number, _) | Message::Down(number, _) if number != current.number => {}
            Message::Up(_, connection) => {
                current.ready = Some((Instant::now(), Arc::clone(&connection)));
                self.instance.note_use();
                self.record(ServerEventKind::Ready, Cause::default());
                self.publish(State::Ready(connection));
            }
            Message::Down(_, reason) => self.run_ended(current, reason),
        }
        Ok(())
    }
}

impl Lifecycle {
    fn publish(&self, state: State) {
        self.status.send_modify(|status| status.state = state);
        self.runner.note_change();
    }

    fn record(&self, kind: ServerEventKind, cause: Cause) {
        self.runner
            .record(&self.instance.server.load().name, kind, cause);
    }

    fn wake(&self, current: &mut Current) {
        let is_due = match self.instance.state() {
            State::Idle | State::Starting => current.stop.is_none(),
            State::Backoff { until } | State::Failed { next_try: until } => until <= Instant::now(),
            State::Ready(_) | State::NeedsAuth | State::Retired => false,
        };
        if is_due {
            self.start(current);
        }
    }

    fn start(&self, current: &mut Current) {
        let is_fresh = current.is_fresh;
        let (stop, stopped) = oneshot::channel();
        let number = current.number + 1;
        *current = Current {
            number,
            stop: Some(stop),
            failures_in_a_row: current.failures_in_a_row,
            ..Current::default()
        };
        if is_fresh || current.failures_in_a_row > 0 {
            self.status.send_modify(|status| status.restarts += 1);
        }
        self.publish(State::Starting);

        let instance = Arc::clone(&self.instance);
        let mailbox = instance.mailbox.clone();
        let run = Arc::clone(&self.runner).run(Run {
            instance,
            number,
            is_fresh,
            stop: stopped,
        });
        let watched = async move {
            // A run that panics counts as a crash of its server.
            if let Err(panicked) = tasks::watch("server", run).await {
                mailbox.send(Message::Down(number, CloseReason::Failed(panicked.cause())));
            }
        };
        tasks::spawn("instance", self.instance.runs.track_future(watched));
    }

    fn stop(&self, current: &mut Current, order: Stop) {
        current.number += 1;
        let (ready, reason) = (current.ready.take(), order.reason.clone());
        let kind = match order.reason {
            CloseReason::Idle => ServerEventKind::Idle,
            _ => ServerEventKind::Stopped,
        };
        if let Some(stop) = current.stop.take()
            && stop.send(order).is_ok()
        {
            self.record(kind, Cause::default());
        }
        // No further call may take the connection.
        if let Some((_, connection)) = ready {
            connection.end(reason);
        }
    }

    fn run_ended(&self, current: &mut Current, reason: CloseReason) {
        // Whatever else this run reports, such as a panic while it cleans up, no longer counts.
        current.number += 1;
        current.stop = None;
        let ready = current.ready.take();
        if let Some((since, connection)) = &ready {
            // After a panic, nothing else has told the calls in flight.
            connection.end(reason.clone());
            if since.elapsed() > STABLE || connection.has_answered.load(Ordering::Relaxed) {
                current.failures_in_a_row = 0;
            }
        }
        match reason {
            CloseReason::NeedsAuth => {
                self.record(ServerEventKind::NeedsAuth, Cause::default());
                self.publish(State::NeedsAuth);
            }
            CloseReason::Expired if current.failures_in_a_row == 0 => {
                // Counted, so that a server that forgets every session is not asked without pause.
                current.failures_in_a_row = 1;
                self.record(ServerEventKind::SessionExpired, Cause::default());
                self.publish(State::Idle);
            }
            CloseReason::Expired => {
                self.count_failure(
                    current,
                    ready.is_some(),
                    cause!("its sessions keep expiring"),
                );
            }
            CloseReason::Failed(cause) => {
                let cause = cause.with_values(|it| text::one_line(&scrub(it), 2000));
                self.count_failure(current, ready.is_some(), cause);
            }
            _ => self.publish(State::Idle),
        }
    }

    /// Backs off after a failure, and opens the circuit after too many.
    fn count_failure(&self, current: &mut Current, was_ready: bool, cause: Cause) {
        let server = self.instance.server.load();
        current.failures_in_a_row = current.failures_in_a_row.saturating_add(1);
        let failures = current.failures_in_a_row;
        let next_try = Instant::now() + server.restart.backoff().delay(failures);
        let break_after = server.restart.break_after.get();
        let is_circuit_open = failures >= break_after;

        if was_ready {
            self.record(ServerEventKind::Crashed, cause.clone());
        } else {
            self.record(ServerEventKind::StartFailed, cause.clone());
        }
        if failures == break_after {
            self.record(ServerEventKind::CircuitOpen, Cause::default());
        }
        self.status.send_modify(|status| {
            status.last_error = Some(cause);
            if !was_ready {
                status.failed_starts += 1;
            }
            status.state = if is_circuit_open {
                State::Failed { next_try }
            } else {
                State::Backoff { until: next_try }
            };
        });
        self.runner.note_change();
    }
}
