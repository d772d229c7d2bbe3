//! The servers behind the router: starting them, talking to them, and starting them again.
//!
//! A [`Pool`] holds [`Instance`]s. Each has an actor that owns its lifecycle and hands out the current
//! [`Connection`]; calls run on that connection in their own tasks, and never pass through the actor.

mod connection;
mod connector;
mod handshake;
mod health;
mod inbox;
mod instance;
mod lifecycle;
mod link;
mod listing;
mod pool;
mod remote;
mod stderr;

pub use connection::{CallError, Connection, Request};
pub use connector::{StartError, try_once};
use futures::future::BoxFuture;
pub use instance::{Instance, Lease, State, Unavailable};
pub use listing::Listing;
pub use pool::{ListingSink, Pool, Surroundings};
pub use remote::oauth;
use serde_json::Value;

use crate::base::Json;
use crate::wire::RpcError;

/// The window behind a request, as a server may reach it.
pub trait Caller: Send + Sync {
    fn window_id(&self) -> u64;

    /// What its client declared.
    fn capabilities(&self) -> &Value;

    /// The lowest level of servers' log messages that it wants, if it wants any.
    fn log_level(&self) -> Option<String>;

    /// Passes on progress or a log message. Dropped if the window is not keeping up.
    fn notify(&self, method: &str, params: Json);

    /// Puts requests (`{key: {method, params}}`) to the window, and gives its answers under the same keys.
    fn ask(&self, questions: Json) -> BoxFuture<'_, Result<Json, RpcError>>;

    /// The capability, as a client would declare it, that this caller lacks for a request.
    fn lacks(&self, method: &str, params: &Value) -> Option<Value> {
        let declared = self.capabilities();
        let (capability, part) = match method {
            "elicitation/create" if params["mode"] == "url" => ("elicitation", Some("url")),
            // An empty object means forms alone.
            "elicitation/create" => (
                "elicitation",
                declared["elicitation"].get("url").map(|_| "form"),
            ),
            "sampling/createMessage" => ("sampling", params.get("tools").map(|_| "tools")),
            "roots/list" => ("roots", None),
            other => (other, None),
        };
        match part {
            Some(part) if !declared[capability][part].is_object() => {
                Some(serde_json::json!({ capability: { part: {} } }))
            }
            _ => (!declared[capability].is_object()).then(|| serde_json::json!({ capability: {} })),
        }
    }
}
