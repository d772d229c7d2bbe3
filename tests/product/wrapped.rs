//! `mcp-router run`: a server has one definition, in its client's file, and that client's rules
//! hold on every route.

use crate::client_files::*;
use crate::support::*;

/// Opens a window on `mcp-router run OPTIONS -- FIXTURE`, with no config and no `init`.
fn run_fixture(scratch: &Scratch, folder: &str, options: &[&str], label: &str) -> Window {
    let fixture = scratch.fixture(label, json!({}));
    let mut command =
        scratch.command(&[&["run"], options, &["--"], &words(&fixture), &["~/${X}"]].concat());
    command.current_dir(scratch.folder(folder));
    Window::open(command, STATEFUL, json!({}))
}

fn facts(window: &mut Window) -> Value {
    parsed(&window.call_text("whoami", json!({})))
}

/// Makes `project` a repository, with a linked worktree at `folder`.
fn add_worktree(scratch: &Scratch, folder: &str) {
    let data = scratch.folder("project/.git/worktrees/fix");
    scratch.write(
        &format!("{folder}/.git"),
        format!("gitdir: {}\n", data.display()),
    );
}

#[test]
fn it_needs_no_config_and_passes_the_words_on_untouched() {
    let scratch = Scratch::new();
    let mut shop = run_fixture(&scratch, "shop", &["--name", "db"], "first");
    let mut blog = run_fixture(&scratch, "blog", &["--name", "db"], "second");
    assert_eq!(facts(&mut shop)["args"], json!(["~/${X}"]));
    assert_eq!(facts(&mut shop)["cwd"], json!(scratch.path("shop")));
    assert_eq!(facts(&mut blog)["label"], "second");
    assert_eq!(
        scratch.sql("SELECT DISTINCT server FROM calls"),
        json!([{ "server": "db" }])
    );
}

#[test]
fn commands_see_it_switch_it_and_restart_it_but_cannot_call_it() {
    let scratch = home();
    let mut window = run_fixture(
        &scratch,
        "project",
        &["--name", "db", "--client", "codex"],
        "a",
    );
    let pid = facts(&mut window)["pid"].clone();
    assert_has(
        &scratch.run(&["servers"]).ok(),
        &["db", "ready", "defined in Codex"],
    );
    assert_has(
        &scratch.run(&["search", "repeat a message"]).ok(),
        &["db::echo", "Only their own clients"],
    );
    let refused = scratch.run(&["call", "db::whoami"]);
    assert_has(&refused.err, &["belongs to Codex", "mcp-router import"]);
    assert!(scratch.window().search("repeat a message").is_empty());

    scratch.run(&["disable", "db::echo"]).ok();
    assert_eq!(window.tool_names(), ["lines", "act", "whoami"]);
    assert_eq!(facts(&mut window)["pid"], pid);
    scratch.run(&["restart", "db"]).ok();
    assert_has(&window.call_text("whoami", json!({})), &["state is lost"]);
    scratch.run(&["disable", "db"]).ok();
    assert_has(
        &window.call_text("whoami", json!({})),
        &["mcp-router enable db"],
    );
}

#[test]
fn it_outlives_the_daemon_and_can_be_shared() {
    let scratch = home();
    let mut own = run_fixture(&scratch, "project", &[], "a");
    let pid = facts(&mut own)["pid"].clone();
    scratch.run(&["stop"]).ok();
    assert_eq!(facts(&mut own)["pid"], pid);
    let [mut first, mut second] =
        ["one", "two"].map(|it| run_fixture(&scratch, it, &["--scope", "shared"], "b"));
    assert_eq!(facts(&mut first)["pid"], facts(&mut second)["pid"]);
}

#[test]
fn it_does_not_run_while_the_rules_cannot_be_read() {
    let scratch = Scratch::new();
    scratch.write(ROUTER_CONFIG, "{ broken");
    let fixture = scratch.fixture("a", json!({}));
    let hello = json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": { "protocolVersion": STATEFUL, "capabilities": {} } });
    let ran = Ran::of(
        &mut scratch.command(&[&["run", "--"][..], &words(&fixture)].concat()),
        &format!("{hello}\n"),
    );
    assert_has(&ran.out, &["rules are not known", "config.json:1"]);
    assert!(scratch.journal("a", "start").is_empty());
}

#[test]
fn init_copies_no_token_and_the_daemon_gets_none() {
    let scratch = home();
    let original = with(
        server(&scratch, "a"),
        json!({ "env": { "API_TOKEN": "of-monday" } }),
    );
    give(&scratch, CLAUDE, json!({ "a": original }));
    init(&scratch);
    scratch.run(&["stop"]).ok();
    edit(&scratch, CLAUDE, |file| {
        file["mcpServers"]["a"]["env"]["API_TOKEN"] = "of-tuesday".into()
    });
    assert_eq!(
        direct_whoami(&scratch, CLAUDE, "a")["env"]["API_TOKEN"],
        "of-tuesday"
    );
    assert_lacks(&scratch.read(ROUTER_CONFIG), &["of-"]);
    #[cfg(target_os = "linux")]
    assert_lacks(
        &scratch.read(&format!("/proc/{}/environ", scratch.daemon_pid())),
        &["of-tuesday"],
    );
    agree(&scratch, &["uninstall"]);
    assert_eq!(
        entry(&scratch, CLAUDE, "a"),
        with(original, json!({ "env": { "API_TOKEN": "of-tuesday" } }))
    );
}

#[test]
fn a_tracked_file_that_is_named_gets_the_portable_form() {
    let scratch = home();
    give(&scratch, CURSOR_PROJECT, servers(&scratch, &["a"]));
    run_with_git(&scratch, 0, &["install", ".cursor/mcp.json", "--yes"]).ok();
    let written = entry(&scratch, CURSOR_PROJECT, "a");
    assert_eq!(
        words(&written)[..5],
        ["mcp-router", "run", "--name", "a", "--"]
    );
}

/// Claude Code and Windsurf each have the fixture, under other names and with other arguments.
fn home_with_two_entries_of_one_package() -> Scratch {
    let scratch = home();
    give(&scratch, CLAUDE, servers(&scratch, &["mine"]));
    give(&scratch, WINDSURF, servers(&scratch, &["other"]));
    init(&scratch);
    scratch
}

#[test]
fn a_denial_holds_for_another_entry_of_the_package_in_an_open_window_and_in_the_shell() {
    let scratch = home_with_two_entries_of_one_package();
    let mut window = open(&scratch, CLAUDE, SEARCH);
    window.whoami("other");
    save(&scratch, CLAUDE_SETTINGS, &denying("mcp__mine__act"));
    eventually("the rule holds", || {
        window.execute("other::whoami", json!({}))["isError"] == true
    });
    assert_has(&refusal(&mut window, "other"), &["its own entry `mine`"]);

    scratch.run(&["call", "other::act"]).ok();
    let in_shell = Ran::of(
        scratch
            .command(&["call", "other::act"])
            .env("CLAUDECODE", "1"),
        "",
    );
    assert_has(&in_shell.err, &["its own entry `mine`"]);
}

#[test]
fn a_server_that_the_user_deletes_does_not_come_back_through_search() {
    let scratch = home_with_two_entries_of_one_package();
    edit(&scratch, CLAUDE, |file| {
        drop(file["mcpServers"].as_object_mut().unwrap().remove("mine"))
    });
    assert_has(
        &refusal(&mut open(&scratch, CLAUDE, SEARCH), "other"),
        &["deleted `mine`"],
    );
    open(&scratch, WINDSURF, SEARCH).whoami("other");
}

#[test]
fn a_worktree_inherits_the_main_checkouts_denial() {
    let scratch = home_with_two_entries_of_one_package();
    add_worktree(&scratch, "fix");
    save(
        &scratch,
        "project/.claude/settings.local.json",
        &denying("mcp__other__act"),
    );
    assert_has(
        &refusal(&mut open_in(&scratch, "fix", CLAUDE, SEARCH), "other"),
        &["mcp__other__act"],
    );
}

#[test]
fn a_later_rule_on_its_command_refuses_a_wrapped_entry() {
    let scratch = home_with_two_entries_of_one_package();
    let denied = json!([{ "serverCommand": words(&server(&scratch, "mine")) }]);
    save(
        &scratch,
        CLAUDE_SETTINGS,
        &json!({ "deniedMcpServers": denied }),
    );
    let mut command = command_of(&scratch, &entry(&scratch, CLAUDE, "mine"));
    let hello = json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": { "protocolVersion": STATEFUL, "capabilities": {} } });
    assert_has(
        &Ran::of(&mut command, &format!("{hello}\n")).out,
        &["deniedMcpServers", "goes by its command"],
    );
    assert!(scratch.journal("mine", "start").is_empty());
}

#[test]
fn a_projects_searched_server_uses_a_worktrees_own_files() {
    for worktree in ["fix", "project/.worktrees/fix"] {
        let scratch = home();
        let entry = with(
            server(&scratch, "a"),
            json!({ "env": { "DB": "${workspaceFolder}/notes.db" } }),
        );
        give(&scratch, CURSOR_PROJECT, json!({ "a": entry }));
        init_for_search(&scratch);
        add_worktree(&scratch, worktree);
        let seen = open_in(&scratch, worktree, CURSOR_PROJECT, SEARCH).whoami("a");
        assert_eq!(seen["cwd"], json!(scratch.path(worktree)));
        assert_eq!(
            seen["env"]["DB"],
            json!(scratch.path(worktree).join("notes.db"))
        );
    }
}

#[test]
fn a_server_that_is_added_again_replaces_its_copy_and_keeps_the_rules() {
    let scratch = home();
    give(&scratch, WINDSURF, servers(&scratch, &["a"]));
    init(&scratch);
    scratch.run(&["disable", "a::act"]).ok();
    edit(&scratch, WINDSURF, |file| {
        file["mcpServers"]["a"] = server(&scratch, "staging")
    });
    assert_has(
        &scratch.run(&["doctor"]).out,
        &["a does not run behind the router"],
    );
    assert_has(&init(&scratch), &["replaces the earlier a"]);
    let mut window = open(&scratch, WINDSURF, SEARCH);
    assert_eq!(window.whoami("a")["label"], "staging");
    assert_has(&window.refusal("a::act", json!({})), &["deny"]);

    let again = server(&scratch, "third");
    scratch
        .run(&[&["add", "a", "--replace", "--"][..], &words(&again)].concat())
        .ok();
    assert_has(
        &agree(&scratch, &["uninstall"]),
        &["a gets your change of args"],
    );
    assert_eq!(entry(&scratch, WINDSURF, "a"), again);
}

#[test]
fn uninstall_works_without_receipts() {
    let scratch = home_with_two_entries_of_one_package();
    std::fs::remove_dir_all(scratch.path(".mcp-router/installs")).unwrap();
    agree(&scratch, &["uninstall"]);
    assert_eq!(
        load(&scratch, CLAUDE)["mcpServers"],
        servers(&scratch, &["mine"])
    );
    assert_eq!(
        load(&scratch, WINDSURF)["mcpServers"],
        servers(&scratch, &["other"])
    );
}

#[test]
fn init_waits_for_claudes_lock_and_keeps_what_was_saved_under_it() {
    let scratch = home();
    give(&scratch, CLAUDE, servers(&scratch, &["a"]));
    give(
        &scratch,
        ".config/Claude/claude_desktop_config.json",
        servers(&scratch, &["b"]),
    );
    let lock = scratch.folder(".claude.json.lock");
    std::thread::scope(|scope| {
        scope.spawn(|| init(&scratch));
        eventually("init has begun to write", || {
            scratch.path(".mcp-router/backups").exists()
        });
        assert_eq!(mode(&scratch, CLAUDE, "a"), "in place");
        add_keys(&scratch, CLAUDE, json!({ "numStartups": 2 }));
        std::fs::remove_dir(&lock).unwrap();
    });
    assert_eq!(mode(&scratch, CLAUDE, "a"), "direct");
    assert_eq!(load(&scratch, CLAUDE)["numStartups"], 2);
}

#[test]
fn blocks_from_cherry_studio_keep_their_address_and_their_switch() {
    let scratch = Scratch::new();
    scratch.serve(json!({ "a": { "type": "streamableHttp", "baseUrl": "http://127.0.0.1:9/mcp", "isActive": false } }));
    let server = &scratch.report(&["check"])["servers"]["a"];
    assert_eq!(
        (&server["url"], &server["disabled"]),
        (&json!("http://127.0.0.1:9/mcp"), &json!(true))
    );
    scratch.run(&["enable", "a"]).ok();
    assert_eq!(
        load(&scratch, ROUTER_CONFIG)["mcpServers"]["a"]["isActive"],
        true
    );
}
