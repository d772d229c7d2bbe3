//! GitHub Copilot CLI. It also reads a project's `.mcp.json`, which counts as Claude Code's here.

use std::path::Path;

use super::claude_code::{PROJECT_SETTINGS, read_server_lists};
use super::description::{CallTimeout, Client, EntryShape, ProjectEntry, ServerFolder};
use crate::base::files::canonical;
use crate::clients::rules::rule::Effect;
use crate::clients::rules::scanner::Scanner;
use crate::clients::rules::values::{items, strings, values};
use crate::config::dialect::Dialect;
use crate::launch::variables::Unset;

const STATE: &str = "${COPILOT_HOME:-~/.copilot}/config.json";
const SETTINGS: [&str; 5] = [
    STATE,
    "${COPILOT_HOME:-~/.copilot}/settings.json",
    ".github/copilot/settings.json",
    ".github/copilot/settings.local.json",
    "/etc/github-copilot/managed-settings.json",
];

/// VS Code reads these too.
pub const HOOKS: [&str; 2] = [
    "${COPILOT_HOME:-~/.copilot}/hooks/*.json",
    ".github/hooks/*.json",
];
/// VS Code reads these too.
pub const AGENTS: [&str; 3] = [
    "${COPILOT_HOME:-~/.copilot}/agents/*.md",
    ".github/agents/*.md",
    ".claude/agents/*.md",
];

pub static CLIENT: Client = Client {
    id: "copilot",
    name: "GitHub Copilot CLI",
    shell_variable: Some("COPILOT_CLI"),
    defers_tools: true,
    handshake_name: Some("github-copilot-developer"),
    dialect: Dialect::Copilot,
    user_files: &["${COPILOT_HOME:-~/.copilot}/mcp-config.json"],
    project_files: &[".github/mcp.json"],
    shape: EntryShape::Typed,
    server_folder: ServerFolder::Current,
    unset: Unset::Literal,
    default_timeouts: &[("callMs", 180_000)],
    call_timeout: Some(CallTimeout::millis(&["timeout"], 180_000)),
    // Older releases refuse an entry without this list.
    complete_search_entry: |entry| {
        entry.insert("tools".into(), ["*"].into());
    },
    read_rules,
    project_entry_state,
    ..Client::PLAIN
};

fn read_rules(scanner: &mut Scanner<'_>) {
    for file in scanner.read(&SETTINGS) {
        scanner.add_permissions(&file);
        scanner.add_servers(&file, Effect::SwitchesOff, &file.root["disabledMcpServers"]);
        read_server_lists(scanner, &file, "allowedMcpServers", "deniedMcpServers");
    }
    for file in scanner.read(&[&SETTINGS[..], &HOOKS, &PROJECT_SETTINGS].concat()) {
        scanner.add_hooks(&file, &file.root["hooks"], &[]);
    }
    for file in scanner.read(&["${COPILOT_HOME:-~/.copilot}/permissions-config.json"]) {
        for location in values(&file.root["locations"]) {
            for approval in items(&location["tool_approvals"]) {
                scanner.add_servers(&file, Effect::Approves, &approval["serverName"]);
            }
        }
    }
    scanner.add_front_matter(&AGENTS);
}

fn project_entry_state(scanner: &Scanner<'_>, project: &Path, _name: &str) -> ProjectEntry {
    let states = scanner.peek(&[STATE]);
    let mut trusted = states.iter().flat_map(|it| strings(&it["trustedFolders"]));
    if trusted.any(|folder| project.starts_with(canonical(Path::new(folder)))) {
        ProjectEntry::Runs
    } else {
        ProjectEntry::AwaitsApproval
    }
}
