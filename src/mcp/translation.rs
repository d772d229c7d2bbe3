//! Translates what a server says for a client of an older revision.

use serde_json::{Value, json};

use crate::base::{Json, unguessable};
use crate::wire::{self, Method, Revision, text_block};

/// Rewrites the parts of a result that a client of `revision`, which has a handshake, would refuse.
pub(super) fn adapt_result(method: Method, result: &mut Json, revision: Revision) {
    match method {
        Method::CallTool => adapt_tool_result(result, revision),
        Method::GetPrompt => {
            let messages = items_mut(result, "messages").iter_mut();
            for block in messages.filter_map(|message| message.get_mut("content")) {
                adapt_block(block, revision);
            }
        }
        Method::ListTools => {
            // Only the stateless revision has structured content that is no object.
            for tool in items_mut(result, "tools")
                .iter_mut()
                .filter_map(Value::as_object_mut)
            {
                tool.retain(|key, value| key != "outputSchema" || value["type"] == "object");
            }
        }
        Method::ListPrompts
        | Method::ListResources
        | Method::ListTemplates
        | Method::ReadResource => {
            result.retain(|key, _| key != "ttlMs" && key != "cacheScope");
        }
        _ => {}
    }
}

/// Completes the params of a server's question for a client that has a handshake.
pub(super) fn adapt_question(params: &mut Json) {
    if wire::str_field(params, "mode") == Some("url") {
        params
            .entry("elicitationId")
            .or_insert_with(|| unguessable().into());
    }
}

fn items_mut<'a>(object: &'a mut Json, key: &str) -> &'a mut [Value] {
    match object.get_mut(key) {
        Some(Value::Array(items)) => items,
        _ => &mut [],
    }
}

fn adapt_tool_result(result: &mut Json, revision: Revision) {
    for block in items_mut(result, "content") {
        adapt_block(block, revision);
    }
    if result.get("structuredContent").is_none_or(Value::is_object) {
        return;
    }
    let structured = result.shift_remove("structuredContent").unwrap_or_default();
    let repeats_it = |block: &Value| {
        let text = block["text"].as_str().unwrap_or_default();
        structured == text || serde_json::from_str::<Value>(text).is_ok_and(|it| it == structured)
    };
    if let Value::Array(blocks) = result.entry("content").or_insert_with(|| json!([]))
        && !blocks.iter().any(repeats_it)
    {
        blocks.push(text_block(structured.to_string()));
    }
}

fn adapt_block(block: &mut Value, revision: Revision) {
    match block["type"].as_str() {
        Some("resource_link") if revision < Revision::June2025 => {
            *block = text_block(block.to_string());
        }
        Some("audio") if revision < Revision::March2025 => {
            let resource = json!({
                "uri": "audio://content",
                "mimeType": block["mimeType"],
                "blob": block["data"],
            });
            *block = json!({ "type": "resource", "resource": resource });
        }
        _ => {}
    }
}
