//! What is on offer: the config and every server's tools, published together as immutable snapshots.
//!
//! The handle changes the inputs and waits for a snapshot that has them. The actor runs one build at a time, so a burst
//! of changes costs two builds; it keeps nothing of its own, so a restart loses nothing.

mod building;
mod cache;
mod pins;
mod registration;
mod shelf;
mod snapshot;
mod tool;

use std::collections::HashMap;
use std::sync::Arc;

use building::Builder;
use cache::{Known, ListingCache};
use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use pins::Pins;
pub use pins::ToolChange;
use ractor::{Actor, ActorProcessingErr, ActorRef};
pub use registration::{Registration, RegistrationError};
use serde_json::Value;
pub use shelf::{Shelf, Withheld};
pub use snapshot::Snapshot;
use tokio::sync::watch;
pub use tool::{Tool, name_in};

use crate::base::home::Home;
use crate::base::supervision::{Mailbox, Supervisor};
use crate::base::{HitRate, blocking, limits};
use crate::config::{Config, Server, Settings};
use crate::downstream::{Listing, ListingSink};
use crate::stats::{Event, History, HistoryError, recall};
use crate::wire::Revision;

/// The definitions of the router's own tools.
pub type BuiltIn = fn(&Settings) -> Vec<Value>;

#[derive(Clone, Default)]
struct Inputs {
    version: u64,
    config: Arc<Config>,
    config_problem: Option<String>,
    /// By launch digest.
    listings: HashMap<String, Known>,
    registrations: Arc<Vec<Registration>>,
    most_used: Arc<[String]>,
}

#[derive(Clone)]
pub struct Catalog(Arc<Shared>);

struct Shared {
    inputs: Mutex<Inputs>,
    snapshots: watch::Sender<Arc<Snapshot>>,
    mailbox: Mailbox<Order>,
    builder: Builder,
    history: History,
}

impl Catalog {
    pub fn start(
        supervisor: &Supervisor,
        home: &Home,
        history: History,
        built_in: BuiltIn,
    ) -> Self {
        let builder = Builder {
            cache: ListingCache::new(home),
            pins: Pins::new(history.clone()),
            built_in,
        };
        let inputs = Mutex::new(Inputs {
            config: Arc::new(Config::empty(home.config())),
            ..Inputs::default()
        });
        let catalog = Self(Arc::new(Shared {
            inputs,
            snapshots: watch::Sender::default(),
            mailbox: Mailbox::default(),
            builder,
            history,
        }));
        supervisor.supervise("catalog", &catalog.0.mailbox, CatalogActor(catalog.clone()));
        catalog
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        Arc::clone(&self.0.snapshots.borrow())
    }

    pub fn subscribe(&self) -> watch::Receiver<Arc<Snapshot>> {
        self.0.snapshots.subscribe()
    }

    pub fn cache_hits(&self) -> &HitRate {
        &self.0.builder.cache.hits
    }

    /// Returns once a snapshot with the change is in force.
    async fn change(&self, change: impl FnOnce(&mut Inputs)) {
        let version = {
            let mut inputs = self.0.inputs.lock();
            change(&mut inputs);
            inputs.version += 1;
            inputs.version
        };
        self.0.mailbox.send(Order::Build);
        let _ = self
            .subscribe()
            .wait_for(|snapshot| snapshot.version >= version)
            .await;
    }

    /// Puts `config` in force, and reads again what other daemons of this home may have stored.
    pub async fn reload(&self, config: Config) {
        self.0.builder.pins.load().await;
        let stored = self
            .0
            .history
            .with(|database| {
                Ok((
                    recall::registrations(database)?,
                    recall::most_used(database)?,
                ))
            })
            .await;
        self.change(|inputs| {
            inputs.listings.retain(|digest, _| {
                config
                    .servers
                    .values()
                    .any(|server| server.launch_digest == *digest)
            });
            (inputs.config, inputs.config_problem) = (Arc::new(config), None);
            if let Ok((registrations, most_used)) = stored {
                inputs.registrations = Arc::new(
                    registrations
                        .iter()
                        .filter_map(|text| serde_json::from_str(text).ok())
                        .collect(),
                );
                inputs.most_used = most_used.into();
            }
        })
        .await;
    }

    /// The last good config stays in force.
    pub async fn report_config_problem(&self, problem: String) {
        self.change(|inputs| inputs.config_problem = Some(problem))
            .await;
    }

    pub async fn register(&self, registration: Registration) -> Result<(), RegistrationError> {
        registration.check()?;
        // Under a tool's own id, a registration can only describe that tool.
        if let Some((server, name)) = registration.id.split_once("::")
            && self
                .snapshot()
                .shelf(server)
                .is_some_and(|shelf| shelf.find(name).is_some())
            && (
                registration.server.as_deref().unwrap_or(server),
                &*registration.name,
            ) != (server, name)
        {
            return Err(RegistrationError::Taken);
        }
        let others = self
            .0
            .inputs
            .lock()
            .registrations
            .iter()
            .filter(|other| other.id != registration.id)
            .count();
        if others >= limits::REGISTERED_TOOLS {
            return Err(RegistrationError::TooMany);
        }
        let (id, text) = (
            registration.id.clone(),
            serde_json::json!(registration).to_string(),
        );
        self.0
            .history
            .with(move |database| recall::register(database, &id, &text))
            .await?;
        self.change(|inputs| {
            let all = Arc::make_mut(&mut inputs.registrations);
            all.retain(|other| other.id != registration.id);
            all.push(registration);
        })
        .await;
        Ok(())
    }

    /// The tools whose definitions differ from their pins.
    pub async fn changes(&self) -> Result<Vec<ToolChange>, HistoryError> {
        let snapshot = self.snapshot();
        self.0
            .builder
            .pins
            .describe(
                snapshot
                    .shelves
                    .iter()
                    .flat_map(|shelf| shelf.unapproved.iter().cloned())
                    .collect(),
            )
            .await
    }

    /// Pins the definitions with these digests, so that one that changed again since it was shown stays unapproved.
    pub async fn approve(&self, digests: &[String]) -> Result<usize, HistoryError> {
        let snapshot = self.snapshot();
        let unapproved = snapshot.shelves.iter().flat_map(|shelf| &shelf.unapproved);
        let pins: Vec<_> = unapproved
            .filter(|pin| digests.contains(&pin.digest))
            .cloned()
            .collect();
        let count = pins.len();
        self.0.builder.pins.approve(pins).await?;
        self.change(|_| {}).await;
        Ok(count)
    }

    /// A tool as one instance lists it, where another instance's listing is in the catalog.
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
            .find(|definition| tool::name_in(definition).is_some_and(|other| other == name))?;
        let shelf = Shelf::of_server(
            server,
            settings,
            std::slice::from_ref(definition),
            &self.0.builder.pins,
        );
        shelf.find(name).map(|found| found.cloned())
    }

    async fn take_listing(self, server: Arc<Server>, listing: Arc<Listing>) -> Arc<Listing> {
        let (this, digest) = (self.clone(), server.launch_digest.clone());
        let mut known = blocking(move || this.0.builder.cache.store(&digest, listing)).await;
        let before = self.snapshot();
        self.change(|inputs| {
            if let Some(same) = inputs
                .listings
                .get(&server.launch_digest)
                .filter(|earlier| earlier.digest == known.digest)
            {
                known.listing = Arc::clone(&same.listing);
            }
            inputs
                .listings
                .insert(server.launch_digest.clone(), known.clone());
        })
        .await;

        let unapproved = |snapshot: &Snapshot| {
            snapshot
                .shelf(&server.name)
                .map(|shelf| shelf.unapproved.clone())
                .unwrap_or_default()
        };
        let (reported, mut news) = (unapproved(&before), unapproved(&self.snapshot()));
        news.retain(|pin| reported.iter().all(|earlier| earlier.digest != pin.digest));
        if !news.is_empty() {
            for change in self.0.builder.pins.describe(news).await.unwrap_or_default() {
                self.0.history.record(Event::server(
                    &server.name,
                    "tool_changed",
                    &format!("{}\n{}", change.tool_id, change.diff),
                ));
            }
        }
        known.listing
    }
}

impl ListingSink for Catalog {
    fn listed(
        &self,
        server: Arc<Server>,
        listing: Arc<Listing>,
    ) -> BoxFuture<'static, Arc<Listing>> {
        self.clone().take_listing(server, listing).boxed()
    }

    fn last_revision(&self, server: &Server) -> Option<Revision> {
        self.0
            .inputs
            .lock()
            .listings
            .get(&server.launch_digest)
            .map(|known| known.listing.revision)
    }
}

enum Order {
    Build,
    Built(Result<Snapshot, tokio::task::JoinError>),
}

#[derive(Clone)]
struct CatalogActor(Catalog);

impl Actor for CatalogActor {
    type Msg = Order;
    /// Whether a build is running.
    type State = bool;
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<Order>, (): ()) -> Result<bool, ActorProcessingErr> {
        myself.cast(Order::Build)?;
        Ok(false)
    }

    async fn handle(
        &self,
        myself: ActorRef<Order>,
        order: Order,
        is_building: &mut bool,
    ) -> Result<(), ActorProcessingErr> {
        let shared = Arc::clone(&self.0.0);
        if let Order::Built(snapshot) = order {
            *is_building = false;
            shared.snapshots.send_replace(Arc::new(snapshot?));
        }
        let previous = self.0.snapshot();
        if !*is_building && shared.inputs.lock().version > previous.version {
            *is_building = true;
            let build = tokio::task::spawn_blocking(move || {
                shared.builder.build(&shared.inputs, &previous)
            });
            tokio::spawn(async move { myself.cast(Order::Built(build.await)).is_ok() });
        }
        Ok(())
    }
}
