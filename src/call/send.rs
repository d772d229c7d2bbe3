//! Sends a request to its server.
//!
//! It is sent again only if it provably did not run, or if it is safe to repeat and its server
//! keeps no state.

use std::sync::Arc;

use super::authorize::{Allowed, Clock};
use super::record::CallRecorder;
use crate::base::backoff::Backoff;
use crate::downstream::{CallError, Caller, Outgoing};
use crate::session::{Failure, Session};
use crate::wire::{Method, Payload};

const ATTEMPTS: u32 = 3;
const RETRIES: Backoff = Backoff::from_millis(25, 1000);

/// Sends a tool call.
pub async fn send(allowed: Allowed<'_>, record: &CallRecorder<'_>) -> Result<Payload, Failure> {
    let Allowed {
        mut target,
        params,
        caller,
        is_approved,
        ..
    } = allowed;
    let session = target.session;
    let mut tries = 0;
    let mut earlier_loss = None;
    loop {
        let route = &target.route;
        session.note_call(route, record.began).await?;
        let request = Outgoing {
            id: record.request_id,
            method: Method::CallTool.as_str(),
            params: &params,
            window: session.window,
            caller,
            timeouts: target
                .terms
                .clock
                .timeouts(session, &route.server, &target.tool.name),
        };
        tries += 1;
        let may_repeat = target.tool.is_repeatable && !is_approved && !route.can_keep_state();
        let server = &route.server.name;
        let turn = match &route.queue {
            Some(queue) => Some(queue.lock().await),
            None => None,
        };
        let outcome = route.connection.call(request).await;
        drop(turn);
        match outcome {
            Ok(result) => return Ok(result),
            Err(CallError::NotSent(_)) if tries < ATTEMPTS => {}
            Err(cause @ CallError::Lost(_)) if tries < ATTEMPTS && may_repeat => {
                earlier_loss = Some(Failure::of_call(server, cause));
            }
            Err(cause @ CallError::Lost(_)) => {
                let has_lost_state = session.tell_of_loss(route);
                return Err(Failure::Lost {
                    server: server.clone(),
                    cause,
                    has_lost_state,
                });
            }
            // A server that cannot be reached again must not hide that the call may have run.
            Err(error) => return Err(earlier_loss.unwrap_or(Failure::of_call(server, error))),
        }
        tokio::time::sleep(RETRIES.delay(tries)).await;
        target = match target.again(is_approved).await {
            Ok(target) => target,
            Err(failure) => return Err(earlier_loss.unwrap_or(failure)),
        };
    }
}

/// Sends a request that is no tool call. Most of MCP's own are safe to repeat.
pub(super) async fn forward(
    session: &Session,
    server: &str,
    id: u64,
    method: &str,
    params: &Payload,
    caller: &Arc<dyn Caller>,
    clock: Clock,
) -> Result<Payload, Failure> {
    let is_repeatable = method
        .parse()
        .is_ok_and(|it: Method| it != Method::UpdateTask);
    let mut tries = 0;
    loop {
        let (route, _lease) = session.route(server).await?;
        let request = Outgoing {
            id,
            method,
            params,
            window: session.window,
            caller,
            timeouts: clock.timeouts(session, &route.server, ""),
        };
        tries += 1;
        let may_repeat = is_repeatable && !route.can_keep_state();
        match route.connection.call(request).await {
            Err(CallError::NotSent(_)) if tries < ATTEMPTS => {}
            Err(CallError::Lost(_)) if tries < ATTEMPTS && may_repeat => {}
            outcome => return outcome.map_err(|error| Failure::of_call(server, error)),
        }
        tokio::time::sleep(RETRIES.delay(tries)).await;
    }
}
