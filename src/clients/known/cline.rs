//! Cline. It passes a server only six variables of its own.

use super::description::{Approvals, CallTimeout, Client, Forwarding};
use crate::clients::rules::scanner::Scanner;
use crate::config::dialect::Dialect;

pub static CLIENT: Client = Client {
    id: "cline",
    name: "Cline",
    dialect: Dialect::Cline,
    user_files: &[
        "${CLINE_DIR:-~/.cline}/data/settings/cline_mcp_settings.json",
        "${CLINE_DIR:-~/.cline}/mcp.json",
        "<config>/Code/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json",
    ],
    forwarding: Forwarding::Reference("${env:", "}"),
    call_timeout: Some(CallTimeout::seconds(&["timeout"])),
    approvals: Approvals::EntryList("autoApprove"),
    read_rules,
    ..Client::PLAIN
};

fn read_rules(scanner: &mut Scanner<'_>) {
    let hooks = [
        "~/Documents/Cline/Hooks/*ToolUse",
        ".clinerules/hooks/*ToolUse",
    ];
    scanner.add_programs(&hooks, &[""]);
}
