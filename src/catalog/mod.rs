//! What is on offer: the config and every server's tools, published together as immutable
//! snapshots.
//!
//! [`Catalog`] is the handle. It sends changes to the catalog actor, which owns the inputs and
//! builds a [`Snapshot`] from them.

mod actor;
mod builder;
mod cache;
mod config_file;
mod group;
mod handle;
mod inputs;
mod own_tools;
mod pins;
mod registration;
pub mod schema;
pub mod signature;
mod snapshot;
#[cfg(test)]
mod tests;
mod tool;

pub use config_file::{ConfigFile, Reload};
pub use group::{ToolGroup, Withheld};
pub use handle::{Catalog, CatalogError};
pub use own_tools::{BuiltInTool, MetaTool};
pub use pins::ToolChange;
pub use registration::Registration;
pub use snapshot::Snapshot;
pub use tool::{Tool, name_in};
