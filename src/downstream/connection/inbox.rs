//! Works out which window a server's message is for, and hands it over.
//!
//! All that a window's own server sends is for that window. A shared server's message goes to the
//! window whose token, task or request it names, or else to the only one with a call open.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use rmcp::model::ErrorCode;
use serde_json::Value;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use super::audience::Audience;
use super::caller::Caller;
use super::claims::{Claim, Claims, Owner};
use super::followers::Subscriptions;
use super::liveness::Liveness;
use crate::base::{Json, SessionId, object};
use crate::secrets::scrub_json;
use crate::wire::{self, Notification, Payload, RpcError, rpc_error};

/// A server may go on with a cancelled call, so for this long a question could be about that one.
const ABANDONED_FOR: Duration = Duration::from_secs(10);

/// A client's request that the server has not answered yet.
pub(super) struct OpenCall {
    /// Its id at the server, which is also its progress token there.
    pub id: i64,
    pub window: SessionId,
    pub caller: Arc<dyn Caller>,
    pub may_become_task: bool,
    /// The name of its tool, or else its method.
    pub subject: String,
    pub sent: Instant,
    /// Woken by progress and by answers, which restart the call's clock.
    pub alive: Notify,
    /// While the client is being asked, the call's clock does not run out.
    pub open_questions: AtomicUsize,
    pub is_abandoned: AtomicBool,
}

impl OpenCall {
    fn owner(&self) -> Owner {
        Owner {
            window: self.window,
            progress_token: self.caller.progress_token(),
        }
    }
}

pub(super) struct Inbox {
    pub audience: Arc<Audience>,
    pub calls: watch::Sender<Vec<Arc<OpenCall>>>,
    pub claims: Claims,
    pub subscriptions: Subscriptions,
    pub liveness: Liveness,
    pub lists_changed: Notify,
    abandoned: Mutex<HashMap<SessionId, Instant>>,
}

impl Inbox {
    pub fn new(audience: Arc<Audience>) -> Arc<Self> {
        Arc::new(Self {
            audience,
            calls: watch::Sender::default(),
            claims: Claims::default(),
            subscriptions: Subscriptions::default(),
            liveness: Liveness::default(),
            lists_changed: Notify::new(),
            abandoned: Mutex::default(),
        })
    }

    fn call(&self, id: i64) -> Option<Arc<OpenCall>> {
        self.calls
            .borrow()
            .iter()
            .find(|call| call.id == id)
            .cloned()
    }

    /// Notes that a client has given up a call, which the server may still be working on.
    pub fn note_abandoned(&self, call: &OpenCall) {
        call.is_abandoned.store(true, Ordering::Relaxed);
        if self.audience.is_shared {
            let mut abandoned = self.abandoned.lock();
            abandoned.retain(|_, at| at.elapsed() < ABANDONED_FOR);
            abandoned.insert(call.caller.id(), Instant::now());
        }
    }

    /// Gives a call's window what the reply to it opens. The server's next message may be about
    /// that already.
    pub fn note_reply(&self, id: i64, reply: Result<&str, &RpcError>) {
        self.liveness.note_sign_of_life();
        let Some(call) = self.call(id) else {
            return;
        };
        match reply {
            Ok(result) if call.may_become_task => {
                let result = Payload::parse(result).unwrap_or_default();
                let task = result
                    .get("task")
                    .and_then(|it| Some(it["taskId"].as_str()?.to_owned()));
                if let Some(task) =
                    task.or_else(|| result.string("taskId").filter(|_| result.is_task()))
                {
                    self.claims.add(Claim::Task(task), call.owner());
                    self.claims.add(Claim::Progress(id), call.owner());
                }
            }
            Err(RpcError {
                data: Some(data), ..
            }) => {
                for elicitation in data["elicitations"].as_array().into_iter().flatten() {
                    self.claims.add_elicitation(elicitation, call.owner());
                }
            }
            Ok(_) | Err(_) => {}
        }
    }

    /// Returns the calls that a message may be about, provided that they are all one client's.
    fn calls_for(&self, during: Option<i64>) -> Vec<Arc<OpenCall>> {
        if let Some(id) = during {
            return Vec::from_iter(self.call(id));
        }
        let calls = self.calls.borrow();
        let abandoned = self.abandoned.lock();
        let recent = abandoned
            .iter()
            .filter(|(_, at)| at.elapsed() < ABANDONED_FOR);
        let callers = calls.iter().map(|call| call.caller.id());
        let mut clients = callers.chain(recent.map(|(client, _)| *client));
        let first = clients.next();
        if !self.audience.is_shared || clients.all(|client| Some(client) == first) {
            calls.clone()
        } else {
            Vec::new()
        }
    }

    /// Returns the open calls of the window that a message is for, and the way to that window.
    fn addressee(
        &self,
        claim: Option<Claim>,
        during: Option<i64>,
    ) -> (Vec<Arc<OpenCall>>, Option<Arc<dyn Caller>>) {
        let (calls, listener) = match claim.and_then(|it| self.claims.owner(&it)) {
            Some(Owner { window, .. }) => {
                let mut calls = self.calls.borrow().clone();
                calls.retain(|call| call.window == window);
                match self.audience.listener(window) {
                    // It outlasts the calls.
                    Some(listener) => return (calls, Some(listener)),
                    None => (calls, None),
                }
            }
            None if self.audience.is_shared => (self.calls_for(during), None),
            None => (self.calls_for(during), self.audience.listeners().pop()),
        };
        let caller = calls.last().map(|call| Arc::clone(&call.caller));
        (calls, caller.or(listener))
    }

    /// Puts a server's request to the client that it is for.
    pub async fn ask(
        &self,
        method: &str,
        params: Json,
        during: Option<i64>,
    ) -> Result<Value, RpcError> {
        let claim = Claim::in_params(&params);
        let is_about_a_task = claim.is_some();
        let (calls, Some(caller)) = self.addressee(claim, during) else {
            let reason = "the router cannot tell which window this request is for";
            return Err(rpc_error(ErrorCode::INVALID_REQUEST, reason));
        };
        let params = Value::Object(params);
        if caller.missing_capability(method, &params).is_some() {
            let reason = format!("the calling client does not support {method}");
            return Err(rpc_error(ErrorCode::METHOD_NOT_FOUND, reason));
        }
        if let Some(call) = calls.last() {
            self.claims.add_elicitation(&params, call.owner());
        }
        let _paused = Paused::all(&calls);
        let withdrawn = async {
            let is_open = |now: &[Arc<OpenCall>]| {
                now.iter()
                    .any(|it| calls.iter().any(|call| call.id == it.id))
            };
            let _ = self
                .calls
                .subscribe()
                .wait_for(|now| !is_open(now))
                .await
                .is_ok();
            // A question may have come during a call without being about it.
            let was_given_up = calls
                .iter()
                .any(|it| it.is_abandoned.load(Ordering::Relaxed));
            if is_about_a_task || !(was_given_up || self.audience.is_shared) {
                std::future::pending::<()>().await;
            }
        };
        let failure = |reason| rpc_error(ErrorCode::INTERNAL_ERROR, reason);
        tokio::select! {
            answers = caller.ask(object! { "question": { "method": method, "params": params } }) => {
                answers?.remove("question").ok_or_else(|| failure("no answer"))
            }
            () = withdrawn => Err(failure("the call has ended")),
        }
    }

    /// Passes a notification to those whom it concerns.
    pub async fn deliver(&self, method: &str, mut params: Json, during: Option<i64>) {
        let pace = self.audience.pace();
        let kind = method.parse().ok();
        if kind != Some(Notification::ResourceUpdated) {
            params.values_mut().for_each(scrub_json);
        }
        let recipients = match kind {
            Some(Notification::Progress) => Vec::from_iter(self.address_progress(&mut params)),
            Some(Notification::ResourceUpdated) => {
                let uri = wire::str_field(&params, "uri").unwrap_or_default();
                for sink in self.subscriptions.sinks_for(uri) {
                    sink(params.clone(), pace).await;
                }
                return;
            }
            Some(
                Notification::ToolsChanged
                | Notification::PromptsChanged
                | Notification::ResourcesChanged,
            ) => {
                return self.lists_changed.notify_one();
            }
            Some(Notification::ElicitationComplete) => {
                let id = wire::str_field(&params, "elicitationId").unwrap_or_default();
                Vec::from_iter(
                    self.addressee(Some(Claim::Elicitation(id.into())), during)
                        .1,
                )
            }
            Some(Notification::Log) | None => match Claim::in_params(&params) {
                Some(task) if self.audience.is_shared => {
                    let owner = self.claims.owner(&task);
                    Vec::from_iter(owner.and_then(|it| self.audience.listener(it.window)))
                }
                _ if (kind.is_none() && !self.audience.is_shared)
                    || self.calls.borrow().is_empty() =>
                {
                    self.audience.listeners()
                }
                _ => Vec::from_iter(self.addressee(None, during).1),
            },
            Some(_) => return,
        };
        for recipient in recipients {
            recipient.notify(method, params.clone(), pace).await;
        }
    }

    /// Finds who wants a report of progress, and gives the report that client's own token.
    fn address_progress(&self, params: &mut Json) -> Option<Arc<dyn Caller>> {
        let token = params.get_mut("progressToken")?;
        let id = token.as_i64().or_else(|| token.as_str()?.parse().ok())?;
        self.liveness.note_sign_of_life();
        if let Some(owner) = self.claims.owner(&Claim::Progress(id)) {
            *token = owner.progress_token?;
            return self.audience.listener(owner.window);
        }
        let call = self.call(id)?;
        call.alive.notify_one();
        *token = call.caller.progress_token().unwrap_or_default();
        Some(Arc::clone(&call.caller))
    }
}

/// Stops the clocks of calls while their client is being asked something.
struct Paused<'a>(&'a [Arc<OpenCall>]);

impl<'a> Paused<'a> {
    fn all(calls: &'a [Arc<OpenCall>]) -> Self {
        for call in calls {
            call.open_questions.fetch_add(1, Ordering::Relaxed);
        }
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
