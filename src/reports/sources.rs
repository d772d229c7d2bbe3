//! What reports are made from.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::base::home::Home;
use crate::catalog::Catalog;
use crate::embedding::Embedder;
use crate::session::Sessions;
use crate::stats::History;
use crate::telemetry::metrics::Metrics;

pub struct Reports {
    pub(super) home: Home,
    pub(super) catalog: Catalog,
    pub(super) history: History,
    pub(super) embedder: Arc<Embedder>,
    pub(super) sessions: Arc<Sessions>,
    pub(super) metrics: Arc<Metrics>,
    started: Instant,
}

impl Reports {
    pub fn new(
        home: &Home,
        catalog: &Catalog,
        history: &History,
        embedder: &Arc<Embedder>,
        sessions: &Arc<Sessions>,
        metrics: &Arc<Metrics>,
    ) -> Self {
        Self {
            home: home.clone(),
            catalog: catalog.clone(),
            history: history.clone(),
            embedder: Arc::clone(embedder),
            sessions: Arc::clone(sessions),
            metrics: Arc::clone(metrics),
            started: Instant::now(),
        }
    }

    pub fn uptime(&self) -> Duration {
        self.started.elapsed()
    }
}
