//! One entry, from any client's keys, units and variable syntax to the router's.
//!
//! A value of the wrong type is moved as it is, so that validation reports it.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::{Value, json};

use super::Document;
use super::dialect::{Dialect, Found};
use crate::base::Json;
use crate::wire::into_object;

pub const ALLOW_KEYS: [&str; 3] = ["includeTools", "enabled_tools", "enabledTools"];
pub const DENY_KEYS: [&str; 3] = ["disabledTools", "excludeTools", "disabled_tools"];

const RENAMED: [(&str, &str); 5] = [
    ("serverUrl", "url"),
    ("environment", "env"),
    ("http_headers", "headers"),
    ("transportType", "type"),
    ("transport", "type"),
];

/// Other clients' keys that mean nothing here.
const IGNORED: [&str; 22] = [
    "alwaysAllow",
    "alwaysLoad",
    "autoApprove",
    "codemode",
    "description",
    "dev",
    "fromGalleryId",
    "gallery",
    "icon",
    "name",
    "oauth_resource",
    "pool",
    "remote",
    "required",
    "sandbox",
    "settings",
    "source",
    "supports_parallel_tool_calls",
    "targetAudience",
    "trust",
    "version",
    "watchPaths",
];

pub fn normalise(name: &str, place: Vec<String>, entry: &Value, dialect: Dialect) -> Found {
    let mut fields = into_object(entry.clone());
    fields.retain(|_, value| !value.is_null());
    let mut found = Found {
        name: name.to_owned(),
        place,
        fields,
        notes: Vec::new(),
        fault: None,
    };
    connection(&mut found, dialect);
    scalars_as_text(&mut found.fields);
    timeouts(&mut found, dialect);
    switches(&mut found.fields);
    ids_as_names(&mut found);
    variables(&mut found.fields, dialect);
    credentials(&mut found.fields);
    found.fault = found
        .fault
        .take()
        .or_else(|| unsupported(&found.fields, entry));
    found
        .fields
        .retain(|key, _| !IGNORED.contains(&key.as_str()) && key != "sandboxEnabled");
    found
}

fn connection(found: &mut Found, dialect: Dialect) {
    let fields = &mut found.fields;
    if fields.get("transport").is_some_and(Value::is_object) {
        let nested = into_object(fields.shift_remove("transport"));
        fields.extend(nested);
    }
    for (theirs, ours) in RENAMED {
        if let Some(value) = fields.shift_remove(theirs) {
            fields.entry(ours).or_insert(value);
        }
    }
    if let Some(url) = fields.shift_remove("httpUrl") {
        fields.extend([("url".into(), url), ("type".into(), json!("http"))]);
    }
    match fields.get("command").cloned() {
        Some(Value::Array(mut words)) if !words.is_empty() => {
            fields.insert("command".into(), words.remove(0));
            words.extend(
                fields
                    .get("args")
                    .and_then(Value::as_array)
                    .into_iter()
                    .flatten()
                    .cloned(),
            );
            fields.insert("args".into(), words.into());
        }
        Some(Value::Object(old)) => {
            let keep = old.into_iter().filter(|(_, value)| !value.is_null());
            fields.extend(
                keep.map(|(key, value)| {
                    (if key == "path" { "command".into() } else { key }, value)
                }),
            );
        }
        _ => {}
    }
    let kind = fields
        .get("type")
        .and_then(Value::as_str)
        .map(|kind| kind.to_lowercase().replace(['-', '_'], ""));
    match kind.as_deref() {
        Some("stdio" | "local" | "remote") => drop(fields.shift_remove("type")),
        Some("http" | "streamablehttp") => drop(fields.insert("type".into(), json!("http"))),
        Some("sse") => drop(fields.insert("type".into(), json!("sse"))),
        Some("ws") => {
            fields.shift_remove("type");
            found.fault = Some("WebSocket servers are not supported".into());
        }
        None if dialect == Dialect::Cline && fields.contains_key("url") => {
            drop(fields.insert("type".into(), json!("sse")))
        }
        _ => {}
    }
    if matches!(
        fields.get("protocol").and_then(Value::as_str),
        Some("auto" | "legacy")
    ) && fields.shift_remove("protocol") == Some(json!("legacy"))
    {
        fields.insert(
            "protocol".into(),
            json!(crate::wire::Revision::LAST_HANDSHAKE),
        );
    }
}

/// `"PORT": 8080` and `["--port", 8080]` have one meaning.
fn scalars_as_text(fields: &mut Json) {
    let as_text = |value: &mut Value| {
        if value.is_number() || value.is_boolean() {
            *value = value.to_string().into();
        }
    };
    for (key, value) in fields {
        match (key.as_str(), value) {
            ("env" | "headers", Value::Object(map)) => {
                map.retain(|_, value| !value.is_null());
                map.values_mut().for_each(as_text);
            }
            ("args", Value::Array(items)) => items.iter_mut().for_each(as_text),
            _ => {}
        }
    }
}

fn set_timeout(
    found: &mut Found,
    theirs: &'static str,
    ours: &str,
    value: Option<&Value>,
    unit_ms: f64,
) {
    let Some(value) = value else { return };
    let number = value
        .as_f64()
        .or_else(|| value.as_str()?.trim().parse().ok());
    match (
        number
            .map(|number| number * unit_ms)
            .filter(|millis| *millis >= 1.0),
        found.fields.entry("timeouts").or_insert(json!({})),
    ) {
        (Some(millis), Value::Object(timeouts)) => {
            drop(timeouts.entry(ours).or_insert(json!(millis.round() as u64)))
        }
        _ => found.notes.push((
            theirs,
            "not a positive number, so the default applies".into(),
        )),
    }
}

fn timeouts(found: &mut Found, dialect: Dialect) {
    for (theirs, ours, unit_ms) in [
        ("startup_timeout_sec", "connectMs", 1000.0),
        ("startup_timeout_ms", "connectMs", 1.0),
        ("tool_timeout_sec", "callMs", 1000.0),
    ] {
        let value = found.fields.shift_remove(theirs);
        set_timeout(found, theirs, ours, value.as_ref(), unit_ms);
    }
    for map in ["env", "headers"] {
        for (theirs, ours) in [
            ("START_MCP_TIMEOUT_MS", "connectMs"),
            ("RUN_MCP_TIMEOUT_MS", "callMs"),
        ] {
            let value = found
                .fields
                .get_mut(map)
                .and_then(Value::as_object_mut)
                .and_then(|map| map.shift_remove(theirs));
            set_timeout(found, map, ours, value.as_ref(), 1.0);
        }
    }
    let Some(timeout) = found.fields.shift_remove("timeout") else {
        return;
    };
    match dialect {
        _ if timeout.is_object() => staged_timeouts(found, &timeout),
        Dialect::Cline | Dialect::Roo | Dialect::Zed => {
            set_timeout(found, "timeout", "callMs", Some(&timeout), 1000.0)
        }
        Dialect::ClaudeCode if timeout.as_f64().is_some_and(|millis| millis < 1000.0) => {}
        Dialect::ClaudeCode | Dialect::Gemini => {
            set_timeout(found, "timeout", "callMs", Some(&timeout), 1.0)
        }
        Dialect::OpenCode => set_timeout(found, "timeout", "connectMs", Some(&timeout), 1.0),
        Dialect::Unknown | Dialect::Plain | Dialect::Codex => {
            let note = "is in seconds in some clients and in milliseconds in others, so the default applies; \
                        write `timeouts.callMs` instead";
            found.notes.push(("timeout", note.into()));
        }
    }
}

fn staged_timeouts(found: &mut Found, stages: &Value) {
    set_timeout(found, "timeout", "connectMs", stages.get("startup"), 1.0);
    set_timeout(found, "timeout", "callMs", stages.get("execution"), 1.0);
    set_timeout(
        found,
        "timeout",
        "maxCallMs",
        stages
            .get("execution")
            .filter(|it| it.as_f64() > Some(1_800_000.0)),
        1.0,
    );
}

/// Defaults that Zed and OpenCode keep outside the entries.
pub fn inherit_timeouts(found: &mut Found, document: &Document) {
    set_timeout(
        found,
        "timeout",
        "callMs",
        document.get(&["context_server_timeout"]),
        1000.0,
    );
    if let Some(stages) = document.get(&["mcp", "timeout"]) {
        staged_timeouts(found, stages);
    }
}

pub fn extend_list(fields: &mut Json, key: &str, more: Value) {
    match (fields.get_mut(key), more) {
        (Some(Value::Array(list)), Value::Array(more)) => list.extend(more),
        (None | Some(Value::Array(_)), more) => drop(fields.insert(key.into(), more)),
        (Some(_), _) => {}
    }
}

fn switches(fields: &mut Json) {
    match fields.shift_remove("enabled") {
        None | Some(Value::Bool(true)) => {}
        Some(Value::Bool(false)) => drop(fields.insert("disabled".into(), true.into())),
        Some(other) => drop(fields.insert("disabled".into(), other)),
    }
    for (ours, aliases) in [("allow", ALLOW_KEYS), ("deny", DENY_KEYS)] {
        for list in aliases
            .into_iter()
            .filter_map(|alias| fields.shift_remove(alias))
            .collect::<Vec<_>>()
        {
            extend_list(fields, ours, list);
        }
    }
    let asks = |mode: Option<Value>| mode == Some(json!("prompt"));
    let mut confirm = Vec::from_iter(
        asks(fields.shift_remove("default_tools_approval_mode")).then(|| "*".to_owned()),
    );
    for (name, tool) in fields
        .get_mut("tools")
        .and_then(Value::as_object_mut)
        .into_iter()
        .flatten()
    {
        if asks(
            tool.as_object_mut()
                .and_then(|tool| tool.shift_remove("approval_mode")),
        ) {
            confirm.push(name.clone());
        }
    }
    if !confirm.is_empty() {
        extend_list(fields, "confirm", json!(confirm));
    }
}

/// A rule that gives a tool's id, as `expose.tools` does, would match nothing.
fn ids_as_names(found: &mut Found) {
    let rules = found
        .fields
        .iter_mut()
        .filter(|(key, _)| ["allow", "deny", "confirm"].contains(&key.as_str()));
    for pattern in rules.filter_map(|(_, list)| list.as_array_mut()).flatten() {
        if let Some(name) = pattern
            .as_str()
            .and_then(|id| id.strip_prefix(&found.name)?.strip_prefix("::"))
        {
            *pattern = name.into();
        }
    }
}

/// Applies `rewrite` to each string that variables are expanded in, with the key that it stands under.
pub fn rewrite_strings(fields: &mut Json, rewrite: &dyn Fn(&str, &str) -> String) {
    fn visit(key: &str, value: &mut Value, rewrite: &dyn Fn(&str, &str) -> String) {
        match value {
            Value::String(text) => *text = rewrite(key, text),
            Value::Array(items) => items.iter_mut().for_each(|item| visit(key, item, rewrite)),
            Value::Object(map) => map.values_mut().for_each(|item| visit(key, item, rewrite)),
            _ => {}
        }
    }
    for key in [
        "command", "args", "env", "envFile", "cwd", "url", "headers", "oauth",
    ] {
        fields
            .get_mut(key)
            .into_iter()
            .for_each(|value| visit(key, value, rewrite));
    }
}

fn variables(fields: &mut Json, dialect: Dialect) {
    fn pattern(text: &str) -> Regex {
        Regex::new(text).expect("a fixed pattern")
    }
    static NO_DOLLAR: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(^|[^$])(\{(?:env|file):[^}]+\})"));
    static NO_BRACES: LazyLock<Regex> = LazyLock::new(|| pattern(r"\$([A-Za-z_][A-Za-z0-9_]*)"));
    // Unless the file is known to be Gemini's, only `$NAME` that is a whole value, a bearer token or the start of a
    // path is a variable: elsewhere it is as likely to be part of a password or of a line for `sh -c`.
    static LONE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^((?:Bearer |Basic |token )?)\$([A-Z_][A-Z0-9_]*)($|/)"));
    static BARE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\$\{([A-Za-z_]\w*)(:-[^}]*)?\}"));
    static PERCENT: LazyLock<Regex> = LazyLock::new(|| pattern(r"%([A-Za-z_][A-Za-z0-9_]*)%"));
    rewrite_strings(fields, &|key, text| {
        if !text.contains(['$', '{', '%']) {
            return text.to_owned();
        }
        let text = match dialect {
            Dialect::Gemini if cfg!(windows) && key == "env" => PERCENT.replace_all(text, "$${$1}"),
            Dialect::Unknown | Dialect::OpenCode => NO_DOLLAR.replace_all(text, "$1$$$2"),
            Dialect::Codex => text.replace("${", "${$}{").into(),
            // These clients expand only `${env:NAME}` and their own variables.
            Dialect::Plain | Dialect::Cline | Dialect::Roo => {
                BARE.replace_all(text, |found: &Captures<'_>| match &found[1] {
                    "workspaceFolder"
                    | "workspaceFolderBasename"
                    | "userHome"
                    | "pathSeparator" => found[0].to_owned(),
                    "workspaceRoot" => "${workspaceFolder}".to_owned(),
                    _ => found[0].replacen('$', "${$}", 1),
                })
            }
            _ => text.into(),
        };
        match dialect {
            Dialect::Gemini if key == "env" => {
                let or_empty = |found: &Captures<'_>| {
                    format!(
                        "${{{}{}}}",
                        &found[1],
                        found.get(2).map_or(":-", |it| it.as_str())
                    )
                };
                BARE.replace_all(&NO_BRACES.replace_all(&text, "$${$1}"), or_empty)
                    .into_owned()
                    .into()
            }
            Dialect::Gemini => NO_BRACES.replace_all(&text, "$${$1}"),
            Dialect::Unknown => LONE.replace(&text, "$1$${$2}$3"),
            _ => LONE.replace(&text, "$1$${$$}$2$3"),
        }
        .into_owned()
    });
}

fn credentials(fields: &mut Json) {
    let mut headers = Json::new();
    if let Some(Value::String(name)) = fields.shift_remove("bearer_token_env_var") {
        headers.insert("Authorization".into(), format!("Bearer ${{{name}}}").into());
    }
    for (header, name) in into_object(fields.shift_remove("env_http_headers")) {
        // Empty where unset, and an empty header is not sent.
        headers.insert(
            header,
            format!("${{{}:-}}", name.as_str().unwrap_or_default()).into(),
        );
    }
    if !headers.is_empty()
        && let Value::Object(existing) = fields.entry("headers").or_insert(json!({}))
    {
        existing.extend(headers);
    }
    if let Some(Value::Array(names)) = fields.shift_remove("env_vars") {
        extend_list(
            fields,
            "inheritEnv",
            names
                .iter()
                .map(|name| name.get("name").unwrap_or(name).clone())
                .collect(),
        );
    }

    let mut oauth = Json::new();
    let scopes = fields
        .shift_remove("scopes")
        .map(|scopes| ("scopes".to_owned(), scopes));
    for (key, value) in ["auth", "oauth"]
        .into_iter()
        .flat_map(|key| into_object(fields.shift_remove(key)))
        .chain(scopes)
    {
        match (heck::AsLowerCamelCase(&key).to_string().as_str(), value) {
            ("scope" | "scopes", Value::String(list)) => {
                oauth.insert("scopes".into(), list.split_whitespace().collect())
            }
            ("enabled", _) => None,
            (key, value) => oauth.insert(key.into(), value),
        };
    }
    if !oauth.is_empty() {
        fields.insert("oauth".into(), oauth.into());
    }
}

fn unsupported(fields: &Json, original: &Value) -> Option<String> {
    let url = fields
        .get("url")
        .and_then(Value::as_str)
        .unwrap_or_default();
    let written = Value::Object(fields.clone()).to_string();
    let reason = if original.get("settings").is_some()
        && !fields.contains_key("command")
        && url.is_empty()
    {
        "it belongs to an editor extension, and has no command of its own"
    } else if written.contains("${input:") {
        "`${input:…}` is an answer that only VS Code holds; use `${secret:NAME}` and `mcp-router secret set NAME`"
    } else if written.contains("${command:") || written.contains("${config:") {
        "`${command:…}` and `${config:…}` can be resolved only by the editor"
    } else if url.starts_with("unix:") || url.starts_with("pipe:") {
        "HTTP over a socket or pipe is not supported"
    } else if fields.contains_key("headersHelper") {
        "`headersHelper` is not supported; use `headers` with `${secret:NAME}`"
    } else if fields
        .get("authProviderType")
        .is_some_and(|kind| kind != "dynamic_discovery")
    {
        "Google credentials (`authProviderType`) are not supported"
    } else if fields.contains_key("bearer_token") {
        "`bearer_token` is not a key; use `headers` or `bearer_token_env_var`"
    } else if fields.get("sandboxEnabled") == Some(&Value::Bool(true)) {
        "it asks for the editor's sandbox, which the router does not have"
    } else {
        return None;
    };
    Some(reason.to_owned())
}
