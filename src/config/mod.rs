//! Files in, validated values out.
//!
//! A config goes through three stages: [`Document`] (syntax), [`dialect`] (each client's spelling to ours) and
//! [`Config`] (types). Variables stay unexpanded until a window needs the server; see [`launch`].

pub mod dialect;
mod document;
pub mod edit;
mod env_file;
mod keys;
pub mod launch;
mod login_shell;
pub mod masking;
mod patterns;
mod server;
mod settings;
mod spelling;
#[cfg(test)]
mod tests;
pub mod variables;
mod watcher;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use document::{ConfigError, Document, Format};
use indexmap::IndexMap;
pub use keys::json_schema;
pub use login_shell::{LoginShell, print_environment};
pub use patterns::Globs;
pub use server::{OAuthEntry, Rule, Scope, Server, ServerEntry, Start, TransportKind, check_name};
pub use settings::*;
pub use watcher::watch;

use crate::base::Json;
use crate::base::files;

/// The server whose tools the router itself provides.
pub const BUILT_IN: &str = "router";

#[derive(Debug, Default)]
pub struct Config {
    pub path: PathBuf,
    /// False where the defaults stand in for a file that is missing or broken.
    pub is_from_file: bool,
    pub settings: Settings,
    pub servers: IndexMap<String, Arc<Server>>,
    /// What was ignored or guessed, each with its place in the file.
    pub warnings: Vec<String>,
}

impl Config {
    pub fn empty(path: &Path) -> Self {
        Self {
            path: path.to_owned(),
            ..Self::default()
        }
    }

    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        Self::parse(path, files::read_text(path)?)
    }

    pub fn parse(path: &Path, text: String) -> Result<Self, ConfigError> {
        let document = Document::parse(path, text)?;
        document.reject_duplicates()?;
        let mut config = Self {
            is_from_file: true,
            ..Self::empty(path)
        };
        let found = dialect::find_servers(&document, dialect::Dialect::Unknown)?;

        let holds_servers = |key: &str| {
            dialect::CONTAINER_KEYS.contains(&key)
                || found
                    .iter()
                    .any(|it| it.place.first().is_none_or(|first| first == key))
        };
        let rest: Json = document
            .root()
            .clone()
            .into_iter()
            .filter(|(key, _)| !holds_servers(key))
            .collect();
        config.warnings.extend(
            keys::unknown_settings(&rest)
                .iter()
                .map(|key| document.remark(&key.place, key)),
        );
        config.settings = document.typed(&[], rest)?;

        for found in found {
            let place = found.place.clone();
            let (server, warnings) = Server::validate(found, &document, &config.settings)?;
            config.warnings.extend(warnings);
            if let Some(earlier) = config.servers.insert(server.name.clone(), Arc::new(server)) {
                return Err(document.error(
                    &place,
                    format!("a server named `{}` is already defined", earlier.name),
                ));
            }
        }
        Ok(config)
    }

    /// Where relative paths start.
    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new("."))
    }
}
