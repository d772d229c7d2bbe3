//! Plans the changes to a client's files that put each server where its survey wants it.

use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};

use super::approvals::SettingsChange;
use super::client::Approvals;
use super::entries::Role;
use super::error::EditorError;
use super::identity::{has_filters, has_same_filters, has_same_launch, keeps_filters};
use super::import::add_client;
use super::locations::Locations;
use super::receipt::{Moved, Receipt};
use super::router_entry::{self, EntryWriter};
use super::rule::Effect;
use super::survey::{FileSurvey, Mode, Placement, Survey, Surveyed, rules_in_entry};
use super::{differences, git};
use crate::base::home::Home;
use crate::config::dialect::free_name;
use crate::config::edit::Draft;
use crate::config::{Config, Place, Server, child_place};
use crate::wire::into_object;

const ENTRY_NAME: &str = "mcp-router";

/// What becomes of one server's entry.
pub struct Outcome {
    /// As its client knows it.
    pub name: String,
    pub placement: Placement,
    pub reason: String,
    /// Its name in the router's config, unless it stays in place.
    pub server: Option<String>,
    /// What will differ from before.
    pub warnings: Vec<String>,
}

/// The planned changes to one file.
pub struct Installation {
    pub outcomes: Vec<Outcome>,
    /// What else changes in the file, or needs to be known.
    pub notes: Vec<String>,
    /// Whether the file will have a search entry.
    pub has_search_entry: bool,
    draft: Draft,
    receipt: Receipt,
    is_file_changed: bool,
    is_receipt_changed: bool,
}

impl Installation {
    fn new(receipt: Receipt) -> Result<Self, EditorError> {
        Ok(Self {
            outcomes: Vec::new(),
            notes: Vec::new(),
            has_search_entry: false,
            draft: Draft::open(&receipt.path)?,
            receipt,
            is_file_changed: false,
            is_receipt_changed: false,
        })
    }

    pub fn path(&self) -> &Path {
        self.draft.path()
    }

    pub fn changes_anything(&self) -> bool {
        self.is_file_changed || self.is_receipt_changed
    }

    /// Backs the file up, and writes it and its receipt.
    pub fn apply(self, home: &Home) -> Result<(), EditorError> {
        if !self.changes_anything() {
            return Ok(());
        }
        self.receipt
            .save_with(home, &self.draft, self.is_file_changed)
    }

    fn get(&self, place: &[String]) -> Result<Option<Value>, EditorError> {
        Ok(self.draft.document()?.get(place).cloned())
    }

    /// Sets or removes a value without a note in the receipt.
    fn write(&mut self, place: &[String], value: Option<&Value>) -> Result<(), EditorError> {
        if self.get(place)?.as_ref() != value {
            self.draft.put(place, value)?;
            self.is_file_changed = true;
        }
        Ok(())
    }

    /// Sets a value, and notes what stood there unless an earlier change has.
    fn set(&mut self, place: &[String], value: &Value) -> Result<(), EditorError> {
        let before = self.get(place)?;
        if before.as_ref() != Some(value) && !self.receipt.covers(place) {
            self.receipt.replaced.push((place.to_vec(), before));
        }
        self.write(place, Some(value))
    }

    /// Adds an item to a list, making the list if there is none.
    fn append(&mut self, place: &Place, item: Value) -> Result<(), EditorError> {
        let Value::Array(mut items) = self.get(place)?.unwrap_or(json!([])) else {
            return Ok(());
        };
        if !items.contains(&item) {
            items.push(item.clone());
            self.write(place, Some(&items.into()))?;
            self.receipt
                .modes
                .get_or_insert_default()
                .appended
                .push((place.clone(), item));
        }
        Ok(())
    }

    fn change_settings(&mut self, changes: Vec<SettingsChange>) -> Result<(), EditorError> {
        for change in changes {
            match change {
                SettingsChange::Append(place, item) => self.append(&place, item)?,
                SettingsChange::Set(place, value) => {
                    let can_hold_it = self.get(&place[..1])?.is_none_or(|it| it.is_object());
                    if can_hold_it && self.get(&place)?.is_none() {
                        self.set(&place, &value)?;
                    }
                }
            }
        }
        Ok(())
    }
}

/// Plans the changes for one client. It may also change the draft of the router's config.
pub struct Installer<'a> {
    pub home: &'a Home,
    /// This binary.
    pub program: &'a Path,
    pub locations: &'a Locations,
    pub survey: &'a Survey,
    pub config: &'a mut Draft,
}

impl Installer<'_> {
    /// Plans one installation for each of the client's files.
    pub fn plan(&mut self) -> Result<Vec<Installation>, EditorError> {
        let mut installations = Vec::new();
        for file in &self.survey.files {
            let mut installation = Installation::new(file.receipt.clone())?;
            for server in &file.servers {
                let outcome = self.place(&mut installation, file, server)?;
                installation.outcomes.push(outcome);
            }
            installations.push(installation);
        }

        let config = self.config.config()?;
        let outcomes = installations.iter().flat_map(|it| &it.outcomes);
        let searched = outcomes.filter(|outcome| outcome.placement == Placement::Search);
        let searched: Vec<&Server> = searched
            .filter_map(|outcome| Some(&**config.servers.get(outcome.server.as_ref()?)?))
            .collect();
        let mut others = Vec::new();
        for (file, installation) in self.survey.files.iter().zip(&mut installations) {
            if !file.is_tracked {
                others.extend(self.place_search_entry(installation, file, &config, &searched)?);
                self.note_modes(installation, file);
            } else if file.file.project.is_none() && file.servers.is_empty() {
                let note = "git tracks this file, so it gets no entry for the router. To change \
                            it anyway, name it in `mcp-router install FILE`";
                installation.notes.push(note.into());
            }
        }
        installations.extend(others);
        Ok(installations)
    }

    fn writer(&self) -> EntryWriter<'_> {
        EntryWriter {
            client: self.survey.client,
            client_id: &self.survey.client_id,
            home: self.home,
            program: self.program,
        }
    }

    /// Puts one server's entry where it is wanted, provided that the router's config has it.
    fn place(
        &mut self,
        installation: &mut Installation,
        file: &FileSurvey,
        surveyed: &Surveyed,
    ) -> Result<Outcome, EditorError> {
        let entry = &surveyed.entry;
        let place = &entry.raw.place;
        let mut outcome = Outcome {
            name: entry.name().to_owned(),
            placement: surveyed.wanted,
            reason: surveyed.reason.clone(),
            server: None,
            warnings: Vec::new(),
        };
        if surveyed.wanted == Placement::InPlace {
            if surveyed.current != Placement::InPlace {
                installation.write(place, Some(&entry.written))?;
                installation.receipt.forget(place);
            }
            return Ok(outcome);
        }
        let Some(mut server) = self.find_server(file, surveyed)? else {
            outcome.placement = surveyed.current;
            outcome.reason = "the router's config has no server that does the same; \
                              `mcp-router import` copies it there"
                .into();
            return Ok(outcome);
        };
        outcome.server = Some(server.name.clone());
        if file.is_tracked {
            return Ok(outcome);
        }

        if surveyed.wanted != surveyed.current {
            server = self.adapt_server(&server, surveyed)?;
            outcome.warnings = differences::for_server(self.survey.client, surveyed, &server);
        }
        let is_direct = surveyed.wanted == Placement::Direct;
        let value = is_direct.then(|| self.writer().direct(&entry.written, &server));
        installation.write(place, value.as_ref())?;
        let receipt = &mut installation.receipt;
        let moved = Moved {
            place: place.clone(),
            server: server.name.clone(),
            is_direct,
        };
        if surveyed.wanted != surveyed.current || receipt.moved(place) != Some(&moved) {
            receipt.forget(place);
            receipt
                .replaced
                .push((place.clone(), Some(entry.written.clone())));
            receipt.modes.get_or_insert_default().moved.push(moved);
        }
        Ok(outcome)
    }

    /// Finds the server of the router's that does all that an entry did. Behind the meta-tools it
    /// must also withhold what the entry did.
    fn find_server(
        &self,
        file: &FileSurvey,
        surveyed: &Surveyed,
    ) -> Result<Option<Arc<Server>>, EditorError> {
        let servers = self.config.config()?.servers;
        let Ok(theirs) = &surveyed.entry.server else {
            return Ok(None);
        };
        let is_moved = surveyed.current != Placement::InPlace;
        let needs_filters =
            surveyed.wanted == Placement::Search && surveyed.current != Placement::Search;
        let is_fit =
            |ours: &&Arc<Server>| !needs_filters || keeps_filters(&ours.entry, &theirs.entry);
        let noted = file
            .receipt
            .moved(&surveyed.entry.raw.place)
            .filter(|_| is_moved);
        if let Some(server) = noted
            .and_then(|moved| servers.get(&moved.server))
            .filter(is_fit)
        {
            return Ok(Some(Arc::clone(server)));
        }
        let alike = servers.values().filter(is_fit).filter(|ours| {
            has_same_launch(&ours.entry, &theirs.entry) && (ours.is_runnable() || is_moved)
        });
        // Another client's filters must not come to bind this one.
        let client = &self.survey.client_id;
        let binds = |ours: &Server| {
            ours.is_moved()
                && !ours.is_from(client)
                && has_filters(&ours.entry)
                && !has_same_filters(&ours.entry, &theirs.entry)
        };
        let best = alike.filter(|ours| !binds(ours)).min_by_key(|ours| {
            let has_other_filters = !has_same_filters(&ours.entry, &theirs.entry);
            (
                has_other_filters && has_filters(&ours.entry),
                !ours.is_from(client),
            )
        });
        // The first release did not note the name, and the user may have edited the entry since.
        let same_name = || {
            servers
                .get(&surveyed.entry.raw.name)
                .filter(|_| is_moved)
                .filter(is_fit)
        };
        Ok(best.or_else(same_name).cloned())
    }

    /// Makes a server start as this client started it. A direct entry keeps its filters in the
    /// client, so a copy of them that only this client uses is removed.
    fn adapt_server(
        &mut self,
        server: &Server,
        surveyed: &Surveyed,
    ) -> Result<Arc<Server>, EditorError> {
        let client = &self.survey.client_id;
        add_client(self.config, server, client)?;
        let has_their_filters = surveyed
            .entry
            .server
            .as_ref()
            .is_ok_and(|theirs| has_same_filters(&server.entry, &theirs.entry));
        if surveyed.wanted == Placement::Direct
            && has_their_filters
            && server.entry.from_clients == [client.clone()]
        {
            for key in ["allow", "deny", "confirm"] {
                self.config.put(&child_place(&server.place, key), None)?;
            }
        }
        Ok(Arc::clone(&self.config.config()?.servers[&server.name]))
    }

    /// Adds, updates or removes a file's search entry. Returns the change to another file, if the
    /// client keeps its approvals there.
    fn place_search_entry(
        &self,
        installation: &mut Installation,
        file: &FileSurvey,
        config: &Config,
        searched: &[&Server],
    ) -> Result<Option<Installation>, EditorError> {
        let client = self.survey.client;
        let existing = file.router_entries.iter().find(|entry| {
            entry.role == Role::Search
                && entry.raw.place.first().is_some_and(|key| key != "projects")
        });
        let has_searched = installation
            .outcomes
            .iter()
            .any(|outcome| outcome.placement == Placement::Search);
        let place = match existing {
            Some(entry)
                if self.survey.mode == Some(Mode::Direct)
                    && searched.is_empty()
                    && installation
                        .receipt
                        .replaced
                        .contains(&(entry.raw.place.clone(), None)) =>
            {
                installation.write(&entry.raw.place, None)?;
                installation.receipt.forget(&entry.raw.place);
                installation
                    .notes
                    .push("the search entry is removed".into());
                return Ok(None);
            }
            // One behind a wrapper is the user's own work.
            Some(entry) if !router_entry::starts_router(&entry.written) => return Ok(None),
            Some(entry) => entry.raw.place.clone(),
            None if self.wants_search_entry(installation, file, has_searched, searched)? => {
                self.free_place(installation, file)?
            }
            None => return Ok(None),
        };
        let name = place.last().map_or(ENTRY_NAME, String::as_str);

        // A rule on `execute_tool` would not cover a second way to run tools.
        let entry_rules = existing
            .map(|entry| rules_in_entry(&file.file.path, entry))
            .unwrap_or_default();
        let is_named_by_rule = self.survey.rules.iter().chain(&entry_rules).any(|rule| {
            rule.effect != Effect::Approves
                && !rule.is_catch_all()
                && rule.text != name
                && rule.may_name(name)
        });
        let mut entry = into_object(match existing {
            Some(entry) => {
                self.writer()
                    .refresh_search(&entry.written, searched, !is_named_by_rule)
            }
            None => self.writer().search(searched, !is_named_by_rule),
        });
        let had_approvals = self.survey.servers().any(|server| {
            server.wanted == Placement::Search
                && server.current != Placement::Search
                && server
                    .rules
                    .iter()
                    .any(|rule| rule.effect == Effect::Approves)
        });
        let toolset = config.settings.toolset;
        if had_approvals {
            client.approvals.add_to_entry(&mut entry, toolset);
            installation
                .notes
                .push(differences::about_approvals(client));
        }
        let entry = Value::Object(entry);
        match existing {
            None => installation
                .notes
                .push(format!("{name} is added, with the meta-tools")),
            Some(old) if old.written != entry => {
                installation.notes.push(format!("{name} is updated"))
            }
            Some(_) => {}
        }
        installation.set(&place, &entry)?;
        installation.has_search_entry = true;
        let allowed = vec!["mcp".to_owned(), "allowed".to_owned()];
        if has_searched
            && installation
                .get(&allowed)?
                .is_some_and(|list| list.is_array())
        {
            installation.append(&allowed, name.into())?;
        }
        if !had_approvals {
            return Ok(None);
        }
        self.approve_in_settings(
            installation,
            client.approvals.settings_changes(name, toolset),
        )
    }

    fn wants_search_entry(
        &self,
        installation: &Installation,
        file: &FileSurvey,
        has_searched: bool,
        searched: &[&Server],
    ) -> Result<bool, EditorError> {
        if self.survey.client.is_old_file(&file.file.path) {
            return Ok(false);
        }
        if file.file.project.is_some() {
            return Ok(has_searched);
        }
        // A list of the only servers that may run would refuse it.
        let has_list = installation
            .get(&["mcp".to_owned(), "allowed".to_owned()])?
            .is_some_and(|list| list.is_array())
            || self
                .survey
                .rules
                .iter()
                .any(|rule| rule.subject == super::rule::Subject::EveryLaunch);
        Ok(!searched.is_empty() || !(has_list || self.survey.mode == Some(Mode::Direct)))
    }

    /// Picks the place of a new search entry: in the client's map, or beside an unknown client's
    /// other entries.
    fn free_place(
        &self,
        installation: &Installation,
        file: &FileSurvey,
    ) -> Result<Place, EditorError> {
        let nested = vec!["mcp".to_owned(), "servers".to_owned()];
        let beside = file.servers.first().map(|server| &server.entry.raw.place);
        let map = match beside.and_then(|place| place.split_last()) {
            Some((_, map)) if !file.file.is_of_a_known_client() => map.to_vec(),
            _ if self.survey.client.map == "mcp" && installation.get(&nested)?.is_some() => nested,
            _ => vec![self.survey.client.map.to_owned()],
        };
        let entries = file
            .servers
            .iter()
            .map(|server| &server.entry)
            .chain(&file.router_entries);
        let names = Vec::from_iter(entries.map(|entry| entry.name()));
        Ok(child_place(
            &map,
            &free_name(ENTRY_NAME, "shared", |name| names.contains(&name)),
        ))
    }

    fn approve_in_settings(
        &self,
        installation: &mut Installation,
        changes: Vec<SettingsChange>,
    ) -> Result<Option<Installation>, EditorError> {
        let Approvals::SettingsList {
            file: Some(pattern),
            ..
        } = self.survey.client.approvals
        else {
            installation.change_settings(changes)?;
            return Ok(None);
        };
        let is_of_user = self
            .survey
            .files
            .first()
            .is_some_and(|first| first.file.path == installation.path());
        let Some(path) = self
            .locations
            .locate(pattern)
            .filter(|path| is_of_user && !git::may_be_tracked(path))
        else {
            return Ok(None);
        };
        let mut settings =
            Installation::new(Receipt::for_file(self.home, &self.survey.client_id, &path)?)?;
        settings.change_settings(changes)?;
        settings
            .notes
            .push("the meta-tools that run nothing are approved".into());
        Ok(Some(settings))
    }

    /// Notes in the receipt what a window will need to know: which rules the user has given up,
    /// and where the client's files are.
    fn note_modes(&self, installation: &mut Installation, file: &FileSurvey) {
        if !installation.is_file_changed
            && installation.receipt.replaced.is_empty()
            && file.router_entries.is_empty()
        {
            return;
        }
        let modes = installation.receipt.modes.get_or_insert_default();
        modes.variables = self.locations.moving_variables();
        match self.survey.mode {
            None => {}
            Some(Mode::Auto | Mode::Direct) => modes.waived.clear(),
            Some(Mode::Search) => {
                let searched = self
                    .survey
                    .servers()
                    .filter(|it| it.wanted == Placement::Search);
                let given_up = searched.flat_map(|server| &server.rules);
                modes
                    .waived
                    .extend(given_up.map(|rule| (rule.file.clone(), rule.text.clone())));
            }
        }
        installation.is_receipt_changed = installation.receipt.modes != file.receipt.modes;
    }
}
