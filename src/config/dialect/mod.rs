//! Reads the servers in any client's file, and translates their entries to the router's keys.
//!
//! `layout.rs` finds the entries. `translation.rs` passes each through one file for each topic:
//! `transport.rs`, `timeouts.rs`, `rules.rs`, `variables.rs` and `auth.rs`.

mod auth;
mod client;
mod layout;
mod paths;
mod raw_entry;
mod rules;
mod sandbox;
mod timeouts;
mod translation;
mod transport;
mod variables;

pub use client::Dialect;
pub use layout::entry_at;
pub use layout::{CONTAINER_KEYS, find_servers, free_name};
pub use paths::{is_relative_path, split_option};
pub use raw_entry::RawEntry;
pub use rules::ENABLED_KEYS;
pub use rules::{ALLOW_KEYS, DENY_KEYS, is_tool_filter};
pub use transport::LAUNCH_KEYS;
pub use variables::has_bare_variable;
