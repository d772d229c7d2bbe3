//! The mode that `init` and `install` give each server, and the entries that they write for it.

use crate::client_files::*;
use crate::setup::CONFIG_FOLDER;
use crate::support::*;

/// Gives a client the servers `a` and `b`, adds a rule file, and returns `init`'s plan. A string is
/// written as it is.
fn plan_with_rule(client_file: &str, rule_file: &str, rule: Value, options: &[&str]) -> String {
    let scratch = home();
    give(&scratch, client_file, servers(&scratch, &["a", "b"]));
    match rule.as_str() {
        Some(text) => drop(scratch.write(rule_file, text)),
        None => add_keys(&scratch, rule_file, rule),
    }
    let arguments = [&["init", "--dry-run"], options].concat();
    scratch.run(&arguments).ok()
}

/// Asserts that a rule is given as the reason for direct mode for exactly these servers.
#[track_caller]
fn assert_names(client_file: &str, rule_file: &str, rule: Value, expected: &[&str]) {
    let plan = plan_with_rule(client_file, rule_file, rule.clone(), &[]);
    let mut named = vec!["a", "b"];
    named.retain(|name| plan.contains(&format!("  {name}: direct: `")));
    assert_eq!(named, expected, "{rule} in {rule_file}:\n{plan}");
}

/// Returns the mode that `init` plans for a server with these keys in its entry.
fn planned_mode(client_file: &str, keys: Value) -> String {
    let scratch = home();
    let entry = with(server(&scratch, "a"), keys);
    give(&scratch, client_file, json!({ "a": entry }));
    let plan = scratch.run(&["init", "--dry-run"]).ok();
    let line = plan.lines().rfind(|line| line.starts_with("  a: "));
    line.unwrap()["  a: ".len()..].to_owned()
}

fn hook(event: &str, matcher: &str) -> Value {
    json!({ "hooks": { event: [{ "matcher": matcher, "hooks": [] }] } })
}

fn front_matter(line: &str) -> Value {
    json!(format!("---\nname: b\n{line}\n---\nUse mcp__b__act.\n"))
}

fn vscode_file(name: &str) -> String {
    format!("{CONFIG_FOLDER}/Code/User/{name}")
}

fn remote() -> Value {
    json!({ "type": "http", "url": "http://127.0.0.1:9/mcp" })
}

#[test]
fn a_server_that_no_rule_names_is_searched() {
    for file in [TRAE, KIRO, GEMINI, OPENCODE, ZED, CLINE, WINDSURF] {
        assert_eq!(planned_mode(file, json!({})), "search: no rule names it");
    }
}

#[test]
fn a_client_that_defers_tools_gets_direct_entries() {
    for file in [CLAUDE, CODEX, QWEN, CURSOR, COPILOT] {
        assert_has(&planned_mode(file, json!({})), &["direct", "defers tools"]);
    }
}

#[test]
fn a_filter_or_approval_in_an_entry_makes_it_direct() {
    for (file, keys) in [
        (GEMINI, json!({ "trust": true })),
        (GEMINI, json!({ "includeTools": [] })),
        (GEMINI, json!({ "excludeTools": ["act"] })),
        (CLINE, json!({ "autoApprove": ["echo"] })),
        (WINDSURF, json!({ "disabledTools": ["act"] })),
        ("project/.roo/mcp.json", json!({ "alwaysAllow": ["echo"] })),
        (KIRO, json!({ "autoApprove": ["echo"] })),
        (KIRO, json!({ "disabledTools": ["act"] })),
        (COPILOT, json!({ "tools": ["echo"] })),
        (CODEX, json!({ "enabled_tools": ["echo"] })),
        (CODEX, json!({ "default_tools_approval_mode": "prompt" })),
    ] {
        assert_starts_with(&planned_mode(file, keys), "direct: `a.");
    }
}

#[test]
fn empty_lists_in_an_entry_are_no_rules() {
    let keys = json!({ "autoApprove": [], "disabledTools": [] });
    assert_starts_with(&planned_mode(CLINE, keys), "search");
}

#[test]
fn claude_codes_rules_name_a_server() {
    let local = "project/.claude/settings.local.json";
    let ask = json!({ "permissions": { "ask": ["mcp__a"] } });
    let allow = json!({ "permissions": { "allow": ["mcp__a__*"] } });
    let agent = front_matter("tools: Read, mcp__a__echo");
    let skill = front_matter("allowed-tools:\n  - mcp__a__echo");
    for (file, rule) in [
        (CLAUDE_SETTINGS, denying("mcp__a__act")),
        ("project/.claude/settings.json", ask),
        (local, allow),
        (local, hook("PreToolUse", "Bash|mcp__a__.*")),
        (".claude/agents/reviewer.md", agent),
        ("project/.claude/skills/s/SKILL.md", skill),
    ] {
        assert_names(CLAUDE, file, rule, &["a"]);
    }
}

#[test]
fn codexs_rules_name_a_server() {
    let off = json!({ "mcp_servers": { "a": { "enabled": false } } });
    for (file, rule) in [
        (".codex/hooks.json", hook("PreToolUse", "^mcp__a__")),
        (CODEX, json!({ "profiles": { "safe": off } })),
        (".codex/agents/reviewer.toml", off),
    ] {
        assert_names(CODEX, file, rule, &["a"]);
    }
}

#[test]
fn geminis_rules_name_a_server() {
    let by_server = json!({ "rule": [{ "mcpName": "a", "toolName": "act", "decision": "deny" }] });
    let by_name = json!({ "rule": [{ "toolName": ["mcp_a_act"], "decision": "ask_user" }] });
    for (file, rule) in [
        (".gemini/policies/mine.toml", by_server),
        ("project/.gemini/policies/ours.toml", by_name),
        (GEMINI, json!({ "tools": { "exclude": ["a__act"] } })),
        (GEMINI, json!({ "tools": { "allowed": ["mcp_a_echo"] } })),
        (GEMINI, hook("BeforeTool", "mcp_a_.*")),
        (".gemini/agents/x.md", front_matter("tools: [mcp_a_echo]")),
    ] {
        assert_names(GEMINI, file, rule, &["a"]);
    }
}

#[test]
fn qwens_rules_name_a_server() {
    for (file, rule) in [
        (QWEN, denying("mcp__a__act")),
        (
            "project/.qwen/settings.json",
            hook("PreToolUse", "mcp__a.*"),
        ),
        (".qwen/agents/x.md", front_matter("tools: mcp__a__echo")),
    ] {
        assert_names(QWEN, file, rule, &["a"]);
    }
}

#[test]
fn opencodes_rules_name_a_server() {
    let denial = json!({ "permission": { "a_act": "deny" } });
    let switch = json!({ "mcp": { "a": { "enabled": false } } });
    let agent = front_matter("tools:\n  a_act: false");
    for (file, rule) in [
        (OPENCODE, denial.clone()),
        (OPENCODE, json!({ "tools": { "a*": false } })),
        ("project/opencode.json", json!({ "agent": { "x": denial } })),
        ("project/opencode.json", switch),
        ("project/.opencode/agent/x.md", agent),
    ] {
        assert_names(OPENCODE, file, rule, &["a"]);
    }
}

#[test]
fn cursors_rules_name_a_server() {
    let approval = json!({ "mcpAllowlist": ["a:echo"] });
    for (file, rule) in [
        (CURSOR_RULES, denying("Mcp(a:act)")),
        ("project/.cursor/cli.json", denying("Mcp(a:*)")),
        (".cursor/permissions.json", approval),
        (CLAUDE_SETTINGS, hook("PreToolUse", "mcp__a__.*")),
    ] {
        assert_names(CURSOR, file, rule, &["a"]);
    }
}

#[test]
fn vscodes_rules_name_a_server() {
    let never = json!({ "chat.tools.eligibleForAutoApproval": { "a/act": false } });
    let set = json!({ "reader": { "tools": ["a/echo"] } });
    let agent = front_matter("tools: ['a/*']");
    for (file, rule) in [
        (vscode_file("settings.json"), never),
        (vscode_file("prompts/my.toolsets.jsonc"), set),
        (
            "project/.github/agents/x.agent.md".to_owned(),
            agent.clone(),
        ),
        (".copilot/agents/x.md".to_owned(), agent),
    ] {
        assert_names(&vscode_file("mcp.json"), &file, rule, &["a"]);
    }
}

#[test]
fn copilots_rules_name_a_server() {
    let approval = json!({ "kind": "mcp", "serverName": "a", "toolName": "echo" });
    let approvals = json!({ "locations": { "/x": { "tool_approvals": [approval] } } });
    let hooks = json!({ "hooks": { "preToolUse": [{ "matcher": "a-act", "bash": "x" }] } });
    for (file, rule) in [
        (".copilot/permissions-config.json", approvals),
        ("project/.github/hooks/guard.json", hooks),
        (".copilot/agents/x.md", front_matter("tools: ['a/echo']")),
    ] {
        assert_names(COPILOT, file, rule, &["a"]);
    }
}

#[test]
fn kiros_rules_name_a_server() {
    let yaml = json!("rules:\n  - capability: mcp\n    match: [a/act]\n    effect: deny\n");
    let hooks = json!({ "hooks": [{ "trigger": "PreToolUse", "matcher": "@a/act" }] });
    for (file, rule) in [
        (".kiro/settings/permissions.yaml", yaml),
        ("project/.kiro/hooks/guard.json", hooks),
        (".kiro/agents/x.json", json!({ "tools": ["read", "@a"] })),
        (
            ".kiro/agents/x.json",
            json!({ "allowedTools": ["@a/echo"] }),
        ),
    ] {
        assert_names(KIRO, file, rule, &["a"]);
    }
}

#[test]
fn traes_rules_name_a_server() {
    for (file, rule) in [
        (".trae-cn/hooks.json", hook("PreToolUse", "mcp__a__.*")),
        (
            "project/.trae/agents/x.md",
            front_matter("tools: mcp__a__echo"),
        ),
    ] {
        assert_names(TRAE, file, rule, &["a"]);
    }
}

#[test]
fn windsurfs_rules_name_a_server() {
    for (file, rule) in [
        (WINDSURF_RULES, denying("mcp__a__act")),
        (
            "project/.devin/config.json",
            hook("PreToolUse", "mcp__a__.*"),
        ),
        (
            "project/.devin/agents/x.md",
            front_matter("allowed-tools: [mcp__a__echo]"),
        ),
    ] {
        assert_names(WINDSURF, file, rule, &["a"]);
    }
}

#[test]
fn vscode_runs_a_hook_on_every_call_whatever_its_matcher() {
    for file in ["project/.github/hooks/guard.json", CLAUDE_SETTINGS] {
        let rule = hook("PreToolUse", "Edit");
        assert_names(&vscode_file("mcp.json"), file, rule, &["a", "b"]);
    }
}

#[test]
fn copilots_list_of_all_tools_is_no_rule() {
    let plan = planned_mode(COPILOT, json!({ "tools": ["*"] }));
    assert_has(&plan, &["defers tools"]);
}

#[test]
fn an_entry_with_a_key_that_only_its_client_can_honour_stays() {
    for (file, keys) in [
        (COPILOT.to_owned(), json!({ "oidc": true })),
        (vscode_file("mcp.json"), json!({ "env": { "GONE": null } })),
    ] {
        assert_starts_with(&planned_mode(&file, keys), "stays where it is");
    }
}

#[test]
fn a_path_in_a_vscode_entry_is_added_to_the_windows() {
    let scratch = home();
    let file = vscode_file("mcp.json");
    let keys = json!({ "env": { "PATH": "/extra" } });
    give(
        &scratch,
        &file,
        json!({ "a": with(server(&scratch, "a"), keys) }),
    );
    init(&scratch);
    let mut command = command_of(&scratch, &entry(&scratch, &file, SEARCH));
    command
        .env("PATH", "/bin")
        .env("MCP_ROUTER_VAR_PATH", "/bin");
    let seen = Window::open(command, STATEFUL, json!({})).whoami("a");
    assert_eq!(seen["env"]["PATH"], "/bin:/extra");
}

#[test]
fn zeds_rules_name_a_server() {
    let profile = json!({
        "enable_all_context_servers": false,
        "context_servers": { "a": { "tools": { "echo": true } } },
    });
    let permissions = json!({ "tools": { "mcp:a:act": { "default": "deny" } } });
    for agent in [
        json!({ "profiles": { "narrow": profile } }),
        json!({ "tool_permissions": permissions }),
    ] {
        assert_names(ZED, ZED, json!({ "agent": agent }), &["a"]);
    }
}

#[test]
fn a_hook_on_every_call_names_every_server() {
    let cursor = json!({ "hooks": { "beforeMCPExecution": [{ "command": "x" }] } });
    let windsurf = json!({ "hooks": { "pre_mcp_tool_use": [{ "command": "x" }] } });
    let plugin = json!("export default () => ({ 'tool.execute.before': check })");
    for (client, file, rule) in [
        (CURSOR, ".cursor/hooks.json", cursor),
        (WINDSURF, "project/.windsurf/hooks.json", windsurf),
        (CLINE, "project/.clinerules/hooks/PreToolUse", json!("exit")),
        (OPENCODE, "project/.opencode/plugin/guard.js", plugin),
        (GEMINI, GEMINI, hook("BeforeTool", "")),
    ] {
        assert_names(client, file, rule, &["a", "b"]);
    }
}

#[test]
fn a_wildcard_or_a_bare_tool_name_may_name_every_server() {
    let policy = json!({ "rule": [{ "mcpName": "*", "toolName": "act", "decision": "deny" }] });
    let pattern = json!({ "permission": { "*_act": "ask" } });
    for (client, file, rule) in [
        (CURSOR, CURSOR_RULES, denying("Mcp(*:act)")),
        (OPENCODE, OPENCODE, pattern),
        (GEMINI, ".gemini/policies/p.toml", policy),
        (GEMINI, GEMINI, json!({ "tools": { "exclude": ["act"] } })),
        (CLAUDE, CLAUDE_SETTINGS, hook("PreToolUse", "mcp__.*__act")),
        (CLAUDE, CLAUDE_SETTINGS, hook("PreToolUse", "delete.*")),
    ] {
        assert_names(client, file, rule, &["a", "b"]);
    }
}

#[test]
fn a_rule_about_the_clients_own_tools_names_no_server() {
    let shell = json!({ "tools": { "exclude": ["run_shell_command(rm)"] } });
    let open = json!({ "permission": { "*": "allow", "bash": "ask" } });
    for (client, file, rule) in [
        (CURSOR, CURSOR_RULES, denying("Shell(rm)")),
        (GEMINI, GEMINI, shell),
        (OPENCODE, OPENCODE, open),
        (CLAUDE, CLAUDE_SETTINGS, hook("PreToolUse", "Edit|Write")),
    ] {
        assert_names(client, file, rule, &[]);
    }
}

#[test]
fn a_rule_file_that_cannot_be_read_may_name_every_server() {
    for (client, file) in [
        (CURSOR, CURSOR_RULES),
        (GEMINI, ".gemini/policies/p.toml"),
        (OPENCODE, "project/opencode.json"),
    ] {
        assert_names(client, file, json!("{ broken"), &["a", "b"]);
    }
}

#[test]
fn mode_search_warns_of_each_rule_that_stops_applying() {
    let rules = json!({ "permissions": { "deny": ["mcp__a__act", "mcp__a__lines"] } });
    assert_has(
        &plan_with_rule(WINDSURF, WINDSURF_RULES, rules, &["--mode", "search"]),
        &[
            "a: search",
            "`mcp__a__act`",
            "`mcp__a__lines`",
            "stops applying",
        ],
    );
}

#[test]
fn mode_search_warns_of_a_rule_that_came_after_the_move() {
    let scratch = home();
    give(&scratch, WINDSURF, servers(&scratch, &["a"]));
    init(&scratch);
    save(&scratch, WINDSURF_RULES, &denying("mcp__a__act"));
    assert_has(
        &init_for_search(&scratch),
        &["`mcp__a__act`", "stops applying"],
    );
}

#[test]
fn a_rule_that_was_given_up_stays_so_until_mode_auto() {
    let scratch = home();
    give(&scratch, WINDSURF, servers(&scratch, &["a"]));
    save(&scratch, WINDSURF_RULES, &denying("mcp__a__act"));
    init_for_search(&scratch);
    assert_has(&init(&scratch), &["Nothing to change"]);
    assert_eq!(open(&scratch, WINDSURF, SEARCH).whoami("a")["label"], "a");
    agree(&scratch, &["init", "--mode", "auto"]);
    assert_eq!(mode(&scratch, WINDSURF, "a"), "direct");
}

#[test]
fn mode_direct_removes_the_search_entry() {
    let scratch = home();
    give(&scratch, WINDSURF, servers(&scratch, &["a"]));
    init(&scratch);
    agree(&scratch, &["install", "windsurf", "--mode", "direct"]);
    assert_eq!(entry(&scratch, WINDSURF, SEARCH), Value::Null);
    assert_eq!(direct_whoami(&scratch, WINDSURF, "a")["label"], "a");
}

#[test]
fn a_direct_entry_keeps_its_name_and_the_clients_keys() {
    let scratch = home();
    scratch.serve(json!({ "a": server(&scratch, "other") }));
    let keys = json!({ "trust": true, "timeout": 5000, "excludeTools": ["act"] });
    let original = with(server(&scratch, "a"), keys.clone());
    give(&scratch, GEMINI, json!({ "a": original }));
    init(&scratch);
    let wrapper = json!([
        "run",
        "--client",
        "gemini",
        "--home",
        scratch.path(".mcp-router"),
        "--name",
        "a",
        "--"
    ]);
    let args = [
        wrapper.as_array().unwrap().clone(),
        words(&original).into_iter().map(Value::from).collect(),
    ]
    .concat();
    let launch = json!({ "command": ROUTER, "args": args });
    assert_eq!(entry(&scratch, GEMINI, "a"), with(launch, keys));
    assert_eq!(direct_whoami(&scratch, GEMINI, "a")["label"], "a");
}

#[test]
fn an_entrys_env_reaches_the_server_and_not_the_shim() {
    let scratch = home();
    let env = json!({ "HOME": scratch.folder("elsewhere"), "COLOUR": "red" });
    let original = with(server(&scratch, "a"), json!({ "env": env }));
    give(&scratch, CLAUDE, json!({ "a": original }));
    init(&scratch);
    assert_eq!(entry(&scratch, CLAUDE, "a")["env"], env);
    let seen = &direct_whoami(&scratch, CLAUDE, "a")["env"];
    assert_eq!(seen["HOME"], env["HOME"]);
    assert_eq!(seen["COLOUR"], "red");
}

/// Makes `a` direct in Claude Code, and then adds a variable to its entry.
fn home_with_added_variable() -> Scratch {
    let scratch = home();
    give(&scratch, CLAUDE, servers(&scratch, &["a"]));
    init(&scratch);
    edit(&scratch, CLAUDE, |file| {
        file["mcpServers"]["a"]["env"] = json!({ "COLOUR": "red" });
    });
    scratch
}

#[test]
fn init_keeps_a_variable_that_was_added_to_a_direct_entry() {
    let scratch = home_with_added_variable();
    assert_has(&init(&scratch), &["Nothing to change"]);
    assert_eq!(direct_whoami(&scratch, CLAUDE, "a")["env"]["COLOUR"], "red");
}

#[test]
fn uninstall_keeps_a_variable_that_was_added_to_a_direct_entry() {
    let scratch = home_with_added_variable();
    agree(&scratch, &["uninstall"]);
    let expected = with(server(&scratch, "a"), json!({ "env": { "COLOUR": "red" } }));
    assert_eq!(entry(&scratch, CLAUDE, "a"), expected);
}

#[test]
fn an_entry_stays_if_its_copy_in_the_router_is_off() {
    let scratch = home();
    scratch.serve(json!({ "a": with(server(&scratch, "a"), json!({ "disabled": true })) }));
    give(&scratch, WINDSURF, servers(&scratch, &["a"]));
    assert_has(&init(&scratch), &["config, a, is off"]);
    assert_eq!(mode(&scratch, WINDSURF, "a"), "in place");
}

#[test]
fn an_entry_that_a_rule_matches_by_command_stays() {
    let scratch = home();
    give(&scratch, CLAUDE, servers(&scratch, &["a", "b"]));
    let rule = json!({ "serverCommand": words(&server(&scratch, "a")) });
    save(
        &scratch,
        CLAUDE_SETTINGS,
        &json!({ "deniedMcpServers": [rule] }),
    );
    assert_has(&init_for_search(&scratch), &["goes by its command or URL"]);
    assert_eq!(mode(&scratch, CLAUDE, "a"), "in place");
    assert_eq!(mode(&scratch, CLAUDE, "b"), "search");
}

#[test]
fn an_entry_that_a_rule_matches_by_url_stays() {
    let scratch = home();
    give(&scratch, CLAUDE, json!({ "web": remote() }));
    let rule = json!({ "serverUrl": "http://127.0.0.1:9/*" });
    save(
        &scratch,
        CLAUDE_SETTINGS,
        &json!({ "deniedMcpServers": [rule] }),
    );
    init_for_search(&scratch);
    assert_eq!(mode(&scratch, CLAUDE, "web"), "in place");
}

#[test]
fn a_server_that_is_denied_by_name_stays_even_for_mode_search() {
    let rule = json!({ "deniedMcpServers": [{ "serverName": "a" }] });
    assert_has(
        &plan_with_rule(CLAUDE, CLAUDE_SETTINGS, rule, &["--mode", "search"]),
        &["a: stays where it is: it is switched off", "b: search"],
    );
}

#[test]
fn a_client_with_a_list_of_allowed_commands_is_left_alone() {
    let rule = json!({ "allowedMcpServers": [{ "serverName": "a" }] });
    assert_has(
        &plan_with_rule(CLAUDE, CLAUDE_SETTINGS, rule, &[]),
        &["a: stays", "b: stays", "Nothing to change"],
    );
}

#[test]
fn a_rule_on_the_command_that_comes_later_is_reported_and_repaired() {
    let scratch = home();
    give(&scratch, CLAUDE, servers(&scratch, &["a"]));
    init(&scratch);
    let rule = json!({ "serverCommand": words(&server(&scratch, "a")) });
    save(
        &scratch,
        CLAUDE_SETTINGS,
        &json!({ "deniedMcpServers": [rule] }),
    );
    assert_has(&scratch.run(&["doctor"]).out, &["does not apply to a"]);
    init(&scratch);
    assert_eq!(entry(&scratch, CLAUDE, "a"), server(&scratch, "a"));
}

#[test]
fn a_projects_entry_stays_until_it_is_approved() {
    let scratch = home();
    let project = scratch.path("project").display().to_string();
    let claude = json!({ "enabledMcpjsonServers": ["a"] });
    let codex = json!({ "projects": { &project: { "trust_level": "trusted" } } });
    let gemini = json!({ &project: "TRUST_FOLDER" });
    for (file, approval_file, approval) in [
        (".mcp.json", "project/.claude/settings.local.json", claude),
        (CODEX, CODEX, codex),
        (GEMINI, ".gemini/trustedFolders.json", gemini),
    ] {
        let file = format!("project/{file}");
        give(&scratch, &file, servers(&scratch, &["a"]));
        assert_has(&init(&scratch), &["awaits your approval"]);
        assert_eq!(mode(&scratch, &file, "a"), "in place");
        add_keys(&scratch, approval_file, approval);
        init(&scratch);
        assert_ne!(mode(&scratch, &file, "a"), "in place");
    }
}

#[test]
fn a_projects_entry_that_the_users_list_does_not_allow_stays() {
    let scratch = home();
    let file = "project/.gemini/settings.json";
    let settings = json!({
        "mcp": { "allowed": ["other"] },
        "security": { "folderTrust": { "enabled": false } },
    });
    save(&scratch, GEMINI, &settings);
    give(&scratch, file, servers(&scratch, &["a"]));
    init(&scratch);
    assert_eq!(mode(&scratch, file, "a"), "in place");
}

#[test]
fn a_projects_entry_stays_in_qwen_code() {
    let plan = planned_mode("project/.qwen/settings.json", json!({}));
    assert_has(&plan, &["stays where it is", "would ask again"]);
}

#[test]
fn a_remote_entry_stays_only_in_a_client_that_defers_tools() {
    let scratch = home();
    for file in [CLAUDE, QWEN, WINDSURF] {
        give(&scratch, file, json!({ "web": remote() }));
    }
    agree(&scratch, &["init", "--mode", "direct"]);
    assert_eq!(mode(&scratch, CLAUDE, "web"), "in place");
    assert_eq!(mode(&scratch, QWEN, "web"), "in place");
    assert_eq!(mode(&scratch, WINDSURF, "web"), "direct");
}

/// Runs the router where git answers with `status`, and returns the mode of a project's server.
fn mode_with_git(status: i32, arguments: &[&str]) -> &'static str {
    let scratch = home();
    give(&scratch, WINDSURF_PROJECT, servers(&scratch, &["a"]));
    run_with_git(&scratch, status, arguments).ok();
    mode(&scratch, WINDSURF_PROJECT, "a")
}

#[test]
fn a_file_that_git_tracks_stays() {
    assert_eq!(mode_with_git(0, &["init", "--yes"]), "in place");
}

#[test]
fn a_file_stays_if_git_cannot_say_whether_it_tracks_it() {
    assert_eq!(mode_with_git(128, &["init", "--yes"]), "in place");
}

#[test]
fn an_untracked_file_in_a_repository_changes() {
    assert_eq!(mode_with_git(1, &["init", "--yes"]), "search");
}

#[test]
fn a_tracked_file_changes_if_it_is_named() {
    let arguments = ["install", ".devin/mcp_config.json", "--yes"];
    assert_eq!(mode_with_git(0, &arguments), "direct");
}

#[test]
fn lost_approvals_are_replaced_by_those_of_the_meta_tools_that_run_nothing() {
    let claude = json!({ "permissions": { "allow": ["mcp__a__echo"] } });
    let opencode = json!({ "permission": { "a_echo": "allow" } });
    let codex = json!({ "default_tools_approval_mode": "approve" });
    for (file, keys, settings_file, settings) in [
        (CLAUDE, json!({}), CLAUDE_SETTINGS, claude),
        (OPENCODE, json!({}), OPENCODE, opencode),
        (CODEX, codex, CODEX, json!({})),
        (GEMINI, json!({ "trust": true }), GEMINI, json!({})),
        (QWEN, json!({ "trust": true }), QWEN, json!({})),
        (CLINE, json!({ "autoApprove": ["echo"] }), CLINE, json!({})),
    ] {
        let scratch = home();
        give(
            &scratch,
            file,
            json!({ "a": with(server(&scratch, "a"), keys) }),
        );
        add_keys(&scratch, settings_file, settings);
        let before = scratch.read(settings_file);
        assert_has(
            &init_for_search(&scratch),
            &["does not follow", "are approved"],
        );
        let after = scratch.read(settings_file);
        let harmless = [
            "search_tools",
            "get_tool_schema",
            "list_servers",
            "tool_stats",
        ];
        assert_has(&after, &harmless);
        assert_lacks(&after, &["execute_", "trust"]);
        agree(&scratch, &["uninstall"]);
        assert_eq!(scratch.read(settings_file), before);
    }
}

#[test]
fn nothing_is_approved_where_nothing_was() {
    let scratch = home();
    give(&scratch, GEMINI, servers(&scratch, &["a"]));
    init(&scratch);
    assert_lacks(&scratch.read(GEMINI), &["search_tools"]);
}

#[test]
fn approvals_that_cannot_be_written_are_not_claimed() {
    let scratch = home();
    give(&scratch, CLAUDE, servers(&scratch, &["a"]));
    let allow = json!({ "permissions": { "allow": ["mcp__a__echo"] } });
    save(&scratch, "project/.claude/settings.json", &allow);
    scratch.write(CLAUDE_SETTINGS, "{ broken");
    let output = init_for_search(&scratch);
    assert_has(&output, &["will ask about each meta-tool"]);
    assert_lacks(&output, &["are approved"]);
}

#[test]
fn a_rule_on_the_router_takes_away_the_read_only_tool() {
    let scratch = home();
    give(&scratch, WINDSURF, servers(&scratch, &["a"]));
    init(&scratch);
    assert_has(&scratch.read(WINDSURF), &["--read-only-tool"]);
    save(
        &scratch,
        WINDSURF_RULES,
        &denying("mcp__mcp-router__execute_tool"),
    );
    init(&scratch);
    assert_lacks(&scratch.read(WINDSURF), &["--read-only-tool"]);
}

#[test]
fn qwen_code_is_shown_the_meta_tools_at_once() {
    let scratch = home();
    give(&scratch, QWEN, servers(&scratch, &["a"]));
    init_for_search(&scratch);
    assert_eq!(entry(&scratch, QWEN, SEARCH)["alwaysLoadTools"], true);
    assert_eq!(open(&scratch, QWEN, SEARCH).whoami("a")["label"], "a");
}

const OTHER: &str = "project/agent.json";

#[test]
fn an_unknown_clients_file_gets_both_modes() {
    let scratch = home();
    give(&scratch, OTHER, servers(&scratch, &["a", "b"]));
    add_keys(&scratch, OTHER, json!({ "blocked": ["a/act"] }));
    agree(&scratch, &["install", "agent.json"]);
    assert_eq!(direct_whoami(&scratch, OTHER, "a")["label"], "a");
    let mut window = open(&scratch, OTHER, SEARCH);
    assert_eq!(window.whoami("b")["label"], "b");
    assert_has(&refusal(&mut window, "a"), &["its own entry"]);
}

#[test]
fn an_unknown_clients_file_is_restored_by_its_name() {
    let scratch = home();
    give(&scratch, OTHER, servers(&scratch, &["a"]));
    let before = scratch.read(OTHER);
    agree(&scratch, &["install", "agent.json"]);
    agree(&scratch, &["uninstall", "./agent.json"]);
    assert_eq!(scratch.read(OTHER), before);
}

#[test]
fn an_unknown_clients_new_entries_have_the_shape_of_its_own() {
    let scratch = home();
    let file = "project/opencode-fork.json";
    give(&scratch, file, servers(&scratch, &["a"]));
    agree(&scratch, &["install", "opencode-fork.json"]);
    let search = entry(&scratch, file, SEARCH);
    assert_eq!(search["type"], "local");
    assert_eq!(search["command"][1], "connect");
}

#[test]
fn doctor_checks_an_unknown_clients_file() {
    let scratch = home();
    give(&scratch, OTHER, servers(&scratch, &["a"]));
    agree(&scratch, &["install", "agent.json"]);
    add_keys(&scratch, OTHER, json!({ "blocked": ["a/act"] }));
    let remedy = format!("mcp-router install {}", scratch.path(OTHER).display());
    assert_has(&scratch.run(&["doctor"]).out, &["`a/act`", &remedy]);
}

#[test]
fn a_named_file_is_the_only_one_that_changes() {
    let scratch = home();
    give(&scratch, WINDSURF, servers(&scratch, &["a"]));
    give(&scratch, WINDSURF_PROJECT, servers(&scratch, &["b"]));
    let before = scratch.read(WINDSURF);
    agree(&scratch, &["install", ".devin/mcp_config.json"]);
    assert_eq!(scratch.read(WINDSURF), before);
    assert_eq!(mode(&scratch, WINDSURF_PROJECT, "b"), "search");
}

#[test]
fn a_named_file_that_cannot_be_read_is_an_error() {
    let scratch = home();
    give(&scratch, WINDSURF, servers(&scratch, &["a"]));
    scratch.write(WINDSURF_PROJECT, "{ broken");
    assert_eq!(
        scratch
            .run(&["install", ".devin/mcp_config.json", "--yes"])
            .code,
        2
    );
}

#[test]
fn a_projects_search_entry_forwards_the_variables_of_the_users_servers() {
    let scratch = home();
    let env = json!({ "env": { "KEY": "${env:TOKEN}" } });
    give(
        &scratch,
        WINDSURF,
        json!({ "a": with(server(&scratch, "a"), env) }),
    );
    init(&scratch);
    give(&scratch, WINDSURF_PROJECT, servers(&scratch, &["b"]));
    agree(&scratch, &["install", ".devin/mcp_config.json"]);
    let search = entry(&scratch, WINDSURF_PROJECT, SEARCH);
    assert_eq!(search["env"]["MCP_ROUTER_VAR_TOKEN"], "${env:TOKEN}");
}

#[test]
fn a_clients_name_wins_over_a_file_of_that_name() {
    let scratch = home();
    scratch.write("project/codex", "#!/bin/sh\n");
    agree(&scratch, &["install", "codex"]);
    assert_has(&scratch.read(CODEX), &[SEARCH]);
}
