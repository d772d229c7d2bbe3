//! What a connection runs on and must be released with it: a process or an HTTP client.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::base::home::Home;
use crate::base::tasks::{self, OwnedTask};
use crate::base::{Cause, RunId, blocking, cause, limits};
use crate::downstream::connection::{Audience, CloseReason, Connection};
use crate::downstream::keeper::protocol::KeptRun;
use crate::downstream::keeper::{KeeperHandle, KeptProcess};
use crate::downstream::transport::{Input, Output, Stderr};
use crate::launch::{Launch, Local};
use crate::platform::{self, ProcessTree, Program, Spawner};
use crate::sandbox::{self, SandboxError};

/// Exit and the end of stdout come a moment apart, in either order.
const SETTLE: Duration = Duration::from_millis(300);
/// How long the reaper of a shim that was killed takes to end a process, at the most.
const REAPER_TIME: Duration = Duration::from_millis(3200);

/// Who starts an instance's process.
#[derive(Clone)]
pub enum Host {
    /// This process.
    Here(Spawner),
    /// The shim of the window that it belongs to.
    Keeper(Arc<KeeperHandle>),
}

impl Host {
    /// Runs a program to its end for a server, and returns what it printed.
    pub(super) async fn output_of(&self, server: &str, program: Program) -> io::Result<String> {
        let (mut process, stdout, _stderr) = match self {
            Self::Here(spawner) => {
                let spawner = spawner.clone();
                let (tree, pipes) = blocking(move || spawner.start(&program)).await?;
                (
                    Process::Own(Box::new(tree)),
                    pipes.stdout,
                    Stderr::capture(server.into(), pipes.stderr),
                )
            }
            Self::Keeper(keeper) => {
                let (process, _, stdout, stderr) =
                    keeper.start(RunId::new(), server, program).await?;
                (
                    Process::Kept(process),
                    stdout,
                    Stderr::capture(server.into(), stderr),
                )
            }
        };
        let mut output = String::new();
        stdout
            .take(limits::HELLO_BYTES)
            .read_to_string(&mut output)
            .await?;
        let _ = timeout(SETTLE, process.exited()).await;
        Ok(output)
    }
}

enum Process {
    Own(Box<ProcessTree>),
    Kept(KeptProcess),
}

impl Process {
    async fn exited(&mut self) -> String {
        match self {
            Self::Own(tree) => tree
                .exited()
                .await
                .map_or_else(|it| it.to_string(), |it| it.to_string()),
            Self::Kept(process) => process.exited().await,
        }
    }
}

/// Why a local server's process could not be started.
#[derive(Debug, thiserror::Error)]
#[error("{}", self.cause())]
pub(super) enum SpawnError {
    Program(PathBuf, io::Error),
    Sandbox(#[from] SandboxError),
}

impl SpawnError {
    pub fn cause(&self) -> Cause {
        match self {
            Self::Program(path, error) => {
                cause!("cannot run {path}: {error}", path = path.display(), error)
            }
            Self::Sandbox(error) => {
                cause!("it was not started, because its sandbox cannot be set up")
                    .because(error.cause())
            }
        }
    }
}

/// Says how to start a local server, in its sandbox if it has one.
pub(super) async fn program_of(
    server: &str,
    launch: &Arc<Launch>,
    local: &Local,
    home: &Home,
) -> Result<Program, SpawnError> {
    let Some(grants) = local.sandbox.clone() else {
        let mut env = launch.inherited.expose().clone();
        env.extend(local.env.clone());
        return Ok(Program {
            path: launch.program.clone().into(),
            file_options: Vec::new(),
            args: local.args.iter().map(Into::into).collect(),
            cwd: local.cwd.clone().into(),
            env,
        });
    };
    let (server, launch, local, home) = (
        server.to_owned(),
        Arc::clone(launch),
        local.clone(),
        home.clone(),
    );
    let plan = move || {
        sandbox::program(&sandbox::Sandboxed {
            server: &server,
            launch: &launch,
            local: &local,
            grants: &grants,
            home: &home,
        })
    };
    Ok(blocking(plan).await?)
}

/// Dropping it ends the connection and the process, without waiting.
pub(super) struct Carrier {
    pub connection: Arc<Connection>,
    input_ended: CancellationToken,
    process: Option<(Process, Stderr)>,
    _reader: OwnedTask,
}

impl Carrier {
    pub async fn spawn(
        server: &str,
        program: Program,
        host: &Host,
        audience: &Arc<Audience>,
    ) -> io::Result<Self> {
        let run = RunId::new();
        let local = LocalRun {
            server,
            run,
            earlier_daemons: 0,
            audience,
        };
        match host {
            Host::Here(spawner) => {
                let spawner = spawner.clone();
                let (tree, pipes) = blocking(move || spawner.start(&program)).await?;
                local.carrier(
                    Process::Own(Box::new(tree)),
                    pipes.stdin,
                    pipes.stdout,
                    pipes.stderr,
                )
            }
            Host::Keeper(keeper) => {
                let (process, stdin, stdout, stderr) = keeper.start(run, server, program).await?;
                local.carrier(Process::Kept(process), stdin, stdout, stderr)
            }
        }
    }

    /// Goes on with a process that an earlier daemon had started.
    pub async fn take_over(
        kept: &KeptRun,
        keeper: &Arc<KeeperHandle>,
        audience: &Arc<Audience>,
    ) -> io::Result<Self> {
        let (process, stdin, stdout, stderr) = keeper.take_over(kept.run).await?;
        let local = LocalRun {
            server: &kept.server,
            run: kept.run,
            earlier_daemons: kept.loans,
            audience,
        };
        local.carrier(Process::Kept(process), stdin, stdout, stderr)
    }

    pub fn remote(
        server: &str,
        (output, input): (Output, Input),
        audience: &Arc<Audience>,
    ) -> Self {
        let connection =
            Connection::new(server, RunId::new(), output, Arc::clone(audience), None, 0);
        Self::new(connection, input, None)
    }

    fn new(connection: Arc<Connection>, input: Input, process: Option<(Process, Stderr)>) -> Self {
        let input_ended = CancellationToken::new();
        let ends_input = input_ended.clone().drop_guard();
        let reading = Arc::clone(&connection).read(input);
        let reader = tasks::spawn_owned("server's output", async move {
            reading.await;
            drop(ends_input);
        });
        Self {
            connection,
            input_ended,
            process,
            _reader: reader,
        }
    }

    /// Lets the process outlive this daemon, if a keeper has it.
    pub fn remember(&self, memo: impl FnOnce() -> Value) {
        if let Some((Process::Kept(process), _)) = &self.process {
            process.remember(memo());
        }
    }

    /// Waits for the other side to go, and ends the connection with what is known of the cause.
    pub async fn watch(&mut self) {
        let reason = match &mut self.process {
            None => {
                self.input_ended.cancelled().await;
                cause!("its event stream ended")
            }
            Some((process, stderr)) => {
                self.input_ended.run_until_cancelled(process.exited()).await;
                let _ = timeout(SETTLE, self.input_ended.cancelled()).await;
                match timeout(SETTLE, process.exited()).await {
                    Ok(status) => cause!(
                        "it exited ({status}){stderr}",
                        status,
                        stderr = stderr.last_lines().await
                    ),
                    Err(_) => cause!(
                        "it closed its stdout{stderr}",
                        stderr = stderr.last_lines().await
                    ),
                }
            }
        };
        self.connection.end(CloseReason::Failed(reason));
        self.connection.abort();
    }

    /// Returns the end of a local server's stderr, as a clause to end an error with.
    pub async fn last_lines(&mut self) -> String {
        match &mut self.process {
            Some((_, stderr)) => stderr.last_lines().await,
            None => String::new(),
        }
    }

    /// Closes the server's input, and returns once its process has ended.
    pub async fn close(mut self) {
        self.connection.close().await;
        let Some((process, mut stderr)) = self.process.take() else {
            return;
        };
        match process {
            Process::Own(tree) => tree.end().await,
            Process::Kept(process) => {
                if !process.end().await {
                    let _ = timeout(REAPER_TIME, self.input_ended.cancelled()).await;
                }
            }
        }
        // Its last words belong in the log.
        stderr.last_lines().await;
    }
}

impl Drop for Carrier {
    fn drop(&mut self) {
        self.connection.abort();
    }
}

/// A run of a local server that has its process.
struct LocalRun<'a> {
    server: &'a str,
    run: RunId,
    earlier_daemons: u32,
    audience: &'a Arc<Audience>,
}

impl LocalRun<'_> {
    fn carrier(
        self,
        process: Process,
        stdin: ChildStdin,
        stdout: ChildStdout,
        stderr: impl AsyncRead + Send + Unpin + 'static,
    ) -> io::Result<Carrier> {
        let (output, input) = Output::stdio(self.server, stdin, platform::reader_of(stdout)?);
        let id = match &process {
            Process::Own(tree) => tree.id(),
            Process::Kept(process) => process.pid,
        };
        let audience = Arc::clone(self.audience);
        let connection = Connection::new(
            self.server,
            self.run,
            output,
            audience,
            id,
            self.earlier_daemons,
        );
        let stderr = Stderr::capture(self.server.to_owned(), stderr);
        Ok(Carrier::new(connection, input, Some((process, stderr))))
    }
}
