//! Cursor. It also runs the hooks in Claude Code's settings.

use super::claude_code::read_hooks;
use super::description::{Client, Forwarding};
use crate::clients::rules::rule::Effect;
use crate::clients::rules::scanner::Scanner;

const HOOKS: [&str; 5] = [
    "~/.cursor/hooks.json",
    ".cursor/hooks.json",
    "/etc/cursor/hooks.json",
    "/Library/Application Support/Cursor/hooks.json",
    "${PROGRAMDATA}/Cursor/hooks.json",
];
const TOOL_EVENTS: [&str; 4] = [
    "beforeMCPExecution",
    "afterMCPExecution",
    "preToolUse",
    "postToolUse",
];

pub static CLIENT: Client = Client {
    id: "cursor",
    name: "Cursor",
    shell_variable: Some("CURSOR_AGENT"),
    defers_tools: true,
    handshake_name: Some("cursor-vscode"),
    user_files: &["~/.cursor/mcp.json"],
    project_files: &[".cursor/mcp.json"],
    forwarding: Forwarding::Reference("${env:", "}"),
    read_rules,
    ..Client::PLAIN
};

fn read_rules(scanner: &mut Scanner<'_>) {
    for file in scanner.read(&["~/.cursor/cli-config.json", ".cursor/cli.json"]) {
        scanner.add_tools(&file, Effect::Restricts, &file.root["permissions"]["deny"]);
        scanner.add_tools(&file, Effect::Approves, &file.root["permissions"]["allow"]);
    }
    for file in scanner.read(&["~/.cursor/permissions.json", ".cursor/permissions.json"]) {
        scanner.add_tools(&file, Effect::Approves, &file.root["mcpAllowlist"]);
    }
    for file in scanner.read(&HOOKS) {
        scanner.add_hooks_on_every_call(&file, &TOOL_EVENTS);
    }
    read_hooks(scanner);
}
