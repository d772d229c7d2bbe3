//! One daemon for a config, however windows and daemons come and go.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

use crate::support::*;

fn socket(scratch: &Scratch) -> String {
    parsed(&scratch.run(&["status", "--json"]).out)["socket"]
        .as_str()
        .unwrap()
        .to_owned()
}

#[test]
fn twenty_windows_at_once_get_one_daemon_also_after_a_crash() {
    let scratch = Scratch::with_server(json!({}), json!({}));
    for round in 1..=2 {
        let pids: Vec<_> = std::thread::scope(|scope| {
            let opening: Vec<_> = (0..20)
                .map(|_| scope.spawn(|| scratch.window().whoami("a")["pid"].clone()))
                .collect();
            opening
                .into_iter()
                .map(|thread| thread.join().unwrap())
                .collect()
        });
        assert!(pids.iter().all(|pid| *pid == pids[0]));
        assert_eq!(scratch.journal("a", "start").len(), round);
        let daemon = scratch.report(&["status"])["pid"].clone();
        signal(&daemon, Signal::KILL);
        eventually("it has gone", || !is_alive(&daemon) && !is_alive(&pids[0]));
        // Only the stale socket stays.
        let files = std::fs::read_dir(scratch.path(".mcp-router/run"))
            .unwrap()
            .map(|file| file.unwrap().path());
        files
            .filter(|path| path.extension().unwrap() != "sock")
            .for_each(|path| std::fs::remove_file(path).unwrap());
    }
}

#[test]
fn a_session_outlives_its_daemon() {
    for revision in ["2025-11-25", STATELESS] {
        let scratch = Scratch::with_server(json!({}), json!({}));
        let mut window = scratch.attended_window(revision);
        window.answers["elicitation/create"] = json!({ "action": "accept" });
        let call = window.start_tool("a::act", json!({ "steps": [{ "sleep": 600_000 }] }));
        eventually("it has arrived", || {
            scratch.journal("a", "tools/call").len() == 1
        });
        signal(&scratch.report(&["status"])["pid"], Signal::KILL);
        let result = window.wait(call)["result"].clone();
        assert!(result["isError"] == true && text_of(&result).contains("outcome is unknown"));
        assert_eq!(
            scratch.run(&["status"]).code,
            1,
            "only a request starts the next one"
        );
        assert_has(
            &window.ok(
                "a::act",
                json!({ "steps": [{ "ask": { "it": elicitation() } }] }),
            ),
            &["accept"],
        );
        assert_eq!(scratch.journal("a", "tools/call").len(), 2);
    }
}

#[test]
fn stop_lets_a_call_finish_and_gives_up_on_one_that_does_not() {
    let scratch = Scratch::with_server(json!({}), json!({}));
    let mut window = scratch.window();
    let [brief, endless] = ["go", "never"].map(|file| {
        window.start_tool(
            "a::act",
            json!({ "steps": [{ "await": scratch.path(file) }] }),
        )
    });
    let mut call = scratch.command(&["call", "a::act", r#"{"steps": [{"sleep": 600000}]}"#]);
    let command = std::thread::spawn(move || Ran::of(&mut call, ""));
    eventually("they have arrived", || {
        scratch.journal("a", "tools/call").len() == 3
    });
    let (endpoint, mut stop) = (
        socket(&scratch),
        Owned(
            scratch
                .command(&["stop"])
                .stdout(std::process::Stdio::null())
                .spawn()
                .unwrap(),
        ),
    );
    eventually("it drains", || !Path::new(&endpoint).exists());
    scratch.write("go", "");
    assert_eq!(
        [brief, endless].map(|id| window.wait(id)["result"]["isError"] == true),
        [false, true]
    );
    assert!(stop.0.wait().unwrap().success());
    assert_has(&command.join().unwrap().err, &["outcome is unknown"]);
    assert_eq!(scratch.sql("SELECT count(*) AS n FROM calls")[0]["n"], 3);
}

/// Stands in for a daemon of another release, and says whether it was asked to stop.
fn other_release(scratch: &Scratch, version: &str) -> bool {
    scratch.folder(".mcp-router/run");
    let listener = UnixListener::bind(socket(scratch)).unwrap();
    let mut shim = Owned(
        scratch
            .command(&[])
            .stdin(std::process::Stdio::piped())
            .spawn()
            .unwrap(),
    );
    writeln!(
        shim.0.stdin.as_mut().unwrap(),
        r#"{{"jsonrpc":"2.0","method":"notifications/initialized"}}"#
    )
    .unwrap();
    for stream in listener.incoming() {
        let stream = stream.unwrap();
        for request in BufReader::new(&stream)
            .lines()
            .map(|line| parsed(&line.unwrap()))
        {
            if request["method"] != "router/hello" {
                drop((stream, listener));
                let is_stop = request["method"] == "router/stop";
                eventually("it has a successor", || {
                    !is_stop || scratch.run(&["status"]).code == 0
                });
                return is_stop;
            }
            writeln!(
                &stream,
                "{}",
                json!({ "id": request["id"], "result": { "version": version, "pid": 1 } })
            )
            .unwrap();
        }
    }
    unreachable!()
}

#[test]
fn a_newer_shim_replaces_an_older_daemon_and_never_the_reverse() {
    assert!(other_release(&Scratch::new(), "0.0.1"));
    assert!(!other_release(&Scratch::new(), "99.0.0"));
}

#[test]
fn the_socket_is_private_speaks_plain_mcp_and_comes_back_when_deleted() {
    let scratch = Scratch::with_server(json!({}), json!({}));
    scratch.run(&["servers"]).ok();
    let (endpoint, pid) = (socket(&scratch), scratch.report(&["status"])["pid"].clone());
    for path in [&scratch.path(".mcp-router"), Path::new(&endpoint)] {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0);
    }
    let mut stream = UnixStream::connect(&endpoint).unwrap();
    writeln!(
        stream,
        r#"{{"jsonrpc":"2.0","id":1,"method":"tools/list"}}"#
    )
    .unwrap();
    assert_has(
        &BufReader::new(stream).lines().next().unwrap().unwrap(),
        &["search_tools"],
    );
    assert_has(&scratch.run(&["daemon"]).err, &["already serves"]);

    std::fs::remove_file(&endpoint).unwrap();
    eventually("it is back", || Path::new(&endpoint).exists());
    std::fs::remove_dir_all(scratch.path(".mcp-router/run")).unwrap();
    eventually("with its lock gone, it leaves", || !is_alive(&pid));
}

#[test]
fn a_home_may_have_a_long_path_and_each_config_has_its_daemon() {
    let scratch = Scratch::new();
    let home = scratch.path(&"很长 path/".repeat(20));
    let run =
        |arguments: &[&str]| Ran::of(scratch.command(arguments).env("MCP_ROUTER_HOME", &home), "");
    let pids = ["one.json", "two.toml"].map(|name| {
        let config = scratch.write(
            name,
            if name == "one.json" {
                "{}"
            } else {
                "[mcpServers]"
            },
        );
        let config = config.to_str().unwrap();
        run(&["--config", config, "servers"]).ok();
        (
            parsed(&run(&["status", "--json", "--config", config]).ok())["pid"].clone(),
            config.to_owned(),
        )
    });
    pids.iter()
        .for_each(|(_, config)| drop(run(&["stop", "--config", config]).ok()));
    assert_ne!(pids[0].0, pids[1].0);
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
