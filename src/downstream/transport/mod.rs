//! How messages travel to and from a server: over its stdio, or over HTTP.
//!
//! These are our own transports. rmcp's decode results into types that drop fields, and do not say
//! whether a failed request had left.

mod ends;
mod log_quota;
mod messages;
pub mod remote;
mod stderr;
mod stdio;

pub use ends::{Input, Output, SendError};
pub use messages::{Inbound, Outbound};
pub use stderr::Stderr;
