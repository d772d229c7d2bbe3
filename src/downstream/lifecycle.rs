//! The actor of one instance: when to start it, when to try again, when to give up and when to let it rest.
//!
//! It awaits nothing. Each run of the server is a task that reports back, and reports of an earlier run are ignored.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::Connection;
use super::connection::Ending;
use super::instance::{Instance, State};
use crate::base::text;
use crate::config::Start;
use crate::secrets::scrub;

/// A run this long shows that earlier failures are over, as an answered call does.
const STABLE: Duration = Duration::from_secs(30);

pub enum Order {
    Wake,
    Restart,
    /// The config was reloaded, which may have mended a failure or changed `idleMs`.
    Reloaded,
    /// Stop for good, once calls in flight have ended or this long has passed.
    Retire(Duration),
    /// These carry the number of the run that they are about.
    Up(u64, Arc<Connection>),
    Down(u64, Report),
    Retry(u64),
    CheckIdle(u64),
}

pub struct Report(pub(super) Ending);

/// What the actor needs from outside, so that its timing can be tested with no server.
pub(super) trait Runner: Send + Sync + 'static {
    /// Runs the server in a task that sends `Up` and `Down`. `stop` carries the time that calls in flight get.
    fn run(
        &self,
        instance: Arc<Instance>,
        number: u64,
        afresh: bool,
        stop: oneshot::Receiver<Duration>,
    );
    fn record(&self, server: &str, event: &'static str, detail: &str);
}

#[derive(Clone)]
pub(super) struct Lifecycle {
    pub instance: Arc<Instance>,
    pub runner: Arc<dyn Runner>,
}

#[derive(Default)]
pub(super) struct Runs {
    number: u64,
    /// Dropping it, as a panic does, stops the run too.
    stop: Option<oneshot::Sender<Duration>>,
    up: Option<(Instant, Arc<Connection>)>,
    failures: u32,
    timer: Option<tokio_util::task::AbortOnDropHandle<()>>,
}

impl Actor for Lifecycle {
    type Msg = Order;
    type State = Runs;
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<Order>, (): ()) -> Result<Runs, ActorProcessingErr> {
        // Anything but `Idle` means that a start was asked for, or that this actor replaces one that failed.
        match self.instance.status().state {
            State::Idle => {}
            State::Retired => myself.stop(None),
            _ => {
                self.publish(State::Starting);
                myself.cast(Order::Wake)?;
            }
        }
        // Reports for the failed actor's runs must not match ours.
        Ok(Runs {
            number: fastrand::u64(..u64::MAX / 2),
            ..Runs::default()
        })
    }

    async fn handle(
        &self,
        myself: ActorRef<Order>,
        order: Order,
        runs: &mut Runs,
    ) -> Result<(), ActorProcessingErr> {
        let server = self.instance.server.load();
        match (order, self.instance.status().state) {
            (Order::Retire(grace), _) => {
                self.stop(runs, grace, "stopped");
                myself.stop(None);
            }
            (_, State::Retired) => {}
            (Order::Wake, State::Idle | State::Starting) if runs.stop.is_none() => {
                self.start(runs, false)
            }
            (Order::Wake, State::Failed { next_try }) if next_try <= Instant::now() => {
                self.start(runs, false)
            }
            (Order::Reloaded, State::Failed { .. } | State::NeedsAuth) => self.start(runs, false),
            (Order::Reloaded, _) => self.check_idle(runs),
            (Order::Restart, _) => {
                self.stop(runs, server.timeouts.max_call, "stopped");
                runs.failures = 0;
                self.start(runs, true);
            }
            (Order::Up(number, connection), _) if number == runs.number => {
                runs.up = Some((Instant::now(), Arc::clone(&connection)));
                self.record("ready", "");
                self.publish(State::Ready(connection));
                self.check_idle(runs);
            }
            (Order::Down(number, Report(ending)), _) if number == runs.number => {
                self.after(runs, ending)
            }
            (Order::Retry(number), _) if number == runs.number => self.start(runs, false),
            (Order::CheckIdle(number), _) if number == runs.number => self.check_idle(runs),
            _ => {}
        }
        Ok(())
    }
}

impl Lifecycle {
    fn publish(&self, state: State) {
        self.instance.status.send_modify(|status| {
            if !matches!(status.state, State::Retired) {
                status.state = state;
            }
        });
    }

    fn record(&self, event: &'static str, detail: &str) {
        self.runner
            .record(&self.instance.server.load().name, event, detail);
    }

    fn remind(&self, runs: &mut Runs, at: Instant, order: Order) {
        let mailbox = self.instance.mailbox.clone();
        runs.timer = Some(tokio_util::task::AbortOnDropHandle::new(tokio::spawn(
            async move {
                tokio::time::sleep_until(at).await;
                mailbox.send(order);
            },
        )));
    }

    fn start(&self, runs: &mut Runs, afresh: bool) {
        let (stop, stopped) = oneshot::channel();
        *runs = Runs {
            number: runs.number + 1,
            stop: Some(stop),
            failures: runs.failures,
            ..Runs::default()
        };
        self.instance
            .status
            .send_modify(|status| status.restarts += u32::from(afresh || runs.failures > 0));
        self.publish(State::Starting);
        self.runner
            .run(Arc::clone(&self.instance), runs.number, afresh, stopped);
    }

    fn stop(&self, runs: &mut Runs, grace: Duration, event: &'static str) {
        runs.number += 1;
        runs.up = None;
        if runs
            .stop
            .take()
            .is_some_and(|stop| stop.send(grace).is_ok())
        {
            self.record(event, "");
        }
    }

    fn check_idle(&self, runs: &mut Runs) {
        let server = self.instance.server.load();
        let Some((up_since, _)) = runs
            .up
            .as_ref()
            .filter(|_| server.entry.start == Start::Lazy)
        else {
            return;
        };
        // A floor, so that `idleMs: 0` neither spins nor stops a server before the call that started it.
        let idle = server.timeouts.idle.max(Duration::from_millis(100));
        let due = self
            .instance
            .unused_since()
            .map_or_else(Instant::now, |since| since.max(*up_since))
            + idle;
        if due > Instant::now() {
            return self.remind(runs, due, Order::CheckIdle(runs.number));
        }
        runs.failures = 0;
        self.stop(runs, server.timeouts.max_call, "idle");
        self.publish(State::Idle);
    }

    fn after(&self, runs: &mut Runs, ending: Ending) {
        runs.stop = None;
        let up = runs.up.take();
        if up.as_ref().is_some_and(|(since, it)| {
            since.elapsed() > STABLE || it.answered.load(Ordering::Relaxed) > 0
        }) {
            runs.failures = 0;
        }
        let reason = match ending {
            Ending::Failed(reason) => text::one_line(&scrub(&reason), 2000),
            Ending::Expired if runs.failures == 0 => {
                // Counted, so that a server that forgets every session at once is not asked without pause.
                runs.failures = 1;
                self.record("session_expired", "");
                return self.start(runs, false);
            }
            Ending::Expired => "its sessions keep expiring".to_owned(),
            Ending::NeedsAuth => {
                self.record("needs_auth", "");
                return self.publish(State::NeedsAuth);
            }
            Ending::Closed => return self.publish(State::Idle),
        };
        let server = self.instance.server.load();
        runs.failures = runs.failures.saturating_add(1);
        let next_try = Instant::now() + server.restart.backoff().delay(runs.failures);
        let is_open = runs.failures >= server.restart.break_after.get();
        self.record(
            if up.is_some() {
                "crashed"
            } else {
                "start_failed"
            },
            &reason,
        );
        if runs.failures == server.restart.break_after.get() {
            self.record("circuit_open", "");
        }
        self.instance.status.send_modify(|status| {
            status.last_error = Some(reason.into());
            status.failed_starts += u64::from(up.is_none());
        });
        self.publish(if is_open {
            State::Failed { next_try }
        } else {
            State::Backoff { until: next_try }
        });
        if !is_open || server.entry.start == Start::Eager {
            self.remind(runs, next_try, Order::Retry(runs.number));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::path::{Path, PathBuf};

    use parking_lot::Mutex;

    use super::*;
    use crate::base::supervision::Supervisor;
    use crate::config::Config;
    use crate::config::launch::{Launch, Local, Target};
    use crate::downstream::Unavailable;
    use crate::secrets::Secret;

    /// A server that never starts, and the times at which it was tried.
    #[derive(Default)]
    struct Hopeless(Mutex<Vec<Instant>>);

    impl Runner for Hopeless {
        fn run(
            &self,
            instance: Arc<Instance>,
            number: u64,
            _: bool,
            _: oneshot::Receiver<Duration>,
        ) {
            self.0.lock().push(Instant::now());
            instance.mailbox.send(Order::Down(
                number,
                Report(Ending::Failed("no luck".into())),
            ));
        }

        fn record(&self, _: &str, _: &'static str, _: &str) {}
    }

    async fn hopeless(start: &str) -> (Arc<Instance>, Arc<Hopeless>) {
        let text = format!(
            r#"{{"restart": {{"maxMs": 3000}}, "mcpServers": {{"s": {{"command": "x", "start": "{start}"}}}}}}"#
        );
        let server = Config::parse(Path::new("config.json"), text)
            .unwrap()
            .servers["s"]
            .clone();
        let local = Local {
            command: "x".into(),
            args: Vec::new(),
            env: Default::default(),
            cwd: PathBuf::new(),
        };
        let target = Target::Local(Secret::new(local));
        let launch = Launch {
            target,
            workspace: None,
            program: PathBuf::new(),
            baseline: Secret::new(Default::default()),
        };
        let (instance, runner) = (Instance::new(server, launch), Arc::new(Hopeless::default()));
        let actor = Lifecycle {
            instance: instance.clone(),
            runner: runner.clone(),
        };
        Supervisor::root()
            .await
            .unwrap()
            .supervise("s", &instance.mailbox, actor);
        instance.wake();
        (instance, runner)
    }

    #[tokio::test(start_paused = true)]
    async fn waits_double_up_to_the_cap_and_then_the_circuit_opens() {
        let (instance, tries) = hopeless("lazy").await;
        tokio::time::sleep(Duration::from_secs(3600)).await;
        let waits: Vec<_> = tries
            .0
            .lock()
            .windows(2)
            .map(|pair| (pair[1] - pair[0]).as_millis())
            .collect();
        assert_eq!(waits.len(), 4);
        for (wait, full) in waits.into_iter().zip([500, 1000, 2000, 3000]) {
            assert!(
                (full * 3 / 4..=full + 1).contains(&wait),
                "{wait} for {full}"
            );
        }
        assert!(matches!(instance.status().state, State::Failed { .. }));
    }

    #[tokio::test(start_paused = true)]
    async fn an_open_circuit_allows_one_trial_and_then_fails_fast() {
        let (instance, tries) = hopeless("lazy").await;
        tokio::time::sleep(Duration::from_secs(3600)).await;
        for _ in 0..10 {
            let Err(Unavailable::Down { cause, next_try }) = instance.connection().await else {
                panic!("not down")
            };
            assert_eq!(&*cause, "no luck");
            assert!(next_try >= Duration::from_millis(2250));
        }
        assert_eq!(tries.0.lock().len(), 6);
    }

    #[tokio::test(start_paused = true)]
    async fn an_eager_server_keeps_being_tried() {
        let (_instance, tries) = hopeless("eager").await;
        tokio::time::sleep(Duration::from_secs(300)).await;
        assert!((100..140).contains(&tries.0.lock().len()));
    }
}
