//! The editors and agents that the router can move servers out of, which are called clients.
//!
//! `known/` describes each of them, with the means in `rules/`.
//! The rest works on any, in this order:
//!
//! 1. `read/` finds a client's servers and rules.
//! 2. `plan/` chooses a mode for each server, and plans the changes to the client's files and to
//!    our config. `plan/exclusions.rs` does so again when a window connects, and `plan/audit.rs`
//!    for `doctor`.
//! 3. `apply.rs` writes the changes, and records them so that they can be undone.
//!
//! Nothing here prints, and all of it blocks on files.

mod apply;
mod error;
mod known;
mod plan;
mod program;
mod read;
mod rules;

pub use apply::{apply, apply_restoration, back_up};
pub use error::EditorError;
pub use known::{CLIENTS, Client, checked_client_id, client_named, client_of_shell, window_client};
pub use plan::audit::{Fault, Finding, survey_all};
pub use plan::copies::Copies;
pub use plan::counterpart::ClientFilters;
pub use plan::exclusion::Exclusion;
pub use plan::exclusion_cache::ExclusionCache;
pub use plan::exclusions::{Exclusions, installed_client_named};
pub use plan::file_edit::FileEdit;
pub use plan::import::{Imported, Importer};
pub use plan::installer::Installer;
pub use plan::placement::ModeChoice;
pub use plan::uninstall::{Restoration, files_to_restore};
pub use program::{KeptCopy, lasting_path};
pub use read::entries::{Entry, Role};
pub use read::files::ClientFile;
pub use read::receipt::Receipt;
pub use read::survey::{Mode, Placement, Survey, Surveyed};
pub use rules::locations::Locations;
