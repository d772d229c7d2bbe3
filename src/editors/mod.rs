//! The editors and agents that the router can move servers out of, which are called clients.
//!
//! `clients/` has one file for each. The rest works on any of them, in this order:
//!
//! 1. `files.rs`, `entries.rs` and `scanner.rs` read a client's servers and rules.
//! 2. `survey.rs` chooses a mode for each server.
//! 3. `import.rs` and `install.rs` plan the changes to our config and to the client's files.
//! 4. `receipt.rs` records them, so that they can be undone.
//! 5. `exclusions.rs` reads it all again when a window connects.
//!
//! Nothing here prints, and all of it blocks on files.

mod approvals;
mod client;
mod clients;
mod differences;
mod entries;
mod error;
mod exclusions;
mod files;
mod git;
mod identity;
mod import;
mod install;
mod locations;
mod receipt;
mod router_entry;
mod rule;
mod scanner;
mod survey;

pub use client::Client;
pub use clients::{CLIENTS, checked_client_id, client_named, window_client};
pub use entries::{Entry, Role};
pub use error::EditorError;
pub use exclusions::{Exclusion, Exclusions, installed_client_named};
pub use files::ClientFile;
pub use import::{Imported, Importer};
pub use install::{Installation, Installer};
pub use locations::Locations;
pub use receipt::{Receipt, back_up};
pub use survey::{Mode, Placement, Request, Survey, Surveyed};
