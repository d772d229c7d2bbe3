//! The servers behind the router: starting them, and talking to them.
//!
//! Each [`Instance`] has an actor that owns its lifecycle and hands out the current
//! [`Connection`]. Calls run on that connection in their own tasks, and never pass through the
//! actor. A window's process is started by its shim, which `keeper/` talks to.

mod connection;
mod instance;
pub mod keeper;
mod last_start;
mod listing;
mod transport;

pub use connection::{
    CallError, Caller, CloseReason, Connection, Outgoing, Pace, ProgressFor, ResourceSink,
    ResourceWatch, Unattended,
};
pub use instance::{
    Blueprint, Host, Instance, Lease, Memo, RunContext, ServerRunner, StartError, State, Stop,
    Unavailable, Usage, start_instance, try_once,
};
pub use last_start::LastStart;
pub use listing::{
    Listing, ListingOwner, ListingSink, NotIndexed, Validity, comparable_text, definition_digest,
    hash_of,
};
