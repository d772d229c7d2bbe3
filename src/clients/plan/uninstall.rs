//! Plans to give a client's file its own entries back, with their current definitions.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::carry::Carried;
use super::counterpart;
use crate::base::Json;
use crate::base::home::Home;
use crate::clients::error::EditorError;
use crate::clients::known::EntryShape;
use crate::clients::read::entries::Role;
use crate::clients::read::files::ClientFile;
use crate::clients::read::form::{self, SEARCH_ENTRY_NAME};
use crate::clients::read::git;
use crate::clients::read::receipt::Receipt;
use crate::clients::read::survey::{FileSurvey, Placement};
use crate::clients::rules::identity::{has_filters, has_same_filters};
use crate::clients::rules::locations::Locations;
use crate::clients::rules::scanner::Scanner;
use crate::config::edit::Draft;
use crate::config::{Config, Server, ServerEntry, child_place};

/// The planned changes to one file.
pub struct Restoration {
    pub receipt: Receipt,
    pub draft: Draft,
    /// What to put back byte for byte, if nothing else has changed: a backup, or no file at all.
    pub exact: Option<Option<PathBuf>>,
    /// The servers that it gives back.
    pub names: Vec<String>,
    /// What the client will not get, or will get differently than it was.
    pub warnings: Vec<String>,
}

/// Lists the files that have a receipt, and then the clients' other files that git does not track.
pub fn files_to_restore(home: &Home, locations: &Locations) -> Vec<ClientFile> {
    let receipts = Receipt::all(home).into_iter().flatten();
    let mut files = Vec::from_iter(receipts.map(|it| ClientFile {
        path: it.path.clone(),
        ..ClientFile::at(&it.path, locations)
    }));
    for file in ClientFile::of_every_client(home, locations).concat() {
        if !files.iter().any(|it| it.is(&file.path)) && !git::may_be_tracked(&file.path) {
            files.push(file);
        }
    }
    files
}

impl Restoration {
    /// Plans for one file. `None` if the router has left nothing in it.
    pub fn plan(
        home: &Home,
        config: &Config,
        file: &ClientFile,
        locations: &Locations,
    ) -> Result<Option<Self>, EditorError> {
        let empty = Receipt::empty(&file.client_id(), &file.path);
        let receipt = Receipt::for_file(home, &empty.client, &file.path).unwrap_or(empty);
        let has_receipt = receipt.location(home).exists();
        let survey =
            match FileSurvey::with_receipt(file, receipt.clone(), &mut Scanner::new(locations)) {
                Err(_) if !has_receipt => return Ok(None),
                survey => survey?,
            };
        let draft = Draft::open(&file.path)?;
        let exact = receipt
            .exact_original(draft.original())
            .map(|it| it.map(PathBuf::from));
        let mut plan = Self {
            receipt,
            draft,
            exact,
            names: Vec::new(),
            warnings: Vec::new(),
        };
        // The project or the client is gone.
        if !file.path.parent().is_some_and(|it| it.exists()) {
            return Ok(has_receipt.then_some(plan));
        }
        for place in plan.receipt.restore_entries(&mut plan.draft)? {
            plan.warnings.push(format!(
                "{} has been added again since, and stays as it is now",
                place.join(".")
            ));
        }
        plan.restore_servers(config, &survey)?;
        plan.undo_other_changes()?;
        plan.restore_without_receipt(config, &survey)?;
        Ok((has_receipt || plan.draft.is_changed() || !plan.warnings.is_empty()).then_some(plan))
    }

    fn restore_servers(&mut self, config: &Config, survey: &FileSurvey) -> Result<(), EditorError> {
        for surveyed in survey
            .servers
            .iter()
            .filter(|it| it.current != Placement::InPlace)
        {
            let name = surveyed.entry.name();
            let mut entry = surveyed.entry.written.clone();
            let copy = counterpart::of_moved(config, survey, surveyed);
            if let Ok(theirs) = &surveyed.entry.server {
                if let Some(copy) = copy {
                    let carried = Carried::new(
                        &entry,
                        &theirs.entry,
                        &copy.entry,
                        &surveyed.added_variables,
                    );
                    if !carried.changed.is_empty() {
                        self.exact = None;
                        self.warnings.push(format!(
                            "{name} gets your change of {}",
                            carried.changed.join(", ")
                        ));
                    }
                    if !carried.lost.is_empty() {
                        let keys = carried.lost.join(", ");
                        self.warnings.push(format!("{name} gets {keys} as it was before, since the client cannot read the router's value"));
                    }
                    entry = carried.entry;
                }
                let has_more_rules = |ours: &ServerEntry| {
                    ours.disabled || (has_filters(ours) && !has_same_filters(ours, &theirs.entry))
                };
                if copy
                    .or(config.entry_named(name))
                    .is_some_and(|it| has_more_rules(&it.entry))
                {
                    self.warnings
                        .push(format!("the router's rules for {name} stop applying"));
                }
            }
            self.draft.put(&surveyed.entry.raw.place, Some(&entry))?;
            self.names.push(name.to_owned());
        }
        Ok(())
    }

    /// Deals with the entries that `install` wrote and no receipt knows of, as on a new machine.
    fn restore_without_receipt(
        &mut self,
        config: &Config,
        survey: &FileSurvey,
    ) -> Result<(), EditorError> {
        let client = survey.file.client_id();
        for entry in &survey.router_entries {
            let place = &entry.raw.place;
            let is_left = self
                .draft
                .document()
                .get(place)
                .is_some_and(|it| form::starts_router(it) && form::names_client(it));
            let Some((_, map)) = place.split_last().filter(|_| is_left) else {
                continue;
            };
            let is_from_here = |it: &&std::sync::Arc<Server>| {
                let project = survey.file.project.as_deref();
                it.is_from(&client)
                    && it.entry.workspaces.is_some() == project.is_some()
                    && it.is_offered_in(project)
            };
            let wanted = match &entry.role {
                Role::Direct(name) => Vec::from_iter(
                    config
                        .servers
                        .get(name)
                        .filter(is_from_here)
                        .map(|it| (place.clone(), it)),
                ),
                _ if !self.receipt.replaced.is_empty() => Vec::new(),
                _ => config
                    .servers
                    .values()
                    .filter(is_from_here)
                    .map(|it| (child_place(map, &it.name), it))
                    .collect(),
            };
            let mut is_needed = matches!(entry.role, Role::Direct(_)) && wanted.is_empty();
            for (at, server) in wanted {
                if at != *place && self.draft.document().get(&at).is_some() {
                    continue;
                }
                match own_entry(survey.entry_shape(), server) {
                    Some(own) => {
                        self.draft.put(&at, Some(&own))?;
                        self.names.push(server.name.clone());
                    }
                    None => is_needed = true,
                }
            }
            self.exact = None;
            if is_needed {
                self.warnings.push(format!(
                    "{} stays, since it runs a server that only the router's config can hold",
                    entry.name()
                ));
            } else if entry.role == Role::Search {
                self.draft.put(place, None)?;
            }
        }
        Ok(())
    }

    /// Removes what was added, such as the search entry, and restores single keys.
    fn undo_other_changes(&mut self) -> Result<(), EditorError> {
        let Self { receipt, draft, .. } = self;
        for (place, item) in receipt.modes.iter().flat_map(|modes| &modes.appended) {
            remove_from_list(draft, place, |other| other == item)?;
        }
        for (place, before) in &receipt.replaced {
            let exists = draft.document().get(place).is_some();
            match before {
                Some(Value::Object(_)) => {}
                // The first release noted the whole list to which it added the router's name.
                Some(Value::Array(names)) => {
                    let is_ours = |name: &Value| has_added(receipt, name) && !names.contains(name);
                    remove_from_list(draft, place, is_ours)?;
                }
                Some(_) | None if exists => draft.put(place, before.as_ref())?,
                Some(_) | None => {}
            }
        }
        Ok(())
    }
}

/// Writes a client's entry for a local server of the config, if the client could read it.
fn own_entry(shape: EntryShape, server: &Server) -> Option<Value> {
    let blank = match shape {
        EntryShape::Plain => json!({ "command": "" }),
        EntryShape::Typed => json!({ "type": "stdio", "command": "" }),
        EntryShape::CommandList => json!({ "type": "local", "command": [] }),
    };
    let carried = Carried::new(&blank, &ServerEntry::default(), &server.entry, &Json::new());
    (carried.lost.is_empty() && !has_filters(&server.entry) && server.is_runnable())
        .then_some(carried.entry)
}

/// Whether this is the name of a search entry, which `--mode direct` may have removed since.
fn has_added(receipt: &Receipt, name: &Value) -> bool {
    name == SEARCH_ENTRY_NAME
        || receipt.replaced.iter().any(|(place, before)| {
            before.is_none() && place.last().is_some_and(|last| name == last)
        })
}

fn remove_from_list(
    draft: &mut Draft,
    place: &[String],
    is_ours: impl Fn(&Value) -> bool,
) -> Result<(), EditorError> {
    if let Some(Value::Array(items)) = draft.document().get(place) {
        let theirs = items
            .iter()
            .filter(|item| !is_ours(item))
            .cloned()
            .collect();
        draft.put(place, Some(&theirs))?;
    }
    Ok(())
}
