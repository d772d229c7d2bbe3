//! The config and the tools at one moment. A request that reads one never sees half a reload.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::group::{Source, ToolGroup};
use super::inputs::Inputs;
use super::tool::Tool;
use crate::config::{Config, Server};
use crate::downstream::ListingOwner;
use crate::search::{Index, Place};
use crate::stats::Pin;

/// An older listing is still used, but its server is started to list it again.
const FRESH_FOR: Duration = Duration::from_secs(24 * 3600);

#[derive(Default)]
pub struct Snapshot {
    pub config: Arc<Config>,
    /// Runnable servers, then registered tools by server, then the router's own. The index has a
    /// segment for each, in the same order.
    pub groups: Vec<Arc<ToolGroup>>,
    pub index: Arc<Index>,
    /// Positions in `groups` of the servers and of the router's own tools. A server has a group for
    /// its latest listing, and then one for each other listing that an instance of it has.
    pub(super) by_name: HashMap<String, Range<usize>>,
    pub(super) inputs: Inputs,
}

impl Snapshot {
    /// Returns why the config file is not the config in force, if it is not.
    pub fn config_problem(&self) -> Option<&str> {
        self.inputs.config_problem.as_deref()
    }

    /// Returns the ids of the most used tools, as of the last reload.
    pub fn most_used(&self) -> &[String] {
        &self.inputs.most_used
    }

    /// Returns the tools of a runnable server as it was last listed, or the router's own.
    pub fn group(&self, server: &str) -> Option<&Arc<ToolGroup>> {
        self.groups.get(self.by_name.get(server)?.start)
    }

    /// Whether a server's instances differ in what they list.
    pub fn has_several_groups(&self, server: &str) -> bool {
        self.by_name.get(server).is_some_and(|all| all.len() > 1)
    }

    /// Returns the tools that one instance has listed, or else another with the same credentials.
    pub fn group_of(&self, server: &str, owner: &ListingOwner) -> Option<&Arc<ToolGroup>> {
        let all = self
            .inputs
            .listings_of_instances(self.config.servers.get(server)?);
        let own = all.iter().find(|it| owner.is(&it.instance));
        let alike = || {
            all.iter()
                .rfind(|it| it.cached.credentials == Some(owner.credentials))
        };
        let listing = &own.or_else(alike)?.cached.listing;
        let groups = &self.groups[self.by_name.get(server)?.clone()];
        groups.iter().find(|group| group.is_made_from(listing))
    }

    /// Returns the credentials that a server was last listed with, if this daemon listed it.
    pub fn latest_credentials(&self, server: &Server) -> Option<u64> {
        self.inputs.listings.get(&server.launch_digest)?.credentials
    }

    /// Returns the tool at a place in the index.
    pub fn tool_at(&self, place: Place) -> &Arc<Tool> {
        &self.groups[place.segment].tools[place.position]
    }

    /// Whether the server's tools are known, from a run or from the cache.
    pub fn is_listed(&self, server: &Server) -> bool {
        self.inputs.listings.contains_key(&server.launch_digest)
    }

    /// Whether the server has been listed within the last day, and within its own time to live.
    pub fn is_freshly_listed(&self, server: &Server) -> bool {
        let cached = self.inputs.listings.get(&server.launch_digest);
        cached.is_some_and(|cached| {
            let ttl = cached
                .listing
                .ttl_ms
                .map_or(FRESH_FOR, Duration::from_millis);
            // Version 0.1.0 kept no server info, and masked ordinary values.
            cached.listing.server_info.is_some()
                && cached.at.elapsed().unwrap_or_default() <= ttl.min(FRESH_FOR)
        })
    }

    /// Whether it has a group for this very launch, and not merely for this name.
    pub(super) fn has_launch(&self, server: &Server) -> bool {
        match self.group(&server.name).map(|group| &group.source) {
            Some(Source::Server { launch_digest, .. }) => *launch_digest == server.launch_digest,
            _ => false,
        }
    }

    /// Returns every definition that differs from its pin.
    pub(super) fn unapproved(&self) -> impl Iterator<Item = &Pin> {
        let mut seen = HashSet::new();
        let all = self.groups.iter().flat_map(|group| &group.unapproved);
        all.filter(move |pin| seen.insert(&pin.digest))
    }
}
