//! Qwen Code, which descends from Gemini CLI.

use super::description::{Approvals, CallTimeout, Client, ProjectEntry, ServerFolder};
use super::gemini::read_settings;
use crate::clients::rules::scanner::Scanner;
use crate::config::dialect::Dialect;
use crate::launch::variables::Unset;

const USER_FILE: &str = "${QWEN_HOME:-~/.qwen}/settings.json";
const SETTINGS: [&str; 6] = [
    USER_FILE,
    ".qwen/settings.json",
    "${QWEN_CODE_SYSTEM_SETTINGS_PATH:-/etc/qwen-code/settings.json}",
    "${QWEN_CODE_SYSTEM_DEFAULTS_PATH:-/etc/qwen-code/system-defaults.json}",
    "/Library/Application Support/QwenCode/settings.json",
    "${PROGRAMDATA}/qwen-code/settings.json",
];

pub static CLIENT: Client = Client {
    id: "qwen",
    name: "Qwen Code",
    shell_variable: Some("QWEN_CODE"),
    defers_tools: true,
    handshake_name: Some("qwen-cli"),
    dialect: Dialect::Qwen,
    user_files: &[USER_FILE],
    project_files: &[".qwen/settings.json"],
    server_folder: ServerFolder::Current,
    unset: Unset::Literal,
    default_timeouts: &[("callMs", 600_000)],
    call_timeout: Some(CallTimeout::millis(&["timeout"], 600_000)),
    approvals: Approvals::SettingsList {
        file: None,
        place: ["permissions", "allow"],
        prefix: "mcp__",
        separator: "__",
    },
    // So that the model is shown the meta-tools at once.
    complete_search_entry: |entry| {
        entry.insert("alwaysLoadTools".into(), true.into());
    },
    read_rules,
    project_entry_state: |_, _, _| ProjectEntry::ApprovedByContent,
    ..Client::PLAIN
};

fn read_rules(scanner: &mut Scanner<'_>) {
    for file in scanner.read(&SETTINGS) {
        read_settings(scanner, &file);
        scanner.add_permissions(&file);
    }
    scanner.add_front_matter(&["${QWEN_HOME:-~/.qwen}/agents/*.md", ".qwen/agents/*.md"]);
}
