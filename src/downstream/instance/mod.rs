//! One instance of a server: the actor that owns its lifecycle, and the task of each of its runs.

mod actor;
mod carrier;
mod handle;
mod runner;
mod startup;

pub use actor::start_instance;
pub use handle::{Instance, Lease, Message, State, Unavailable};
pub use runner::{RunContext, ServerRunner};
pub use startup::{StartError, try_once};
