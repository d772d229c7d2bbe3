//! When and how servers are started and stopped.

use std::time::{Duration, SystemTime};

use crate::support::*;

#[test]
fn a_server_that_fails_the_discover_probe_is_probed_only_once() {
    let scratch = Scratch::new();
    let reactions = ["refuse", "complain", "ignore", "exit"];
    let mut servers = json!({});
    for reaction in reactions {
        servers[reaction] = scratch.fixture(reaction, json!({ "probe": reaction }));
    }
    scratch.serve(servers);
    for _ in 0..2 {
        let mut window = scratch.window().settled();
        for reaction in reactions {
            assert_eq!(window.whoami(reaction)["label"], reaction);
            assert_eq!(
                scratch.journal(reaction, "server/discover").len(),
                1,
                "{reaction}"
            );
        }
        scratch.run(&["stop"]).ok();
    }
}

#[test]
fn a_server_with_a_pinned_protocol_is_not_probed() {
    let scratch = Scratch::new();
    let entry = scratch.fixture("a", json!({ "probe": "exit" }));
    scratch.serve(json!({ "a": with(entry, json!({ "protocol": STATEFUL })) }));
    for _ in 0..2 {
        let _window = scratch.window().settled();
        scratch.run(&["stop"]).ok();
    }
    assert_eq!(scratch.journal("a", "server/discover").len(), 0);
    assert_eq!(scratch.journal("a", "initialize").len(), 1);
}

#[test]
fn starts_queue_without_using_up_their_timeout() {
    let scratch = Scratch::new();
    // Eight start at a time, so the last eight leave the queue after more than `connectMs`.
    let entry = with(
        scratch.fixture("slow", json!({ "startDelayMs": 1500 })),
        json!({ "timeouts": { "connectMs": 5900 } }),
    );
    let servers = (0..40)
        .map(|number| (format!("s{number}"), entry.clone()))
        .collect();
    scratch.serve(servers);
    assert_has(&scratch.window().settled().servers(), &["160 tools"]);
    let started_at_once = scratch
        .read("slow.journal")
        .lines()
        .take_while(|line| parsed(line)["event"] == "start")
        .count();
    assert!(started_at_once <= 8, "{started_at_once} started at once");
    assert_eq!(
        scratch.sql("SELECT * FROM server_events WHERE event = 'start_failed'"),
        json!([])
    );
}

/// A home with a `lazy` and an `eager` server, whose daemon cached the tools and then stopped.
fn cached_servers() -> Scratch {
    let scratch = Scratch::new();
    scratch.configure(json!({
        "timeouts": { "idleMs": 100 },
        "mcpServers": {
            "lazy": scratch.fixture("lazy", json!({})),
            "eager": with(scratch.fixture("eager", json!({})), json!({ "start": "eager" })),
        },
    }));
    scratch.window().until("lazy | stdio | idle");
    scratch.run(&["stop"]).ok();
    scratch
}

#[test]
fn a_server_with_cached_tools_starts_uncalled_only_if_it_is_eager() {
    let scratch = cached_servers();
    let mut window = scratch.window();
    window.until("eager | stdio | ready");
    let found = window.search("repeat");
    assert!(found.contains(&"lazy::echo".into()), "{found:?}");
    assert_eq!(scratch.journal("lazy", "start").len(), 1);
}

#[test]
fn an_idle_server_stops_only_after_the_window_that_used_it_closes() {
    let scratch = cached_servers();
    let mut window = scratch.window();
    let pid = window.whoami("lazy")["pid"].clone();
    std::thread::sleep(Duration::from_millis(400));
    assert_eq!(
        window.whoami("lazy")["pid"],
        pid,
        "it may hold this window's state"
    );
    drop(window);
    eventually("the server has stopped", || !is_alive(&pid));
    assert_eq!(
        scratch.journal("lazy", "tools/list").len(),
        2,
        "once for each start"
    );
}

#[test]
fn a_server_whose_cached_tools_are_stale_is_listed_again() {
    let scratch = cached_servers();
    assert_eq!(scratch.journal("lazy", "tools/list").len(), 1);
    let two_days_ago = SystemTime::now() - Duration::from_secs(48 * 3600);
    for entry in std::fs::read_dir(scratch.path(".mcp-router/cache/tools")).unwrap() {
        let file = std::fs::File::open(entry.unwrap().path()).unwrap();
        file.set_modified(two_days_ago).unwrap();
    }
    let _window = scratch.window();
    scratch.wait_for_journal("lazy", "tools/list", 2);
}

#[test]
fn restart_replaces_a_servers_process() {
    let scratch = Scratch::with_plain_server();
    let mut window = scratch.window();
    let before = window.whoami("a")["pid"].clone();
    scratch.run(&["restart", "a"]).ok();
    window.is_told_of_loss("a");
    assert_ne!(window.whoami("a")["pid"], before);
}

/// Asserts that `action` ends a server that outlives its stdin, and its child that ignores SIGTERM.
#[track_caller]
fn assert_ends_stubborn_processes(scope: &str, action: impl FnOnce(&Scratch, &mut Window)) {
    let scratch = Scratch::new();
    let fixture = scratch.fixture("a", json!({ "stubborn": true }));
    scratch.serve(json!({ "a": with(fixture, json!({ "scope": scope })) }));
    let mut window = scratch.window();
    let server = window.whoami("a")["pid"].clone();
    let child = scratch.journal("a", "child")[0]["pid"].clone();
    assert!(is_alive(&server));
    assert!(is_alive(&child));
    action(&scratch, &mut window);
    eventually("the server has ended", || !is_alive(&server));
    eventually("the server's child has ended", || !is_alive(&child));
}

#[test]
fn no_process_outlives_the_removal_of_its_server() {
    assert_ends_stubborn_processes("shared", |scratch, _| scratch.serve(json!({})));
}

#[test]
fn no_shared_process_outlives_a_stopped_daemon() {
    assert_ends_stubborn_processes("shared", |scratch, _| {
        scratch.run(&["stop"]).ok();
    });
}

#[test]
fn no_shared_process_outlives_a_killed_daemon() {
    assert_ends_stubborn_processes("shared", |scratch, _| {
        signal(&scratch.daemon_pid(), Signal::KILL)
    });
}

#[test]
fn no_process_outlives_its_window() {
    assert_ends_stubborn_processes("session", |_, window| drop(window.shim.0.stdin.take()));
    assert_ends_stubborn_processes("session", |_, window| window.shim.0.kill().unwrap());
    assert_ends_stubborn_processes("session", |scratch, window| {
        signal(&scratch.daemon_pid(), Signal::KILL);
        window.shim.0.kill().unwrap();
    });
}
