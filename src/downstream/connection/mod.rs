//! The MCP session with one running server.
//!
//! `peer.rs` sends requests and `call.rs` adds a client's deadlines. `reader.rs` takes what comes
//! back, and `inbox.rs` knows which window each message is for.

mod audience;
mod call;
mod caller;
mod claims;
mod error;
mod followers;
pub mod handshake;
pub mod health;
mod inbox;
mod liveness;
mod peer;
mod progress;
mod reader;
mod subscriptions;

pub use audience::Audience;
pub use call::Outgoing;
pub use caller::{Caller, Pace, ProgressFor, Unattended};
pub use error::{CallError, CloseReason};
pub use followers::ResourceSink;
pub use peer::Connection;
pub use subscriptions::ResourceWatch;
