//! The config and the tools at one moment. A request that reads one never sees half a reload.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::cache::CachedListing;
use super::group::ToolGroup;
use super::inputs::Inputs;
use super::tool::Tool;
use crate::base::{Cause, LaunchDigest, ListingKey};
use crate::config::{Config, Server, Wrapped};
use crate::downstream::ListingOwner;
use crate::search::{Index, Place};
use crate::stats::Pin;

#[derive(Default)]
pub struct Snapshot {
    pub config: Arc<Config>,
    /// Runnable servers, then registered tools by server, then the router's own. The index has a
    /// segment for each, in the same order.
    pub groups: Vec<Arc<ToolGroup>>,
    pub index: Arc<Index>,
    /// The position in `groups` of each server's latest listing, and of the router's own tools.
    pub(super) by_name: HashMap<String, usize>,
    /// A server has a group for its latest listing, and then one for each other listing that a
    /// session may be shown.
    pub(super) by_launch: HashMap<LaunchDigest, Range<usize>>,
    pub(super) inputs: Inputs,
}

impl Snapshot {
    /// Returns why the config file is not the config in force, if it is not.
    pub fn config_problem(&self) -> Option<&Cause> {
        self.inputs.config_problem.as_ref()
    }

    /// Returns the ids of the most used tools, as of the last reload.
    pub fn most_used(&self) -> &[String] {
        &self.inputs.most_used
    }

    /// Returns the tools of a runnable server as it was last listed, or the router's own.
    pub fn group(&self, server: &str) -> Option<&Arc<ToolGroup>> {
        self.groups.get(*self.by_name.get(server)?)
    }

    /// Returns a server's groups, with that of its latest listing first.
    pub fn groups_of(&self, server: &LaunchDigest) -> &[Arc<ToolGroup>] {
        self.by_launch
            .get(server)
            .map_or(&[], |range| &self.groups[range.clone()])
    }

    /// Returns the servers in clients' own files that have run lately, the latest first.
    pub fn wrapped_servers(&self) -> &[Arc<Server>] {
        &self.inputs.wrapped
    }

    /// Finds the server of the config with this name, or else the one for a client's entry.
    pub fn server(&self, name: &str, wrapped: Option<&Wrapped>) -> Option<&Arc<Server>> {
        match wrapped {
            None => self.config.servers.get(name),
            Some(_) => self
                .inputs
                .wrapped
                .iter()
                .find(|it| it.name == name && it.wrapped.as_ref() == wrapped),
        }
    }

    pub(super) fn cached(&self, server: &Server, key: &ListingKey) -> Option<&CachedListing> {
        self.inputs.by_key.get(&server.launch_digest)?.get(key)
    }

    /// Returns the tools that one instance has listed, or else a process that had this key.
    pub fn group_of(
        &self,
        server: &Server,
        instance: Option<&ListingOwner>,
        key: Option<&ListingKey>,
    ) -> Option<&Arc<ToolGroup>> {
        let all = self.inputs.listings_of_instances(server);
        let own = instance.and_then(|owner| all.iter().find(|it| owner.is(&it.instance)));
        let listing = own
            .map(|it| &it.cached)
            .or_else(|| self.cached(server, key?))?;
        let mut groups = self.groups_of(&server.launch_digest).iter();
        groups.find(|group| group.listing_digest() == Some(&listing.digest))
    }

    /// Returns the tool at a place in the index.
    pub fn tool_at(&self, place: Place) -> &Arc<Tool> {
        &self.groups[place.segment].tools[place.position]
    }

    /// Returns for how much longer the listing with this key is fresh, or with no key the server's
    /// latest. `None` if there is no such listing.
    pub fn fresh_for(&self, server: &Server, key: Option<&ListingKey>) -> Option<Duration> {
        let cached = match key {
            Some(key) => self.cached(server, key),
            None => self.inputs.listings.get(&server.launch_digest),
        };
        cached.map(CachedListing::fresh_for)
    }

    /// Returns every definition that differs from its pin.
    pub(super) fn unapproved(&self) -> impl Iterator<Item = &Pin> {
        let mut seen = HashSet::new();
        let all = self.groups.iter().flat_map(|group| &group.unapproved);
        all.filter(move |pin| seen.insert(&pin.digest))
    }
}
