//! Digests of content. Each kind has a type, so that one cannot stand in for another.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

/// Returns 128 bits of SHA-256 in hex, which name content in file names and the database.
pub fn digest(content: impl AsRef<[u8]>) -> String {
    hex::encode(&Sha256::digest(content)[..16])
}

macro_rules! digest_types {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(Arc<str>);

        impl $name {
            pub fn of(content: impl AsRef<[u8]>) -> Self {
                Self(digest(content).into())
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str(&self.0)
            }
        }
    )*};
}

digest_types! {
    /// Of a server's name and of how its entry says to start it, whatever its rules.
    LaunchDigest;
    /// Of what was really started for a window. Listings are cached by it.
    ListingKey;
    /// Of all that a server has listed.
    ListingDigest;
    /// Of one tool's definition. Pins store it.
    DefinitionDigest;
    /// Of a call's server, tool and arguments.
    CallDigest;
}

impl DefinitionDigest {
    /// Takes a digest as the database has it.
    pub fn stored(hex: String) -> Self {
        Self(hex.into())
    }
}
