//! Shortens a call's arguments and its result for the history, and masks the credentials in them.

use serde_json::Value;

use crate::base::limits::{RECORDED_ARGUMENT_CHARS, RECORDED_RESULT_CHARS, RECORDED_STRING_CHARS};
use crate::base::{Json, text};
use crate::config::credentials::{is_credential_field, mask_credentials};
use crate::secrets::MASK;
use crate::wire::Payload;

/// Far more than is kept, so that a secret is whole when it is masked.
const EXAMINED_CHARS: usize = 16 << 10;
const LISTED_ITEMS: usize = 20;
/// Stands for what has been left out.
const ELLIPSIS: &str = "…";

/// Writes arguments as JSON. Each string is cut by itself, so that a file's long content does not
/// push out its path.
pub fn of_arguments(arguments: &Value) -> String {
    let mut room = RECORDED_ARGUMENT_CHARS;
    shorten(arguments, &mut room).to_string()
}

/// Returns the start of a result's text. A result without text is described by its other parts.
pub fn of_result(result: &Payload) -> String {
    let mut parts = Vec::new();
    for block in result.items("content").take(LISTED_ITEMS) {
        parts.push(match block["text"].as_str() {
            Some(text) => of_text(text),
            None => format!("[{}]", block["type"].as_str().unwrap_or_default()),
        });
    }
    if parts.is_empty() {
        parts.extend(result.json_of("structuredContent"));
    }
    of_text(&parts.join("\n"))
}

/// Returns the start of a result or an error message.
pub fn of_text(text: &str) -> String {
    cut(text, RECORDED_RESULT_CHARS)
}

fn cut(whole: &str, chars: usize) -> String {
    let examined = text::head(whole, EXAMINED_CHARS);
    let masked = mask_credentials(examined);
    let kept = text::head(&masked, chars);
    if kept.len() < masked.len() || examined.len() < whole.len() {
        format!("{kept}{ELLIPSIS}")
    } else {
        masked
    }
}

/// Copies as much of `value` as `room` has characters for, and takes those from it.
fn shorten(value: &Value, room: &mut usize) -> Value {
    // About what a number takes, or the punctuation around any other value.
    *room = room.saturating_sub(4);
    match value {
        Value::String(text) => shorten_text(text, room).into(),
        Value::Array(items) => {
            let mut kept = Vec::new();
            for item in items {
                if *room == 0 || kept.len() == LISTED_ITEMS {
                    kept.push(ELLIPSIS.into());
                    break;
                }
                kept.push(shorten(item, room));
            }
            Value::Array(kept)
        }
        Value::Object(fields) => Value::Object(shorten_fields(fields, room)),
        other => other.clone(),
    }
}

fn shorten_text(text: &str, room: &mut usize) -> String {
    let kept = cut(text, RECORDED_STRING_CHARS.min(*room));
    *room = room.saturating_sub(kept.chars().count());
    kept
}

fn shorten_fields(fields: &Json, room: &mut usize) -> Json {
    // Lists and objects go last, since one of them can take all the room.
    let is_nested = |(_, value): &(&String, &Value)| value.is_array() || value.is_object();
    let simple = fields.iter().filter(|field| !is_nested(field));
    let mut kept = Json::new();
    for (name, value) in simple.chain(fields.iter().filter(is_nested)) {
        if *room == 0 {
            kept.insert(ELLIPSIS.into(), ELLIPSIS.into());
            break;
        }
        let name = shorten_text(name, room);
        // In `{"name": "API_KEY", "value": …}`, another field says what the value is.
        let label = fields.get("name").or(fields.get("key"));
        let label = label.filter(|_| name == "value").and_then(Value::as_str);
        let value = if holds_credential(label.unwrap_or(&name), value) {
            MASK.into()
        } else {
            shorten(value, room)
        };
        kept.insert(name, value);
    }
    kept
}

fn holds_credential(name: &str, value: &Value) -> bool {
    match value {
        Value::String(text) => is_credential_field(name, text),
        Value::Array(_) | Value::Object(_) => is_credential_field(name, ""),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn recorded(arguments: Value) -> Value {
        serde_json::from_str(&of_arguments(&arguments)).unwrap()
    }

    #[test]
    fn a_path_outlasts_the_large_arguments_before_it() {
        let long = "文".repeat(100_000);
        let kept = recorded(json!({ "edits": vec![&long; 50], "content": long, "path": "a.md" }));
        assert_eq!(kept["path"], "a.md");
        assert!(kept.to_string().chars().count() < RECORDED_ARGUMENT_CHARS + 100);
    }

    #[test]
    fn many_small_values_are_bounded_too() {
        let fields = Json::from_iter((0..10_000).map(|it| (it.to_string(), json!([[], []]))));
        assert!(of_arguments(&fields.into()).len() < 2 * RECORDED_ARGUMENT_CHARS);
    }

    #[test]
    fn a_secret_that_the_cut_would_split_is_masked() {
        crate::secrets::conceal("split-secret-4417");
        let text = format!("{}split-secret-4417", " ".repeat(RECORDED_STRING_CHARS - 8));
        assert!(!of_arguments(&json!({ "text": text })).contains("split"));
    }

    #[test]
    fn nested_and_well_known_credentials_are_masked() {
        let key = "-----BEGIN RSA PRIVATE KEY-----\nmade-up\n-----END RSA PRIVATE KEY-----";
        let token = format!("ghp_{}", "madeup00".repeat(4));
        let kept = recorded(json!({
            "content": format!("a {key} b {token} c"),
            "credentials": { "value": "made-up" },
            "env": [{ "name": "API_KEY", "value": "made-up" }, { "name": "MODE", "value": "fast" }],
        }));
        let expected = json!({
            "content": "a [redacted] b [redacted] c",
            "credentials": MASK,
            "env": [{ "name": "API_KEY", "value": MASK }, { "name": "MODE", "value": "fast" }],
        });
        assert_eq!(kept, expected);
    }

    #[test]
    fn credentials_that_the_config_does_not_know_are_masked() {
        let kept = recorded(json!({
            "password": "hunter2",
            "command": "curl -H 'Authorization: Bearer abcdefgh' postgres://app:pass-word@db/x",
            "issue_key": "PROJ-12345",
        }));
        let command = "curl -H 'Authorization: Bearer [redacted]' postgres://app:[redacted]@db/x";
        let expected = json!({ "password": MASK, "command": command, "issue_key": "PROJ-12345" });
        assert_eq!(kept, expected);
    }
}
