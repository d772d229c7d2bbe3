//! The handle through which the rest of the daemon reads and changes the catalog.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::{oneshot, watch};

use super::actor::{CatalogActor, Message};
use super::builder::{Builder, BuiltInDefinitions};
use super::cache::ListingCache;
use super::group::{ToolGroup, Withheld};
use super::inputs::{Change, Inputs, Stored};
use super::pins::{Pins, ToolChange};
use super::registration::{Registration, RegistrationError};
use super::snapshot::Snapshot;
use super::tool::{Tool, name_in};
use crate::base::home::Home;
use crate::base::supervision::{Mailbox, Supervisor};
use crate::base::{HitRate, ToolId, blocking, limits};
use crate::config::{Config, Server, Settings};
use crate::downstream::{Listing, ListingSink, NotIndexed};
use crate::stats::{Event, History, HistoryError, ServerEventKind};
use crate::wire::Revision;

#[derive(Debug, thiserror::Error)]
pub enum CatalogError {
    #[error("an internal error kept the change from taking effect; see `mcp-router logs`")]
    BuildFailed,
    #[error(transparent)]
    Registration(#[from] RegistrationError),
    #[error(transparent)]
    History(#[from] HistoryError),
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
        self.builder.pins.load().await;
        let stored = self.read_stored().await.ok();
        self.change(Change::Config {
            config: Arc::new(config),
            stored,
        })
        .await
    }

    async fn read_stored(&self) -> Result<Stored, HistoryError> {
        let texts = self.history.registrations().await?;
        let registrations = texts
            .iter()
            .filter_map(|text| serde_json::from_str(text).ok());
        Ok(Stored {
            registrations: registrations.collect(),
            most_used: self.history.most_used().await?,
        })
    }

    /// Notes why the config file cannot be used. The last good config stays in force.
    pub async fn report_config_problem(&self, problem: String) {
        // The caller has logged the problem, and can do no more if this fails too.
        let _ = self.change(Change::ConfigProblem(problem)).await;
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
        let unapproved = self.snapshot().unapproved().cloned().collect();
        self.builder.pins.describe(unapproved).await
    }

    /// Pins the definitions that have these digests, and says how many there were.
    ///
    /// A definition that changed again after the user saw it has another digest, and so stays
    /// unapproved.
    pub async fn approve(&self, digests: &[String]) -> Result<usize, CatalogError> {
        let snapshot = self.snapshot();
        let chosen = snapshot
            .unapproved()
            .filter(|pin| digests.contains(&pin.digest));
        let pins: Vec<_> = chosen.cloned().collect();
        let count = pins.len();
        self.builder.pins.approve(pins).await?;
        self.change(Change::Pins).await?;
        Ok(count)
    }

    /// Applies rules and pins to one tool of a listing that is not the catalog's.
    ///
    /// Two instances of a server can list different tools, and the catalog has only the latest.
    pub fn review(
        &self,
        server: &Server,
        settings: &Settings,
        listing: &Listing,
        name: &str,
    ) -> Option<Result<Arc<Tool>, Withheld>> {
        let definition = listing
            .tools
            .iter()
            .find(|definition| name_in(definition).is_some_and(|other| other == name))?;
        let definitions = std::slice::from_ref(definition);
        let group =
            ToolGroup::of_server(server, settings, listing, definitions, &self.builder.pins);
        group.find_for_app(name).map(|found| found.cloned())
    }

    /// Applies rules and pins to all tools of a listing that is not the catalog's.
    pub fn review_all(&self, server: &Server, settings: &Settings, listing: &Listing) -> ToolGroup {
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
        listing: Arc<Listing>,
    ) -> Result<Arc<Listing>, NotIndexed> {
        let builder = Arc::clone(&self.builder);
        let launch_digest = server.launch_digest.clone();
        let ours = blocking(move || builder.cache.store(&launch_digest, listing)).await;

        let before = self.snapshot();
        let change = Change::Listing {
            launch_digest: server.launch_digest.clone(),
            listing: ours.clone(),
        };
        let after = self.change(change).await.map_err(|_| NotIndexed)?;
        self.record_changed_tools(&server.name, &before, &after)
            .await;

        let in_force = after.inputs.listings.get(&server.launch_digest);
        let equal = in_force.filter(|in_force| in_force.digest == ours.digest);
        Ok(Arc::clone(&equal.unwrap_or(&ours).listing))
    }

    /// Adds an event to the history for each definition that has just come to need approval.
    async fn record_changed_tools(&self, server: &str, before: &Snapshot, after: &Snapshot) {
        let unapproved = |snapshot: &Snapshot| match snapshot.group(server) {
            Some(group) => group.unapproved.clone(),
            None => Vec::new(),
        };
        let reported = unapproved(before);
        let mut changed = unapproved(after);
        changed.retain(|pin| reported.iter().all(|earlier| earlier.digest != pin.digest));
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
            let detail = format!("{}\n{}", change.tool_id, change.diff);
            self.history
                .record(Event::server(server, ServerEventKind::ToolChanged, &detail));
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
        listing: Arc<Listing>,
    ) -> BoxFuture<'static, Result<Arc<Listing>, NotIndexed>> {
        self.clone().add_listing(server, listing).boxed()
    }

    fn last_revision(&self, server: &Server) -> Option<Revision> {
        let snapshot = self.snapshot();
        let cached = snapshot.inputs.listings.get(&server.launch_digest)?;
        Some(cached.listing.revision)
    }
}
