//! The Prometheus metrics that calls and searches update as they happen.
//!
//! Labels come from the config and from fixed lists, never from a request.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};

use crate::base::active::ActiveCount;
use crate::stats::Outcome;

pub type Labels<const N: usize> = [(&'static str, String); N];

/// Makes a histogram of durations from a quarter of a millisecond to about a minute.
fn seconds_histogram() -> Histogram {
    Histogram::new(exponential_buckets(0.00025, 4.0, 10))
}

pub struct Metrics {
    /// By server and outcome.
    pub calls: Family<Labels<2>, Counter>,
    /// By server.
    pub seconds: Family<Labels<1>, Histogram>,
    pub search_seconds: Histogram,
    pub calls_in_flight: ActiveCount,
}

impl Metrics {
    pub fn new() -> Self {
        Self {
            calls: Family::default(),
            seconds: Family::new_with_constructor(seconds_histogram),
            search_seconds: seconds_histogram(),
            calls_in_flight: ActiveCount::default(),
        }
    }

    pub fn note_call(&self, server: &str, outcome: Outcome, duration: Duration) {
        let server = ("server", server.to_owned());
        let outcome = ("outcome", outcome.as_str().to_owned());
        self.calls.get_or_create(&[server.clone(), outcome]).inc();
        self.seconds
            .get_or_create(&[server])
            .observe(duration.as_secs_f64());
    }
}
