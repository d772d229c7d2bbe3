//! The client behind a request, as far as a server can reach it.

use futures::FutureExt;
use futures::future::BoxFuture;
use serde_json::{Value, json};

use super::progress::ProgressFor;
use crate::base::{Json, SessionId};
use crate::wire::{self, ClientMethod, Notification, RpcError};

/// Takes what a server says and asks during a request.
pub trait Caller: Send + Sync {
    /// Returns an id that is equal for two callers only if they are the same client.
    fn id(&self) -> SessionId;

    /// Returns the capabilities that the client declared.
    fn capabilities(&self) -> &Value;

    /// Returns the lowest level of servers' log messages that the client wants, if any.
    fn log_level(&self) -> Option<String>;

    fn progress_for(&self) -> ProgressFor {
        ProgressFor::Router
    }

    /// Whether the client takes a task in place of a result.
    fn accepts_tasks(&self) -> bool {
        false
    }

    /// Passes on progress or a log message. It is dropped if the client is not keeping up.
    fn notify(&self, notification: Notification, params: Json);

    /// Puts requests (`{key: {method, params}}`) to the client, and returns its answers under the
    /// same keys.
    fn ask(&self, questions: Json) -> BoxFuture<'_, Result<Json, RpcError>>;

    /// Returns the capability that a request needs and the client lacks, as it would be declared.
    fn missing_capability(&self, method: &str, params: &Value) -> Option<Value> {
        let declared = self.capabilities();
        let (capability, part) = match method.parse() {
            Ok(ClientMethod::Elicit) if params["mode"] == "url" => ("elicitation", Some("url")),
            // An empty object means forms alone.
            Ok(ClientMethod::Elicit) => (
                "elicitation",
                declared["elicitation"].get("url").map(|_| "form"),
            ),
            Ok(ClientMethod::Sample) => ("sampling", params.get("tools").map(|_| "tools")),
            Ok(ClientMethod::ListRoots) => ("roots", None),
            Ok(ClientMethod::Ping) | Err(_) => (method, None),
        };
        match part {
            Some(part) if !declared[capability][part].is_object() => {
                Some(json!({ capability: { part: {} } }))
            }
            _ if !declared[capability].is_object() => Some(json!({ capability: {} })),
            _ => None,
        }
    }
}

/// A caller with nobody behind it to ask or tell.
pub struct Unattended(SessionId);

impl Unattended {
    pub fn new() -> Self {
        Self(SessionId::next())
    }
}

impl Caller for Unattended {
    fn id(&self) -> SessionId {
        self.0
    }

    fn capabilities(&self) -> &Value {
        &Value::Null
    }

    fn log_level(&self) -> Option<String> {
        None
    }

    fn notify(&self, _: Notification, _: Json) {}

    fn ask(&self, _: Json) -> BoxFuture<'_, Result<Json, RpcError>> {
        std::future::ready(Err(wire::unknown_method(ClientMethod::Elicit.as_str()))).boxed()
    }
}
