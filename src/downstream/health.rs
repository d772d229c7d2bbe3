//! Notices a server that has stopped answering without closing its connection.

use std::sync::atomic::Ordering;
use std::time::{Duration, SystemTime};

use super::connection::{CallError, Connection};
use crate::base::Json;

const TICK: Duration = Duration::from_secs(3);
const QUIET_TICKS: u32 = 20;
/// A tick this late means that the machine slept, or the daemon was stopped.
const CLOCK_JUMP: Duration = Duration::from_secs(2);
const MAX_PATIENCE: Duration = Duration::from_secs(10);

/// Returns once the server fails a probe. It probes after a quiet minute, a timeout or a jump of the clock.
pub(super) async fn until_hung(connection: &Connection, patience: Duration) {
    let activity = || {
        (
            connection.answered.load(Ordering::Relaxed),
            connection.inbox.pending.borrow().is_empty(),
        )
    };
    let (mut quiet_ticks, mut is_due) = (0, false);
    loop {
        let (before, (answered, _)) = (SystemTime::now(), activity());
        is_due |= tokio::time::timeout(TICK, connection.suspected.notified())
            .await
            .is_ok();
        is_due |= before
            .elapsed()
            .is_ok_and(|elapsed| elapsed > TICK + CLOCK_JUMP);
        let now = activity();
        quiet_ticks = if now.0 == answered {
            quiet_ticks + 1
        } else {
            0
        };
        // A server that does one thing at a time cannot answer during a call.
        if now.1 && (is_due || quiet_ticks >= QUIET_TICKS) {
            if !responds(connection, patience.min(MAX_PATIENCE) / 2).await && activity() == now {
                return;
            }
            (quiet_ticks, is_due) = (0, false);
        }
    }
}

async fn responds(connection: &Connection, patience: Duration) -> bool {
    // Some servers ignore `ping`; none ignores `tools/list`.
    for method in [
        if connection.is_stateless() {
            "server/discover"
        } else {
            "ping"
        },
        "tools/list",
    ] {
        if let Ok(Ok(_) | Err(CallError::Rpc(_))) =
            tokio::time::timeout(patience, connection.request(method, Json::new())).await
        {
            return true;
        }
    }
    false
}
