//! Servers behind a URL: Streamable HTTP, and the older HTTP+SSE.

mod endpoint;
mod events;
mod opening;
mod session;
mod sse;

pub use endpoint::Endpoint;
pub use session::HttpSession;
pub use sse::SseSession;
