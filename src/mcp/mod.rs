//! The router as an MCP server, in every revision and over any transport.
//!
//! A transport feeds a client's messages to an [`RpcSession`], which runs each request in a task.
//! `protocol.rs` answers what is the same in both modes, and gives the rest to the session's
//! handler: `direct.rs` or `search.rs`. Only this folder chooses the mode.

mod backchannel;
mod caller;
mod changes;
mod direct;
mod exchange;
mod handler;
mod identity;
mod modes;
mod outbox;
mod protocol;
mod request;
mod roots;
mod rpc;
mod search;
mod stateless;
#[cfg(test)]
mod tests;
mod translation;

pub use changes::Start;
pub use modes::Modes;
pub use outbox::{Outbox, Queue};
pub use request::{Request, unsupported_revision};
pub use rpc::{Responder, RpcSession};
