//! Connects to a server: picks the transport and the revision, lists it, and keeps it listed.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::carrier::Carrier;
use crate::base::home::Home;
use crate::base::{Json, tasks, text};
use crate::config::{Server, TransportKind};
use crate::downstream::connection::handshake::{self, Handshake, Opening};
use crate::downstream::connection::{CallError, CloseReason, Connection, health};
use crate::downstream::listing::{Listing, ListingOwner, ListingSink, Masker, NotIndexed, fetch};
use crate::downstream::transport::remote::{Endpoint, HttpError, SseTransport};
use crate::launch::{Launch, Target};
use crate::platform::Spawner;
use crate::wire::Revision;

/// The shortest time to live that a running server is listed again after.
const MIN_TTL: Duration = Duration::from_secs(1);
/// Servers announce changes in bursts, and some without end.
const RELIST_PAUSE: Duration = Duration::from_millis(250);

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum StartError {
    #[error("it asks for a sign-in")]
    NeedsAuth,
    #[error("{0}")]
    Failed(String),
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

impl From<HttpError> for FailedAttempt {
    fn from(error: HttpError) -> Self {
        let error = if matches!(error, HttpError::NeedsAuth) {
            StartError::NeedsAuth
        } else {
            StartError::Failed(error.to_string())
        };
        Self {
            error,
            kind: FailureKind::Final,
        }
    }
}

pub struct Startup<'a> {
    pub server: &'a Server,
    pub launch: &'a Launch,
    pub home: &'a Home,
    pub spawner: &'a Spawner,
}

/// A server that has shaken hands and been listed.
pub struct Running {
    pub carrier: Carrier,
    handshake: Handshake,
    endpoint: Option<Arc<Endpoint>>,
    launch: Launch,
}

/// Starts a server, lists it and stops it, with no daemon involved.
pub async fn try_once(
    server: &Server,
    launch: &Launch,
    home: &Home,
    spawner: &Spawner,
) -> Result<Listing, StartError> {
    let (running, listing) = Startup {
        server,
        launch,
        home,
        spawner,
    }
    .start(None)
    .await?;
    running.carrier.close().await;
    Ok(listing)
}

impl Startup<'_> {
    /// Starts the server and lists it, trying the other revision or transport where that may help.
    ///
    /// `remembered` is the revision that the server spoke last time.
    pub async fn start(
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
        let limit = self.server.timeouts.connect;
        let deadline = Instant::now() + limit;
        let too_slow = |stderr: String| FailedAttempt {
            error: StartError::Failed(format!(
                "it did not start within {} (connectMs){stderr}",
                text::duration(limit)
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
            let listing = list(
                &connection,
                &handshake,
                transport,
                self.launch,
                endpoint.as_deref(),
            )
            .await?;
            Ok((handshake, listing))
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
            Ok(Ok((handshake, listing))) => {
                return Ok((
                    Running {
                        carrier,
                        handshake,
                        endpoint,
                        launch: self.launch.clone(),
                    },
                    listing,
                ));
            }
            Ok(Err(error)) => failed_attempt(error, connection.revision.get().is_some(), transport),
            Err(_elapsed) => too_slow(carrier.last_lines().await),
        };
        tasks::spawn("server shutdown", carrier.close());
        Err(failed)
    }

    async fn open_carrier(
        &self,
        transport: TransportKind,
    ) -> Result<(Carrier, Option<Arc<Endpoint>>), FailedAttempt> {
        let name = &self.server.name;

        let remote = match &self.launch.target {
            Target::Remote(remote) => remote.expose(),
            Target::Local(local) => {
                let carrier =
                    Carrier::spawn(name, self.launch, local.expose(), self.home, self.spawner)
                        .await
                        .map_err(|error| FailedAttempt {
                            error: StartError::Failed(error.to_string()),
                            kind: FailureKind::Final,
                        })?;
                return Ok((carrier, None));
            }
        };
        let endpoint = Arc::new(Endpoint::new(remote, self.home).await?);
        Ok(match transport {
            TransportKind::Sse => (
                Carrier::sse(name, self.launch, SseTransport::open(endpoint).await?),
                None,
            ),
            _ => (
                Carrier::streamable(name, self.launch, Arc::clone(&endpoint)),
                Some(endpoint),
            ),
        })
    }
}

fn failed_attempt(
    error: CallError,
    has_shaken_hands: bool,
    transport: TransportKind,
) -> FailedAttempt {
    let (reason, kind) = match &error {
        CallError::NeedsAuth => return HttpError::NeedsAuth.into(),
        CallError::Rpc(_) if has_shaken_hands => {
            (format!("tools/list failed: {error}"), FailureKind::Final)
        }
        CallError::Rpc(_) => (
            format!("the handshake failed: {error}"),
            FailureKind::Rejected,
        ),
        CallError::NotSent(_) if transport != TransportKind::Stdio => {
            (error.to_string(), FailureKind::Final)
        }
        _ => (
            error.to_string(),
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

async fn list(
    connection: &Connection,
    handshake: &Handshake,
    transport: TransportKind,
    launch: &Launch,
    endpoint: Option<&Endpoint>,
) -> Result<Listing, CallError> {
    let endpoint = endpoint.filter(|_| handshake.revision.is_stateless());
    let check = |tool: &mut Value| {
        endpoint.map_or(Ok(()), |endpoint| endpoint.learn_mirrored_parameters(tool))
    };
    fetch::fetch(connection, handshake, transport, Masker(launch), &check).await
}

/// Waits until the server says that its lists have changed, or their time to live is over.
async fn until_outdated(connection: &Connection) {
    let changed = connection.inbox.lists_changed.notified();
    match connection.listing().and_then(|listing| listing.ttl_ms) {
        Some(ttl_ms) => {
            let ttl = Duration::from_millis(ttl_ms).max(MIN_TTL);
            let _ = tokio::time::timeout(ttl, changed).await;
        }
        None => changed.await,
    }
}

/// Makes a listing the connection's and then the catalog's.
pub async fn publish(
    connection: &Connection,
    server: &Arc<Server>,
    owner: &ListingOwner,
    listing: Listing,
    sink: &dyn ListingSink,
) -> Result<(), NotIndexed> {
    // Calls are checked against the connection's listing, so it must never be the older one.
    let listing = Arc::new(listing);
    connection.listing.store(Some(Arc::clone(&listing)));
    let in_force = sink
        .listed(Arc::clone(server), owner.clone(), listing)
        .await?;
    connection.listing.store(Some(in_force));
    Ok(())
}

impl Running {
    /// Keeps the listing fresh and watches the server's health, until the connection ends.
    pub async fn serve(
        &mut self,
        server: &Arc<Server>,
        owner: &ListingOwner,
        sink: &dyn ListingSink,
    ) -> CloseReason {
        let connection = Arc::clone(&self.carrier.connection);
        let handshake = &self.handshake;
        let transport = self.carrier.transport;
        let endpoint = self.endpoint.as_deref();
        let relisting = async {
            loop {
                until_outdated(&connection).await;
                let listing = list(&connection, handshake, transport, &self.launch, endpoint);
                let is_renewed = match tokio::time::timeout(server.timeouts.connect, listing).await
                {
                    Ok(Ok(listing)) => publish(&connection, server, owner, listing, sink)
                        .await
                        .is_ok(),
                    Ok(Err(_)) | Err(_) => false,
                };
                if !is_renewed {
                    tracing::warn!(
                        server = server.name,
                        "cannot list the server again; keeping its last listing"
                    );
                }
                tokio::time::sleep(RELIST_PAUSE).await;
            }
        };
        let subscribing = async {
            let kinds = ["tools", "prompts", "resources"]
                .into_iter()
                .filter(|kind| handshake.capabilities[kind]["listChanged"] == true);
            let filter: Json = kinds
                .map(|kind| (format!("{kind}ListChanged"), json!(true)))
                .collect();
            if connection.is_stateless() && !filter.is_empty() {
                connection.listen(filter.into()).await;
            }
            std::future::pending::<()>().await;
        };
        tokio::select! {
            () = connection.ended() => {}
            () = self.carrier.watch() => {}
            () = health::until_hung(&connection, server.timeouts.connect) => {
                connection.end(CloseReason::Failed("it stopped answering".into()))
            }
            () = relisting => {}
            () = subscribing => {}
        }
        connection
            .close_reason
            .get()
            .cloned()
            .unwrap_or(CloseReason::Closed)
    }
}
