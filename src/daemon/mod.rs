//! The daemon's life: its lock, its supervision tree, its ways in, and the one way out.

pub mod control;
pub mod logging;

use std::fs::{File, TryLockError};
use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::base::files::{self, AtPath, FileError};
use crate::base::home::Home;
use crate::base::presence::Presence;
use crate::base::supervision::Supervisor;
use crate::base::{VERSION, blocking};
use crate::http::{Web, WebError};
use crate::ipc;
use crate::platform::{self, Listener, Spawner};
use crate::router::Router;

const IDLE_EXIT: Duration = Duration::from_secs(30 * 60);
/// Short of 5 s by the time that it takes to end the servers.
const DRAIN: Duration = Duration::from_millis(4000);
const PREDECESSOR_WAIT: Duration = Duration::from_secs(15);
const HOME_CHECK: Duration = Duration::from_secs(1);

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

struct Daemon {
    router: Arc<Router>,
    web: Arc<Web>,
    stop: CancellationToken,
}

/// Returns when the daemon has stopped. `program` is this binary.
pub fn run(home: &Home, program: &Path, options: &Options) -> Result<(), DaemonError> {
    home.create()?;
    let life = take_lock(home)?;
    platform::raise_descriptor_limit();
    platform::share_heaps();
    let _log = logging::start(home, !options.is_on_demand)?;
    // One thread: a request is a few microseconds of work, less than waking another thread would cost.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(serve(home, Spawner::new(program), options, &life));
    runtime.shutdown_background();
    outcome
}

fn take_lock(home: &Home) -> Result<File, DaemonError> {
    let path = home.run_file("lock");
    let (file, deadline) = (files::lock_file(&path)?, Instant::now() + PREDECESSOR_WAIT);
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(error)) => return Ok(Err(error).at(&path)?),
            // A holder that no longer listens is on its way out.
            Err(TryLockError::WouldBlock)
                if platform::connect(&home.endpoint()).is_err() && Instant::now() < deadline =>
            {
                std::thread::sleep(Duration::from_millis(10));
            }
            Err(TryLockError::WouldBlock) => return Err(DaemonError::AlreadyRunning),
        }
    }
}

/// False once the lock's file has been deleted, since another daemon can then lock a new one.
fn is_holder(home: &Home, life: &File) -> bool {
    let stamp = |metadata: io::Result<std::fs::Metadata>| {
        metadata.and_then(|metadata| metadata.modified()).ok()
    };
    stamp(life.metadata()) == stamp(home.run_file("lock").metadata())
}

async fn serve(
    home: &Home,
    spawner: Spawner,
    options: &Options,
    life: &File,
) -> Result<(), DaemonError> {
    let endpoint = home.endpoint();
    let termination = platform::termination()?;
    let mut listener = Listener::bind(&endpoint).at(&endpoint)?;
    tracing::info!(version = VERSION, pid = std::process::id(), config = %home.config().display(), "daemon started");

    let actors = Supervisor::root().await?;
    let router = Router::start(
        home.clone(),
        spawner.clone(),
        &actors,
        actors.branch().await?,
    )
    .await;
    let (clients, connections, hang_up) = (
        Presence::default(),
        TaskTracker::new(),
        CancellationToken::new(),
    );
    let web = Web::new(Arc::clone(&router), options.http, clients.clone());
    let daemon = Arc::new(Daemon {
        router: Arc::clone(&router),
        web: Arc::clone(&web),
        stop: CancellationToken::new(),
    });

    let accepting = async {
        loop {
            match tokio::time::timeout(HOME_CHECK, listener.accept()).await {
                Ok(Ok(stream)) => {
                    let (visit, served) = (
                        clients.enter(),
                        ipc::serve(stream, Arc::clone(&router), daemon.clone(), hang_up.clone()),
                    );
                    connections.spawn(async move { (served.await, visit) });
                }
                Ok(Err(error)) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(Duration::from_millis(50)).await;
                }
                Err(_) if !is_holder(home, life) => return Ok("its home was deleted"),
                Err(_) if !listener.is_reachable() => {
                    listener = Listener::bind(&endpoint).at(&endpoint)?
                }
                Err(_) => {}
            }
        }
    };
    let reason: Result<_, DaemonError> = tokio::select! {
        reason = accepting => reason,
        error = web.run() => Err(error.into()),
        () = router.run() => Ok("the router ended"),
        () = termination => Ok("a signal"),
        () = daemon.stop.cancelled() => Ok("asked to"),
        () = clients.deserted_for(IDLE_EXIT), if options.is_on_demand => Ok("no clients"),
    };

    tracing::info!(
        reason = reason
            .as_ref()
            .map_or_else(ToString::to_string, ToString::to_string),
        "daemon stopping"
    );
    if is_holder(home, life) {
        listener.unlink();
    }
    router.drain(DRAIN).await;
    hang_up.cancel();
    connections.close();
    tokio::join!(connections.wait(), router.end_servers());
    router.history.flush().await;
    actors.stop().await;
    blocking(move || spawner.finish()).await;
    reason.map(drop)
}
