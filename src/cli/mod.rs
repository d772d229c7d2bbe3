//! The commands, and all that is printed for people. `dispatch.rs` leads to each.

mod account;
mod add;
mod approve;
mod arguments;
mod config_edits;
mod connection;
mod control;
mod credentials;
mod dispatch;
mod doctor;
mod error;
mod history;
mod invocation;
mod logs;
mod output;
mod pending;
mod registry;
mod reports;
mod run;
mod setup;
mod skill;
mod sql;
mod terminal;
mod tokens;
mod tools;
mod trial;
mod uninstall;
mod update;

pub use dispatch::run;
pub(crate) use error::{CliError, Outcome};
pub(crate) use invocation::Invocation;
