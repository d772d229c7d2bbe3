//! The config and the tools as they were at one moment. A request that reads one never sees half a reload.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::shelf::Recipe;
use super::{Shelf, Tool};
use crate::config::{Config, Server};
use crate::search::{Index, Place};

const FRESH_FOR: Duration = Duration::from_secs(24 * 3600);

#[derive(Default)]
pub struct Snapshot {
    pub version: u64,
    pub config: Arc<Config>,
    /// Why the file is not the config in force.
    pub config_problem: Option<String>,
    /// Runnable servers, then registered tools by server, then the router's own. The index has a segment for each.
    pub shelves: Vec<Arc<Shelf>>,
    pub index: Arc<Index>,
    /// Ids, as of the last reload.
    pub most_used: Arc<[String]>,
    pub(super) by_name: HashMap<String, usize>,
    pub(super) listed_at: HashMap<String, SystemTime>,
}

impl Snapshot {
    pub fn shelf(&self, server: &str) -> Option<&Arc<Shelf>> {
        self.shelves.get(*self.by_name.get(server)?)
    }

    /// The shelf of this very launch, and not merely of this name.
    pub(super) fn shelf_of(&self, server: &Server) -> Option<&Arc<Shelf>> {
        let is_of = |recipe: &Recipe| match recipe {
            Recipe::Server { launch_digest, .. } => *launch_digest == server.launch_digest,
            _ => false,
        };
        self.shelf(&server.name)
            .filter(|shelf| is_of(&shelf.recipe))
    }

    pub fn tool_at(&self, place: Place) -> &Arc<Tool> {
        &self.shelves[place.segment].tools[place.position]
    }

    pub fn is_listed(&self, server: &Server) -> bool {
        self.listed_at.contains_key(&server.launch_digest)
    }

    pub fn is_freshly_listed(&self, server: &Server) -> bool {
        self.listed_at
            .get(&server.launch_digest)
            .is_some_and(|at| !at.elapsed().is_ok_and(|age| age > FRESH_FOR))
    }
}
