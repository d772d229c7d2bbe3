//! Windsurf, which is now Devin Desktop.

use super::description::{Client, Forwarding};
use crate::clients::rules::scanner::Scanner;

/// The hooks of Cascade, its older agent.
const CASCADE_HOOKS: [&str; 5] = [
    "~/.codeium/windsurf/hooks.json",
    "~/.codeium/hooks.json",
    ".windsurf/hooks.json",
    "/etc/windsurf/hooks.json",
    "/etc/devin/hooks.json",
];
const DEVIN_SETTINGS: [&str; 4] = [
    "~/.config/devin/config.json",
    "<config>/devin/config.json",
    ".devin/config.json",
    ".devin/config.local.json",
];

pub static CLIENT: Client = Client {
    id: "windsurf",
    name: "Windsurf",
    tool_limit: Some(100),
    handshake_name: Some("windsurf-client"),
    user_files: &[
        "~/.codeium/windsurf/mcp_config.json",
        "~/.codeium/mcp_config.json",
        "~/.config/devin/mcp_config.json",
        "<config>/devin/mcp_config.json",
    ],
    project_files: &[".devin/mcp_config.json", ".devin/mcp_config.local.json"],
    forwarding: Forwarding::Reference("${env:", "}"),
    read_rules,
    ..Client::PLAIN
};

fn read_rules(scanner: &mut Scanner<'_>) {
    for file in scanner.read(&CASCADE_HOOKS) {
        scanner.add_hooks_on_every_call(&file, &["pre_mcp_tool_use", "post_mcp_tool_use"]);
    }
    for file in scanner.read(&DEVIN_SETTINGS) {
        scanner.add_permissions(&file);
        scanner.add_hooks(&file, &file.root["hooks"], &[]);
    }
    for file in scanner.read(&[".devin/hooks.v1.json"]) {
        scanner.add_hooks(&file, &file.root, &[]);
    }
    scanner.add_front_matter(&["~/.config/devin/agents/*.md", ".devin/agents/*.md"]);
}
