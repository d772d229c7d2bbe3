//! Notices a server that has stopped answering without closing its connection.

use std::sync::atomic::Ordering;
use std::time::{Duration, SystemTime};

use tokio::time::timeout;

use super::connection::{CallError, Connection};
use crate::base::Json;
use crate::wire::Method;

const TICK: Duration = Duration::from_secs(3);
const QUIET_TICKS: u32 = 20;
/// A tick this late means that the machine slept, or the daemon was stopped.
const CLOCK_JUMP: Duration = Duration::from_secs(2);
const MAX_PATIENCE: Duration = Duration::from_secs(10);

#[derive(PartialEq)]
struct Activity {
    answered_calls: u64,
    has_pending_calls: bool,
}

impl Activity {
    fn of(connection: &Connection) -> Self {
        Self {
            answered_calls: connection.answered.load(Ordering::Relaxed),
            has_pending_calls: !connection.inbox.pending.borrow().is_empty(),
        }
    }
}

/// Returns once the server fails a probe. It is probed after a quiet minute, a call's timeout or
/// a jump of the clock.
pub(super) async fn until_hung(connection: &Connection, patience: Duration) {
    let mut quiet_ticks = 0;
    let mut is_suspected = false;
    loop {
        let began = SystemTime::now();
        let before = Activity::of(connection);
        let call_timed_out = timeout(TICK, connection.timed_out.notified()).await.is_ok();
        let clock_jumped = began
            .elapsed()
            .is_ok_and(|elapsed| elapsed > TICK + CLOCK_JUMP);
        if call_timed_out || clock_jumped {
            is_suspected = true;
        }
        let now = Activity::of(connection);
        if now.answered_calls == before.answered_calls {
            quiet_ticks += 1;
        } else {
            quiet_ticks = 0;
        }

        // A server that does one thing at a time cannot answer a probe during a call.
        let is_due = is_suspected || quiet_ticks >= QUIET_TICKS;
        if is_due && !now.has_pending_calls {
            let has_responded = responds(connection, patience.min(MAX_PATIENCE) / 2).await;
            if !has_responded && Activity::of(connection) == now {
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
