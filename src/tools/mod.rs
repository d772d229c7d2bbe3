//! What a client is offered: the meta-tools, the tools of the server `router`, prompts and
//! resources.
//!
//! Each handler parses its arguments, calls one of the router's services, and renders the reply.

mod apps;
mod built_in;
mod context;
mod definitions;
pub mod direct;
mod envelope;
mod exposure;
pub mod listed;
pub mod meta;
mod own_prompts;
pub mod prompts;
pub mod relay;
pub mod resources;
pub mod schemas;
mod script;
pub mod tasks;

pub use built_in::execute;
pub use context::Context;
pub use definitions::{built_in_definitions, meta_tools};
