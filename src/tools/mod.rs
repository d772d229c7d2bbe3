//! Search mode: the meta-tools, and the prompts and resources of all servers together.
//!
//! `meta.rs` takes a model's call. `searcher.rs` answers a search, with `reply/`. `execute.rs` runs
//! a tool: `arguments/` checks what goes in, `crate::call` sends it, and `results/` fits what comes out.

mod apps;
mod arguments;
mod built_in;
mod definitions;
pub mod discovery;
mod execute;
mod exposure;
pub mod listed;
mod meta;
pub mod offer;
pub mod prompts;
mod reply;
pub mod resources;
pub mod results;
pub mod schemas;
mod script;
mod searcher;
pub mod tasks;

pub use built_in::BuiltIns;
pub use definitions::built_in_definitions;
pub use execute::{Execution, Executor};
pub use meta::{MetaTools, ToolCall};
pub use reply::{Reader, SearchRequest, SearchResults};
pub use searcher::Searcher;
