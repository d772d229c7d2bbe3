//! Compares a client's facts with the router's config, and plans what to change.

pub mod approvals;
pub mod audit;
pub mod counterpart;
pub mod differences;
pub mod exclusions;
pub mod import;
pub mod install;
pub mod placement;
pub mod router_entry;
pub mod search_entry;
