//! The one policy for waiting between tries: exponential, capped and jittered.

use std::time::Duration;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Backoff {
    initial: Duration,
    max: Duration,
}

impl Backoff {
    pub const fn from_millis(initial: u64, max: u64) -> Self {
        Self {
            initial: Duration::from_millis(initial),
            max: Duration::from_millis(max),
        }
    }

    /// The wait after `failures` failures in a row. Jitter takes off up to a quarter, so the cap holds.
    pub fn delay(self, failures: u32) -> Duration {
        self.delay_with_jitter(failures, fastrand::f64())
    }

    fn delay_with_jitter(self, failures: u32, jitter: f64) -> Duration {
        let full = self
            .initial
            .saturating_mul(2u32.saturating_pow(failures.saturating_sub(1)))
            .min(self.max);
        full - (full / 4).mul_f64(jitter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubles_up_to_the_cap() {
        let delays: Vec<_> = (1..=8)
            .map(|n| {
                Backoff::from_millis(500, 30_000)
                    .delay_with_jitter(n, 0.0)
                    .as_millis()
            })
            .collect();
        assert_eq!(
            delays,
            [500, 1000, 2000, 4000, 8000, 16_000, 30_000, 30_000]
        );
    }

    #[test]
    fn any_policy_stays_in_bounds_and_never_shrinks() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let (initial, max) = (rng.u64(..) >> rng.u32(..64), rng.u64(..) >> rng.u32(..64));
            let backoff = Backoff::from_millis(initial, max);
            let failures = rng.u32(..u32::MAX) >> rng.u32(..32);
            let full = backoff.delay_with_jitter(failures, 0.0);
            let jittered = backoff.delay_with_jitter(failures, rng.f64());
            assert!(
                full <= backoff.max && full >= backoff.initial.min(backoff.max),
                "{backoff:?}"
            );
            assert!(jittered <= full && jittered >= full / 2, "{backoff:?}");
            assert!(
                backoff.delay_with_jitter(failures + 1, 0.0) >= full,
                "{backoff:?}"
            );
        }
    }
}
