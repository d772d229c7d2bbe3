//! The client behind a request, as far as a server can reach it.

use futures::FutureExt;
use futures::future::BoxFuture;
use serde_json::{Value, json};

use crate::base::{Json, SessionId};
use crate::wire::{self, ClientMethod, RpcError};

/// Who wants a call's progress.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ProgressFor {
    /// The request goes as the client wrote it, with no token.
    Nobody,
    /// The client sent no token, and the router adds one for its timeout.
    Router,
    Client,
}

/// How long a server's message waits for a client that is not reading.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Pace {
    /// As it would on a pipe.
    Wait,
    /// Other windows need the server too, so the message is dropped after a moment.
    Brief,
}

/// Takes what a server says and asks, during one request or between requests.
pub trait Caller: Send + Sync {
    /// Returns an id that is equal for two callers only if they are the same client.
    fn id(&self) -> SessionId;

    /// Returns the capabilities that the client declared.
    fn capabilities(&self) -> &Value;

    /// Returns the lowest level of servers' log messages that the client wants, if any.
    fn log_level(&self) -> Option<String>;

    /// Returns the token that the client wants progress under.
    fn progress_token(&self) -> Option<Value> {
        None
    }

    fn progress_for(&self) -> ProgressFor {
        ProgressFor::Router
    }

    /// Whether the client takes a task in place of a result.
    fn accepts_tasks(&self) -> bool {
        false
    }

    /// Passes on a notification.
    fn notify<'a>(&'a self, method: &'a str, params: Json, pace: Pace) -> BoxFuture<'a, ()>;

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
            Ok(ClientMethod::Ping) | Err(_) => return None,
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

    fn notify<'a>(&'a self, _: &'a str, _: Json, _: Pace) -> BoxFuture<'a, ()> {
        std::future::ready(()).boxed()
    }

    fn ask(&self, _: Json) -> BoxFuture<'_, Result<Json, RpcError>> {
        std::future::ready(Err(wire::unknown_method(ClientMethod::Elicit.as_str()))).boxed()
    }
}
