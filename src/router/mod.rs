//! Search, describe and execute, written once for every way in. Policy is enforced here and nowhere else.

mod arguments;
mod binding;
mod calling;
mod choosing;
mod describing;
mod failure;
mod finding;
mod metrics;
mod prompts;
mod relay;
mod reloading;
mod resources;
mod results;
mod script;
mod servers;
mod summary;
mod tools;
mod usage;
mod view;
mod window;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};
use std::time::Duration;

pub use calling::Call;
pub use failure::Failure;
pub use finding::{Findings, SearchRequest};
use parking_lot::Mutex;
pub use relay::{DiscoverReply, DiscoverRequest, ProvisionReply, ProvisionRequest};
pub use resources::Subscription;
pub use servers::{ServerList, ServerState};
pub use summary::Summary;
use tokio::sync::Semaphore;
use tokio::time::Instant;
pub use usage::{Usage, UsageRequest};
pub use window::{Arrival, Unattended, Window, WindowKind, as_workspace};

use crate::base::home::Home;
use crate::base::presence::Presence;
use crate::base::supervision::Supervisor;
use crate::base::{blocking, current_env, limits};
use crate::catalog::Catalog;
use crate::config::LoginShell;
use crate::downstream::{Pool, Surroundings};
use crate::embedding::Embedder;
use crate::platform::{self, Spawner};
use crate::stats::History;

pub struct Router {
    pub home: Home,
    pub catalog: Catalog,
    pub history: History,
    /// Stands for the daemon itself, and for HTTP callers that have no session.
    pub own_window: Arc<Window>,
    pub all_seeing_window: Arc<Window>,
    pool: Pool,
    semantics: Embedder,
    login_shell: LoginShell,
    windows: Mutex<HashMap<u64, Arc<Window>>>,
    /// By launch digest, when a server that had never been listed was first needed.
    wanted_since: Mutex<HashMap<String, Instant>>,
    reloading: tokio::sync::Mutex<reloading::LastRead>,
    results: results::KeptResults,
    scripts: Arc<Semaphore>,
    metrics: metrics::Metrics,
    calls_in_flight: Presence,
    last_request_id: AtomicU64,
    last_search_id: AtomicI64,
    started: Instant,
}

impl Router {
    /// Returns once the config and the cached listings are in force. Waits for no server.
    pub async fn start(
        home: Home,
        spawner: Spawner,
        actors: &Supervisor,
        instances: Supervisor,
    ) -> Arc<Self> {
        let history = History::start(actors, &home);
        let catalog = Catalog::start(actors, &home, history.clone(), tools::built_in_definitions);
        let surroundings = Surroundings {
            home: home.clone(),
            spawner: spawner.clone(),
            history: history.clone(),
            sink: Arc::new(catalog.clone()),
        };
        let window = |kind, env| {
            Arc::new(Window::new(Arrival {
                kind,
                env,
                directory: None,
                only: None,
            }))
        };
        let router = Arc::new(Self {
            own_window: window(WindowKind::Shared, current_env()),
            all_seeing_window: window(WindowKind::Observer, Default::default()),
            pool: Pool::new(instances, surroundings),
            semantics: Embedder::new(&home),
            login_shell: LoginShell::new(spawner),
            windows: Mutex::default(),
            wanted_since: Mutex::default(),
            reloading: tokio::sync::Mutex::default(),
            results: results::KeptResults::default(),
            scripts: Arc::new(Semaphore::new(limits::CONCURRENT_SCRIPTS)),
            metrics: metrics::Metrics::new(),
            calls_in_flight: Presence::default(),
            last_request_id: AtomicU64::new(0),
            last_search_id: AtomicI64::new(0),
            started: Instant::now(),
            home,
            catalog,
            history,
        });
        router.reload(true).await;
        router.recall_lessons().await;
        router
    }

    /// What runs for as long as the daemon does.
    pub async fn run(self: &Arc<Self>) {
        let following = async {
            let mut snapshots = self.catalog.subscribe();
            loop {
                self.semantics
                    .follow(Arc::clone(&snapshots.borrow_and_update().index));
                let _ = snapshots.changed().await;
            }
        };
        // Reading a listing takes many times the memory that is kept of it.
        let tidying = async {
            let mut snapshots = self.catalog.subscribe();
            loop {
                tokio::time::sleep(Duration::from_millis(500)).await;
                blocking(platform::release_free_memory).await;
                let _ = snapshots.changed().await;
            }
        };
        let housekeeping = async {
            loop {
                self.prune_history().await;
                tokio::time::sleep(Duration::from_secs(3600)).await;
                self.close_unused_command_windows();
                self.all_windows()
                    .iter()
                    .for_each(|window| self.warm(window));
            }
        };
        tokio::join!(following, tidying, housekeeping, self.watch_config());
    }

    async fn prune_history(&self) {
        let config = Arc::clone(&self.catalog.snapshot().config);
        // The user's own `keepDays` may be longer than the default.
        if config.is_from_file {
            self.history.prune(config.settings.history.keep_days).await;
        }
    }

    pub fn uptime(&self) -> Duration {
        self.started.elapsed()
    }

    fn next_request_id(&self) -> u64 {
        self.last_request_id.fetch_add(1, Ordering::Relaxed) + 1
    }

    /// Gives calls in flight `patience` to end, and their replies a moment to leave.
    pub async fn drain(&self, patience: Duration) {
        let calls = tokio::time::timeout(patience, self.calls_in_flight.fewer_than(1));
        let _ = tokio::join!(calls, self.login_shell.let_finish());
        tokio::time::sleep(Duration::from_millis(10)).await;
    }

    /// Returns once every process has ended.
    pub async fn end_servers(&self) {
        self.pool.shut_down().await;
    }
}
