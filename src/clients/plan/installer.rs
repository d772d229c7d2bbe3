//! What the plan for one client works with. `install.rs` and `wrap.rs` make the plan.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use serde_json::json;

use super::copies::Copies;
use super::counterpart::ClientFilters;
use super::router_entry::EntryWriter;
use crate::base::home::Home;
use crate::clients::error::EditorError;
use crate::clients::read::survey::{FileSurvey, Placement, Survey, Surveyed};
use crate::clients::rules::identity::has_same_filters;
use crate::clients::rules::locations::Locations;
use crate::config::Server;
use crate::config::dialect::Dialect;

/// Plans the changes for one client. It may also change the draft of the router's config.
pub struct Installer<'a> {
    pub home: &'a Home,
    /// This binary.
    pub program: &'a Path,
    pub locations: &'a Locations,
    pub survey: &'a Survey,
    pub filters: &'a ClientFilters,
    pub copies: &'a mut Copies,
    /// The servers that a command, or a client that they did not come from, has called.
    pub called_by_others: &'a HashSet<String>,
}

impl<'a> Installer<'a> {
    pub(super) fn writer(&self, file: &FileSurvey) -> EntryWriter<'a> {
        EntryWriter {
            client: self.survey.client,
            client_id: &self.survey.client_id,
            shape: file.entry_shape(),
            home: self.home,
            program: self.program,
        }
    }

    /// A direct entry keeps its filters in the client, so a copy of them that only this client uses
    /// is removed.
    pub(super) fn remove_copied_filters(
        &mut self,
        mut server: Arc<Server>,
        surveyed: &Surveyed,
    ) -> Result<Arc<Server>, EditorError> {
        let theirs = surveyed.entry.server.as_ref();
        let has_their_filters = theirs.is_ok_and(|it| has_same_filters(&server.entry, &it.entry));
        if self.has_mistaken_denial(&server, surveyed) {
            server = self.copies.put(&server, &["deny"], None)?;
        }
        if has_their_filters
            && server
                .entry
                .from_clients
                .iter()
                .all(|it| *it == self.survey.client_id)
        {
            for key in ["allow", "deny", "confirm"] {
                server = self.copies.put(&server, &[key], None)?;
            }
        }
        Ok(server)
    }

    /// Whether a server has the denial of every tool that the first release made of OpenCode's
    /// `"tools": { "a_*": false }`, even where some tools were switched on again.
    fn has_mistaken_denial(&self, server: &Server, surveyed: &Surveyed) -> bool {
        let name = surveyed.entry.name();
        let switches = [format!("{name}_*"), format!("{name}*")];
        self.survey.client.dialect == Dialect::OpenCode
            && surveyed.current == Placement::Search
            && !server.is_moved()
            && json!(server.entry.deny) == json!(["*"])
            && surveyed.rules.iter().any(|it| switches.contains(&it.text))
    }
}
