//! What is known of whether a server still works.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

/// A client that cancels a call after this long has most likely reached a timeout of its own.
const LONG_WAIT: Duration = Duration::from_secs(10);
/// How many calls in a row must go unanswered before a server is suspected of hanging.
const UNANSWERED_CALLS: u32 = 2;

#[derive(Default)]
pub(super) struct Liveness {
    /// Woken when one call too many has gone unanswered.
    pub suspected: Notify,
    /// Counts its replies and its reports of progress.
    signs: AtomicU64,
    unanswered: Mutex<Option<Unanswered>>,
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

    pub fn signs(&self) -> u64 {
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
        if unanswered
            .as_ref()
            .is_some_and(|it| it.count >= UNANSWERED_CALLS)
        {
            self.suspected.notify_one();
        }
    }

    /// Whether a call that was sent at `sent` is only waiting behind calls that were given up.
    pub fn is_behind_unanswered_calls(&self, sent: Instant) -> bool {
        self.unanswered.lock().as_ref().is_some_and(|it| {
            it.signs == self.signs() && it.count >= UNANSWERED_CALLS && it.first_sent <= sent
        })
    }
}
