//! The whole router at a glance, for the dashboard.

use std::path::PathBuf;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;

use super::instances::{self, InstanceRow};
use super::servers::{self, ServerList};
use super::sources::Reports;
use super::usage::{self, Usage, UsageRequest};
use crate::base::{HitRate, Json, VERSION};
use crate::session::{Failure, Session};
use crate::stats::ServerEvent;

#[derive(Serialize, JsonSchema)]
pub struct Summary {
    version: &'static str,
    uptime_seconds: u64,
    /// The config that this daemon serves. A period's figures are this config's alone.
    config: PathBuf,
    /// Whether commands need no `--config` to reach this daemon.
    is_default_config: bool,
    #[serde(flatten)]
    servers: ServerList,
    instances: Vec<InstanceRow>,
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
pub(super) struct CacheRow {
    pub name: &'static str,
    pub hits: usize,
    pub misses: usize,
}

/// Gathers all that the dashboard shows. `listed` is the tool list that a model is given.
pub async fn summary(
    reports: &Reports,
    listed: &[Json],
    request: &UsageRequest,
) -> Result<Summary, Failure> {
    reports.sessions.list_unlisted();
    let usage = match usage::usage(reports, reports.sessions.observer(), listed, request).await {
        Err(Failure::History(_)) => None,
        other => Some(other?),
    };
    let filter = request.filter(reports, reports.sessions.observer())?;
    let events = reports.history.server_events(filter).await;
    Ok(Summary {
        events: events.unwrap_or_default(),
        config: reports.home.config().to_owned(),
        is_default_config: reports.home.named_config().is_none(),
        version: VERSION,
        uptime_seconds: reports.uptime().as_secs(),
        servers: servers::overview(reports),
        instances: instances::list(reports).await,
        windows: reports.sessions.clients().iter().map(window_row).collect(),
        caches: caches(reports),
        usage,
    })
}

fn window_row(session: &Arc<Session>) -> WindowRow {
    let origin = session.origin();
    WindowRow {
        client: origin.client.clone(),
        workspace: origin.workspace.clone(),
        open_seconds: session.opened.elapsed().as_secs(),
    }
}

/// Counts the hits and misses of each cache.
pub(super) fn caches(reports: &Reports) -> Vec<CacheRow> {
    let row = |name, rate: &HitRate| {
        let [hits, misses] = rate.counts();
        CacheRow { name, hits, misses }
    };
    let [queries, vectors] = reports.embedder.hit_rates();
    vec![
        row("tool lists", reports.catalog.cache_hits()),
        row("tool vectors", vectors),
        row("query vectors", queries),
    ]
}
