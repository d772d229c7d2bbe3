//! `get_tool_schema`: full definitions, for the few tools that a model has settled on.

use std::sync::Arc;

use indexmap::IndexSet;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::base::{Json, limits, object, offload};
use crate::catalog::Tool;
use crate::search::tokens::Budget;
use crate::session::{Failure, Session};
use crate::stats::{Event, History, now_ms};
use crate::wire;

const SHOWN_KEYS: [&str; 5] = [
    "title",
    "description",
    "inputSchema",
    "outputSchema",
    "annotations",
];

#[derive(Deserialize)]
pub(super) struct SchemaRequest {
    #[serde(alias = "tool_id")]
    id: Option<String>,
    #[serde(default)]
    ids: Vec<String>,
    max_tokens: Option<usize>,
}

/// Returns a tool's definition as a model is shown it.
pub fn schema_of(tool: &Tool) -> Json {
    let mut definition = tool.definition();
    let mut schema = object! {
        "id": tool.id, "server": tool.server, "name": tool.name, "description": "",
    };
    for key in SHOWN_KEYS {
        if let Some(value) = definition.remove(key).filter(|value| !value.is_null()) {
            schema.insert(key.into(), value);
        }
    }
    schema
}

pub(super) fn check_id_count(count: usize) -> Result<(), Failure> {
    let limit = limits::IDS_PER_REQUEST;
    if count > limit {
        return Err(Failure::invalid(format!(
            "Too many ids: the limit is {limit} at a time."
        )));
    }
    Ok(())
}

/// Notes in the history that a tool's schema was shown.
pub(super) fn record_view(history: &History, tool: &Tool) {
    history.record(Event::SchemaView {
        at: now_ms(),
        tool_id: tool.id.clone(),
    });
}

/// Answers `get_tool_schema`: one definition for `id`, and a list for `ids`.
pub(super) async fn describe(
    history: &History,
    session: &Arc<Session>,
    request: SchemaRequest,
) -> Result<Json, Failure> {
    let SchemaRequest {
        id,
        mut ids,
        max_tokens,
    } = request;
    match id.filter(|id| !id.is_empty()) {
        Some(id) if ids.is_empty() => {
            let tool = session.find_tool(&id).await?;
            record_view(history, &tool);
            return Ok(wire::text_result(
                Value::Object(schema_of(&tool)).to_string(),
            ));
        }
        Some(id) => ids.insert(0, id),
        None if ids.is_empty() => {
            return Err(Failure::invalid(
                "Give `id`, or `ids`: tool ids as search_tools shows them, SERVER::TOOL.",
            ));
        }
        None => {}
    }
    check_id_count(ids.len())?;
    let default = session.view_now().settings().search.max_tokens;
    let max_tokens = max_tokens.filter(|&tokens| tokens > 0).unwrap_or(default);
    Ok(describe_several(history, session, ids.into_iter().collect(), max_tokens).await)
}

async fn describe_several(
    history: &History,
    session: &Arc<Session>,
    ids: IndexSet<String>,
    max_tokens: usize,
) -> Json {
    // A hundred definitions add up, and counting their tokens may have to unpack the vocabulary.
    offload::leave_shared_thread().await;
    let mut found = Vec::new();
    for id in ids {
        let tool = session.find_tool(&id).await;
        let entry = match &tool {
            Ok(tool) => schema_of(tool),
            Err(failure) => object! { "id": id, "error": failure.message() },
        };
        found.push((id, tool.ok(), Value::Object(entry).to_string()));
    }

    let mut budget = Budget::new(max_tokens);
    let mut entries = Vec::new();
    for (id, tool, entry) in &found {
        if !budget.take(entry) {
            let reason = format!("left out by max_tokens ({max_tokens})");
            entries.push(json!({ "id": id, "omitted": reason }).to_string());
            continue;
        }
        if let Some(tool) = tool {
            record_view(history, tool);
        }
        entries.push(entry.clone());
    }
    let text = format!("[{}]", entries.join(","));
    if found.iter().all(|(_, tool, _)| tool.is_none()) {
        wire::error_result(text)
    } else {
        wire::text_result(text)
    }
}
