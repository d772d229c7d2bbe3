//! The router's config while a plan changes its copies of clients' servers.

use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::{Value, json};

use crate::base::Json;
use crate::clients::error::EditorError;
use crate::config::dialect::LAUNCH_KEYS;
use crate::config::edit::Draft;
use crate::config::{Config, Server, child_place};

/// The keys of a copy that mean nothing for a wrapped server, besides those of its launch.
const KEYS_OF_A_COPY: [&str; 7] = [
    "fromClients",
    "inheritEnv",
    "prefix",
    "scope",
    "start",
    "tags",
    "workspaces",
];

/// A draft, with its servers kept up to date one at a time.
pub struct Copies {
    pub draft: Draft,
    pub config: Config,
    /// The copies to reduce to their rules once their entries are wrapped, each with the further keys
    /// that go.
    pub released: IndexMap<String, Vec<&'static str>>,
}

impl Copies {
    pub fn new(draft: Draft) -> Result<Self, EditorError> {
        Ok(Self {
            config: draft.config()?,
            draft,
            released: IndexMap::new(),
        })
    }

    /// Sets or removes one key of a server, and returns the server as it is then.
    pub fn put(
        &mut self,
        server: &Server,
        key: &[&str],
        value: Option<Value>,
    ) -> Result<Arc<Server>, EditorError> {
        let place = key
            .iter()
            .fold(server.place.clone(), |place, key| child_place(&place, key));
        self.draft.put(&place, value.as_ref())?;
        self.config.update(self.draft.document(), &server.place)?;
        Ok(Arc::clone(&self.config.servers[&server.name]))
    }

    /// Adds a server, or changes how the one of this name is started.
    pub fn set(&mut self, name: &str, fields: Json) -> Result<(), EditorError> {
        let place = match self.config.entry_named(name).map(|it| it.place.clone()) {
            Some(place) => {
                self.draft.replace_launch(&place, fields)?;
                place
            }
            None => {
                if self.config.servers.len() == 1 {
                    self.draft.check_room()?;
                }
                let place = self.draft.place_for(name);
                self.draft.put(&place, Some(&fields.into()))?;
                place
            }
        };
        Ok(self.config.update(self.draft.document(), &place)?)
    }

    /// Adds a client to a server's `fromClients`.
    pub fn add_client(&mut self, name: &str, client: &str) -> Result<Arc<Server>, EditorError> {
        let server = Arc::clone(&self.config.servers[name]);
        if server.is_from(client) {
            return Ok(server);
        }
        let clients = [&server.entry.from_clients[..], &[client.to_owned()]].concat();
        self.put(&server, &["fromClients"], Some(json!(clients)))
    }

    /// Takes a client off a server's `fromClients`, unless it is the last. Returns whether it did.
    pub fn remove_client(&mut self, server: &Server, client: &str) -> Result<bool, EditorError> {
        let others = Vec::from_iter(server.entry.from_clients.iter().filter(|it| *it != client));
        if !others.is_empty() {
            self.put(server, &["fromClients"], Some(json!(others)))?;
        }
        Ok(!others.is_empty())
    }

    /// Removes a server but for its rules. The keys in `also` go too.
    pub fn reduce_to_rules(&mut self, name: &str, also: &[&str]) -> Result<(), EditorError> {
        let Some(server) = self.config.servers.get(name).cloned() else {
            return Ok(());
        };
        for key in [&LAUNCH_KEYS[..], &KEYS_OF_A_COPY, also].concat() {
            self.draft.put(&child_place(&server.place, key), None)?;
        }
        let rest = self
            .draft
            .document()
            .get(&server.place)
            .and_then(Value::as_object);
        if rest.is_some_and(|rest| !Server::has_rule_key(rest)) {
            self.draft.put(&server.place, None)?;
        }
        Ok(self.config.update(self.draft.document(), &server.place)?)
    }
}
