//! Both ends of the socket or pipe. It carries newline-delimited MCP, after an optional [`Hello`].

mod client;
mod control;
mod hello;
mod keeper;
mod launcher;
mod server;
pub mod shim;

pub use client::{DaemonClient, IpcError};
pub use control::ControlRequest;
pub use hello::{EntryOptions, Hello};
pub use keeper::Keeper;
pub use launcher::{Stopped, launch, reach, stop};
pub use server::{Control, Server};
