//! Searches a session's tools, and records the search. `reply/` writes what was found.

use std::collections::HashSet;
use std::sync::Arc;

use tokio::time::Instant;

use super::reply::{Findings, Layout, Reader, Reply, SearchRequest, SearchResults};
use crate::base::{limits, text};
use crate::call::Choices;
use crate::catalog::Tool;
use crate::embedding::Embedder;
use crate::pool::Pool;
use crate::search::{QueryFeatures, Search, rank};
use crate::session::cold_start::{Listed, wait_for_listings};
use crate::session::{Failure, Session, View};
use crate::stats::now_ms;
use crate::telemetry::metrics::Metrics;

pub struct Searcher {
    pool: Pool,
    metrics: Arc<Metrics>,
    embedder: Arc<Embedder>,
    choices: Arc<Choices>,
}

/// A search that has been made and recorded.
pub struct Found {
    pub search_id: i64,
    pub results: SearchResults,
    /// The tool of each result.
    pub tools: Vec<Arc<Tool>>,
}

impl Searcher {
    pub fn new(
        pool: Pool,
        embedder: Arc<Embedder>,
        choices: Arc<Choices>,
        metrics: Arc<Metrics>,
    ) -> Self {
        Self {
            metrics,
            pool,
            embedder,
            choices,
        }
    }

    /// Searches, and records the search so that the ranking can learn what it led to.
    pub async fn search(
        &self,
        session: &Arc<Session>,
        request: &SearchRequest,
        reader: Reader,
    ) -> Result<Found, Failure> {
        let (view, features, reply) = self.rank(session, request, reader).await?;
        let shown = reply.tools.iter().map(|tool| tool.id.clone()).collect();
        let search_id =
            self.choices
                .note_search(&view, &request.query, features, shown, reply.named);
        Ok(Found {
            search_id,
            results: reply.results,
            tools: reply.tools,
        })
    }

    /// Searches without a trace in the history, as the dashboard's search box must.
    pub async fn preview(
        &self,
        session: &Arc<Session>,
        request: &SearchRequest,
    ) -> Result<SearchResults, Failure> {
        let (_, _, reply) = self.rank(session, request, Reader::Other).await?;
        Ok(reply.results)
    }

    async fn rank<'a>(
        &self,
        session: &'a Arc<Session>,
        request: &SearchRequest,
        reader: Reader,
    ) -> Result<(View<'a>, QueryFeatures, Reply), Failure> {
        check_size(request)?;
        let only = request.only_server();
        let Listed {
            view,
            notes,
            is_complete,
        } = wait_for_listings(session, only).await;
        let began = Instant::now();
        if let Some(name) = only {
            view.check_filter(name)?;
        }

        let snapshot = &view.snapshot;
        let settings = &view.settings().search;
        self.embedder
            .reach_models_through(|| session.sources().network());
        let prepared = self
            .embedder
            .prepare_query(&request.query, &snapshot.index)
            .await;
        let features = QueryFeatures::new(&request.query, prepared.embedding.as_deref());
        let failing = self.pool.failing_servers();
        let origin = session.origin();
        let layout = Layout::new(request, settings, reader, prepared.query.is_empty());
        let mut hits = rank(&Search {
            index: &snapshot.index,
            query: &prepared.query,
            embedding: prepared.embedding.as_deref(),
            tags: &request.tags,
            limit: layout.cards + layout.names,
            is_visible: &|segment| {
                let group = &snapshot.groups[segment];
                view.shows(group) && only.is_none_or(|name| name == group.name)
            },
            is_failing: &|segment| failing.contains(&snapshot.groups[segment].name),
            learning: settings
                .learn
                .then_some((&self.embedder.learning().read(), &features)),
            workspace: origin.workspace.as_deref(),
            now: now_ms(),
        });
        // A registration may repeat a server's tool.
        let mut seen = HashSet::new();
        hits.retain(|hit| seen.insert(&snapshot.tool_at(hit.place).id));
        drop(seen);

        let findings = Findings {
            view: &view,
            request,
            layout,
            hits,
            failing,
            basis: prepared.basis,
            needs_english: prepared.needs_english,
            knows_all_servers: is_complete,
        };
        let reply = findings.into_reply(notes).await;
        self.metrics
            .search_seconds
            .observe(began.elapsed().as_secs_f64());
        Ok((view, features, reply))
    }
}

fn check_size(request: &SearchRequest) -> Result<(), Failure> {
    let is_too_long = text::head(&request.query, limits::QUERY_CHARS).len() < request.query.len();
    if is_too_long || request.tags.len() > limits::IDS_PER_REQUEST {
        return Err(Failure::invalid(format!(
            "The query is too long: the limit is {} characters and {} tags. Describe the task in \
             a few words.",
            limits::QUERY_CHARS,
            limits::IDS_PER_REQUEST
        )));
    }
    Ok(())
}
