//! Values that must not be shown: a type that cannot print them, a scrubber for text that may hold
//! them, and a store.

mod new_secrets;
mod scrub;
mod vault;

use std::fmt;

pub use new_secrets::{NewSecrets, is_name_character};
pub use scrub::{MASK, conceal, find_secrets, scrub, scrub_cause, scrub_json, scrub_where};
pub use vault::{Vault, VaultError};

/// Wraps a value so that it cannot be printed by accident.
///
/// It has no `Display` and no `Serialize`, and its `Debug` hides the value.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Secret<T = String>(T);

impl<T> Secret<T> {
    pub fn new(value: T) -> Self {
        Self(value)
    }

    /// Returns the value, which the caller must keep out of logs and replies.
    pub fn expose(&self) -> &T {
        &self.0
    }
}

impl<T> fmt::Debug for Secret<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(MASK)
    }
}
