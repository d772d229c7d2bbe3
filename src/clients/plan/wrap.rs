//! Plans to put a local server behind `mcp-router run`, in place of any copy that it had.

use std::sync::Arc;

use clap::ValueEnum;

use super::carry::Carried;
use super::counterpart;
use super::file_edit::{FileEdit, Outcome};
use super::import::add_default_timeouts;
use super::installer::Installer;
use crate::clients::error::EditorError;
use crate::clients::read::survey::{FileSurvey, Placement, Surveyed};
use crate::clients::rules::identity::{has_filters, has_same_launch};
use crate::config::dialect::free_name;
use crate::config::sandbox::Sandbox;
use crate::config::{Scope, Server, Start, check_name, child_place};

impl Installer<'_> {
    /// Wraps a server's entry. Returns false if the server can only run from its copy.
    pub(super) fn wrap(
        &mut self,
        edit: &mut FileEdit,
        file: &FileSurvey,
        surveyed: &Surveyed,
        outcome: &mut Outcome,
    ) -> Result<bool, EditorError> {
        let (place, writer) = (&surveyed.entry.raw.place, self.writer(file));
        if let Some(wrapper) = surveyed.wrapper.clone() {
            let wrapper = writer.refresh_wrapper(wrapper);
            if surveyed
                .wrapper
                .as_ref()
                .is_some_and(|old| old.0 != wrapper.0)
            {
                edit.write(place, Some(&wrapper.around(&surveyed.entry.written)))?;
                edit.notes
                    .push(format!("{} gets the router's present path", outcome.name));
            }
            return Ok(true);
        }
        let config = &self.copies.config;
        let copy = counterpart::of_moved(config, file, surveyed).cloned();
        let outdated = counterpart::outdated(config, file, surveyed).cloned();
        let mut entry = surveyed.entry.written.clone();
        let mut options = Vec::from_iter((entry["required"] == true).then(|| "--wait".to_owned()));
        if let (Some(copy), Ok(theirs)) = (&copy, &surveyed.entry.server) {
            let mut carried = Carried::new(
                &entry,
                &theirs.entry,
                &copy.entry,
                &surveyed.added_variables,
            );
            options.extend(options_for(
                copy,
                theirs,
                file.is_of_project(surveyed),
                &mut carried.lost,
            ));
            if !carried.lost.is_empty() {
                let keys = carried.lost.join(", ");
                outcome.warnings.push(format!("it stays defined in the router's config, as its entry cannot hold your change of {keys}"));
                return Ok(false);
            }
            if !carried.changed.is_empty() {
                edit.receipt.outdate_backup();
                outcome.warnings.push(format!(
                    "its entry gets your change of {} from the router's config",
                    carried.changed.join(", ")
                ));
            }
            entry = carried.entry;
        }
        let name = match copy.as_ref().or(outdated.as_ref()) {
            Some(copy) => copy.name.clone(),
            None => self.name_for(file, surveyed),
        };
        if surveyed.current == Placement::InPlace
            && config
                .entry_named(&name)
                .is_some_and(|it| !it.is_runnable())
        {
            outcome.placement = Placement::InPlace;
            outcome.reason = format!("its copy in the router's config, {name}, is off");
            return Ok(true);
        }
        edit.write(
            place,
            Some(
                &writer
                    .wrapper(&name, &options, file.is_shared)
                    .around(&entry),
            ),
        )?;
        edit.receipt.forget(place);
        let wrapped = surveyed.package().map(|package| (place.clone(), package));
        edit.receipt
            .modes
            .get_or_insert_default()
            .wrapped
            .extend(wrapped);
        if let Some(copy) = copy.or(outdated) {
            outcome.warnings.extend(self.release(copy, file, surveyed)?);
        }
        if self
            .copies
            .config
            .entry_named(&name)
            .is_some_and(|it| has_filters(&it.entry))
        {
            outcome
                .warnings
                .push(format!("the router's own rules for {name} apply to it too"));
        }
        Ok(true)
    }

    /// Picks a name under which no other client's filters, and no other server's switch, apply.
    fn name_for(&self, file: &FileSurvey, surveyed: &Surveyed) -> String {
        let is_same = |ours: &Server| {
            surveyed
                .entry
                .server
                .as_ref()
                .is_ok_and(|it| has_same_launch(&ours.entry, &it.entry))
        };
        let binds_wrongly = |ours: &Arc<Server>| {
            let is_foreign = !ours.is_from(&self.survey.client_id);
            (is_foreign && self.filters.are_in(ours)) || (!ours.is_runnable() && !is_same(ours))
        };
        let is_taken = |name: &str| {
            check_name(name).is_err()
                || self
                    .copies
                    .config
                    .servers
                    .get(name)
                    .is_some_and(binds_wrongly)
        };
        free_name(&surveyed.entry.server_name(), &file.file.label(), is_taken)
    }

    /// Removes a copy that the client no longer needs, unless another does. Says what it did.
    fn release(
        &mut self,
        copy: Arc<Server>,
        file: &FileSurvey,
        surveyed: &Surveyed,
    ) -> Result<Option<String>, EditorError> {
        let name = &copy.name.clone();
        let needs_it = |file, other: &Surveyed| {
            !other.is_to_be_wrapped()
                && counterpart::of_moved(&self.copies.config, file, other)
                    .is_some_and(|it| it.name == *name)
        };
        if self
            .survey
            .files
            .iter()
            .any(|file| file.servers.iter().any(|it| needs_it(file, it)))
        {
            return Ok(None);
        }
        let copy = self.remove_copied_filters(copy, surveyed)?;
        if self.copies.remove_client(&copy, &self.survey.client_id)? {
            return Ok(None);
        }
        if surveyed.has_copy() && self.called_by_others.contains(name) {
            return Ok(Some(format!(
                "its copy, {name}, stays in the router's config, as another client or a command has used it"
            )));
        }
        let mut imported = surveyed.entry.raw.fields.clone();
        add_default_timeouts(&mut imported, file.file.client);
        let timeouts = self
            .copies
            .draft
            .document()
            .get(&child_place(&copy.place, "timeouts"));
        let also = Vec::from_iter((timeouts == imported.get("timeouts")).then_some("timeouts"));
        self.copies.released.insert(name.clone(), also);
        Ok(Some(format!(
            "its copy, {name}, leaves the router's config; your rules for it stay"
        )))
    }
}

/// Returns the options of `run` for what the user has set in a copy, and adds to `lost` the keys
/// that have none.
fn options_for(
    copy: &Server,
    theirs: &Server,
    is_of_project: bool,
    lost: &mut Vec<String>,
) -> Vec<String> {
    let (ours, theirs) = (&copy.entry, &theirs.entry);
    let mut options = Vec::new();
    // Earlier releases wrote this scope for a project's servers by themselves.
    let is_automatic = is_of_project && copy.scope == Scope::Workspace;
    if copy.is_shared()
        && !is_automatic
        && let Some(scope) = copy.scope.to_possible_value()
    {
        options.extend(["--scope".to_owned(), scope.get_name().to_owned()]);
    }
    options.extend((ours.start == Start::Eager).then(|| "--eager".to_owned()));
    match &ours.sandbox {
        same if *same == theirs.sandbox => {}
        Some(Sandbox::Workspace(true)) => options.push("--sandbox".into()),
        Some(Sandbox::Custom(_)) => lost.push("sandbox".into()),
        Some(Sandbox::Workspace(false)) | None => {}
    }
    if ours.workspaces.is_some() && ours.workspaces != theirs.workspaces {
        lost.push("workspaces".into());
    }
    options
}
