//! Translates off switches and tool lists to `disabled`, `allow`, `deny` and `confirm`.

use serde_json::{Value, json};

use super::raw_entry::RawEntry;
use crate::base::ToolId;

/// The keys under which clients say that a server is switched on.
pub const ENABLED_KEYS: [&str; 2] = ["enabled", "isActive"];
/// Other clients' names for `allow`.
pub const ALLOW_KEYS: [&str; 3] = ["includeTools", "enabled_tools", "enabledTools"];
/// Other clients' names for `deny`.
pub const DENY_KEYS: [&str; 3] = ["disabledTools", "excludeTools", "disabled_tools"];

/// Whether `tools` is GitHub Copilot CLI's list of the only tools to offer, and not `["*"]`.
pub fn is_tool_filter(tools: &Value) -> bool {
    let names = tools.as_array();
    names.is_some_and(|names| !names.contains(&json!("*")))
}

/// Translates the switches and lists within an entry.
pub fn translate(entry: &mut RawEntry) {
    translate_enabled(entry);
    if entry.fields.get("tools").is_some_and(Value::is_array)
        && let Some(list) = entry.fields.shift_remove("tools").filter(is_tool_filter)
    {
        entry.extend_list("allow", list);
    }
    for (ours, aliases) in [("allow", ALLOW_KEYS), ("deny", DENY_KEYS)] {
        for alias in aliases {
            if let Some(list) = entry.fields.shift_remove(alias) {
                entry.extend_list(ours, list);
            }
        }
    }
    translate_approval_modes(entry);
    shorten_ids_to_names(entry);
}

fn translate_enabled(entry: &mut RawEntry) {
    for key in ENABLED_KEYS {
        match entry.fields.shift_remove(key) {
            None | Some(Value::Bool(true)) => {}
            Some(Value::Bool(false)) => entry.disable(),
            Some(wrong_type) => {
                entry.fields.insert("disabled".into(), wrong_type);
            }
        }
    }
}

/// Adds to `confirm` the tools for which Codex prompts.
fn translate_approval_modes(entry: &mut RawEntry) {
    let prompt = Some(json!("prompt"));
    let mut confirm = Vec::new();
    if entry.fields.shift_remove("default_tools_approval_mode") == prompt {
        confirm.push("*".to_owned());
    }
    if let Some(Value::Object(tools)) = entry.fields.get_mut("tools") {
        for (name, tool) in tools {
            if let Value::Object(tool) = tool
                && tool.shift_remove("approval_mode") == prompt
            {
                confirm.push(name.clone());
            }
        }
    }
    if !confirm.is_empty() {
        entry.extend_list("confirm", json!(confirm));
    }
}

/// Rewrites `SERVER::TOOL` in a rule to `TOOL`. Rules match names, so an id would match nothing.
fn shorten_ids_to_names(entry: &mut RawEntry) {
    let prefix = format!("{}{}", entry.name, ToolId::SEPARATOR);
    for key in ["allow", "deny", "confirm"] {
        let Some(Value::Array(patterns)) = entry.fields.get_mut(key) else {
            continue;
        };
        for pattern in patterns {
            if let Some(name) = pattern.as_str().and_then(|id| id.strip_prefix(&prefix)) {
                *pattern = name.into();
            }
        }
    }
}
