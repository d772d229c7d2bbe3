//! Ranking tools for a query. Knows nothing of actors, windows or the protocol.
//!
//! A [`Segment`] indexes one server's tools and never changes, so a change to one server leaves the others' work alone.
//! An [`Index`] puts segments side by side, [`Embedder`] adds vectors to them in the background, and [`rank`] combines
//! both with what [`Learning`] remembers. docs/search.md gives the method.

mod acronyms;
pub mod analysis;
mod index;
mod learning;
mod query;
mod ranking;
mod segment;
pub mod simd;
pub mod tokens;
pub mod vectors;

pub use index::{Index, Place};
pub use learning::{Learning, Question};
pub use query::Query;
pub use ranking::{Fit, Hit, Parts, Search, rank};
pub use segment::{Document, Segment};
