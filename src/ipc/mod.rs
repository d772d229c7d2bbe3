//! Both ends of the socket or pipe. It carries newline-delimited MCP, after an optional [`Hello`].

mod client;
mod control;
mod hello;
mod launcher;
mod server;
pub mod shim;

pub use client::{DaemonClient, IpcError, Streams};
pub use control::ControlRequest;
pub use hello::{EntryOptions, Hello};
pub use launcher::{Stopped, launch, reach, stop};
pub use server::{Control, serve};
