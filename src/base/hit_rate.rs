//! Counts a cache's hits and misses, for the statistics.

use std::sync::atomic::{AtomicUsize, Ordering};

/// How often a cache had what was asked for.
#[derive(Default)]
pub struct HitRate {
    hits: AtomicUsize,
    misses: AtomicUsize,
}

impl HitRate {
    /// Counts `times` hits, or as many misses.
    pub fn note(&self, is_hit: bool, times: usize) {
        let counter = if is_hit { &self.hits } else { &self.misses };
        counter.fetch_add(times, Ordering::Relaxed);
    }

    /// Returns the hits, and then the misses.
    pub fn counts(&self) -> [usize; 2] {
        [
            self.hits.load(Ordering::Relaxed),
            self.misses.load(Ordering::Relaxed),
        ]
    }
}
