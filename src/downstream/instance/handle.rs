//! The handle on one instance of a server: its status for anyone to read, and its connection.
//!
//! Only the instance's actor can write the status. The handle sends it messages.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio::sync::{OwnedMutexGuard, SetOnce, oneshot, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::carrier::Host;
use crate::base::supervision::Mailbox;
use crate::base::{Cause, cause, limits, tasks, text};
use crate::config::Server;
use crate::downstream::connection::{Audience, CloseReason, Connection};
use crate::downstream::listing::ListingOwner;
use crate::launch::launcher::Resolved;
use crate::launch::{Launch, Target};
use crate::stats::Origin;

/// A call waits for a restart that is due this soon, and fails at once if it is not.
const WORTH_WAITING: Duration = Duration::from_secs(3);

static LAST_NUMBER: AtomicU32 = AtomicU32::new(0);

#[derive(Clone, Default)]
pub enum State {
    #[default]
    Idle,
    Starting,
    Ready(Arc<Connection>),
    /// It has failed, and is not started again before this time.
    Backoff {
        until: Instant,
    },
    /// It has failed too often in a row, so its circuit is open.
    Failed {
        next_try: Instant,
    },
    NeedsAuth,
    /// It has been removed from the pool.
    Retired,
}

#[derive(Clone, Default)]
pub struct Status {
    pub state: State,
    pub last_error: Option<Cause>,
    /// Starts that followed a failure or were asked for by `restart`.
    pub restarts: u32,
    pub failed_starts: u64,
}

/// Why an instance cannot take a call.
#[derive(Debug, thiserror::Error)]
#[error("{}", self.cause())]
pub enum Unavailable {
    Down { cause: Cause, next_try: Duration },
    NeedsAuth(String),
    Busy,
    Retired,
}

impl Unavailable {
    pub fn cause(&self) -> Cause {
        match self {
            Self::Down { cause, next_try } => cause.clone().then(cause!(
                "Next try in {time}",
                time = text::duration(*next_try)
            )),
            Self::NeedsAuth(name) => cause!(
                "it needs a sign-in. Ask the user to run `mcp-router login {name}`",
                name
            ),
            Self::Busy => cause!(
                "it has {limit} calls in flight, which is the limit. Try again when some have ended",
                limit = limits::CALLS_PER_SERVER
            ),
            Self::Retired => cause!("the config changed during the call. Try again"),
        }
    }
}

/// Tells one run of a server, from its start to its end, from the instance's other runs.
pub(super) type RunNumber = u64;

/// An order to end a run.
#[derive(Clone)]
pub struct Stop {
    /// The time that calls in flight still get.
    pub grace: Duration,
    pub reason: CloseReason,
}

impl Stop {
    pub fn at_once(reason: CloseReason) -> Self {
        let grace = Duration::ZERO;
        Self { grace, reason }
    }
}

/// What an instance's actor can be told.
pub(super) enum Message {
    /// Start the server, unless it runs or is waiting out a failure.
    Wake,
    /// Stop the server, unless it has come into use meanwhile.
    Stop(CloseReason),
    /// Stop the server whatever it is doing, and forget its failures and its revision.
    Reset(CloseReason, oneshot::Sender<()>),
    /// The config was reloaded, which may have fixed a failure.
    Reloaded,
    /// The pool has retired the instance.
    Retired,
    Up(RunNumber, Arc<Connection>),
    Down(RunNumber, CloseReason),
}

/// All that an instance is made from.
pub struct Blueprint {
    pub server: Arc<Server>,
    pub launch: Launch,
    pub host: Host,
    /// Whether its callers may be strangers to each other.
    pub is_shared: bool,
    /// The window that it was made for.
    pub made_for: Origin,
}

/// One process or remote session of a server, across its restarts.
pub struct Instance {
    /// Replaced on reload: rules and timeouts can change under a running process.
    pub server: ArcSwap<Server>,
    pub listing_owner: ListingOwner,
    pub audience: Arc<Audience>,
    pub made_for: Origin,
    /// Names it for a person, among those of this daemon.
    pub number: u32,
    /// Has the task of each run. It is closed once the instance is retired.
    pub runs: TaskTracker,
    /// Replaced whenever a session asks for the instance, so that a start has a current PATH.
    pub(super) launch: ArcSwap<Launch>,
    pub(super) resolution: Mutex<Option<Resolved>>,
    pub(super) host: Host,
    pub(super) mailbox: Mailbox<Message>,
    pub(super) retirement: SetOnce<Stop>,
    /// Takes back the time that a retired instance's calls were given.
    pub(super) hurried: CancellationToken,
    /// The runs of the instances that it replaces.
    predecessors: Vec<TaskTracker>,
    /// Held by a run until its process has ended.
    turn: Arc<tokio::sync::Mutex<()>>,
    status: watch::Receiver<Status>,
    usage: Mutex<Usage>,
}

/// What keeps an instance in use.
#[derive(Clone, Copy)]
pub struct Usage {
    pub calls: usize,
    /// Windows whose state the server may hold, and their subscriptions.
    pub holds: usize,
    pub last_used: Instant,
    /// Of its process and all below it, when that was last measured.
    pub memory_bytes: u64,
}

/// Keeps an instance in use until it is dropped.
pub struct Lease {
    instance: Arc<Instance>,
    count: fn(&mut Usage) -> &mut usize,
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut usage = self.instance.usage.lock();
        *(self.count)(&mut usage) -= 1;
        usage.last_used = Instant::now();
    }
}

impl Instance {
    pub(super) fn new(
        blueprint: Blueprint,
        predecessors: Vec<TaskTracker>,
        status: watch::Receiver<Status>,
    ) -> Self {
        let Blueprint {
            server,
            launch,
            host,
            is_shared,
            made_for,
        } = blueprint;
        Self {
            server: ArcSwap::new(server),
            listing_owner: ListingOwner::new(launch.listing_key.clone()),
            audience: Audience::new(&launch, is_shared),
            made_for,
            number: LAST_NUMBER.fetch_add(1, Ordering::Relaxed) + 1,
            runs: TaskTracker::new(),
            launch: ArcSwap::from_pointee(launch),
            resolution: Mutex::default(),
            host,
            mailbox: Mailbox::default(),
            retirement: SetOnce::new(),
            hurried: CancellationToken::new(),
            predecessors,
            turn: Arc::default(),
            status,
            usage: Mutex::new(Usage {
                calls: 0,
                holds: 0,
                last_used: Instant::now(),
                memory_bytes: 0,
            }),
        }
    }

    pub fn status(&self) -> Status {
        self.status.borrow().clone()
    }

    pub fn state(&self) -> State {
        self.status.borrow().state.clone()
    }

    /// Waits for the end of the start that is under way or comes next. It starts nothing.
    pub fn end_of_start(&self) -> impl Future<Output = ()> + use<> {
        let mut status = self.status.clone();
        status.mark_unchanged();
        async move {
            while status.changed().await.is_ok() && matches!(status.borrow().state, State::Starting)
            {
            }
        }
    }

    pub fn usage(&self) -> Usage {
        *self.usage.lock()
    }

    /// Returns its connection, if the server is ready.
    pub fn open_connection(&self) -> Option<Arc<Connection>> {
        match self.state() {
            State::Ready(connection) if connection.is_open() && !self.is_retired() => {
                Some(connection)
            }
            _ => None,
        }
    }

    /// Whether its server is ready or starting.
    pub fn is_live(&self) -> bool {
        self.open_connection().is_some()
            || matches!(self.state(), State::Starting) && !self.is_retired()
    }

    /// Returns the id of its process, if it is a local server and is ready.
    pub fn process_id(&self) -> Option<u32> {
        self.open_connection()?.process_id
    }

    pub fn is_retired(&self) -> bool {
        self.retirement.initialized()
    }

    /// Keeps it running for a window whose state the server may hold.
    pub fn hold(self: &Arc<Self>) -> Lease {
        self.usage.lock().holds += 1;
        Lease {
            instance: Arc::clone(self),
            count: |usage| &mut usage.holds,
        }
    }

    /// Keeps it running for the length of a call.
    pub fn lease_for_call(self: &Arc<Self>) -> Result<Lease, Unavailable> {
        let mut usage = self.usage.lock();
        if usage.calls >= limits::CALLS_PER_SERVER {
            return Err(Unavailable::Busy);
        }
        usage.calls += 1;
        Ok(Lease {
            instance: Arc::clone(self),
            count: |usage| &mut usage.calls,
        })
    }

    pub fn note_memory(&self, bytes: u64) {
        self.usage.lock().memory_bytes = bytes;
    }

    /// Has the next start ask the launcher again, as each new window would without the router.
    pub fn forget_resolution(&self) {
        self.resolution.lock().take();
    }

    /// Returns the time until which a new window may use the package that has been resolved.
    pub fn resolution_fresh_until(&self) -> Option<Instant> {
        let until = self.resolution.lock().as_ref()?.fresh_until;
        (until > Instant::now()).then_some(until)
    }

    pub(super) fn note_use(&self) {
        self.usage.lock().last_used = Instant::now();
    }

    pub fn launch(&self) -> Launch {
        Launch::clone(&self.launch.load())
    }

    /// Gives the next start this launch, which must be for the same thing.
    pub fn renew_launch(&self, launch: Launch) {
        self.launch.store(Arc::new(launch));
    }

    /// Puts new rules and timeouts in force, and has a failed server tried again when needed.
    pub fn reload(&self, server: Arc<Server>) {
        self.server.store(server);
        self.mailbox.send(Message::Reloaded);
    }

    /// Starts the server, unless it runs or is waiting out a failure.
    pub fn wake(&self) {
        self.mailbox.send(Message::Wake);
    }

    /// Stops the server, unless it has come into use meanwhile.
    pub fn stop(&self, reason: CloseReason) {
        self.mailbox.send(Message::Stop(reason));
    }

    /// Stops the server and fails its calls, and forgets its failures and its revision. Returns
    /// once the status shows that.
    pub async fn reset(&self, reason: CloseReason) {
        let (done, is_done) = oneshot::channel();
        self.mailbox.send(Message::Reset(reason, done));
        tokio::select! {
            _ = is_done => {}
            _ = self.retirement.wait() => self.hurried.cancel(),
        }
    }

    /// Stops each server for good, once calls in flight have ended or its grace has passed.
    ///
    /// They count as retired at once. Their actors are told one by one, so that other windows'
    /// calls do not queue behind thousands of them.
    pub fn retire_all(orders: Vec<(Arc<Self>, Stop)>) {
        for (instance, stop) in &orders {
            let _ = instance.retirement.set(stop.clone());
            instance.runs.close();
        }
        tasks::spawn("retirement", async move {
            for (instance, _) in orders {
                instance.mailbox.send(Message::Retired);
                tokio::task::yield_now().await;
            }
        });
    }

    /// Waits until the processes that a new one would replace have ended. The guard has the next
    /// run wait likewise.
    pub(super) async fn wait_for_predecessors(&self) -> Option<OwnedMutexGuard<()>> {
        if matches!(self.launch.load().target, Target::Remote(_)) {
            return None;
        }
        for runs in &self.predecessors {
            runs.wait().await;
        }
        Some(Arc::clone(&self.turn).lock_owned().await)
    }

    /// Returns the open connection, after starting the server if need be. Waits for one attempt
    /// at the most.
    pub async fn connection(&self) -> Result<Arc<Connection>, Unavailable> {
        let mut updates = self.status.clone();
        let failed_before = updates.borrow().failed_starts;
        while !self.is_retired() {
            let status = updates.borrow_and_update().clone();
            let has_tried = status.failed_starts != failed_before;
            let down = |next_try: Instant| Unavailable::Down {
                cause: status.last_error.clone().unwrap_or_default(),
                next_try: next_try.saturating_duration_since(Instant::now()),
            };
            match status.state {
                State::Ready(connection) if connection.is_open() => return Ok(connection),
                State::Backoff { until } if has_tried || until > Instant::now() + WORTH_WAITING => {
                    return Err(down(until));
                }
                State::Failed { next_try } if has_tried || next_try > Instant::now() => {
                    return Err(down(next_try));
                }
                State::NeedsAuth => {
                    return Err(Unavailable::NeedsAuth(self.server.load().name.clone()));
                }
                State::Backoff { until } if until > Instant::now() => {
                    let _ = tokio::time::timeout_at(until, updates.changed()).await;
                    continue;
                }
                State::Idle | State::Backoff { .. } | State::Failed { .. } => self.wake(),
                State::Ready(_) | State::Starting | State::Retired => {}
            }
            if updates.changed().await.is_err() {
                break;
            }
        }
        Err(Unavailable::Retired)
    }
}
