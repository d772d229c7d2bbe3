//! One instance of a server: the actor that owns its lifecycle, and the task of each of its runs.
//!
//! `actor.rs` has `runner.rs` carry out a run: `startup.rs` starts the server on a `carrier.rs`,
//! and `serving.rs` looks after it.

mod actor;
mod carrier;
mod fetch;
mod handle;
mod masking;
mod package;
mod runner;
mod serving;
mod startup;

pub use actor::start_instance;
pub use carrier::Host;
pub use handle::{Blueprint, Instance, Lease, State, Stop, Unavailable, Usage};
pub use runner::{RunContext, ServerRunner};
pub use startup::{Memo, StartError, try_once};
