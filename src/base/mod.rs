//! What every layer needs and none owns: ids, paths, files, limits, tasks and supervision.

pub mod backoff;
pub mod files;
pub mod home;
mod ids;
pub mod limits;
pub mod net;
pub mod presence;
pub mod supervision;
pub mod tasks;
pub mod text;

use std::sync::atomic::{AtomicUsize, Ordering};

pub use ids::{SessionId, ToolId};
use sha2::{Digest as _, Sha256};

pub use crate::platform::Env;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// A JSON object, in the key order it was written in.
pub type Json = serde_json::Map<String, serde_json::Value>;

/// Builds a [`Json`] with the syntax of `serde_json::json!`.
macro_rules! object {
    ($($body:tt)*) => {
        match serde_json::json!({ $($body)* }) {
            serde_json::Value::Object(map) => map,
            _ => unreachable!("braces make an object"),
        }
    };
}
pub(crate) use object;

/// 128 bits of SHA-256 in hex: names content in file names and the database.
pub fn digest(content: impl AsRef<[u8]>) -> String {
    hex::encode(&Sha256::digest(content)[..16])
}

/// A token from the system's random source, for anything that must not be guessed.
pub fn unguessable() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

pub fn env_name(name: &str) -> String {
    if cfg!(windows) {
        name.to_uppercase()
    } else {
        name.to_owned()
    }
}

/// This process's environment, less what is not Unicode.
pub fn current_env() -> Env {
    std::env::vars_os()
        .filter_map(|(name, value)| Some((env_name(name.to_str()?), value.into_string().ok()?)))
        .collect()
}

/// How often a cache had what was asked for.
#[derive(Default)]
pub struct HitRate([AtomicUsize; 2]);

impl HitRate {
    pub fn note(&self, is_hit: bool, times: usize) {
        self.0[usize::from(!is_hit)].fetch_add(times, Ordering::Relaxed);
    }

    /// Hits, and misses.
    pub fn counts(&self) -> [usize; 2] {
        self.0.each_ref().map(|count| count.load(Ordering::Relaxed))
    }
}

/// Runs slow synchronous work off the async thread. A panic in it is the caller's panic.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work)
        .await
        .map_err(tokio::task::JoinError::try_into_panic)
    {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop this task too.
        Err(Err(_)) => std::future::pending().await,
    }
}
