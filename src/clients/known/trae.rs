//! Trae. The tool lists of agents that are made in its dialogs are where the router cannot read them.

use super::description::{CallTimeout, Client};
use crate::clients::rules::scanner::Scanner;

pub static CLIENT: Client = Client {
    id: "trae",
    name: "Trae",
    tool_limit: Some(40),
    user_files: &[
        "<config>/Trae/User/mcp.json",
        "<config>/Trae CN/User/mcp.json",
        "~/.trae/mcp.json",
    ],
    project_files: &[".trae/mcp.json"],
    call_timeout: Some(CallTimeout::millis(&["env", "RUN_MCP_TIMEOUT_MS"], 60_000)),
    read_rules,
    ..Client::PLAIN
};

fn read_rules(scanner: &mut Scanner<'_>) {
    let hooks = [
        "~/.trae/hooks.json",
        "~/.trae-cn/hooks.json",
        ".trae/hooks.json",
    ];
    for file in scanner.read(&hooks) {
        scanner.add_hooks(&file, &file.root["hooks"], &[]);
    }
    scanner.add_front_matter(&[
        "~/.trae/agents/*.md",
        "~/.trae-cn/agents/*.md",
        ".trae/agents/*.md",
    ]);
}
