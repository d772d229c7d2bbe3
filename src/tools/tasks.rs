//! The tasks extension in search mode: passes a request about a task to the server that has it.
//!
//! A client knows a task as `SERVER::ID`, so the router need not remember any.

use std::sync::Arc;

use rmcp::model::ErrorCode;
use serde_json::json;

use super::execute::{Executor, prepare_result};
use crate::base::{Json, ToolId};
use crate::call::{Calls, Clock};
use crate::downstream::Caller;
use crate::secrets::scrub_json;
use crate::session::Failure;
use crate::session::Session;
use crate::wire::{self, Payload, RpcError, extension};

/// Answers `tasks/get`, `tasks/update` or `tasks/cancel`.
pub async fn forward(
    calls: &Calls,
    executor: &Executor,
    session: &Session,
    method: &str,
    mut params: Json,
    caller: &Arc<dyn Caller>,
) -> Result<Payload, RpcError> {
    if !caller.accepts_tasks() {
        return Err(RpcError::new(
            ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY,
            "the client has not declared the tasks extension",
            Some(json!({ "requiredCapabilities": { "extensions": { extension::TASKS: {} } } })),
        ));
    }
    let id = wire::str_field(&params, "taskId")
        .unwrap_or_default()
        .to_owned();
    let Some((server, own_id)) = ToolId::split(&id) else {
        return Err(Failure::invalid("No task has this `taskId`.").into_rpc());
    };
    params.insert("taskId".into(), own_id.into());

    let params = params.into();
    let forwarding = calls.forward(session, server, method, &params, caller, Clock::Router);
    let mut task = forwarding.await.map_err(Failure::into_rpc)?;
    if task.has("taskId") {
        task.insert("taskId", id.as_str());
    }
    if let Some(mut result) = task.json_of("result").as_deref().and_then(Payload::parse) {
        prepare_result(session, &server.into(), &mut result);
        task.insert_nested("result", &executor.cut(session, result));
    }
    for key in ["error", "statusMessage"] {
        if let Some(value) = task.get_mut(key) {
            scrub_json(value);
        }
    }
    Ok(task)
}
