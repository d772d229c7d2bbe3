//! The history: what was searched for and called, kept in SQLite with pins and registrations.
//!
//! [`History`] is the handle. Its actor alone touches the database, and no SQLite type leaves
//! this module.

mod activity;
mod actor;
mod callers;
mod database;
mod event;
mod history;
mod queries;
mod queue;
mod report;
#[cfg(test)]
mod tests;
mod user_query;
mod writer;

pub use activity::{Action, Activity, ActivityFilter, ActivityReader};
pub use callers::callers_by_server;
pub use database::HistoryError;
pub use event::{
    CallDetails, CallRecord, Event, Origin, Outcome, PERSON, Pin, SearchRecord, ServerEventKind,
    UnknownOutcome, now_ms,
};
pub use history::History;
pub use queries::{LOST_PINS, StoredPin, StoredPins};
pub use report::{PastSearch, ServerEvent, Step, ToolUsage, UnknownId, UsageFilter, UsageRows};
pub use user_query::{QueryError, run_user_query};
