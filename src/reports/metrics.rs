//! The text of `/metrics`, in the OpenMetrics format.

use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::sources::Reports;
use super::{servers, summary};
use crate::telemetry::metrics::Labels;

/// Writes every metric with its present value.
pub fn render(reports: &Reports) -> String {
    let mut registry = Registry::with_prefix("mcp_router");
    let of_calls = &reports.metrics;
    registry.register("calls", "Tool calls", of_calls.calls.clone());
    registry.register(
        "call_duration_seconds",
        "Time from a call to its result",
        of_calls.seconds.clone(),
    );
    registry.register(
        "search_duration_seconds",
        "Time to rank a search",
        reports.metrics.search_seconds.clone(),
    );
    register_servers(&mut registry, reports);
    register_caches(&mut registry, reports);

    let tasks = tokio::runtime::Handle::current()
        .metrics()
        .num_alive_tasks();
    for (name, help, value) in [
        (
            "windows",
            "Connected windows",
            reports.sessions.clients().len(),
        ),
        (
            "calls_in_flight",
            "Calls that have not ended",
            reports.metrics.calls_in_flight.count(),
        ),
        ("tasks", "Live asynchronous tasks", tasks),
    ] {
        let gauge = Gauge::<i64>::default();
        gauge.set(value as i64);
        registry.register(name, help, gauge);
    }
    let mut text = String::new();
    let _ = encode(&mut text, &registry);
    text
}

fn register_servers(registry: &mut Registry, reports: &Reports) {
    let states = Family::<Labels<2>, Gauge>::default();
    let tools = Family::<Labels<1>, Gauge>::default();
    let restarts = Family::<Labels<1>, Gauge>::default();
    for row in servers::overview(reports).servers {
        let server = ("server", row.name);
        states
            .get_or_create(&[server.clone(), ("state", row.state.to_string())])
            .set(1);
        let labels = [server];
        tools.get_or_create(&labels).set(row.tools as i64);
        restarts.get_or_create(&labels).set(row.restarts.into());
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
}

fn register_caches(registry: &mut Registry, reports: &Reports) {
    let lookups = Family::<Labels<2>, Counter>::default();
    for cache in summary::caches(reports) {
        for (result, count) in [("hit", cache.hits), ("miss", cache.misses)] {
            let labels = [
                ("cache", cache.name.to_owned()),
                ("result", result.to_owned()),
            ];
            lookups.get_or_create(&labels).inc_by(count as u64);
        }
    }
    registry.register("cache_lookups", "Lookups in each cache", lookups);
}
