//! Prometheus metrics. Labels come from the config and from fixed lists, never from a request.

use std::time::Duration;

use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::Router;
use crate::stats::Outcome;

type Labels<const N: usize> = [(&'static str, String); N];

pub struct Metrics {
    calls: Family<Labels<2>, Counter>,
    call_seconds: Family<Labels<1>, Histogram>,
    search_seconds: Histogram,
}

fn seconds() -> Histogram {
    Histogram::new(exponential_buckets(0.00025, 4.0, 10))
}

/// The library writes label values as they are.
fn label(text: &str) -> String {
    text.replace('\\', r"\\").replace('"', "\\\"")
}

impl Metrics {
    pub fn new() -> Self {
        Self {
            calls: Family::default(),
            call_seconds: Family::new_with_constructor(seconds),
            search_seconds: seconds(),
        }
    }

    pub fn note_call(&self, server: &str, outcome: Outcome, duration: Duration) {
        let server = ("server", label(server));
        self.calls
            .get_or_create(&[server.clone(), ("outcome", outcome.as_str().to_owned())])
            .inc();
        self.call_seconds
            .get_or_create(&[server])
            .observe(duration.as_secs_f64());
    }

    pub fn note_search(&self, duration: Duration) {
        self.search_seconds.observe(duration.as_secs_f64());
    }
}

impl Router {
    pub fn metrics(&self) -> String {
        let mut registry = Registry::with_prefix("mcp_router");
        registry.register("calls", "Tool calls", self.metrics.calls.clone());
        registry.register(
            "call_duration_seconds",
            "Time from a call to its result",
            self.metrics.call_seconds.clone(),
        );
        registry.register(
            "search_duration_seconds",
            "Time to rank a search",
            self.metrics.search_seconds.clone(),
        );

        let (states, tools, restarts) = <(
            Family<Labels<2>, Gauge>,
            Family<Labels<1>, Gauge>,
            Family<Labels<1>, Gauge>,
        )>::default();
        for row in self.overview().servers {
            let server = [("server", label(&row.name))];
            states
                .get_or_create(&[server[0].clone(), ("state", row.state.to_string())])
                .set(1);
            tools.get_or_create(&server).set(row.tools as i64);
            restarts.get_or_create(&server).set(row.restarts.into());
        }
        registry.register(
            "server_state",
            "1 for the state that a server is in",
            states,
        );
        registry.register("server_tools", "Tools on offer", tools);
        registry.register(
            "server_restarts",
            "Restarts of a server's current instances",
            restarts,
        );

        let lookups = Family::<Labels<2>, Counter>::default();
        for (name, rate) in self.caches() {
            for (result, count) in ["hit", "miss"].into_iter().zip(rate.counts()) {
                lookups
                    .get_or_create(&[("cache", name.to_owned()), ("result", result.to_owned())])
                    .inc_by(count as u64);
            }
        }
        registry.register("cache_lookups", "Lookups in each cache", lookups);
        for (name, help, value) in [
            ("windows", "Connected windows", self.sessions().len()),
            (
                "calls_in_flight",
                "Calls that have not ended",
                self.calls_in_flight.count(),
            ),
            (
                "tasks",
                "Live asynchronous tasks",
                tokio::runtime::Handle::current()
                    .metrics()
                    .num_alive_tasks(),
            ),
        ] {
            let gauge = Gauge::<i64>::default();
            gauge.set(value as i64);
            registry.register(name, help, gauge);
        }
        let mut text = String::new();
        let _ = encode(&mut text, &registry);
        text
    }
}
