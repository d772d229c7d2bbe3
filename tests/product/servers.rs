//! Servers that misbehave.

use crate::support::*;

fn quick_restarts(servers: Value) -> Value {
    json!({ "restart": { "initialMs": 10, "maxMs": 40, "breakAfter": 3 }, "mcpServers": servers })
}

#[test]
fn noise_pages_and_malformed_tools_cost_no_good_tool() {
    let scratch = Scratch::new();
    let malformed = json!([tool("one", ""), { "name": "bad", "inputSchema": "none" }, 7, { "name": "bare", "description": null }]);
    scratch.serve(json!({
        "noisy": scratch.fixture("noisy", json!({ "noisy": true })),
        "paged": scratch.fixture("paged", json!({ "pageSize": 1 })),
        "stuck": scratch.fixture("stuck", json!({ "cursor": "stuck" })),
        "endless": scratch.fixture("endless", json!({ "cursor": "endless" })),
        "odd": scratch.fixture("odd", json!({ "offers": { "tools": malformed } })),
    }));
    let mut window = scratch.window().settled();
    let expected = [
        "paged | stdio | ready | 4 tools",
        "4 tools | tools/list was cut short: its cursor repeats",
        "4 tools | tools/list was cut short: the limit is 2000 pages",
    ];
    assert_has(&window.servers(), &expected);
    assert_has(
        &window.servers(),
        &["odd | stdio | ready | 2 tools | skipped `bad`"],
    );
    assert_eq!(
        window.ok("noisy::echo", json!({ "message": "heard" })),
        "heard"
    );
}

#[test]
fn a_list_past_the_limit_is_cut_and_says_so() {
    let scratch = Scratch::new();
    let tools: Value = (0..20_001)
        .map(|number| json!({ "name": format!("t{number}") }))
        .collect();
    scratch.serve(json!({ "a": scratch.fixture("a", json!({ "offersFile": scratch.write("offers.json", json!({ "tools": tools })) })) }));
    assert_has(
        &scratch.window().settled().servers(),
        &["20000 tools", "the limit is 20000 items"],
    );
}

#[test]
fn a_changed_list_is_searched_and_validated_against() {
    let scratch = Scratch::new();
    let offers = |choice| {
        let pick = json!({ "name": "pick", "inputSchema": { "properties": { "it": { "enum": [choice] } } } });
        scratch.write(
            "offers.json",
            json!({ "tools": [pick, with(tool("grow", ""), json!({ "steps": [{ "grow": "tools" }] }))] }),
        )
    };
    scratch.serve(json!({ "a": scratch.fixture("a", json!({ "offersFile": offers("old") })) }));
    let mut window = scratch.window();
    window.refusal("a::pick", json!({ "it": "new" }));
    offers("new");
    window.ok("a::grow", json!({}));
    eventually("it is found", || {
        window.search("added later") == ["a::grown_0"]
    });
    window.ok("a::pick", json!({ "it": "new" }));
}

#[test]
fn a_server_that_hangs_or_dies_at_start_holds_up_no_other() {
    let scratch = Scratch::new();
    let hanging = scratch.fixture("hung", json!({ "startDelayMs": 600_000 }));
    scratch.configure(quick_restarts(json!({
        "hung": with(hanging.clone(), json!({ "timeouts": { "connectMs": 600_000 } })),
        "late": with(hanging, json!({ "timeouts": { "connectMs": 100 } })),
        "dead": scratch.fixture("dead", json!({ "diesWhile": scratch.root })),
        "lost": { "command": "no-such-program" },
        "unset": { "command": "sh", "env": { "A": "${NOT_SET_ANYWHERE}" } },
        "good": scratch.fixture("good", json!({})),
    })));
    let mut window = scratch.window();
    window.until("good | stdio | ready");
    assert_has(
        &window.search_text(json!({ "query": "repeat" })),
        &["[good::echo]", "Still starting, so not searched: hung"],
    );
    window.until("late | stdio | failed");
    let listing = window.until("dead | stdio | failed");
    assert_has(
        &listing,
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
fn a_call_that_may_have_run_is_repeated_only_if_that_is_harmless() {
    let scratch = Scratch::new();
    let crash = |name| with(tool(name, ""), json!({ "steps": [{ "exit": true }] }));
    let tools = json!([
        crash("write"),
        with(
            crash("read"),
            json!({ "annotations": { "idempotentHint": true } })
        ),
        tool("fine", "")
    ]);
    scratch.configure(json!({ "restart": { "initialMs": 10 }, "mcpServers": { "a": scratch.fixture("a", json!({ "offers": { "tools": tools } })) } }));
    let mut window = scratch.window();
    assert_has(
        &window.refusal("a::write", json!({})),
        &["exit status: 7", "outcome is unknown"],
    );
    assert_eq!(scratch.journal("a", "tools/call").len(), 1);
    window.ok("a::fine", json!({}));
    window.refusal("a::read", json!({}));
    assert_eq!(scratch.journal("a", "tools/call").len(), 2 + 3);
}

#[test]
fn the_circuit_counts_transport_failures_only_and_closes_on_a_good_trial() {
    let scratch = Scratch::new();
    scratch.configure(quick_restarts(
        json!({ "a": scratch.fixture("a", json!({ "diesWhile": scratch.path("broken") })) }),
    ));
    let mut window = scratch.window();
    for _ in 0..6 {
        window.refusal(
            "a::act",
            json!({ "result": { "content": [], "isError": true } }),
        );
        window.refusal(
            "a::act",
            json!({ "steps": [{ "error": { "code": 1, "message": "" } }] }),
        );
    }
    assert_eq!(scratch.journal("a", "start").len(), 1);

    scratch.write("broken", "");
    signal(&window.whoami("a")["pid"], Signal::KILL);
    window.until("a | stdio | failed");
    assert_has(&window.refusal("a::whoami", json!({})), &["Next try in"]);
    std::fs::remove_file(scratch.path("broken")).unwrap();
    eventually("a trial succeeds", || {
        window.execute("a::whoami", json!({}))["isError"] != true
    });

    let before = window.whoami("a")["pid"].clone();
    scratch.run(&["restart", "a"]).ok();
    assert_ne!(window.whoami("a")["pid"], before);
    assert_has(
        &scratch.sql("SELECT event FROM server_events").to_string(),
        &["crashed", "start_failed", "circuit_open"],
    );
}

#[test]
fn the_probe_falls_back_is_remembered_and_can_be_pinned() {
    let scratch = Scratch::new();
    let kinds = ["refuse", "complain", "ignore", "exit"];
    let mut servers: Value = kinds
        .iter()
        .map(|kind| {
            (
                kind.to_string(),
                scratch.fixture(kind, json!({ "probe": kind })),
            )
        })
        .collect();
    servers["pinned"] = with(
        scratch.fixture("pinned", json!({ "probe": "exit" })),
        json!({ "protocol": "2025-11-25" }),
    );
    scratch.serve(servers);
    for _ in 0..2 {
        let mut window = scratch.window().settled();
        for kind in kinds {
            assert_eq!(window.whoami(kind)["label"], kind);
            assert_eq!(scratch.journal(kind, "server/discover").len(), 1, "{kind}");
        }
        scratch.run(&["stop"]).ok();
    }
    assert_eq!(
        (
            scratch.journal("pinned", "server/discover").len(),
            scratch.journal("pinned", "initialize").len()
        ),
        (0, 1)
    );
}

#[test]
fn the_nearest_timeout_applies_and_cancels_the_request() {
    let scratch = Scratch::new();
    let slow = |name| with(tool(name, ""), json!({ "steps": [{ "sleep": 600_000 }] }));
    let entry = |label| {
        scratch.fixture(
            label,
            json!({ "offers": { "tools": [slow("x"), slow("y")] } }),
        )
    };
    let own = json!({ "timeouts": { "callMs": 200 }, "tools": { "y": { "callMs": 100 } } });
    scratch.configure(
        json!({ "timeouts": { "callMs": 300 }, "mcpServers": { "a": entry("a"), "b": with(entry("b"), own) } }),
    );
    let mut window = scratch.window();
    for (id, limit) in [("a::x", "300 ms"), ("b::x", "200 ms"), ("b::y", "100 ms")] {
        assert_has(&window.refusal(id, json!({})), &["timed out", limit]);
    }
    eventually("they are cancelled", || {
        scratch.journal("b", "notifications/cancelled").len() == 2
    });
}

#[test]
fn starts_take_turns_and_the_clock_starts_at_the_spawn() {
    let scratch = Scratch::new();
    // The last of five turns begins after the deadline would have passed in the queue.
    let entry = with(
        scratch.fixture("slow", json!({ "startDelayMs": 1500 })),
        json!({ "timeouts": { "connectMs": 5900 } }),
    );
    scratch.serve(
        (0..40)
            .map(|number| (format!("s{number}"), entry.clone()))
            .collect(),
    );
    assert_has(&scratch.window().settled().servers(), &["160 tools"]);
    let events: Vec<_> = scratch
        .read("slow.journal")
        .lines()
        .map(|line| parsed(line)["event"].clone())
        .collect();
    assert!(events.iter().take_while(|event| *event == "start").count() <= 8);
    assert_eq!(
        scratch.sql("SELECT * FROM server_events WHERE event = 'start_failed'"),
        json!([])
    );
}

#[test]
fn a_listed_server_starts_only_when_called_eager_or_stale() {
    let scratch = Scratch::new();
    let eager = with(
        scratch.fixture("eager", json!({})),
        json!({ "start": "eager" }),
    );
    scratch.configure(json!({ "timeouts": { "idleMs": 100 }, "mcpServers": { "lazy": scratch.fixture("lazy", json!({})), "eager": eager } }));
    scratch.window().until("lazy | stdio | idle");
    scratch.run(&["stop"]).ok();

    let mut window = scratch.window();
    window.until("eager | stdio | ready");
    assert!(window.search("repeat").contains(&"lazy::echo".into()));
    assert_eq!(scratch.journal("lazy", "start").len(), 1);
    let pid = window.whoami("lazy")["pid"].clone();
    std::thread::sleep(std::time::Duration::from_millis(400));
    assert_eq!(
        window.whoami("lazy")["pid"],
        pid,
        "it may hold this window's state"
    );
    drop(window);
    eventually("it rests", || !is_alive(&pid));
    scratch.run(&["stop"]).ok();

    let two_days_ago = std::time::SystemTime::now() - std::time::Duration::from_secs(48 * 3600);
    for file in std::fs::read_dir(scratch.path(".mcp-router/cache/tools")).unwrap() {
        std::fs::File::open(file.unwrap().path())
            .unwrap()
            .set_modified(two_days_ago)
            .unwrap();
    }
    let _window = scratch.window();
    eventually("it is listed again", || {
        scratch.journal("lazy", "tools/list").len() == 3
    });
}

#[test]
fn a_server_that_stopped_answering_during_a_sleep_is_replaced() {
    let scratch = Scratch::with_server(json!({ "timeouts": { "connectMs": 3000 } }), json!({}));
    let mut window = scratch.window();
    let (server, daemon) = (
        window.whoami("a")["pid"].clone(),
        scratch.report(&["status"])["pid"].clone(),
    );
    window.ok("a::act", json!({ "steps": [{ "freeze": true }] }));
    signal(&daemon, Signal::STOP);
    std::thread::sleep(std::time::Duration::from_secs(6));
    signal(&daemon, Signal::CONT);
    eventually("it is ended", || !is_alive(&server));
    assert_ne!(window.whoami("a")["pid"], server);
    assert_eq!(
        scratch.sql("SELECT detail FROM server_events WHERE event = 'crashed'"),
        json!([{ "detail": "it stopped answering" }])
    );
}

#[test]
fn an_expired_session_gets_one_new_handshake_and_each_call_runs_once() {
    for status in [404, 400] {
        let scratch = Scratch::new();
        let (_server, origin) = scratch.remote("a", json!({ "expiredStatus": status }));
        scratch.serve(json!({ "a": { "url": format!("{origin}/mcp") } }));
        let mut window = scratch.window();
        window.ok("a::act", json!({ "steps": [{ "forget": true }] }));
        let calls: Vec<_> = (0..10)
            .map(|_| window.start_tool("a::echo", json!({ "message": "again" })))
            .collect();
        calls
            .into_iter()
            .for_each(|id| assert_eq!(text_of(&window.wait(id)["result"]), "again"));
        assert_eq!(
            (
                scratch.journal("a", "initialize").len(),
                scratch.journal("a", "tools/call").len()
            ),
            (2, 11)
        );
    }
}

#[test]
fn a_call_that_ran_is_not_sent_again_whatever_status_answers_it() {
    let scratch = Scratch::new();
    let (_server, origin) = scratch.remote("a", json!({}));
    scratch
        .configure(json!({ "restart": { "initialMs": 1 }, "mcpServers": { "a": { "url": format!("{origin}/mcp") } } }));
    let mut window = scratch.window();
    let cases = [
        (400, "checkout"),
        (404, "checkout"),
        (303, "redirect"),
        (307, "redirect"),
        (500, "checkout"),
    ];
    for (calls, (status, cause)) in (1..).zip(cases) {
        assert_has(
            &window.refusal("a::act", json!({ "httpStatus": status })),
            &[cause],
        );
        assert_eq!(scratch.journal("a", "tools/call").len(), calls, "{status}");
    }
}

#[test]
fn sse_is_found_by_fallback_and_a_new_stream_shakes_hands_again() {
    let scratch = Scratch::new();
    let (_server, origin) = scratch.remote("a", json!({ "revision": "2024-11-05" }));
    scratch.serve(json!({ "a": { "url": format!("{origin}/sse") } }));
    let mut window = scratch.window();
    window.until("a | sse | ready");
    window.refusal(
        "a::act",
        json!({ "steps": [{ "forget": true }, { "sleep": 600_000 }] }),
    );
    assert_eq!(window.ok("a::echo", json!({ "message": "back" })), "back");
    assert_eq!(scratch.journal("a", "initialize").len(), 2);
}

#[test]
fn no_process_outlives_a_removal_a_stop_or_a_killed_daemon() {
    for ending in ["removal", "stop", "kill"] {
        let scratch = Scratch::new();
        scratch.serve(json!({ "a": scratch.fixture("a", json!({ "stubborn": true })) }));
        let mut window = scratch.window();
        let pids = [
            window.whoami("a")["pid"].clone(),
            scratch.journal("a", "child")[0]["pid"].clone(),
        ];
        assert!(pids.iter().all(is_alive));
        match ending {
            "removal" => scratch.serve(json!({})),
            "stop" => drop(scratch.run(&["stop"]).ok()),
            _ => signal(&scratch.report(&["status"])["pid"], Signal::KILL),
        }
        eventually(ending, || !pids.iter().any(is_alive));
    }
}
