//! Counts clients or calls in progress, so that a task can wait until there are few or none.

use std::time::Duration;

use tokio::sync::watch;

/// A count of live [`ActiveGuard`]s that can be waited on. Clones share it.
#[derive(Clone, Default)]
pub struct ActiveCount {
    count: watch::Sender<usize>,
}

/// A guard that adds one to its [`ActiveCount`] until it is dropped.
pub struct ActiveGuard {
    count: watch::Sender<usize>,
}

impl ActiveCount {
    /// Adds one to the count, for as long as the returned guard lives.
    pub fn enter(&self) -> ActiveGuard {
        self.count.send_modify(|count| *count += 1);
        ActiveGuard {
            count: self.count.clone(),
        }
    }

    pub fn count(&self) -> usize {
        *self.count.borrow()
    }

    /// Waits until the count is below `limit`.
    pub async fn fewer_than(&self, limit: usize) {
        let _ = self
            .count
            .subscribe()
            .wait_for(|&count| count < limit)
            .await;
    }

    /// Waits until the count has stayed at zero for all of `span`.
    pub async fn idle_for(&self, span: Duration) {
        let mut changes = self.count.subscribe();
        loop {
            let _ = changes.wait_for(|&count| count == 0).await;
            let next_change = tokio::time::timeout(span, changes.changed()).await;
            if next_change.is_err() {
                return;
            }
        }
    }
}

impl Drop for ActiveGuard {
    fn drop(&mut self) {
        self.count.send_modify(|count| *count -= 1);
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::{Instant, sleep};

    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    #[tokio::test(start_paused = true)]
    async fn the_wait_starts_only_when_the_last_visit_ends() {
        let active = ActiveCount::default();
        let began = Instant::now();
        let visit = active.enter();
        let long_visit = async {
            sleep(100 * MINUTE).await;
            drop(visit);
        };
        tokio::join!(active.idle_for(30 * MINUTE), long_visit);
        assert_eq!(began.elapsed(), 130 * MINUTE);
    }

    #[tokio::test(start_paused = true)]
    async fn a_brief_visit_restarts_the_wait() {
        let active = ActiveCount::default();
        let began = Instant::now();
        let brief_visit = async {
            sleep(29 * MINUTE).await;
            drop(active.enter());
        };
        tokio::join!(active.idle_for(30 * MINUTE), brief_visit);
        assert_eq!(began.elapsed(), 59 * MINUTE);
    }
}
