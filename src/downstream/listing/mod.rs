//! What a server offers, and where that goes.

mod content;
mod sink;

pub use content::{Listing, comparable_text, definition_digest, hash_of};
pub use sink::{ListingOwner, ListingSink, NotIndexed, Validity};
