//! Finds the filters and approvals that stand within a server's own entry, in any client.

use std::path::Path;

use serde_json::Value;

use super::entries::Entry;
use crate::clients::rules::rule::{Effect, Rule, Subject};
use crate::clients::rules::values::{items, values};
use crate::config::dialect::{ALLOW_KEYS, DENY_KEYS, is_tool_filter};

/// The keys that let tools run without asking.
const APPROVAL_KEYS: [&str; 3] = ["trust", "autoApprove", "alwaysAllow"];

/// Returns the rules within an entry of `file`.
pub fn find(file: &Path, entry: &Entry) -> Vec<Rule> {
    let written = &entry.written;
    let has_items = |list: &Value| items(list).next().is_some();
    let mut found = Vec::new();
    for key in ALLOW_KEYS {
        // An empty one denies every tool.
        if written[key].is_array() {
            found.push((key, Effect::Restricts));
        }
    }
    if is_tool_filter(&written["tools"]) {
        found.push(("tools", Effect::Restricts));
    }
    for key in DENY_KEYS {
        if has_items(&written[key]) {
            found.push((key, Effect::Restricts));
        }
    }
    for key in APPROVAL_KEYS {
        if written[key] == true || has_items(&written[key]) {
            found.push((key, Effect::Approves));
        }
    }
    let of_tools = values(&written["tools"]).map(|tool| &tool["approval_mode"]);
    for mode in of_tools.chain([&written["default_tools_approval_mode"]]) {
        match mode.as_str() {
            Some("approve") => found.push(("approval_mode", Effect::Approves)),
            Some(_) => found.push(("approval_mode", Effect::Restricts)),
            None => {}
        }
    }
    found.dedup();
    let rule = |(key, effect): (&str, Effect)| Rule {
        file: file.to_owned(),
        text: format!("{}.{key}", entry.name()),
        effect,
        subject: Subject::Server(entry.name().to_owned()),
    };
    found.into_iter().map(rule).collect()
}
