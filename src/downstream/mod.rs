//! The servers behind the router: starting them, talking to them, and starting them again.
//!
//! A [`Pool`] holds [`Instance`]s. Each has an actor that owns its lifecycle and hands out the
//! current [`Connection`]. Calls run on that connection in their own tasks, and never pass
//! through the actor.

mod adapter;
mod caller;
mod connection;
mod connector;
mod handshake;
mod health;
mod inbox;
mod instance;
mod lifecycle;
mod link;
mod lister;
mod listing;
mod masking;
mod pool;
mod progress;
mod remote;
mod runner;
mod sink;
mod stderr;
mod stdio;

pub use caller::{Caller, Unattended};
pub use connection::{CallError, Connection, Request};
pub use connector::{StartError, try_once};
pub use inbox::{ResourceSink, ResourceWatch};
pub use instance::{Instance, Lease, State, Unavailable};
pub use listing::{Listing, comparable_text, definition_digest};
pub use pool::Pool;
pub use progress::ProgressFor;
pub use remote::oauth;
pub use runner::RunContext;
pub use sink::{ListingSink, NotIndexed};
