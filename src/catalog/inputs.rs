//! What a snapshot is built from, and the changes that can be made to it.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Weak};

use super::cache::CachedListing;
use super::registration::Registration;
use crate::base::{Cause, LaunchDigest, ListingKey};
use crate::config::{Config, Server, Wrapped};

#[derive(Clone, Default)]
pub(super) struct Inputs {
    pub config: Arc<Config>,
    pub config_problem: Option<Cause>,
    /// The servers in clients' own files that have run lately, the latest first.
    pub wrapped: Vec<Arc<Server>>,
    /// The latest of each server, by launch digest.
    pub listings: HashMap<LaunchDigest, CachedListing>,
    /// What windows are shown before their instance has run, by launch digest and by key.
    pub by_key: HashMap<LaunchDigest, HashMap<ListingKey, CachedListing>>,
    /// The latest of each instance, by the launch digest of its server.
    pub instance_listings: HashMap<LaunchDigest, Vec<InstanceListing>>,
    pub registrations: Arc<Vec<Registration>>,
    pub most_used: Arc<[String]>,
}

#[derive(Clone)]
pub(super) struct InstanceListing {
    pub instance: Weak<()>,
    pub cached: CachedListing,
}

/// What the history holds for the catalog. Other daemons of the home may have added to it.
pub(super) struct Stored {
    pub registrations: Vec<Registration>,
    pub most_used: Vec<String>,
}

pub(super) enum Change {
    /// A config is put in force. `stored` is `None` if the history could not be read.
    Config {
        config: Arc<Config>,
        stored: Option<Stored>,
    },
    /// The config file cannot be used, and the last good one stays in force.
    ConfigProblem(Cause),
    /// Windows have run these servers.
    Wrapped(Vec<Wrapped>),
    /// A server has been listed.
    Listing {
        launch_digest: LaunchDigest,
        instance: Weak<()>,
        listing: CachedListing,
        /// The key, if the listing holds for every new process that has it.
        key: Option<ListingKey>,
    },
    /// Listings have been read from the cache on disk.
    Cached(Vec<(LaunchDigest, ListingKey, CachedListing)>),
    /// Only the listings with these keys are still shown to a session.
    KeysInUse(HashSet<ListingKey>),
    /// The history has been read, after it could not be at first.
    Stored(Stored),
    Registration(Registration),
    /// Pins have changed, so the same definitions may get other verdicts.
    Pins,
}

impl Inputs {
    /// Drops the listings of instances that are gone.
    pub fn forget_ended_instances(&mut self) {
        self.instance_listings.retain(|launch_digest, all| {
            all.retain(|it| it.instance.strong_count() > 0);
            !all.is_empty() && self.listings.contains_key(launch_digest)
        });
    }

    /// Returns the listings of a server's instances.
    pub fn listings_of_instances(&self, server: &Server) -> &[InstanceListing] {
        let all = self.instance_listings.get(&server.launch_digest);
        all.map_or(&[], Vec::as_slice)
    }

    /// Returns every listing of a server, the latest first.
    pub fn all_listings(
        &self,
        launch_digest: &LaunchDigest,
    ) -> impl Iterator<Item = &CachedListing> + use<'_> {
        let by_key = self
            .by_key
            .get(launch_digest)
            .into_iter()
            .flat_map(HashMap::values);
        let of_instances = self
            .instance_listings
            .get(launch_digest)
            .into_iter()
            .flatten();
        self.listings
            .get(launch_digest)
            .into_iter()
            .chain(by_key)
            .chain(of_instances.map(|it| &it.cached))
    }

    /// Lets equal listings share one allocation, so that they compare by pointer.
    fn deduplicated(&self, launch_digest: &LaunchDigest, mut new: CachedListing) -> CachedListing {
        if let Some(equal) = self
            .all_listings(launch_digest)
            .find(|it| it.digest == new.digest)
        {
            new.listing = Arc::clone(&equal.listing);
        }
        new
    }

    /// Makes a change.
    pub fn apply(&mut self, change: Change) {
        match change {
            Change::Config { config, stored } => {
                let wrapped = self.wrapped.iter().filter_map(|it| it.wrapped.as_ref());
                self.wrapped = wrapped.map(|it| Arc::new(config.wrap(it))).collect();
                let digests = config
                    .servers
                    .values()
                    .chain(&self.wrapped)
                    .map(|server| &server.launch_digest);
                let digests = HashSet::<_>::from_iter(digests);
                self.listings.retain(|digest, _| digests.contains(digest));
                self.by_key.retain(|digest, _| digests.contains(digest));
                self.config = config;
                self.config_problem = None;
                if let Some(stored) = stored {
                    self.apply(Change::Stored(stored));
                }
            }
            Change::Wrapped(all) => {
                for wrapped in all {
                    if !self
                        .wrapped
                        .iter()
                        .any(|it| it.wrapped.as_ref() == Some(&wrapped))
                    {
                        self.wrapped.insert(0, Arc::new(self.config.wrap(&wrapped)));
                    }
                }
            }
            Change::Stored(stored) => {
                self.registrations = Arc::new(stored.registrations);
                self.most_used = stored.most_used.into();
            }
            Change::ConfigProblem(problem) => self.config_problem = Some(problem),
            Change::Listing {
                launch_digest,
                instance,
                listing,
                key,
            } => {
                let listing = self.deduplicated(&launch_digest, listing);
                if let Some(key) = key {
                    self.by_key
                        .entry(launch_digest.clone())
                        .or_default()
                        .insert(key, listing.clone());
                }
                let of_instances = self
                    .instance_listings
                    .entry(launch_digest.clone())
                    .or_default();
                of_instances.retain(|it| !it.instance.ptr_eq(&instance));
                let cached = listing.clone();
                of_instances.push(InstanceListing { instance, cached });
                self.listings.insert(launch_digest, listing);
            }
            Change::Cached(all) => {
                for (launch_digest, key, listing) in all {
                    let listing = self.deduplicated(&launch_digest, listing);
                    self.by_key
                        .entry(launch_digest)
                        .or_default()
                        .entry(key)
                        .or_insert(listing);
                }
            }
            Change::KeysInUse(keys) => {
                for listings in self.by_key.values_mut() {
                    listings.retain(|key, _| keys.contains(key));
                }
            }
            Change::Registration(registration) => {
                let all = Arc::make_mut(&mut self.registrations);
                all.retain(|other| other.id != registration.id);
                all.push(registration);
            }
            Change::Pins => {}
        }
    }
}
