//! Translates the keys that give a server its credentials to `headers`, `inheritEnv` and `oauth`.

use serde_json::{Value, json};

use super::raw_entry::RawEntry;
use crate::base::Json;
use crate::wire::into_object;

/// What Cline keeps of a live sign-in in an entry's `oauth`. It must not reach our config.
const SIGN_IN_STATE: [&str; 8] = [
    "tokens",
    "clientInformation",
    "codeVerifier",
    "discoveryState",
    "redirectUrl",
    "lastError",
    "lastAuthenticatedAt",
    "authorizationRequired",
];

/// Translates an entry's credentials. It writes variables in the router's own syntax.
pub fn translate(entry: &mut RawEntry) {
    translate_header_variables(&mut entry.fields);
    translate_inherited_variables(entry);
    translate_oauth(&mut entry.fields);
}

/// Turns Codex's `bearer_token_env_var` and `env_http_headers` into headers with variables.
fn translate_header_variables(fields: &mut Json) {
    let mut headers = Json::new();
    if let Some(Value::String(name)) = fields.shift_remove("bearer_token_env_var") {
        headers.insert("Authorization".into(), format!("Bearer ${{{name}}}").into());
    }
    for (header, name) in into_object(fields.shift_remove("env_http_headers")) {
        let name = name.as_str().unwrap_or_default();
        // Empty where unset, and an empty header is not sent.
        headers.insert(header, format!("${{{name}:-}}").into());
    }
    if !headers.is_empty()
        && let Value::Object(existing) = fields.entry("headers").or_insert(json!({}))
    {
        existing.extend(headers);
    }
}

/// Turns Codex's `env_vars`, each a name or an object with a `name`, into `inheritEnv`.
fn translate_inherited_variables(entry: &mut RawEntry) {
    if let Some(Value::Array(variables)) = entry.fields.shift_remove("env_vars") {
        let names = variables
            .iter()
            .map(|variable| variable.get("name").unwrap_or(variable).clone());
        entry.extend_list("inheritEnv", names.collect());
    }
}

/// Merges `auth`, `oauth` and `scopes` into one `oauth` with camel-case keys. A later key wins.
fn translate_oauth(fields: &mut Json) {
    let mut written = Vec::new();
    written.extend(into_object(fields.shift_remove("auth")));
    written.extend(into_object(fields.shift_remove("oauth")));
    written.extend(into_object(fields.shift_remove("oauthClient")));
    if let Some(scopes) = fields.shift_remove("scopes") {
        written.push(("scopes".to_owned(), scopes));
    }

    let mut oauth = Json::new();
    for (key, value) in written {
        let key = heck::AsLowerCamelCase(&key).to_string();
        match (key.as_str(), value) {
            (key, _) if key == "enabled" || SIGN_IN_STATE.contains(&key) => {}
            ("scope" | "scopes", Value::String(list)) => {
                oauth.insert("scopes".into(), list.split_whitespace().collect());
            }
            (_, value) => {
                oauth.insert(key, value);
            }
        }
    }
    if !oauth.is_empty() {
        fields.insert("oauth".into(), oauth.into());
    }
}
