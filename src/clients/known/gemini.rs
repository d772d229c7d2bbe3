//! Gemini CLI. It withholds from a server the variables whose names look secret.

use std::path::Path;

use super::description::{Approvals, CallTimeout, Client, Forwarding, ProjectEntry, ServerFolder};
use crate::base::files::canonical;
use crate::clients::rules::rule::{Effect, Subject};
use crate::clients::rules::scanner::{RuleFile, Scanner};
use crate::clients::rules::values::{items, strings};
use crate::config::dialect::Dialect;
use crate::launch::variables::Unset;

const USER_FILE: &str = "${GEMINI_CLI_HOME:-~}/.gemini/settings.json";
const SETTINGS: [&str; 6] = [
    USER_FILE,
    ".gemini/settings.json",
    "${GEMINI_CLI_SYSTEM_SETTINGS_PATH:-/etc/gemini-cli/settings.json}",
    "${GEMINI_CLI_SYSTEM_DEFAULTS_PATH:-/etc/gemini-cli/system-defaults.json}",
    "/Library/Application Support/GeminiCli/settings.json",
    "${PROGRAMDATA}/gemini-cli/settings.json",
];
const POLICIES: [&str; 5] = [
    "${GEMINI_CLI_HOME:-~}/.gemini/policies/*.toml",
    ".gemini/policies/*.toml",
    "/etc/gemini-cli/policies/*.toml",
    "/Library/Application Support/GeminiCli/policies/*.toml",
    "${PROGRAMDATA}/gemini-cli/policies/*.toml",
];

/// The tools of Gemini CLI and Qwen Code themselves. Any other bare name may be a server's tool.
pub const OWN_TOOLS: [&str; 23] = [
    "run_shell_command",
    "shelltool",
    "shell",
    "read_file",
    "read_many_files",
    "write_file",
    "replace",
    "edit",
    "glob",
    "grep_search",
    "search_file_content",
    "list_directory",
    "web_fetch",
    "google_web_search",
    "web_search",
    "save_memory",
    "write_todos",
    "todo_write",
    "activate_skill",
    "ask_user",
    "enter_plan_mode",
    "exit_plan_mode",
    "task",
];

pub static CLIENT: Client = Client {
    id: "gemini",
    name: "Gemini CLI",
    shell_variable: Some("GEMINI_CLI"),
    handshake_name: Some("gemini-cli"),
    dialect: Dialect::Gemini,
    user_files: &[USER_FILE],
    project_files: &[".gemini/settings.json"],
    server_folder: ServerFolder::Current,
    unset: Unset::Literal,
    forwarding: Forwarding::Reference("${", "}"),
    default_timeouts: &[("callMs", 600_000)],
    call_timeout: Some(CallTimeout::millis(&["timeout"], 600_000)),
    approvals: Approvals::SettingsList {
        file: None,
        place: ["tools", "allowed"],
        prefix: "mcp_",
        separator: "_",
    },
    read_rules,
    project_entry_state,
    ..Client::PLAIN
};

fn read_rules(scanner: &mut Scanner<'_>) {
    let mut policies = scanner.read(&POLICIES);
    for file in scanner.read(&SETTINGS) {
        read_settings(scanner, &file);
        for path in ["policyPaths", "adminPolicyPaths"]
            .iter()
            .flat_map(|key| strings(&file.root[key]))
        {
            let in_folder = format!("{path}/*.toml");
            policies.extend(scanner.read(&[path, &in_folder]));
        }
    }
    for file in policies {
        read_policy(scanner, &file);
    }
    for file in scanner.read(&["${GEMINI_CLI_HOME:-~}/.gemini/mcp-server-enablement.json"]) {
        for (name, state) in file.root.as_object().into_iter().flatten() {
            if state["enabled"] == false {
                scanner.add(
                    &file.path,
                    name,
                    Effect::SwitchesOff,
                    Subject::Server(name.clone()),
                );
            }
        }
    }
    scanner.add_front_matter(&[
        "${GEMINI_CLI_HOME:-~}/.gemini/agents/*.md",
        ".gemini/agents/*.md",
    ]);
}

/// Reads the keys that Gemini CLI and Qwen Code have in common.
pub fn read_settings(scanner: &mut Scanner<'_>, file: &RuleFile) {
    let root = &file.root;
    for list in [
        &root["tools"]["exclude"],
        &root["excludeTools"],
        &root["tools"]["confirmationRequired"],
    ] {
        scanner.add_tools_or_bare_names(file, Effect::Restricts, list, &OWN_TOOLS);
    }
    for list in [&root["tools"]["allowed"], &root["allowedTools"]] {
        scanner.add_tools_or_bare_names(file, Effect::Approves, list, &OWN_TOOLS);
    }
    scanner.add_servers(file, Effect::SwitchesOff, &root["mcp"]["excluded"]);
    scanner.add_servers(file, Effect::Restricts, &root["mcp"]["allowed"]);
    if root["mcp"]["allowed"].is_array() {
        let allowed = strings(&root["mcp"]["allowed"]).map(str::to_owned);
        let others = Subject::ServersOtherThan(allowed.collect());
        scanner.add(&file.path, "mcp.allowed", Effect::SwitchesOff, others);
    }
    scanner.add_hooks(file, &root["hooks"], &OWN_TOOLS);
    scanner.add_partial_entries(file, &root["mcpServers"]);
}

fn read_policy(scanner: &mut Scanner<'_>, file: &RuleFile) {
    for rule in items(&file.root["rule"]).chain(items(&file.root["safety_checker"])) {
        let effect = if rule["decision"] == "allow" {
            Effect::Approves
        } else {
            Effect::Restricts
        };
        if let Some(server) = rule["mcpName"].as_str() {
            let tool = rule["toolName"].as_str().unwrap_or("*");
            let text = format!(
                "{server}: {}",
                if rule["toolName"].is_array() {
                    "some tools"
                } else {
                    tool
                }
            );
            // With a wildcard for the server, it is the tool's name that the meta-tools would hide.
            let subject = match server {
                "*" if tool == "*" && !rule["toolName"].is_array() => Subject::EveryCall,
                "*" => Subject::AnyTool,
                _ => Subject::Server(server.to_owned()),
            };
            scanner.add(&file.path, &text, effect, subject);
        } else if rule.get("toolName").is_some() {
            scanner.add_tools_or_bare_names(file, effect, &rule["toolName"], &OWN_TOOLS);
        } else if rule
            .get("commandPrefix")
            .or(rule.get("commandRegex"))
            .is_none()
        {
            scanner.add(
                &file.path,
                "a rule for every tool",
                effect,
                Subject::EveryCall,
            );
        }
    }
}

fn project_entry_state(scanner: &Scanner<'_>, project: &Path, _name: &str) -> ProjectEntry {
    let settings = scanner.peek(&[USER_FILE]);
    if settings
        .iter()
        .any(|it| it["security"]["folderTrust"]["enabled"] == false)
    {
        return ProjectEntry::Runs;
    }
    let lists = scanner.peek(&["${GEMINI_CLI_HOME:-~}/.gemini/trustedFolders.json"]);
    let mut verdicts = Vec::new();
    for (folder, trust) in lists.iter().filter_map(|list| list.as_object()).flatten() {
        let mut folder = canonical(Path::new(folder));
        if trust == "TRUST_PARENT" {
            folder.pop();
        }
        if project.starts_with(&folder) {
            verdicts.push((folder, trust != "DO_NOT_TRUST"));
        }
    }
    // The innermost folder decides.
    match verdicts.into_iter().max() {
        Some((_, true)) => ProjectEntry::Runs,
        Some((_, false)) | None => ProjectEntry::AwaitsApproval,
    }
}
