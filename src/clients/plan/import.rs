//! Copies clients' servers into a draft of the router's config, each one once.

use serde_json::{Value, json};

use super::copies::Copies;
use super::counterpart::{self, ClientFilters};
use crate::base::{Json, text};
use crate::clients::error::EditorError;
use crate::clients::known::Client;
use crate::clients::read::files::ClientFile;
use crate::clients::read::survey::Placement;
use crate::clients::read::survey::{FileSurvey, Surveyed};
use crate::clients::rules::identity::{
    has_filters, has_same_filters, has_same_launch, keeps_filters,
};
use crate::config::dialect::{RawEntry, free_name};
use crate::config::{Server, Timeouts, check_name, credentials};
use crate::wire::to_object;

/// What became of an entry.
pub enum Imported {
    New {
        name: String,
        /// Its command line or URL, with credentials masked.
        launch: String,
        is_off: bool,
    },
    /// It takes the place of the copy that an earlier entry of its name had.
    Replaced { name: String, launch: String },
    /// The config has it already, perhaps from another client in this run.
    Same { name: String, is_new: bool },
    /// It was not copied, for this reason.
    Skipped(String),
}

/// Adds servers to the router's config.
pub struct Importer<'a> {
    copies: &'a mut Copies,
    filters: &'a ClientFilters,
    /// The names of the servers that it has added.
    pub added: Vec<String>,
}

impl<'a> Importer<'a> {
    pub fn new(copies: &'a mut Copies, filters: &'a ClientFilters) -> Self {
        Self {
            copies,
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
        survey: &FileSurvey,
        server: &Surveyed,
        will_move: bool,
    ) -> Result<Imported, EditorError> {
        let file = &survey.file;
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
        let client = file.client_id();
        if let Some(old) = counterpart::outdated(&self.copies.config, survey, server).cloned()
            && !has_same_launch(&old.entry, &theirs.entry)
            && !self.copies.remove_client(&old, &client)?
        {
            return self.replace(&old, raw, &theirs);
        }
        let servers = &self.copies.config.servers;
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
        match imported_before().or(same).or_else(guarded).cloned() {
            Some(ours) => self.merge(&ours, &theirs),
            None => self.add(file, server.entry.server_name(), raw, &theirs),
        }
    }

    fn add(
        &mut self,
        file: &ClientFile,
        wanted: String,
        raw: RawEntry,
        server: &Server,
    ) -> Result<Imported, EditorError> {
        let config = &self.copies.config;
        // Rules go by name, so one client's filters would bind another's wrapped server.
        let restricts = has_filters(&server.entry) || server.entry.disabled;
        let is_taken = |name: &str| {
            config.servers.contains_key(name)
                || check_name(name).is_err()
                || (restricts
                    && (config.rules.contains_key(name)
                        || self.filters.is_wrapped_elsewhere(name, &file.client_id())))
        };
        let name = free_name(&wanted, &file.label(), is_taken);
        self.copies.set(&name, raw.fields)?;
        self.added.push(name.clone());
        Ok(Imported::New {
            name,
            launch: shown_launch(server),
            is_off: server.entry.disabled,
        })
    }

    /// Makes a copy start what its client's entry does now. The user's own rules for it stay.
    fn replace(
        &mut self,
        old: &Server,
        mut raw: RawEntry,
        server: &Server,
    ) -> Result<Imported, EditorError> {
        for (key, kept) in [("deny", &old.entry.deny), ("confirm", &old.entry.confirm)] {
            if let (Some(Value::Array(theirs)), Value::Array(kept)) =
                (raw.fields.get_mut(key), json!(kept))
            {
                theirs.retain(|it| !kept.contains(it));
                theirs.extend(kept);
            }
        }
        self.copies.set(&old.name, raw.fields)?;
        self.added.push(old.name.clone());
        Ok(Imported::Replaced {
            name: old.name.clone(),
            launch: shown_launch(server),
        })
    }

    /// Makes a server of the config serve a client's equal entry too.
    fn merge(&mut self, ours: &Server, theirs: &Server) -> Result<Imported, EditorError> {
        let is_new = self.added.contains(&ours.name);
        // What was in the config before, and came from no client, is the user's own choice.
        if is_new || ours.is_moved() {
            extend_timeouts(self.copies, ours, theirs)?;
        }
        if is_new && ours.entry.disabled && !theirs.entry.disabled {
            self.copies.put(ours, &["disabled"], None)?;
        }
        if ours.is_moved() {
            for client in &theirs.entry.from_clients {
                self.copies.add_client(&ours.name, client)?;
            }
        }
        Ok(Imported::Same {
            name: ours.name.clone(),
            is_new,
        })
    }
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
pub fn add_default_timeouts(fields: &mut Json, client: &Client) {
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
fn extend_timeouts(copies: &mut Copies, ours: &Server, theirs: &Server) -> Result<(), EditorError> {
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
            copies.put(ours, &["timeouts", &key], Some(millis))?;
        }
    }
    Ok(())
}

fn shown_launch(server: &Server) -> String {
    let masked = credentials::masked(&server.entry);
    let values = ["url", "command", "args"]
        .into_iter()
        .filter_map(|key| masked.get(key));
    let words = Vec::from_iter(values.flat_map(crate::clients::rules::values::strings));
    text::one_line(&words.join(" "), 300)
}
