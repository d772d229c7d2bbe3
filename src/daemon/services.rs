//! Puts the router's services together, and keeps them in step as sessions come and go.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use crate::base::home::Home;
use crate::base::supervision::Supervisor;
use crate::base::{blocking, tasks};
use crate::call::{Choices, Executor};
use crate::catalog::Catalog;
use crate::clients::{self, Exclusions};
use crate::config::edit::{self, Draft, EditError};
use crate::downstream::RunContext;
use crate::embedding::Embedder;
use crate::platform::Spawner;
use crate::pool::Pool;
use crate::session::{Binder, Failure, Session, SessionOptions, Sessions, View};
use crate::stats::History;
use crate::tools::Searcher;

/// A request to read the config file again. The daemon's reloader answers it.
pub struct Reload {
    /// Whether to read variables and secrets again even if the file is the same.
    pub even_unchanged: bool,
    pub done: oneshot::Sender<()>,
}

/// The router's services. Each owns its state, and holds only those of the others that it needs.
pub struct Router {
    pub home: Home,
    pub spawner: Spawner,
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
        let binder = Arc::new(Binder::new(&home, catalog.clone(), pool, spawner.clone()));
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
                spawner.clone(),
            ),
            searcher: Searcher::new(
                Arc::clone(&binder),
                Arc::clone(&embedder),
                Arc::clone(&choices),
            ),
            started: Instant::now(),
            spawner,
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
        self.executor.pending.remove_session(session.id);
    }

    /// Gives a session the roots that its client has named, or `None` if it named none.
    pub async fn set_roots(&self, session: &Arc<Session>, roots: Option<Arc<[serde_json::Value]>>) {
        let workspace = session.workspace_for(roots.as_deref());
        if workspace != session.origin().workspace {
            self.read_exclusions(session, workspace).await;
        }
        session.set_roots(roots);
        self.binder.warm(session);
    }

    /// Applies the rules of a session's client. Call it before the session sees any server.
    ///
    /// An entry without `--client` can stand in for ours, so the client is also recognised by
    /// `handshake_name`, the name that it gives itself.
    pub async fn apply_client_rules(&self, session: &Session, handshake_name: Option<&str>) {
        if session.client.get().is_none()
            && session.directory.is_some()
            && let Some(name) = handshake_name.map(str::to_owned)
        {
            let home = self.home.clone();
            if let Some(id) = blocking(move || clients::installed_client_named(&home, &name)).await
            {
                session.client.get_or_init(|| clients::window_client(id));
            }
        }
        if session.exclusions.load().is_none() {
            self.read_exclusions(session, session.origin().workspace.clone())
                .await;
        }
    }

    /// Reads the files of a search session's client, for its folder and `workspace`.
    async fn read_exclusions(&self, session: &Session, workspace: Option<String>) {
        let Some(client) = session.client.get().filter(|_| session.direct().is_none()) else {
            return;
        };
        let client = client.id.clone();
        let home = self.home.clone();
        let config = self.catalog.config();
        let env = session.env.load_full();
        let folders = Vec::from_iter(
            session
                .directory
                .clone()
                .into_iter()
                .chain(workspace.map(PathBuf::from)),
        );
        let read = blocking(move || Exclusions::read(&home, &config, &client, &env, &folders));
        session.exclusions.store(Some(Arc::new(read.await)));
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

    /// Returns a session that has an instance of a server, or else the daemon's own.
    pub fn session_using(&self, server: &str) -> Arc<Session> {
        let has_instance =
            |session: &Arc<Session>| matches!(self.binder.last_bound(session, server), Some(Ok(_)));
        let found = self.sessions.all().into_iter().find(has_instance);
        found.unwrap_or_else(|| Arc::clone(self.sessions.own()))
    }

    /// Restarts a server for someone who has no session that could run it.
    pub async fn restart_server(&self, name: &str) -> Result<(), Failure> {
        let session = self.session_using(name);
        self.binder
            .restart(&session, &self.sessions.all(), name)
            .await
    }

    /// Changes the config file, and waits until the change is in force.
    pub async fn edit_config(
        self: &Arc<Self>,
        change: impl FnOnce(&mut Draft) -> Result<(), EditError> + Send + 'static,
    ) -> Result<(), Failure> {
        let router = Arc::clone(self);
        // In a task of its own, so that the reload follows even if the request is cancelled.
        let edit = tasks::spawn("config edit", async move {
            let home = router.home.clone();
            blocking(move || edit::update(&home, change)).await?;
            router.reload(false).await;
            Ok(())
        });
        tasks::join(edit)
            .await
            .map_err(|panicked| Failure::Internal(panicked.to_string()))?
    }

    pub fn uptime(&self) -> Duration {
        self.started.elapsed()
    }
}
