//! Finds the tokens that were typed into a new entry, and offers to store them as secrets.

use std::ops::Range;

use serde_json::Value;

use crate::base::Json;
use crate::cli::{output, terminal};
use crate::secrets::{NewSecrets, find_secrets};

/// A token of this length is not part of other text by chance.
const UNMISTAKABLE_BYTES: usize = 16;

/// Replaces each token in an entry with a secret, unless the user is asked and refuses.
pub fn protect(server: &str, entry: &mut Json, secrets: &mut NewSecrets, may_ask: bool) {
    for (label, text) in strings_of(entry) {
        for found in find_secrets(text) {
            let token = found.strip_prefix("Bearer ").unwrap_or(&found);
            let places = places_of(token, text);
            if places.is_empty() {
                continue;
            }
            let question =
                format!("`{label}` holds a token. Keep it in the keyring, and not in the config?");
            if !may_ask || terminal::agrees(&question) {
                let reference = secrets.add(server, &label, token);
                for place in places.into_iter().rev() {
                    text.replace_range(place, &reference);
                }
            } else {
                let warning = format!(
                    "{server}: the token in `{label}` is saved as plain text. To avoid that, run \
                     `mcp-router secret set NAME` and write ${{secret:NAME}} in its place"
                );
                output::complain("warning", warning);
            }
        }
    }
}

/// Finds where a token stands in `text`. A short password may also be part of an ordinary word, as
/// `postgres` is, so it counts only where it is a whole value.
fn places_of(token: &str, text: &str) -> Vec<Range<usize>> {
    let is_whole_value = |place: &Range<usize>| {
        let (before, after) = (&text[..place.start], &text[place.end..]);
        let is_user = before.ends_with("//") && after.starts_with('@');
        let starts = before.is_empty() || before.ends_with([':', '=', ' ', '"', '\'']);
        let ends = after.is_empty() || after.starts_with(['@', '&', '#', ';', ',', ' ', '"', '\'']);
        is_user || (starts && ends)
    };
    let places = text
        .match_indices(token)
        .map(|(at, _)| at..at + token.len());
    places
        .filter(|place| token.len() >= UNMISTAKABLE_BYTES || is_whole_value(place))
        .collect()
}

/// Returns the strings of an entry that may hold a token, each with the key that it stands under.
fn strings_of(entry: &mut Json) -> Vec<(String, &mut String)> {
    let mut values = Vec::new();
    for (key, value) in entry {
        match (key.as_str(), value) {
            ("env" | "headers" | "oauth", Value::Object(fields)) => values.extend(fields),
            ("args", Value::Array(words)) => {
                values.extend(words.iter_mut().map(|word| (key, word)))
            }
            ("url", url) => values.push((key, url)),
            _ => {}
        }
    }
    let mut strings = Vec::new();
    for (key, value) in values {
        if let Value::String(text) = value {
            strings.push((key.clone(), text));
        }
    }
    strings
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_password_is_found_only_where_it_is_one() {
        let url = "postgresql://postgres:postgres@localhost/postgres";
        assert_eq!(places_of("postgres", url), [Range { start: 22, end: 30 }]);
        assert!(places_of("postgres", "@example/server-postgres").is_empty());
    }
}
