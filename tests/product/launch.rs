//! A server with `fromClients` gets the folder, roots and variables that its client gave it.

use std::os::unix::fs::symlink;
use std::process::Command;

use crate::support::*;

/// A home whose server `a` was moved from Claude Code, with the keys of `entry` added.
fn moved_server(entry: Value) -> Scratch {
    Scratch::with_server(
        json!({}),
        with(json!({ "fromClients": ["claude-code"] }), entry),
    )
}

/// Prepares the command of a client's direct entry for `a`.
fn entry_of(scratch: &Scratch, client: &str) -> Command {
    scratch.command(&["connect", "--direct", "a", "--client", client])
}

/// Starts `command`, and returns what the fixture behind it reports of its process.
fn whoami(command: Command) -> Value {
    let mut window = Window::open(command, STATEFUL, json!({}));
    parsed(&window.call_text("whoami", json!({})))
}

/// A result of `roots/list` that has these folders.
fn roots(scratch: &Scratch, folders: &[&str]) -> Value {
    let root = |folder: &&str| {
        let uri = url::Url::from_file_path(scratch.folder(folder)).unwrap();
        json!({ "uri": uri.as_str(), "name": format!("The {folder} folder") })
    };
    json!({ "roots": Vec::from_iter(folders.iter().map(root)) })
}

fn ask_for_roots() -> Value {
    json!({ "steps": [{ "ask": { "it": { "method": "roots/list" } } }] })
}

/// Returns the answer that the server gets when it asks for roots.
fn roots_told(window: &mut Window) -> Value {
    parsed(&window.call_text("act", ask_for_roots()))["it"].clone()
}

/// A home whose moved server speaks `revision`, and a direct window that supports roots.
fn window_with_roots(revision: &str, offers: Value) -> (Scratch, Window) {
    let scratch = Scratch::new();
    let entry = scratch.fixture("a", json!({ "revision": revision, "offers": offers }));
    scratch.serve(json!({ "a": with(entry, json!({ "fromClients": ["claude-code"] })) }));
    let capabilities = json!({ "roots": { "listChanged": true } });
    let window = Window::open(entry_of(&scratch, "claude-code"), revision, capabilities);
    (scratch, window)
}

#[test]
fn the_folder_and_variables_are_those_without_the_router() {
    let scratch = moved_server(json!({}));
    scratch.write(".profile", "export FROM_PROFILE=yes PATH=$HOME/bin:$PATH\n");
    let commands = [
        scratch.environment(fixture_program()),
        entry_of(&scratch, "claude-code"),
    ];
    let [alone, routed] = commands.map(|mut command| {
        command.current_dir(scratch.folder("project/sub 目录"));
        command.envs([("AWS_PROFILE", "staging"), ("EMPTY", ""), ("TERM", "xterm")]);
        whoami(command)
    });
    assert_eq!(routed["cwd"], alone["cwd"]);
    assert_eq!(routed["env"], alone["env"]);
}

#[test]
fn search_mode_gives_the_same_launch() {
    let scratch = moved_server(json!({}));
    let direct = whoami(entry_of(&scratch, "claude-code"));
    let command = scratch.command(&["connect", "--client", "claude-code"]);
    let searched = Window::open(command, STATEFUL, json!({})).whoami("a");
    assert_eq!(searched["cwd"], direct["cwd"]);
    assert_eq!(searched["env"], direct["env"]);
}

#[test]
fn a_window_with_no_project_runs_it_where_the_client_runs() {
    let scratch = moved_server(json!({ "args": ["{}", "${workspaceFolder}"] }));
    for folder in [scratch.root.clone(), "/".into()] {
        let mut command = entry_of(&scratch, "claude-code");
        command.current_dir(&folder);
        let process = whoami(command);
        assert_eq!(process["cwd"], json!(folder));
        assert_eq!(process["args"], json!([folder]));
    }
}

#[test]
fn shared_scope_runs_it_in_the_users_home() {
    let scratch = moved_server(json!({ "scope": "shared" }));
    let process = whoami(entry_of(&scratch, "claude-code"));
    assert_eq!(process["cwd"], json!(scratch.root));
}

#[test]
fn the_entrys_folder_and_variables_win_over_the_windows() {
    let scratch = moved_server(json!({ "cwd": "~/data", "env": { "REGION": "eu" } }));
    let folder = scratch.folder("data");
    let mut command = entry_of(&scratch, "claude-code");
    command.env("REGION", "us");
    let process = whoami(command);
    assert_eq!(process["cwd"], json!(folder));
    assert_eq!(process["env"]["REGION"], "eu");
}

#[test]
fn a_relative_command_starts_at_the_clients_folder() {
    let scratch = moved_server(json!({ "command": "./bin/server" }));
    symlink(
        fixture_program(),
        scratch.folder("project/bin").join("server"),
    )
    .unwrap();
    assert_eq!(whoami(entry_of(&scratch, "claude-code"))["label"], "a");
}

#[test]
fn the_server_is_told_all_the_roots() {
    for revision in ERAS {
        let (scratch, mut window) = window_with_roots(revision, json!({}));
        let all = roots(&scratch, &["project", "added"]);
        window.answers["roots/list"] = all.clone();
        assert_eq!(roots_told(&mut window), all, "{revision}");
    }
}

#[test]
fn a_prompt_is_made_with_all_the_roots() {
    let prompt = with(ask_for_roots(), json!({ "name": "where" }));
    for revision in ERAS {
        let (scratch, mut window) = window_with_roots(revision, json!({ "prompts": [prompt] }));
        let all = roots(&scratch, &["project", "added"]);
        window.answers["roots/list"] = all.clone();
        let result = window.request("prompts/get", json!({ "name": "where" }));
        assert_eq!(parsed(&text_of(&result))["it"], all, "{revision}");
    }
}

#[test]
fn a_call_right_after_a_change_of_roots_has_the_new_ones() {
    let (scratch, mut window) = window_with_roots(STATEFUL, json!({}));
    for folders in [&["project", "added"][..], &["other"]] {
        window.answers["roots/list"] = roots(&scratch, folders);
        window.send(json!({ "method": "notifications/roots/list_changed" }));
        assert_eq!(roots_told(&mut window), roots(&scratch, folders));
    }
}

#[test]
fn new_roots_are_announced_to_the_process_and_a_failed_request_changes_nothing() {
    let (scratch, mut window) = window_with_roots(STATEFUL, json!({}));
    let changed = json!({ "method": "notifications/roots/list_changed" });
    window.answers["roots/list"] = roots(&scratch, &["project"]);
    roots_told(&mut window);
    let announced = scratch
        .journal("a", "notifications/roots/list_changed")
        .len();
    let both = roots(&scratch, &["project", "added"]);
    window.answers["roots/list"] = both.clone();
    window.send(changed.clone());
    assert_eq!(roots_told(&mut window), both);
    scratch.wait_for_journal("a", "notifications/roots/list_changed", announced + 1);

    window.answers = json!({});
    window.heard.clear();
    window.send(changed);
    let id = window.hear("roots/list")["id"].take();
    window.send(json!({ "id": id, "error": { "code": -32603, "message": "busy" } }));
    assert_eq!(roots_told(&mut window), both);
    assert_eq!(scratch.journal("a", "start").len(), 1);
}

#[test]
fn a_client_without_roots_gives_the_server_none() {
    let scratch = moved_server(json!({}));
    whoami(entry_of(&scratch, "claude-code"));
    let handshake = &scratch.journal("a", "initialize")[0];
    assert_eq!(handshake["params"]["capabilities"].get("roots"), None);
}

#[test]
fn the_login_shell_does_not_bring_back_what_the_client_withheld() {
    let entry = json!({ "inheritEnv": true, "env": { "NAMED": "${API_TOKEN:-none}" } });
    let scratch = moved_server(entry);
    scratch.write(".profile", "export API_TOKEN=from-the-profile\n");
    let env = &whoami(entry_of(&scratch, "claude-code"))["env"];
    assert_eq!(env["API_TOKEN"], Value::Null);
    assert_eq!(env["NAMED"], "none");
}

#[test]
fn another_client_gets_a_path_from_the_login_shell() {
    let scratch = moved_server(json!({ "command": "only-here" }));
    symlink(fixture_program(), scratch.folder("bin").join("only-here")).unwrap();
    scratch.write(".profile", "export PATH=$HOME/bin:$PATH FROM_PROFILE=yes\n");
    let process = whoami(entry_of(&scratch, "cursor"));
    assert_eq!(process["env"]["FROM_PROFILE"], Value::Null);
}

#[test]
fn a_variable_that_is_forwarded_to_the_router_goes_only_where_it_is_named() {
    let scratch = moved_server(json!({ "env": { "BOTH": "${ONE} ${TWO}" } }));
    let mut command = entry_of(&scratch, "claude-code");
    command.envs([
        ("MCP_ROUTER_VAR_ONE", "1"),
        ("MCP_ROUTER_FORWARDED", "TWO,THREE"),
        ("TWO", "2"),
        ("THREE", "3"),
    ]);
    let env = &whoami(command)["env"];
    assert_eq!(env["BOTH"], "1 2");
    for name in [
        "MCP_ROUTER_VAR_ONE",
        "MCP_ROUTER_FORWARDED",
        "ONE",
        "TWO",
        "THREE",
    ] {
        assert_eq!(env.get(name), None, "{name}");
    }
}

#[test]
fn an_unset_variable_does_what_it_did_in_the_client() {
    let scratch = moved_server(json!({
        "fromClients": ["claude-code", "opencode"],
        "env": { "IT": "<${ABSENT}>" },
    }));
    for (client, value) in [("claude-code", "<${ABSENT}>"), ("opencode", "<>")] {
        assert_eq!(whoami(entry_of(&scratch, client))["env"]["IT"], value);
    }
}

#[test]
fn an_unset_variable_stops_a_server_that_is_not_from_this_client() {
    let scratch = moved_server(json!({ "env": { "IT": "${ABSENT}" } }));
    let command = scratch.command(&["connect", "--client", "opencode"]);
    let mut window = Window::open(command, STATEFUL, json!({}));
    assert_has(
        &window.refusal("a::whoami", json!({})),
        &["ABSENT is not set"],
    );
}

/// Starts the fixture as the remote server `a`, at an address that a proxy applies to.
fn remote_server(scratch: &Scratch) -> Owned {
    let (server, origin) = scratch.remote("origin", json!({}));
    // It is loopback all the same, but the router does not exempt this spelling from proxies.
    let url = origin.replace("127.0.0.1", "[::ffff:127.0.0.1]") + "/mcp";
    scratch.serve(json!({ "a": { "type": "http", "url": url, "scope": "workspace" } }));
    server
}

#[test]
fn each_window_reaches_a_remote_server_through_its_own_proxy() {
    let scratch = Scratch::new();
    let _server = remote_server(&scratch);
    // As a proxy, the fixture answers each request itself.
    for (label, variable) in [("first", "HTTP_PROXY"), ("second", "http_proxy")] {
        let (_proxy, address) = scratch.remote(label, json!({}));
        let mut window = scratch.window_in("project", &[(variable, &address)]);
        assert_eq!(window.whoami("a")["label"], label);
    }
}

#[test]
fn a_window_with_no_proxy_uses_that_of_the_login_shell() {
    let scratch = Scratch::new();
    let _server = remote_server(&scratch);
    let (_first, of_window) = scratch.remote("window", json!({}));
    let (_second, of_shell) = scratch.remote("shell", json!({}));
    scratch.write(".profile", format!("export HTTP_PROXY={of_shell}\n"));
    let mut starter = scratch.window_in("project", &[("HTTP_PROXY", &of_window)]);
    assert_eq!(starter.whoami("a")["label"], "window");
    assert_eq!(scratch.window().whoami("a")["label"], "shell");
}

#[test]
fn a_window_does_not_get_the_proxy_of_the_one_that_started_the_daemon() {
    let scratch = Scratch::new();
    let _server = remote_server(&scratch);
    let (_proxy, address) = scratch.remote("proxy", json!({}));
    let mut starter = scratch.window_in("project", &[("HTTP_PROXY", &address)]);
    starter.whoami("a");
    scratch.window().execute("a::whoami", json!({}));
    assert_eq!(scratch.journal("proxy", "tools/call").len(), 1);
}

#[test]
fn windows_do_not_share_a_browser_server_that_was_pasted_into_the_config() {
    let scratch = Scratch::with_server(json!({}), json!({ "args": ["{}", "@playwright/mcp"] }));
    let mut first = scratch.window();
    let mut second = scratch.window();
    assert_ne!(first.whoami("a")["pid"], second.whoami("a")["pid"]);
}
