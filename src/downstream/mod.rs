//! The servers behind the router: starting them, talking to them, and starting them again.
//!
//! Each [`Instance`] has an actor that owns its lifecycle and hands out the current
//! [`Connection`]. Calls run on that connection in their own tasks, and never pass through the
//! actor.

mod connection;
mod instance;
mod listing;
mod transport;

pub use connection::{
    CallError, Caller, Connection, Outgoing, ProgressFor, ResourceSink, ResourceWatch, Unattended,
};
pub use instance::{
    Instance, Lease, Message, RunContext, ServerRunner, StartError, State, Unavailable,
    start_instance, try_once,
};
pub use listing::{
    Listing, ListingOwner, ListingSink, NotIndexed, comparable_text, definition_digest, hash_of,
};
pub use transport::remote;
