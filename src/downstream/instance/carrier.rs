//! What a connection runs on and must be released with it: rmcp's session, and a process or an
//! HTTP client.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use rmcp::RoleClient;
use rmcp::service::{RunningService, serve_directly};
use rmcp::transport::Transport;
use tokio_util::sync::CancellationToken;

use crate::base::blocking;
use crate::base::home::Home;
use crate::config::TransportKind;
use crate::downstream::connection::{Client, CloseReason, Connection, Inbox};
use crate::downstream::transport::remote::{Endpoint, SseTransport, StreamableTransport};
use crate::downstream::transport::{Bounded, Stderr, StdioTransport};
use crate::launch::{Launch, Local};
use crate::platform::{self, Pipes, ProcessTree, Spawner};
use crate::sandbox::{self, SandboxError};

/// Exit and the end of stdout come a moment apart, in either order.
const SETTLE: Duration = Duration::from_millis(300);

pub struct Carrier {
    pub connection: Arc<Connection>,
    pub transport: TransportKind,
    session: RunningService<RoleClient, Client>,
    input_ended: CancellationToken,
    process: Option<(ProcessTree, Stderr)>,
}

/// Why a local server's process could not be started.
#[derive(Debug, thiserror::Error)]
pub enum SpawnError {
    #[error("cannot run {}: {}", .0.display(), .1)]
    Program(PathBuf, io::Error),
    #[error("it was not started, because its sandbox cannot be set up: {0}")]
    Sandbox(#[from] SandboxError),
}

/// Starts a local server's process, in its sandbox if it has one. Blocks.
fn start_process(
    server: &str,
    launch: &Launch,
    local: &Local,
    home: &Home,
    spawner: &Spawner,
) -> Result<(ProcessTree, Pipes), SpawnError> {
    if let Some(grants) = &local.sandbox {
        let request = sandbox::Sandboxed {
            server,
            launch,
            local,
            grants,
            home,
        };
        return Ok(sandbox::spawn(&request, spawner)?);
    }
    let mut command = tokio::process::Command::new(&launch.program);
    command
        .args(&local.args)
        .current_dir(&local.cwd)
        .env_clear()
        .envs(launch.inherited.expose())
        .envs(&local.env);
    spawner
        .spawn(command)
        .map_err(|error| SpawnError::Program(launch.program.clone(), error))
}

impl Carrier {
    pub async fn spawn(
        server: &str,
        launch: &Launch,
        local: &Local,
        home: &Home,
        spawner: &Spawner,
    ) -> Result<Self, SpawnError> {
        let start = {
            let server = server.to_owned();
            let launch = launch.clone();
            let local = local.clone();
            let home = home.clone();
            let spawner = spawner.clone();
            move || start_process(&server, &launch, &local, &home, &spawner)
        };
        let (tree, pipes) = blocking(start).await?;
        let output = platform::reader_of(pipes.stdout)
            .map_err(|error| SpawnError::Program(launch.program.clone(), error))?;
        let transport = StdioTransport::new(server, output, pipes.stdin);
        let process = Some((tree, Stderr::capture(server.to_owned(), pipes.stderr)));
        Ok(Self::over(
            server,
            launch,
            TransportKind::Stdio,
            transport.ended(),
            transport,
            process,
        ))
    }

    pub fn streamable(server: &str, launch: &Launch, endpoint: Arc<Endpoint>) -> Self {
        Self::over(
            server,
            launch,
            TransportKind::Http,
            CancellationToken::new(),
            StreamableTransport::new(endpoint),
            None,
        )
    }

    pub fn sse(server: &str, launch: &Launch, transport: SseTransport) -> Self {
        Self::over(
            server,
            launch,
            TransportKind::Sse,
            transport.ended(),
            transport,
            None,
        )
    }

    fn over(
        server: &str,
        launch: &Launch,
        kind: TransportKind,
        input_ended: CancellationToken,
        transport: impl Transport<RoleClient> + 'static,
        process: Option<(ProcessTree, Stderr)>,
    ) -> Self {
        let inbox = Inbox::new(launch);
        // The handshake is ours: rmcp's waits 10 s on a silent probe, and refuses a sloppy reply.
        let transport = Bounded::new(server, transport, Arc::clone(&inbox));
        let session = serve_directly(Client(Arc::clone(&inbox)), transport, None);
        let connection = Connection::new(
            server,
            session.peer().clone(),
            inbox,
            process.as_ref().and_then(|(tree, _)| tree.id()),
        );
        Self {
            connection,
            transport: kind,
            session,
            input_ended,
            process,
        }
    }

    /// Waits for the other side to go, and ends the connection with what is known of the cause.
    pub async fn watch(&mut self) {
        let reason = match &mut self.process {
            None => {
                self.input_ended.cancelled().await;
                "its event stream ended".to_owned()
            }
            Some((tree, stderr)) => {
                self.input_ended.run_until_cancelled(tree.exited()).await;
                let _ = tokio::time::timeout(SETTLE, self.input_ended.cancelled()).await;
                match tokio::time::timeout(SETTLE, tree.exited()).await {
                    Ok(Ok(status)) => format!("it exited ({status}){}", stderr.last_lines().await),
                    _ => format!("it closed its stdout{}", stderr.last_lines().await),
                }
            }
        };
        self.connection.end(CloseReason::Failed(reason));
        self.session.cancellation_token().cancel();
    }

    /// Returns the end of a local server's stderr, as a clause to end an error with.
    pub async fn last_lines(&mut self) -> String {
        match &mut self.process {
            Some((_, stderr)) => stderr.last_lines().await,
            None => String::new(),
        }
    }

    pub async fn close(self) {
        self.connection.end(CloseReason::Closed);
        let hang_up = async {
            let _ = self.session.cancel().await;
        };
        match self.process {
            Some((tree, _stderr)) => tree.end(hang_up).await,
            None => hang_up.await,
        }
    }
}
