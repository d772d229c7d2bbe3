//! Files in, validated values out.
//!
//! A config goes through three stages: [`Document`] (syntax), [`dialect`] (each client's keys to
//! ours) and [`Config`] (types). `loader.rs` runs them, and is the file to read first. Variables
//! stay unexpanded until a window needs the server; see [`launch`].
//!
//! The files here import each other by name and in one direction, never through this one.

mod baseline;
pub mod credentials;
pub mod dialect;
mod document;
pub mod edit;
mod entry;
mod env_file;
mod globs;
pub mod launch;
mod loader;
mod login_shell;
mod patch;
mod schema;
mod server;
mod settings;
#[cfg(test)]
mod tests;
mod unknown_keys;
pub mod variables;
mod watcher;

pub use document::{ConfigError, Document, Format};
pub use entry::{Scope, ServerEntry, Start, TransportKind};
pub use loader::Config;
pub use login_shell::{LoginShell, print_environment};
pub use schema::json_schema;
pub use server::{BUILT_IN, Rule, Server, check_name};
pub use settings::*;
pub use watcher::watch;
