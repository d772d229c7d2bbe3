//! Ranks tools for a query. Knows nothing of actors, sessions, models or the protocol.
//!
//! - A [`Segment`] indexes one server's tools. Its keywords never change, so a change to one
//!   server leaves the others' segments alone.
//! - An [`Index`] puts segments side by side.
//! - The `embedding` module adds [`vectors`] to the segments in the background.
//! - [`rank`] combines keywords and vectors with what [`Learning`] remembers.
//!
//! docs/search.md gives the method.

mod acronyms;
pub mod analysis;
mod index;
mod learning;
mod query;
mod ranking;
mod segment;
pub mod simd;
mod synonyms;
pub mod tokens;
pub mod vectors;

pub use index::{Index, Place};
pub use learning::{Learning, QueryFeatures};
pub use query::Query;
pub use ranking::{Hit, Parts, Relevance, Search, rank};
pub use segment::{Document, Entry, Segment};
pub use synonyms::Synonyms;
