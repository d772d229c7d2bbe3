//! Decides which parts of a config are credentials, to scrub them from output and to mask them in listings.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::server::ServerEntry;
use crate::base::Json;
use crate::secrets::{MASK, conceal, scrub};
use crate::wire::to_object;

const SHORTEST: usize = 8;
const PUBLIC_HEADERS: [&str; 5] = [
    "accept",
    "accept-encoding",
    "accept-language",
    "content-type",
    "user-agent",
];

fn names_a_credential(name: &str) -> bool {
    let name = name.to_lowercase();
    [
        "token",
        "key",
        "secret",
        "pass",
        "auth",
        "credential",
        "cookie",
    ]
    .iter()
    .any(|word| name.contains(word))
}

/// Base64 can start with `/`, so a path must also start somewhere real.
fn is_path(value: &str) -> bool {
    let path = Path::new(value);
    let starts_in_a_real_folder = path
        .ancestors()
        .any(|folder| folder.parent().is_some() && folder.exists());
    value.starts_with("./")
        || value.starts_with("~/")
        || path.is_absolute() && starts_in_a_real_folder
}

fn looks_generated(value: &str) -> bool {
    value.len() >= 20
        && value.contains(|c: char| c.is_ascii_digit())
        && value
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_=+".contains(c))
}

/// A value that came from a variable or a file.
pub fn conceal_resolved(value: &str) {
    if value.len() >= SHORTEST && !is_path(value) {
        conceal(value);
        conceal_in_url(value);
    }
}

fn is_words(value: &str) -> bool {
    value
        .chars()
        .all(|c| c.is_ascii_lowercase() || "_,".contains(c))
}

pub fn conceal_env(name: &str, value: &str) {
    // Masking `production`, `pull_requests` or a host's address would damage the schemas and errors that mention it.
    let is_plain = is_words(value) || value.contains("://");
    if names_a_credential(name) || !is_plain {
        conceal_resolved(value);
    }
    conceal_in_url(value);
}

pub fn conceal_header(name: &str, value: &str) {
    if !PUBLIC_HEADERS.contains(&name.to_lowercase().as_str()) {
        let without_scheme = value.split_once(' ').map_or(value, |(_, token)| token);
        [value, without_scheme]
            .into_iter()
            .filter(|part| part.len() >= SHORTEST)
            .for_each(conceal);
    }
}

/// The user, the password, the query's values and any path segment that is a key.
fn url_credentials(text: &str) -> Vec<String> {
    static VARIABLE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\$\{[^}]*\}").expect("valid"));
    // A digit can stand in any part of a URL.
    let Ok(url) = url::Url::parse(&VARIABLE.replace_all(text, "0")) else {
        return Vec::new();
    };
    let decoded = |part: &str| {
        url::form_urlencoded::parse(part.as_bytes())
            .map(|(text, _)| text.into_owned())
            .collect()
    };
    let user =
        Some(url.username()).filter(|user| url.password().is_none() || looks_generated(user));
    let query = url
        .query()
        .into_iter()
        .flat_map(|query| query.split('&'))
        .filter_map(|pair| pair.split_once('='));
    let query = query
        .filter(|(name, value)| names_a_credential(name) || value.len() >= SHORTEST)
        .map(|(_, value)| value);
    let segments = url
        .path()
        .split('/')
        .filter(|segment| looks_generated(segment));
    let parts = user
        .into_iter()
        .chain(url.password())
        .chain(query)
        .chain(segments)
        .filter(|part| !part.is_empty());
    parts
        .flat_map(|part| [part.to_owned(), decoded(part)])
        .collect()
}

pub fn conceal_in_url(text: &str) {
    url_credentials(text)
        .iter()
        .filter(|part| part.len() >= SHORTEST)
        .for_each(|part| conceal(part));
}

pub fn conceal_args(args: &[String]) {
    for (position, argument) in args
        .iter()
        .enumerate()
        .filter(|(_, argument)| !argument.contains("${"))
    {
        let flag_before = args[..position]
            .last()
            .filter(|flag| flag.starts_with('-') && !flag.contains('='));
        if !argument.starts_with('-') && flag_before.is_some_and(|flag| names_a_credential(flag)) {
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

/// Credentials typed into the file, which can be masked before any server starts.
pub fn conceal_literals(entry: &ServerEntry) {
    let literal = |(_, value): &(&String, &String)| !value.contains("${");
    entry
        .env
        .iter()
        .filter(literal)
        .for_each(|(name, value)| conceal_env(name, value));
    for (name, value) in entry.env.iter().chain(&entry.headers) {
        let defaults = value
            .split(":-")
            .skip(1)
            .filter_map(|rest| Some(rest.split_once('}')?.0));
        defaults
            .filter(|default| !default.contains("${"))
            .for_each(|default| conceal_env(name, default));
    }
    entry
        .headers
        .iter()
        .filter(literal)
        .for_each(|(name, value)| conceal_header(name, value));
    entry
        .url
        .iter()
        .chain(entry.env.values())
        .chain(&entry.args)
        .for_each(|text| conceal_in_url(text));
    entry
        .oauth
        .iter()
        .flat_map(|oauth| &oauth.client_secret)
        .filter(|it| !it.contains("${"))
        .for_each(|it| conceal(it));
    conceal_args(&entry.args);
}

/// The entry for people to read: defaults left out, variables as written, credentials masked.
pub fn masked(entry: &ServerEntry) -> Json {
    let defaults = to_object(&ServerEntry::default());
    let mut fields = to_object(entry);
    fields.retain(|key, value| defaults.get(key) != Some(value));
    super::spelling::rewrite_strings(&mut fields, &|_, text| {
        url_credentials(text)
            .into_iter()
            .fold(scrub(text).into_owned(), |text, part| {
                [":@", "/@", "=&"]
                    .iter()
                    .fold(format!("{text}&"), |text, around| {
                        let (before, after) = around.split_at(1);
                        text.replace(
                            &format!("{before}{part}{after}"),
                            &format!("{before}{MASK}{after}"),
                        )
                    })
                    .strip_suffix('&')
                    .unwrap_or_default()
                    .to_owned()
            })
    });
    // However short.
    for (key, map) in fields
        .iter_mut()
        .filter(|(key, _)| ["env", "headers"].contains(&key.as_str()))
    {
        for (name, value) in map.as_object_mut().into_iter().flatten() {
            let is_private = names_a_credential(name)
                || key == "headers" && !PUBLIC_HEADERS.contains(&name.to_lowercase().as_str());
            if is_private && value.as_str().is_some_and(|text| !text.contains("${")) {
                *value = Value::from(MASK);
            }
        }
    }
    fields
}

/// serde quotes a string of the wrong type, and in a config that may be a credential.
pub fn without_quoted_value(message: &str) -> String {
    match (
        message.split_once("string \""),
        message.rsplit_once("\", expected"),
    ) {
        (Some((before, _)), Some((_, after))) => format!("{before}a string, expected{after}"),
        _ => message.to_owned(),
    }
}
