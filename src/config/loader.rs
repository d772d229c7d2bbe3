//! A whole config, and the steps that make one from a file's text.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;

use super::dialect::{self, Dialect, RawEntry};
use super::document::{ConfigError, Document};
use super::server::Server;
use super::settings::Settings;
use super::unknown_keys;
use super::wrapped::Wrapped;
use crate::base::{Cause, Json, cause, files};

/// A validated config: the router's settings and its servers.
#[derive(Debug, Default)]
pub struct Config {
    pub path: PathBuf,
    /// False where the defaults stand in for a file that is missing or broken.
    pub is_from_file: bool,
    pub settings: Settings,
    /// By name, in the order of the file.
    pub servers: IndexMap<String, Arc<Server>>,
    /// The entries that start nothing, and only give rules to the wrapped servers of their name.
    pub rules: IndexMap<String, Arc<Server>>,
    /// What was ignored or guessed, each with its place in the file.
    pub warnings: Vec<Cause>,
}

impl Config {
    /// Makes a config with default settings and no servers, to stand in for the file at `path`.
    pub fn empty(path: &Path) -> Self {
        Self {
            path: path.to_owned(),
            ..Self::default()
        }
    }

    /// Reads and validates the file at `path`. Blocks.
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        Self::parse(path, files::read_text(path)?)
    }

    /// Validates `text` as the content of `path`, which gives the format and the base folder.
    pub fn parse(path: &Path, text: String) -> Result<Self, ConfigError> {
        let document = Document::parse(path, text)?;
        document.reject_duplicates()?;
        let entries = dialect::find_servers(&document, Dialect::Unknown)?;

        let mut warnings = Vec::new();
        let settings_fields = settings_fields(&document, &entries);
        for unknown in unknown_keys::in_settings(&settings_fields) {
            warnings.push(document.remark(&unknown.place, unknown.advice()));
        }
        let settings = document.deserialize(&[], settings_fields)?;

        let mut servers = IndexMap::new();
        for entry in entries {
            let server = Server::validate(entry, &document, &settings, &mut warnings)?;
            if servers.contains_key(&server.name) {
                let problem = cause!(
                    "a server named `{name}` is already defined",
                    name = server.name
                );
                return Err(document.error(&server.place, problem));
            }
            servers.insert(server.name.clone(), Arc::new(server));
        }
        let (rules, servers) = servers
            .into_iter()
            .partition(|(_, it): &(_, Arc<Server>)| it.entry.has_no_launch());
        Ok(Self {
            rules,
            path: path.to_owned(),
            is_from_file: true,
            settings,
            servers,
            warnings,
        })
    }

    /// Reads the entry at `place` again, after an edit of `document` that changed nothing else.
    pub fn update(&mut self, document: &Document, place: &[String]) -> Result<(), ConfigError> {
        let Some(entry) = dialect::entry_at(document, place) else {
            self.servers.retain(|_, it| it.place != place);
            return Ok(());
        };
        let server = Server::validate(entry, document, &self.settings, &mut Vec::new())?;
        let (into, other) = match server.entry.has_no_launch() {
            true => (&mut self.rules, &mut self.servers),
            false => (&mut self.servers, &mut self.rules),
        };
        other.shift_remove(&server.name);
        into.insert(server.name.clone(), Arc::new(server));
        Ok(())
    }

    /// Finds a server, or else the rules for wrapped servers of this name.
    pub fn entry_named(&self, name: &str) -> Option<&Arc<Server>> {
        self.servers.get(name).or_else(|| self.rules.get(name))
    }

    /// Makes the server for an entry in a client's file, with this config's rules and settings.
    pub fn wrap(&self, wrapped: &Wrapped) -> Server {
        let named = self.entry_named(&wrapped.name).map(Arc::as_ref);
        Server::wrap(wrapped, named, &self.settings, self.folder())
    }

    /// Returns the folder where the config's relative paths start.
    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new("."))
    }
}

/// Returns the top-level keys that hold no servers, and so must be settings.
fn settings_fields(document: &Document, entries: &[RawEntry]) -> Json {
    let mut fields = document.root().clone();
    fields.retain(|key, _| !dialect::CONTAINER_KEYS.contains(&key.as_str()));
    for entry in entries {
        match entry.place.first() {
            Some(key) => {
                fields.shift_remove(key);
            }
            // The whole file is this one entry.
            None => fields.clear(),
        }
    }
    fields
}
