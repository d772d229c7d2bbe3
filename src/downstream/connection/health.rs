//! Notices a server that has stopped answering without closing its connection.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use super::call::CallError;
use super::peer::Connection;
use crate::base::Json;
use crate::wire::Method;

const TICK: Duration = Duration::from_secs(3);
const QUIET_TICKS: u32 = 20;
/// A tick this late means that the machine slept, or the daemon was stopped.
const CLOCK_JUMP: Duration = Duration::from_secs(2);
const MAX_PATIENCE: Duration = Duration::from_secs(10);
/// A client that cancels a call after this long has most likely reached a timeout of its own.
const LONG_WAIT: Duration = Duration::from_secs(10);
/// How many calls in a row must go unanswered before newer calls stop shielding the server.
const UNANSWERED_CALLS: u32 = 2;

/// What is known of whether a server still works.
#[derive(Default)]
pub struct Liveness {
    /// Counts its replies and its reports of progress.
    signs: AtomicU64,
    unanswered: Mutex<Option<Unanswered>>,
    timed_out: Notify,
}

/// The calls that were waited for in vain since the last sign of life.
struct Unanswered {
    signs: u64,
    count: u32,
    first_sent: Instant,
}

impl Liveness {
    pub fn note_sign_of_life(&self) {
        self.signs.fetch_add(1, Ordering::Relaxed);
    }

    fn signs(&self) -> u64 {
        self.signs.load(Ordering::Relaxed)
    }

    /// Notes that the call that was sent at `sent` has been given up.
    pub fn note_given_up(&self, sent: Instant, has_timed_out: bool) {
        if !has_timed_out && sent.elapsed() < LONG_WAIT {
            return;
        }
        let signs = self.signs();
        let mut unanswered = self.unanswered.lock();
        let earlier = unanswered.take().filter(|it| it.signs == signs);
        *unanswered = Some(Unanswered {
            signs,
            count: earlier.as_ref().map_or(1, |it| it.count + 1),
            first_sent: earlier.map_or(sent, |it| it.first_sent.min(sent)),
        });
        if has_timed_out {
            self.timed_out.notify_one();
        }
    }

    /// Whether a call that was sent at `sent` is only waiting behind calls that were given up.
    fn is_behind_unanswered_calls(&self, sent: Instant) -> bool {
        self.unanswered.lock().as_ref().is_some_and(|it| {
            it.signs == self.signs() && it.count >= UNANSWERED_CALLS && it.first_sent <= sent
        })
    }
}

/// Whether the server may be working on a call that somebody still waits for.
///
/// One that does one thing at a time cannot answer a probe then, and must not be ended for that.
fn may_be_busy(connection: &Connection) -> bool {
    let inbox = &connection.inbox;
    let oldest = inbox.pending.borrow().iter().map(|call| call.sent).min();
    oldest.is_some_and(|sent| !inbox.liveness.is_behind_unanswered_calls(sent))
}

/// Returns once the server fails a probe. It is probed after a quiet minute, a call's timeout or
/// a jump of the clock.
pub async fn until_hung(connection: &Connection, patience: Duration) {
    let liveness = &connection.inbox.liveness;
    let mut quiet_ticks = 0;
    let mut is_suspected = false;
    loop {
        let began = SystemTime::now();
        let signs_before = liveness.signs();
        let call_timed_out = timeout(TICK, liveness.timed_out.notified()).await.is_ok();
        let clock_jumped = began
            .elapsed()
            .is_ok_and(|elapsed| elapsed > TICK + CLOCK_JUMP);
        if call_timed_out || clock_jumped {
            is_suspected = true;
        }
        let signs = liveness.signs();
        if signs == signs_before {
            quiet_ticks += 1;
        } else {
            quiet_ticks = 0;
        }

        let is_due = is_suspected || quiet_ticks >= QUIET_TICKS;
        if is_due && !may_be_busy(connection) {
            let has_responded = responds(connection, patience.min(MAX_PATIENCE) / 2).await;
            if !has_responded && liveness.signs() == signs && !may_be_busy(connection) {
                return;
            }
            quiet_ticks = 0;
            is_suspected = false;
        }
    }
}

async fn responds(connection: &Connection, patience: Duration) -> bool {
    let ping = if connection.is_stateless() {
        Method::Discover
    } else {
        Method::Ping
    };
    // Some servers ignore `ping`; none ignores `tools/list`.
    for method in [ping, Method::ListTools] {
        let reply = timeout(patience, connection.request(method, Json::new())).await;
        if let Ok(Ok(_) | Err(CallError::Rpc(_))) = reply {
            return true;
        }
    }
    false
}
