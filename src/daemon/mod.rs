//! The daemon's life: it takes its lock, starts its parts, serves until told to stop, and drains.

mod control;
mod housekeeping;
mod lock;
mod reloader;
mod services;

use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use control::Controller;
pub use control::Status;
use lock::DaemonLock;
use reloader::Reloader;
pub use services::{Reload, Router};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::base::active::ActiveCount;
use crate::base::files::{AtPath, FileError};
use crate::base::home::Home;
use crate::base::supervision::Supervisor;
use crate::base::{VERSION, blocking, tasks};
use crate::catalog::Catalog;
use crate::http::{Web, WebError};
use crate::platform::{self, Listener, Spawner};
use crate::stats::History;
use crate::telemetry::logging;
use crate::{ipc, tools};

const IDLE_EXIT: Duration = Duration::from_secs(30 * 60);
/// The time that calls in flight get at a stop: 5 s, less the time that ending the servers takes.
const DRAIN: Duration = Duration::from_millis(4000);
/// How often the daemon checks that its lock and its socket are still there.
const HOME_CHECK: Duration = Duration::from_secs(1);
const WAITING_RELOADS: usize = 16;
/// The threads for large requests, files and the database. They start only as they are needed.
const WORKER_THREADS: usize = 64;

#[derive(Debug, thiserror::Error)]
pub enum DaemonError {
    #[error("a daemon already serves this config; `mcp-router stop` ends it")]
    AlreadyRunning,
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Web(#[from] WebError),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("cannot start an actor: {0}")]
    Actor(#[from] ractor::SpawnErr),
}

pub struct Options {
    /// In place of `http.listen`.
    pub http: Option<SocketAddr>,
    /// Started for a client rather than by the user, so it leaves when nobody needs it.
    pub is_on_demand: bool,
}

/// Runs the daemon until it stops. `program` is this binary.
pub fn run(home: &Home, program: &Path, options: &Options) -> Result<(), DaemonError> {
    home.create()?;
    let lock = DaemonLock::take(home)?.ok_or(DaemonError::AlreadyRunning)?;
    platform::raise_descriptor_limit();
    platform::share_heaps();
    let _log = logging::start(home, !options.is_on_demand)?;
    // One thread: a request is less work than waking another thread would be.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(WORKER_THREADS)
        .build()?;
    let outcome = runtime.block_on(serve(home, Spawner::new(program), options, &lock));
    runtime.shutdown_background();
    outcome
}

async fn serve(
    home: &Home,
    spawner: Spawner,
    options: &Options,
    lock: &DaemonLock,
) -> Result<(), DaemonError> {
    let endpoint = home.endpoint();
    let termination = platform::termination()?;
    let mut listener = Listener::bind(&endpoint).at(&endpoint)?;
    tracing::info!(
        version = VERSION,
        pid = std::process::id(),
        config = %home.config().display(),
        "daemon started"
    );

    let actors = Supervisor::root().await?;
    let history = History::start(&actors, home);
    let catalog = Catalog::start(&actors, home, history.clone(), tools::built_in_definitions);
    let (reloads, reload_requests) = mpsc::channel(WAITING_RELOADS);
    let instances = actors.branch().await?;
    let router = Arc::new(Router::new(
        home.clone(),
        spawner.clone(),
        catalog,
        history,
        instances,
        reloads,
    ));
    // The first client must find the config and the cached listings in force.
    let mut reloader = Reloader::new(Arc::clone(&router));
    reloader.reload(true).await;
    router
        .choices
        .recall(&router.catalog.config().settings)
        .await;

    let clients = ActiveCount::default();
    let web = Web::new(Arc::clone(&router), options.http, clients.clone());
    let stop = CancellationToken::new();
    let connections = Connections {
        router: Arc::clone(&router),
        controller: Arc::new(Controller {
            web: Arc::clone(&web),
            stop: stop.clone(),
        }),
        clients: clients.clone(),
        tasks: TaskTracker::new(),
        hang_up: CancellationToken::new(),
    };
    let reason: Result<&str, DaemonError> = tokio::select! {
        outcome = connections.accept(&mut listener, lock) => {
            outcome.map(|()| "its home was deleted")
        }
        error = web.run() => Err(error.into()),
        () = reloader.run(reload_requests) => Ok("the reloader ended"),
        () = housekeeping::run(&router, options.is_on_demand) => Ok("housekeeping ended"),
        () = termination => Ok("a signal"),
        () = stop.cancelled() => Ok("asked to"),
        () = clients.idle_for(IDLE_EXIT), if options.is_on_demand => Ok("no clients"),
    };
    match &reason {
        Ok(reason) => tracing::info!(reason, "daemon stopping"),
        Err(error) => tracing::info!(reason = %error, "daemon stopping"),
    }

    if lock.is_held() {
        listener.unlink();
    }
    drain(&router).await;
    tokio::join!(connections.close(), router.binder.pool.shut_down());
    router.history.flush().await;
    actors.stop().await;
    blocking(move || spawner.finish()).await;
    reason.map(drop)
}

/// Gives calls in flight time to end, and their replies a moment to leave.
async fn drain(router: &Router) {
    let calls = timeout(DRAIN, router.executor.calls_in_flight.fewer_than(1));
    let _ = tokio::join!(calls, router.binder.login_shell.wait_before_exit());
    sleep(Duration::from_millis(10)).await;
}

/// The connections on the socket or pipe.
struct Connections {
    router: Arc<Router>,
    controller: Arc<Controller>,
    clients: ActiveCount,
    tasks: TaskTracker,
    hang_up: CancellationToken,
}

impl Connections {
    /// Serves each new connection in a task. Returns if the daemon's home has been deleted.
    async fn accept(&self, listener: &mut Listener, lock: &DaemonLock) -> Result<(), DaemonError> {
        let endpoint = self.router.home.endpoint();
        loop {
            match timeout(HOME_CHECK, listener.accept()).await {
                Ok(Ok((input, output))) => {
                    let present = self.clients.enter();
                    let serving = ipc::serve(
                        input,
                        output,
                        Arc::clone(&self.router),
                        self.controller.clone(),
                        self.hang_up.clone(),
                    );
                    let connection = async move {
                        let _ = serving.await;
                        drop(present);
                    };
                    tasks::spawn("connection", self.tasks.track_future(connection));
                }
                Ok(Err(error)) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    sleep(Duration::from_millis(50)).await;
                }
                Err(_) if !lock.is_held() => return Ok(()),
                Err(_) if !listener.is_reachable() => {
                    *listener = Listener::bind(&endpoint).at(&endpoint)?
                }
                Err(_) => {}
            }
        }
    }

    /// Ends every connection, and waits for that.
    async fn close(&self) {
        self.hang_up.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}
