//! How messages travel to and from a server: over its stdio, or over HTTP.

pub mod adapter;
mod bounded;
mod log_quota;
pub mod remote;
mod stderr;
mod stdio;

pub use bounded::{Bounded, Departure};
pub use stderr::Stderr;
pub use stdio::StdioTransport;
