//! What a client is offered: the meta-tools, the tools of the server `router`, prompts and
//! resources.
//!
//! Each handler parses its arguments, calls one of the router's services, and renders the reply.

mod apps;
pub mod arguments;
mod built_in;
mod context;
mod definitions;
pub mod direct;
pub mod discovery;
mod exposure;
pub mod listed;
pub mod meta;
pub mod prompts;
mod reply;
pub mod resources;
pub mod results;
pub mod schemas;
mod script;
mod searcher;
pub mod tasks;

pub use built_in::execute;
pub use context::Context;
pub use definitions::{built_in_definitions, meta_tools};
pub use reply::{SearchRequest, SearchResults};
pub use searcher::{Reader, Searcher};
