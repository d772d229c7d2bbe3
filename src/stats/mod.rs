//! The history: an actor that owns SQLite, and a handle that never makes a call wait for it.

mod database;
mod event;
pub mod recall;
pub mod report;
mod writing;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use database::Database;
pub use database::{HistoryError, open_read_only};
pub use event::{CallRecord, Event, Origin, Outcome, Pin, now_ms};
use parking_lot::Mutex;
use ractor::{Actor, ActorProcessingErr, ActorRef};
use rusqlite::Connection;
use tokio::sync::oneshot;

use crate::base::home::Home;
use crate::base::supervision::{Mailbox, Supervisor};
use crate::base::{blocking, limits};

const BATCH_WINDOW: Duration = Duration::from_millis(150);
const RETRY_AFTER: Duration = Duration::from_secs(1);

type Job = Box<dyn FnOnce(&mut Database) + Send>;

enum Order {
    Flush,
    /// Runs after a flush.
    Run(Job),
}

#[derive(Clone)]
pub struct History(Arc<Shared>);

struct Shared {
    path: PathBuf,
    /// Marks this daemon's rows, since all of a home's daemons share the file.
    config: String,
    mailbox: Mailbox<Order>,
    unwritten: Mutex<Vec<Event>>,
    problem: Mutex<Option<String>>,
}

impl History {
    pub fn start(supervisor: &Supervisor, home: &Home) -> Self {
        let history = Self(Arc::new(Shared {
            path: home.database(),
            // Not by its path for the default config, so that a home can be moved.
            config: home
                .named_config()
                .map(|_| home.daemon_id())
                .unwrap_or_default(),
            mailbox: Mailbox::default(),
            unwritten: Mutex::default(),
            problem: Mutex::default(),
        }));
        supervisor.supervise("stats", &history.0.mailbox, StatsActor(history.clone()));
        history
    }

    pub fn record(&self, event: Event) {
        let mut unwritten = self.0.unwritten.lock();
        if unwritten.is_empty() {
            self.flush_after(BATCH_WINDOW);
        }
        if unwritten.len() < limits::UNWRITTEN_EVENTS {
            unwritten.push(event);
        }
    }

    fn flush_after(&self, delay: Duration) {
        let mailbox = self.0.mailbox.clone();
        tokio::spawn(async move {
            tokio::time::sleep(delay).await;
            mailbox.send(Order::Flush);
        });
    }

    /// Runs `job` on the database, once all that was recorded is in it.
    pub async fn with<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, HistoryError> {
        let (reply, outcome) = oneshot::channel();
        self.0.mailbox.send(Order::Run(Box::new(move |database| {
            drop(reply.send(database.with(job)))
        })));
        outcome.await.unwrap_or(Err(HistoryError::Restarting))
    }

    pub async fn flush(&self) {
        let _ = self.with(|_| Ok(())).await;
    }

    pub async fn prune(&self, keep_days: u32) {
        let before = now_ms() - i64::from(keep_days) * 86_400_000;
        let some = |config: String| {
            self.with(move |connection| writing::prune_some(connection, &config, before))
        };
        while let Ok(1..) = some(self.0.config.clone()).await {}
    }

    /// What the user should know about the database, if anything.
    pub fn problem(&self) -> Option<String> {
        self.0.problem.lock().clone()
    }

    fn write_out(&self, database: &mut Database) -> bool {
        let mut batch = std::mem::take(&mut *self.0.unwritten.lock());
        let outcome = database.with(|connection| {
            if batch.is_empty() {
                Ok(())
            } else {
                writing::write(connection, &self.0.config, &batch)
            }
        });
        let problem = outcome
            .as_ref()
            .err()
            .map(|error| format!("not being saved: {error}"))
            .or_else(|| database.notice());
        let earlier = std::mem::replace(&mut *self.0.problem.lock(), problem.clone());
        if let Some(problem) = problem.filter(|problem| earlier.as_ref() != Some(problem)) {
            tracing::warn!(problem, "history");
        }
        if matches!(outcome, Ok(()) | Err(HistoryError::Newer)) || batch.is_empty() {
            return true;
        }
        let mut unwritten = self.0.unwritten.lock();
        batch.append(&mut unwritten);
        batch.truncate(limits::UNWRITTEN_EVENTS);
        *unwritten = batch;
        false
    }
}

#[derive(Clone)]
struct StatsActor(History);

struct Owned {
    /// Away on a blocking thread while an order is carried out.
    database: Option<Database>,
    retry_due: bool,
}

impl Actor for StatsActor {
    type Msg = Order;
    type State = Owned;
    type Arguments = ();

    async fn pre_start(
        &self,
        myself: ActorRef<Order>,
        (): (),
    ) -> Result<Owned, ActorProcessingErr> {
        myself.cast(Order::Flush)?;
        Ok(Owned {
            database: None,
            retry_due: false,
        })
    }

    async fn handle(
        &self,
        _: ActorRef<Order>,
        order: Order,
        owned: &mut Owned,
    ) -> Result<(), ActorProcessingErr> {
        let history = self.0.clone();
        let mut database = owned
            .database
            .take()
            .unwrap_or_else(|| Database::at(history.0.path.clone()));
        owned.retry_due &= !matches!(order, Order::Flush);
        let (database, is_written) = blocking(move || {
            let is_written = history.write_out(&mut database);
            if let Order::Run(job) = order {
                job(&mut database);
            }
            (database, is_written)
        })
        .await;
        owned.database = Some(database);
        if !is_written && !std::mem::replace(&mut owned.retry_due, true) {
            self.0.flush_after(RETRY_AFTER);
        }
        Ok(())
    }
}
