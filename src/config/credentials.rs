//! Decides which parts of a config are credentials.
//!
//! The `conceal_` functions register them with [`crate::secrets`], which masks them in all later
//! output. [`masked`] prepares an entry for a listing.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;
use url::Url;

use super::entry::{ServerEntry, rewrite_templates};
use crate::base::Json;
use crate::secrets::{MASK, conceal, scrub};
use crate::wire::to_object;

/// A shorter value is too likely to be ordinary text for a guess to mask it everywhere.
const MIN_CREDENTIAL_BYTES: usize = 8;
/// A name that contains one of these names a credential.
const CREDENTIAL_WORDS: [&str; 7] = [
    "token",
    "key",
    "secret",
    "pass",
    "auth",
    "credential",
    "cookie",
];
/// The only headers whose values are not taken for credentials.
const PUBLIC_HEADERS: [&str; 5] = [
    "accept",
    "accept-encoding",
    "accept-language",
    "content-type",
    "user-agent",
];

/// Conceals the credentials typed into an entry, which are known before any server starts.
pub fn conceal_literals(entry: &ServerEntry) {
    for (name, value) in &entry.env {
        if is_literal(value) {
            conceal_env(name, value);
        }
        conceal_defaults(name, value);
        conceal_in_url(value);
    }
    for (name, value) in &entry.headers {
        if is_literal(value) {
            conceal_header(name, value);
        }
        conceal_defaults(name, value);
    }
    if let Some(url) = &entry.url {
        conceal_in_url(url);
    }
    if let Some(oauth) = &entry.oauth
        && let Some(secret) = &oauth.client_secret
        && is_literal(secret)
    {
        conceal(secret);
    }
    // `conceal_args` skips an argument with variables, but the rest of its URL may be literal.
    for argument in &entry.args {
        conceal_in_url(argument);
    }
    conceal_args(&entry.args);
}

/// Conceals the default of each `${NAME:-default}` in the variable or header `name`.
fn conceal_defaults(name: &str, template: &str) {
    for rest in template.split(":-").skip(1) {
        if let Some((default, _)) = rest.split_once('}')
            && is_literal(default)
        {
            conceal_env(name, default);
        }
    }
}

/// Conceals a value that came from a variable or a file, unless it is short or a path.
pub fn conceal_resolved(value: &str) {
    if value.len() >= MIN_CREDENTIAL_BYTES && !is_path(value) {
        conceal(value);
        conceal_in_url(value);
    }
}

/// Conceals the value of an environment variable, unless both name and value look harmless.
pub fn conceal_env(name: &str, value: &str) {
    // Masking `production`, `pull_requests` or a host's address would damage the schemas and errors
    // that mention it.
    let looks_harmless = is_lowercase_words(value) || value.contains("://");
    if names_a_credential(name) || !looks_harmless {
        conceal_resolved(value);
    }
    conceal_in_url(value);
}

/// Conceals one of the many variables that a server inherits from a window, if its name says that
/// it is a credential. Masking the rest would damage ordinary text.
pub fn conceal_inherited(name: &str, value: &str) {
    if names_a_credential(name) && !name.to_lowercase().contains("author_") {
        conceal_resolved(value);
    }
    conceal_in_url(value);
}

/// Conceals the value of a header that is not public, with and without a scheme such as `Bearer`.
pub fn conceal_header(name: &str, value: &str) {
    if is_public_header(name) {
        return;
    }
    conceal_if_long(value);
    if let Some((_scheme, token)) = value.split_once(' ') {
        conceal_if_long(token);
    }
}

/// Conceals the credentials within `text`, if it is a URL.
pub fn conceal_in_url(text: &str) {
    for credential in url_credentials(text) {
        conceal_if_long(&credential);
    }
}

/// Conceals the credentials in a command's arguments, skipping those with unexpanded variables.
///
/// It knows `--token VALUE`, `--token=VALUE`, `Authorization: VALUE` and URLs.
pub fn conceal_args(args: &[String]) {
    for (position, argument) in args.iter().enumerate() {
        if !is_literal(argument) {
            continue;
        }
        let follows_credential_flag = position > 0 && takes_a_credential(&args[position - 1]);
        if follows_credential_flag && !argument.starts_with('-') {
            conceal_resolved(argument);
        }
        if let Some((name, value)) = argument.split_once(['=', ':'])
            && !value.starts_with("//")
        {
            if names_a_credential(name) && !is_path(value) {
                conceal_header(name, value.trim());
            }
            conceal_in_url(value);
        }
        conceal_in_url(argument);
    }
}

fn conceal_if_long(value: &str) {
    if value.len() >= MIN_CREDENTIAL_BYTES {
        conceal(value);
    }
}

/// Returns an entry for people to read: no defaults, variables as written, credentials masked.
pub fn masked(entry: &ServerEntry) -> Json {
    let defaults = to_object(&ServerEntry::default());
    let mut fields = to_object(entry);
    fields.retain(|key, value| defaults.get(key) != Some(value));
    rewrite_templates(&mut fields, &|_, text| mask_text(text));
    // These are masked however short they are.
    mask_literals(&mut fields, "env", names_a_credential);
    mask_literals(&mut fields, "headers", |name| !is_public_header(name));
    fields
}

/// Masks the known secrets in `text`, and if it is a URL also the credentials too short to conceal.
fn mask_text(text: &str) -> String {
    // The `&` ends the last value of a query as it ends the others.
    let mut masked = format!("{}&", scrub(text));
    for credential in url_credentials(text) {
        // As a password, as a user, and as a value of the query.
        for (before, after) in [(':', '@'), ('/', '@'), ('=', '&')] {
            let plain = format!("{before}{credential}{after}");
            masked = masked.replace(&plain, &format!("{before}{MASK}{after}"));
        }
    }
    masked.pop();
    masked
}

/// Masks each value without variables, in the map under `key`, whose name `is_private`.
fn mask_literals(fields: &mut Json, key: &str, is_private: fn(&str) -> bool) {
    let Some(Value::Object(map)) = fields.get_mut(key) else {
        return;
    };
    for (name, value) in map {
        if is_private(name) && value.as_str().is_some_and(is_literal) {
            *value = Value::from(MASK);
        }
    }
}

/// Returns the parts of a URL that may be credentials, each as written and decoded.
fn url_credentials(text: &str) -> Vec<String> {
    static VARIABLE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$\{[^}]*\}").expect("a fixed pattern"));
    // A digit can stand in any part of a URL.
    let Ok(url) = Url::parse(&VARIABLE.replace_all(text, "0")) else {
        return Vec::new();
    };
    let mut credentials = Vec::new();
    for part in private_parts(&url) {
        if !part.is_empty() {
            let decoded = url::form_urlencoded::parse(part.as_bytes()).map(|(text, _)| text);
            credentials.push(part.to_owned());
            credentials.push(decoded.collect());
        }
    }
    credentials
}

/// Picks the user, the password, the query's values and the path's segments that look private.
fn private_parts(url: &Url) -> Vec<&str> {
    let mut parts = Vec::new();
    // Without a password, the user is the token.
    if url.password().is_none() || looks_generated(url.username()) {
        parts.push(url.username());
    }
    if let Some(password) = url.password() {
        parts.push(password);
    }
    for pair in url.query().unwrap_or_default().split('&') {
        if let Some((name, value)) = pair.split_once('=')
            && (names_a_credential(name) || value.len() >= MIN_CREDENTIAL_BYTES)
        {
            parts.push(value);
        }
    }
    for segment in url.path().split('/') {
        if looks_generated(segment) {
            parts.push(segment);
        }
    }
    parts
}

/// Whether `text` has no variables.
fn is_literal(text: &str) -> bool {
    !text.contains("${")
}

fn is_public_header(name: &str) -> bool {
    PUBLIC_HEADERS.contains(&name.to_lowercase().as_str())
}

fn names_a_credential(name: &str) -> bool {
    let name = name.to_lowercase();
    CREDENTIAL_WORDS.iter().any(|word| name.contains(word))
}

/// Whether `argument` is a flag, such as `--token`, that is followed by a credential.
fn takes_a_credential(argument: &str) -> bool {
    argument.starts_with('-') && !argument.contains('=') && names_a_credential(argument)
}

/// Whether `value` is a path. Base64 can start with `/`, so an absolute one must partly exist.
fn is_path(value: &str) -> bool {
    if value.starts_with("./") || value.starts_with("~/") {
        return true;
    }
    let path = Path::new(value);
    let exists_below_root = |folder: &Path| folder.parent().is_some() && folder.exists();
    path.is_absolute() && path.ancestors().any(exists_below_root)
}

/// Whether `value` looks like a key that a machine made: long, with a digit, and one word.
fn looks_generated(value: &str) -> bool {
    let is_key_character = |c: char| c.is_ascii_alphanumeric() || "-_=+".contains(c);
    value.len() >= 20
        && value.contains(|c: char| c.is_ascii_digit())
        && value.chars().all(is_key_character)
}

fn is_lowercase_words(value: &str) -> bool {
    value
        .chars()
        .all(|c| c.is_ascii_lowercase() || "_,".contains(c))
}
