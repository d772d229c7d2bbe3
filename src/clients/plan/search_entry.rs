//! Adds, updates or removes the search entry in one of a client's files, with its approvals.

use serde_json::Value;

use super::file_edit::FileEdit;
use super::router_entry::EntryWriter;
use crate::clients::error::EditorError;
use crate::clients::known::Approvals;
use crate::clients::read::entries::{Entry, Role};
use crate::clients::read::form::{self, SEARCH_ENTRY_NAME};
use crate::clients::read::receipt::Receipt;
use crate::clients::read::survey::{FileSurvey, Survey};
use crate::clients::read::survey::{Mode, Placement};
use crate::clients::read::{entry_rules, git};
use crate::clients::rules::locations::Locations;
use crate::clients::rules::rule::{Effect, Subject};
use crate::config::dialect::free_name;
use crate::config::{Place, Server, Toolset, child_place};
use crate::wire::into_object;

/// Plans the search entry of one file, once its servers have been placed.
pub struct SearchEntry<'a> {
    pub writer: EntryWriter<'a>,
    pub locations: &'a Locations,
    pub survey: &'a Survey,
    pub file: &'a FileSurvey,
    /// The servers that the client reaches by search, from any of its files.
    pub searched: &'a [&'a Server],
    pub toolset: Toolset,
}

/// Returns the place of Gemini CLI's and Qwen Code's list of the only servers that may run.
fn allowed_list() -> Place {
    vec!["mcp".to_owned(), "allowed".to_owned()]
}

fn has_allowed_list(installation: &FileEdit) -> bool {
    installation
        .get(&allowed_list())
        .is_some_and(|list| list.is_array())
}

fn has_searched_server(installation: &FileEdit) -> bool {
    let mut outcomes = installation.outcomes.iter();
    outcomes.any(|outcome| outcome.placement == Placement::Search)
}

impl SearchEntry<'_> {
    /// Plans the change. `settings` gets the change to another file, if approvals are kept there.
    pub fn place(
        &self,
        installation: &mut FileEdit,
        settings: &mut Option<FileEdit>,
    ) -> Result<(), EditorError> {
        let mut entries = self.file.router_entries.iter();
        let existing = entries.find(|it| it.role == Role::Search && !it.is_under_projects());
        let place = match existing {
            Some(entry) if self.is_obsolete(entry) => {
                installation.write(&entry.raw.place, None)?;
                installation.receipt.forget(&entry.raw.place);
                let note = "the search entry is removed";
                installation.notes.push(note.into());
                return Ok(());
            }
            // One behind a wrapper is the user's own work.
            Some(entry) if !form::starts_router(&entry.written) => return Ok(()),
            Some(entry) => entry.raw.place.clone(),
            None if self.is_wanted(installation) => self.free_place(installation),
            None => return Ok(()),
        };
        let name = place.last().map_or(SEARCH_ENTRY_NAME, String::as_str);

        let entry = self.write(name, existing);
        let notes = &mut installation.notes;
        match existing {
            None => notes.push(format!("{name} is added, with the meta-tools")),
            Some(old) if old.written != entry => notes.push(format!("{name} is updated")),
            Some(_) => {}
        }
        installation.set(&place, &entry)?;
        installation.has_search_entry = true;
        if has_searched_server(installation) && has_allowed_list(installation) {
            installation.append(&allowed_list(), name.into())?;
        }
        if self.loses_approvals() {
            self.approve(name, installation, settings)?;
        }
        Ok(())
    }

    /// Whether `--mode direct` leaves no use for an entry that `install` added.
    fn is_obsolete(&self, entry: &Entry) -> bool {
        let added = (entry.raw.place.clone(), None);
        self.survey.mode == Some(Mode::Direct)
            && self.searched.is_empty()
            && self.file.receipt.replaced.contains(&added)
    }

    /// Whether a file that has no search entry is to get one.
    fn is_wanted(&self, installation: &FileEdit) -> bool {
        let file = &self.file.file;
        if file.client.is_old_file(&file.path) {
            return false;
        }
        if file.project.is_some() {
            return has_searched_server(installation);
        }
        if !self.searched.is_empty() {
            return true;
        }
        // A list of the only servers that may run would refuse it.
        let mut rules = self.survey.rules.iter();
        let is_refused =
            has_allowed_list(installation) || rules.any(|it| it.subject == Subject::EveryLaunch);
        !is_refused && self.survey.mode != Some(Mode::Direct)
    }

    /// Picks the place of a new search entry: in the client's map, or beside an unknown client's
    /// other entries.
    fn free_place(&self, installation: &FileEdit) -> Place {
        let client = self.survey.client;
        let nested = vec!["mcp".to_owned(), "servers".to_owned()];
        let beside = self.file.servers.first().map(|it| &it.entry.raw.place);
        let map = match beside.and_then(|place| place.split_last()) {
            Some((_, map)) if !self.file.file.is_of_a_known_client() => map.to_vec(),
            _ if client.map == "mcp" && installation.get(&nested).is_some() => nested,
            _ => vec![client.map.to_owned()],
        };
        let servers = self.file.servers.iter().map(|server| &server.entry);
        let names = Vec::from_iter(servers.chain(&self.file.router_entries).map(Entry::name));
        let name = free_name(SEARCH_ENTRY_NAME, "shared", |name| names.contains(&name));
        child_place(&map, &name)
    }

    /// Returns the entry as it is to stand in the file.
    fn write(&self, name: &str, existing: Option<&Entry>) -> Value {
        // A rule on `execute_tool` would not cover a second way to run tools.
        let has_read_only_tool = !self.is_restricted(name, existing);
        let writer = &self.writer;
        let mut entry = into_object(match existing {
            Some(old) => writer.refresh_search(&old.written, self.searched, has_read_only_tool),
            None => writer.search(self.searched, has_read_only_tool),
        });
        if self.loses_approvals() {
            let approvals = self.survey.client.approvals;
            approvals.add_to_entry(&mut entry, self.toolset);
        }
        entry.into()
    }

    /// Whether a rule restricts some of the tools of the entry with this name.
    fn is_restricted(&self, name: &str, existing: Option<&Entry>) -> bool {
        let path = &self.file.file.path;
        let within = existing.map_or(Vec::new(), |entry| entry_rules::find(path, entry));
        self.survey.rules.iter().chain(&within).any(|rule| {
            // A rule that is only the entry's name is about all of it.
            rule.effect == Effect::Restricts
                && !rule.is_catch_all()
                && rule.text != name
                && rule.may_name(name)
        })
    }

    /// Whether a server with approved tools goes behind the meta-tools now.
    fn loses_approvals(&self) -> bool {
        self.survey.servers().any(|server| {
            server.wanted == Placement::Search
                && server.current != Placement::Search
                && server.rules.iter().any(|it| it.effect == Effect::Approves)
        })
    }

    /// Approves the meta-tools that run nothing in the client's settings, and says how that went.
    fn approve(
        &self,
        name: &str,
        installation: &mut FileEdit,
        settings: &mut Option<FileEdit>,
    ) -> Result<(), EditorError> {
        let client = self.survey.client;
        let changes = client.approvals.settings_changes(name, self.toolset);
        let is_approved = match client.approvals {
            Approvals::Unknown => false,
            Approvals::SettingsList {
                file: Some(pattern),
                ..
            } => {
                if settings.is_none() {
                    *settings = self.open_settings(pattern);
                }
                match settings {
                    Some(settings) => settings.change_settings(changes)?,
                    None => false,
                }
            }
            _ => installation.change_settings(changes)?,
        };
        installation.notes.push(if is_approved {
            "the meta-tools that run nothing are approved; execute_tool is not, since it can run \
             any tool"
                .into()
        } else {
            format!("{} will ask about each meta-tool", client.name)
        });
        Ok(())
    }

    /// Opens the file that has the client's approvals, unless git tracks it or it cannot be read.
    fn open_settings(&self, pattern: &str) -> Option<FileEdit> {
        let path = self.locations.locate(pattern)?;
        if git::may_be_tracked(&path) {
            return None;
        }
        let receipt = Receipt::for_file(self.writer.home, self.writer.client_id, &path).ok()?;
        let mut settings = FileEdit::new(receipt).ok()?;
        let note = "the approvals of the meta-tools go here";
        settings.notes.push(note.into());
        Some(settings)
    }
}
