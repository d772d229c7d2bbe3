//! Counts who is here, so that something can wait until nobody has been for a while.

use std::time::Duration;

use tokio::sync::watch;

#[derive(Clone, Default)]
pub struct Presence(watch::Sender<usize>);

/// Counts for as long as it lives.
pub struct Visit(Presence);

impl Presence {
    pub fn enter(&self) -> Visit {
        self.0.send_modify(|count| *count += 1);
        Visit(self.clone())
    }

    pub fn count(&self) -> usize {
        *self.0.borrow()
    }

    pub async fn fewer_than(&self, limit: usize) {
        let _ = self.0.subscribe().wait_for(|&count| count < limit).await;
    }

    pub async fn deserted_for(&self, span: Duration) {
        let mut visitors = self.0.subscribe();
        loop {
            let _ = visitors.wait_for(|&count| count == 0).await;
            if tokio::time::timeout(span, visitors.changed())
                .await
                .is_err()
            {
                return;
            }
        }
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        self.0.0.send_modify(|count| *count -= 1);
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::{Instant, sleep};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_quiet_visitor_is_not_absent_and_a_brief_one_restarts_the_wait() {
        let (presence, minute, began) =
            (Presence::default(), Duration::from_secs(60), Instant::now());
        let visit = presence.enter();
        let visits = async {
            sleep(100 * minute).await;
            drop(visit);
            sleep(29 * minute).await;
            drop(presence.enter());
        };
        tokio::join!(presence.deserted_for(30 * minute), visits);
        assert_eq!(began.elapsed(), 159 * minute);
    }
}
