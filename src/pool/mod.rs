//! Which instances exist, which sessions use each, and when each starts and stops.
//!
//! [`Pool`] is the handle. The actor gathers facts, `plan.rs` turns them into steps, and the actor
//! carries those out. `key.rs` says when two sessions get the same instance.

mod actor;
mod handle;
mod key;
mod plan;
mod table;

pub use handle::Pool;
pub use plan::Quota;
pub use table::{Need, Wish};
