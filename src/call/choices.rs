//! Works out which tool each search led to, records that, and lets the ranking learn from it.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::base::ToolId;
use crate::catalog::BuiltInTool;
use crate::config::Settings;
use crate::embedding::Embedder;
use crate::search::QueryFeatures;
use crate::secrets::scrub;
use crate::session::{RecentSearch, Session, View};
use crate::stats::PERSON;
use crate::stats::{Event, History, Outcome, SearchRecord, now_ms};

/// How many calls, and how many searches, a new daemon learns from.
const RECALLED_EVENTS: u32 = 10_000;

pub struct Choices {
    history: History,
    embedder: Arc<Embedder>,
    last_search_id: Mutex<i64>,
}

fn is_person(session: &Session) -> bool {
    session.origin().client.as_deref() == Some(PERSON)
}

impl Choices {
    pub fn new(history: History, embedder: Arc<Embedder>) -> Self {
        Self {
            history,
            embedder,
            last_search_id: Mutex::default(),
        }
    }

    /// Records a search, and returns its id. `shown` are the tools that got a card, and `named` are
    /// all in the reply, each with its score as a share of the best.
    pub fn note_search(
        &self,
        view: &View<'_>,
        query: &str,
        features: QueryFeatures,
        shown: Arc<[ToolId]>,
        named: Vec<(ToolId, f32)>,
    ) -> i64 {
        let mut last_id = self.last_search_id.lock();
        // The clock makes ids unique across daemons and restarts.
        let now = jiff::Timestamp::now().as_microsecond();
        let id = now.max(*last_id + 1);
        *last_id = id;

        // A config file that has never been read may forbid storing queries.
        let are_settings_known =
            view.snapshot.config.is_from_file || view.snapshot.config_problem().is_none();
        let may_store = are_settings_known && view.settings().history.queries;
        self.history.record(Event::Search(SearchRecord {
            id,
            at: now / 1000,
            query: may_store.then(|| scrub(query).into_owned()),
            shown,
            origin: view.session.origin(),
        }));

        let may_learn = may_store
            && view.settings().search.learn
            && !is_person(view.session)
            && !query.trim().is_empty();
        view.session.searches.lock().note_search(RecentSearch {
            id,
            query: query.to_owned(),
            at: Instant::now(),
            features: may_learn.then_some(features),
            named,
            is_answered: false,
        });
        id
    }

    /// Takes a successful call for the answer to a search, if it is clear which one it followed.
    pub fn note_success(&self, session: &Session, tool_id: &ToolId) {
        // Paging through a result is no answer to what was searched for.
        if BuiltInTool::from_id(tool_id) == Some(BuiltInTool::ReadResult) {
            return;
        }
        let mut trail = session.searches.lock();
        let Some(search) = trail.note_success(tool_id) else {
            return;
        };
        self.history.record(Event::Chosen {
            search: search.id,
            tool_id: tool_id.clone(),
        });
        if let Some(features) = search.features.take() {
            self.embedder
                .learning()
                .write()
                .record_choice(features, tool_id.clone(), now_ms());
        }
    }

    /// Tells the ranking how a call ended, if that says something about its tool.
    pub fn note_call(&self, session: &Session, tool_id: &ToolId, outcome: Outcome, at: i64) {
        let succeeded = match outcome {
            _ if is_person(session) => return,
            Outcome::Ok => true,
            Outcome::ToolError | Outcome::Timeout => false,
            Outcome::Unavailable
            | Outcome::Cancelled
            | Outcome::Denied
            | Outcome::Pending
            | Outcome::Invalid => {
                return;
            }
        };
        let origin = session.origin();
        let mut learning = self.embedder.learning().write();
        learning.note_call(tool_id, succeeded, origin.workspace.as_deref(), at);
    }

    /// Lets the ranking learn again from the calls and choices in the history.
    pub async fn recall(&self, settings: &Settings) {
        let calls = self.history.recent_calls(RECALLED_EVENTS).await;
        let choices = self.history.recent_choices(RECALLED_EVENTS).await;
        let mut learning = self.embedder.learning().write();
        for call in calls.unwrap_or_default() {
            let workspace = call.workspace.as_deref();
            learning.note_call(&call.tool_id.into(), call.succeeded, workspace, call.at);
        }
        for choice in choices.unwrap_or_default() {
            if settings.history.queries && !choice.query.trim().is_empty() {
                learning.record_choice(
                    QueryFeatures::new(&choice.query, None),
                    choice.tool_id.into(),
                    choice.at,
                );
            }
        }
    }
}
