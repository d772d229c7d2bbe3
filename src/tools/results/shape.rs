//! Puts a tool's result into the shape that clients accept, without losing what it says.
//!
//! A client's SDK throws away a whole result for one odd part, so each odd part becomes text.

use serde_json::{Value, json};

use crate::base::limits;
use crate::wire::{Payload, text_block};

const KNOWN_KEYS: [&str; 4] = ["content", "structuredContent", "isError", "_meta"];
const KNOWN_TYPES: [&str; 5] = ["text", "image", "audio", "resource_link", "resource"];

/// Repairs a result in place. One that is valid and has content stays as it is.
pub fn normalize(result: &mut Payload) {
    for key in KNOWN_KEYS {
        if result.has_null(key) || (key == "_meta" && !result.has_object(key)) {
            result.remove(key);
        }
    }
    fold_excess_blocks(result);
    if let Some(flag) = result.get_mut("isError")
        && !flag.is_boolean()
    {
        let means_no = [json!(0), json!(""), json!("false")].contains(flag);
        *flag = Value::Bool(!means_no);
    }

    let has_content = result.has("content");
    let mut blocks = match result.get_mut("content").map(Value::take) {
        Some(Value::Array(blocks)) => blocks,
        Some(single) => vec![single],
        None => Vec::new(),
    };
    // A type that is newer than this code is passed on, as long as text beside it tells the story.
    let has_text = blocks.iter().any(|it| it["type"] == "text" && is_valid(it));
    for block in &mut blocks {
        let is_new_type = block["type"]
            .as_str()
            .is_some_and(|it| !KNOWN_TYPES.contains(&it));
        if !(is_new_type && has_text) {
            normalize_block(block);
        }
    }
    // Some clients show a model nothing but the content.
    if blocks.is_empty() {
        let others = other_fields(result);
        if let Some(structured) = result.json_of("structuredContent") {
            blocks.push(text_block(structured));
        } else if !others.is_empty() || !has_content {
            blocks.push(text_block(format!("{{{}}}", others.join(","))));
        }
    }
    result.insert("content", blocks);
}

/// Writes each field that MCP does not define as `"key":value`.
fn other_fields(result: &Payload) -> Vec<String> {
    let keys = result.keys().filter(|key| !KNOWN_KEYS.contains(key));
    keys.filter_map(|key| Some(format!("{}:{}", json!(key), result.json_of(key)?)))
        .collect()
}

/// Joins very many blocks into one text, since each takes far more memory than its JSON.
fn fold_excess_blocks(result: &mut Payload) {
    let too_many = limits::BLOCKS_PER_RESULT + 1..=limits::VALUES_PER_TREE;
    if !too_many.contains(&result.count_items("content")) {
        return;
    }
    let mut whole = String::new();
    for block in result.items("content") {
        match block["text"].as_str() {
            Some(text) => whole += text,
            None => whole += &block.to_string(),
        }
        whole.push('\n');
    }
    whole.pop();
    result.insert("content", vec![text_block(whole)]);
}

/// Repairs one block of content, or replaces it with its JSON as text.
fn normalize_block(block: &mut Value) {
    if let Value::Object(fields) = block {
        fields.retain(|key, value| match key.as_str() {
            "annotations" | "_meta" => value.is_object(),
            _ => !value.is_null(),
        });
        for key in ["annotations", "resource"] {
            if let Some(Value::Object(inner)) = fields.get_mut(key) {
                inner.retain(|_, value| !value.is_null());
            }
        }
        if fields.get("text").is_some_and(Value::is_string) {
            fields.entry("type").or_insert_with(|| json!("text"));
        }
    }
    if !is_valid(block) {
        *block = match block.take() {
            Value::String(text) => text_block(text),
            other => text_block(other.to_string()),
        };
    }
}

fn is_valid(block: &Value) -> bool {
    let has_all = |object: &Value, keys: &[&str]| keys.iter().all(|key| object[key].is_string());
    let resource = &block["resource"];
    match block["type"].as_str() {
        Some("text") => has_all(block, &["text"]),
        Some("image" | "audio") => has_all(block, &["data", "mimeType"]),
        Some("resource_link") => has_all(block, &["uri", "name"]),
        Some("resource") => {
            has_all(resource, &["uri", "text"]) || has_all(resource, &["uri", "blob"])
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire;

    fn normalized(result: Value) -> Payload {
        let mut result = Payload::parse(&result.to_string()).unwrap();
        normalize(&mut result);
        result
    }

    #[test]
    fn whatever_is_odd_reaches_the_model_as_text() {
        for (result, text) in [
            (
                json!({ "toolResult": { "n": 41 } }),
                r#"{"toolResult":{"n":41}}"#,
            ),
            (
                json!({ "content": [], "output": "done" }),
                r#"{"output":"done"}"#,
            ),
            (json!({}), "{}"),
            (json!({ "structuredContent": [1] }), "[1]"),
            (json!({ "content": "plain" }), "plain"),
            (json!({ "content": ["a", 2] }), "a\n2"),
            (
                json!({ "content": { "type": "text", "text": "one" } }),
                "one",
            ),
            (json!({ "content": [{ "text": "untyped" }] }), "untyped"),
            (
                json!({ "content": [{ "type": "text", "text": 7 }] }),
                r#"{"type":"text","text":7}"#,
            ),
            (
                json!({ "content": [{ "type": "json", "n": 1 }] }),
                r#"{"type":"json","n":1}"#,
            ),
        ] {
            assert_eq!(normalized(result).text(), text);
        }
    }

    #[test]
    fn nulls_are_dropped() {
        let block = json!({ "type": "text", "text": "ok", "annotations": null, "_meta": null });
        let result = json!({ "content": [block], "structuredContent": null, "isError": null });
        assert_eq!(normalized(result).into_tree(), wire::text_result("ok"));
    }

    #[test]
    fn an_error_flag_in_words_is_an_error() {
        assert!(normalized(json!({ "content": "no", "isError": "true" })).is_error());
    }

    #[test]
    fn very_many_blocks_become_one_with_the_same_text() {
        let count = limits::BLOCKS_PER_RESULT + 1;
        let result = normalized(json!({ "content": vec![text_block("a"); count] }));
        assert_eq!(result.count_items("content"), 1);
        assert_eq!(result.text(), vec!["a"; count].join("\n"));
    }

    #[test]
    fn a_valid_result_stays_as_it_is() {
        let image = json!({ "type": "image", "data": "AA==", "mimeType": "image/png", "more": 1 });
        for result in [
            json!({ "content": [] }),
            json!({ "z": 1, "content": [image], "a": null }),
        ] {
            assert_eq!(
                json!(normalized(result.clone())).to_string(),
                result.to_string()
            );
        }
    }
}
