//! Finds the credentials in a config and in a window's variables.
//!
//! The `conceal_` functions register them with [`crate::secrets`], which masks them in all later
//! output. That would damage any text that mentions an ordinary value, so each needs one of the
//! signs in `signs.rs`. [`masked`] prepares an entry for a listing.

mod signs;

use serde_json::Value;

use super::entry::{ServerEntry, rewrite_templates};
use crate::base::Json;
use crate::secrets::{MASK, conceal, scrub};
use crate::wire::to_object;
use signs::{
    is_key_character, is_path, looks_generated, named_values, names_a_credential, url_credentials,
    well_known_credentials,
};

/// A shorter value is too likely to be ordinary text for a guess to mask it everywhere.
const MIN_CREDENTIAL_BYTES: usize = 8;
/// The only headers whose values are shown when an entry is listed.
const PUBLIC_HEADERS: [&str; 5] = [
    "accept",
    "accept-encoding",
    "accept-language",
    "content-type",
    "user-agent",
];

/// Whether a field of a call's arguments holds a credential.
///
/// Tools also say `key` for an issue's or a record's name, so such a value must look generated.
pub fn is_credential_field(name: &str, value: &str) -> bool {
    let other_words = name.to_lowercase().replace("key", "");
    let is_api_key = name.to_lowercase().contains("api");
    names_a_credential(name)
        && (names_a_credential(&other_words) || is_api_key || looks_generated(value))
}

/// Masks the secrets in `text`, and whatever else has a credential's name, position or form.
pub fn mask_credentials(text: &str) -> String {
    let mut credentials = Vec::from_iter(named_values(text).into_iter().map(str::to_owned));
    let words = text.split(|c: char| c.is_whitespace() || "\"'".contains(c));
    for url in words.filter(|word| word.contains("://")) {
        credentials.extend(url_credentials(url));
    }
    let mut masked = text.to_owned();
    // First, since scrubbing a part of one would leave the rest.
    for credential in well_known_credentials(text) {
        masked = masked.replace(credential, MASK);
    }
    let mut masked = scrub(&masked).into_owned();
    for credential in credentials {
        if credential.len() >= MIN_CREDENTIAL_BYTES {
            masked = masked.replace(&credential, MASK);
        }
    }
    masked
}

/// Conceals the credentials typed into an entry, which are known before any server starts.
pub fn conceal_literals(entry: &ServerEntry) {
    for (name, value) in entry.env.iter().chain(&entry.headers) {
        if is_literal(value) {
            conceal_named(name, value);
        }
        conceal_defaults(name, value);
        conceal_in_url(value);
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
            conceal_named(name, default);
        }
    }
}

/// Conceals the value of a variable, a header or a file if its name is a credential's, and
/// otherwise the credentials within it.
pub fn conceal_named(name: &str, value: &str) {
    conceal_by_name(name, value);
    if value.contains("://") || is_path(value) {
        return;
    }
    named_values(value).into_iter().for_each(conceal_if_long);
    for word in value.split(|c| !is_key_character(c)) {
        if looks_generated(word) {
            conceal(word);
        }
    }
}

/// Conceals a value if its name is a credential's, and the credentials in a URL.
///
/// That is all for the many variables that a server inherits from a window, since the ids of
/// terminals and sessions look generated too.
pub fn conceal_by_name(name: &str, value: &str) {
    if names_a_credential(name) {
        conceal_if_long(value);
        if let Some((scheme, token)) = value.split_once(' ')
            && scheme.chars().all(char::is_alphabetic)
        {
            conceal_if_long(token);
        }
    }
    conceal_in_url(value);
}

/// Conceals the credentials within `text`, if it is a URL.
pub fn conceal_in_url(text: &str) {
    for credential in url_credentials(text) {
        conceal_if_long(&credential);
    }
}

/// Conceals the credentials in a command's arguments, skipping those with unexpanded variables.
///
/// It knows `--token VALUE`, `--token=VALUE`, `Authorization: VALUE`, URLs and generated keys.
pub fn conceal_args(args: &[String]) {
    for (position, argument) in args.iter().enumerate() {
        if !is_literal(argument) {
            continue;
        }
        let follows_credential_flag = position > 0 && takes_a_credential(&args[position - 1]);
        if !argument.starts_with('-') && (follows_credential_flag || looks_generated(argument)) {
            conceal_if_long(argument);
        }
        if let Some((name, value)) = argument.split_once(['=', ':'])
            && name.chars().all(is_key_character)
            && !value.starts_with("//")
        {
            conceal_named(name, value.trim());
        } else {
            named_values(argument).into_iter().for_each(conceal_if_long);
        }
        conceal_in_url(argument);
    }
}

fn conceal_if_long(value: &str) {
    if value.len() >= MIN_CREDENTIAL_BYTES && !is_path(value) {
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
    if let Some(Value::Array(args)) = fields.get_mut("args") {
        for (at, shown) in args.iter_mut().enumerate() {
            let flag = at.checked_sub(1).map_or("", |before| &entry.args[before]);
            *shown = mask_argument(flag, shown.as_str().unwrap_or_default()).into();
        }
    }
    mask_literals(&mut fields, "env", names_a_credential);
    mask_literals(&mut fields, "headers", |name| !is_public_header(name));
    fields
}

/// Masks what an argument has of a credential by its own name, or by the `flag` before it.
fn mask_argument(flag: &str, argument: &str) -> String {
    let names_user = |flag: &str| ["-u", "--user", "--auth"].contains(&flag);
    match (argument.split_once('='), argument.split_once(':')) {
        _ if !is_literal(argument) => argument.to_owned(),
        (Some((name, value)), _) if name.starts_with('-') => {
            format!("{name}={}", mask_argument(name, value))
        }
        _ if takes_a_credential(flag) && !argument.starts_with('-') && !is_path(argument) => {
            MASK.to_owned()
        }
        (_, Some((user, _))) if names_user(flag) && !user.bytes().all(|it| it.is_ascii_digit()) => {
            format!("{user}:{MASK}")
        }
        _ => {
            let values = named_values(argument)
                .into_iter()
                .filter(|it| !it.is_empty() && !is_path(it));
            values.fold(mask_text(argument), |shown, value| {
                shown.replace(&format!("={value}"), &format!("={MASK}"))
            })
        }
    }
}

/// Masks the known secrets in `text`, and if it is a URL also the credentials too short to conceal.
fn mask_text(text: &str) -> String {
    // The `&` ends the last value of a query as it ends the others.
    let mut masked = format!("{text}&");
    for credential in url_credentials(text) {
        // As a password, as a user, and as a value of the query.
        for (before, after) in [(':', '@'), ('/', '@'), ('=', '&')] {
            let plain = format!("{before}{credential}{after}");
            masked = masked.replace(&plain, &format!("{before}{MASK}{after}"));
        }
    }
    masked.pop();
    scrub(&masked).into_owned()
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

/// Whether `text` has no variables.
fn is_literal(text: &str) -> bool {
    !text.contains("${")
}

fn is_public_header(name: &str) -> bool {
    PUBLIC_HEADERS.contains(&name.to_lowercase().as_str())
}

/// Whether `argument` is a flag, such as `--token`, that is followed by a credential.
fn takes_a_credential(argument: &str) -> bool {
    argument.starts_with('-') && !argument.contains('=') && names_a_credential(argument)
}
