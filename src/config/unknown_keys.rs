//! Finds the keys that the schema does not have, and guesses which key was meant.

use serde_json::Value;

use super::dialect::{ALLOW_KEYS, DENY_KEYS};
use super::document::{Place, child_place};
use super::schema::{entry_schema, json_schema};
use crate::base::{Cause, Json, cause, text};

/// The keys of an entry that restrict what its server may do.
const RULE_KEYS: [&str; 6] = [
    "allow",
    "deny",
    "confirm",
    "readOnly",
    "sandbox",
    "workspaces",
];
/// A key that starts with one of these was probably meant to switch something off.
const FORBIDDING_STEMS: [&str; 5] = ["deni", "disable", "block", "forbid", "exclude"];

/// A key that the schema does not have.
pub struct UnknownKey {
    /// Starts at the object that was searched, not at the file's root.
    pub place: Place,
    suggestion: &'static str,
    /// Close enough to a rule's key that ignoring it could leave a tool unguarded.
    pub may_be_rule: bool,
}

impl UnknownKey {
    pub fn advice(&self) -> Cause {
        if RULE_KEYS.contains(&self.name()) {
            cause!("this rule does nothing here; it belongs directly in a server's entry.")
        } else {
            cause!("unknown key; did you mean `{key}`?", key = self.suggestion)
        }
    }

    fn name(&self) -> &str {
        self.place.last().map_or("", String::as_str)
    }

    /// Returns the key of the rule or off switch that this one resembles, if there is one.
    fn intended_rule(&self) -> Option<&'static str> {
        let written = self.name().to_lowercase().replace(['_', '-', ' '], "");
        for rule in RULE_KEYS.into_iter().chain(ALLOW_KEYS).chain(DENY_KEYS) {
            if resembles(&written, rule) {
                return Some(rule);
            }
        }
        let forbids = FORBIDDING_STEMS
            .iter()
            .any(|stem| written.starts_with(stem));
        if !forbids && written != "enabled" {
            None
        } else if self.suggestion == "disabled" && !written.ends_with("tools") {
            Some("disabled")
        } else {
            Some("deny")
        }
    }
}

/// Returns the unknown keys among the top-level settings.
pub fn in_settings(fields: &Json) -> Vec<UnknownKey> {
    find(fields, json_schema(), &[])
}

/// Returns the unknown keys of a server's entry, marking those that may be misspelt rules.
pub fn in_entry(fields: &Json) -> Vec<UnknownKey> {
    let mut unknown = find(fields, entry_schema(), &[]);
    for key in &mut unknown {
        if let Some(rule) = key.intended_rule() {
            key.suggestion = rule;
            key.may_be_rule = true;
        }
    }
    unknown
}

/// Whether `written`, in lower case and without separators, extends `key` or is a typo of it.
fn resembles(written: &str, key: &str) -> bool {
    let key = key.to_lowercase().replace('_', "");
    let allowed_typos = (key.len() / 3).min(2);
    written.starts_with(&key) || strsim::damerau_levenshtein(written, &key) <= allowed_typos
}

/// Walks `fields`, which stand at `place`, beside their `schema`.
fn find(fields: &Json, schema: &'static Value, place: &[String]) -> Vec<UnknownKey> {
    // Absent for a map whose keys the user chooses, such as `env`.
    let properties = schema["properties"].as_object();
    let mut unknown = Vec::new();
    for (key, value) in fields {
        let place = child_place(place, key);
        let value_schema = match properties {
            Some(properties) => properties.get(key),
            None => schema.get("additionalProperties"),
        };
        if let Some(value_schema) = value_schema {
            if let Some(inner) = value.as_object() {
                unknown.extend(find(inner, value_schema, &place));
            }
        } else if let Some(properties) = properties {
            let mut nearest = text::nearest(key, properties.keys().map(String::as_str), 1);
            unknown.push(UnknownKey {
                place,
                suggestion: nearest.pop().unwrap_or_default(),
                may_be_rule: false,
            });
        }
    }
    unknown
}
