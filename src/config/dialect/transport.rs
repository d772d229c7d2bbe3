//! Translates the keys that say how a server is started or reached.

use serde_json::{Value, json};

use super::client::Dialect;
use super::raw_entry::RawEntry;
use crate::base::{Json, cause};
use crate::wire::{Revision, into_object};

/// The keys, in any client, that say what an entry starts or reaches and with which credentials.
pub const LAUNCH_KEYS: [&str; 26] = [
    "type",
    "transport",
    "transportType",
    "command",
    "args",
    "env",
    "environment",
    "env_vars",
    "envFile",
    "cwd",
    "url",
    "serverUrl",
    "httpUrl",
    "baseUrl",
    "headers",
    "http_headers",
    "env_http_headers",
    "bearer_token_env_var",
    "auth",
    "oauth",
    "oauthClient",
    "oauthClientId",
    "oauthPublicClient",
    "oauthScopes",
    "oauth_resource",
    "scopes",
];

/// Another client's key, and ours.
const RENAMED_KEYS: [(&str, &str); 6] = [
    ("baseUrl", "url"),
    ("serverUrl", "url"),
    ("environment", "env"),
    ("http_headers", "headers"),
    ("transportType", "type"),
    ("transport", "type"),
];

/// Brings `command`, `args`, `env`, `url`, `headers`, `type` and `protocol` into our form.
pub fn translate(entry: &mut RawEntry, dialect: Dialect) {
    rename_keys(&mut entry.fields);
    flatten_command(&mut entry.fields);
    translate_type(entry, dialect);
    translate_protocol(&mut entry.fields);
    if dialect == Dialect::VsCode {
        translate_vscode_env(entry);
    }
    stringify_scalars(&mut entry.fields);
}

/// Keeps what VS Code makes of `env`: `PATH` is added to its own, and `null` removes a variable.
fn translate_vscode_env(entry: &mut RawEntry) {
    let Some(Value::Object(env)) = entry.fields.get_mut("env") else {
        return;
    };
    for (name, value) in env {
        if value.is_null() {
            entry.fault = Some(cause!(
                "`null` in `env`, which removes {name}, is not supported",
                name
            ));
        } else if let Some(folders) = value.as_str()
            && name.eq_ignore_ascii_case("PATH")
        {
            let separator = if cfg!(windows) { ';' } else { ':' };
            *value = format!("${{env:PATH}}{separator}{folders}").into();
        }
    }
}

/// Lifts the keys of a nested `transport` object, and gives other clients' keys our names.
fn rename_keys(fields: &mut Json) {
    if fields.get("transport").is_some_and(Value::is_object) {
        let nested = into_object(fields.shift_remove("transport"));
        fields.extend(nested);
    }
    for (theirs, ours) in RENAMED_KEYS {
        if let Some(value) = fields.shift_remove(theirs) {
            fields.entry(ours).or_insert(value);
        }
    }
    if let Some(url) = fields.shift_remove("httpUrl") {
        fields.insert("url".into(), url);
        fields.insert("type".into(), json!("http"));
    }
}

/// Unpacks a `command` that is a list of words (OpenCode) or an object with a `path` (old Zed).
fn flatten_command(fields: &mut Json) {
    match fields.get("command").cloned() {
        Some(Value::Array(mut words)) if !words.is_empty() => {
            fields.insert("command".into(), words.remove(0));
            if let Some(Value::Array(args)) = fields.get("args") {
                words.extend_from_slice(args);
            }
            fields.insert("args".into(), words.into());
        }
        Some(Value::Object(nested)) => {
            for (key, value) in nested {
                if !value.is_null() {
                    let key = if key == "path" { "command".into() } else { key };
                    fields.insert(key, value);
                }
            }
        }
        _ => {}
    }
}

/// Reduces `type` to `http` or `sse`, or removes it where `command` or `url` says as much.
fn translate_type(entry: &mut RawEntry, dialect: Dialect) {
    let fields = &mut entry.fields;
    let Some(written) = fields.get("type").and_then(Value::as_str) else {
        if dialect == Dialect::Cline && fields.contains_key("url") {
            fields.insert("type".into(), json!("sse"));
        }
        return;
    };
    match written.to_lowercase().replace(['-', '_'], "").as_str() {
        "stdio" | "local" | "remote" => {
            fields.shift_remove("type");
        }
        "http" | "streamablehttp" => {
            fields.insert("type".into(), json!("http"));
        }
        "sse" => {
            fields.insert("type".into(), json!("sse"));
        }
        "ws" => {
            fields.shift_remove("type");
            entry.fault = Some(cause!("WebSocket servers are not supported"));
        }
        _ => {}
    }
}

/// Replaces a `protocol` of `auto` with none, and one of `legacy` with a revision.
fn translate_protocol(fields: &mut Json) {
    match fields.get("protocol").and_then(Value::as_str) {
        Some("auto") => {
            fields.shift_remove("protocol");
        }
        Some("legacy") => {
            fields.shift_remove("protocol");
            fields.insert("protocol".into(), json!(Revision::LAST_HANDSHAKE));
        }
        _ => {}
    }
}

/// Turns numbers and booleans into text, as in `"PORT": 8080` and `["--port", 8080]`.
fn stringify_scalars(fields: &mut Json) {
    for key in ["env", "headers"] {
        if let Some(Value::Object(map)) = fields.get_mut(key) {
            map.retain(|_, value| !value.is_null());
            for value in map.values_mut() {
                stringify(value);
            }
        }
    }
    if let Some(Value::Array(args)) = fields.get_mut("args") {
        for argument in args {
            stringify(argument);
        }
    }
}

fn stringify(value: &mut Value) {
    if value.is_number() || value.is_boolean() {
        *value = value.to_string().into();
    }
}
