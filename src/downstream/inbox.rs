//! What a server sends unasked, and whom it is for.
//!
//! Nothing is broadcast. Progress goes by its token; a question goes to the window whose call it can only be about,
//! and is refused if that could be more than one.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use rmcp::model::{
    ClientConfig, ClientResult, CustomResult, ErrorCode, ProgressToken, RequestId,
    ServerNotification, ServerRequest,
};
use rmcp::service::{InboundStreamOrigin, NotificationContext, RequestContext};
use rmcp::{RoleClient, Service};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{Notify, watch};
use tokio::time::Instant;
use tokio_util::sync::DropGuard;

use super::Caller;
use crate::base::{Json, object};
use crate::secrets::scrub_json;
use crate::wire::{self, RpcError, rpc_error};

/// A server may go on with a call that was given up, so for this long its questions could still be about that one.
const ABANDONED_FOR: Duration = Duration::from_secs(10);

/// A call that the server has not answered yet.
pub(super) struct Pending {
    pub caller: Arc<dyn Caller>,
    pub id: RequestId,
    pub token: ProgressToken,
    /// Woken by progress and by answers, which restart the call's clock.
    pub alive: Notify,
    /// While the window is being asked, the call's clock does not run out.
    pub open_questions: AtomicUsize,
}

type ResourceSink = Arc<dyn Fn(Json) + Send + Sync>;

/// The windows that follow one resource, and the server-side subscription that lasts as long as they do.
struct Followers {
    sinks: BTreeMap<u64, ResourceSink>,
    _subscription: DropGuard,
}

pub(super) struct Inbox {
    workspace: Option<PathBuf>,
    pub pending: watch::Sender<Vec<Arc<Pending>>>,
    abandoned: Mutex<HashMap<u64, Instant>>,
    followers: Mutex<HashMap<String, Followers>>,
    pub lists_changed: Notify,
}

impl Inbox {
    pub fn new(workspace: Option<PathBuf>) -> Arc<Self> {
        Arc::new(Self {
            workspace,
            pending: watch::Sender::default(),
            abandoned: Mutex::default(),
            followers: Mutex::default(),
            lists_changed: Notify::new(),
        })
    }

    pub fn has_roots(&self) -> bool {
        self.workspace.is_some()
    }

    pub fn roots(&self) -> Value {
        let root = |folder: &PathBuf| {
            let name = folder.file_name().unwrap_or_default().to_string_lossy();
            Some(json!({ "uri": url::Url::from_file_path(folder).ok()?.as_str(), "name": name }))
        };
        json!({ "roots": Vec::from_iter(self.workspace.as_ref().and_then(root)) })
    }

    pub fn note_abandoned(&self, window: u64) {
        let mut abandoned = self.abandoned.lock();
        abandoned.retain(|_, at| at.elapsed() < ABANDONED_FOR);
        abandoned.insert(window, Instant::now());
    }

    /// The calls that a message may be about, provided that they are all one window's.
    fn addressees(&self, origin: Option<&InboundStreamOrigin>) -> Vec<Arc<Pending>> {
        let pending = self.pending.borrow();
        if let Some(InboundStreamOrigin::OutboundRequest(id)) = origin {
            return pending
                .iter()
                .filter(|call| call.id == *id)
                .cloned()
                .collect();
        }
        let abandoned = self.abandoned.lock();
        let recent = abandoned
            .iter()
            .filter(|(_, at)| at.elapsed() < ABANDONED_FOR)
            .map(|(window, _)| *window);
        let mut windows = pending
            .iter()
            .map(|call| call.caller.window_id())
            .chain(recent);
        let first = windows.next();
        if windows.all(|window| Some(window) == first) {
            pending.clone()
        } else {
            Vec::new()
        }
    }

    async fn relay_question(
        &self,
        method: String,
        params: Value,
        origin: Option<&InboundStreamOrigin>,
    ) -> Result<Value, RpcError> {
        let calls = self.addressees(origin);
        let Some(call) = calls.last() else {
            return Err(rpc_error(
                ErrorCode::INVALID_REQUEST,
                "the router cannot tell which window this request is for",
            ));
        };
        if call.caller.lacks(&method, &params).is_some() {
            return Err(rpc_error(
                ErrorCode::METHOD_NOT_FOUND,
                format!("the calling client does not support {method}"),
            ));
        }
        let _paused = Paused::all(&calls);
        let question = object! { "question": { "method": method, "params": params } };
        let mut pending = self.pending.subscribe();
        let all_ended = pending.wait_for(|now| {
            !now.iter()
                .any(|it| calls.iter().any(|call| Arc::ptr_eq(it, call)))
        });
        tokio::select! {
            answers = call.caller.ask(question) => {
                answers?.remove("question").ok_or_else(|| rpc_error(ErrorCode::INTERNAL_ERROR, "no answer"))
            }
            _ = async { all_ended.await.is_ok() } => Err(rpc_error(ErrorCode::INTERNAL_ERROR, "the call has ended")),
        }
    }

    fn deliver(&self, method: &str, mut params: Json, origin: Option<&InboundStreamOrigin>) {
        match method {
            "notifications/progress" => {
                let token = params
                    .get("progressToken")
                    .and_then(|token| ProgressToken::deserialize(token).ok());
                if let Some(call) = self
                    .pending
                    .borrow()
                    .iter()
                    .find(|call| Some(&call.token) == token.as_ref())
                {
                    call.alive.notify_one();
                    params.values_mut().for_each(scrub_json);
                    call.caller.notify(method, params);
                }
            }
            "notifications/message" | "notifications/elicitation/complete" => {
                if let Some(call) = self.addressees(origin).last() {
                    params.values_mut().for_each(scrub_json);
                    call.caller.notify(method, params);
                }
            }
            "notifications/resources/updated" => {
                let uri = wire::str_field(&params, "uri").unwrap_or_default();
                // An update may name a part of what was subscribed to.
                let covers = |followed: &str| {
                    uri.strip_prefix(followed).is_some_and(|rest| {
                        rest.is_empty()
                            || rest.starts_with(['/', '#', '?'])
                            || followed.ends_with('/')
                    })
                };
                let followers = self.followers.lock();
                let sinks = followers
                    .iter()
                    .filter(|(followed, _)| covers(followed))
                    .flat_map(|(_, it)| it.sinks.values());
                sinks.for_each(|sink| sink(params.clone()));
            }
            _ if method.ends_with("/list_changed") => self.lists_changed.notify_one(),
            _ => {}
        }
    }

    /// Adds a follower of `uri`. For the first one, `subscribe` gives what ends the subscription at the server.
    pub fn follow(
        self: &Arc<Self>,
        uri: &str,
        sink: ResourceSink,
        subscribe: impl FnOnce() -> DropGuard,
    ) -> ResourceWatch {
        let key = fastrand::u64(..);
        let mut followers = self.followers.lock();
        let entry = followers
            .entry(uri.to_owned())
            .or_insert_with(|| Followers {
                sinks: BTreeMap::new(),
                _subscription: subscribe(),
            });
        entry.sinks.insert(key, sink);
        ResourceWatch {
            inbox: Arc::clone(self),
            uri: uri.to_owned(),
            key,
        }
    }
}

/// Updates flow until this is dropped.
pub struct ResourceWatch {
    inbox: Arc<Inbox>,
    uri: String,
    key: u64,
}

impl Drop for ResourceWatch {
    fn drop(&mut self) {
        self.inbox.followers.lock().retain(|uri, followers| {
            if *uri == self.uri {
                followers.sinks.remove(&self.key);
            }
            !followers.sinks.is_empty()
        });
    }
}

struct Paused<'a>(&'a [Arc<Pending>]);

impl<'a> Paused<'a> {
    fn all(calls: &'a [Arc<Pending>]) -> Self {
        calls
            .iter()
            .for_each(|call| _ = call.open_questions.fetch_add(1, Ordering::Relaxed));
        Self(calls)
    }
}

impl Drop for Paused<'_> {
    fn drop(&mut self) {
        for call in self.0 {
            call.open_questions.fetch_sub(1, Ordering::Relaxed);
            call.alive.notify_one();
        }
    }
}

/// The router as rmcp's client.
pub(super) struct Client(pub Arc<Inbox>);

impl Service<RoleClient> for Client {
    async fn handle_request(
        &self,
        request: ServerRequest,
        context: RequestContext<RoleClient>,
    ) -> Result<ClientResult, RpcError> {
        let ServerRequest::CustomRequest(request) = request else {
            return Err(wire::unknown_method(request.method()));
        };
        let answer = match request.method.as_str() {
            "ping" => json!({}),
            "roots/list" => self.0.roots(),
            "elicitation/create" | "sampling/createMessage" => {
                let relayed = self.0.relay_question(
                    request.method,
                    request.params.unwrap_or_default(),
                    context.extensions.get(),
                );
                context
                    .ct
                    .run_until_cancelled(relayed)
                    .await
                    .ok_or_else(|| rpc_error(ErrorCode::INTERNAL_ERROR, "cancelled"))??
            }
            other => return Err(wire::unknown_method(other)),
        };
        Ok(ClientResult::CustomResult(CustomResult(answer)))
    }

    async fn handle_notification(
        &self,
        notification: ServerNotification,
        context: NotificationContext<RoleClient>,
    ) -> Result<(), RpcError> {
        if let ServerNotification::CustomNotification(notification) = notification {
            self.0.deliver(
                &notification.method,
                wire::into_object(notification.params),
                context.extensions.get(),
            );
        }
        Ok(())
    }

    fn get_info(&self) -> ClientConfig {
        ClientConfig::default()
    }
}
