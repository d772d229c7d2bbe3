//! What a client's search entry leaves out, so that a model cannot get around the client's rules.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use crate::client_files::*;
use crate::setup::CONFIG_FOLDER;
use crate::support::*;

/// Returns the fixture `a` with one more variable, which makes it a twin of the plain one.
fn twin(scratch: &Scratch) -> Value {
    with(server(scratch, "a"), json!({ "env": { "EXTRA": "1" } }))
}

fn without_act(scratch: &Scratch) -> Value {
    with(server(scratch, "a"), json!({ "excludeTools": ["act"] }))
}

/// A home in which Windsurf has `a` direct and `b` searched, and Trae has a twin of `a`.
fn home_with_twin() -> Scratch {
    let scratch = home();
    give(&scratch, WINDSURF, servers(&scratch, &["a", "b"]));
    save(&scratch, WINDSURF_RULES, &denying("mcp__a__act"));
    give(&scratch, TRAE, json!({ "copy": twin(&scratch) }));
    init(&scratch);
    scratch
}

/// A home in which OpenCode's `a` was moved for search, and the project `other` has a rule on it.
fn home_with_rule_elsewhere() -> Scratch {
    let scratch = home();
    give(&scratch, OPENCODE, servers(&scratch, &["a", "b"]));
    let rule = json!({ "permission": { "a_act": "deny" } });
    save(&scratch, "other/opencode.json", &rule);
    init(&scratch);
    scratch
}

/// Runs `a::whoami` through a plain `connect`, as a client that gives this name in its handshake.
fn call_as(scratch: &Scratch, client_name: &str) -> String {
    let mut command = scratch.command(&["connect"]);
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut shim = Owned(command.spawn().unwrap());
    let mut input = shim.0.stdin.take().unwrap();
    let mut lines = BufReader::new(shim.0.stdout.take().unwrap()).lines();
    let mut ask = |method: &str, params: Value| {
        let request = json!({ "jsonrpc": "2.0", "id": method, "method": method, "params": params });
        writeln!(input, "{request}").unwrap();
        let mut messages = lines.by_ref().map(|line| parsed(&line.unwrap()));
        messages.find(|message| message["id"] == method).unwrap()
    };
    let info = json!({ "name": client_name, "version": "1" });
    let hello = json!({ "protocolVersion": STATEFUL, "capabilities": {}, "clientInfo": info });
    ask("initialize", hello);
    let call = json!({ "name": "execute_tool", "arguments": { "id": "a::whoami" } });
    text_of(&ask("tools/call", call)["result"])
}

#[test]
fn a_direct_server_and_its_twin_cannot_be_called() {
    let scratch = home_with_twin();
    let mut window = open(&scratch, WINDSURF, SEARCH);
    for name in ["a", "copy"] {
        assert_has(&refusal(&mut window, name), &["its own entry for it, `a`"]);
    }
}

#[test]
fn a_direct_server_and_its_twin_are_not_found() {
    let scratch = home_with_twin();
    let mut window = open(&scratch, WINDSURF, SEARCH).settled();
    assert_eq!(window.search("repeat a message")[0], "b::echo");
    assert_lacks(&window.search("echo").join(" "), &["a::", "copy::"]);
}

#[test]
fn a_script_cannot_reach_a_direct_server_or_its_twin() {
    let scratch = home_with_twin();
    let mut window = open(&scratch, WINDSURF, SEARCH);
    for name in ["a", "copy"] {
        let script = json!({ "code": format!("return await call('{name}::act', {{}})") });
        let result = window.ok("router::run_script", script);
        assert_has(&result, &["not offered here"]);
    }
    assert!(scratch.journal("a", "tools/call").is_empty());
}

#[test]
fn one_clients_rules_withhold_nothing_from_another() {
    let scratch = home_with_twin();
    open(&scratch, TRAE, SEARCH).ok("copy::act", json!({}));
}

#[test]
fn the_twin_of_a_switched_off_server_is_left_out() {
    let scratch = home();
    let off = with(server(&scratch, "a"), json!({ "disabled": true }));
    give(&scratch, WINDSURF, json!({ "a": off }));
    give(&scratch, TRAE, json!({ "copy": twin(&scratch) }));
    init(&scratch);
    let mut window = open(&scratch, WINDSURF, SEARCH);
    assert_has(
        &refusal(&mut window, "copy"),
        &["switched off in this client"],
    );
}

#[test]
fn the_twin_of_an_entry_that_the_router_cannot_run_is_left_out() {
    let scratch = home();
    let vscode = format!("{CONFIG_FOLDER}/Code/User/mcp.json");
    let asks = json!({ "env": { "KEY": "${input:key}" } });
    give(
        &scratch,
        &vscode,
        json!({ "a": with(server(&scratch, "a"), asks) }),
    );
    give(&scratch, TRAE, json!({ "copy": twin(&scratch) }));
    init(&scratch);
    let mut window = open(&scratch, &vscode, SEARCH);
    assert_has(&refusal(&mut window, "copy"), &["its own entry"]);
}

#[test]
fn the_twin_of_a_remote_entry_that_stays_is_left_out() {
    let scratch = home();
    let (_process, origin) = scratch.remote("web", json!({}));
    let web = json!({ "type": "http", "url": format!("{origin}/mcp") });
    give(&scratch, CLAUDE, json!({ "web": web }));
    give(&scratch, WINDSURF, json!({ "copy": web }));
    init(&scratch);
    let mut window = open(&scratch, CLAUDE, SEARCH);
    assert_has(&refusal(&mut window, "copy"), &["its own entry"]);
}

#[test]
fn a_twin_in_the_same_client_becomes_direct_too() {
    let scratch = home();
    let entries = json!({ "a": without_act(&scratch), "copy": twin(&scratch) });
    give(&scratch, GEMINI, entries);
    assert_has(&init(&scratch), &["copy: direct: it is a copy of a"]);
}

#[test]
fn a_server_stays_reachable_if_install_leaves_its_twin_in_place() {
    let scratch = home();
    scratch.serve(servers(&scratch, &["a"]));
    let entries = json!({ "a": server(&scratch, "a"), "copy": twin(&scratch) });
    give(&scratch, WINDSURF, entries);
    agree(&scratch, &["install", "windsurf"]);
    assert_eq!(mode(&scratch, WINDSURF, "copy"), "in place");
    assert_eq!(mode(&scratch, WINDSURF, "a"), "direct");
}

#[test]
fn a_named_files_server_stays_reachable_if_its_twin_is_in_another_file() {
    let scratch = home();
    give(&scratch, WINDSURF, servers(&scratch, &["a"]));
    give(
        &scratch,
        WINDSURF_PROJECT,
        json!({ "copy": twin(&scratch) }),
    );
    agree(&scratch, &["install", ".devin/mcp_config.json"]);
    assert_eq!(mode(&scratch, WINDSURF_PROJECT, "copy"), "direct");
}

#[test]
fn a_direct_entrys_filters_do_not_bind_another_client() {
    let scratch = home();
    give(&scratch, GEMINI, json!({ "a": without_act(&scratch) }));
    give(&scratch, OPENCODE, servers(&scratch, &["a"]));
    init(&scratch);
    open(&scratch, OPENCODE, SEARCH).ok("a::act", json!({}));
}

#[test]
fn a_searched_entrys_filters_bind_its_client_alone() {
    let scratch = home();
    give(&scratch, GEMINI, json!({ "a": without_act(&scratch) }));
    assert_has(
        &init_for_search(&scratch),
        &["becomes a rule in the router's"],
    );
    give(&scratch, WINDSURF, servers(&scratch, &["a"]));
    init(&scratch);
    open(&scratch, WINDSURF, SEARCH).ok("a-windsurf::act", json!({}));
    let mut gemini = open(&scratch, GEMINI, SEARCH);
    assert_has(&gemini.refusal("a::act", json!({})), &["deny"]);
    assert_has(&refusal(&mut gemini, "a-windsurf"), &["has it as `a`"]);
}

#[test]
fn a_twin_that_the_user_added_does_not_undo_a_clients_filters() {
    let scratch = home();
    scratch.serve(json!({ "mine": server(&scratch, "a") }));
    give(&scratch, GEMINI, json!({ "a": without_act(&scratch) }));
    init_for_search(&scratch);
    let mut window = open(&scratch, GEMINI, SEARCH);
    assert_has(&window.refusal("mine::act", json!({})), &["has it as `a`"]);
}

#[test]
fn the_users_own_rule_in_the_router_binds_every_client() {
    let scratch = home();
    scratch.serve(json!({ "a": with(server(&scratch, "a"), json!({ "deny": ["act"] })) }));
    give(&scratch, WINDSURF, servers(&scratch, &["a"]));
    give(&scratch, TRAE, servers(&scratch, &["a"]));
    init(&scratch);
    for file in [WINDSURF, TRAE] {
        assert_eq!(mode(&scratch, file, "a"), "search", "{file}");
        let refusal = open(&scratch, file, SEARCH).refusal("a::act", json!({}));
        assert_has(&refusal, &["deny"]);
    }
}

#[test]
fn a_later_client_gets_no_copy_that_lacks_the_users_own_rule() {
    let scratch = home();
    give(&scratch, WINDSURF, servers(&scratch, &["a"]));
    init(&scratch);
    edit(&scratch, ROUTER_CONFIG, |config| {
        config["mcpServers"]["a"]["deny"] = json!(["act"]);
    });
    give(&scratch, TRAE, servers(&scratch, &["a"]));
    assert_has(&init(&scratch), &["a: the same as a in the config"]);
    assert_eq!(mode(&scratch, TRAE, "a"), "search");
}

#[test]
fn a_rule_in_another_project_withholds_the_server_there_alone() {
    let scratch = home_with_rule_elsewhere();
    assert_eq!(open(&scratch, OPENCODE, SEARCH).whoami("a")["label"], "a");
    let mut window = open_in(&scratch, "other/src", OPENCODE, SEARCH);
    assert_eq!(window.whoami("b")["label"], "b");
    assert_has(&refusal(&mut window, "a"), &["not offered here"]);
}

#[test]
fn a_withheld_server_is_named_with_the_reason_and_the_remedy() {
    let scratch = home_with_rule_elsewhere();
    let mut window = open_in(&scratch, "other", OPENCODE, SEARCH);
    let found = window.search_text(json!({ "query": "echo" }));
    for text in [found, window.servers(), refusal(&mut window, "a")] {
        assert_has(
            &text,
            &[
                "`a_act`",
                "other/opencode.json",
                "mcp-router install opencode",
            ],
        );
    }
}

#[test]
fn the_remedy_gives_a_withheld_server_a_direct_entry() {
    let scratch = home_with_rule_elsewhere();
    let mut install = scratch.command(&["install", "opencode", "--yes"]);
    Ran::of(install.current_dir(scratch.path("other")), "").ok();
    init(&scratch);
    assert_eq!(mode(&scratch, OPENCODE, "a"), "direct");
    assert_eq!(mode(&scratch, OPENCODE, "b"), "search");
}

#[test]
fn the_remedy_for_a_server_that_the_client_never_had_is_a_new_entry() {
    let scratch = home();
    scratch.serve(servers(&scratch, &["a"]));
    give(&scratch, WINDSURF, json!({}));
    save(&scratch, WINDSURF_RULES, &denying("mcp__*__act"));
    init(&scratch);
    let mut window = open(&scratch, WINDSURF, SEARCH);
    assert_has(&refusal(&mut window, "a"), &["--client windsurf --direct"]);
}

#[test]
fn a_rule_file_that_breaks_later_withholds_every_server() {
    let scratch = home_with_twin();
    scratch.write(WINDSURF_RULES, "{ broken");
    let mut window = open(&scratch, WINDSURF, SEARCH);
    assert_has(&refusal(&mut window, "b"), &["cannot be read"]);
}

#[test]
fn an_approval_that_comes_later_withholds_nothing() {
    let scratch = home_with_twin();
    let approval = json!({ "permissions": { "allow": ["mcp__b__echo"] } });
    save(&scratch, WINDSURF_RULES, &approval);
    assert_eq!(open(&scratch, WINDSURF, SEARCH).whoami("b")["label"], "b");
}

#[test]
fn a_projects_plain_entry_for_the_router_does_not_lift_the_exclusions() {
    for (file, client_name) in [(OPENCODE, "opencode"), (WINDSURF, "windsurf-client")] {
        let scratch = home();
        give(&scratch, file, servers(&scratch, &["a"]));
        agree(&scratch, &["import"]);
        agree(&scratch, &["init", "--mode", "direct"]);
        assert_has(&call_as(&scratch, client_name), &["its own entry"]);
        assert_has(&call_as(&scratch, "another"), &["\"label\":\"a\""]);
    }
}

#[test]
fn a_projects_server_hides_the_users_server_of_its_name() {
    let scratch = home();
    give(
        &scratch,
        WINDSURF,
        json!({ "db": server(&scratch, "live") }),
    );
    give(
        &scratch,
        WINDSURF_PROJECT,
        json!({ "db": server(&scratch, "test") }),
    );
    init(&scratch);
    let mut window = open(&scratch, WINDSURF_PROJECT, SEARCH);
    assert_eq!(window.whoami("db-project")["label"], "test");
    assert_has(&refusal(&mut window, "db"), &["takes its place"]);
    let mut elsewhere = open_in(&scratch, "other", WINDSURF, SEARCH);
    assert_eq!(elsewhere.whoami("db")["label"], "live");
}

#[test]
fn a_projects_entry_stays_named_if_the_users_would_come_back() {
    let scratch = home();
    let live = with(server(&scratch, "live"), json!({ "autoApprove": ["echo"] }));
    give(&scratch, WINDSURF, json!({ "db": live }));
    give(
        &scratch,
        WINDSURF_PROJECT,
        json!({ "db": server(&scratch, "test") }),
    );
    init(&scratch);
    assert_eq!(mode(&scratch, WINDSURF_PROJECT, "db"), "direct");
    assert_eq!(
        direct_whoami(&scratch, WINDSURF_PROJECT, "db")["label"],
        "test"
    );
}

#[test]
fn claude_codes_entry_for_one_project_leaves_out_nothing_in_another() {
    let scratch = home();
    let project = scratch.path("project").display().to_string();
    let record = json!({ "mcpServers": servers(&scratch, &["a"]) });
    save(
        &scratch,
        CLAUDE,
        &json!({ "projects": { project: record } }),
    );
    give(&scratch, WINDSURF, json!({ "copy": twin(&scratch) }));
    init(&scratch);
    let mut here = open(&scratch, CLAUDE, SEARCH);
    assert_has(&refusal(&mut here, "copy"), &["its own entry"]);
    let mut elsewhere = open_in(&scratch, "other", CLAUDE, SEARCH);
    assert_eq!(elsewhere.whoami("copy")["label"], "a");
}

#[test]
fn a_second_profile_of_a_client_does_not_hide_the_rules_of_the_first() {
    for (file, client, variable) in [
        (CLAUDE, "claude-code", "CLAUDE_CONFIG_DIR"),
        (CODEX, "codex", "CODEX_HOME"),
    ] {
        let scratch = home();
        give(&scratch, file, servers(&scratch, &["a"]));
        init(&scratch);
        let mut install = scratch.command(&["install", client, "--yes"]);
        Ran::of(install.env(variable, scratch.folder("work")), "").ok();
        let mut window = open(&scratch, file, SEARCH);
        assert_has(&refusal(&mut window, "a"), &["its own entry"]);
    }
}
