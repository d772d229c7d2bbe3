//! Where each client keeps its servers in a file, and which of them it has switched off.

use std::path::Path;

use serde_json::{Value, json};

use super::{ConfigError, Document, spelling};
use crate::base::Json;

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

/// Whose file it is, as far as that changes what an entry means.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    /// Pasted from who knows where.
    Unknown,
    /// A client with no timeout key and nothing special about its variables.
    Plain,
    ClaudeCode,
    Cline,
    Roo,
    Zed,
    Codex,
    Gemini,
    OpenCode,
}

/// A server's entry, in the router's own spelling.
#[derive(Debug, Clone)]
pub struct Found {
    pub name: String,
    pub place: Vec<String>,
    pub fields: Json,
    /// A key, and what became of it.
    pub notes: Vec<(&'static str, String)>,
    /// Why the router cannot run it.
    pub fault: Option<String>,
}

pub fn is_server(value: &Value) -> bool {
    value.as_object().is_some_and(has_launch)
}

fn has_launch(fields: &Json) -> bool {
    ["command", "url", "serverUrl", "httpUrl"]
        .iter()
        .any(|key| fields.get(*key).is_some_and(|value| !is_named_so(value)))
        || fields.get("transport").is_some_and(is_server)
}

/// Tells a server that is named `command` or `url` from the key of that name. Zed's old `command` object has `path`.
fn is_named_so(value: &Value) -> bool {
    value.is_object() && value.get("path").is_none()
}

pub fn find_servers(document: &Document, dialect: Dialect) -> Result<Vec<Found>, ConfigError> {
    let root = document.root();
    let or = |implied| {
        if dialect == Dialect::Unknown {
            implied
        } else {
            dialect
        }
    };
    let mut found = Vec::new();
    let maps: [(&[&str], _); 6] = [
        (&["mcpServers"], dialect),
        (&["servers"], dialect),
        (&["mcp.servers"], dialect),
        (&["context_servers"], or(Dialect::Zed)),
        (&["mcp_servers"], or(Dialect::Codex)),
        (&["mcp", "servers"], or(Dialect::OpenCode)),
    ];
    for (place, dialect) in maps {
        found.extend(entries_at(document, place, dialect)?);
    }
    // OpenCode 1 has servers directly under `mcp`, where Gemini has other things.
    for (name, entry) in root
        .get("mcp")
        .and_then(Value::as_object)
        .into_iter()
        .flatten()
        .filter(|it| is_server(it.1))
    {
        found.push(spelling::normalise(
            name,
            vec!["mcp".into(), name.clone()],
            entry,
            or(Dialect::OpenCode),
        ));
    }
    if dialect == Dialect::Unknown || found.is_empty() {
        for (name, entry) in root
            .iter()
            .filter(|(key, entry)| is_bare_server(key, entry))
        {
            found.push(spelling::normalise(
                name,
                vec![name.clone()],
                entry,
                dialect,
            ));
        }
    }
    if found.is_empty() && has_launch(root) {
        let name = document
            .path()
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy();
        found.push(spelling::normalise(
            &name,
            Vec::new(),
            &Value::Object(root.clone()),
            dialect,
        ));
    }
    found
        .iter_mut()
        .for_each(|server| apply_switches(server, root));
    add_projects(document, &mut found)?;
    Ok(found)
}

fn is_bare_server(key: &str, entry: &Value) -> bool {
    is_server(entry) && !CONTAINER_KEYS.contains(&key)
}

fn entries_at(
    document: &Document,
    place: &[&str],
    dialect: Dialect,
) -> Result<Vec<Found>, ConfigError> {
    let owned: Vec<String> = place.iter().map(|&key| key.to_owned()).collect();
    let entries = match document.get(place) {
        None | Some(Value::Null) => return Ok(Vec::new()),
        Some(Value::Object(entries)) => entries,
        Some(_) => {
            return Err(document.error(
                &owned,
                "expected a map from each server's name to its entry",
            ));
        }
    };
    let read = |(name, entry): (&String, &Value)| {
        let place = [&owned[..], std::slice::from_ref(name)].concat();
        if !entry.is_object() {
            return Err(
                document.error(&place, "expected a server's entry, with `command` or `url`")
            );
        }
        let mut found = spelling::normalise(name, place, entry, dialect);
        spelling::inherit_timeouts(&mut found, document);
        Ok(found)
    };
    entries.iter().map(read).collect()
}

fn lists(list: Option<&Value>, name: &str) -> bool {
    list.and_then(Value::as_array)
        .is_some_and(|names| names.iter().any(|listed| listed == name))
}

/// Off switches that stand outside the server's entry.
fn apply_switches(server: &mut Found, root: &Json) {
    let mcp = |key| root.get("mcp").and_then(|mcp| mcp.get(key));
    let off_lists = [
        mcp("excluded"),
        root.get("disabledMcpServers"),
        root.get("disabledMcpjsonServers"),
    ];
    let not_allowed =
        mcp("allowed").is_some_and(Value::is_array) && !lists(mcp("allowed"), &server.name);
    if not_allowed || off_lists.into_iter().any(|list| lists(list, &server.name)) {
        server.fields.insert("disabled".into(), true.into());
    }
    // OpenCode: `"tools": { "SERVER_TOOL": false }`.
    for (pattern, _) in root
        .get("tools")
        .and_then(Value::as_object)
        .into_iter()
        .flatten()
        .filter(|it| it.1 == false)
    {
        if let Some(rest) = pattern
            .strip_prefix(&server.name)
            .filter(|rest| rest.starts_with('_') || *rest == "*")
        {
            spelling::extend_list(
                &mut server.fields,
                "deny",
                json!([rest.trim_start_matches('_')]),
            );
        }
    }
}

/// Claude Code keeps servers and off switches for single projects in the user's file.
fn add_projects(document: &Document, found: &mut Vec<Found>) -> Result<(), ConfigError> {
    let user_wide = found.len();
    for (folder, project) in document
        .get(&["projects"])
        .and_then(Value::as_object)
        .into_iter()
        .flatten()
    {
        let switched_off = |name: &str| lists(project.get("disabledMcpServers"), name);
        let own = entries_at(
            document,
            &["projects", folder, "mcpServers"],
            Dialect::ClaudeCode,
        )?;
        for server in &mut found[..user_wide] {
            if switched_off(&server.name) || own.iter().any(|other| other.name == server.name) {
                spelling::extend_list(
                    &mut server.fields,
                    "workspaces",
                    json!([format!("!{folder}")]),
                );
            }
        }
        for mut server in own {
            if switched_off(&server.name) {
                server.fields.insert("disabled".into(), true.into());
            }
            server.confine_to(Path::new(folder));
            let label = Path::new(folder)
                .file_name()
                .unwrap_or_default()
                .to_string_lossy();
            server.name = free_name(&server.name, &label, |name| {
                found.iter().any(|other| other.name == name)
            });
            found.push(server);
        }
    }
    Ok(())
}

/// `name`, or where that is taken `name-label`, then `name-label-2` and so on.
pub fn free_name(name: &str, label: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let numbered = (2..).map(|number| format!("{name}-{label}-{number}"));
    let mut candidates = [name.to_owned(), format!("{name}-{label}")]
        .into_iter()
        .chain(numbered);
    candidates
        .find(|candidate| !is_taken(candidate))
        .unwrap_or_default()
}

/// Whether an argument is a path that depends on the folder that a server runs in. With an empty `folder`, only its
/// spelling counts.
pub fn is_relative_path(word: &str, folder: &Path) -> bool {
    let word = word
        .split_once('=')
        .filter(|_| word.starts_with('-'))
        .map_or(word, |(_, value)| value);
    let is_spelt_so = word == "."
        || ["./", "../", ".\\", "..\\"]
            .iter()
            .any(|start| word.starts_with(start));
    let is_there = || {
        !word.is_empty()
            && !folder.as_os_str().is_empty()
            && Path::new(word).is_relative()
            && folder.join(word).exists()
    };
    is_spelt_so || is_there()
}

impl Found {
    /// Makes a project's entry mean the same from a config that is elsewhere: seen only there, and run there.
    pub fn confine_to(&mut self, project: &Path) {
        let folder = project.to_string_lossy();
        let base_name = project.file_name().unwrap_or_default().to_string_lossy();
        spelling::rewrite_strings(&mut self.fields, &|_, text| {
            text.replace("${workspaceFolder}", &folder)
                .replace("${workspaceFolderBasename}", &base_name)
        });
        self.fields.insert("workspaces".into(), json!([folder]));
        if self.fields.contains_key("command") {
            self.fields.entry("cwd").or_insert_with(|| json!(folder));
            self.fields
                .entry("scope")
                .or_insert_with(|| json!("workspace"));
        }
        self.anchor_paths(&folder);
    }

    /// Puts `base` before the paths that the router would otherwise look for beside its own config.
    pub fn anchor_paths(&mut self, base: &str) {
        let anchor = |fields: &mut Json, key: &str, base: &str| {
            let Some(Value::String(path)) = fields.get_mut(key) else {
                return;
            };
            let is_program_name = key == "command"
                && !path
                    .split(' ')
                    .next()
                    .unwrap_or_default()
                    .contains(['/', '\\']);
            if Path::new(path).is_relative() && !path.starts_with(['~', '$']) && !is_program_name {
                let rest = path.strip_prefix("./").unwrap_or(path);
                *path = if rest == "." {
                    base.to_owned()
                } else {
                    format!("{base}/{rest}")
                };
            }
        };
        anchor(&mut self.fields, "cwd", base);
        anchor(&mut self.fields, "envFile", base);
        let cwd = self
            .fields
            .get("cwd")
            .and_then(Value::as_str)
            .unwrap_or(base)
            .to_owned();
        anchor(&mut self.fields, "command", &cwd);
    }
}
