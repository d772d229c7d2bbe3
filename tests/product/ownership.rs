//! A server's process belongs to its window, and its state is never lost in silence.

use crate::support::*;

fn pid_of(window: &mut Window) -> Value {
    window.whoami("a")["pid"].clone()
}

fn direct_window(scratch: &Scratch, capabilities: Value) -> Window {
    Window::open(
        scratch.command(&["connect", "--direct", "a"]),
        STATEFUL,
        capabilities,
    )
}

#[test]
fn each_window_has_its_own_process_which_ends_with_it() {
    let scratch = Scratch::with_plain_server();
    let (mut first, mut second) = (scratch.window(), scratch.window());
    let (first_pid, second_pid) = (pid_of(&mut first), pid_of(&mut second));
    assert_ne!(first_pid, second_pid);
    drop(first);
    eventually("the first window's process has ended", || {
        !is_alive(&first_pid)
    });
    assert_eq!(pid_of(&mut second), second_pid);
}

#[test]
fn a_server_has_its_windows_umask_and_limits() {
    let scratch = Scratch::new();
    let fixture = scratch.fixture("a", json!({}));
    let script = r#"export SEEN="$(umask) $(ulimit -n)"; exec "$0" "$1""#;
    let args = json!(["-c", script, fixture["command"], fixture["args"][0]]);
    scratch.serve(json!({ "a": { "command": "sh", "args": args } }));
    scratch.run(&["servers"]).ok();

    let mut shell = scratch.environment("sh");
    shell.args(["-c", r#"umask 057; ulimit -n 321; exec "$0""#]);
    shell.arg(scratch.command(&[]).get_program());
    let mut window = Window::open(shell, STATEFUL, json!({}));
    assert_eq!(window.whoami("a")["env"]["SEEN"], "0057 321");
}

#[test]
fn a_process_outlives_a_killed_daemon_without_a_second_handshake() {
    let scratch = Scratch::with_plain_server();
    let mut window = scratch.window();
    let pid = pid_of(&mut window);
    let open_call = window.start_tool(
        "a::act",
        json!({ "steps": [{ "await": scratch.path("go") }] }),
    );
    scratch.wait_for_journal("a", "tools/call", 2);
    signal(&scratch.daemon_pid(), Signal::KILL);
    assert_has(&window.wait(open_call).to_string(), &["unknown"]);

    // The late reply to the first daemon's call must not pass for the reply to a new one.
    let steps = json!([{ "await": scratch.path("go") }, { "sleep": 50 }]);
    let next = window.start_tool(
        "a::act",
        json!({ "steps": steps, "result": { "content": [{ "type": "text", "text": "next" }] } }),
    );
    scratch.wait_for_journal("a", "tools/call", 3);
    scratch.write("go", "");
    assert_eq!(text_of(&window.wait(next)["result"]), "next");
    assert_eq!(pid_of(&mut window), pid);
    assert_eq!(scratch.journal("a", "initialize").len(), 1);
}

#[test]
fn a_window_is_told_once_that_its_server_has_ended() {
    for is_daemon_away in [false, true] {
        let scratch = Scratch::with_plain_server();
        let mut window = scratch.window();
        let pid = pid_of(&mut window);
        if is_daemon_away {
            scratch.run(&["stop"]).ok();
        }
        signal(&pid, Signal::KILL);
        eventually("it has ended", || !is_alive(&pid));
        window.is_told_of_loss("a");
        assert_eq!(scratch.journal("a", "tools/call").len(), 1);
        assert_ne!(pid_of(&mut window), pid);
    }
}

#[test]
fn a_window_that_never_called_a_server_has_lost_nothing() {
    let scratch = Scratch::with_plain_server();
    let mut window = scratch.window().settled();
    scratch.run(&["restart", "a"]).ok();
    window.whoami("a");
}

#[test]
fn an_edit_that_starts_it_no_differently_keeps_the_process() {
    let scratch = Scratch::with_plain_server();
    let mut window = scratch.window();
    let pid = pid_of(&mut window);
    let entry = with(scratch.fixture("a", json!({})), json!({ "deny": ["echo"] }));
    scratch.serve(json!({ "a": entry, "b": scratch.fixture("b", json!({})) }));
    window.until("b | stdio");
    assert_eq!(pid_of(&mut window), pid);
}

#[test]
fn an_error_that_mentions_meta_is_no_reason_to_send_a_call_again() {
    let scratch = Scratch::with_plain_server();
    let mut window = scratch.window();
    let error = json!({ "code": -32602, "message": "no column named _meta" });
    let call = window.start_tool("a::act", json!({ "steps": [{ "error": error }] }));
    assert_has(&window.wait(call).to_string(), &["no column named _meta"]);
    assert_eq!(scratch.journal("a", "tools/call").len(), 1);

    window.start_tool("a::act", json!({ "steps": [{ "progress": 1 }] }));
    window.hear("notifications/progress");
}

#[test]
fn restart_frees_a_hung_call_and_waits_for_the_old_process() {
    let scratch = Scratch::with_fixture(json!({ "stubborn": true }));
    let mut window = scratch.window();
    let old = pid_of(&mut window);
    let hung = window.start_tool("a::act", json!({ "steps": [{ "sleep": 600_000 }] }));
    scratch.wait_for_journal("a", "tools/call", 2);
    scratch.run(&["restart", "a"]).ok();
    assert_has(&window.wait(hung).to_string(), &["state is lost"]);
    assert_ne!(pid_of(&mut window), old);
    assert!(!is_alive(&old));
}

#[test]
fn no_report_starts_a_copy_beside_a_live_one() {
    let scratch = Scratch::with_plain_server();
    let mut window = scratch.window();
    window.whoami("a");
    for command in ["doctor", "servers", "status"] {
        scratch.run(&[command]).ok();
    }
    assert_eq!(scratch.journal("a", "start").len(), 1);
}

#[test]
fn a_second_copy_that_fails_names_the_window_that_has_the_first() {
    let scratch = Scratch::new();
    scratch
        .serve(json!({ "a": scratch.fixture("a", json!({ "diesWhile": scratch.path("lock") })) }));
    let mut holder = scratch.window_in("shop", &[]);
    holder.whoami("a");
    scratch.write("lock", "");
    let refusal = scratch
        .window_in("blog", &[])
        .refusal("a::whoami", json!({}));
    assert_has(
        &refusal,
        &[scratch.path("shop").to_str().unwrap(), "shared"],
    );
}

#[test]
fn an_added_server_runs_in_the_windows_project_with_the_paths_that_were_typed() {
    let scratch = Scratch::new();
    scratch.write("typed/data.db", "");
    let program = fixture_program();
    let mut add = scratch.command(&[
        "add",
        "a",
        "--",
        program.to_str().unwrap(),
        "{}",
        "--db=data.db",
        "./new",
    ]);
    Ran::of(add.current_dir(scratch.path("typed")), "").ok();

    let process = scratch.window_in("shop", &[]).whoami("a");
    assert_eq!(process["cwd"], json!(scratch.path("shop")));
    let database = format!("--db={}", scratch.path("typed/data.db").display());
    assert_eq!(
        process["args"],
        json!([database, scratch.path("typed/new")])
    );
}

#[test]
fn an_entry_still_finds_its_data_in_the_routers_home() {
    let scratch = Scratch::with_server(json!({}), json!({ "env": { "DB": "notes.db" } }));
    let database = scratch.write(".mcp-router/notes.db", "");
    assert_eq!(scratch.window().whoami("a")["env"]["DB"], json!(database));
}

#[test]
fn large_numbers_keep_their_digits_on_every_route() {
    const WEI: &str = "1234567890123456789012";
    let scratch = Scratch::new();
    let schema = json!({ "type": "object", "properties": { "wei": { "type": "integer" } } });
    let tools = json!([
        tool("act", ""),
        with(tool("pay", ""), json!({ "inputSchema": schema }))
    ]);
    let fixture = scratch.fixture("a", json!({ "offers": { "tools": tools } }));
    let args = json!([
        "-c",
        r#"tee -a "$2" | "$0" "$1""#,
        fixture["command"],
        fixture["args"][0],
        scratch.path("input")
    ]);
    scratch.configure(json!({ "mcpServers": { "a": { "command": "sh", "args": args } } }));
    let send = |window: &mut Window, params: String| {
        window.send_line(&format!(
            r#"{{"jsonrpc":"2.0","id":900,"method":"tools/call","params":{params}}}"#
        ));
        window.wait(900);
    };
    let arguments = format!(r#"{{"wei":{WEI}}}"#);
    send(
        &mut direct_window(&scratch, json!({})),
        format!(r#"{{"name":"act","arguments":{arguments}}}"#),
    );
    let mut window = scratch.window();
    send(
        &mut window,
        format!(
            r#"{{"name":"execute_tool","arguments":{{"id":"a::act","arguments":{arguments}}}}}"#
        ),
    );
    scratch.run(&["call", "a::act", &arguments]).ok();
    scratch.run(&["call", "a::pay", &format!("wei={WEI}")]).ok();
    let script =
        |arguments: &str| json!({ "code": format!("await call('a::act', {arguments}); return 1") });
    window.ok(
        "router::run_script",
        script(&format!("JSON.parse('{arguments}')")),
    );
    assert_has(
        &window.refusal("router::run_script", script(&arguments)),
        &["wei has lost digits"],
    );
    eventually("all five have arrived", || {
        scratch.read("input").matches(&arguments).count() == 5
    });
}

#[test]
fn a_burst_of_notifications_arrives_whole_and_in_order() {
    let scratch = Scratch::with_plain_server();
    let mut window = direct_window(&scratch, json!({}));
    let line = r#"{"jsonrpc":"2.0","method":"notifications/message","params":{"level":"error","data":NUMBER}}"#;
    window.call(
        "act",
        json!({ "steps": [{ "print": { "line": line, "times": 3000 } }] }),
    );
    for number in 0..3000 {
        assert_eq!(
            window.hear("notifications/message")["params"]["data"],
            number
        );
    }
}

#[test]
fn a_direct_clients_own_capabilities_and_notifications_reach_its_server() {
    let scratch = Scratch::with_plain_server();
    let capabilities = json!({ "experimental": { "vendor/x": { "level": 2 } } });
    let mut window = direct_window(&scratch, capabilities.clone());
    window.call("whoami", json!({}));
    window.send(json!({ "method": "notifications/vendor/selected", "params": { "line": 4 } }));
    scratch.wait_for_journal("a", "notifications/vendor/selected", 1);
    let hello = &scratch.journal("a", "initialize")[0]["params"];
    assert_eq!(hello["capabilities"], capabilities);
    assert_eq!(hello["clientInfo"]["name"], "editor");
}

/// An entry that runs `script` in a shell, with the fixture's command line in `$0` and `$1`.
fn in_shell(scratch: &Scratch, script: &str) -> Value {
    let fixture = scratch.fixture("a", json!({}));
    json!({ "command": "sh", "args": ["-c", script, fixture["command"], fixture["args"][0]] })
}

#[cfg(target_os = "linux")]
#[test]
fn a_server_sees_its_input_end_and_a_helper_that_it_detached_lives_on() {
    let scratch = Scratch::new();
    let helper = "setsid sh -c 'echo $$ > helper; until [ -e done ] || [ ! -e helper ]; do sleep 0.1; done' <&- >&- 2>&- &";
    let script = format!(r#"{helper} "$0" "$1"; echo $? > status"#);
    scratch.serve(json!({ "a": in_shell(&scratch, &script) }));
    let mut window = scratch.window();
    let pid = pid_of(&mut window);
    window.shim.0.stdin.take();
    window.shim.0.wait().unwrap();
    scratch.run(&["stop"]).ok();

    assert!(!is_alive(&pid));
    assert_eq!(
        scratch.read("project/status"),
        "0\n",
        "no signal came first"
    );
    let helper = parsed(&scratch.read("project/helper"));
    assert!(is_alive(&helper));
    scratch.write("project/done", "");
    eventually("the helper has ended", || !is_alive(&helper));
}

#[test]
fn a_death_in_the_middle_of_a_reply_is_an_unknown_outcome() {
    let scratch = Scratch::new();
    let cut = r#"while read -r line; do case $line in *torn*) printf %.30s "$line"; kill 0;; esac; printf '%s\n' "$line"; done"#;
    scratch.serve(json!({ "a": in_shell(&scratch, &format!(r#""$0" "$1" | {cut}"#)) }));
    let refusal = scratch
        .window()
        .refusal("a::echo", json!({ "message": "torn" }));
    assert_has(&refusal, &["outcome is unknown"]);
    assert_lacks(&refusal, &["JSON"]);
}

#[test]
fn only_a_call_that_needed_no_approval_is_repeated_on_a_stateless_server() {
    for (confirm, is_repeated) in [(json!([]), true), (json!(["read"]), false)] {
        let scratch = Scratch::new();
        let crashing =
            json!({ "steps": [{ "exit": true }], "annotations": { "readOnlyHint": true } });
        let fixture = scratch.fixture(
            "a",
            json!({ "offers": { "tools": [with(tool("read", ""), crashing)] } }),
        );
        let entry = with(fixture, json!({ "stateless": true, "confirm": confirm }));
        scratch.configure(json!({ "restart": { "initialMs": 1 }, "mcpServers": { "a": entry } }));
        let mut window = scratch.attended_window(STATEFUL);
        window.answers["elicitation/create"] = json!({ "action": "accept" });
        assert_has(
            &window.refusal("a::read", json!({})),
            &["outcome is unknown"],
        );
        assert_eq!(scratch.journal("a", "tools/call").len() > 1, is_repeated);
    }
}

#[test]
fn one_call_starts_a_server_that_refuses_to_run_at_most_twice() {
    let scratch = Scratch::with_fixture(json!({ "diesWhile": "locked" }));
    scratch.window().whoami("a");
    scratch.write("project/locked", "");
    scratch.window().refusal("a::whoami", json!({}));
    scratch.run(&["stop"]).ok();
    let attempts = scratch.journal("a", "start").len() - 1;
    assert!((1..=2).contains(&attempts), "{attempts}");
}

#[test]
fn only_a_server_that_declares_a_channel_starts_with_its_window() {
    for (experimental, starts) in [(json!({}), 1), (json!({ "claude/channel": {} }), 2)] {
        let scratch = Scratch::with_fixture(json!({ "experimental": experimental }));
        let pid = parsed(&direct_window(&scratch, json!({})).call_text("whoami", json!({})))["pid"]
            .take();
        eventually("the first has ended", || !is_alive(&pid));
        let mut window = direct_window(&scratch, json!({}));
        window.tool_names();
        scratch.wait_for_journal("a", "start", starts);
        assert_eq!(
            scratch.report(&["ps"])["instances"]
                .as_array()
                .unwrap()
                .len(),
            starts - 1
        );
    }
}

#[test]
fn a_list_that_changed_between_two_daemons_is_announced() {
    let scratch = Scratch::with_plain_server();
    let mut window = direct_window(&scratch, json!({}));
    window.call("whoami", json!({}));
    assert!(window.tool_names().contains(&"echo".to_owned()));
    scratch.run(&["stop"]).ok();
    window.heard.clear();
    scratch
        .serve(json!({ "a": with(scratch.fixture("a", json!({})), json!({ "deny": ["echo"] })) }));
    window.request("ping", json!({}));
    window.hear("notifications/tools/list_changed");
    assert!(!window.tool_names().contains(&"echo".to_owned()));
}

#[test]
fn the_progress_of_a_shared_servers_task_reaches_only_its_own_window() {
    let scratch = Scratch::with_shared_server();
    let [mut owner, mut other] = [(); 2].map(|()| direct_window(&scratch, json!({})));
    let created = json!({ "task": { "taskId": "job", "status": "working" } });
    let call = json!({ "name": "act", "arguments": { "result": created }, "task": {}, "_meta": { "progressToken": "mine" } });
    assert_eq!(owner.request("tools/call", call)["task"]["taskId"], "job");

    // The task reports while only the other window has a call open.
    let token = &scratch.journal("a", "tools/call")[0]["params"]["_meta"]["progressToken"];
    let report = json!({ "method": "notifications/progress", "params": { "progressToken": token, "progress": 7 } });
    let arguments = json!({ "steps": [{ "notify": report }] });
    other.request(
        "tools/call",
        json!({ "name": "act", "arguments": arguments, "_meta": { "progressToken": "mine" } }),
    );
    assert_eq!(
        owner.hear("notifications/progress")["params"],
        json!({ "progressToken": "mine", "progress": 7 })
    );
    other.request("ping", json!({}));
    assert_lacks(&json!(other.heard).to_string(), &["progress"]);
    assert_eq!(scratch.journal("a", "start").len(), 1);
}
