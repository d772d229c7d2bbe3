//! The daemon's life: it takes its lock, starts its parts, serves until told to stop, and drains.

mod control;
mod housekeeping;
mod lock;
mod parts;
mod reloader;

use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use control::Controller;
pub use control::Status;
use lock::DaemonLock;
use parts::Parts;
use reloader::Reloader;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::base::active::ActiveCount;
use crate::base::files::{AtPath, FileError};
use crate::base::home::Home;
use crate::base::supervision::Supervisor;
use crate::base::{VERSION, blocking, tasks};
use crate::catalog::ConfigFile;
use crate::http::{Backend, Web, WebError};
use crate::ipc;
use crate::platform::{self, Listener, Spawner};
use crate::telemetry::logging;

const IDLE_EXIT: Duration = Duration::from_secs(30 * 60);
/// The time that calls in flight get at a stop: 5 s, less the time that ending the servers takes.
const DRAIN: Duration = Duration::from_millis(4000);
/// How often the daemon checks that its lock and its socket are still there.
const HOME_CHECK: Duration = Duration::from_secs(1);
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
    let (config_file, reload_requests) = ConfigFile::new(home);
    let parts = Arc::new(Parts::start(home, &spawner, &actors, config_file).await?);
    // The first client must find the config and the cached listings in force.
    let mut reloader = Reloader::new(Arc::clone(&parts));
    reloader.reload(true).await;
    parts.choices.recall(&parts.catalog.config().settings).await;

    let clients = ActiveCount::default();
    let backend = Backend {
        home: home.clone(),
        catalog: parts.catalog.clone(),
        config_file: parts.config_file.clone(),
        sessions: Arc::clone(&parts.sessions),
        modes: Arc::clone(&parts.modes),
        tools: Arc::clone(&parts.tools),
        clients: clients.clone(),
    };
    let web = Web::new(backend, options.http);
    let stop = CancellationToken::new();
    let connections = Connections {
        parts: Arc::clone(&parts),
        controller: Arc::new(Controller {
            parts: Arc::clone(&parts),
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
        () = housekeeping::run(&parts, options.is_on_demand) => Ok("housekeeping ended"),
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
    drain(&parts).await;
    tokio::join!(connections.close(), parts.sessions.binder.pool.shut_down());
    parts.history.flush().await;
    actors.stop().await;
    blocking(move || spawner.finish()).await;
    reason.map(drop)
}

/// Gives calls in flight time to end, and their replies a moment to leave.
async fn drain(parts: &Parts) {
    let calls = timeout(DRAIN, parts.metrics.calls_in_flight.fewer_than(1));
    let _ = tokio::join!(calls, parts.sessions.binder.login_shell.wait_before_exit());
    sleep(Duration::from_millis(10)).await;
}

/// The connections on the socket or pipe.
struct Connections {
    parts: Arc<Parts>,
    controller: Arc<Controller>,
    clients: ActiveCount,
    tasks: TaskTracker,
    hang_up: CancellationToken,
}

impl Connections {
    /// Serves each new connection in a task. Returns if the daemon's home has been deleted.
    async fn accept(&self, listener: &mut Listener, lock: &DaemonLock) -> Result<(), DaemonError> {
        let endpoint = self.parts.home.endpoint();
        loop {
            match timeout(HOME_CHECK, listener.accept()).await {
                Ok(Ok((input, output))) => {
                    let present = self.clients.enter();
                    let serving = ipc::serve(
                        input,
                        output,
                        Arc::clone(&self.parts.sessions),
                        Arc::clone(&self.parts.modes),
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
