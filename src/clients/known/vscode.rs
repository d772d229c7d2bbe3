//! VS Code. It also runs the hooks and agents of Claude Code and GitHub Copilot CLI.

use super::claude_code::{DEFAULT_USER_SETTINGS, PROJECT_SETTINGS, read_server_lists};
use super::copilot;
use super::description::{Client, EntryShape, Forwarding};
use crate::clients::rules::rule::Effect;
use crate::clients::rules::scanner::Scanner;
use crate::clients::rules::values::strings;
use crate::config::dialect::Dialect;
use crate::launch::variables::Unset;

const USER_SETTINGS: &str = "<config>/Code/User/settings.json";
const SETTINGS: [&str; 4] = [
    USER_SETTINGS,
    "<config>/Code/User/profiles/*settings.json",
    "<config>/Code - Insiders/User/settings.json",
    ".vscode/settings.json",
];
/// A hook for one of these sees every call, since VS Code ignores its matcher.
const TOOL_EVENTS: [&str; 4] = ["PreToolUse", "PostToolUse", "preToolUse", "postToolUse"];

pub static CLIENT: Client = Client {
    id: "vscode",
    name: "VS Code",
    tool_limit: Some(128),
    handshake_name: Some("Visual Studio Code"),
    dialect: Dialect::VsCode,
    map: "servers",
    user_files: &[
        "<config>/Code/User/mcp.json",
        USER_SETTINGS,
        "<config>/Code - Insiders/User/mcp.json",
    ],
    old_file_name: Some("settings.json"),
    project_files: &[".vscode/mcp.json"],
    shape: EntryShape::Typed,
    unset: Unset::Empty,
    forwarding: Forwarding::Reference("${env:", "}"),
    read_rules,
    ..Client::PLAIN
};

fn read_rules(scanner: &mut Scanner<'_>) {
    let usual = [
        &copilot::HOOKS[..],
        &PROJECT_SETTINGS,
        &[DEFAULT_USER_SETTINGS],
    ];
    let mut hook_files = scanner.read(&usual.concat());
    for file in scanner.read(&SETTINGS) {
        let approvals = &file.root["chat.tools.eligibleForAutoApproval"];
        scanner.add_mentions(&file, Effect::Restricts, approvals);
        let (allowed, denied) = ("chat.mcp.allowedServers", "chat.mcp.deniedServers");
        read_server_lists(scanner, &file, allowed, denied);
        for path in strings(&file.root["chat.hookFilesLocations"]) {
            hook_files.extend(scanner.read(&[path, &format!("{path}/*.json")]));
        }
    }
    for file in hook_files {
        scanner.add_hooks_on_every_call(&file, &TOOL_EVENTS);
    }
    for file in scanner.read(&[
        "<config>/Code/User/prompts/*.toolsets.jsonc",
        "<config>/Code - Insiders/User/prompts/*.toolsets.jsonc",
    ]) {
        scanner.add_mentions(&file, Effect::Restricts, &file.root);
    }
    scanner.add_front_matter(&copilot::AGENTS);
    scanner.add_front_matter(&[
        "<config>/Code/User/prompts/*.md",
        "<config>/Code - Insiders/User/prompts/*.md",
        "~/.claude/agents/*.md",
        ".github/chatmodes/*.md",
        ".github/prompts/*.md",
    ]);
}
