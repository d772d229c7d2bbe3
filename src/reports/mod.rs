//! Reports on the router's state and usage, for meta-tools, commands and the dashboard.
//!
//! Each is a function that reads [`Reports`]. None changes anything.

pub mod instances;
pub mod log;
pub mod metrics;
pub mod savings;
pub mod servers;
mod sources;
pub mod summary;
pub mod tool_list;
pub mod usage;

pub use sources::Reports;
