//! Copies clients' servers into a draft of the router's config, each one once.

use serde_json::{Value, json};

use super::counterpart::ClientFilters;
use super::placement::Placement;
use crate::base::{Json, text};
use crate::clients::error::EditorError;
use crate::clients::known::Client;
use crate::clients::read::files::ClientFile;
use crate::clients::read::identity::{has_same_filters, has_same_launch, keeps_filters};
use crate::clients::read::survey::Surveyed;
use crate::config::dialect::{RawEntry, free_name};
use crate::config::edit::Draft;
use crate::config::{Server, Timeouts, check_name, child_place, credentials};
use crate::wire::to_object;

/// What became of an entry.
pub enum Imported {
    New {
        name: String,
        /// Its command line or URL, with credentials masked.
        launch: String,
        is_off: bool,
    },
    /// The config has it already, perhaps from another client in this run.
    Same { name: String, is_new: bool },
    /// It was not copied, for this reason.
    Skipped(String),
}

/// Adds servers to the router's config.
pub struct Importer<'a> {
    config: &'a mut Draft,
    filters: &'a ClientFilters,
    /// The names of the servers that it has added.
    pub added: Vec<String>,
}

impl<'a> Importer<'a> {
    pub fn new(config: &'a mut Draft, filters: &'a ClientFilters) -> Self {
        Self {
            config,
            filters,
            added: Vec::new(),
        }
    }

    /// Copies one server.
    ///
    /// `will_move` says that its entry is about to be moved as the survey wants. A direct entry
    /// keeps its filters in the client, so they are not copied.
    pub fn import(
        &mut self,
        file: &ClientFile,
        server: &Surveyed,
        will_move: bool,
    ) -> Result<Imported, EditorError> {
        if server.is_forbidden || server.entry.server.is_err() {
            return Ok(Imported::Skipped(server.reason.clone()));
        }
        let mut raw = server.entry.raw.clone();
        if will_move && server.wanted == Placement::Direct {
            remove_filters(&mut raw.fields);
        }
        if server.is_off {
            raw.fields.insert("disabled".into(), true.into());
        }
        add_default_timeouts(&mut raw.fields, file.client);
        if will_move || file.is_of_a_known_client() {
            raw.fields
                .insert("fromClients".into(), json!([file.client_id()]));
        }
        let theirs = match file.validate(&raw) {
            Ok(theirs) => theirs,
            Err(reason) => return Ok(Imported::Skipped(reason)),
        };

        // Filters are part of what a server is, so that one client's never bind another.
        let servers = self.config.config()?.servers;
        let same = servers.values().find(|ours| {
            has_same_launch(&ours.entry, &theirs.entry)
                && has_same_filters(&ours.entry, &theirs.entry)
        });
        // The user's own rules in the router's config are meant for every client.
        let guarded = || {
            servers.values().find(|ours| {
                !self.filters.are_in(ours)
                    && has_same_launch(&ours.entry, &theirs.entry)
                    && keeps_filters(&ours.entry, &theirs.entry)
            })
        };
        // `install` removes the filters that an earlier `import` copied from this same entry.
        let imported_before = || {
            let unfiltered = server.entry.server.as_ref().ok().filter(|_| will_move)?;
            servers.values().find(|ours| {
                ours.entry.from_clients == theirs.entry.from_clients
                    && has_same_launch(&ours.entry, &theirs.entry)
                    && has_same_filters(&ours.entry, &unfiltered.entry)
            })
        };
        match imported_before().or(same).or_else(guarded) {
            Some(ours) => self.merge(ours, &theirs),
            None => self.add(file, raw, &theirs),
        }
    }

    fn add(
        &mut self,
        file: &ClientFile,
        raw: RawEntry,
        server: &Server,
    ) -> Result<Imported, EditorError> {
        let servers = self.config.config()?.servers;
        let wanted = text::one_line(&raw.name.replace(':', "-"), 100);
        let is_taken = |name: &str| servers.contains_key(name) || check_name(name).is_err();
        let name = free_name(&wanted, &file.label(), is_taken);

        let fields = raw.fields;
        self.config.add_server(&name, fields)?;
        self.added.push(name.clone());
        Ok(Imported::New {
            name,
            launch: shown_launch(server),
            is_off: server.entry.disabled,
        })
    }

    /// Makes a server of the config serve a client's equal entry too.
    fn merge(&mut self, ours: &Server, theirs: &Server) -> Result<Imported, EditorError> {
        let is_new = self.added.contains(&ours.name);
        // What was in the config before, and came from no client, is the user's own choice.
        if is_new || ours.is_moved() {
            extend_timeouts(self.config, ours, theirs)?;
        }
        if is_new && ours.entry.disabled && !theirs.entry.disabled {
            self.config.set_disabled(&ours.name, false)?;
        }
        if ours.is_moved() {
            for client in &theirs.entry.from_clients {
                add_client(self.config, ours, client)?;
            }
        }
        Ok(Imported::Same {
            name: ours.name.clone(),
            is_new,
        })
    }
}

/// Adds a client to a server's `fromClients`.
pub fn add_client(config: &mut Draft, server: &Server, client: &str) -> Result<(), EditorError> {
    if !server.is_from(client) {
        let mut clients = server.entry.from_clients.clone();
        clients.push(client.to_owned());
        config.put(
            &child_place(&server.place, "fromClients"),
            Some(&json!(clients)),
        )?;
    }
    Ok(())
}

/// Removes from an entry what only withholds its tools, or the whole of it in some projects.
fn remove_filters(fields: &mut Json) {
    for key in ["allow", "deny", "confirm"] {
        fields.shift_remove(key);
    }
    let only_excludes = |folders: &Vec<Value>| {
        folders
            .iter()
            .all(|it| it.as_str().is_some_and(|it| it.starts_with('!')))
    };
    if fields
        .get("workspaces")
        .and_then(Value::as_array)
        .is_some_and(only_excludes)
    {
        fields.shift_remove("workspaces");
    }
    if let Some(Value::Object(tools)) = fields.get_mut("tools") {
        tools.retain(|_, tool| tool.as_object().is_none_or(|keys| !keys.is_empty()));
        if tools.is_empty() {
            fields.shift_remove("tools");
        }
    }
}

/// Gives an entry the timeouts that its client has by default, and room for its `callMs`.
fn add_default_timeouts(fields: &mut Json, client: &Client) {
    let mut timeouts = crate::wire::into_object(fields.get("timeouts").cloned());
    for (key, millis) in client.default_timeouts {
        timeouts.entry(*key).or_insert(json!(millis));
    }
    let call_ms = timeouts.get("callMs").and_then(Value::as_u64).unwrap_or(0);
    if u128::from(call_ms) > Timeouts::DEFAULT.max_call.as_millis() {
        timeouts.entry("maxCallMs").or_insert(json!(call_ms));
    }
    if !timeouts.is_empty() {
        fields.insert("timeouts".into(), timeouts.into());
    }
}

/// Raises each of our server's timeouts to the client's, where that is longer.
fn extend_timeouts(config: &mut Draft, ours: &Server, theirs: &Server) -> Result<(), EditorError> {
    let place = child_place(&ours.place, "timeouts");
    for (key, millis) in to_object(&theirs.entry.timeouts) {
        let present = match key.as_str() {
            "connectMs" => ours.timeouts.connect,
            "callMs" => ours.timeouts.call,
            "maxCallMs" => ours.timeouts.max_call,
            _ => continue,
        };
        if millis
            .as_u64()
            .is_some_and(|millis| u128::from(millis) > present.as_millis())
        {
            config.put(&child_place(&place, &key), Some(&millis))?;
        }
    }
    Ok(())
}

fn shown_launch(server: &Server) -> String {
    let masked = credentials::masked(&server.entry);
    let values = ["url", "command", "args"]
        .into_iter()
        .filter_map(|key| masked.get(key));
    let words = Vec::from_iter(values.flat_map(crate::clients::read::scanner::strings));
    text::one_line(&words.join(" "), 300)
}
