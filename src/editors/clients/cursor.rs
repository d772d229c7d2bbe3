//! Cursor.

use crate::editors::client::{Client, Forwarding};
use crate::editors::rule::{Effect, Subject};
use crate::editors::scanner::Scanner;

pub static CLIENT: Client = Client {
    id: "cursor",
    name: "Cursor",
    tool_limit: Some(40),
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
    for file in scanner.read(&["~/.cursor/hooks.json", ".cursor/hooks.json"]) {
        for event in [
            "beforeMCPExecution",
            "afterMCPExecution",
            "preToolUse",
            "postToolUse",
        ] {
            if file.root["hooks"].get(event).is_some() {
                scanner.add(&file.path, event, Effect::Restricts, Subject::EveryCall);
            }
        }
    }
}
