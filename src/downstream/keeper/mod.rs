//! The daemon's side of a keeper: the part of a shim that starts its window's processes.
//!
//! A process that the shim starts has its client's sandbox, umask and limits. The shim lends the
//! daemon the pipes and keeps them open, so the process outlives the daemon.

mod handle;
pub mod protocol;

pub use handle::{KeeperHandle, KeptProcess};
