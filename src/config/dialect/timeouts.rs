//! Translates each client's timeout keys and units to `timeouts`, in milliseconds.
//!
//! The first value given for a timeout wins, so our own key comes before any translated one.

use serde_json::{Value, json};

use super::client::Dialect;
use super::raw_entry::RawEntry;
use crate::base::cause;
use crate::config::document::Document;
use crate::config::settings::Timeouts;

/// What a client's number counts.
#[derive(Clone, Copy)]
enum Unit {
    Seconds,
    Millis,
}

impl Unit {
    /// Converts a number, or a string that holds one. `None` unless it is a millisecond or more.
    fn to_millis(self, value: &Value) -> Option<u64> {
        let number = match value {
            Value::String(text) => text.trim().parse().ok()?,
            other => other.as_f64()?,
        };
        let millis = match self {
            Self::Seconds => number * 1000.0,
            Self::Millis => number,
        };
        (millis >= 1.0).then_some(millis.round() as u64)
    }
}

/// Codex's key, ours, and the unit of Codex's.
const CODEX_KEYS: [(&str, &str, Unit); 3] = [
    ("startup_timeout_sec", "connectMs", Unit::Seconds),
    ("startup_timeout_ms", "connectMs", Unit::Millis),
    ("tool_timeout_sec", "callMs", Unit::Seconds),
];

/// A name in `env` or `headers` that is really a timeout, and our key for it.
const TIMEOUT_VARIABLES: [(&str, &str); 2] = [
    ("START_MCP_TIMEOUT_MS", "connectMs"),
    ("RUN_MCP_TIMEOUT_MS", "callMs"),
];

/// Moves the timeouts within an entry to `timeouts`.
pub fn translate(entry: &mut RawEntry, dialect: Dialect) {
    for (theirs, ours, unit) in CODEX_KEYS {
        if let Some(value) = entry.fields.shift_remove(theirs) {
            set(entry, theirs, ours, &value, unit);
        }
    }
    for key in ["env", "headers"] {
        for (name, ours) in TIMEOUT_VARIABLES {
            if let Some(Value::Object(map)) = entry.fields.get_mut(key)
                && let Some(value) = map.shift_remove(name)
            {
                set(entry, key, ours, &value, Unit::Millis);
            }
        }
    }
    if let Some(timeout) = entry.fields.shift_remove("timeout") {
        translate_timeout_key(entry, &timeout, dialect);
    }
}

/// Applies the defaults that Zed and OpenCode keep outside the entries.
pub fn inherit_defaults(entry: &mut RawEntry, document: &Document) {
    if let Some(timeout) = document.get(&["context_server_timeout"]) {
        set(entry, "timeout", "callMs", timeout, Unit::Seconds);
    }
    if let Some(stages) = document.get(&["mcp", "timeout"]) {
        translate_stages(entry, stages);
    }
}

/// Translates the key `timeout`, whose meaning and unit depend on the client.
fn translate_timeout_key(entry: &mut RawEntry, timeout: &Value, dialect: Dialect) {
    if timeout.is_object() {
        translate_stages(entry, timeout);
        return;
    }
    match dialect {
        Dialect::Cline | Dialect::Roo | Dialect::Zed => {
            set(entry, "timeout", "callMs", timeout, Unit::Seconds);
        }
        Dialect::ClaudeCode if timeout.as_f64().is_some_and(|millis| millis < 1000.0) => {}
        Dialect::ClaudeCode
        | Dialect::Gemini
        | Dialect::Qwen
        | Dialect::Copilot
        | Dialect::Kiro => {
            set(entry, "timeout", "callMs", timeout, Unit::Millis);
        }
        Dialect::OpenCode => {
            set(entry, "timeout", "connectMs", timeout, Unit::Millis);
            // It covers calls too. A short one is meant for the start, and the client still has it.
            let default_call = Timeouts::DEFAULT.call.as_millis() as u64;
            if Unit::Millis
                .to_millis(timeout)
                .is_some_and(|millis| millis > default_call)
            {
                set(entry, "timeout", "callMs", timeout, Unit::Millis);
            }
        }
        Dialect::Unknown | Dialect::Plain | Dialect::VsCode | Dialect::Codex => {
            let note = cause!(
                "is in seconds in some clients and in milliseconds in others, \
                        so the default applies; write `timeouts.callMs` instead"
            );
            entry.notes.push(("timeout", note));
        }
    }
}

/// Translates OpenCode's `{ "startup": …, "execution": … }`.
fn translate_stages(entry: &mut RawEntry, stages: &Value) {
    if let Some(startup) = stages.get("startup") {
        set(entry, "timeout", "connectMs", startup, Unit::Millis);
    }
    if let Some(execution) = stages.get("execution") {
        set(entry, "timeout", "callMs", execution, Unit::Millis);
        let default_max = Timeouts::DEFAULT.max_call.as_millis() as f64;
        if execution
            .as_f64()
            .is_some_and(|millis| millis > default_max)
        {
            set(entry, "timeout", "maxCallMs", execution, Unit::Millis);
        }
    }
}

/// Sets the timeout `ours` unless it is set. A bad value becomes a note about the key `theirs`.
fn set(entry: &mut RawEntry, theirs: &'static str, ours: &str, value: &Value, unit: Unit) {
    let timeouts = entry.fields.entry("timeouts").or_insert(json!({}));
    if let Some(millis) = unit.to_millis(value)
        && let Value::Object(timeouts) = timeouts
    {
        timeouts.entry(ours).or_insert(json!(millis));
    } else {
        let note = cause!("not a positive number, so the default applies");
        entry.notes.push((theirs, note));
    }
}
