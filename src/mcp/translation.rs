//! Translates what a server says for a client of an older revision.

use serde_json::{Value, json};

use crate::base::{Json, unguessable};
use crate::tools::results::repeats;
use crate::wire::{self, Method, Payload, Revision, text_block};

/// Rewrites the parts of a result that a client of `revision`, which has a handshake, would refuse.
pub(super) fn adapt_result(method: Method, result: &mut Payload, revision: Revision) {
    match method {
        Method::CallTool => adapt_tool_result(result, revision),
        Method::GetPrompt if revision < Revision::June2025 => {
            let messages = result.items_mut("messages").iter_mut();
            for block in messages.filter_map(|message| message.get_mut("content")) {
                adapt_block(block, revision);
            }
        }
        Method::ListTools => {
            // Only the stateless revision has structured content that is no object.
            for tool in result
                .items_mut("tools")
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
            result.remove("ttlMs");
            result.remove("cacheScope");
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

fn adapt_tool_result(result: &mut Payload, revision: Revision) {
    if revision < Revision::June2025 {
        for block in result.items_mut("content") {
            adapt_block(block, revision);
        }
    }
    if result.has_object("structuredContent") {
        return;
    }
    let Some(structured) = result.json_of("structuredContent") else {
        return;
    };
    result.remove("structuredContent");
    let string = serde_json::from_str::<String>(&structured).ok();
    let repeats_it = |block: &Value| {
        let text = block["text"].as_str().unwrap_or_default();
        string.as_deref() == Some(text) || repeats(text, &structured)
    };
    if !result.has("content") {
        result.insert("content", json!([]));
    }
    if let Some(Value::Array(blocks)) = result.get_mut("content")
        && !blocks.iter().any(repeats_it)
    {
        blocks.push(text_block(structured));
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
