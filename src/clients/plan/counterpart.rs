//! Finds the server in the router's config that stands for a client's entry.

use std::sync::Arc;

use crate::base::home::Home;
use crate::clients::read::files::ClientFile;
use crate::clients::read::survey::Placement;
use crate::clients::read::survey::{FileSurvey, Survey, Surveyed};
use crate::clients::rules::identity::{
    has_filters, has_same_filters, has_same_launch, keeps_filters,
};
use crate::clients::rules::locations::Locations;
use crate::clients::rules::scanner::Scanner;
use crate::config::{Config, Server, ServerEntry};

/// The clients' entries that have tool filters, each with its client's id.
///
/// They tell two kinds of rule in the router's config apart. A filter that was copied from a client
/// binds only that client. A rule that the user wrote binds them all.
#[derive(Default)]
pub struct ClientFilters {
    filtered: Vec<(String, Arc<Server>)>,
    /// The names of the servers that are wrapped, or are about to be, each with its client's id.
    wrapped: Vec<(String, String)>,
}

impl ClientFilters {
    /// Collects them from `surveys`, and from the files of every other client.
    pub fn collect(home: &Home, locations: &Locations, surveys: &[Survey]) -> Self {
        let mut filters = Self::default();
        for file in surveys.iter().flat_map(|survey| &survey.files) {
            filters.add(file);
        }
        let mut scanner = Scanner::new(locations);
        for file in ClientFile::of_every_client(home, locations).concat() {
            let is_surveyed = surveys
                .iter()
                .flat_map(|it| &it.files)
                .any(|it| it.file.path == file.path);
            if !is_surveyed && let Ok(file) = FileSurvey::read(home, &file, &mut scanner) {
                filters.add(&file);
            }
        }
        filters
    }

    pub fn is_wrapped_elsewhere(&self, name: &str, client: &str) -> bool {
        self.wrapped.iter().any(|it| it.0 == name && it.1 != client)
    }

    fn add(&mut self, file: &FileSurvey) {
        let wrapped = file.servers.iter().filter(|it| it.is_to_be_wrapped());
        self.wrapped
            .extend(wrapped.map(|it| (it.entry.server_name(), file.file.client_id())));
        for surveyed in file.servers.iter().filter(|it| it.has_filters()) {
            if let Ok(server) = &surveyed.entry.server {
                self.filtered
                    .push((file.file.client_id(), Arc::clone(server)));
            }
        }
    }

    /// Whether a server of the router's has its rules from a client.
    pub fn are_in(&self, ours: &Server) -> bool {
        self.filtered.iter().any(|(client, theirs)| {
            ours.is_from(client)
                && has_same_launch(&ours.entry, &theirs.entry)
                && has_same_filters(&ours.entry, &theirs.entry)
        })
    }
}

/// Finds the server that an entry was moved to, if the config still has it.
pub fn of_moved<'a>(
    config: &'a Config,
    file: &FileSurvey,
    surveyed: &Surveyed,
) -> Option<&'a Arc<Server>> {
    if !surveyed.has_copy() {
        return None;
    }
    let theirs = &surveyed.entry.server.as_ref().ok()?.entry;
    let alike = || {
        let servers = config.servers.values();
        let alike = servers.filter(|ours| has_same_launch(&ours.entry, theirs));
        alike.min_by_key(|ours| rank(ours, theirs, &file.file))
    };
    if let Some(moved) = file.receipt.moved(&surveyed.entry.raw.place) {
        return config.servers.get(&moved.server).or_else(alike);
    }
    // The first release did not note the name, and the user may have edited the server since.
    let name = &surveyed.entry.raw.name;
    let labelled = format!("{name}-{}", file.file.label());
    alike()
        .or_else(|| config.servers.get(&labelled))
        .or_else(|| config.servers.get(name))
}

/// Finds the server that does all that an entry did. Behind the meta-tools it must also withhold
/// what the entry did. It may be switched off.
pub fn for_move<'a>(
    config: &'a Config,
    filters: &ClientFilters,
    file: &FileSurvey,
    surveyed: &Surveyed,
) -> Option<&'a Arc<Server>> {
    let theirs = &surveyed.entry.server.as_ref().ok()?.entry;
    let needs_filters =
        surveyed.wanted == Placement::Search && surveyed.current != Placement::Search;
    let is_fit = |ours: &Server| !needs_filters || keeps_filters(&ours.entry, theirs);
    if let Some(server) = of_moved(config, file, surveyed)
        && is_fit(server)
    {
        return Some(server);
    }
    let has_foreign_filters =
        |ours: &Server| filters.are_in(ours) && !has_same_filters(&ours.entry, theirs);
    let candidates = config.servers.values().filter(|ours| {
        has_same_launch(&ours.entry, theirs) && is_fit(ours) && !has_foreign_filters(ours)
    });
    candidates.min_by_key(|ours| rank(ours, theirs, &file.file))
}

/// Orders the servers that start what an entry does. The least suits it best.
fn rank(ours: &Server, theirs: &ServerEntry, file: &ClientFile) -> [bool; 4] {
    let has_other_filters = has_filters(&ours.entry) && !has_same_filters(&ours.entry, theirs);
    [
        !ours.is_runnable(),
        !ours.is_from(&file.client_id()),
        !keeps_filters(&ours.entry, theirs),
        has_other_filters,
    ]
}

/// Finds the copy of an entry that the user has since added to the client again.
pub fn outdated<'a>(
    config: &'a Config,
    file: &FileSurvey,
    surveyed: &Surveyed,
) -> Option<&'a Arc<Server>> {
    let place = &surveyed.entry.raw.place;
    let name = match file.receipt.moved(place) {
        Some(moved) => &moved.server,
        None => Some(&surveyed.entry.raw.name).filter(|_| file.receipt.covers(place))?,
    };
    config.servers.get(name).filter(|_| !surveyed.has_copy())
}
