//! A frozen server or daemon is noticed and replaced, and nothing that was cancelled runs later.

#![cfg(unix)]

use crate::support::*;

#[test]
fn a_frozen_server_is_replaced_while_calls_overlap() {
    let timeouts = json!({ "timeouts": { "callMs": 1500, "connectMs": 4000 } });
    let scratch = Scratch::with_server(timeouts, json!({}));
    let mut window = scratch.window();
    let frozen = window.whoami("a")["pid"].clone();
    signal(&frozen, Signal::STOP);
    // One call is always open.
    eventually("the server is started again", || {
        window.start_tool("a::echo", json!({ "message": "x" }));
        std::thread::sleep(std::time::Duration::from_millis(300));
        scratch.journal("a", "start").len() > 1
    });
    eventually("the frozen process is gone", || !is_alive(&frozen));
}

#[test]
fn a_server_that_is_busy_with_a_wanted_call_is_not_replaced() {
    let scratch = Scratch::with_server(
        json!({ "timeouts": { "connectMs": 4000 } }),
        json!({ "tools": { "echo": { "callMs": 200 } } }),
    );
    let mut window = scratch.window();
    let done = scratch.path("done");
    let steps = json!({ "steps": [{ "freeze": true }, { "await": done }] });
    let long_call = window.start_tool("a::act", steps);
    scratch.wait_for_journal("a", "tools/call", 1);
    for _ in 0..30 {
        let refusal = window.refusal("a::echo", json!({ "message": "x" }));
        assert_has(&refusal, &["timed out"]);
    }
    scratch.write("done", "");
    assert_ne!(window.wait(long_call)["result"]["isError"], true);
    assert_eq!(scratch.journal("a", "start").len(), 1);
}

#[test]
fn a_call_that_is_cancelled_before_it_leaves_never_leaves() {
    let scratch = Scratch::with_plain_server();
    let mut window = scratch.window();
    let server = window.whoami("a")["pid"].clone();
    signal(&server, Signal::STOP);
    // Larger than a pipe, so that at most the first can begin to leave.
    let large = json!({ "message": "x".repeat(300_000) });
    let calls = Vec::from_iter((0..10).map(|_| window.start_tool("a::echo", large.clone())));
    eventually("all have been queued", || {
        let log = scratch.run(&["logs", "--lines", "1000"]).ok();
        log.lines()
            .filter(|line| line.contains("downstream_id"))
            .count()
            == 11
    });
    calls.into_iter().for_each(|call| window.cancel(call));
    eventually("all have been cancelled", || {
        scratch.sql("SELECT count(*) AS n FROM calls")[0]["n"] == 11
    });
    signal(&server, Signal::CONT);
    window.whoami("a");
    let received = scratch.journal("a", "tools/call");
    let echoes = received
        .iter()
        .filter(|call| call["params"]["name"] == "echo");
    assert_eq!(echoes.count(), 1);
}

#[test]
fn commands_report_a_frozen_daemon_and_stop_ends_it() {
    let scratch = Scratch::with_plain_server();
    let mut window = scratch.window();
    let server = window.whoami("a")["pid"].clone();
    let daemon = scratch.daemon_pid();
    signal(&daemon, Signal::STOP);

    let status = scratch.run(&["status"]);
    let doctor = scratch.run(&["doctor"]);
    let stop = scratch.run(&["stop"]).ok();
    assert_eq!((status.code, doctor.code), (1, 1));
    assert_has(&status.err, &["does not answer", "mcp-router stop"]);
    assert_has(&doctor.out, &["does not answer"]);
    assert_has(&stop, &["Killed", &daemon.to_string()]);
    assert_eq!(window.whoami("a")["pid"], server);
}
