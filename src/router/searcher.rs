//! Searches a session's tools, and fits what it finds into a budget of tokens.

use std::sync::Arc;

use prometheus_client::metrics::histogram::Histogram;
use tokio::time::Instant;

use super::binder::Binder;
use super::choices::Choices;
use super::cold_start::{Listed, wait_for_listings};
use super::failure::Failure;
use super::metrics::seconds_histogram;
use super::search_results::{SearchRequest, SearchResult, SearchResults};
use super::session::Session;
use super::view::View;
use crate::base::{limits, offload, text};
use crate::catalog::Tool;
use crate::embedding::Embedder;
use crate::search::tokens::{self, Budget};
use crate::search::{Fit, Hit, QueryFeatures, Search, rank};
use crate::stats::now_ms;

/// Room for the lines that follow the cards.
const NOTE_TOKENS: usize = 20;
/// How many tools are shown when none of them fits.
const POOR_MATCHES: usize = 3;
const NO_MULTILINGUAL_MODEL: &str = "Only keywords were matched, as no multilingual model is \
    ready. If nothing fits, search again in English.";

pub struct Searcher {
    pub seconds: Histogram,
    binder: Arc<Binder>,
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

struct Ranked<'a> {
    view: View<'a>,
    results: SearchResults,
    tools: Vec<Arc<Tool>>,
    features: QueryFeatures,
}

impl Searcher {
    pub(super) fn new(binder: Arc<Binder>, embedder: Arc<Embedder>, choices: Arc<Choices>) -> Self {
        Self {
            seconds: seconds_histogram(),
            binder,
            embedder,
            choices,
        }
    }

    /// Searches, and records the search so that the ranking can learn what it led to.
    pub async fn search(
        &self,
        session: &Arc<Session>,
        request: &SearchRequest,
    ) -> Result<Found, Failure> {
        let Ranked {
            view,
            results,
            tools,
            features,
        } = self.rank(session, request).await?;
        let shown = tools.iter().map(|tool| tool.id.clone()).collect();
        let search_id = self
            .choices
            .note_search(&view, &request.query, features, shown);
        Ok(Found {
            search_id,
            results,
            tools,
        })
    }

    /// Searches without a trace in the history, as the dashboard's search box must.
    pub async fn preview(
        &self,
        session: &Arc<Session>,
        request: &SearchRequest,
    ) -> Result<SearchResults, Failure> {
        Ok(self.rank(session, request).await?.results)
    }

    async fn rank<'a>(
        &self,
        session: &'a Arc<Session>,
        request: &SearchRequest,
    ) -> Result<Ranked<'a>, Failure> {
        check_size(request)?;
        let only = request.server.as_deref().filter(|name| !name.is_empty());
        let Listed { view, mut notes } = wait_for_listings(&self.binder, session, only).await;
        let began = Instant::now();
        if let Some(name) = only {
            view.check_filter(name)?;
        }

        let snapshot = &view.snapshot;
        let settings = &view.settings().search;
        let prepared = self
            .embedder
            .prepare_query(&request.query, &snapshot.index)
            .await;
        let features = QueryFeatures::new(&request.query, prepared.embedding.as_deref());
        let failing = self.binder.pool.failing_servers();
        let origin = session.origin();
        let limit = request
            .limit
            .filter(|&limit| limit > 0)
            .unwrap_or(settings.limit);
        let mut hits = rank(&Search {
            index: &snapshot.index,
            query: &prepared.query,
            embedding: prepared.embedding.as_deref(),
            tags: &request.tags,
            limit: limit.clamp(1, limits::SEARCH_RESULTS),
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
        let best_fit = hits.iter().map(|hit| hit.fit).max();
        if best_fit == Some(Fit::Poor) {
            hits.truncate(POOR_MATCHES);
        }

        let max_tokens = request.max_tokens.filter(|&tokens| tokens > 0);
        let max_tokens = max_tokens.unwrap_or(settings.max_tokens);
        let hit_tools = hits.iter().map(|hit| snapshot.tool_at(hit.place));
        if request.schemas {
            offload::if_large(hit_tools.map(|tool| tool.bytes()).sum()).await;
        }

        let mut tools = Vec::<Arc<Tool>>::new();
        let mut found = Vec::new();
        for hit in &hits {
            let tool = snapshot.tool_at(hit.place);
            // A registration may repeat a server's tool.
            if tools.iter().all(|other| other.id != tool.id) {
                let is_failing = failing.iter().any(|name| **name == *tool.server);
                found.push(describe_hit(&view, hit, request, is_failing));
                tools.push(Arc::clone(tool));
            }
        }
        let bytes: usize = found.iter().map(|it| it.card.len() + 1).sum();
        if bytes + NOTE_TOKENS > max_tokens {
            tokens::prepare().await;
        }
        notes.extend(fit_into_budget(&mut found, max_tokens));
        tools.truncate(found.len());
        if prepared.needs_english {
            notes.push(NO_MULTILINGUAL_MODEL.into());
        }

        self.seconds.observe(began.elapsed().as_secs_f64());
        let results = SearchResults {
            tools: found,
            warning: warning(best_fit).map(str::to_owned),
            notes,
        };
        Ok(Ranked {
            view,
            results,
            tools,
            features,
        })
    }
}

fn check_size(request: &SearchRequest) -> Result<(), Failure> {
    let is_too_long = text::head(&request.query, limits::QUERY_CHARS).len() < request.query.len();
    if is_too_long || request.tags.len() > limits::IDS_PER_REQUEST {
        return Err(Failure::Invalid(format!(
            "The query is too long: the limit is {} characters and {} tags. Describe the task in \
             a few words.",
            limits::QUERY_CHARS,
            limits::IDS_PER_REQUEST
        )));
    }
    Ok(())
}

/// Says why the results are not to be relied on, going by the best of them.
fn warning(best_fit: Option<Fit>) -> Option<&'static str> {
    match best_fit {
        None => {
            Some("No tool matches. Try other words, or call list_servers to see what there is.")
        }
        Some(Fit::Poor) => Some("No good match: probably no tool does this. The nearest are:"),
        Some(Fit::Doubtful) => Some("No close match. If none of these fits, try other words."),
        Some(Fit::Good) => None,
    }
}

/// Drops the results that do not fit, and returns a note about them if there were any.
fn fit_into_budget(results: &mut Vec<SearchResult>, max_tokens: usize) -> Option<String> {
    // Each line break is a token too.
    let mut budget = Budget::new(max_tokens.saturating_sub(NOTE_TOKENS + results.len()));
    let fitting = results
        .iter()
        .take_while(|result| budget.take(&result.card))
        .count();
    let left_out = results.len() - fitting;
    results.truncate(fitting);
    (left_out > 0).then(|| format!("{left_out} more left out by max_tokens ({max_tokens})."))
}

fn describe_hit(
    view: &View<'_>,
    hit: &Hit,
    request: &SearchRequest,
    is_failing: bool,
) -> SearchResult {
    let tool = view.snapshot.tool_at(hit.place);
    let mut card = tool.card.to_string();
    if tool.is_read_only {
        card += " [read-only]";
    } else if tool.is_destructive {
        card += " [destructive]";
    }
    if is_failing {
        card += " [its server is failing]";
    }
    if request.schemas {
        card += &format!("\n  {}", tool.input_schema());
    }
    let own_tags = view.snapshot.groups[hit.place.segment].tags(hit.place.position);
    let has_tag = |tag: &&String| own_tags.iter().any(|own| own.eq_ignore_ascii_case(tag));
    SearchResult {
        id: tool.id.clone(),
        server: Arc::clone(&tool.server),
        score: hit.parts.score(),
        parts: hit.parts,
        matched_tags: request.tags.iter().filter(has_tag).cloned().collect(),
        card,
    }
}
