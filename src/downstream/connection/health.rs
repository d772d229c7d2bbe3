//! Notices a server that has stopped answering without closing its connection.
//!
//! Silence alone proves nothing, since a server that does one thing at a time may be busy. So one
//! is probed only for a reason, and is spared while it computes or somebody waits for it.

use std::time::{Duration, SystemTime};

use tokio::time::{Instant, timeout};

use super::peer::Connection;
use crate::base::{Json, blocking};
use crate::platform::processes;
use crate::wire::Method;

const TICK: Duration = Duration::from_secs(3);
const QUIET_TICKS: u32 = 20;
/// A tick this late means that the machine slept, or the daemon was stopped.
const CLOCK_JUMP: Duration = Duration::from_secs(2);
const MAX_PATIENCE: Duration = Duration::from_secs(10);
/// A process is at work if it computes for more than one part in so many of the time.
const BUSY_SHARE: u32 = 50;

/// Whether the server may be working on a call that was sent before `before`, and that somebody
/// still waits for.
fn may_be_busy(connection: &Connection, before: Instant) -> bool {
    let inbox = &connection.inbox;
    let oldest = inbox.calls.borrow().iter().map(|call| call.sent).min();
    oldest.is_some_and(|sent| sent < before && !inbox.liveness.is_behind_unanswered_calls(sent))
}

/// Returns once the server fails a probe.
///
/// It is probed after calls in a row have gone unanswered. A remote one is also probed after a
/// quiet minute, and a remote or shared one after the machine has slept.
pub async fn until_hung(connection: &Connection, patience: Duration) {
    let liveness = &connection.inbox.liveness;
    let is_remote = connection.process_id.is_none();
    if !is_remote && !connection.inbox.audience.is_shared {
        loop {
            liveness.suspected.notified().await;
            if is_hung(connection, patience, None).await {
                return;
            }
        }
    }
    let mut quiet_ticks = 0;
    loop {
        let (began, began_by_clock) = (Instant::now(), SystemTime::now());
        let signs = liveness.signs();
        let is_suspected = timeout(TICK, liveness.suspected.notified()).await.is_ok();
        let has_slept = began_by_clock
            .elapsed()
            .is_ok_and(|it| it > TICK + CLOCK_JUMP);
        quiet_ticks = if is_remote && liveness.signs() == signs {
            quiet_ticks + 1
        } else {
            0
        };
        if is_suspected || has_slept || quiet_ticks >= QUIET_TICKS {
            // A call that was sent into a link that died in the sleep must not shield it.
            if is_hung(connection, patience, has_slept.then_some(began)).await {
                return;
            }
            quiet_ticks = 0;
        }
    }
}

/// Probes the server. Calls that were sent after `awake_since` do not count as its work.
async fn is_hung(
    connection: &Connection,
    patience: Duration,
    awake_since: Option<Instant>,
) -> bool {
    let is_waited_for = || may_be_busy(connection, awake_since.unwrap_or_else(Instant::now));
    if is_waited_for() {
        return false;
    }
    let cpu_time = async || match connection.process_id {
        Some(id) => Duration::from_millis(blocking(move || processes::cpu_time(id)).await),
        None => Duration::ZERO,
    };
    let patience = patience.min(MAX_PATIENCE);
    let signs = connection.inbox.liveness.signs();
    let computed_before = cpu_time().await;
    let ping = if connection.is_stateless() {
        Method::Discover
    } else {
        Method::Ping
    };
    // Some servers ignore `ping`; none ignores `tools/list`.
    for method in [ping, Method::ListTools] {
        if timeout(patience / 2, connection.request(method, Json::new()))
            .await
            .is_ok()
        {
            return false;
        }
    }
    let is_computing = cpu_time().await.abs_diff(computed_before) > patience / BUSY_SHARE;
    !is_computing && connection.inbox.liveness.signs() == signs && !is_waited_for()
}
