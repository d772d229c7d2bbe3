//! VS Code.

use crate::config::variables::Unset;
use crate::editors::client::{Client, EntryShape, Forwarding};
use crate::editors::rule::Effect;
use crate::editors::scanner::Scanner;

const SETTINGS: &str = "<config>/Code/User/settings.json";

pub static CLIENT: Client = Client {
    id: "vscode",
    name: "VS Code",
    tool_limit: Some(128),
    handshake_name: Some("Visual Studio Code"),
    map: "servers",
    user_files: &["<config>/Code/User/mcp.json", SETTINGS],
    old_file_name: Some("settings.json"),
    project_files: &[".vscode/mcp.json"],
    shape: EntryShape::Typed,
    unset: Unset::Empty,
    forwarding: Forwarding::Reference("${env:", "}"),
    read_rules,
    ..Client::PLAIN
};

fn read_rules(scanner: &mut Scanner<'_>) {
    for file in scanner.read(&[SETTINGS, ".vscode/settings.json"]) {
        let approvals = &file.root["chat.tools.eligibleForAutoApproval"];
        scanner.add_mentions(&file, Effect::Restricts, approvals);
    }
    for file in scanner.read(&["<config>/Code/User/prompts/*.toolsets.jsonc"]) {
        scanner.add_mentions(&file, Effect::Restricts, &file.root);
    }
    for file in scanner.read(&[".github/hooks/*.json"]) {
        scanner.add_hooks(&file, &file.root["hooks"], &[]);
    }
    scanner.add_front_matter(&[
        "<config>/Code/User/prompts/*.md",
        ".github/agents/*.md",
        ".github/chatmodes/*.md",
        ".github/prompts/*.md",
    ]);
}
