//! The whole router at a glance, for the dashboard.

use schemars::JsonSchema;
use serde::Serialize;

use super::{Router, ServerList, Usage, UsageRequest};
use crate::base::{HitRate, VERSION};
use crate::stats::report::{self, ServerEvent};

#[derive(Serialize, JsonSchema)]
pub struct Summary {
    version: &'static str,
    uptime_seconds: u64,
    #[serde(flatten)]
    servers: ServerList,
    windows: Vec<WindowRow>,
    /// `None` while the history cannot be read.
    usage: Option<Usage>,
    caches: Vec<CacheRow>,
    /// Newest first.
    events: Vec<ServerEvent>,
}

#[derive(Serialize, JsonSchema)]
struct WindowRow {
    client: Option<String>,
    workspace: Option<String>,
    open_seconds: u64,
}

#[derive(Serialize, JsonSchema)]
struct CacheRow {
    name: &'static str,
    hits: usize,
    misses: usize,
}

impl Router {
    pub(super) fn caches(&self) -> [(&'static str, &HitRate); 3] {
        let [queries, vectors] = self.semantics.caches();
        [
            ("tool lists", self.catalog.cache_hits()),
            ("tool vectors", vectors),
            ("query vectors", queries),
        ]
    }

    pub async fn summary(&self, request: &UsageRequest) -> Result<Summary, super::Failure> {
        let usage = match self.usage(&self.all_seeing_window, request).await {
            Err(super::Failure::History(_)) => None,
            other => Some(other?),
        };
        let window = |window: &std::sync::Arc<super::Window>| {
            let origin = window.origin();
            WindowRow {
                client: origin.client.clone(),
                workspace: origin.workspace.clone(),
                open_seconds: window.opened.lock().elapsed().as_secs(),
            }
        };
        let cache = |(name, rate): (_, &HitRate)| CacheRow {
            name,
            hits: rate.counts()[0],
            misses: rate.counts()[1],
        };
        Ok(Summary {
            events: self
                .history
                .with(|database| report::server_events(database))
                .await
                .unwrap_or_default(),
            version: VERSION,
            uptime_seconds: self.uptime().as_secs(),
            servers: self.overview(),
            windows: self.sessions().iter().map(window).collect(),
            caches: self.caches().into_iter().map(cache).collect(),
            usage,
        })
    }
}
