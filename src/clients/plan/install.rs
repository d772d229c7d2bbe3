//! Plans the changes to a client's files that put each server where its survey wants it.

use std::sync::Arc;

use super::counterpart;
use super::differences;
use super::file_edit::{FileEdit, Outcome};
use super::installer::Installer;
use super::search_entry::SearchEntry;
use crate::clients::error::EditorError;
use crate::clients::read::entries::Role;
use crate::clients::read::form;
use crate::clients::read::receipt::Moved;
use crate::clients::read::survey::{Access, FileSurvey, Surveyed};
use crate::clients::read::survey::{Mode, Placement};
use crate::config::{Config, Server};

impl Installer<'_> {
    /// Plans one installation for each file that the command is about.
    pub fn plan(&mut self) -> Result<Vec<FileEdit>, EditorError> {
        let mut files = Vec::from_iter(&self.survey.files);
        files.retain(|file| file.access != Access::NotNamed);
        let mut installations = Vec::new();
        for file in &files {
            let mut installation = FileEdit::new(file.receipt.clone())?;
            for server in &file.servers {
                let outcome = self.place(&mut installation, file, server)?;
                installation.outcomes.push(outcome);
            }
            for entry in file
                .router_entries
                .iter()
                .filter(|_| file.access == Access::Editable)
            {
                if matches!(entry.role, Role::Direct(_)) {
                    installation.write(
                        &entry.raw.place,
                        Some(&self.writer(file).refresh_direct(&entry.written)),
                    )?;
                }
            }
            installations.push(installation);
        }

        let config = &self.copies.config;
        let searched = self.searched_servers(config, &installations);
        let mut settings = None;
        for (file, installation) in files.iter().zip(&mut installations) {
            if file.access == Access::Editable {
                let search_entry = SearchEntry {
                    writer: self.writer(file),
                    locations: self.locations,
                    survey: self.survey,
                    file,
                    searched: &searched,
                    toolset: config.settings.toolset,
                };
                search_entry.place(installation, &mut settings)?;
                self.note_modes(installation, file);
            } else if file.file.project.is_none() && file.servers.is_empty() {
                let note = "git tracks this file, so it gets no entry for the router. To change \
                            it anyway, name it in `mcp-router install FILE`";
                installation.notes.push(note.into());
            }
        }
        installations.extend(settings);
        Ok(installations)
    }

    /// Returns all that the client will reach by search, since a project's search entry takes the
    /// place of the user's.
    fn searched_servers<'c>(
        &self,
        config: &'c Config,
        installations: &[FileEdit],
    ) -> Vec<&'c Server> {
        let mut searched = Vec::new();
        for outcome in installations.iter().flat_map(|it| &it.outcomes) {
            if outcome.placement == Placement::Search
                && let Some(name) = &outcome.server
            {
                searched.extend(config.servers.get(name));
            }
        }
        for file in &self.survey.files {
            for server in &file.servers {
                if file.access == Access::NotNamed && server.current == Placement::Search {
                    searched.extend(counterpart::of_moved(config, file, server));
                }
            }
        }
        searched.into_iter().map(Arc::as_ref).collect()
    }

    /// Puts one server's entry where it is wanted, provided that the router's config has it.
    fn place(
        &mut self,
        installation: &mut FileEdit,
        file: &FileSurvey,
        surveyed: &Surveyed,
    ) -> Result<Outcome, EditorError> {
        let mut outcome = Outcome {
            name: surveyed.entry.name().to_owned(),
            placement: surveyed.wanted,
            reason: surveyed.reason.clone(),
            server: None,
            warnings: Vec::new(),
        };
        let is_editable = file.access == Access::Editable;
        if surveyed.is_to_be_wrapped()
            && (!is_editable || self.wrap(installation, file, surveyed, &mut outcome)?)
        {
            return Ok(outcome);
        }
        let server =
            counterpart::for_move(&self.copies.config, self.filters, file, surveyed).cloned();
        let is_new = surveyed.current == Placement::InPlace;
        match &server {
            _ if surveyed.wanted == Placement::InPlace => {}
            Some(server) if is_new && !server.is_runnable() => {
                outcome.placement = Placement::InPlace;
                outcome.reason =
                    format!("its copy in the router's config, {}, is off", server.name);
            }
            Some(server) => {
                outcome.server = Some(server.name.clone());
                if is_editable {
                    outcome.warnings.extend(self.move_entry(
                        installation,
                        file,
                        surveyed,
                        server,
                    )?);
                }
            }
            None if is_new => {
                outcome.placement = Placement::InPlace;
                outcome.reason = "the router's config has no server that does the same; \
                                  `mcp-router import` copies it there"
                    .into();
            }
            // A direct entry cannot start without its server.
            None if surveyed.current == Placement::Direct && is_editable => {
                outcome.placement = Placement::InPlace;
                outcome.reason = "the router no longer has it, so its own entry is back".into();
            }
            None => {
                outcome.placement = surveyed.current;
                outcome.reason =
                    "the router no longer has it; `mcp-router uninstall` restores it".into();
            }
        }
        if outcome.placement == Placement::InPlace && !is_new {
            let entry = &surveyed.entry;
            installation.write(&entry.raw.place, Some(&entry.written))?;
            installation.receipt.forget(&entry.raw.place);
        }
        Ok(outcome)
    }

    /// Rewrites or removes a server's entry, and returns warnings about what will differ.
    fn move_entry(
        &mut self,
        installation: &mut FileEdit,
        file: &FileSurvey,
        surveyed: &Surveyed,
        server: &Arc<Server>,
    ) -> Result<Vec<String>, EditorError> {
        let client = self.survey.client;
        let changes_mode = surveyed.wanted != surveyed.current;
        let is_direct = surveyed.wanted == Placement::Direct;
        let mut server = Arc::clone(server);
        let mut warnings = Vec::new();
        if changes_mode {
            server = self.adapt_server(&server, surveyed)?;
            warnings = differences::for_server(client, surveyed, &server);
        } else if !is_direct && self.survey.mode == Some(Mode::Search) {
            // It gives up the rules that have come since the server moved.
            warnings = differences::lost_rules(client, surveyed);
        }

        let place = &surveyed.entry.raw.place;
        let original = &surveyed.entry.written;
        if is_direct {
            let writer = self.writer(file);
            let entry = writer.direct(original, &surveyed.added_variables, &server);
            // The client may have saved the same launch in a form of its own.
            let now = installation.get(place);
            if !now.is_some_and(|now| form::starts_alike(&now, &entry)) {
                installation.write(place, Some(&entry))?;
            }
        } else {
            installation.write(place, None)?;
        }
        let moved = Moved {
            place: place.clone(),
            server: server.name.clone(),
            is_direct,
        };
        let receipt = &mut installation.receipt;
        if changes_mode || receipt.moved(place) != Some(&moved) {
            receipt.note_move(moved, original);
        }
        Ok(warnings)
    }

    /// Makes a server start as this client started it.
    fn adapt_server(
        &mut self,
        server: &Server,
        surveyed: &Surveyed,
    ) -> Result<Arc<Server>, EditorError> {
        let client = &self.survey.client_id;
        let server = self.copies.add_client(&server.name, client)?;
        match surveyed.wanted {
            Placement::Direct => self.remove_copied_filters(server, surveyed),
            Placement::Search | Placement::InPlace => Ok(server),
        }
    }

    /// Notes in the receipt what a window will need to know: which rules the user has given up,
    /// and where the client's files are.
    fn note_modes(&self, installation: &mut FileEdit, file: &FileSurvey) {
        if !installation.draft.is_changed()
            && !installation.receipt.has_changes()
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
                let servers = file.servers.iter();
                let searched = servers.filter(|server| server.wanted == Placement::Search);
                for rule in searched.flat_map(|server| &server.rules) {
                    modes.waived.insert((rule.file.clone(), rule.text.clone()));
                }
            }
        }
    }
}
