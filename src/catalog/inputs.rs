//! What a snapshot is built from, and the changes that can be made to it.

use std::collections::HashMap;
use std::sync::Arc;

use super::cache::CachedListing;
use super::registration::Registration;
use crate::config::Config;

#[derive(Clone, Default)]
pub(super) struct Inputs {
    pub config: Arc<Config>,
    pub config_problem: Option<String>,
    /// By launch digest.
    pub listings: HashMap<String, CachedListing>,
    pub registrations: Arc<Vec<Registration>>,
    pub most_used: Arc<[String]>,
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
    ConfigProblem(String),
    /// A server has been listed.
    Listing {
        launch_digest: String,
        listing: CachedListing,
    },
    Registration(Registration),
    /// Pins have changed, so the same definitions may get other verdicts.
    Pins,
}

impl Inputs {
    pub fn apply(&mut self, change: Change) {
        match change {
            Change::Config { config, stored } => {
                self.listings.retain(|digest, _| {
                    config
                        .servers
                        .values()
                        .any(|server| server.launch_digest == *digest)
                });
                self.config = config;
                self.config_problem = None;
                if let Some(stored) = stored {
                    self.registrations = Arc::new(stored.registrations);
                    self.most_used = stored.most_used.into();
                }
            }
            Change::ConfigProblem(problem) => self.config_problem = Some(problem),
            Change::Listing {
                launch_digest,
                mut listing,
            } => {
                // Equal listings share one allocation, so that they compare by pointer.
                if let Some(earlier) = self.listings.get(&launch_digest)
                    && earlier.digest == listing.digest
                {
                    listing.listing = Arc::clone(&earlier.listing);
                }
                self.listings.insert(launch_digest, listing);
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
