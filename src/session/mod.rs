//! Who is connected, what each session may see, and how it reaches each server.
//!
//! A [`Session`] has a `context.rs`, and for each server a `slot.rs`. `preparation.rs` works out
//! what the session would start and gets it listed, `view.rs` is what it then sees, and `routing.rs`
//! gives it the [`Route`] for a call.

mod client_rules;
pub mod cold_start;
mod context;
mod failure;
mod handle;
mod instances;
mod need;
mod preparation;
mod routing;
mod search_trail;
mod server_state;
mod sessions;
mod slot;
mod view;

pub use failure::{Denial, Failure, Limit, Outage};
pub use handle::{Session, SessionKind, SessionOptions, Surroundings, ViewChanges, WrappedCommand};
pub use search_trail::RecentSearch;
pub use server_state::{ServerState, StateReport};
pub use sessions::{SessionGuard, Sessions};
pub use slot::{Purpose, Route};
pub use view::View;
