//! Inputs to a snapshot, reusing every shelf that nothing has changed for. Blocks.

use std::sync::Arc;

use indexmap::IndexMap;
use parking_lot::Mutex;

use super::cache::ListingCache;
use super::pins::Pins;
use super::shelf::{Recipe, Shelf};
use super::{BuiltIn, Inputs, Registration, Snapshot};
use crate::config::{BUILT_IN, Server};
use crate::search::Index;

pub(super) struct Builder {
    pub cache: ListingCache,
    pub pins: Pins,
    pub built_in: BuiltIn,
}

impl Builder {
    pub fn build(&self, shared: &Mutex<Inputs>, previous: &Snapshot) -> Snapshot {
        let mut inputs = shared.lock().clone();
        let config = Arc::clone(&inputs.config);
        let runnable = || {
            config
                .servers
                .values()
                .filter(|server| server.is_runnable())
        };
        for server in runnable().filter(|server| previous.shelf_of(server).is_none()) {
            if !inputs.listings.contains_key(&server.launch_digest)
                && let Some(cached) = self.cache.load(&server.launch_digest)
            {
                inputs
                    .listings
                    .insert(server.launch_digest.clone(), cached.clone());
                shared
                    .lock()
                    .listings
                    .entry(server.launch_digest.clone())
                    .or_insert(cached);
            }
        }
        let shelf = |name: &str, recipe: Recipe, make: &dyn Fn() -> Shelf| {
            let unchanged = previous
                .shelves
                .iter()
                .find(|shelf| shelf.name == name && shelf.recipe == recipe);
            unchanged
                .cloned()
                .unwrap_or_else(|| Arc::new(Shelf { recipe, ..make() }))
        };

        let server_shelf = |server: &Arc<Server>| {
            let known = inputs.listings.get(&server.launch_digest);
            let recipe = Recipe::Server {
                launch_digest: server.launch_digest.clone(),
                entry: Box::new(server.entry.clone()),
                listing_digest: known.map(|known| known.digest.clone()),
                on_change: config.settings.trust.on_change,
                pins_version: self.pins.version(),
            };
            shelf(&server.name, recipe, &|| match known {
                Some(known) => Shelf {
                    listing: Some(Arc::clone(&known.listing)),
                    ..Shelf::of_server(server, &config.settings, &known.listing.tools, &self.pins)
                },
                None => Shelf {
                    name: server.name.clone(),
                    ..Shelf::default()
                },
            })
        };
        let mut shelves: Vec<_> = runnable().map(server_shelf).collect();
        let mut by_name: std::collections::HashMap<_, _> = shelves
            .iter()
            .enumerate()
            .map(|(at, it)| (it.name.clone(), at))
            .collect();

        let mut registered = IndexMap::<&str, Vec<Registration>>::new();
        for registration in inputs.registrations.iter() {
            let server = registration.server.as_deref().unwrap_or_default();
            // A registration must not advertise what the rules hide.
            let is_hidden = config.servers.get(server).is_some_and(|entry| {
                let found = by_name
                    .get(server)
                    .and_then(|&at| shelves[at].find(&registration.name));
                !entry.is_runnable()
                    || found.map_or_else(
                        || entry.rule_against(&registration.name, false).is_some(),
                        |it| it.is_err(),
                    )
            });
            registered
                .entry(server)
                .or_default()
                .extend((!is_hidden).then(|| registration.clone()));
        }
        for (server, all) in registered {
            shelves.push(shelf(server, Recipe::Registered(all.clone()), &|| {
                Shelf::of_registrations(server, &all)
            }));
        }
        let own = (self.built_in)(&config.settings);
        by_name.insert(BUILT_IN.to_owned(), shelves.len());
        shelves.push(shelf(BUILT_IN, Recipe::BuiltIn(own.clone()), &|| {
            Shelf::of_built_in(&own)
        }));

        let is_unchanged = shelves.len() == previous.shelves.len()
            && shelves
                .iter()
                .zip(&previous.shelves)
                .all(|(a, b)| Arc::ptr_eq(a, b));
        let index = || {
            Arc::new(Index::new(
                shelves
                    .iter()
                    .map(|shelf| Arc::clone(&shelf.segment))
                    .collect(),
            ))
        };
        Snapshot {
            version: inputs.version,
            index: if is_unchanged {
                Arc::clone(&previous.index)
            } else {
                index()
            },
            listed_at: inputs
                .listings
                .into_iter()
                .map(|(digest, known)| (digest, known.at))
                .collect(),
            config_problem: inputs.config_problem,
            most_used: inputs.most_used,
            config: Arc::clone(&config),
            shelves,
            by_name,
        }
    }
}
