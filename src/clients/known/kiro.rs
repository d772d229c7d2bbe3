//! Kiro, whose editor and CLI share their files.

use super::description::{Approvals, CallTimeout, Client, Forwarding};
use crate::clients::rules::rule::{Effect, Subject};
use crate::clients::rules::scanner::{RuleFile, Scanner};
use crate::clients::rules::values::{items, strings};
use crate::config::dialect::Dialect;
use crate::launch::variables::Unset;

const PERMISSIONS: [&str; 3] = [
    "~/.kiro/settings/permissions.yaml",
    "~/.kiro/workspace-roots/*permissions.yaml",
    "/etc/kiro/managed-settings.json",
];

pub static CLIENT: Client = Client {
    id: "kiro",
    name: "Kiro",
    handshake_name: Some("Q DEV CLI"),
    dialect: Dialect::Kiro,
    user_files: &["~/.kiro/settings/mcp.json"],
    project_files: &[".kiro/settings/mcp.json"],
    unset: Unset::Literal,
    forwarding: Forwarding::Reference("${", "}"),
    default_timeouts: &[("callMs", 120_000)],
    call_timeout: Some(CallTimeout::millis(&["timeout"], 120_000)),
    approvals: Approvals::EntryList("autoApprove"),
    read_rules,
    ..Client::PLAIN
};

fn read_rules(scanner: &mut Scanner<'_>) {
    for file in scanner.read(&PERMISSIONS) {
        read_permissions(scanner, &file, &file.root["rules"]);
    }
    for file in scanner.read(&["~/.kiro/hooks/*.json", ".kiro/hooks/*.json"]) {
        for hook in items(&file.root["hooks"]) {
            let event = hook["trigger"].as_str().unwrap_or_default();
            scanner.add_hook(&file, event, &hook["matcher"], &[]);
        }
    }
    for file in scanner.read(&["~/.kiro/agents/*.json", ".kiro/agents/*.json"]) {
        let agent = &file.root;
        for key in ["tools", "excludedTools", "toolAliases", "toolsSettings"] {
            scanner.add_tools(&file, Effect::Restricts, &agent[key]);
        }
        scanner.add_tools(&file, Effect::Approves, &agent["allowedTools"]);
        scanner.add_hooks(&file, &agent["hooks"], &[]);
        read_permissions(scanner, &file, &agent["permissions"]["rules"]);
    }
    scanner.add_front_matter(&["~/.kiro/agents/*.md", ".kiro/agents/*.md"]);
}

/// Reads a list of `{ "capability": …, "match": ["SERVER/TOOL"], "effect": … }`.
fn read_permissions(scanner: &mut Scanner<'_>, file: &RuleFile, rules: &serde_json::Value) {
    for rule in items(rules) {
        if rule["capability"] != "mcp" && rule["capability"] != "all" {
            continue;
        }
        let effect = if rule["effect"] == "allow" {
            Effect::Approves
        } else {
            Effect::Restricts
        };
        if strings(&rule["match"]).next().is_none() {
            let text = "a rule for every tool";
            scanner.add(&file.path, text, effect, Subject::EveryCall);
        }
        scanner.add_tools(file, effect, &rule["match"]);
        scanner.add_tools(file, Effect::Restricts, &rule["exclude"]);
    }
}
