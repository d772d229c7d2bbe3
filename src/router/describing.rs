//! Full definitions, for the few tools that a model has settled on.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::{Failure, Router, Window};
use crate::base::{Json, limits, object};
use crate::catalog::Tool;
use crate::search::tokens::Budget;
use crate::stats::{Event, now_ms};
use crate::wire;

#[derive(Deserialize)]
pub struct SchemaRequest {
    #[serde(alias = "tool_id")]
    id: Option<String>,
    #[serde(default)]
    ids: Vec<String>,
    max_tokens: Option<usize>,
}

pub fn schema_of(tool: &Tool) -> Json {
    let mut definition = tool.definition();
    let mut schema =
        object! { "id": tool.id, "server": tool.server, "name": tool.name, "description": "" };
    let shown = [
        "title",
        "description",
        "inputSchema",
        "outputSchema",
        "annotations",
    ]
    .into_iter()
    .filter_map(|key| definition.remove_entry(key));
    schema.extend(shown.filter(|(_, value)| !value.is_null()));
    schema
}

pub(super) fn check_id_count(count: usize) -> Result<(), Failure> {
    if count > limits::IDS_PER_REQUEST {
        return Err(Failure::Invalid(format!(
            "Too many ids: the limit is {} at a time.",
            limits::IDS_PER_REQUEST
        )));
    }
    Ok(())
}

impl Router {
    pub(super) fn record_view(&self, tool: &Tool) {
        self.history.record(Event::SchemaView {
            at: now_ms(),
            tool_id: Arc::clone(&tool.id),
        });
    }

    /// Leaves no trace.
    pub fn preview_schema(&self, window: &Window, id: &str) -> Result<Json, Failure> {
        self.view_now(window).tool(id).map(|tool| schema_of(tool))
    }

    pub(super) async fn describe(
        self: &Arc<Self>,
        window: &Arc<Window>,
        request: SchemaRequest,
    ) -> Result<Json, Failure> {
        let SchemaRequest {
            id,
            mut ids,
            max_tokens,
        } = request;
        match id.filter(|id| !id.is_empty()) {
            Some(id) if ids.is_empty() => {
                let tool = self.tool_once_listed(window, &id).await?;
                self.record_view(&tool);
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
        let mut entries = Vec::new();
        for id in ids.into_iter().collect::<indexmap::IndexSet<_>>() {
            let tool = self.tool_once_listed(window, &id).await;
            let entry = tool.as_ref().map_or_else(
                |failure| object! { "id": id, "error": failure.message() },
                |tool| schema_of(tool),
            );
            entries.push((id, tool.ok(), Value::Object(entry).to_string()));
        }
        let limit = max_tokens
            .filter(|&tokens| tokens > 0)
            .unwrap_or(self.catalog.snapshot().config.settings.search.max_tokens);
        let mut budget = Budget::of(limit);
        let mut list = Vec::new();
        for (id, tool, entry) in &entries {
            if budget.take(entry) {
                tool.iter().for_each(|tool| self.record_view(tool));
                list.push(entry.clone());
            } else {
                list.push(
                    serde_json::json!({ "id": id, "omitted": format!("left out by max_tokens ({limit})") }).to_string(),
                );
            }
        }
        let text = format!("[{}]", list.join(","));
        Ok(if entries.iter().all(|(_, tool, _)| tool.is_none()) {
            wire::error_result(text)
        } else {
            wire::text_result(text)
        })
    }
}
