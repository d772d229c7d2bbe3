//! The handle through which the rest of the daemon writes and reads the history.

use std::sync::Arc;

use rusqlite::Connection;
use tokio::sync::{oneshot, watch};

use super::activity::{self, Activity, ActivityFilter, Position};
use super::actor::{Message, StatsActor};
use super::database::{HistoryError, config_mark};
use super::event::{Event, Pin};
use super::queries::{self, PastCall, PastChoice, StoredPins};
use super::queue::EventQueue;
use super::report::{self, ServerEvent, UsageFilter, UsageRows};
use super::writer;
use crate::base::Cause;
use crate::base::home::Home;
use crate::base::supervision::{Mailbox, Supervisor};

const DAY_MS: i64 = 86_400_000;

/// Records events without waiting, and answers queries. A query sees all that was recorded
/// before it.
#[derive(Clone)]
pub struct History {
    mailbox: Mailbox<Message>,
    queue: Arc<EventQueue>,
    config: Arc<str>,
    problem: watch::Receiver<Option<Cause>>,
}

impl History {
    /// Starts the stats actor, which opens the database in the background.
    pub fn start(supervisor: &Supervisor, home: &Home) -> Self {
        let actor = StatsActor {
            path: home.database(),
            config: config_mark(home).into(),
            queue: Arc::default(),
            problem: watch::Sender::default(),
        };
        let history = Self {
            mailbox: Mailbox::default(),
            queue: Arc::clone(&actor.queue),
            config: Arc::clone(&actor.config),
            problem: actor.problem.subscribe(),
        };
        supervisor.supervise("stats", &history.mailbox, actor);
        history
    }

    /// Queues an event for the next batch.
    pub fn record(&self, event: Event) {
        if self.queue.push(event) {
            self.mailbox.send(Message::EventsWaiting);
        }
    }

    /// Stores the pins of tools that have none. An existing pin is never replaced this way.
    pub fn pin_first_seen(&self, pins: Vec<Pin>) {
        self.mailbox.send(Message::FirstSeen(pins));
    }

    /// Returns what the user should know about the database, if anything.
    pub fn problem(&self) -> Option<Cause> {
        self.problem.borrow().clone()
    }

    /// Waits until all that was recorded has been written, or has failed to be.
    pub async fn flush(&self) {
        let _ = self.query(|_| Ok(())).await;
    }

    /// Deletes this config's calls, searches and server events that are older than `keep_days`.
    pub async fn prune(&self, keep_days: u32, now: i64) {
        let before = now - i64::from(keep_days) * DAY_MS;
        loop {
            let config = Arc::clone(&self.config);
            let deleted = self.query(move |database| writer::prune_some(database, &config, before));
            if !matches!(deleted.await, Ok(1..)) {
                return;
            }
        }
    }

    /// Reads the digest of every pin.
    pub async fn pin_digests(&self) -> Result<StoredPins, HistoryError> {
        self.query(queries::pin_digests).await
    }

    /// Pairs each of `pins` with the definition that is pinned for its tool now, if any.
    pub async fn with_pinned_definitions(
        &self,
        pins: Vec<Pin>,
    ) -> Result<Vec<(Pin, Option<String>)>, HistoryError> {
        self.query(move |database| {
            let mut pairs = Vec::new();
            for pin in pins {
                let pinned = queries::pinned_definition(database, &pin.server, &pin.tool)?;
                pairs.push((pin, pinned));
            }
            Ok(pairs)
        })
        .await
    }

    /// Stores `pins` in place of their tools' present ones.
    pub async fn replace_pins(&self, pins: Vec<Pin>) -> Result<(), HistoryError> {
        self.query(move |database| writer::replace_pins(database, &pins))
            .await
    }

    /// Reads every registered tool as JSON, oldest first.
    pub async fn registrations(&self) -> Result<Vec<String>, HistoryError> {
        self.query(queries::registrations).await
    }

    /// Stores a registered tool's JSON under its id.
    pub async fn register(&self, id: String, definition: String) -> Result<(), HistoryError> {
        self.query(move |database| writer::register(database, &id, &definition))
            .await
    }

    /// Reads the ids of the tools with the most successful calls, most first.
    pub async fn most_used(&self) -> Result<Vec<String>, HistoryError> {
        self.query(queries::most_used).await
    }

    /// Reads, of the newest `limit` calls, those that say something about their tool.
    pub async fn recent_calls(&self, limit: u32) -> Result<Vec<PastCall>, HistoryError> {
        self.query(move |database| queries::recent_calls(database, limit))
            .await
    }

    /// Reads, of the newest `limit` searches, those that led to a call.
    pub async fn recent_choices(&self, limit: u32) -> Result<Vec<PastChoice>, HistoryError> {
        self.query(move |database| queries::recent_choices(database, limit))
            .await
    }

    /// Returns the mark of this daemon's config, for a [`UsageFilter`].
    pub fn own_config(&self) -> Arc<str> {
        Arc::clone(&self.config)
    }

    /// Reads what was searched for and called.
    pub async fn usage(&self, filter: UsageFilter) -> Result<UsageRows, HistoryError> {
        self.query(move |database| report::usage(database, &filter))
            .await
    }

    /// Reads the latest server events, newest first.
    pub async fn server_events(
        &self,
        filter: UsageFilter,
    ) -> Result<Vec<ServerEvent>, HistoryError> {
        self.query(move |database| report::server_events(database, &filter))
            .await
    }

    /// Reads this config's newest calls and searches, oldest first.
    pub async fn activity(&self, filter: ActivityFilter) -> Result<Vec<Activity>, HistoryError> {
        let config = self.own_config();
        self.query(move |database| activity::read(database, &config, &filter, Position::default()))
            .await
    }

    pub(super) async fn query<T: Send + 'static>(
        &self,
        query: impl FnOnce(&mut Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, HistoryError> {
        let (reply, outcome) = oneshot::channel();
        self.mailbox.send(Message::Query(Box::new(move |database| {
            let _ = reply.send(database.with(query));
        })));
        outcome.await.unwrap_or(Err(HistoryError::Restarting))
    }
}
