//! The actor of one instance: when to start its server, when to try again, when to open its
//! circuit and when to stop it as idle. It is the only writer of the instance's status.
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

use super::handle::{Instance, Message, RunNumber, State, Status};
use crate::base::supervision::Supervisor;
use crate::base::tasks::{self, OwnedTask};
use crate::base::text;
use crate::config::{Server, Start};
use crate::downstream::connection::{CloseReason, Connection};
use crate::launch::Launch;
use crate::secrets::scrub;
use crate::stats::ServerEventKind;

#[cfg(test)]
mod tests;

/// A run this long shows that earlier failures are over, as an answered call does.
const STABLE: Duration = Duration::from_secs(30);
/// So that `idleMs: 0` neither spins nor stops a server before the call that started it.
const SHORTEST_IDLE: Duration = Duration::from_millis(100);

/// One run of a server, as the actor orders it.
pub struct Run {
    pub instance: Arc<Instance>,
    pub number: RunNumber,
    /// Whether to probe for the revision again rather than use the remembered one.
    pub is_fresh: bool,
    /// Ends the run, and carries the time that calls in flight still get.
    pub stop: oneshot::Receiver<Duration>,
}

/// What the actor needs from outside, so that its timing can be tested with no server.
pub trait Runner: Send + Sync + 'static {
    /// Runs the server to its end, sending the actor `Up` and `Down` on the way.
    fn run(self: Arc<Self>, run: Run) -> BoxFuture<'static, ()>;

    /// Adds an event to the history.
    fn record(&self, server: &str, kind: ServerEventKind, detail: &str);
}

/// Makes an idle instance, and starts its actor. `runs` tracks the task of each of its runs.
pub fn start_instance(
    supervisor: &Supervisor,
    runner: Arc<dyn Runner>,
    runs: TaskTracker,
    server: &Arc<Server>,
    launch: Launch,
) -> Arc<Instance> {
    let status = watch::Sender::default();
    let instance = Arc::new(Instance::new(
        Arc::clone(server),
        launch,
        status.subscribe(),
    ));
    let actor = Lifecycle {
        instance: Arc::clone(&instance),
        status,
        runner,
        runs,
    };
    supervisor.supervise(&server.name, &instance.mailbox, actor);
    instance
}

#[derive(Clone)]
struct Lifecycle {
    instance: Arc<Instance>,
    status: watch::Sender<Status>,
    runner: Arc<dyn Runner>,
    runs: TaskTracker,
}

/// What the actor knows of the current run.
#[derive(Default)]
struct Current {
    number: RunNumber,
    /// `None` while nothing runs. Dropping it, as a panic of the actor does, stops the run too.
    stop: Option<oneshot::Sender<Duration>>,
    /// Since when the server has been ready, and on which connection.
    ready: Option<(Instant, Arc<Connection>)>,
    failures_in_a_row: u32,
    timer: Option<OwnedTask>,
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
            myself.cast(Message::Wake(None))?;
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
        if let Some(grace) = self.instance.retirement.get() {
            self.stop(current, *grace, ServerEventKind::Stopped);
            self.publish(State::Retired);
            myself.stop(None);
            return Ok(());
        }
        match message {
            Message::Wake(done) => {
                self.wake(current);
                if let Some(done) = done {
                    let _ = done.send(());
                }
            }
            Message::Restart(done) => {
                let grace = self.instance.server.load().timeouts.max_call;
                self.stop(current, grace, ServerEventKind::Stopped);
                current.failures_in_a_row = 0;
                self.start(current, true);
                let _ = done.send(());
            }
            Message::Reloaded => match self.instance.state() {
                State::Failed { .. } | State::NeedsAuth => self.start(current, false),
                _ => self.check_idle(current),
            },
            // Handled above.
            Message::Retired => {}
            Message::Up(number, _)
            | Message::Down(number, _)
            | Message::Retry(number)
            | Message::CheckIdle(number)
                if number != current.number => {}
            Message::Up(_, connection) => {
                current.ready = Some((Instant::now(), Arc::clone(&connection)));
                self.record(ServerEventKind::Ready, "");
                self.publish(State::Ready(connection));
                self.check_idle(current);
            }
            Message::Down(_, reason) => self.run_ended(current, reason),
            Message::Retry(_) => self.start(current, false),
            Message::CheckIdle(_) => self.check_idle(current),
        }
        Ok(())
    }
}

impl Lifecycle {
    fn publish(&self, state: State) {
        self.status.send_modify(|status| status.state = state);
    }

    fn record(&self, kind: ServerEventKind, detail: &str) {
        self.runner
            .record(&self.instance.server.load().name, kind, detail);
    }

    /// Has `message` sent at a later time, in place of any that was due.
    fn send_at(&self, current: &mut Current, at: Instant, message: Message) {
        let mailbox = self.instance.mailbox.clone();
        current.timer = Some(tasks::spawn_owned("instance timer", async move {
            tokio::time::sleep_until(at).await;
            mailbox.send(message);
        }));
    }

    fn wake(&self, current: &mut Current) {
        let is_due = match self.instance.state() {
            State::Idle | State::Starting => current.stop.is_none(),
            State::Failed { next_try } => next_try <= Instant::now(),
            State::Ready(_) | State::Backoff { .. } | State::NeedsAuth | State::Retired => false,
        };
        if is_due {
            self.start(current, false);
        }
    }

    fn start(&self, current: &mut Current, is_fresh: bool) {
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
                mailbox.send(Message::Down(
                    number,
                    CloseReason::Failed(panicked.to_string()),
                ));
            }
        };
        tasks::spawn("instance", self.runs.track_future(watched));
    }

    fn stop(&self, current: &mut Current, grace: Duration, kind: ServerEventKind) {
        current.number += 1;
        current.ready = None;
        if let Some(stop) = current.stop.take()
            && stop.send(grace).is_ok()
        {
            self.record(kind, "");
        }
    }

    /// Stops a lazy server that nobody has used for `idleMs`, or plans the next check.
    fn check_idle(&self, current: &mut Current) {
        let server = self.instance.server.load();
        let Some((ready_since, _)) = &current.ready else {
            return;
        };
        if server.entry.start != Start::Lazy {
            return;
        }
        let unused_since = match self.instance.unused_since() {
            Some(since) => since.max(*ready_since),
            None => Instant::now(),
        };
        let due = unused_since + server.timeouts.idle.max(SHORTEST_IDLE);
        if due > Instant::now() {
            self.send_at(current, due, Message::CheckIdle(current.number));
            return;
        }
        current.failures_in_a_row = 0;
        self.stop(current, server.timeouts.max_call, ServerEventKind::Idle);
        self.publish(State::Idle);
    }

    fn run_ended(&self, current: &mut Current, reason: CloseReason) {
        // Whatever else this run reports, such as a panic while it cleans up, no longer counts.
        current.number += 1;
        current.stop = None;
        let ready = current.ready.take();
        if let Some((since, connection)) = &ready {
            // After a panic, nothing else has told the calls in flight.
            connection.end(reason.clone());
            if since.elapsed() > STABLE || connection.answered.load(Ordering::Relaxed) > 0 {
                current.failures_in_a_row = 0;
            }
        }
        match reason {
            CloseReason::Closed => self.publish(State::Idle),
            CloseReason::NeedsAuth => {
                self.record(ServerEventKind::NeedsAuth, "");
                self.publish(State::NeedsAuth);
            }
            CloseReason::Expired if current.failures_in_a_row == 0 => {
                // Counted, so that a server that forgets every session is not asked without pause.
                current.failures_in_a_row = 1;
                self.record(ServerEventKind::SessionExpired, "");
                self.start(current, false);
            }
            CloseReason::Expired => {
                self.count_failure(current, ready.is_some(), "its sessions keep expiring");
            }
            CloseReason::Failed(cause) => {
                let cause = text::one_line(&scrub(&cause), 2000);
                self.count_failure(current, ready.is_some(), &cause);
            }
        }
    }

    /// Backs off after a failure, and opens the circuit after too many.
    fn count_failure(&self, current: &mut Current, was_ready: bool, cause: &str) {
        let server = self.instance.server.load();
        current.failures_in_a_row = current.failures_in_a_row.saturating_add(1);
        let failures = current.failures_in_a_row;
        let next_try = Instant::now() + server.restart.backoff().delay(failures);
        let break_after = server.restart.break_after.get();
        let is_circuit_open = failures >= break_after;

        if was_ready {
            self.record(ServerEventKind::Crashed, cause);
        } else {
            self.record(ServerEventKind::StartFailed, cause);
        }
        if failures == break_after {
            self.record(ServerEventKind::CircuitOpen, "");
        }
        self.status.send_modify(|status| {
            status.last_error = Some(cause.into());
            if !was_ready {
                status.failed_starts += 1;
            }
            status.state = if is_circuit_open {
                State::Failed { next_try }
            } else {
                State::Backoff { until: next_try }
            };
        });
        if !is_circuit_open || server.entry.start == Start::Eager {
            self.send_at(current, next_try, Message::Retry(current.number));
        }
    }
}
