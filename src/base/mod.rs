//! What every layer needs and none owns: ids, paths, files, limits, tasks and supervision.

pub mod active;
pub mod backoff;
pub mod build;
mod cause;
mod digests;
pub mod files;
mod hit_rate;
pub mod home;
mod ids;
pub mod limits;
pub mod net;
pub mod offload;
pub mod supervision;
pub mod tasks;
pub mod text;
pub mod time;
pub mod worktree;

pub use digests::{CallDigest, DefinitionDigest, LaunchDigest, ListingDigest, ListingKey, digest};
pub use hit_rate::HitRate;
pub use ids::{RunId, SessionId, ToolId};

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

/// Makes a token from the system's random source, for anything that must not be guessed.
pub fn unguessable() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

/// Returns a variable's name as it stands in an [`Env`]: in upper case on Windows.
pub fn env_name(name: &str) -> String {
    if cfg!(windows) {
        name.to_uppercase()
    } else {
        name.to_owned()
    }
}

/// Returns this process's environment, less what is not Unicode.
pub fn current_env() -> Env {
    let mut env = Env::new();
    for (name, value) in std::env::vars_os() {
        if let Some(name) = name.to_str()
            && let Ok(value) = value.into_string()
        {
            env.insert(env_name(name), value);
        }
    }
    env
}

/// Runs slow synchronous work off the async thread. A panic in it is the caller's panic.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(value) => value,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is shutting down, and is about to drop this task too.
        Err(_) => std::future::pending().await,
    }
}
pub use cause::Cause;
pub(crate) use cause::cause;
