//! Who is connected, what each session may see, and which instance of a server it gets.

mod binder;
mod bindings;
pub mod cold_start;
mod context;
mod failure;
mod handle;
mod own_listings;
mod searches;
mod server_state;
mod sessions;
mod view;

pub use binder::{Binder, Connected};
pub use failure::{Denial, Failure, Limit, Outage};
pub use handle::{Session, SessionKind, SessionOptions};
pub use searches::RecentSearch;
pub use server_state::{ServerState, StateReport};
pub use sessions::Sessions;
pub use view::View;
