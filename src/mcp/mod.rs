//! The router as an MCP server, in every revision and over any transport.
//!
//! A transport feeds a client's messages to an [`RpcSession`], which runs each request in a task
//! and tracks cancellations. An [`McpSession`] answers the requests by calling `tools/`. This
//! layer translates, and decides nothing.

mod changes;
mod exchange;
mod identity;
mod outbox;
mod request;
mod rpc;
mod session;
mod stateless;
#[cfg(test)]
mod tests;
mod translation;
mod unprompted;

pub use outbox::{Outbox, Queue};
pub use request::{Request, unsupported_revision};
pub use rpc::{Handler, RpcSession};
pub use session::McpSession;
