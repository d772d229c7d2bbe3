//! Windsurf, which is now Devin Desktop.

use crate::editors::client::{Client, Forwarding};
use crate::editors::rule::{Effect, Subject};
use crate::editors::scanner::Scanner;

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
    for file in scanner.read(&["~/.codeium/windsurf/hooks.json", ".windsurf/hooks.json"]) {
        for event in ["pre_mcp_tool_use", "post_mcp_tool_use"] {
            if file.root["hooks"].get(event).is_some() {
                scanner.add(&file.path, event, Effect::Restricts, Subject::EveryCall);
            }
        }
    }
}
