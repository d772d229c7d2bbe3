//! The stats actor: owns the database connection, and whatever has not been written to it yet.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::sync::watch;

use super::database::{Database, HistoryError};
use super::event::{Event, Pin};
use super::queue::EventQueue;
use super::writer;
use crate::base::{Cause, blocking, cause, limits};

/// How long events gather before they are written in one transaction.
const BATCH_WINDOW: Duration = Duration::from_millis(150);
const RETRY_AFTER: Duration = Duration::from_secs(1);

pub(super) enum Message {
    /// The event queue is no longer empty.
    EventsWaiting,
    /// Pins of tools seen for the first time. They are kept until they have been written.
    FirstSeen(Vec<Pin>),
    /// The time for the next write has come.
    WriteDue,
    /// Runs a query, after writing all that is waiting.
    Query(Query),
}

pub(super) type Query = Box<dyn FnOnce(&mut Database) + Send>;

#[derive(Clone)]
pub(super) struct StatsActor {
    pub path: PathBuf,
    /// Marks this daemon's rows, since all of a home's daemons share the file.
    pub config: Arc<str>,
    pub queue: Arc<EventQueue>,
    /// What the user should know about the database.
    pub problem: watch::Sender<Option<Cause>>,
}

pub(super) struct State {
    /// `None` only while a blocking thread has it.
    store: Option<Store>,
    is_write_scheduled: bool,
}

/// The database, and what is still to be written to it.
struct Store {
    database: Database,
    events: Vec<Event>,
    pins: Vec<Pin>,
}

impl Store {
    fn has_unwritten(&self) -> bool {
        !self.events.is_empty() || !self.pins.is_empty()
    }

    /// Writes what is waiting, and returns the problem to show the user, if any. Blocks.
    fn write(&mut self, config: &str) -> Option<Cause> {
        let has_unwritten = self.has_unwritten();
        let outcome = self.database.with(|connection| {
            if has_unwritten {
                writer::write(connection, config, &self.events, &self.pins)?;
            }
            Ok(())
        });
        // A newer release's database will never take them.
        if matches!(outcome, Ok(()) | Err(HistoryError::Newer)) {
            self.events = Vec::new();
            self.pins = Vec::new();
        }
        match outcome {
            Ok(()) => self.database.notice(),
            Err(error) => Some(cause!("not being saved").because(error.cause())),
        }
    }
}

impl Actor for StatsActor {
    type Msg = Message;
    type State = State;
    type Arguments = ();

    async fn pre_start(
        &self,
        myself: ActorRef<Message>,
        (): (),
    ) -> Result<State, ActorProcessingErr> {
        // Opens the database, and picks up events that a failed predecessor left in the queue.
        myself.cast(Message::WriteDue)?;
        let store = Store {
            database: Database::at(self.path.clone()),
            events: Vec::new(),
            pins: Vec::new(),
        };
        Ok(State {
            store: Some(store),
            is_write_scheduled: true,
        })
    }

    async fn handle(
        &self,
        myself: ActorRef<Message>,
        message: Message,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        let mut store = state.store.take().ok_or("the database is gone")?;
        let mut next_write = None;
        match message {
            Message::EventsWaiting => next_write = Some(BATCH_WINDOW),
            Message::FirstSeen(pins) => {
                store.pins.extend(pins);
                next_write = Some(BATCH_WINDOW);
            }
            Message::WriteDue => {
                state.is_write_scheduled = false;
                store = self.write_and_run(store, None).await;
            }
            Message::Query(query) => store = self.write_and_run(store, Some(query)).await,
        }
        if next_write.is_none() && store.has_unwritten() {
            next_write = Some(RETRY_AFTER);
        }
        if let Some(delay) = next_write
            && !state.is_write_scheduled
        {
            state.is_write_scheduled = true;
            myself.send_after(delay, || Message::WriteDue);
        }
        state.store = Some(store);
        Ok(())
    }
}

impl StatsActor {
    /// Writes what is waiting and then runs `query`, on a blocking thread.
    async fn write_and_run(&self, mut store: Store, query: Option<Query>) -> Store {
        store.events.extend(self.queue.take());
        store.events.truncate(limits::UNWRITTEN_EVENTS);
        for event in store.events.iter_mut().skip(limits::UNWRITTEN_DETAILS) {
            if let Event::Call(call) = event {
                call.details = None;
            }
        }
        let this = self.clone();
        blocking(move || {
            this.report(store.write(&this.config));
            if let Some(query) = query {
                query(&mut store.database);
            }
            store
        })
        .await
    }

    /// Publishes the database's problem, and logs it if it is new.
    fn report(&self, problem: Option<Cause>) {
        let earlier = self.problem.send_replace(problem.clone());
        if let Some(problem) = problem
            && earlier.as_ref() != Some(&problem)
        {
            tracing::warn!(%problem, "history");
        }
    }
}
