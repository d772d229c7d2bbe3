//! The daemon's life: it takes its lock, starts its parts, serves until told to stop, and drains.

mod control;
mod housekeeping;
mod lock;
mod parts;
mod reloader;
mod wary_clock;

use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use control::Controller;
pub use control::Status;
use lock::DaemonLock;
use parking_lot::Mutex;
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
use crate::session::Purpose;
use crate::telemetry::logging;

const IDLE_EXIT: Duration = Duration::from_secs(30 * 60);
/// The time that calls in flight get at a stop: 5 s, less the time that ending the servers takes.
const DRAIN: Duration = Duration::from_millis(4000);
/// How often the daemon checks that its lock and its socket are still there.
const HOME_CHECK: Duration = Duration::from_secs(1);
/// The threads for large requests, files and the database. They start only as they are needed.
/// On Windows each server also takes one or two, to read its pipes.
const WORKER_THREADS: usize = if cfg!(windows) { 2048 } else { 64 };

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
    let control = Arc::new(Controller {
        parts: Arc::clone(&parts),
        web: Arc::clone(&web),
        stop: stop.clone(),
    });
    let connections = Connections {
        server: Arc::new(ipc::Server {
            sessions: Arc::clone(&parts.sessions),
            modes: Arc::clone(&parts.modes),
            control,
            shutdown: CancellationToken::new(),
            awaited_keepers: Mutex::default(),
        }),
        clients: clients.clone(),
        tasks: TaskTracker::new(),
    };
    // One that the user has started lists the servers for its REST API and its dashboard.
    let own_purpose = if options.is_on_demand {
        Purpose::Eager
    } else {
        Purpose::Overview
    };
    let reason: Result<&str, DaemonError> = tokio::select! {
        outcome = connections.accept(home, &mut listener, lock) => {
            outcome.map(|()| "its home was deleted")
        }
        error = web.run() => Err(error.into()),
        () = reloader.run(reload_requests, own_purpose) => Ok("the reloader ended"),
        () = housekeeping::run(&parts, own_purpose) => Ok("housekeeping ended"),
        () = termination => Ok("a signal"),
        () = stop.cancelled() => Ok("asked to"),
        () = until_unneeded(&clients, &parts), if options.is_on_demand => Ok("no clients"),
    };
    match &reason {
        Ok(reason) => tracing::info!(reason, "daemon stopping"),
        Err(error) => tracing::info!(reason = %error, "daemon stopping"),
    }

    if lock.is_held() {
        listener.unlink();
    }
    drain(&parts).await;
    // The connections first, so that no keeper is told to end its processes.
    connections.close().await;
    parts.sessions.around.pool.shut_down().await;
    parts.history.flush().await;
    actors.stop().await;
    blocking(move || spawner.finish()).await;
    reason.map(drop)
}

/// Waits until there has long been no client, and no terminal has state in a server.
async fn until_unneeded(clients: &ActiveCount, parts: &Parts) {
    clients.idle_for(IDLE_EXIT).await;
    while parts.sessions.have_state() {
        clients.idle_for(IDLE_EXIT).await;
    }
}

/// Gives calls in flight time to end, and their replies a moment to leave.
async fn drain(parts: &Parts) {
    let calls = timeout(DRAIN, parts.metrics.calls_in_flight.fewer_than(1));
    let _ = tokio::join!(calls, parts.sessions.around.login_shell.wait_before_exit());
    sleep(Duration::from_millis(10)).await;
}

/// The connections on the socket or pipe.
struct Connections {
    server: Arc<ipc::Server>,
    clients: ActiveCount,
    tasks: TaskTracker,
}

impl Connections {
    /// Serves each new connection in a task. Returns if the daemon's home has been deleted.
    async fn accept(
        &self,
        home: &Home,
        listener: &mut Listener,
        lock: &DaemonLock,
    ) -> Result<(), DaemonError> {
        let endpoint = home.endpoint();
        loop {
            match timeout(HOME_CHECK, listener.accept()).await {
                Ok(Ok((input, output))) => {
                    let present = self.clients.enter();
                    let server = Arc::clone(&self.server);
                    let connection = async move {
                        let _ = server.serve(input, output).await;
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
        self.server.shutdown.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}
