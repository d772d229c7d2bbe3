//! Files in, validated values out.
//!
//! A config goes through three stages: [`Document`] (syntax), [`dialect`] (each client's keys to
//! ours) and [`Config`] (types). `loader.rs` runs them, and is the file to read first. Variables
//! stay unexpanded until a window needs the server; see `launch/`.
//!
//! The files here import each other by name and in one direction, never through this one.

pub mod credentials;
pub mod dialect;
mod document;
pub mod edit;
mod entry;
pub mod facts;
mod globs;
mod json_tree;
mod loader;
mod offsets;
pub mod package;
mod patch;
pub mod sandbox;
mod schema;
mod server;
mod settings;
#[cfg(test)]
mod tests;
mod tool_switch;
mod unknown_keys;
mod watcher;
mod wrapped;

pub use document::{ConfigError, Document, Format, Place, child_place};
pub use entry::{BadRedirectUri, InheritEnv, OAuthEntry, Scope, ServerEntry, Start, TransportKind};
pub use loader::Config;
pub use package::Package;
pub use schema::json_schema;
pub use server::{BUILT_IN, Rule, Server, check_name};
pub use settings::*;
pub use watcher::watch;
pub use wrapped::{RunOptions, Wrapped};
