//! The identifiers that pass between layers.

use std::borrow::Borrow;
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The id that a tool is found and run by, usually `SERVER::TOOL`. Cheap to clone.
///
/// A registered tool may have any id, so an id need not name a server.
#[derive(
    Debug, Default, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(transparent)]
pub struct ToolId(Arc<str>);

impl ToolId {
    /// Stands between the server's name and the tool's.
    pub const SEPARATOR: &str = "::";

    /// Makes the id of a server's tool.
    pub fn new(server: &str, tool: &str) -> Self {
        Self([server, Self::SEPARATOR, tool].concat().into())
    }

    /// Splits text of the form `SERVER::TOOL`. A server's name never contains the separator.
    pub fn split(text: &str) -> Option<(&str, &str)> {
        text.split_once(Self::SEPARATOR)
    }

    /// Returns the server's name and the tool's, if the id has both.
    pub fn parts(&self) -> Option<(&str, &str)> {
        Self::split(self)
    }

    /// Returns the server's name, if the id has one.
    pub fn server(&self) -> Option<&str> {
        self.parts().map(|(server, _)| server)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Deref for ToolId {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for ToolId {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl From<&str> for ToolId {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl From<String> for ToolId {
    fn from(text: String) -> Self {
        Self(text.into())
    }
}

impl fmt::Display for ToolId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self)
    }
}

/// Identifies one client of the daemon. Ids rise, and are never used twice in a process.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SessionId(u64);

impl SessionId {
    /// Takes the next unused id.
    pub fn next() -> Self {
        static LAST: AtomicU64 = AtomicU64::new(0);
        Self(LAST.fetch_add(1, Ordering::Relaxed) + 1)
    }

    /// Returns the number that stands for the session in the log.
    pub fn number(self) -> u64 {
        self.0
    }
}

/// Identifies one process or remote session of a server, to any daemon.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RunId(u64);

impl RunId {
    pub fn new() -> Self {
        Self(fastrand::u64(..))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tools_name_may_contain_the_separator() {
        assert_eq!(ToolId::new("a", "b::c").parts(), Some(("a", "b::c")));
    }

    #[test]
    fn a_registered_id_need_not_name_a_server() {
        assert_eq!(ToolId::from("weather").server(), None);
    }
}
