//! Starts and keeps a window's processes, on the daemon's orders. It runs in the shim, or in a
//! command that is confined.
//!
//! The orders come on a connection of their own, so a client that has stopped reading cannot hold
//! them up. `downstream/keeper/` is the daemon's end.

mod orders;
mod run;

pub use orders::Keeper;
