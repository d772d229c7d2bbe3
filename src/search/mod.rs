//! Ranking tools for a query. Knows nothing of actors, windows or the protocol.
//!
//! A [`Segment`] indexes one server's tools and never changes, so a change to one server leaves the others' work alone.
//! An [`Index`] puts segments side by side, [`Semantics`] adds vectors to them in the background, and [`rank`] combines
//! both with what [`Learning`] remembers. docs/search.md gives the method.

mod acronyms;
mod analysis;
mod bert;
mod index;
mod learning;
mod query;
mod ranking;
mod segment;
mod semantic;
mod simd;
pub mod tokens;
mod vectors;

pub use index::{Index, Place};
pub use learning::{Learning, Question};
pub use query::Query;
pub use ranking::{Fit, Hit, Parts, Search, rank};
pub use segment::{Document, Segment};
pub use semantic::{Readiness, Semantics, missing_model, planned_downloads};
