//! One daemon for a config, however windows and daemons come and go.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use crate::support::*;

/// The path of the daemon's socket, whether or not it runs.
fn socket(scratch: &Scratch) -> PathBuf {
    let status = parsed(&scratch.run(&["status", "--json"]).out);
    status["socket"].as_str().unwrap().into()
}

fn scratch_with_running_daemon() -> Scratch {
    let scratch = Scratch::with_plain_server();
    scratch.run(&["servers"]).ok();
    scratch
}

#[test]
fn twenty_windows_at_once_get_one_daemon_also_after_a_crash() {
    let scratch = Scratch::with_shared_server();
    for round in 1..=2 {
        let pids: Vec<_> = std::thread::scope(|scope| {
            let threads: Vec<_> = (0..20)
                .map(|_| scope.spawn(|| scratch.window().whoami("a")["pid"].clone()))
                .collect();
            threads
                .into_iter()
                .map(|thread| thread.join().unwrap())
                .collect()
        });
        assert!(pids.iter().all(|pid| *pid == pids[0]), "{pids:?}");
        assert_eq!(scratch.journal("a", "start").len(), round);

        let daemon = scratch.daemon_pid();
        signal(&daemon, Signal::KILL);
        eventually("the daemon and its server have ended", || {
            !is_alive(&daemon) && !is_alive(&pids[0])
        });
        // Only the stale socket stays.
        for file in std::fs::read_dir(scratch.path(".mcp-router/run")).unwrap() {
            let path = file.unwrap().path();
            if path.extension().unwrap() != "sock" {
                std::fs::remove_file(path).unwrap();
            }
        }
    }
}

#[test]
fn a_session_outlives_its_daemon() {
    for revision in ERAS {
        let scratch = Scratch::with_plain_server();
        let mut window = scratch.attended_window(revision);
        window.answers["elicitation/create"] = json!({ "action": "accept" });
        let call = window.start_tool("a::act", json!({ "steps": [{ "sleep": 600_000 }] }));
        scratch.wait_for_journal("a", "tools/call", 1);

        signal(&scratch.daemon_pid(), Signal::KILL);
        let result = &window.wait(call)["result"];
        assert_eq!(result["isError"], true, "{revision}: {result}");
        assert_has(&text_of(result), &["outcome is unknown"]);
        assert_eq!(
            scratch.run(&["status"]).code,
            1,
            "only a request starts the next daemon"
        );
        assert_has(&window.ok("a::act", ask_user()), &["accept"]);
        assert_eq!(scratch.journal("a", "tools/call").len(), 2, "{revision}");
    }
}

#[test]
fn a_window_opens_though_the_daemon_dies_before_it_answers_the_handshake() {
    let scratch = scratch_with_running_daemon();
    let mut window = Window::spawn(scratch.command(&[]), STATEFUL, json!({}));
    let ping = window.start("ping", json!({}));
    window.wait(ping);
    let daemon = scratch.daemon_pid();
    signal(&daemon, Signal::STOP);
    let client = json!({ "name": "editor", "version": "1" });
    let params = json!({ "protocolVersion": STATEFUL, "capabilities": {}, "clientInfo": client });
    let handshake = window.start("initialize", params);
    window.send(json!({ "method": "notifications/initialized" }));
    let list = window.start("tools/list", json!({}));
    // This fits into no pipe, so once it is written the shim has passed on the lines before it.
    window.send(json!({ "method": "notifications/padding", "params": "x".repeat(1 << 20) }));

    signal(&daemon, Signal::KILL);
    assert_eq!(
        window.wait(handshake)["result"]["protocolVersion"],
        STATEFUL
    );
    assert!(window.heard.is_empty(), "{:?}", window.heard);
    assert_has(&window.wait(list).to_string(), &["search_tools"]);
    assert_ne!(window.whoami("a")["pid"], Value::Null);
}

#[test]
fn stop_gives_calls_a_limited_time_to_finish() {
    let scratch = Scratch::with_plain_server();
    let mut window = scratch.window();
    let wait_for = |file| json!({ "steps": [{ "await": scratch.path(file) }] });
    let brief = window.start_tool("a::act", wait_for("go"));
    let endless = window.start_tool("a::act", wait_for("never"));
    let mut call = scratch.command(&["call", "a::act", r#"{"steps": [{"sleep": 600000}]}"#]);
    let endless_command = std::thread::spawn(move || Ran::of(&mut call, ""));
    scratch.wait_for_journal("a", "tools/call", 3);

    let socket = socket(&scratch);
    let mut stop = Owned(
        scratch
            .command(&["stop"])
            .stdout(Stdio::null())
            .spawn()
            .unwrap(),
    );
    eventually("the daemon stops listening", || !socket.exists());
    scratch.write("go", "");
    assert_ne!(window.wait(brief)["result"]["isError"], true);
    assert_eq!(window.wait(endless)["result"]["isError"], true);
    assert!(stop.0.wait().unwrap().success());
    assert_has(
        &endless_command.join().unwrap().err,
        &["outcome is unknown"],
    );
    assert_eq!(scratch.sql("SELECT count(*) AS n FROM calls")[0]["n"], 3);
}

/// Stands in for a daemon of another version, starts a shim, and returns the method of the first
/// message other than `router/hello`. It then stops listening, as that daemon would on a stop.
fn first_method_sent_to_version(scratch: &Scratch, version: &str) -> (Owned, Value) {
    scratch.folder(".mcp-router/run");
    let listener = UnixListener::bind(socket(scratch)).unwrap();
    let mut shim = Owned(scratch.command(&[]).stdin(Stdio::piped()).spawn().unwrap());
    let notification = json!({ "jsonrpc": "2.0", "method": "notifications/initialized" });
    writeln!(shim.0.stdin.as_mut().unwrap(), "{notification}").unwrap();
    loop {
        let (stream, _) = listener.accept().unwrap();
        for line in BufReader::new(&stream).lines() {
            let request = parsed(&line.unwrap());
            if request["method"] != "router/hello" {
                return (shim, request["method"].clone());
            }
            let reply = json!({ "id": request["id"], "result": { "version": version, "pid": 1 } });
            writeln!(&stream, "{reply}").unwrap();
        }
    }
}

#[test]
fn a_shim_replaces_an_older_daemon() {
    let scratch = Scratch::new();
    let (_shim, method) = first_method_sent_to_version(&scratch, "0.0.1");
    assert_eq!(method, "router/stop");
    eventually("a new daemon runs", || scratch.run(&["status"]).code == 0);
}

#[test]
fn a_shim_leaves_a_newer_daemon_running() {
    let scratch = Scratch::new();
    let (_shim, method) = first_method_sent_to_version(&scratch, "99.0.0");
    assert_ne!(method, "router/stop");
}

#[test]
fn only_the_user_can_reach_the_socket() {
    let scratch = scratch_with_running_daemon();
    for path in [scratch.path(".mcp-router"), socket(&scratch)] {
        let mode = path.metadata().unwrap().permissions().mode();
        assert_eq!(mode & 0o077, 0, "{path:?} has mode {mode:o}");
    }
}

#[test]
fn the_socket_speaks_plain_mcp() {
    let scratch = scratch_with_running_daemon();
    let mut stream = UnixStream::connect(socket(&scratch)).unwrap();
    let request = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/list" });
    writeln!(stream, "{request}").unwrap();
    let reply = BufReader::new(stream).lines().next().unwrap().unwrap();
    assert_has(&reply, &["search_tools"]);
}

#[test]
fn a_second_daemon_for_the_same_config_is_refused() {
    let scratch = scratch_with_running_daemon();
    assert_has(&scratch.run(&["daemon"]).err, &["already serves"]);
}

#[test]
fn a_deleted_socket_comes_back() {
    let scratch = scratch_with_running_daemon();
    let socket = socket(&scratch);
    std::fs::remove_file(&socket).unwrap();
    eventually("the socket is back", || socket.exists());
}

#[test]
fn a_daemon_exits_when_its_lock_is_deleted() {
    let scratch = scratch_with_running_daemon();
    let pid = scratch.daemon_pid();
    std::fs::remove_dir_all(scratch.path(".mcp-router/run")).unwrap();
    eventually("the daemon has exited", || !is_alive(&pid));
}

#[test]
fn each_config_has_its_own_daemon_even_in_a_home_with_a_long_path() {
    let scratch = Scratch::new();
    let home = scratch.path(&"很长 path/".repeat(20));
    let run = |config: &Path, arguments: &[&str]| {
        let mut command = scratch.command(arguments);
        command.arg("--config").arg(config);
        Ran::of(command.env("MCP_ROUTER_HOME", &home), "")
    };
    let configs = [
        scratch.write("one.json", "{}"),
        scratch.write("two.toml", "[mcpServers]"),
    ];
    let mut pids = Vec::new();
    for config in &configs {
        run(config, &["servers"]).ok();
        let status = parsed(&run(config, &["status", "--json"]).ok());
        pids.push(status["pid"].clone());
    }
    for config in &configs {
        run(config, &["stop"]).ok();
    }
    assert_ne!(pids[0], pids[1]);
}

#[test]
fn a_daemon_that_cannot_start_tells_the_editor_why() {
    let scratch = Scratch::new();
    scratch.write(".mcp-router/logs", "a file in the way");
    let ran = Ran::of(
        &mut scratch.command(&[]),
        "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"ping\"}\n",
    );
    assert_has(
        parsed(&ran.out)["error"]["message"].as_str().unwrap(),
        &["did not start", ".mcp-router/logs"],
    );
}
