//! Builds a snapshot from the inputs, reusing each tool group whose source has not changed.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::Value;

use super::cache::{CachedListing, ListingCache};
use super::group::{Source, ToolGroup};
use super::inputs::Inputs;
use super::pins::Pins;
use super::registration::Registration;
use super::snapshot::Snapshot;
use crate::config::{BUILT_IN, Config, Server, Settings};
use crate::search::Index;

/// Gives the definitions of the tools of the server `router`.
pub type BuiltInDefinitions = fn(&Settings) -> Vec<Value>;

pub(super) struct Builder {
    pub cache: ListingCache,
    pub pins: Pins,
    pub built_in: BuiltInDefinitions,
}

impl Builder {
    /// Builds the snapshot that follows `previous`. Blocks.
    pub fn build(&self, mut inputs: Inputs, previous: &Snapshot) -> Snapshot {
        let config = Arc::clone(&inputs.config);
        inputs.forget_ended_instances();
        let mut groups = Vec::new();
        let mut by_name = HashMap::new();
        let mut by_launch = HashMap::new();
        let wrapped = inputs.wrapped.clone();
        for server in config
            .servers
            .values()
            .chain(&wrapped)
            .filter(|server| server.is_runnable())
        {
            if previous.groups_of(&server.launch_digest).is_empty() {
                self.load_cached_listing(server, &mut inputs);
            }
            let first = groups.len();
            let latest = inputs.listings.get(&server.launch_digest);
            groups.push(self.server_group(server, latest, &config.settings, previous));
            for cached in inputs.all_listings(&server.launch_digest) {
                let has_group = |it: &Arc<ToolGroup>| it.listing_digest() == Some(&cached.digest);
                if !groups[first..].iter().any(has_group) {
                    groups.push(self.server_group(
                        server,
                        Some(cached),
                        &config.settings,
                        previous,
                    ));
                }
            }
            by_name.entry(server.name.clone()).or_insert(first);
            by_launch.insert(server.launch_digest.clone(), first..groups.len());
        }

        let mut registered = IndexMap::<&str, Vec<Registration>>::new();
        for registration in inputs.registrations.iter() {
            let server = registration.server.as_deref().unwrap_or_default();
            let group = by_name.get(server).map(|at| &*groups[*at]);
            let of_server = registered.entry(server).or_default();
            if !is_hidden(registration, &config, group) {
                of_server.push(registration.clone());
            }
        }
        for (server, all) in registered {
            let source = Source::Registered(all.clone());
            let make = || ToolGroup::of_registrations(server, &all);
            groups.push(reuse_or_make(previous, server, source, make));
        }

        let own = (self.built_in)(&config.settings);
        let source = Source::BuiltIn(own.clone());
        by_name.insert(BUILT_IN.to_owned(), groups.len());
        groups.push(reuse_or_make(previous, BUILT_IN, source, || {
            ToolGroup::of_built_in(&own)
        }));

        Snapshot {
            index: index_of(&groups, previous),
            config,
            groups,
            by_name,
            by_launch,
            inputs,
        }
    }

    fn load_cached_listing(&self, server: &Server, inputs: &mut Inputs) {
        if !inputs.listings.contains_key(&server.launch_digest)
            && let Some(cached) = self.cache.load(&server.launch_digest, None)
        {
            inputs.listings.insert(server.launch_digest.clone(), cached);
        }
    }

    fn server_group(
        &self,
        server: &Server,
        cached: Option<&CachedListing>,
        settings: &Settings,
        previous: &Snapshot,
    ) -> Arc<ToolGroup> {
        if let Some(cached) = cached {
            cached.listing.summary();
        }
        let source = Source::Server {
            launch_digest: server.launch_digest.clone(),
            entry: Box::new(server.entry.clone()),
            listing_digest: cached.map(|cached| cached.digest.clone()),
            on_change: settings.trust.on_change,
            pins_version: self.pins.version(),
        };
        reuse_or_make(previous, &server.name, source, || match cached {
            Some(cached) => ToolGroup {
                listing: Some(Arc::clone(&cached.listing)),
                ..ToolGroup::of_server(
                    server,
                    settings,
                    &cached.listing,
                    &cached.listing.tools,
                    &self.pins,
                )
            },
            None => ToolGroup {
                name: server.name.clone(),
                ..ToolGroup::default()
            },
        })
    }
}

fn reuse_or_make(
    previous: &Snapshot,
    name: &str,
    source: Source,
    make: impl FnOnce() -> ToolGroup,
) -> Arc<ToolGroup> {
    let is_same = |group: &&Arc<ToolGroup>| group.name == name && group.source == source;
    let candidates = match &source {
        Source::Server { launch_digest, .. } => previous.groups_of(launch_digest),
        _ => &previous.groups,
    };
    match candidates.iter().find(is_same) {
        Some(unchanged) => Arc::clone(unchanged),
        None => Arc::new(ToolGroup { source, ..make() }),
    }
}

/// Whether a registration would advertise a tool that its server's rules hide.
fn is_hidden(registration: &Registration, config: &Config, group: Option<&ToolGroup>) -> bool {
    let name = registration.server.as_deref().unwrap_or_default();
    let Some(server) = config.servers.get(name) else {
        return false;
    };
    if !server.is_runnable() {
        return true;
    }
    match group.and_then(|group| group.find(&registration.name)) {
        Some(listed) => listed.is_err(),
        None => server.rule_against(&registration.name, false).is_some(),
    }
}

fn index_of(groups: &[Arc<ToolGroup>], previous: &Snapshot) -> Arc<Index> {
    let is_unchanged = groups.len() == previous.groups.len()
        && groups
            .iter()
            .zip(&previous.groups)
            .all(|(new, old)| Arc::ptr_eq(new, old));
    if is_unchanged {
        return Arc::clone(&previous.index);
    }
    let segments = groups.iter().map(|group| Arc::clone(&group.segment));
    Arc::new(Index::new(segments.collect()))
}
