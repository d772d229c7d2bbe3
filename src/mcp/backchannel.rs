//! The way to a client between requests, and what it has said of itself in its handshake.

use std::sync::{Arc, OnceLock};

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use rmcp::model::ErrorCode;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::caller::ask_each;
use super::outbox::Outbox;
use crate::base::{Json, SessionId, limits};
use crate::downstream::{Caller, Pace};
use crate::wire::{self, Notification, RpcError, rpc_error};

/// Which of a server's notifications reach a client between its requests.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Unprompted {
    All,
    /// Only what continues a request of its own.
    Solicited,
}

pub(super) struct Backchannel {
    pub outbox: Outbox,
    /// As declared in `initialize`. A stateless request brings its own.
    pub capabilities: OnceLock<Arc<Value>>,
    /// The lowest level of log messages that it wants, if any.
    pub log_level: Mutex<Option<String>>,
    window: SessionId,
    unprompted: Unprompted,
    /// An HTTP client need not open the stream for these messages, so they cannot wait for it.
    may_never_read: bool,
    /// What came before the end of the handshake, and must not overtake it. `None` afterwards.
    early: Mutex<Option<Vec<(String, Json)>>>,
    opened: CancellationToken,
}

impl Backchannel {
    pub fn new(
        outbox: Outbox,
        window: SessionId,
        unprompted: Unprompted,
        may_never_read: bool,
    ) -> Self {
        let log_level = (unprompted == Unprompted::All).then(|| wire::LOG_LEVELS[0].to_owned());
        Self {
            outbox,
            capabilities: OnceLock::new(),
            log_level: Mutex::new(log_level),
            window,
            unprompted,
            may_never_read,
            early: Mutex::new(Some(Vec::new())),
            opened: CancellationToken::new(),
        }
    }

    pub fn declares_roots(&self) -> bool {
        self.capabilities()["roots"].is_object()
    }

    /// Starts to pass messages on, as the handshake has ended.
    pub async fn open(&self) {
        while !self.opened.is_cancelled() {
            let early = self.early.lock().replace(Vec::new()).unwrap_or_default();
            if early.is_empty() && self.early.lock().take_if(|it| it.is_empty()).is_some() {
                return self.opened.cancel();
            }
            for (method, params) in early {
                self.send(&method, params, Pace::Wait).await;
            }
        }
    }

    /// Sends a notification, whatever it is.
    pub async fn send(&self, method: &str, params: Json, pace: Pace) {
        let pace = if self.may_never_read {
            Pace::Brief
        } else {
            pace
        };
        self.outbox.notify(method, params, pace).await;
    }
}

impl Caller for Backchannel {
    fn id(&self) -> SessionId {
        self.window
    }

    fn capabilities(&self) -> &Value {
        self.capabilities
            .get()
            .map_or(&Value::Null, |declared| declared)
    }

    fn log_level(&self) -> Option<String> {
        self.log_level.lock().clone()
    }

    fn notify<'a>(&'a self, method: &'a str, params: Json, pace: Pace) -> BoxFuture<'a, ()> {
        async move {
            let is_wanted = match method.parse() {
                Ok(Notification::Progress | Notification::ElicitationComplete) => true,
                _ if self.unprompted == Unprompted::Solicited => false,
                Ok(Notification::Log) => wire::is_log_wanted(
                    wire::str_field(&params, "level"),
                    self.log_level().as_deref(),
                ),
                _ => true,
            };
            // A stateless client has no handshake, and hears only what its requests bring.
            if !is_wanted || self.capabilities.get().is_none() {
                return;
            }
            if let Some(early) = &mut *self.early.lock() {
                if early.len() < limits::UNSENT_MESSAGES {
                    early.push((method.to_owned(), params));
                }
                return;
            }
            self.send(method, params, pace).await;
        }
        .boxed()
    }

    fn ask(&self, questions: Json) -> BoxFuture<'_, Result<Json, RpcError>> {
        async move {
            if self.capabilities.get().is_none() {
                return Err(rpc_error(
                    ErrorCode::INVALID_REQUEST,
                    "this client can be asked only during a call",
                ));
            }
            self.opened.cancelled().await;
            ask_each(&self.outbox, questions).await
        }
        .boxed()
    }
}
