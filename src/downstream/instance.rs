//! The handle on one instance of a server: its state for anyone to read, and its connection for calls.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::Instant;

use super::Connection;
use super::lifecycle::Order;
use crate::base::supervision::Mailbox;
use crate::base::{limits, text};
use crate::config::Server;
use crate::config::launch::Launch;

/// A call waits for a restart that is due this soon, and fails at once if it is not.
const WORTH_WAITING: Duration = Duration::from_secs(3);

#[derive(Clone, Default)]
pub enum State {
    #[default]
    Idle,
    Starting,
    Ready(Arc<Connection>),
    Backoff {
        until: Instant,
    },
    /// The circuit is open.
    Failed {
        next_try: Instant,
    },
    NeedsAuth,
    /// Removed from the pool.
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

pub struct Instance {
    /// Replaced on reload: rules and timeouts can change under a running process.
    pub(super) server: ArcSwap<Server>,
    /// Replaced by each window that resolves to this instance, so that a restart has a current PATH.
    pub(super) launch: ArcSwap<Launch>,
    pub(super) status: watch::Sender<Status>,
    pub(super) mailbox: Mailbox<Order>,
    call_slots: Arc<Semaphore>,
    usage: Mutex<Usage>,
}

struct Usage {
    leases: usize,
    last: Instant,
}

/// Keeps an instance from being stopped as idle.
pub struct Lease {
    instance: Arc<Instance>,
    _slot: Option<OwnedSemaphorePermit>,
}

impl Lease {
    /// For what outlasts its call, such as a subscription.
    pub fn without_call_slot(self) -> Self {
        self.instance.lease()
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut usage = self.instance.usage.lock();
        *usage = Usage {
            leases: usage.leases - 1,
            last: Instant::now(),
        };
    }
}

impl Instance {
    pub(super) fn new(server: Arc<Server>, launch: Launch) -> Arc<Self> {
        Arc::new(Self {
            server: ArcSwap::new(server),
            launch: ArcSwap::from_pointee(launch),
            status: watch::Sender::default(),
            mailbox: Mailbox::default(),
            call_slots: Arc::new(Semaphore::new(limits::CALLS_PER_SERVER)),
            usage: Mutex::new(Usage {
                leases: 0,
                last: Instant::now(),
            }),
        })
    }

    pub fn status(&self) -> Status {
        self.status.borrow().clone()
    }

    pub fn process_id(&self) -> Option<u32> {
        if let State::Ready(connection) = &self.status.borrow().state {
            connection.process_id
        } else {
            None
        }
    }

    pub fn is_retired(&self) -> bool {
        matches!(self.status.borrow().state, State::Retired)
    }

    /// For a window whose state the server may hold.
    pub fn lease(self: &Arc<Self>) -> Lease {
        self.usage.lock().leases += 1;
        Lease {
            instance: Arc::clone(self),
            _slot: None,
        }
    }

    /// For the length of one call.
    pub fn lease_for_call(self: &Arc<Self>) -> Result<Lease, Unavailable> {
        let slot = Arc::clone(&self.call_slots)
            .try_acquire_owned()
            .map_err(|_| Unavailable::Busy)?;
        self.usage.lock().leases += 1;
        Ok(Lease {
            instance: Arc::clone(self),
            _slot: Some(slot),
        })
    }

    /// Since when nobody has held a lease.
    pub(super) fn unused_since(&self) -> Option<Instant> {
        let usage = self.usage.lock();
        (usage.leases == 0).then_some(usage.last)
    }

    /// Starts the server if it is idle, or if its open circuit is due for a trial.
    pub fn wake(&self) {
        // At once rather than in the actor, so that whoever asks next sees a start under way.
        self.status.send_if_modified(|status| {
            let is_idle = matches!(status.state, State::Idle);
            if is_idle {
                status.state = State::Starting;
            }
            is_idle
        });
        self.mailbox.send(Order::Wake);
    }

    /// Starts it afresh, whatever its state, and forgets its failures and its revision.
    pub fn restart(&self) {
        self.status.send_modify(|status| {
            if !matches!(status.state, State::Retired) {
                status.state = State::Starting;
            }
        });
        self.mailbox.send(Order::Restart);
    }

    /// The open connection, after starting the server if need be. Waits for one attempt at the most.
    pub async fn connection(&self) -> Result<Arc<Connection>, Unavailable> {
        let mut updates = self.status.subscribe();
        let failed_before = updates.borrow().failed_starts;
        loop {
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
                State::Retired => return Err(Unavailable::Retired),
                State::Idle | State::Failed { .. } => self.wake(),
                State::Ready(_) | State::Starting | State::Backoff { .. } => {}
            }
            updates.changed().await.map_err(|_| Unavailable::Retired)?;
        }
    }
}
