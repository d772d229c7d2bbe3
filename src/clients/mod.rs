//! The editors and agents that the router can move servers out of, which are called clients.
//!
//! `known/` describes each of them. The rest works on any, in this order:
//!
//! 1. `read/` finds a client's servers and rules.
//! 2. `plan/` chooses a mode for each server, and plans the changes to the client's files and to
//!    our config. `plan/exclusions.rs` does so again when a window connects, and `plan/audit.rs`
//!    for `doctor`.
//! 3. `apply/` writes the changes, and records them so that they can be undone.
//!
//! Nothing here prints, and all of it blocks on files.

mod apply;
mod error;
mod known;
mod plan;
mod read;

pub use apply::file_edit::FileEdit;
pub use apply::program::KeptCopy;
pub use apply::receipt::{Receipt, back_up};
pub use error::EditorError;
pub use known::Client;
pub use known::{CLIENTS, checked_client_id, client_named, window_client};
pub use plan::audit::{Fault, Finding};
pub use plan::counterpart::ClientFilters;
pub use plan::exclusions::{Exclusion, Exclusions, installed_client_named};
pub use plan::import::{Imported, Importer};
pub use plan::install::Installer;
pub use plan::placement::{Mode, ModeChoice, Placement};
pub use read::entries::{Entry, Role};
pub use read::files::ClientFile;
pub use read::locations::Locations;
pub use read::survey::{Survey, Surveyed};
