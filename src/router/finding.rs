//! A search: what it waits for, and what it shows.

use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::Instant;

use super::view::View;
use super::{Failure, Router, ServerState, Window};
use crate::base::{limits, text};
use crate::catalog::Tool;
use crate::config::Server;
use crate::search::tokens::Budget;
use crate::search::{Fit, Hit, Parts, Question, Search, rank};
use crate::stats::now_ms;

const COLD_START_WAIT: Duration = Duration::from_millis(3900);
/// Room for the lines that follow the cards.
const NOTE_TOKENS: usize = 20;

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SearchRequest {
    pub query: String,
    pub limit: Option<usize>,
    pub server: Option<String>,
    pub tags: Vec<String>,
    pub max_tokens: Option<usize>,
    pub schemas: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub id: Arc<str>,
    pub server: Arc<str>,
    /// From 0 to 1.
    pub score: f32,
    pub parts: Parts,
    pub matched_tags: Vec<String>,
    /// Its lines in the reply to a model.
    pub card: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Findings {
    /// Best first.
    pub tools: Vec<Finding>,
    /// Said before the tools, when they are not to be relied on.
    pub warning: Option<String>,
    pub notes: Vec<String>,
}

impl Findings {
    pub fn text(&self) -> String {
        let lines = self
            .warning
            .iter()
            .chain(self.tools.iter().map(|tool| &tool.card))
            .chain(&self.notes);
        lines.map(String::as_str).collect::<Vec<_>>().join("\n")
    }
}

/// A search that has been ranked and not yet recorded.
pub(super) struct Ranked {
    pub findings: Findings,
    pub tools: Vec<Arc<Tool>>,
    pub question: Question,
}

impl Router {
    pub async fn search(
        self: &Arc<Self>,
        window: &Arc<Window>,
        request: &SearchRequest,
    ) -> Result<Findings, Failure> {
        let ranked = self.rank(window, request).await?;
        self.record_search(window, &request.query, &ranked);
        Ok(ranked.findings)
    }

    /// Leaves no trace, as the dashboard's search box must not.
    pub async fn preview(
        self: &Arc<Self>,
        window: &Arc<Window>,
        request: &SearchRequest,
    ) -> Result<Findings, Failure> {
        Ok(self.rank(window, request).await?.findings)
    }

    pub(super) async fn rank(
        self: &Arc<Self>,
        window: &Arc<Window>,
        request: &SearchRequest,
    ) -> Result<Ranked, Failure> {
        if text::head(&request.query, limits::QUERY_CHARS).len() < request.query.len()
            || request.tags.len() > limits::IDS_PER_REQUEST
        {
            let (chars, tags) = (limits::QUERY_CHARS, limits::IDS_PER_REQUEST);
            return Err(Failure::Invalid(format!(
                "The query is too long: the limit is {chars} characters and {tags} tags. Describe the task in a few \
                 words."
            )));
        }
        let only = request.server.as_deref().filter(|name| !name.is_empty());
        let (view, mut notes) = self.after_cold_start(window, only).await;
        let began = Instant::now();
        if let Some(name) = only {
            view.check_filter(name)?;
        }
        let (snapshot, settings) = (&view.snapshot, &view.settings().search);
        let reading = self.semantics.read(&request.query, &snapshot.index).await;
        let question = Question::new(&request.query, reading.meaning.as_deref());
        let (failing, origin) = (self.pool.failing_servers(), window.origin());
        let hits = rank(&Search {
            index: &snapshot.index,
            query: &reading.query,
            meaning: reading.meaning.as_deref(),
            tags: &request.tags,
            limit: request
                .limit
                .filter(|&limit| limit > 0)
                .unwrap_or(settings.limit)
                .clamp(1, limits::SEARCH_RESULTS),
            is_visible: &|at| {
                view.shows(&snapshot.shelves[at])
                    && only.is_none_or(|name| name == snapshot.shelves[at].name)
            },
            is_failing: &|at| failing.contains(&snapshot.shelves[at].name),
            learning: settings
                .learn
                .then_some((&self.semantics.learning().read(), &question)),
            workspace: origin.workspace.as_deref(),
            now: now_ms(),
        });

        let (warning, shown) = match hits.iter().map(|hit| hit.fit).max() {
            None => (
                Some(
                    "No tool matches. Try other words, or call list_servers to see what there is.",
                ),
                &hits[..],
            ),
            Some(Fit::Poor) => (
                Some("No good match: probably no tool does this. The nearest are:"),
                &hits[..hits.len().min(3)],
            ),
            Some(Fit::Doubtful) => (
                Some("No close match. If none of these fits, try other words."),
                &hits[..],
            ),
            Some(Fit::Good) => (None, &hits[..]),
        };
        let (mut tools, mut found): (Vec<_>, Vec<_>) = (Vec::<Arc<Tool>>::new(), Vec::new());
        for hit in shown {
            let tool = snapshot.tool_at(hit.place);
            // A registration may repeat a server's tool.
            if tools.iter().all(|other| other.id != tool.id) {
                found.push(finding(
                    &view,
                    hit,
                    request,
                    failing.iter().any(|name| **name == *tool.server),
                ));
                tools.push(Arc::clone(tool));
            }
        }
        let limit = request
            .max_tokens
            .filter(|&tokens| tokens > 0)
            .unwrap_or(settings.max_tokens);
        let mut budget = Budget::of(limit.saturating_sub(NOTE_TOKENS + found.len()));
        let fitting = found.iter().take_while(|it| budget.take(&it.card)).count();
        if fitting < found.len() {
            notes.push(format!(
                "{} more left out by max_tokens ({limit}).",
                found.len() - fitting
            ));
            found.truncate(fitting);
            tools.truncate(fitting);
        }
        if reading.needs_english {
            notes.push(
                "Only keywords were matched, as no multilingual model is ready. If nothing fits, search again \
                 in English."
                    .into(),
            );
        }
        self.metrics.note_search(began.elapsed());
        Ok(Ranked {
            findings: Findings {
                tools: found,
                warning: warning.map(str::to_owned),
                notes,
            },
            tools,
            question,
        })
    }

    /// Waits, briefly, for servers that have never been listed, and says which are still missing.
    pub async fn after_cold_start<'a>(
        self: &Arc<Self>,
        window: &'a Arc<Window>,
        only: Option<&str>,
    ) -> (View<'a>, Vec<String>) {
        let mut is_warmed = false;
        loop {
            let view = self.view(window).await;
            let is_missing = |it: &&Arc<Server>| {
                !view.snapshot.is_listed(it)
                    && !it.entry.disabled
                    && only.is_none_or(|name| name == it.name)
            };
            let (starting, broken): (Vec<_>, Vec<_>) = view
                .servers()
                .filter(is_missing)
                .partition(|server| self.state_for(&view, server).0 == ServerState::Starting);
            if !starting.is_empty()
                && window.kind != super::WindowKind::Observer
                && !std::mem::replace(&mut is_warmed, true)
            {
                self.warm(window);
            }
            let newest = starting
                .iter()
                .filter_map(|server| self.wanted_since.lock().get(&server.launch_digest).copied())
                .max();
            if newest.is_some_and(|since| since.elapsed() < COLD_START_WAIT) {
                let _ = tokio::time::timeout(
                    Duration::from_millis(25),
                    self.catalog.subscribe().changed(),
                )
                .await;
                continue;
            }
            let names = |servers: Vec<&Arc<Server>>| {
                (!servers.is_empty()).then(|| {
                    text::one_line(
                        &servers
                            .iter()
                            .map(|it| &*it.name)
                            .collect::<Vec<_>>()
                            .join(", "),
                        400,
                    )
                })
            };
            let mut notes = Vec::from_iter(names(starting).map(|names| {
                format!("Still starting, so not searched: {names}. Search again shortly.")
            }));
            notes.extend(names(broken).map(|names| {
                format!("Unavailable, so not searched: {names}. list_servers says why.")
            }));
            notes.extend(
                view.snapshot
                    .config
                    .servers
                    .is_empty()
                    .then(|| super::servers::how_to_add_servers(&view.snapshot)),
            );
            notes.extend(view.stray_names());
            return (view, notes);
        }
    }
}

fn finding(view: &View<'_>, hit: &Hit, request: &SearchRequest, is_failing: bool) -> Finding {
    let (tool, own_tags) = (
        view.snapshot.tool_at(hit.place),
        view.snapshot.shelves[hit.place.segment].tags(hit.place.position),
    );
    let mut card = tool.card.to_string();
    if is_failing {
        card += " [its server is failing]";
    }
    if request.schemas {
        let _ = write!(card, "\n  {}", Value::to_string(&tool.input_schema()));
    }
    let matched_tags = request
        .tags
        .iter()
        .filter(|tag| own_tags.iter().any(|own| own.eq_ignore_ascii_case(tag)))
        .cloned()
        .collect();
    Finding {
        id: Arc::clone(&tool.id),
        server: Arc::clone(&tool.server),
        score: hit.parts.score(),
        parts: hit.parts,
        matched_tags,
        card,
    }
}
