//! Keeps a call from overtaking the request for a stream.
//!
//! A server drops what it sends on a stream that it has not accepted yet, such as a call's question
//! to the user. HTTP keeps no order between requests, and a session is opened just before its first
//! call.

use std::pin::pin;
use std::time::Duration;

use tokio::time::{Instant, timeout};

use crate::base::active::{ActiveCount, ActiveGuard};

/// Some servers and proxies send no headers before the first event, so the wait has to end. It
/// lasts a multiple of the session's age, which for a new session shows how slow the server is.
const WAIT_PER_AGE: u32 = 3;
const MIN_WAIT: Duration = Duration::from_secs(1);
const MAX_WAIT: Duration = Duration::from_secs(5);

/// The streams that a session has asked for, and that its server has neither accepted nor refused.
pub(super) struct OpeningStreams {
    count: ActiveCount,
    session_start: Instant,
}

/// One of [`OpeningStreams`], until it is dropped.
pub(super) struct OpeningStream {
    counted: ActiveGuard,
    wait: Duration,
}

impl OpeningStreams {
    pub fn new() -> Self {
        Self {
            count: ActiveCount::default(),
            session_start: Instant::now(),
        }
    }

    pub fn add(&self) -> OpeningStream {
        OpeningStream {
            counted: self.count.enter(),
            wait: (self.session_start.elapsed() * WAIT_PER_AGE).clamp(MIN_WAIT, MAX_WAIT),
        }
    }

    pub async fn until_none(&self) {
        self.count.fewer_than(1).await;
    }
}

impl OpeningStream {
    /// Awaits the request for the stream. Calls go ahead once it is answered, or overdue.
    pub async fn open<T>(self, request: impl Future<Output = T>) -> T {
        let mut request = pin!(request);
        if let Ok(answer) = timeout(self.wait, &mut request).await {
            return answer;
        }
        drop(self.counted);
        request.await
    }
}
