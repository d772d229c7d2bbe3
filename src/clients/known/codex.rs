//! Codex. It passes a server only a few variables, and those that its entry lists.

use std::path::Path;

use serde_json::json;

use super::description::{Approvals, CallTimeout, Client, Forwarding, ProjectEntry, ServerFolder};
use crate::base::files::canonical;
use crate::clients::rules::rule::{Effect, Subject};
use crate::clients::rules::scanner::Scanner;
use crate::clients::rules::values::values;
use crate::config::dialect::Dialect;

const USER_FILE: &str = "${CODEX_HOME:-~/.codex}/config.toml";
const PROJECT_FILE: &str = ".codex/config.toml";

pub static CLIENT: Client = Client {
    id: "codex",
    name: "Codex",
    shell_variable: Some("CODEX_THREAD_ID"),
    defers_tools: true,
    handshake_name: Some("codex"),
    dialect: Dialect::Codex,
    map: "mcp_servers",
    user_files: &[USER_FILE],
    project_files: &[PROJECT_FILE],
    server_folder: ServerFolder::Current,
    forwarding: Forwarding::List("env_vars"),
    call_timeout: Some(CallTimeout::seconds(&["tool_timeout_sec"])),
    approvals: Approvals::EntryTable,
    // So that the model is shown the meta-tools at once.
    complete_search_entry: |entry| {
        entry.insert("omit_tools_from".into(), json!(["deferred"]));
    },
    read_rules,
    project_entry_state,
    ..Client::PLAIN
};

fn read_rules(scanner: &mut Scanner<'_>) {
    for file in scanner.read(&[USER_FILE, PROJECT_FILE, "/etc/codex/managed_config.toml"]) {
        scanner.add_hooks(&file, &file.root["hooks"], &[]);
        scanner.add_partial_entries(&file, &file.root["mcp_servers"]);
        for profile in values(&file.root["profiles"]) {
            scanner.add_servers(&file, Effect::Restricts, &profile["mcp_servers"]);
        }
    }
    for file in scanner.read(&["${CODEX_HOME:-~/.codex}/hooks.json", ".codex/hooks.json"]) {
        scanner.add_hooks(&file, &file.root["hooks"], &[]);
    }
    for file in scanner.read(&[
        "${CODEX_HOME:-~/.codex}/agents/*.toml",
        ".codex/agents/*.toml",
    ]) {
        scanner.add_servers(&file, Effect::Restricts, &file.root["mcp_servers"]);
    }
    // An administrator's list of the servers that may run, each with its command or URL.
    for file in scanner.read(&["/etc/codex/requirements.toml"]) {
        if file.root["mcp_servers"].is_object() {
            scanner.add(
                &file.path,
                "mcp_servers",
                Effect::Restricts,
                Subject::EveryLaunch,
            );
        }
    }
}

fn project_entry_state(scanner: &Scanner<'_>, project: &Path, _name: &str) -> ProjectEntry {
    for config in scanner.peek(&[USER_FILE]) {
        for (folder, record) in config["projects"].as_object().into_iter().flatten() {
            if record["trust_level"] == "trusted"
                && project.starts_with(canonical(Path::new(folder)))
            {
                return ProjectEntry::Runs;
            }
        }
    }
    ProjectEntry::AwaitsApproval
}
