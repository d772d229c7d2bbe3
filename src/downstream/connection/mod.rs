//! The MCP session with one running server: requests out, and replies and notifications in.

mod call;
mod caller;
pub mod handshake;
pub mod health;
mod inbox;
mod peer;
mod progress;
mod subscriptions;

pub use call::{CallError, Outgoing};
pub use caller::{Caller, Unattended};
pub use inbox::{Client, Inbox};
pub use peer::{CloseReason, Connection};
pub use progress::ProgressFor;
pub use subscriptions::{ResourceSink, ResourceWatch};
