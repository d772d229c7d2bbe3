//! What keeps servers cheap: stateless ones stop and are shared, and all stay within a budget.

use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::*;

fn pid_of(window: &mut Window, server: &str) -> Value {
    window.whoami(server)["pid"].clone()
}

#[test]
fn a_stateless_server_stops_when_idle_and_nothing_is_said() {
    let scratch = Scratch::with_server(
        json!({ "timeouts": { "idleMs": 50 } }),
        json!({ "stateless": true }),
    );
    let mut window = scratch.window();
    let pid = pid_of(&mut window, "a");
    eventually("it has stopped", || !is_alive(&pid));
    assert_ne!(pid_of(&mut window, "a"), pid);
}

#[cfg(target_os = "linux")]
#[test]
fn a_stateless_server_is_shared_only_where_no_window_could_tell() {
    let scratch = Scratch::with_server(json!({}), json!({ "stateless": true, "inheritEnv": true }));
    let mut first = scratch.window_in("shop", &[]);
    let pid = pid_of(&mut first, "a");
    assert_eq!(pid_of(&mut scratch.window_in("shop", &[]), "a"), pid);
    assert_ne!(pid_of(&mut scratch.window_in("blog", &[]), "a"), pid);
    assert_ne!(
        pid_of(&mut scratch.window_in("shop", &[("AWS_PROFILE", "x")]), "a"),
        pid
    );

    let mut shell = scratch.environment("sh");
    shell
        .args(["-c", r#"umask 057; exec "$0""#])
        .arg(scratch.command(&[]).get_program());
    shell.current_dir(scratch.path("shop"));
    assert_ne!(
        pid_of(&mut Window::open(shell, STATEFUL, json!({})), "a"),
        pid
    );
}

#[test]
fn a_known_server_is_shared_across_projects_unless_its_entry_says_otherwise() {
    for (keys, is_shared) in [
        (json!({}), true),
        (json!({ "stateless": false }), false),
        (json!({ "scope": "session" }), false),
    ] {
        let scratch = Scratch::new();
        let program = scratch.path("mcp-server-time");
        symlink(fixture_program(), &program).unwrap();
        scratch.serve(json!({ "a": with(json!({ "command": program }), keys) }));
        let [mut shop, mut blog] = ["shop", "blog"].map(|folder| scratch.window_in(folder, &[]));
        assert_eq!(pid_of(&mut shop, "a") == pid_of(&mut blog, "a"), is_shared);
    }
}

#[test]
fn a_new_project_gets_the_same_tools_with_no_start() {
    let scratch = Scratch::with_server(json!({}), json!({ "sameTools": true }));
    for folder in ["shop", "blog"] {
        assert_eq!(
            scratch
                .window_in(folder, &[])
                .settled()
                .search("repeat a message")[0],
            "a::echo"
        );
    }
    assert_eq!(scratch.journal("a", "start").len(), 1);
}

#[test]
fn the_calls_of_a_serial_server_queue_across_its_processes() {
    let scratch = Scratch::with_server(json!({}), json!({ "serial": true }));
    let (mut first, mut second) = (scratch.window(), scratch.window());
    assert_ne!(pid_of(&mut first, "a"), pid_of(&mut second, "a"));
    let held = first.start_tool(
        "a::act",
        json!({ "steps": [{ "await": scratch.path("go") }] }),
    );
    scratch.wait_for_journal("a", "tools/call", 3);
    let queued = second.start_tool("a::echo", json!({ "message": "later" }));
    scratch.run(&["servers"]).ok();
    assert_eq!(scratch.journal("a", "tools/call").len(), 3);
    scratch.write("go", "");
    first.wait(held);
    assert_eq!(text_of(&second.wait(queued)["result"]), "later");
}

#[test]
fn past_the_memory_budget_a_server_stops_and_its_window_is_told() {
    let scratch = Scratch::new();
    scratch.configure(
        json!({ "maxMemoryMb": 1, "mcpServers": { "a": scratch.fixture("a", json!({})) } }),
    );
    let mut window = scratch.window();
    window.ok("a::act", json!({ "steps": [{ "hoard": 8 }] }));
    let pid = scratch.journal("a", "tools/call")[0]["pid"].clone();
    eventually("it has stopped", || !is_alive(&pid));
    assert_has(
        &window.refusal("a::whoami", json!({})),
        &["maxMemoryMb", "state is lost"],
    );
}

#[test]
fn stats_counts_the_servers_that_open_windows_do_not_run() {
    let scratch = Scratch::with_plain_server();
    let mut windows = [(); 3].map(|()| scratch.window());
    windows[0].whoami("a");
    scratch.configure(json!({ "timeouts": { "idleMs": 1 }, "mcpServers": { "a": scratch.fixture("a", json!({})) } }));
    eventually("only the called one runs", || {
        scratch.report(&["stats"])["savings"]["processes_saved"] == 2
    });
    assert_has(
        &scratch.run(&["stats"]).ok(),
        &["2 servers", "(running: 1)"],
    );
}

/// Writes an `npx` that runs the package `db` as npm does, and counts its own runs.
fn install_npx(scratch: &Scratch, version: &str, script: &str) {
    let npx = r#"#!/bin/sh
echo run >> "$HOME/npx.log"
shell=sh
case "$1" in --script-shell=*) shell=${1#*=};; esac
PATH="$HOME/db:$PATH" npm_lifecycle_event=npx "$shell" -c 'db'"#;
    scratch.write("db/package.json", json!({ "version": version }));
    for (path, text) in [("bin/npx", npx), ("db/db", &format!("#!/bin/sh\n{script}"))] {
        let program = scratch.write(path, text);
        std::fs::set_permissions(program, PermissionsExt::from_mode(0o755)).unwrap();
    }
}

#[test]
fn a_package_is_resolved_once_and_a_release_that_breaks_is_named() {
    let scratch = Scratch::new();
    install_npx(
        &scratch,
        "1.0.0",
        &format!("exec {}", fixture_program().display()),
    );
    let entry = json!({ "command": scratch.path("bin/npx"), "args": ["-y", "db"], "stateless": true, "timeouts": { "idleMs": 50 } });
    scratch.serve(json!({ "a": entry }));
    let mut window = scratch.window();
    let pid = pid_of(&mut window, "a");
    eventually("it has stopped", || !is_alive(&pid));
    window.whoami("a");
    assert_eq!(scratch.read("npx.log"), "run\n");

    drop(window);
    scratch.run(&["stop"]).ok();
    install_npx(&scratch, "1.1.0", "echo no such module >&2; exit 1");
    let remedy = [
        "db worked at version 1.0.0, and is now 1.1.0",
        "`db@1.0.0`",
        "no such module",
    ];
    assert_has(&scratch.run(&["doctor"]).out, &remedy);
    assert_has(&scratch.window().refusal("a::whoami", json!({})), &remedy);
}

#[test]
fn a_project_with_its_own_install_of_a_known_server_keeps_its_folder() {
    let scratch = Scratch::new();
    let program = scratch.path("mcp-server-memory");
    symlink(fixture_program(), &program).unwrap();
    scratch.serve(json!({ "a": { "command": program } }));
    scratch.folder("shop/node_modules/mcp-server-memory");
    assert_eq!(
        scratch.window_in("shop", &[]).whoami("a")["cwd"],
        json!(scratch.path("shop"))
    );
    assert_eq!(
        scratch.window_in("blog", &[]).whoami("a")["cwd"],
        json!(scratch.root)
    );
}
