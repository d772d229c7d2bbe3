//! Claude Code.

use std::path::Path;

use serde_json::Value;

use super::description::{Approvals, Client, EntryShape, ProjectEntry, ServerFolder};
use crate::base::files::canonical;
use crate::clients::rules::rule::{Effect, Subject};
use crate::clients::rules::scanner::{RuleFile, Scanner};
use crate::clients::rules::values::{items, strings};
use crate::config::dialect::Dialect;
use crate::launch::variables::Unset;

const STATE: &str = "${CLAUDE_CONFIG_DIR:-~}/.claude.json";
const USER_SETTINGS: &str = "${CLAUDE_CONFIG_DIR:-~/.claude}/settings.json";
/// Where other clients look for the user's settings.
pub const DEFAULT_USER_SETTINGS: &str = "~/.claude/settings.json";
pub const PROJECT_SETTINGS: [&str; 2] = [".claude/settings.json", ".claude/settings.local.json"];
const SETTINGS: [&str; 9] = [
    USER_SETTINGS,
    PROJECT_SETTINGS[0],
    PROJECT_SETTINGS[1],
    "/etc/claude-code/managed-settings.json",
    "/etc/claude-code/managed-settings.d/*.json",
    "/Library/Application Support/ClaudeCode/managed-settings.json",
    "/Library/Application Support/ClaudeCode/managed-settings.d/*.json",
    "${PROGRAMFILES}/ClaudeCode/managed-settings.json",
    "${PROGRAMFILES}/ClaudeCode/managed-settings.d/*.json",
];
const PROMPT_FILES: [&str; 6] = [
    "${CLAUDE_CONFIG_DIR:-~/.claude}/agents/*.md",
    "${CLAUDE_CONFIG_DIR:-~/.claude}/commands/*.md",
    "${CLAUDE_CONFIG_DIR:-~/.claude}/skills/*SKILL.md",
    ".claude/agents/*.md",
    ".claude/commands/*.md",
    ".claude/skills/*SKILL.md",
];

pub static CLIENT: Client = Client {
    id: "claude-code",
    name: "Claude Code",
    shell_variable: Some("CLAUDECODE"),
    shares_with_worktrees: true,
    defers_tools: true,
    handshake_name: Some("claude-code"),
    dialect: Dialect::ClaudeCode,
    user_files: &[STATE],
    project_files: &[".mcp.json"],
    shape: EntryShape::Typed,
    server_folder: ServerFolder::Current,
    unset: Unset::Literal,
    default_timeouts: &[("callMs", 1_800_000), ("maxCallMs", 100_000_000)],
    approvals: Approvals::SettingsList {
        file: Some(USER_SETTINGS),
        place: ["permissions", "allow"],
        prefix: "mcp__",
        separator: "__",
    },
    read_rules,
    project_entry_state,
    ..Client::PLAIN
};

fn read_rules(scanner: &mut Scanner<'_>) {
    for file in scanner.read(&SETTINGS) {
        scanner.add_permissions(&file);
        scanner.add_hooks(&file, &file.root["hooks"], &[]);
        read_server_lists(scanner, &file, "allowedMcpServers", "deniedMcpServers");
    }
    for file in scanner.read(&[STATE]) {
        let folders = scanner.folders().to_vec();
        for project in folders
            .iter()
            .flat_map(|folder| project_records(&file.root, folder))
        {
            scanner.add_servers(&file, Effect::Restricts, &project["disabledMcpServers"]);
            scanner.add_tools(&file, Effect::Approves, &project["allowedTools"]);
        }
    }
    scanner.add_front_matter(&PROMPT_FILES);
}

/// Reads the hooks in the user's and the project's settings, for another client that runs them.
pub fn read_hooks(scanner: &mut Scanner<'_>) {
    for file in scanner.read(&[&PROJECT_SETTINGS[..], &[DEFAULT_USER_SETTINGS]].concat()) {
        scanner.add_hooks(&file, &file.root["hooks"], &[]);
    }
}

/// Reads the lists under the keys `allowed` and `denied`, which go by name, command or URL.
pub fn read_server_lists(scanner: &mut Scanner<'_>, file: &RuleFile, allowed: &str, denied: &str) {
    for item in items(&file.root[denied]) {
        scanner.add_servers(file, Effect::SwitchesOff, &item["serverName"]);
        if item["serverCommand"].is_array() {
            let words = strings(&item["serverCommand"]).map(str::to_owned).collect();
            scanner.add(
                &file.path,
                denied,
                Effect::Restricts,
                Subject::Command(words),
            );
        }
        if let Some(url) = item["serverUrl"].as_str() {
            let subject = Subject::Url(url.to_owned());
            scanner.add(&file.path, denied, Effect::Restricts, subject);
        }
    }
    // An entry for the router would be refused, or would let in what the list keeps out.
    if file.root[allowed].is_array() {
        scanner.add(&file.path, allowed, Effect::Restricts, Subject::EveryLaunch);
    }
}

/// Finds what the user's file says of a folder and of the projects that it lies in.
///
/// The keys are compared as paths, since they have forward slashes on Windows too.
fn project_records<'a>(state: &'a Value, folder: &Path) -> Vec<&'a Value> {
    let folder = canonical(folder);
    let home = std::env::home_dir().map(|home| canonical(&home));
    let projects = state["projects"].as_object().into_iter().flatten();
    let covering = projects.filter(|(key, _)| {
        let project = canonical(Path::new(key));
        folder == project || (folder.starts_with(&project) && Some(&project) != home.as_ref())
    });
    covering.map(|(_, record)| record).collect()
}

fn project_entry_state(scanner: &Scanner<'_>, project: &Path, name: &str) -> ProjectEntry {
    let mut records = scanner.peek(&SETTINGS);
    for state in scanner.peek(&[STATE]) {
        records.extend(project_records(&state, project).into_iter().cloned());
    }
    let is_listed = |key: &str| {
        records
            .iter()
            .any(|it| strings(&it[key]).any(|it| it == name))
    };
    let approves_all = records
        .iter()
        .any(|it| it["enableAllProjectMcpServers"] == true);
    if is_listed("disabledMcpjsonServers") || is_listed("disabledMcpServers") {
        ProjectEntry::SwitchedOff
    } else if approves_all || is_listed("enabledMcpjsonServers") {
        ProjectEntry::Runs
    } else {
        ProjectEntry::AwaitsApproval
    }
}
