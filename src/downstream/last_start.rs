//! What was seen when a local server last started well. It is a cache, and all of it blocks.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::base::home::Home;
use crate::base::{digest, files};
use crate::config::Server;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct LastStart {
    /// Of its package, if a launcher resolved that.
    pub version: Option<String>,
    /// Of its process and all below it.
    pub memory_bytes: u64,
}

/// Returns the file for a server's package, or `None` if the server is remote.
pub(super) fn path_for(home: &Home, server: &Server) -> Option<PathBuf> {
    Some(
        home.cache()
            .join("starts")
            .join(digest(server.package()?.as_str())),
    )
}

impl LastStart {
    pub fn of(home: &Home, server: &Server) -> Option<Self> {
        serde_json::from_slice(&std::fs::read(path_for(home, server)?).ok()?).ok()
    }

    pub(super) fn store(&self, path: &std::path::Path) {
        let _ = files::write_cache(path, serde_json::json!(self).to_string().as_bytes());
    }
}
