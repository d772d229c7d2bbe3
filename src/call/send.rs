//! Sends a request to its server. It is sent again only if it never left, or is safe to repeat.

use std::sync::Arc;

use super::authorize::{Allowed, Clock};
use crate::base::Json;
use crate::base::backoff::Backoff;
use crate::downstream::{CallError, Caller, Outgoing};
use crate::session::{Failure, Session};
use crate::wire::{Method, Payload};

const ATTEMPTS: u32 = 3;
const RETRIES: Backoff = Backoff::from_millis(25, 1000);

/// Sends a tool call. `id` follows it through the log.
pub async fn send(allowed: Allowed<'_>, id: u64) -> Result<Payload, Failure> {
    let (mut target, params, caller) = allowed.into_parts();
    let mut tries = 0;
    let mut earlier_loss = None;
    loop {
        let server = &target.connected.server;
        let clock = target.terms.clock;
        let request = Outgoing {
            id,
            method: Method::CallTool.as_str(),
            params: &params,
            caller,
            timeouts: clock.timeouts(target.session, server, &target.tool.name),
        };
        tries += 1;
        match target.connected.connection.call(request).await {
            Ok(result) => return Ok(result),
            Err(CallError::NotSent(_)) if tries < ATTEMPTS => {}
            Err(error @ CallError::Lost(_)) if tries < ATTEMPTS && target.tool.is_repeatable => {
                earlier_loss = Some(Failure::of_call(&server.name, error));
            }
            Err(error) => return Err(Failure::of_call(&server.name, error)),
        }
        tokio::time::sleep(RETRIES.delay(tries)).await;
        target = match target.again().await {
            Ok(target) => target,
            // A server that cannot be reached again must not hide that the call may have run.
            Err(failure) => return Err(earlier_loss.unwrap_or(failure)),
        };
    }
}

/// Sends a request that is no tool call. Most of MCP's own may be repeated.
pub(super) async fn forward(
    session: &Session,
    server: &str,
    id: u64,
    method: &str,
    params: &Json,
    caller: &Arc<dyn Caller>,
    clock: Clock,
) -> Result<Payload, Failure> {
    let is_repeatable = method
        .parse()
        .is_ok_and(|it: Method| it != Method::UpdateTask);
    let mut tries = 0;
    loop {
        let connected = session.connect(server).await?;
        let request = Outgoing {
            id,
            method,
            params,
            caller,
            timeouts: clock.timeouts(session, &connected.server, ""),
        };
        tries += 1;
        match connected.connection.call(request).await {
            Err(CallError::NotSent(_)) if tries < ATTEMPTS => {}
            Err(CallError::Lost(_)) if tries < ATTEMPTS && is_repeatable => {}
            outcome => return outcome.map_err(|error| Failure::of_call(server, error)),
        }
        tokio::time::sleep(RETRIES.delay(tries)).await;
    }
}
