//! Servers behind a URL.
//!
//! These are our own rmcp transports. Its Streamable HTTP client decodes results into types that
//! drop fields and does not say whether a failed request had left, and it has none for HTTP+SSE.

mod endpoint;
mod error;
mod events;
mod session;
mod sse;
mod streamable;

pub use endpoint::Endpoint;
pub use error::HttpError;
pub use sse::SseTransport;
pub use streamable::StreamableTransport;
