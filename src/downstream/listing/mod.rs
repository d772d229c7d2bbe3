//! What a server offers, and how that is fetched.

mod content;
pub mod fetch;
mod masking;
mod sink;

pub use content::{Listing, comparable_text, definition_digest, hash_of};
pub use masking::Masker;
pub use sink::{ListingOwner, ListingSink, NotIndexed};
