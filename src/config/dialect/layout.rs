//! Where each client keeps its servers in a file, and which of them it has switched off.

use std::path::Path;

use serde_json::{Value, json};

use super::client::Dialect;
use super::paths::is_home;
use super::raw_entry::RawEntry;
use super::timeouts;
use super::translation::translate;
use crate::base::{Json, cause};
use crate::config::document::{ConfigError, Document, Place, child_place};

/// Top-level keys that hold servers, or say something about them.
pub const CONTAINER_KEYS: [&str; 10] = [
    "mcpServers",
    "servers",
    "context_servers",
    "mcp_servers",
    "mcp",
    "mcp.servers",
    "projects",
    "inputs",
    "disabledMcpServers",
    "disabledMcpjsonServers",
];

/// Each place that may hold a map of servers, and the dialect that a map there implies.
const SERVER_MAPS: [(&[&str], Dialect); 6] = [
    (&["mcpServers"], Dialect::Unknown),
    (&["servers"], Dialect::Unknown),
    (&["mcp.servers"], Dialect::Unknown),
    (&["context_servers"], Dialect::Zed),
    (&["mcp_servers"], Dialect::Codex),
    (&["mcp", "servers"], Dialect::OpenCode),
];

/// Finds every server in a file of `dialect`, and translates its entry to the router's keys.
pub fn find_servers(document: &Document, dialect: Dialect) -> Result<Vec<RawEntry>, ConfigError> {
    let root = document.root();
    let mut entries = Vec::new();
    for (place, implied) in SERVER_MAPS {
        entries.extend(entries_in_map(document, place, dialect.or(implied))?);
    }
    entries.extend(entries_under_mcp(root, dialect.or(Dialect::OpenCode)));
    if dialect == Dialect::Unknown || entries.is_empty() {
        entries.extend(top_level_entries(root, dialect));
    }
    if entries.is_empty() && has_command_or_url(root) {
        entries.push(whole_file_entry(document, dialect));
    }
    for entry in &mut entries {
        if is_switched_off(&entry.name, root) {
            entry.disable();
        }
        deny_switched_off_tools(entry, root);
    }
    add_project_entries(document, dialect, &mut entries)?;
    Ok(entries)
}

/// Returns `name`, or where that is taken `name-label`, then `name-label-2` and so on.
pub fn free_name(name: &str, label: &str, is_taken: impl Fn(&str) -> bool) -> String {
    if !is_taken(name) {
        return name.to_owned();
    }
    let mut candidate = format!("{name}-{label}");
    let mut number = 1;
    while is_taken(&candidate) {
        number += 1;
        candidate = format!("{name}-{label}-{number}");
    }
    candidate
}

/// Whether a value that stands outside any map of servers looks like a server's entry.
fn is_server(value: &Value) -> bool {
    value.as_object().is_some_and(has_command_or_url)
}

fn has_command_or_url(fields: &Json) -> bool {
    for key in ["command", "url", "serverUrl", "httpUrl", "baseUrl"] {
        let Some(value) = fields.get(key) else {
            continue;
        };
        // An object is a server that is named `command` or `url`, unless it is Zed's old `command`.
        if !value.is_object() || value.get("path").is_some() {
            return true;
        }
    }
    fields.get("transport").is_some_and(is_server)
}

/// Reads the map of servers at `place`, if there is one. Anything else there is an error.
fn entries_in_map(
    document: &Document,
    place: &[&str],
    dialect: Dialect,
) -> Result<Vec<RawEntry>, ConfigError> {
    let place: Place = place.iter().map(|&key| key.to_owned()).collect();
    let map = match document.get(&place) {
        None | Some(Value::Null) => return Ok(Vec::new()),
        Some(Value::Object(map)) => map,
        Some(_) => {
            let problem = cause!("expected a map from each server's name to its entry");
            return Err(document.error(&place, problem));
        }
    };
    let mut entries = Vec::new();
    for (name, written) in map {
        let place = child_place(&place, name);
        if !written.is_object() {
            let problem = cause!("expected a server's entry, with `command` or `url`");
            return Err(document.error(&place, problem));
        }
        let mut entry = translate(name, place, written, dialect);
        timeouts::inherit_defaults(&mut entry, document);
        entries.push(entry);
    }
    Ok(entries)
}

/// Reads the servers that OpenCode 1 has directly under `mcp`, where Gemini has other things.
fn entries_under_mcp(root: &Json, dialect: Dialect) -> Vec<RawEntry> {
    let Some(Value::Object(mcp)) = root.get("mcp") else {
        return Vec::new();
    };
    let mut entries = Vec::new();
    for (name, written) in mcp {
        if is_server(written) {
            let place = vec!["mcp".into(), name.clone()];
            entries.push(translate(name, place, written, dialect));
        }
    }
    entries
}

/// Reads the servers that stand at the top level, with no map around them.
fn top_level_entries(root: &Json, dialect: Dialect) -> Vec<RawEntry> {
    let mut entries = Vec::new();
    for (name, written) in root {
        if is_server(written) && !CONTAINER_KEYS.contains(&name.as_str()) {
            entries.push(translate(name, vec![name.clone()], written, dialect));
        }
    }
    let is_alone = entries.len() == 1 && dialect == Dialect::Unknown;
    if is_alone && root.get("registry").is_some_and(is_registry_setting) {
        entries.clear();
    }
    entries
}

/// Tells the setting `registry` from a remote server of that name, which also has a `url`.
fn is_registry_setting(written: &Value) -> bool {
    let is_endpoint = |url: &str| {
        let path = url.split('?').next().unwrap_or(url).trim_end_matches('/');
        path.ends_with("/mcp") || path.ends_with("/sse")
    };
    written.as_object().is_some_and(|keys| keys.len() == 1)
        && written["url"].as_str().is_some_and(|url| !is_endpoint(url))
}

/// Reads the whole file as one entry, which is named after the file.
fn whole_file_entry(document: &Document, dialect: Dialect) -> RawEntry {
    let name = document.path().file_stem().unwrap_or_default();
    let written = Value::Object(document.root().clone());
    translate(&name.to_string_lossy(), Place::new(), &written, dialect)
}

/// Whether `list` is a list that has `name`.
fn is_listed(name: &str, list: Option<&Value>) -> bool {
    list.and_then(Value::as_array)
        .is_some_and(|names| names.iter().any(|listed| listed == name))
}

/// Whether one of Gemini's or Claude Code's lists, outside the entry, switches a server off.
fn is_switched_off(name: &str, root: &Json) -> bool {
    let mcp = root.get("mcp").unwrap_or(&Value::Null);
    let allowed = mcp.get("allowed");
    if allowed.is_some_and(Value::is_array) && !is_listed(name, allowed) {
        return true;
    }
    // Gemini CLI ignores letter case here.
    let mut excluded = mcp["excluded"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str);
    excluded.any(|other| other.eq_ignore_ascii_case(name))
        || is_listed(name, root.get("disabledMcpServers"))
        || is_listed(name, root.get("disabledMcpjsonServers"))
}

/// Translates what OpenCode switches off with a top-level `"tools": { "SERVER_TOOL": false }`.
///
/// Where all of a server's tools are off, those that are switched on again, also for one agent,
/// become its `allow` list.
fn deny_switched_off_tools(entry: &mut RawEntry, root: &Json) {
    let patterns = |tools: Option<&Value>, is_on: bool| -> Vec<String> {
        let switches = tools.and_then(Value::as_object).into_iter().flatten();
        let of_server =
            switches
                .filter(|(_, value)| **value == is_on)
                .filter_map(|(pattern, _)| {
                    let rest = pattern.strip_prefix(&entry.name)?;
                    (rest.starts_with('_') || rest == "*")
                        .then(|| rest.trim_start_matches('_').to_owned())
                });
        of_server.collect()
    };
    let mut off = patterns(root.get("tools"), false);
    let mut on = patterns(root.get("tools"), true);
    for agent in root
        .get("agent")
        .and_then(Value::as_object)
        .into_iter()
        .flat_map(Json::values)
    {
        on.extend(patterns(agent.get("tools"), true));
    }
    let is_all = |pattern: &String| pattern == "*";
    if off.iter().any(is_all) && !on.is_empty() {
        off.retain(|pattern| !is_all(pattern));
        if !on.iter().any(is_all) {
            entry.extend_list("allow", json!(on));
        }
    }
    if !off.is_empty() {
        entry.extend_list("deny", json!(off));
    }
}

/// Adds the servers that Claude Code keeps for single projects in the user's file.
///
/// A server of the user's is withdrawn from each project that switches it off or redefines it.
fn add_project_entries(
    document: &Document,
    dialect: Dialect,
    entries: &mut Vec<RawEntry>,
) -> Result<(), ConfigError> {
    let Some(Value::Object(projects)) = document.get(&["projects"]) else {
        return Ok(());
    };
    let user_wide_count = entries.len();
    for (folder, project) in projects {
        let switched_off = project.get("disabledMcpServers");
        let place = ["projects", folder, "mcpServers"];
        let project_entries = entries_in_map(document, &place, Dialect::ClaudeCode)?;
        for entry in &mut entries[..user_wide_count] {
            let is_redefined = project_entries.iter().any(|own| own.name == entry.name);
            if is_redefined || is_listed(&entry.name, switched_off) {
                // The home folder stands for itself, and not for the projects below it.
                if !is_home(Path::new(folder)) {
                    entry.extend_list("workspaces", json!([format!("!{folder}")]));
                }
            }
        }

        let folder = Path::new(folder);
        let label = folder.file_name().unwrap_or_default().to_string_lossy();
        for mut entry in project_entries {
            if is_listed(&entry.name, switched_off) {
                entry.disable();
            }
            entry.offer_only_in(folder);
            if dialect != Dialect::ClaudeCode {
                entry.run_in(folder);
            }
            let is_taken = |name: &str| entries.iter().any(|other| other.name == name);
            entry.name = free_name(&entry.name, &label, is_taken);
            entries.push(entry);
        }
    }
    Ok(())
}

/// Reads the one entry at `place` of the router's config.
pub fn entry_at(document: &Document, place: &[String]) -> Option<RawEntry> {
    Some(translate(
        place.last()?,
        place.to_vec(),
        document.get(place)?,
        Dialect::Unknown,
    ))
}
