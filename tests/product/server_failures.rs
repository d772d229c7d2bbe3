//! Servers that hang, crash or cannot start.

use std::time::Duration;

use crate::support::*;

/// Writes a config that restarts servers quickly, and opens the circuit after three failures.
fn serve_with_quick_restarts(scratch: &Scratch, servers: Value) {
    scratch.configure(json!({
        "restart": { "initialMs": 10, "maxMs": 40, "breakAfter": 3 },
        "mcpServers": servers,
    }));
}

#[test]
fn noise_on_stdout_or_stderr_disturbs_no_call() {
    let scratch = Scratch::with_fixture(json!({ "noisy": true }));
    assert_eq!(
        scratch
            .window()
            .ok("a::echo", json!({ "message": "heard" })),
        "heard"
    );
}

/// A home with one `good` server, and five that each fail to start in another way.
fn servers_that_cannot_start() -> Scratch {
    let scratch = Scratch::new();
    let hanging = scratch.fixture("hung", json!({ "startDelayMs": 600_000 }));
    let servers = json!({
        "hung": with(hanging.clone(), json!({ "timeouts": { "connectMs": 600_000 } })),
        "late": with(hanging, json!({ "timeouts": { "connectMs": 100 } })),
        "dead": scratch.fixture("dead", json!({ "diesWhile": scratch.root })),
        "lost": { "command": "no-such-program" },
        "unset": { "command": "sh", "env": { "A": "${NOT_SET_ANYWHERE}" } },
        "good": scratch.fixture("good", json!({})),
    });
    serve_with_quick_restarts(&scratch, servers);
    scratch
}

#[test]
fn a_server_that_cannot_start_holds_up_no_other() {
    let scratch = servers_that_cannot_start();
    let mut window = scratch.window();
    window.until("good | stdio | ready");
    assert_has(
        &window.search_text(json!({ "query": "repeat" })),
        &["[good::echo]", "Still starting, so not searched: hung"],
    );
}

#[test]
fn a_failed_start_is_reported_with_its_cause() {
    let scratch = servers_that_cannot_start();
    let mut window = scratch.window();
    window.until("late | stdio | failed");
    window.until("lost | stdio | failed");
    assert_has(
        &window.until("dead | stdio | failed"),
        &[
            "within 100 ms (connectMs)",
            "exit status: 3); stderr: fatal: cannot start",
            "`no-such-program` was not found; PATH was",
            "NOT_SET_ANYWHERE",
        ],
    );
    assert_has(
        &window.refusal("dead::echo", json!({})),
        &["`dead` is unavailable", "fatal: cannot start"],
    );
}

#[test]
fn a_call_that_may_have_run_is_not_repeated_on_a_server_that_can_keep_state() {
    let scratch = Scratch::new();
    let crashing = |name| with(tool(name, ""), json!({ "steps": [{ "exit": true }] }));
    let idempotent = json!({ "annotations": { "idempotentHint": true } });
    let tools = [
        crashing("write"),
        with(crashing("read"), idempotent),
        tool("fine", ""),
    ];
    scratch.configure(json!({
        "restart": { "initialMs": 10 },
        "mcpServers": { "a": scratch.fixture("a", json!({ "offers": { "tools": tools } })) },
    }));
    let mut window = scratch.window();
    assert_has(
        &window.refusal("a::write", json!({})),
        &["exit status: 7", "outcome is unknown"],
    );
    assert_eq!(scratch.journal("a", "tools/call").len(), 1);

    window.ok("a::fine", json!({}));
    window.refusal("a::read", json!({}));
    assert_eq!(scratch.journal("a", "tools/call").len(), 3, "each ran once");
}

#[test]
fn errors_from_a_tool_do_not_open_the_circuit() {
    let scratch = Scratch::new();
    serve_with_quick_restarts(&scratch, json!({ "a": scratch.fixture("a", json!({})) }));
    let mut window = scratch.window();
    let tool_error = json!({ "result": { "content": [], "isError": true } });
    let protocol_error = json!({ "steps": [{ "error": { "code": 1, "message": "" } }] });
    for _ in 0..6 {
        window.refusal("a::act", tool_error.clone());
        window.refusal("a::act", protocol_error.clone());
    }
    assert_eq!(scratch.journal("a", "start").len(), 1);
    window.whoami("a");
}

#[test]
fn failed_restarts_open_the_circuit_until_a_trial_succeeds() {
    let scratch = Scratch::new();
    let entry = scratch.fixture("a", json!({ "diesWhile": scratch.path("broken") }));
    serve_with_quick_restarts(&scratch, json!({ "a": entry }));
    let mut window = scratch.window();
    let pid = window.whoami("a")["pid"].clone();
    scratch.write("broken", "");
    signal(&pid, Signal::KILL);
    eventually("it has ended", || !is_alive(&pid));
    eventually("the circuit opens", || {
        window.refusal("a::whoami", json!({}));
        window.servers().contains("a | stdio | failed")
    });
    assert_has(&window.refusal("a::whoami", json!({})), &["Next try in"]);

    std::fs::remove_file(scratch.path("broken")).unwrap();
    eventually("a trial succeeds", || {
        window.execute("a::whoami", json!({}))["isError"] != true
    });
    assert_has(
        &scratch.sql("SELECT event FROM server_events").to_string(),
        &["crashed", "start_failed", "circuit_open"],
    );
}

#[test]
fn a_call_is_cancelled_at_its_most_specific_timeout() {
    let scratch = Scratch::new();
    let slow = |name| with(tool(name, ""), json!({ "steps": [{ "sleep": 600_000 }] }));
    let options = json!({ "offers": { "tools": [slow("x"), slow("y")] } });
    let own_limits = json!({ "timeouts": { "callMs": 200 }, "tools": { "y": { "callMs": 100 } } });
    scratch.configure(json!({
        "timeouts": { "callMs": 300 },
        "mcpServers": {
            "a": scratch.fixture("a", options.clone()),
            "b": with(scratch.fixture("b", options), own_limits),
        },
    }));
    let mut window = scratch.window();
    for (id, limit) in [("a::x", "300 ms"), ("b::x", "200 ms"), ("b::y", "100 ms")] {
        assert_has(&window.refusal(id, json!({})), &["timed out", limit]);
    }
    scratch.wait_for_journal("b", "notifications/cancelled", 2);
}

#[test]
fn a_shared_server_that_stopped_answering_while_the_machine_slept_is_replaced() {
    let scratch = Scratch::with_server(
        json!({ "timeouts": { "connectMs": 3000 } }),
        json!({ "scope": "shared" }),
    );
    let mut window = scratch.window();
    let server = window.whoami("a")["pid"].clone();
    let daemon = scratch.daemon_pid();
    window.ok("a::act", json!({ "steps": [{ "freeze": true }] }));
    signal(&daemon, Signal::STOP);
    std::thread::sleep(Duration::from_secs(6));
    signal(&daemon, Signal::CONT);
    eventually("the frozen server has ended", || !is_alive(&server));
    window.is_told_of_loss("a");
    assert_ne!(window.whoami("a")["pid"], server);
    assert_eq!(
        scratch.sql("SELECT detail FROM server_events WHERE event = 'crashed'"),
        json!([{ "detail": "it stopped answering" }])
    );
}
