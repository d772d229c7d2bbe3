//! Runs work that cannot be interrupted, such as a script, in a process that can be killed.
//!
//! The process is this binary, as `mcp-router worker`. `process.rs` is the daemon's end, `child.rs`
//! is the worker's, and `protocol.rs` has what they say to each other.

mod child;
mod grep;
mod jq;
mod process;
mod protocol;
mod script;

pub use child::run;
pub use grep::Matches;
pub use process::{Worker, WorkerError};
pub use protocol::{InnerCall, Job, Report};
