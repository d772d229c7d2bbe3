//! Starts a server: picks the transport and the revision, shakes hands, and lists it.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::Instant;

use super::carrier::{self, Carrier, Host, SpawnError};
use super::package::Resolver;
use super::serving::{Lister, Running};
use crate::base::active::ActiveCount;
use crate::base::home::Home;
use crate::base::{Cause, LaunchDigest, cause, tasks, text};
use crate::config::{Server, TransportKind};
use crate::downstream::connection::Connection;
use crate::downstream::connection::handshake::{self, Handshake, Opening};
use crate::downstream::connection::{Audience, CallError};
use crate::downstream::keeper::protocol::KeptRun;
use crate::downstream::listing::Listing;
use crate::downstream::transport::Output;
use crate::downstream::transport::remote::Endpoint;
use crate::launch::launcher::Resolved;
use crate::launch::{Launch, Target};
use crate::oauth::HttpError;
use crate::platform::Spawner;
use crate::wire::Revision;
use parking_lot::Mutex;

/// How long a start waits for other processes of its server that are being ended.
const ENDING_WAIT: Duration = Duration::from_secs(4);

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum StartError {
    #[error("it asks for a sign-in")]
    NeedsAuth,
    #[error("{0}")]
    Failed(Cause),
}

/// A start that failed, and whether another way of opening could succeed.
struct FailedAttempt {
    error: StartError,
    kind: FailureKind,
}

#[derive(PartialEq)]
enum FailureKind {
    /// The server answered the handshake with an error.
    Rejected,
    /// It died or hung up during the handshake.
    Died,
    Final,
}

impl From<SpawnError> for FailedAttempt {
    fn from(error: SpawnError) -> Self {
        Self {
            error: StartError::Failed(error.cause()),
            kind: FailureKind::Final,
        }
    }
}

impl From<HttpError> for FailedAttempt {
    fn from(error: HttpError) -> Self {
        let error = if matches!(error, HttpError::NeedsAuth) {
            StartError::NeedsAuth
        } else {
            StartError::Failed(error.cause())
        };
        Self {
            error,
            kind: FailureKind::Final,
        }
    }
}

/// What a keeper remembers of a process for the next daemon, which may be of a later release.
#[derive(Serialize, Deserialize)]
pub struct Memo<H = Handshake> {
    launch_digest: LaunchDigest,
    handshake: H,
}

impl Memo {
    /// Reads the memo of a process, if that is still what the server's entry starts.
    pub fn of(kept: &KeptRun, server: &Server) -> Option<Self> {
        let memo = Self::deserialize(&kept.memo).ok()?;
        (memo.launch_digest == server.launch_digest).then_some(memo)
    }
}

pub(super) struct Startup<'a> {
    pub server: &'a Server,
    pub launch: &'a Arc<Launch>,
    pub home: &'a Home,
    pub host: &'a Host,
    pub audience: &'a Arc<Audience>,
    /// Counts the server's processes that are being ended. They may hold its port or its lock.
    pub ending: &'a ActiveCount,
    pub resolution: &'a Mutex<Option<Resolved>>,
}

/// Starts a server, lists it and stops it, with no daemon involved.
pub async fn try_once(
    server: &Server,
    launch: &Launch,
    home: &Home,
    spawner: &Spawner,
) -> Result<Listing, StartError> {
    let startup = Startup {
        server,
        launch: &Arc::new(launch.clone()),
        home,
        host: &Host::Here(spawner.clone()),
        audience: &Audience::new(launch, false),
        ending: &ActiveCount::default(),
        resolution: &Mutex::default(),
    };
    let outcome = startup.start(None).await;
    startup.ending.fewer_than(1).await;
    let (running, listing) = outcome?;
    startup
        .resolver()
        .note_start(running.carrier.connection.process_id)
        .await;
    running.carrier.close().await;
    Ok(listing)
}

impl Startup<'_> {
    /// Goes on with the process that an earlier daemon had started, if the window's shim has one.
    pub async fn take_over(&self) -> Option<Running> {
        let Host::Keeper(keeper) = self.host else {
            return None;
        };
        let kept = keeper.claim(&self.server.name)?;
        let Memo { handshake, .. } = Memo::of(&kept, self.server)?;
        let carrier = Carrier::take_over(&kept, keeper, self.audience)
            .await
            .ok()?;
        let _ = carrier.connection.revision.set(handshake.revision);
        carrier.connection.end_torn_line().await;
        let lister = self.lister(handshake, TransportKind::Stdio, None);
        Some(Running { carrier, lister })
    }

    pub fn resolver(&self) -> Resolver<'_> {
        Resolver {
            server: self.server,
            home: self.home,
            host: self.host,
            resolution: self.resolution,
        }
    }

    fn lister(
        &self,
        handshake: Handshake,
        transport: TransportKind,
        endpoint: Option<Arc<Endpoint>>,
    ) -> Lister {
        Lister {
            handshake,
            transport,
            endpoint,
            launch: Arc::clone(self.launch),
        }
    }

    async fn open_carrier(
        &self,
        transport: TransportKind,
    ) -> Result<(Carrier, Option<Arc<Endpoint>>), FailedAttempt> {
        let name = &self.server.name;
        let remote = match &self.launch.target {
            Target::Remote(remote) => remote.expose(),
            Target::Local(local) => {
                let program =
                    carrier::program_of(name, self.launch, local.expose(), self.home).await?;
                let program = self.resolver().without_launcher(program).await;
                let carrier = Carrier::spawn(name, program, self.host, self.audience).await;
                let not_run = |error| SpawnError::Program(self.launch.program.clone(), error);
                return Ok((carrier.map_err(not_run)?, None));
            }
        };
        let endpoint = Arc::new(Endpoint::new(remote, self.home).await?);
        let (ends, endpoint) = match transport {
            TransportKind::Sse => (Output::sse(endpoint).await?, None),
            _ => (Output::streamable(Arc::clone(&endpoint)), Some(endpoint)),
        };
        Ok((Carrier::remote(name, ends, self.audience), endpoint))
    }

    /// Starts the server and lists it. `remembered` is the revision that it spoke last time.
    pub async fn start(
        &self,
        remembered: Option<Revision>,
    ) -> Result<(Running, Listing), StartError> {
        self.try_each_way(remembered).await.map_err(|error| {
            match (error, self.resolver().blame_new_version()) {
                (StartError::Failed(cause), Some(change)) => StartError::Failed(change.then(cause)),
                (error, _) => error,
            }
        })
    }

    /// Tries the other revision or transport where that may help.
    async fn try_each_way(
        &self,
        remembered: Option<Revision>,
    ) -> Result<(Running, Listing), StartError> {
        let pinned = self.server.entry.protocol;
        let legacy = Opening::Use(pinned.unwrap_or(Revision::LAST_HANDSHAKE));
        let opening = match (pinned, remembered) {
            (None, None | Some(Revision::STATELESS))
                if self.server.transport() != TransportKind::Sse =>
            {
                Opening::Probe
            }
            _ => legacy,
        };
        let transport = self.server.transport();
        let first = match self.attempt(transport, opening).await {
            Ok(started) => return Ok(started),
            Err(failed) => failed,
        };
        let was_remembered = opening == legacy && pinned.is_none() && remembered.is_some();
        let mut others = Vec::new();
        match first.kind {
            FailureKind::Died if opening == Opening::Probe && transport == TransportKind::Stdio => {
                return self
                    .attempt(transport, legacy)
                    .await
                    .map_err(|failed| failed.error);
            }
            FailureKind::Rejected if was_remembered => others.push((transport, Opening::Probe)),
            _ => {}
        }
        if first.kind != FailureKind::Final
            && transport == TransportKind::Http
            && self.server.entry.kind.is_none()
        {
            others.push((TransportKind::Sse, legacy));
        }
        for (transport, opening) in others {
            match self.attempt(transport, opening).await {
                Err(FailedAttempt {
                    error: StartError::Failed(_),
                    ..
                }) => {}
                outcome => return outcome.map_err(|failed| failed.error),
            }
        }
        Err(first.error)
    }

    async fn attempt(
        &self,
        transport: TransportKind,
        opening: Opening,
    ) -> Result<(Running, Listing), FailedAttempt> {
        if transport == TransportKind::Stdio {
            let _ = tokio::time::timeout(ENDING_WAIT, self.ending.fewer_than(1)).await;
        }
        let limit = self.server.timeouts.connect;
        let deadline = Instant::now() + limit;
        let too_slow = |stderr: String| FailedAttempt {
            error: StartError::Failed(cause!(
                "it did not start within {time} (connectMs){stderr}",
                time = text::duration(limit),
                stderr
            )),
            kind: FailureKind::Final,
        };
        let opened = tokio::time::timeout_at(deadline, self.open_carrier(transport)).await;
        let (mut carrier, endpoint) = opened.map_err(|_| too_slow(String::new()))??;
        let connection = Arc::clone(&carrier.connection);
        // Over HTTP every request gets some reply, so silence means a slow server rather than an
        // old one.
        let patience = if transport == TransportKind::Stdio {
            handshake::PROBE_WAIT
        } else {
            limit / 3
        };
        let greet_and_list = async {
            let handshake = handshake::open(&connection, opening, patience).await?;
            let lister = self.lister(handshake, transport, endpoint);
            let listing = lister.list(&connection).await?;
            Ok((lister, listing))
        };
        let watching = async {
            carrier.watch().await;
            std::future::pending().await
        };
        let outcome = tokio::select! {
            outcome = tokio::time::timeout_at(deadline, greet_and_list) => outcome,
            never = watching => never,
        };
        let failed = match outcome {
            Ok(Ok((lister, listing))) => {
                let launch_digest = self.server.launch_digest.clone();
                carrier.remember(|| {
                    json!(Memo {
                        launch_digest,
                        handshake: &lister.handshake
                    })
                });
                return Ok((Running { carrier, lister }, listing));
            }
            Ok(Err(error)) => failed_attempt(error, &connection, transport),
            Err(_elapsed) => too_slow(carrier.last_lines().await),
        };
        let ending = self.ending.enter();
        tasks::spawn("server shutdown", async move {
            carrier.close().await;
            drop(ending);
        });
        Err(failed)
    }
}

fn failed_attempt(
    error: CallError,
    connection: &Connection,
    transport: TransportKind,
) -> FailedAttempt {
    let has_shaken_hands = connection.revision.get().is_some();
    let (reason, kind) = match &error {
        CallError::NeedsAuth => return HttpError::NeedsAuth.into(),
        CallError::Rpc(_) if has_shaken_hands => (
            cause!("tools/list failed: {error}", error),
            FailureKind::Final,
        ),
        CallError::Rpc(_) => (
            cause!("the handshake failed: {error}", error),
            FailureKind::Rejected,
        ),
        CallError::NotSent(_) if transport != TransportKind::Stdio => {
            (error.cause(), FailureKind::Final)
        }
        _ => (
            error.cause(),
            if has_shaken_hands {
                FailureKind::Final
            } else {
                FailureKind::Died
            },
        ),
    };
    FailedAttempt {
        error: StartError::Failed(reason),
        kind,
    }
}
