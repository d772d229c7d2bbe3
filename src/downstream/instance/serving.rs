//! Looks after a server that runs: keeps its listing fresh, and watches its health.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use serde_json::{Value, json};

use super::carrier::Carrier;
use super::fetch;
use super::masking::Masker;
use crate::base::{Json, cause};
use crate::config::{Server, TransportKind};
use crate::downstream::connection::handshake::Handshake;
use crate::downstream::connection::{CallError, CloseReason, Connection, health};
use crate::downstream::listing::{Listing, ListingOwner, ListingSink, NotIndexed, Validity};
use crate::downstream::transport::remote::Endpoint;
use crate::launch::Launch;

/// The shortest time to live that a running server is listed again after.
const MIN_TTL: Duration = Duration::from_secs(1);
/// Servers announce changes in bursts, and some without end.
const RELIST_PAUSE: Duration = Duration::from_millis(250);

/// A server that has shaken hands.
pub(super) struct Running {
    pub carrier: Carrier,
    pub lister: Lister,
}

/// What it takes to list a server that has shaken hands.
pub(super) struct Lister {
    pub handshake: Handshake,
    pub transport: TransportKind,
    pub endpoint: Option<Arc<Endpoint>>,
    pub launch: Arc<Launch>,
}

impl Lister {
    pub async fn list(&self, connection: &Connection) -> Result<Listing, CallError> {
        let is_stateless = self.handshake.revision.is_stateless();
        let endpoint = self.endpoint.as_ref().filter(|_| is_stateless);
        let check =
            |tool: &mut Value| endpoint.map_or(Ok(()), |it| it.learn_mirrored_parameters(tool));
        fetch::fetch(
            connection,
            &self.handshake,
            self.transport,
            Masker(&self.launch),
            &check,
        )
        .await
    }
}

/// Where an instance's listings go.
pub(super) struct Publisher<'a> {
    pub server: &'a Arc<Server>,
    pub owner: &'a ListingOwner,
    pub sink: &'a dyn ListingSink,
}

impl Publisher<'_> {
    /// Makes a listing the connection's and then the catalog's.
    pub async fn publish(
        &self,
        connection: &Connection,
        listing: Arc<Listing>,
    ) -> Result<(), NotIndexed> {
        let validity =
            if connection.was_called.load(Ordering::Relaxed) && connection.can_keep_state() {
                Validity::ForTheInstance
            } else {
                Validity::ForTheKey
            };
        // Calls are checked against the connection's listing, so it must never be the older one.
        connection.listing.store(Some(Arc::clone(&listing)));
        let listed = self.sink.listed(
            Arc::clone(self.server),
            self.owner.clone(),
            listing,
            validity,
        );
        connection.listing.store(Some(listed.await?));
        Ok(())
    }
}

/// Waits until the server says that its lists have changed, or their time to live is over.
async fn until_outdated(connection: &Connection) {
    let changed = connection.lists_changed();
    let ttl_ms = connection.listing.load_full().and_then(|it| it.ttl_ms);
    match ttl_ms {
        Some(ttl_ms) => {
            let _ = tokio::time::timeout(Duration::from_millis(ttl_ms).max(MIN_TTL), changed).await;
        }
        None => changed.await,
    }
}

impl Running {
    /// Looks after the server until its connection ends.
    pub async fn serve(&mut self, publisher: &Publisher<'_>) -> CloseReason {
        let connection = Arc::clone(&self.carrier.connection);
        let (server, lister) = (publisher.server, &self.lister);
        let relisting = async {
            loop {
                until_outdated(&connection).await;
                let listing =
                    tokio::time::timeout(server.timeouts.connect, lister.list(&connection));
                let is_renewed = match listing.await {
                    Ok(Ok(listing)) => publisher.publish(&connection, listing.into()).await.is_ok(),
                    Ok(Err(_)) | Err(_) => false,
                };
                if !is_renewed {
                    let server = &server.name;
                    tracing::warn!(
                        server,
                        "cannot list the server again; keeping its last listing"
                    );
                }
                tokio::time::sleep(RELIST_PAUSE).await;
            }
        };
        let subscribing = async {
            let kinds = ["tools", "prompts", "resources"].into_iter();
            let kinds =
                kinds.filter(|kind| lister.handshake.capabilities[kind]["listChanged"] == true);
            let filter =
                Json::from_iter(kinds.map(|kind| (format!("{kind}ListChanged"), json!(true))));
            if connection.is_stateless() && !filter.is_empty() {
                connection.listen(filter.into()).await;
            }
            connection.announce_roots().await;
        };
        tokio::select! {
            () = connection.ended() => {}
            () = self.carrier.watch() => {}
            () = health::until_hung(&connection, server.timeouts.connect) => {
                connection.end(CloseReason::Failed(cause!("it stopped answering")))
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
