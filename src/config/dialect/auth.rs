//! Translates the keys that give a server its credentials to `headers`, `inheritEnv` and `oauth`.

use serde_json::{Value, json};

use super::client::Dialect;
use super::raw_entry::RawEntry;
use crate::base::Json;
use crate::config::entry::OAuthEntry;
use crate::wire::{into_object, str_field};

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
pub fn translate(entry: &mut RawEntry, dialect: Dialect) {
    translate_header_variables(&mut entry.fields);
    translate_inherited_variables(entry);
    translate_oauth(&mut entry.fields);
    if let Some(Value::Object(oauth)) = entry.fields.get_mut("oauth") {
        spell_out_redirect_uri(oauth, dialect);
    }
    check_redirect_uri(entry, dialect);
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

/// Merges `auth`, `oauth` and their like into one `oauth` with camel-case keys. A later key wins.
fn translate_oauth(fields: &mut Json) {
    let mut written = Vec::new();
    written.extend(into_object(fields.shift_remove("auth")));
    written.extend(into_object(fields.shift_remove("oauth")));
    written.extend(into_object(fields.shift_remove("oauthClient")));
    for (theirs, ours) in [
        ("scopes", "scopes"),
        ("oauthScopes", "scopes"),
        ("oauthClientId", "clientId"),
    ] {
        written.extend(
            fields
                .shift_remove(theirs)
                .map(|value| (ours.to_owned(), value)),
        );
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

/// Writes down the redirect URI that the client implies, since a registration may allow no other.
fn spell_out_redirect_uri(oauth: &mut Json, dialect: Dialect) {
    if oauth.contains_key("redirectUri") {
        return;
    }
    // Port 0 stands for any free one.
    let (host, default_port, path) = match dialect {
        Dialect::ClaudeCode => ("localhost", 0, "/callback"),
        Dialect::Gemini => ("localhost", 0, "/oauth/callback"),
        Dialect::Qwen => ("localhost", 7777, "/oauth/callback"),
        Dialect::OpenCode => ("127.0.0.1", 19876, "/mcp/oauth/callback"),
        _ => return,
    };
    let port = match oauth.get("callbackPort") {
        Some(port) => port.as_u64(),
        None if oauth.contains_key("clientId") => Some(default_port),
        None => None,
    };
    if let Some(port) = port {
        oauth.shift_remove("callbackPort");
        let uri = format!("http://{host}:{port}{path}");
        oauth.insert("redirectUri".into(), uri.into());
    }
}

/// Reports a redirect URI that `login` will refuse.
///
/// A client's entry gets a fault, so that it stays with the client. One of the router's own gets a
/// warning, since it may have a sign-in already.
fn check_redirect_uri(entry: &mut RawEntry, dialect: Dialect) {
    let Some(Value::Object(oauth)) = entry.fields.get("oauth") else {
        return;
    };
    let Some(uri) = str_field(oauth, "redirectUri").filter(|uri| !uri.contains("${")) else {
        return;
    };
    let Err(error) = OAuthEntry::parse_redirect_uri(uri) else {
        return;
    };
    if dialect == Dialect::Unknown {
        entry.notes.push(("oauth", error.cause()));
    } else {
        entry.fault.get_or_insert_with(|| error.cause());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::dialect::translation;

    fn translated(oauth: Value, dialect: Dialect) -> RawEntry {
        let written = json!({ "url": "http://127.0.0.1:1/mcp", "oauth": oauth });
        translation::translate("a", Vec::new(), &written, dialect)
    }

    #[test]
    fn a_clients_implied_redirect_uri_is_written_down() {
        let fixed_port = json!({ "clientId": "c", "callbackPort": 3118 });
        let no_port = json!({ "clientId": "c" });
        for (dialect, oauth, uri) in [
            (
                Dialect::ClaudeCode,
                &fixed_port,
                "http://localhost:3118/callback",
            ),
            (Dialect::ClaudeCode, &no_port, "http://localhost:0/callback"),
            (
                Dialect::Gemini,
                &no_port,
                "http://localhost:0/oauth/callback",
            ),
            (
                Dialect::Qwen,
                &no_port,
                "http://localhost:7777/oauth/callback",
            ),
            (
                Dialect::OpenCode,
                &fixed_port,
                "http://127.0.0.1:3118/mcp/oauth/callback",
            ),
        ] {
            let entry = translated(oauth.clone(), dialect);
            let expected = json!({ "clientId": "c", "redirectUri": uri });
            assert_eq!(entry.fields["oauth"], expected);
            assert_eq!(entry.fault, None);
        }
    }

    #[test]
    fn the_routers_own_callback_port_stays_as_it_is() {
        let oauth = json!({ "clientId": "c", "callbackPort": 3118 });
        assert_eq!(
            translated(oauth.clone(), Dialect::Unknown).fields["oauth"],
            oauth
        );
    }

    #[test]
    fn a_given_redirect_uri_stays_as_it_is() {
        let oauth = json!({ "clientId": "c", "redirectUri": "http://localhost:81/back" });
        assert_eq!(
            translated(oauth.clone(), Dialect::Gemini).fields["oauth"],
            oauth
        );
    }

    #[test]
    fn a_clients_redirect_to_another_machine_is_a_fault() {
        let oauth = json!({ "redirectUri": "https://app.example/back" });
        let fault = translated(oauth, Dialect::Gemini)
            .fault
            .unwrap()
            .to_string();
        assert!(fault.contains("must be a loopback address"), "{fault}");
    }
}
