//! Translates one entry from any client's keys, units and variable syntax to the router's.
//!
//! A value of the wrong type is moved as it is, so that validation reports it.

use serde_json::Value;

use super::client::Dialect;
use super::raw_entry::RawEntry;
use super::{auth, rules, sandbox, timeouts, transport, variables};
use crate::base::{Cause, Json, cause};
use crate::config::document::Place;
use crate::wire::{into_object, str_field};

/// Other clients' keys that mean nothing here.
const IGNORED_KEYS: [&str; 27] = [
    "alwaysAllow",
    "alwaysLoad",
    "alwaysLoadTools",
    "autoApprove",
    "codemode",
    "deferTools",
    "description",
    "dev",
    "filterMapping",
    "fromGalleryId",
    "gallery",
    "icon",
    "name",
    "oauthPublicClient",
    "oauth_resource",
    "omit_tools_from",
    "pool",
    "remote",
    "required",
    "sandboxEnabled",
    "settings",
    "source",
    "supports_parallel_tool_calls",
    "targetAudience",
    "trust",
    "version",
    "watchPaths",
];

/// Translates `written`, the entry that stands at `place` in a file of `dialect`.
pub fn translate(name: &str, place: Place, written: &Value, dialect: Dialect) -> RawEntry {
    let mut fields = into_object(written.clone());
    fields.retain(|_, value| !value.is_null());
    let mut entry = RawEntry {
        name: name.to_owned(),
        place,
        fields,
        notes: Vec::new(),
        fault: None,
    };
    transport::translate(&mut entry, dialect);
    timeouts::translate(&mut entry, dialect);
    rules::translate(&mut entry);
    sandbox::translate(&mut entry, dialect);
    variables::translate(&mut entry.fields, dialect);
    // After the variables, so that those it writes are not translated again.
    auth::translate(&mut entry, dialect);
    if entry.fault.is_none() {
        entry.fault = unsupported_feature(&entry.fields, written);
    }
    entry
        .fields
        .retain(|key, _| !IGNORED_KEYS.contains(&key.as_str()));
    entry
}

/// Explains why the router cannot run an entry that needs something only its client has.
fn unsupported_feature(fields: &Json, written: &Value) -> Option<Cause> {
    let url = str_field(fields, "url").unwrap_or_default();
    let text = Value::Object(fields.clone()).to_string();
    let is_extension =
        written.get("settings").is_some() && !fields.contains_key("command") && url.is_empty();
    let uses_google_credentials = fields
        .get("authProviderType")
        .is_some_and(|kind| kind != "dynamic_discovery");
    let reason = if is_extension {
        cause!("it belongs to an editor extension, and has no command of its own")
    } else if text.contains("${input:") {
        cause!(
            "`${input:…}` is an answer that only VS Code holds; \
         use `${secret:NAME}` and `mcp-router secret set NAME`"
        )
    } else if text.contains("${command:") || text.contains("${config:") {
        cause!("`${command:…}` and `${config:…}` can be resolved only by the editor")
    } else if url.starts_with("unix:") || url.starts_with("pipe:") {
        cause!("HTTP over a socket or pipe is not supported")
    } else if fields.contains_key("headersHelper") {
        cause!("`headersHelper` is not supported; use `headers` with `${secret:NAME}`")
    } else if fields.contains_key("oidc") || fields.contains_key("oauthGrantType") {
        cause!("`oidc` and `oauthGrantType` use credentials that only GitHub Copilot CLI holds")
    } else if uses_google_credentials {
        cause!("Google credentials (`authProviderType`) are not supported")
    } else if fields.contains_key("bearer_token") {
        cause!("`bearer_token` is not a key; use `headers` or `bearer_token_env_var`")
    } else if fields.get("sandboxEnabled") == Some(&Value::Bool(true)) {
        cause!(
            "it asks for the editor's sandbox, which the router cannot apply; the router's own key is `sandbox`"
        )
    } else {
        return None;
    };
    Some(reason)
}
