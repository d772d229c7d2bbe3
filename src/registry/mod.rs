//! The MCP registry: finds servers in it, and turns one into a config entry.
//!
//! Only commands use it, and only when the user asks. All of its text is untrusted.

mod api;
mod catalog;
mod entry;
mod inputs;
mod launcher;
mod model;
mod update;

pub use api::{Api, RegistryError};
pub use catalog::{Catalog, Summary};
pub use entry::{Installation, Source};
pub use inputs::{Inputs, Question};
pub use model::{Record, Status};
pub use update::Update;
