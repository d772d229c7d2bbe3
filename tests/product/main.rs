//! Tests of the real binary, each in a temporary home directory. They share one test binary,
//! because each binary takes long to link.
//!
//! A test usually makes a `Scratch` (the home) and opens a `Window` (an editor's MCP client). The
//! servers behind the router are the fixture in `tests/fixture/`. Its default tools are `echo`,
//! `lines`, `whoami` and `act`, which follows the steps that `tests/fixture/steps.rs` lists.

#![allow(clippy::unwrap_used)]

mod support;

mod activity;
mod add;
mod agent_management;
mod approval;
mod arguments;
mod commands;
mod config_check;
mod config_edits;
mod direct;
mod embeddings;
mod exposed_tools;
mod extensions;
mod freezes;
mod heavy_loads;
mod history;
mod http_access;
mod http_api;
mod layers;
mod limits;
mod logs;
mod meta_tools;
mod migration;
mod oauth;
mod odd_servers;
mod ordinary_values;
mod oversight;
mod own_lists;
#[cfg(unix)]
mod ownership;
mod paging;
mod pending;
mod prompts;
mod protocol;
mod read_only_tool;
mod registry;
mod reload;
mod resources;
mod result_filters;
mod revisions;
mod rules;
mod sandbox;
mod scripts;
mod search;
mod search_replies;
mod secrets;
mod server_commands;
mod sql;
mod tool_switches;

// On macOS, a changed binary would lose its signature.
#[cfg(target_os = "linux")]
mod builds;
#[cfg(windows)]
mod windows;

// These use signals, shell scripts or Unix permissions.
#[cfg(unix)]
mod chaos;
#[cfg(unix)]
mod client_files;
#[cfg(unix)]
mod cost;
#[cfg(unix)]
mod daemon;
#[cfg(unix)]
mod doctor;
#[cfg(unix)]
mod environment;
#[cfg(unix)]
mod exclusions;
#[cfg(unix)]
mod import;
#[cfg(unix)]
mod launch;
#[cfg(unix)]
mod modes;
#[cfg(unix)]
mod real;
#[cfg(unix)]
mod remote_servers;
#[cfg(unix)]
mod server_failures;
#[cfg(unix)]
mod server_lifecycle;
#[cfg(unix)]
mod setup;
#[cfg(unix)]
mod sharing;
#[cfg(unix)]
mod tool_lists;
#[cfg(unix)]
mod upgrade;
#[cfg(unix)]
mod workspaces;
#[cfg(unix)]
mod wrapped;
