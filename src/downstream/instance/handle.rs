//! The handle on one instance of a server: its status for anyone to read, and its connection.
//!
//! Only the instance's actor, in `lifecycle.rs`, can write the status. The handle sends it
//! messages.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SetOnce, oneshot, watch};
use tokio::time::Instant;

use crate::base::supervision::Mailbox;
use crate::base::{limits, text};
use crate::config::Server;
use crate::downstream::connection::{CloseReason, Connection};
use crate::downstream::listing::ListingOwner;
use crate::launch::Launch;

/// A call waits for a restart that is due this soon, and fails at once if it is not.
const WORTH_WAITING: Duration = Duration::from_secs(3);

#[derive(Clone, Default)]
pub enum State {
    #[default]
    Idle,
    Starting,
    Ready(Arc<Connection>),
    /// It has failed, and will be started again.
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
    pub last_error: Option<Arc<str>>,
    /// Starts that followed a failure or were asked for by `restart`.
    pub restarts: u32,
    pub failed_starts: u64,
}

/// Why an instance cannot take a call.
#[derive(Debug, thiserror::Error)]
pub enum Unavailable {
    #[error("{cause}. Next try in {}", text::duration(*.next_try))]
    Down { cause: Arc<str>, next_try: Duration },
    #[error("it needs a sign-in. Ask the user to run `mcp-router login {0}`")]
    NeedsAuth(String),
    #[error(
        "it has {} calls in flight, which is the limit. Try again when some have ended",
        limits::CALLS_PER_SERVER
    )]
    Busy,
    #[error("the config changed during the call. Try again")]
    Retired,
}

/// Tells one run of a server, from its start to its end, from the instance's other runs.
pub type RunNumber = u64;

/// What an instance's actor can be told.
pub enum Message {
    /// Start the server if it is idle, or if its open circuit is due for a trial.
    Wake(Option<oneshot::Sender<()>>),
    /// Start the server afresh, whatever its state.
    Restart(oneshot::Sender<()>),
    /// The config was reloaded, which may have fixed a failure or changed `idleMs`.
    Reloaded,
    /// The pool has retired the instance.
    Retired,
    Up(RunNumber, Arc<Connection>),
    Down(RunNumber, CloseReason),
    Retry(RunNumber),
    CheckIdle(RunNumber),
}

/// One process or remote session of a server, across its restarts.
pub struct Instance {
    /// Replaced on reload: rules and timeouts can change under a running process.
    pub server: ArcSwap<Server>,
    /// Replaced by each session that binds to this instance, so that a restart has a current PATH.
    pub launch: ArcSwap<Launch>,
    pub owner: ListingOwner,
    pub mailbox: Mailbox<Message>,
    /// Set when the pool gives the instance up, to the time that calls in flight still get.
    pub retirement: SetOnce<Duration>,
    status: watch::Receiver<Status>,
    call_slots: Arc<Semaphore>,
    usage: Mutex<Usage>,
}

struct Usage {
    leases: usize,
    last_released: Instant,
}

/// Keeps an instance from being stopped as idle.
pub struct Lease {
    instance: Arc<Instance>,
    _slot: Option<OwnedSemaphorePermit>,
}

impl Lease {
    /// Gives back the call slot, for something that outlasts its call, such as a subscription.
    pub fn without_call_slot(self) -> Self {
        self.instance.lease()
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut usage = self.instance.usage.lock();
        usage.leases -= 1;
        usage.last_released = Instant::now();
    }
}

impl Instance {
    pub fn new(server: Arc<Server>, launch: Launch, status: watch::Receiver<Status>) -> Self {
        Self {
            owner: ListingOwner::new(launch.target.credentials_hash()),
            server: ArcSwap::new(server),
            launch: ArcSwap::from_pointee(launch),
            mailbox: Mailbox::default(),
            retirement: SetOnce::new(),
            status,
            call_slots: Arc::new(Semaphore::new(limits::CALLS_PER_SERVER)),
            usage: Mutex::new(Usage {
                leases: 0,
                last_released: Instant::now(),
            }),
        }
    }

    pub fn status(&self) -> Status {
        self.status.borrow().clone()
    }

    pub fn state(&self) -> State {
        self.status.borrow().state.clone()
    }

    /// Returns the id of its process, if it is a local server and is ready.
    pub fn process_id(&self) -> Option<u32> {
        match self.state() {
            State::Ready(connection) => connection.process_id,
            _ => None,
        }
    }

    pub fn is_retired(&self) -> bool {
        self.retirement.initialized()
    }

    /// Takes a lease for a session whose state the server may hold.
    pub fn lease(self: &Arc<Self>) -> Lease {
        self.usage.lock().leases += 1;
        Lease {
            instance: Arc::clone(self),
            _slot: None,
        }
    }

    /// Takes a lease, and one of the instance's call slots, for the length of a call.
    pub fn lease_for_call(self: &Arc<Self>) -> Result<Lease, Unavailable> {
        let slot = Arc::clone(&self.call_slots)
            .try_acquire_owned()
            .map_err(|_| Unavailable::Busy)?;
        let mut lease = self.lease();
        lease._slot = Some(slot);
        Ok(lease)
    }

    /// Whether the server has served no call and none is on its way, so that it has no state.
    pub fn is_untouched(&self) -> bool {
        let has_served = match self.state() {
            State::Ready(connection) => connection.answered.load(Ordering::Relaxed) > 0,
            _ => false,
        };
        !has_served && self.unused_since().is_some()
    }

    /// Whether it runs a stateless server, which hears with each request what the caller can do.
    pub fn is_stateless(&self) -> bool {
        matches!(self.state(), State::Ready(connection) if connection.is_stateless())
    }

    /// Returns since when nobody has held a lease, or `None` if somebody does.
    pub fn unused_since(&self) -> Option<Instant> {
        let usage = self.usage.lock();
        (usage.leases == 0).then_some(usage.last_released)
    }

    /// Starts the server if it is idle. Returns once the status shows that, not once it is ready.
    pub async fn wake(&self) {
        self.ask(|done| Message::Wake(Some(done))).await;
    }

    /// Starts the server afresh, forgetting its failures and its revision. Returns once the
    /// status shows that.
    pub async fn restart(&self) {
        self.ask(Message::Restart).await;
    }

    async fn ask(&self, message: impl FnOnce(oneshot::Sender<()>) -> Message) {
        let (done, is_done) = oneshot::channel();
        self.mailbox.send(message(done));
        tokio::select! {
            _ = is_done => {}
            _ = self.retirement.wait() => {}
        }
    }

    /// Stops the server for good, once calls in flight have ended or `grace` has passed.
    pub fn retire(&self, grace: Duration) {
        let _ = self.retirement.set(grace);
        self.mailbox.send(Message::Retired);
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
                State::Idle | State::Failed { .. } => self.mailbox.send(Message::Wake(None)),
                State::Ready(_) | State::Starting | State::Backoff { .. } | State::Retired => {}
            }
            if updates.changed().await.is_err() {
                break;
            }
        }
        Err(Unavailable::Retired)
    }
}
