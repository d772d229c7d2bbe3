//! Which tool a search led to: recorded, taught to the ranking, and recalled at the next start.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::Instant;

use super::finding::Ranked;
use super::{Router, Window};
use crate::search::Question;
use crate::secrets::scrub;
use crate::stats::{Event, now_ms, recall};

/// A call this long after a search is no longer its consequence.
const ATTENTION_SPAN: Duration = Duration::from_secs(600);
const REMEMBERED_SEARCHES: usize = 8;
const RECALLED_EVENTS: u32 = 10_000;

pub(super) struct RecentSearch {
    id: i64,
    at: Instant,
    /// `None` where nothing is to be learned from it.
    question: Option<Question>,
    shown: Arc<[Arc<str>]>,
    is_answered: bool,
}

impl Router {
    /// Gives the search's id.
    pub(super) fn record_search(&self, window: &Window, query: &str, ranked: &Ranked) -> i64 {
        // The clock makes ids unique across daemons and restarts.
        let now = jiff::Timestamp::now().as_microsecond();
        let id = self
            .last_search_id
            .fetch_max(now - 1, Ordering::Relaxed)
            .max(now - 1)
            + 1;
        self.last_search_id.store(id, Ordering::Relaxed);
        let snapshot = self.catalog.snapshot();
        let config = &snapshot.config;
        // A file that has never been read may forbid it.
        let may_store = config.settings.history.queries
            && (config.is_from_file || snapshot.config_problem.is_none());
        let shown: Arc<[_]> = ranked
            .tools
            .iter()
            .map(|tool| Arc::clone(&tool.id))
            .collect();
        let stored = may_store.then(|| scrub(query).into_owned());
        self.history.record(Event::Search {
            id,
            at: now / 1000,
            query: stored,
            shown: Arc::clone(&shown),
            origin: window.origin(),
        });

        let question = (may_store && config.settings.search.learn && !query.trim().is_empty())
            .then(|| ranked.question.clone());
        let mut searches = window.searches.lock();
        searches.truncate(REMEMBERED_SEARCHES - 1);
        searches.push_front(RecentSearch {
            id,
            at: Instant::now(),
            question,
            shown,
            is_answered: false,
        });
        id
    }

    /// A successful call answers the newest search that showed its tool, unless another call already has.
    pub(super) fn note_choice(&self, window: &Window, tool_id: &Arc<str>) {
        let mut searches = window.searches.lock();
        let shown_by = searches
            .iter_mut()
            .find(|search| search.shown.contains(tool_id));
        // Paging through a result is no answer to what was searched for.
        let is_paging = **tool_id == *super::results::READ_RESULT;
        let Some(search) = shown_by.filter(|search| {
            !search.is_answered && search.at.elapsed() < ATTENTION_SPAN && !is_paging
        }) else {
            return;
        };
        search.is_answered = true;
        self.history.record(Event::Chosen {
            search: search.id,
            tool_id: Arc::clone(tool_id),
        });
        if let Some(question) = search.question.take() {
            self.semantics
                .learning()
                .write()
                .teach(question, (**tool_id).into(), now_ms());
        }
    }

    pub(super) async fn recall_lessons(&self) {
        let read = |database: &mut rusqlite::Connection| {
            Ok((
                recall::recent_calls(database, RECALLED_EVENTS)?,
                recall::recent_choices(database, RECALLED_EVENTS)?,
            ))
        };
        let Ok((calls, choices)) = self.history.with(read).await else {
            return;
        };
        let may_use_queries = self.catalog.snapshot().config.settings.history.queries;
        let mut learning = self.semantics.learning().write();
        calls.into_iter().for_each(|call| {
            learning.note_call(
                &call.tool_id.into(),
                call.succeeded,
                call.workspace.as_deref(),
                call.at,
            )
        });
        for choice in choices
            .into_iter()
            .filter(|choice| may_use_queries && !choice.query.trim().is_empty())
        {
            learning.teach(
                Question::new(&choice.query, None),
                choice.tool_id.into(),
                choice.at,
            );
        }
    }
}
