//! Puts the router's services together, and keeps them in step as sessions come and go.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use super::binder::Binder;
use super::choices::Choices;
use super::executor::Executor;
use super::failure::Failure;
use super::searcher::Searcher;
use super::session::{Session, SessionOptions};
use super::sessions::Sessions;
use super::view::View;
use crate::base::home::Home;
use crate::base::supervision::Supervisor;
use crate::catalog::Catalog;
use crate::downstream::{Pool, RunContext};
use crate::embedding::Embedder;
use crate::platform::Spawner;
use crate::stats::History;

/// A request to read the config file again. The daemon's reloader answers it.
pub struct Reload {
    /// Whether to read variables and secrets again even if the file is the same.
    pub even_unchanged: bool,
    pub done: oneshot::Sender<()>,
}

/// The router's services. Each owns its state, and holds only those of the others that it needs.
pub struct Router {
    pub home: Home,
    pub catalog: Catalog,
    pub history: History,
    pub embedder: Arc<Embedder>,
    pub sessions: Sessions,
    pub binder: Arc<Binder>,
    pub executor: Executor,
    pub searcher: Searcher,
    pub choices: Arc<Choices>,
    reloads: mpsc::Sender<Reload>,
    started: Instant,
}

impl Router {
    /// Makes the services. `instances` will supervise the servers' actors.
    pub fn new(
        home: Home,
        spawner: Spawner,
        catalog: Catalog,
        history: History,
        instances: Supervisor,
        reloads: mpsc::Sender<Reload>,
    ) -> Self {
        let context = RunContext {
            home: home.clone(),
            spawner: spawner.clone(),
            history: history.clone(),
            sink: Arc::new(catalog.clone()),
        };
        let pool = Pool::new(instances, context);
        let binder = Arc::new(Binder::new(&home, catalog.clone(), pool, spawner));
        let embedder = Arc::new(Embedder::new(&home));
        let choices = Arc::new(Choices::new(history.clone(), Arc::clone(&embedder)));
        let sessions = Sessions::new();
        binder.add_session(sessions.own());
        Self {
            executor: Executor::new(
                catalog.clone(),
                history.clone(),
                Arc::clone(&binder),
                Arc::clone(&choices),
            ),
            searcher: Searcher::new(
                Arc::clone(&binder),
                Arc::clone(&embedder),
                Arc::clone(&choices),
            ),
            started: Instant::now(),
            home,
            catalog,
            history,
            embedder,
            sessions,
            binder,
            choices,
            reloads,
        }
    }

    /// Opens a session for a client, which must end it with [`Router::leave`].
    pub fn open_session(&self, options: SessionOptions) -> Result<Arc<Session>, Failure> {
        let session = self.sessions.open(options)?;
        self.binder.add_session(&session);
        Ok(session)
    }

    /// Notes that a client has gone, and closes its session unless others may use it again.
    pub fn leave(&self, session: &Session) {
        if self.sessions.leave(session) {
            self.forget(session);
        }
    }

    /// Closes the sessions of folders in which no command has run for a long time.
    pub fn close_unused_sessions(&self) {
        for session in self.sessions.remove_unused() {
            self.forget(&session);
        }
    }

    fn forget(&self, session: &Session) {
        self.binder.remove_session(session.id);
        self.choices.remove_session(session.id);
    }

    /// Moves a session to the workspace that its client has named. `None` if it has no roots.
    pub fn set_root(&self, session: &Arc<Session>, root: Option<&Path>) {
        session.set_root(root);
        self.binder.warm(session);
    }

    /// Starts what any session needs running, as after a change of the config.
    pub fn warm_all(&self) {
        for session in self.sessions.all() {
            self.binder.warm(&session);
        }
    }

    /// Returns the catalog as a session sees it, once its workspace is known if that matters.
    pub async fn view<'a>(&self, session: &'a Session) -> View<'a> {
        View::once_located(&self.catalog, session).await
    }

    /// Returns the catalog as a session sees it at this moment.
    pub fn view_now<'a>(&self, session: &'a Session) -> View<'a> {
        View::new(&self.catalog, session)
    }

    /// Has the config file read again, and waits for that. The reload goes on if this is dropped.
    pub async fn reload(&self, even_unchanged: bool) {
        let (done, is_done) = oneshot::channel();
        if self
            .reloads
            .send(Reload {
                even_unchanged,
                done,
            })
            .await
            .is_ok()
        {
            let _ = is_done.await;
        }
    }

    pub fn uptime(&self) -> Duration {
        self.started.elapsed()
    }
}
