//! Many windows make calls while servers and daemons are killed and the config changes.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::support::*;

const WINDOWS: usize = 8;
const CALLS: usize = 5000;
const AT_ONCE: usize = 5;
const SERVERS: [&str; 3] = ["a", "b", "c"];

/// Writes the config. A new `generation` changes the entry of `c`, which restarts it.
fn configure(scratch: &Scratch, generation: u32) {
    let mut servers = json!({});
    for name in SERVERS {
        servers[name] = scratch.fixture(name, json!({}));
        servers[name]["env"] = json!({ "G": 0 });
    }
    servers["c"]["env"]["G"] = generation.into();
    scratch.configure(json!({ "restart": { "initialMs": 5, "maxMs": 20 }, "mcpServers": servers }));
}

/// Makes one window's share of the calls, each with a unique mark, and counts them in `replies`.
/// Returns the marks of those that succeeded.
fn make_calls(scratch: &Scratch, window_number: usize, replies: &AtomicUsize) -> Vec<String> {
    let mut window = scratch.window();
    let mut rng = fastrand::Rng::with_seed(window_number as u64);
    let mut succeeded = Vec::new();
    for batch in 0..CALLS / WINDOWS / AT_ONCE {
        let mut calls = Vec::new();
        for index in 0..AT_ONCE {
            let mark = format!("{window_number}/{batch}/{index}");
            let arguments = json!({
                "steps": [{ "sleep": rng.u64(..30) }],
                "result": { "content": [{ "type": "text", "text": mark }] },
            });
            let tool = format!("{}::act", SERVERS[rng.usize(..3)]);
            calls.push((window.start_tool(&tool, arguments), mark));
        }
        for (id, mark) in calls {
            let result = &window.wait(id)["result"];
            if result["isError"] != true {
                assert_eq!(text_of(result), mark, "the reply belongs to another call");
                succeeded.push(mark);
            }
            replies.fetch_add(1, Relaxed);
        }
    }
    // Reads on, so that a second reply would show.
    window.request("ping", json!({}));
    assert_eq!(window.heard, Vec::<Value>::new());
    succeeded
}

/// Kills the daemon, changes the config or kills a server, after every 190 replies. Returns the
/// process ids of the daemons that it killed.
fn disrupt(scratch: &Scratch, replies: &AtomicUsize) -> Vec<Value> {
    let mut rng = fastrand::Rng::with_seed(99);
    let mut killed_daemons = Vec::new();
    for round in 1..25 {
        eventually("more calls are answered", || {
            replies.load(Relaxed) >= round * 190
        });
        let status = parsed(&scratch.run(&["status", "--json"]).out);
        match (round % 4, status.get("pid")) {
            (0, Some(pid)) => {
                signal(pid, Signal::KILL);
                killed_daemons.push(pid.clone());
            }
            (1, _) => configure(scratch, rng.u32(..)),
            _ => {
                let server = &status["servers"][rng.usize(..3)];
                for pid in server["process_ids"].as_array().into_iter().flatten() {
                    signal(pid, Signal::KILL);
                }
            }
        }
    }
    killed_daemons
}

/// The entries for `event` in the journals of all servers.
fn journals(scratch: &Scratch, event: &str) -> Vec<Value> {
    SERVERS
        .iter()
        .flat_map(|name| scratch.journal(name, event))
        .collect()
}

#[test]
fn no_call_is_lost_or_repeated_while_processes_are_killed() {
    let scratch = &Scratch::new();
    configure(scratch, 0);
    let replies = &AtomicUsize::new(0);
    let mut succeeded = Vec::new();
    let mut killed_daemons = Vec::new();
    std::thread::scope(|scope| {
        let windows: Vec<_> = (0..WINDOWS)
            .map(|number| scope.spawn(move || make_calls(scratch, number, replies)))
            .collect();
        killed_daemons = disrupt(scratch, replies);
        for window in windows {
            succeeded.extend(window.join().unwrap());
        }
    });
    scratch.run(&["stop"]).ok();

    assert_eq!(replies.load(Relaxed), CALLS);
    let mut runs = HashMap::<String, u32>::new();
    for call in journals(scratch, "tools/call") {
        let mark = text_of(&call["params"]["arguments"]["result"]);
        *runs.entry(mark).or_default() += 1;
    }
    for (mark, count) in &runs {
        assert_eq!(*count, 1, "call {mark} ran more than once");
    }
    for mark in &succeeded {
        assert!(
            runs.contains_key(mark),
            "call {mark} succeeded without running"
        );
    }
    assert!(
        (CALLS * 3 / 4..CALLS).contains(&succeeded.len()),
        "most calls should succeed, but not all: {} did",
        succeeded.len()
    );
    assert!(!killed_daemons.is_empty(), "no daemon was killed");

    let mut pids = killed_daemons;
    for start in journals(scratch, "start") {
        pids.push(start["pid"].clone());
    }
    for pid in pids {
        eventually(&format!("process {pid} has ended"), || !is_alive(&pid));
    }
    assert_eq!(
        scratch.sql("PRAGMA integrity_check"),
        json!([{ "integrity_check": "ok" }])
    );
}
