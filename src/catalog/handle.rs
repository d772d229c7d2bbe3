//! The handle through which the rest of the daemon reads and changes the catalog.

use std::collections::HashSet;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::{oneshot, watch};

use super::actor::{CatalogActor, Message};
use super::builder::{Builder, BuiltInDefinitions};
use super::cache::ListingCache;
use super::group::ToolGroup;
use super::inputs::{Change, Inputs, Stored};
use super::pins::{Pins, ToolChange, server_of};
use super::registration::{Registration, RegistrationError};
use super::snapshot::Snapshot;
use crate::base::home::Home;
use crate::base::supervision::{Mailbox, Supervisor};
use crate::base::{
    Cause, DefinitionDigest, HitRate, ListingKey, ToolId, blocking, cause, limits, offload, tasks,
};
use crate::config::edit::EditError;
use crate::config::{Config, Server, Settings, Wrapped};
use crate::downstream::{Listing, ListingOwner, ListingSink, NotIndexed, Validity};
use crate::stats::{Event, History, HistoryError, Pin, ServerEventKind};
use crate::wire::Revision;

#[derive(Debug, thiserror::Error)]
#[error("{}", self.cause())]
pub enum CatalogError {
    BuildFailed,
    Registration(#[from] RegistrationError),
    History(#[from] HistoryError),
    Edit(#[from] EditError),
}

impl CatalogError {
    pub fn cause(&self) -> Cause {
        match self {
            Self::BuildFailed => cause!(
                "an internal error kept the change from taking effect; see `mcp-router logs`"
            ),
            Self::Registration(error) => Cause::quoting(error),
            Self::History(error) => error.cause(),
            Self::Edit(error) => error.cause(),
        }
    }
}

/// Reads snapshots without waiting. A method that changes something returns once a snapshot with
/// the change is in force.
#[derive(Clone)]
pub struct Catalog {
    mailbox: Mailbox<Message>,
    snapshots: watch::Receiver<Arc<Snapshot>>,
    builder: Arc<Builder>,
    history: History,
}

impl Catalog {
    /// Starts the catalog actor, with no servers.
    pub fn start(
        supervisor: &Supervisor,
        home: &Home,
        history: History,
        built_in: BuiltInDefinitions,
    ) -> Self {
        let builder = Arc::new(Builder {
            cache: ListingCache::new(home),
            pins: Pins::new(history.clone()),
            built_in,
        });
        let config = Arc::new(Config::empty(home.config()));
        let inputs = Inputs {
            config: Arc::clone(&config),
            ..Inputs::default()
        };
        let empty = Snapshot {
            config,
            inputs,
            ..Snapshot::default()
        };
        let (publisher, snapshots) = watch::channel(Arc::new(empty));
        let actor = CatalogActor {
            builder: Arc::clone(&builder),
            snapshots: publisher,
        };
        let mailbox = Mailbox::default();
        supervisor.supervise("catalog", &mailbox, actor);
        Self {
            mailbox,
            snapshots,
            builder,
            history,
        }
    }

    /// Returns the snapshot in force.
    pub fn snapshot(&self) -> Arc<Snapshot> {
        Arc::clone(&self.snapshots.borrow())
    }

    /// Returns the config in force.
    pub fn config(&self) -> Arc<Config> {
        Arc::clone(&self.snapshots.borrow().config)
    }

    /// Returns a receiver that is told of each snapshot from now on.
    pub fn subscribe(&self) -> watch::Receiver<Arc<Snapshot>> {
        let mut snapshots = self.snapshots.clone();
        snapshots.mark_unchanged();
        snapshots
    }

    /// Returns how often the cache on disk had a server's listing.
    pub fn cache_hits(&self) -> &HitRate {
        &self.builder.cache.hits
    }

    async fn change(&self, change: Change) -> Result<Arc<Snapshot>, CatalogError> {
        let (waiter, snapshot) = oneshot::channel();
        self.mailbox.send(Message::Change(change, waiter));
        snapshot.await.map_err(|_| CatalogError::BuildFailed)
    }

    /// Puts `config` in force, and reads again what other daemons of this home may have stored.
    pub async fn reload(&self, config: Config) -> Result<Arc<Snapshot>, CatalogError> {
        let stored = self.read_stored().await.ok();
        self.change(Change::Config {
            config: Arc::new(config),
            stored,
        })
        .await
    }

    /// Adds a server that a window runs from its client's file.
    pub async fn add_wrapped(&self, wrapped: &Wrapped) -> Result<(), CatalogError> {
        let (builder, noted) = (Arc::clone(&self.builder), wrapped.clone());
        tasks::spawn(
            "catalog",
            blocking(move || builder.cache.note_wrapped(&noted)),
        );
        if self
            .snapshot()
            .server(&wrapped.name, Some(wrapped))
            .is_none()
        {
            self.change(Change::Wrapped(vec![wrapped.clone()])).await?;
        }
        Ok(())
    }

    /// Adds the wrapped servers that earlier daemons have seen, so that commands can report on them.
    pub async fn recall_wrapped(&self) {
        let builder = Arc::clone(&self.builder);
        let mut noted = blocking(move || builder.cache.noted_wrapped()).await;
        let snapshot = self.snapshot();
        noted.retain(|it| snapshot.server(&it.name, Some(it)).is_none());
        if !noted.is_empty() {
            let _ = self.change(Change::Wrapped(noted)).await;
        }
    }

    /// Whether the pins and the registered tools are known. They are not while the history has been
    /// unreadable from the start.
    pub fn has_read_history(&self) -> bool {
        self.builder.pins.are_loaded()
    }

    /// Tries again to read the pins and the registered tools, and puts them in force.
    pub async fn read_history(&self) -> Result<(), CatalogError> {
        let stored = self.read_stored().await?;
        self.change(Change::Stored(stored)).await.map(drop)
    }

    async fn read_stored(&self) -> Result<Stored, HistoryError> {
        let this = self.clone();
        let reading = async move {
            let texts = this.history.registrations().await?;
            let most_used = this.history.most_used().await?;
            this.builder.pins.load().await;
            offload::leave_shared_thread().await;
            let parsed = texts
                .iter()
                .filter_map(|text| serde_json::from_str(text).ok());
            Ok(Stored {
                registrations: parsed.collect(),
                most_used,
            })
        };
        offload::movable(reading).await
    }

    /// Notes why the config file cannot be used. The last good config stays in force.
    pub async fn report_config_problem(&self, problem: Cause) {
        // The caller has logged the problem, and can do no more if this fails too.
        let _ = self.change(Change::ConfigProblem(problem)).await;
    }

    /// Puts the listings with these keys in force, as far as the cache on disk has them.
    pub async fn load_listings(&self, mut wanted: Vec<(Arc<Server>, ListingKey)>) {
        let snapshot = self.snapshot();
        wanted.retain(|(server, key)| snapshot.cached(server, key).is_none());
        if wanted.is_empty() {
            return;
        }
        let builder = Arc::clone(&self.builder);
        let load = move |(server, key): (Arc<Server>, ListingKey)| {
            let latest = snapshot.inputs.listings.get(&server.launch_digest);
            let cached = builder.cache.load(&key, latest)?;
            Some((server.launch_digest.clone(), key, cached))
        };
        let found = blocking(move || Vec::from_iter(wanted.into_iter().filter_map(load))).await;
        if !found.is_empty() {
            // Without them, the servers are listed again.
            let _ = self.change(Change::Cached(found)).await;
        }
    }

    /// Forgets the listings that no session is shown.
    pub async fn forget_listings(&self, in_use: HashSet<ListingKey>) {
        let _ = self.change(Change::KeysInUse(in_use)).await;
    }

    /// Deletes old listings from the cache on disk.
    pub async fn prune_cache(&self) {
        let builder = Arc::clone(&self.builder);
        blocking(move || builder.cache.prune()).await;
    }

    /// Stores a tool that was described by hand, and offers it.
    pub async fn register(&self, registration: Registration) -> Result<(), CatalogError> {
        registration.check()?;
        check_against(&self.snapshot(), &registration)?;
        let definition = serde_json::json!(registration).to_string();
        self.history
            .register(registration.id.clone(), definition)
            .await?;
        self.change(Change::Registration(registration)).await?;
        Ok(())
    }

    /// Describes each tool whose definition differs from its pin.
    pub async fn changes(&self) -> Result<Vec<ToolChange>, HistoryError> {
        offload::leave_shared_thread().await;
        let unapproved = self.snapshot().unapproved().cloned().collect();
        self.builder.pins.describe(unapproved).await
    }

    /// Pins the definitions that have these digests, and says how many there were.
    ///
    /// A definition that changed again after the user saw it has another digest, and so stays
    /// unapproved.
    pub async fn approve(&self, digests: &[DefinitionDigest]) -> Result<usize, CatalogError> {
        offload::leave_shared_thread().await;
        let snapshot = self.snapshot();
        let digests: HashSet<_> = digests.iter().collect();
        let chosen = snapshot
            .unapproved()
            .filter(|pin| digests.contains(&pin.digest));
        let pins: Vec<_> = chosen.cloned().collect();
        let count = pins.len();
        self.builder.pins.approve(pins).await?;
        self.change(Change::Pins).await?;
        Ok(count)
    }

    /// Applies rules and pins to all tools of a listing that is not the catalog's.
    pub fn review(&self, server: &Server, settings: &Settings, listing: &Listing) -> ToolGroup {
        ToolGroup::of_server(
            server,
            settings,
            listing,
            &listing.tools,
            &self.builder.pins,
        )
    }

    async fn add_listing(
        self,
        server: Arc<Server>,
        owner: ListingOwner,
        listing: Arc<Listing>,
        validity: Validity,
    ) -> Result<Arc<Listing>, NotIndexed> {
        let builder = Arc::clone(&self.builder);
        let launch_digest = server.launch_digest.clone();
        let key = (validity == Validity::ForTheKey).then(|| owner.key.clone());
        let of_key = key.clone();
        let store = move || match &of_key {
            Some(key) => builder.cache.store(&[&launch_digest, key], listing),
            None => builder.cache.store(&[&launch_digest], listing),
        };
        let ours = blocking(store).await;
        let before = self.snapshot();
        let change = Change::Listing {
            launch_digest: server.launch_digest.clone(),
            instance: owner.downgrade(),
            listing: ours.clone(),
            key,
        };
        let after = self.change(change).await.map_err(|_| NotIndexed)?;
        self.record_changed_tools(&server.name, &before, &after)
            .await;

        let in_force = after
            .inputs
            .listings_of_instances(&server)
            .iter()
            .map(|it| &it.cached);
        let equal = in_force.into_iter().find(|it| it.digest == ours.digest);
        Ok(Arc::clone(&equal.unwrap_or(&ours).listing))
    }

    /// Adds an event to the history for each definition that has just come to need approval.
    async fn record_changed_tools(&self, server: &str, before: &Snapshot, after: &Snapshot) {
        let of_server = |pin: &&Pin| server_of(pin) == server;
        let reported = before.unapproved().filter(of_server);
        let reported: HashSet<_> = reported.map(|pin| &pin.digest).collect();
        let is_new = |pin: &&Pin| of_server(pin) && !reported.contains(&pin.digest);
        let changed = Vec::from_iter(after.unapproved().filter(is_new).cloned());
        if changed.is_empty() {
            return;
        }
        for change in self
            .builder
            .pins
            .describe(changed)
            .await
            .unwrap_or_default()
        {
            let detail = Cause::quoting(format!("{}\n{}", change.tool_id, change.diff));
            self.history
                .record(Event::server(server, ServerEventKind::ToolChanged, detail));
        }
    }
}

/// Refuses a registration that would take over a server's tool, or go past the limit.
fn check_against(
    snapshot: &Snapshot,
    registration: &Registration,
) -> Result<(), RegistrationError> {
    if let Some((server, name)) = ToolId::split(&registration.id) {
        let is_a_servers_id = snapshot
            .group(server)
            .is_some_and(|group| group.find(name).is_some());
        let describes_that_tool =
            registration.server.as_deref().unwrap_or(server) == server && registration.name == name;
        if is_a_servers_id && !describes_that_tool {
            return Err(RegistrationError::Taken);
        }
    }
    let all = snapshot.inputs.registrations.iter();
    if all.filter(|other| other.id != registration.id).count() >= limits::REGISTERED_TOOLS {
        return Err(RegistrationError::TooMany);
    }
    Ok(())
}

impl ListingSink for Catalog {
    fn listed(
        &self,
        server: Arc<Server>,
        owner: ListingOwner,
        listing: Arc<Listing>,
        validity: Validity,
    ) -> BoxFuture<'static, Result<Arc<Listing>, NotIndexed>> {
        self.clone()
            .add_listing(server, owner, listing, validity)
            .boxed()
    }

    fn cached(&self, server: &Server, key: &ListingKey) -> Option<Arc<Listing>> {
        Some(Arc::clone(&self.snapshot().cached(server, key)?.listing))
    }

    fn last_revision(&self, server: &Server) -> Option<Revision> {
        let snapshot = self.snapshot();
        let cached = snapshot.inputs.listings.get(&server.launch_digest)?;
        Some(cached.listing.revision)
    }
}
