//! The one policy for waiting between tries: exponential, capped and jittered.

use std::time::Duration;

/// A delay that starts at `initial` and doubles with each failure, up to `max`.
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

    /// Returns the wait after `failures` failures in a row.
    ///
    /// Jitter takes off up to a quarter and never adds, so the cap holds.
    pub fn delay(self, failures: u32) -> Duration {
        self.delay_with_jitter(failures, fastrand::f64())
    }

    /// Computes the delay for a `jitter` between 0 and 1.
    fn delay_with_jitter(self, failures: u32, jitter: f64) -> Duration {
        let factor = 2u32.saturating_pow(failures.saturating_sub(1));
        let full = self.initial.saturating_mul(factor).min(self.max);
        full - (full / 4).mul_f64(jitter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns policies and counts of failures, of every order of magnitude.
    fn random_cases() -> Vec<(Backoff, u32)> {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut cases = Vec::new();
        for _ in 0..5000 {
            let initial = rng.u64(..) >> rng.u32(..64);
            let max = rng.u64(..) >> rng.u32(..64);
            let failures = rng.u32(..u32::MAX) >> rng.u32(..32);
            cases.push((Backoff::from_millis(initial, max), failures));
        }
        cases
    }

    #[test]
    fn doubles_up_to_the_cap() {
        let backoff = Backoff::from_millis(500, 30_000);
        let delays: Vec<_> = (1..=8)
            .map(|failures| backoff.delay_with_jitter(failures, 0.0).as_millis())
            .collect();
        assert_eq!(
            delays,
            [500, 1000, 2000, 4000, 8000, 16_000, 30_000, 30_000]
        );
    }

    #[test]
    fn any_policy_stays_in_bounds() {
        for (backoff, failures) in random_cases() {
            let full = backoff.delay_with_jitter(failures, 0.0);
            assert!(full <= backoff.max, "{backoff:?}");
            assert!(full >= backoff.initial.min(backoff.max), "{backoff:?}");
        }
    }

    #[test]
    fn jitter_only_shortens_a_delay_by_a_part() {
        let mut rng = fastrand::Rng::with_seed(2);
        for (backoff, failures) in random_cases() {
            let full = backoff.delay_with_jitter(failures, 0.0);
            let jittered = backoff.delay_with_jitter(failures, rng.f64());
            assert!(jittered <= full && jittered >= full / 2, "{backoff:?}");
        }
    }

    #[test]
    fn another_failure_never_shortens_the_delay() {
        for (backoff, failures) in random_cases() {
            let delay = backoff.delay_with_jitter(failures, 0.0);
            let next = backoff.delay_with_jitter(failures + 1, 0.0);
            assert!(next >= delay, "{backoff:?}");
        }
    }
}
