//! All instances, by what makes two windows share one.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, oneshot};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::connection::Ending;
use super::connector::{Connector, StartError, publish};
use super::lifecycle::{Lifecycle, Order, Report, Runner};
use super::{Instance, Listing, State};
use crate::base::home::Home;
use crate::base::limits;
use crate::base::supervision::Supervisor;
use crate::config::launch::{Launch, Target};
use crate::config::{Config, Scope, Server, Start};
use crate::platform::Spawner;
use crate::stats::{Event, History};
use crate::wire::Revision;

/// What calls in flight get when their server is removed. Those of a replaced one may run to their end.
const REMOVAL_GRACE: Duration = Duration::from_secs(5);
/// A start that takes longer is more likely waiting than computing, and gives its turn to the next.
const START_TURN: Duration = Duration::from_secs(3);

/// Where listings go.
pub trait ListingSink: Send + Sync {
    /// Resolves once the listing is in force, so that no call runs on a definition that has not been checked.
    /// Equal listings come back as one allocation.
    fn listed(
        &self,
        server: Arc<Server>,
        listing: Arc<Listing>,
    ) -> BoxFuture<'static, Arc<Listing>>;
    fn last_revision(&self, server: &Server) -> Option<Revision>;
}

pub struct Surroundings {
    pub home: Home,
    pub spawner: Spawner,
    pub history: History,
    pub sink: Arc<dyn ListingSink>,
}

#[derive(PartialEq, Eq, Hash)]
struct Key {
    launch_digest: String,
    target: Target,
    workspace: Option<PathBuf>,
    session: Option<u64>,
}

pub struct Pool {
    supervisor: Supervisor,
    runs: Arc<Runs>,
    instances: Mutex<HashMap<Key, Arc<Instance>>>,
}

struct Runs {
    surroundings: Surroundings,
    start_turns: Semaphore,
    tasks: TaskTracker,
    shutdown: CancellationToken,
}

impl Pool {
    pub fn new(supervisor: Supervisor, surroundings: Surroundings) -> Self {
        let start_turns = Semaphore::new(limits::CONCURRENT_STARTS);
        let runs = Runs {
            surroundings,
            start_turns,
            tasks: TaskTracker::new(),
            shutdown: CancellationToken::new(),
        };
        Self {
            supervisor,
            runs: Arc::new(runs),
            instances: Mutex::default(),
        }
    }

    /// The instance that `window` gets for `launch`. Starts nothing.
    pub fn instance(&self, server: &Arc<Server>, launch: Launch, window: u64) -> Arc<Instance> {
        let key = Key {
            launch_digest: server.launch_digest.clone(),
            target: launch.target.clone(),
            workspace: launch.workspace.clone(),
            session: (server.scope == Scope::Session).then_some(window),
        };
        let mut instances = self.instances.lock();
        if let Some(instance) = instances.get(&key) {
            instance.launch.store(Arc::new(launch));
            return Arc::clone(instance);
        }
        let instance = Instance::new(Arc::clone(server), launch);
        let actor = Lifecycle {
            instance: Arc::clone(&instance),
            runner: Arc::new(Arc::clone(&self.runs)),
        };
        self.supervisor
            .supervise(&server.name, &instance.mailbox, actor);
        instances.insert(key, Arc::clone(&instance));
        instance
    }

    pub fn instances_of(&self, server: &str) -> Vec<Arc<Instance>> {
        self.instances
            .lock()
            .values()
            .filter(|instance| instance.server.load().name == server)
            .cloned()
            .collect()
    }

    /// The servers that have instances, none of which would take a call now.
    pub fn failing_servers(&self) -> Vec<String> {
        let instances = self.instances.lock();
        let is_failing = |it: &&Arc<Instance>| {
            matches!(
                it.status.borrow().state,
                State::Failed { .. } | State::NeedsAuth
            )
        };
        let mut names: Vec<_> = instances
            .values()
            .filter(is_failing)
            .map(|it| it.server.load().name.clone())
            .collect();
        names.retain(|name| {
            instances
                .values()
                .all(|it| is_failing(&it) || it.server.load().name != *name)
        });
        names
    }

    /// Keeps the instances whose launch is unchanged, under their new rules, and retires the rest.
    pub fn reconcile(&self, config: &Config) {
        self.retire_where(|key, instance| {
            let old = instance.server.load();
            match config
                .servers
                .get(&old.name)
                .filter(|new| new.is_runnable())
            {
                None => Some(REMOVAL_GRACE),
                Some(new) if new.launch_digest != key.launch_digest => Some(old.timeouts.max_call),
                Some(new) => {
                    if !Arc::ptr_eq(&old, new) {
                        instance.server.store(Arc::clone(new));
                        instance.mailbox.send(Order::Reloaded);
                    }
                    None
                }
            }
        });
    }

    /// Retires an instance that no window resolves to any more, as after a change of a secret or of its roots.
    pub fn retire(&self, unwanted: &Arc<Instance>) {
        self.retire_where(|_, instance| {
            Arc::ptr_eq(instance, unwanted).then(|| instance.server.load().timeouts.max_call)
        });
    }

    /// Ends the window's own servers, and those that no remaining window has `in_use` and no idle time would end.
    pub fn window_closed(&self, window: u64, in_use: impl Fn(&Arc<Instance>) -> bool) {
        self.retire_where(|key, instance| {
            let will_rest = instance.server.load().entry.start == Start::Lazy
                && matches!(
                    instance.status().state,
                    State::Starting | State::Ready(_) | State::Backoff { .. }
                );
            let is_forgotten = !will_rest && !in_use(instance);
            (key.session == Some(window) || is_forgotten).then_some(Duration::ZERO)
        });
    }

    fn retire_where(&self, mut grace_for: impl FnMut(&Key, &Arc<Instance>) -> Option<Duration>) {
        self.instances.lock().retain(|key, instance| {
            let Some(grace) = grace_for(key, instance) else {
                return true;
            };
            instance
                .status
                .send_modify(|status| status.state = State::Retired);
            instance.mailbox.send(Order::Retire(grace));
            false
        });
    }

    /// Returns once every process has ended.
    pub async fn shut_down(&self) {
        self.retire_where(|_, _| Some(Duration::ZERO));
        self.runs.shutdown.cancel();
        self.runs.tasks.close();
        self.runs.tasks.wait().await;
    }
}

impl Runner for Arc<Runs> {
    fn run(
        &self,
        instance: Arc<Instance>,
        number: u64,
        afresh: bool,
        stop: oneshot::Receiver<Duration>,
    ) {
        self.tasks
            .spawn(Arc::clone(self).run_to_end(instance, number, afresh, stop));
    }

    fn record(&self, server: &str, event: &'static str, detail: &str) {
        self.surroundings
            .history
            .record(Event::server(server, event, detail));
    }
}

impl Runs {
    async fn run_to_end(
        self: Arc<Self>,
        instance: Arc<Instance>,
        number: u64,
        afresh: bool,
        stop: oneshot::Receiver<Duration>,
    ) {
        let Surroundings {
            home,
            spawner,
            sink,
            ..
        } = &self.surroundings;
        let (server, launch) = (instance.server.load_full(), instance.launch.load_full());
        let report = |ending| instance.mailbox.send(Order::Down(number, Report(ending)));
        let mut stop = std::pin::pin!(async {
            self.shutdown
                .run_until_cancelled(stop)
                .await
                .and_then(Result::ok)
                .unwrap_or_default()
        });

        let starting = async {
            let connector = Connector {
                server: &server,
                launch: &launch,
                home,
                spawner,
            };
            let turn = self.start_turns.acquire().await;
            let mut start =
                std::pin::pin!(connector.start(sink.last_revision(&server).filter(|_| !afresh)));
            let early = tokio::time::timeout(START_TURN, &mut start).await;
            drop(turn);
            let (running, listing) = if let Ok(outcome) = early {
                outcome
            } else {
                start.await
            }?;
            publish(&running.link.connection, &server, listing, sink.as_ref()).await;
            Ok(running)
        };
        let mut running = tokio::select! {
            biased;
            _ = &mut stop => return,
            outcome = starting => match outcome {
                Ok(running) => running,
                Err(StartError::NeedsAuth) => return report(Ending::NeedsAuth),
                Err(StartError::Failed(reason)) => return report(Ending::Failed(reason)),
            },
        };
        let connection = Arc::clone(&running.link.connection);
        instance
            .mailbox
            .send(Order::Up(number, Arc::clone(&connection)));

        let grace = tokio::select! {
            grace = &mut stop => grace,
            ending = running.serve(&server, sink.as_ref()) => {
                report(ending);
                // Over HTTP, one request's failure says nothing of the others in flight.
                if connection.process_id.is_some() { Duration::ZERO } else { server.timeouts.max_call }
            }
        };
        let mut pending = connection.inbox.pending.subscribe();
        tokio::select! {
            _ = async { tokio::time::timeout(grace, pending.wait_for(Vec::is_empty)).await.is_ok() } => {}
            () = running.link.watch() => {}
            () = self.shutdown.cancelled() => {}
        }
        running.link.close().await;
    }
}
