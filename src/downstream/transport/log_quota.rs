//! Limits how much of what a server prints is logged, so that a flood cannot push every other line
//! out of the log.

use std::time::Duration;

use tokio::time::Instant;

/// How much a stream may log at once, and how much more it earns each second.
const BURST_BYTES: usize = 512 << 10;
const BYTES_PER_SECOND: usize = 200;
/// The time, level and other fields that each line in the log has.
const BYTES_PER_LINE: usize = 120;
/// Once the quota is used up, nothing is logged for this long.
const PAUSE: Duration = Duration::from_secs(60);

pub struct LogQuota {
    stream: &'static str,
    bytes_left: usize,
    /// Bytes have been earned up to this time.
    earned_until: Instant,
    paused_until: Instant,
}

impl LogQuota {
    pub fn new(stream: &'static str) -> Self {
        let now = Instant::now();
        Self {
            stream,
            bytes_left: BURST_BYTES,
            earned_until: now,
            paused_until: now,
        }
    }

    /// Whether a line of this length may be logged. The start of each pause is logged here.
    pub fn allows(&mut self, server: &str, length: usize) -> bool {
        let now = Instant::now();
        if now < self.paused_until {
            return false;
        }
        let seconds = (now - self.earned_until).as_secs();
        self.earned_until += Duration::from_secs(seconds);
        let earned = (seconds as usize).saturating_mul(BYTES_PER_SECOND);
        self.bytes_left = self.bytes_left.saturating_add(earned).min(BURST_BYTES);
        if let Some(left) = self.bytes_left.checked_sub(length + BYTES_PER_LINE) {
            self.bytes_left = left;
            return true;
        }
        self.paused_until = now + PAUSE;
        let stream = self.stream;
        tracing::warn!(server, "{stream} is flooding; not logging it for a minute");
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_hour_of_flooding_logs_little_but_never_stops_for_good() {
        let mut quota = LogQuota::new("stdout");
        let mut lines_by_minute = Vec::new();
        for _ in 0..60 {
            lines_by_minute.push((0..5000).filter(|_| quota.allows("a", 300)).count());
            tokio::time::sleep(PAUSE).await;
        }
        assert!(lines_by_minute.iter().all(|lines| *lines > 0));
        assert!(lines_by_minute.iter().sum::<usize>() * 420 < 2 << 20);
    }
}
