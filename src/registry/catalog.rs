//! A local copy of a registry's list, and search over it. The API itself matches only parts of names.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::api::{Api, RegistryError, list_url};
use super::launcher::Launcher;
use super::model::{Record, Status};
use super::update::Update;
use crate::base::home::Home;
use crate::base::{digest, files, limits, text};
use crate::config::package::program_name;
use crate::search::{Document, Index, Query, Search, Segment, Synonyms, rank};

/// How long a copy is used without asking for changes.
const FRESH_FOR: SignedDuration = SignedDuration::from_hours(1);
/// How far before the last refresh the next one starts, in case the two clocks differ.
const OVERLAP: SignedDuration = SignedDuration::from_hours(24);

/// What is kept of a server's latest version.
#[derive(Serialize, Deserialize)]
pub struct Summary {
    pub name: String,
    pub version: String,
    pub title: String,
    pub description: String,
    pub status: Status,
    /// The kinds of package that it comes as, such as `npm`, and `remote` if it has a URL.
    pub sources: Vec<String>,
    /// The launcher and the pinned name of each package that the router can run.
    pub pins: Vec<(String, String)>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Catalog {
    /// When the last complete refresh began.
    pub refreshed: Option<Timestamp>,
    servers: BTreeMap<String, Summary>,
    /// When a refresh began that has not ended, and the cursor of its next page.
    unfinished: Option<(Timestamp, String)>,
    #[serde(skip)]
    path: PathBuf,
}

impl Catalog {
    /// Reads the copy of this registry. One that is missing or damaged counts as empty.
    pub fn load(home: &Home, base: &str) -> Result<Self, RegistryError> {
        let name = format!("{}.json", digest(list_url(base)?.as_str()));
        let path = home.root().join("registry").join(name);
        let stored = std::fs::read(&path).unwrap_or_default();
        Ok(Self {
            path,
            ..serde_json::from_slice(&stored).unwrap_or_default()
        })
    }

    pub fn is_fresh(&self) -> bool {
        let age = self
            .refreshed
            .map(|then| Timestamp::now().duration_since(then));
        age.is_some_and(|age| age.abs() < FRESH_FOR)
    }

    /// Fetches what has changed, and saves the copy. `on_page` is told how many servers it has.
    pub async fn refresh(
        &mut self,
        api: &Api,
        on_page: impl Fn(usize),
    ) -> Result<(), RegistryError> {
        let outcome = self.fetch_changes(api, on_page).await;
        if !outcome.as_ref().is_err_and(RegistryError::may_pass) {
            self.unfinished = None;
        }
        // A copy that cannot be saved is fetched again next time.
        let _ = files::write_cache(&self.path, &serde_json::to_vec(self).unwrap_or_default());
        outcome
    }

    async fn fetch_changes(
        &mut self,
        api: &Api,
        on_page: impl Fn(usize),
    ) -> Result<(), RegistryError> {
        let (began, mut cursor) = self.unfinished.clone().unzip();
        let began = began.unwrap_or_else(Timestamp::now);
        let since = self
            .refreshed
            .and_then(|then| then.min(began).checked_sub(OVERLAP).ok());
        let mut used_cursors = HashSet::new();
        loop {
            let page = api.page(since, cursor.as_deref()).await?;
            page.records
                .into_iter()
                .for_each(|record| self.update(record));
            on_page(self.servers.len());
            let Some(next) = page.next_cursor else {
                break;
            };
            if !used_cursors.insert(next.clone()) || used_cursors.len() > limits::PAGES_PER_LIST {
                return Err(RegistryError::Endless);
            }
            self.unfinished = Some((began, next.clone()));
            cursor = Some(next);
        }
        self.refreshed = Some(began);
        Ok(())
    }

    fn update(&mut self, record: Record) {
        let status = record.official().status;
        let is_superseded = record.official().is_latest == Some(false);
        let server = record.server;
        if status == Status::Deleted || is_superseded {
            if self
                .servers
                .get(&server.name)
                .is_some_and(|it| !is_superseded || it.version == server.version)
            {
                self.servers.remove(&server.name);
            }
            return;
        }
        let pin_of = |package| {
            let launcher = Launcher::of(package).ok()?;
            Some((
                launcher.command().0.to_owned(),
                launcher.pinned(package, &server.version).ok()?,
            ))
        };
        let pins = server.packages.iter().filter_map(pin_of).collect();
        let mut sources = Vec::from_iter(server.packages.into_iter().map(|it| it.registry_type));
        if !server.remotes.is_empty() {
            sources.push("remote".to_owned());
        }
        sources.dedup();
        let summary = Summary {
            name: server.name.clone(),
            version: server.version,
            title: text::one_line(&server.title, 200),
            description: text::one_line(&server.description, 1000),
            status,
            sources,
            pins,
        };
        self.servers.insert(server.name, summary);
    }

    /// Finds the latest release of the package that a command line pins, if that is newer.
    pub fn update_for(&self, command: &str, args: &[String]) -> Option<Update> {
        let pins = self.servers.values().flat_map(|server| &server.pins);
        let program = program_name(command);
        let same_launcher = pins.filter(|(launcher, _)| launcher == program);
        Update::find(command, args, same_launcher.map(|(_, pin)| pin.as_str()))
    }

    /// Ranks the servers by keywords and synonyms, as tools are ranked. Best first.
    pub fn search(&self, query: &str, synonyms: &Synonyms, limit: usize) -> Vec<&Summary> {
        let servers = Vec::from_iter(self.servers.values());
        let segment = Segment::new(servers.iter().map(|server| {
            let (namespace, name) = server.name.split_once('/').unwrap_or(("", &server.name));
            Document {
                id: server.name.as_str().into(),
                // Most names start so, and would all match a search for GitHub.
                server: namespace.trim_start_matches("io.github."),
                name,
                description: &server.description,
                details: &server.title,
                ..Document::default()
            }
        }));
        let index = Index::new(vec![Arc::new(segment)]);
        let hits = rank(&Search {
            index: &index,
            query: &Query::parse(query, &index, synonyms, |_| false),
            embedding: None,
            tags: &[],
            limit,
            is_visible: &|_| true,
            is_failing: &|_| false,
            learning: None,
            workspace: None,
            now: 0,
        });
        hits.iter().map(|hit| servers[hit.place.position]).collect()
    }
}
