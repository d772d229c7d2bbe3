//! OpenCode.

use serde_json::Value;

use super::description::{Approvals, CallTimeout, Client, EntryShape, ServerFolder};
use crate::clients::rules::rule::{Effect, Subject};
use crate::clients::rules::scanner::{RuleFile, Scanner};
use crate::clients::rules::values::{items, values};
use crate::config::dialect::Dialect;
use crate::launch::variables::Unset;

const USER_FILES: [&str; 2] = [
    "${XDG_CONFIG_HOME:-~/.config}/opencode/opencode.json",
    "${XDG_CONFIG_HOME:-~/.config}/opencode/opencode.jsonc",
];
const PROJECT_FILES: [&str; 4] = [
    "opencode.json",
    "opencode.jsonc",
    ".opencode/opencode.json",
    ".opencode/opencode.jsonc",
];
const OTHER_CONFIGS: [&str; 6] = [
    "${XDG_CONFIG_HOME:-~/.config}/opencode/config.json",
    "${OPENCODE_CONFIG}",
    "${OPENCODE_CONFIG_DIR}/opencode.json",
    "/etc/opencode/opencode.json",
    "/Library/Application Support/opencode/opencode.json",
    "${PROGRAMDATA}/opencode/opencode.json",
];
/// The folders that can have agents and plugins.
const FOLDERS: [&str; 3] = [
    "${XDG_CONFIG_HOME:-~/.config}/opencode",
    "${OPENCODE_CONFIG_DIR}",
    ".opencode",
];

pub static CLIENT: Client = Client {
    id: "opencode",
    name: "OpenCode",
    shell_variable: Some("OPENCODE"),
    handshake_name: Some("opencode"),
    dialect: Dialect::OpenCode,
    map: "mcp",
    user_files: &USER_FILES,
    project_files: &PROJECT_FILES,
    shape: EntryShape::CommandList,
    server_folder: ServerFolder::Current,
    unset: Unset::Empty,
    call_timeout: Some(CallTimeout::millis(&["timeout"], 60_000)),
    approvals: Approvals::SettingsMap("permission"),
    read_rules,
    ..Client::PLAIN
};

fn read_rules(scanner: &mut Scanner<'_>) {
    let mut configs = scanner.read(&[&USER_FILES[..], &PROJECT_FILES, &OTHER_CONFIGS].concat());
    configs.extend(scanner.read_variable("OPENCODE_CONFIG_CONTENT"));
    for file in configs {
        let root = &file.root;
        let agents = ["agent", "agents", "mode"]
            .iter()
            .flat_map(|key| values(&root[key]));
        for holder in agents.chain([root]) {
            read_permissions(scanner, &file, &holder["permission"]);
            scanner.add_tools(&file, Effect::Restricts, &holder["tools"]);
            scanner.add_mentions(&file, Effect::Restricts, &holder["permissions"]);
        }
        scanner.add_partial_entries(&file, &root["mcp"]);
        scanner.add_partial_entries(&file, &root["mcp"]["servers"]);
        // A plugin from a package can hook every call, and its code is out of reach.
        if items(&root["plugin"]).next().is_some() {
            scanner.add(&file.path, "plugin", Effect::Restricts, Subject::EveryCall);
        }
    }
    if let Some(file) = scanner.read_variable("OPENCODE_PERMISSION") {
        read_permissions(scanner, &file, &file.root);
    }
    for folder in FOLDERS {
        for name in ["agent", "agents", "mode", "modes"] {
            scanner.add_front_matter(&[&format!("{folder}/{name}/*.md")]);
        }
        for name in ["plugin/*.js", "plugin/*.ts", "plugins/*.js", "plugins/*.ts"] {
            scanner.add_programs(
                &[&format!("{folder}/{name}")],
                &["tool.execute", "permission"],
            );
        }
    }
}

/// Reads a `permission`: one word for every tool, or a word for each pattern.
///
/// OpenCode allows everything by default, so allowing everything is no rule.
fn read_permissions(scanner: &mut Scanner<'_>, file: &RuleFile, permission: &Value) {
    if permission.is_string() && permission != "allow" {
        scanner.add(
            &file.path,
            "permission",
            Effect::Restricts,
            Subject::EveryCall,
        );
    }
    for (pattern, action) in permission.as_object().into_iter().flatten() {
        let effect = if action == "allow" {
            Effect::Approves
        } else {
            Effect::Restricts
        };
        if pattern != "*" || effect == Effect::Restricts {
            scanner.add(&file.path, pattern, effect, Subject::Tools(pattern.clone()));
        }
    }
}
