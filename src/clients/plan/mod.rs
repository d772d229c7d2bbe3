//! Compares a client's facts with the router's config, and plans what to change.

pub mod approvals;
pub mod audit;
pub mod carry;
pub mod copies;
pub mod counterpart;
pub mod differences;
pub mod exclusion;
pub mod exclusion_cache;
pub mod exclusions;
pub mod file_edit;
pub mod import;
mod install;
pub mod installer;
pub mod placement;
pub mod router_entry;
pub mod search_entry;
pub mod uninstall;
mod wrap;
