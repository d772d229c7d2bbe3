//! Many windows make calls while servers, shims and daemons are killed and the config changes.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use std::time::Duration;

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

/// One window, and what it knows of its servers.
struct Caller {
    window: Window,
    /// By server, the process that may hold the window's state.
    processes: HashMap<&'static str, String>,
}

impl Caller {
    fn open(scratch: &Scratch) -> Self {
        Self {
            window: scratch.window(),
            processes: HashMap::new(),
        }
    }

    /// Starts some calls at once. Returns the id, the server and the unique mark of each.
    fn start_batch(
        &mut self,
        batch: &str,
        rng: &mut fastrand::Rng,
    ) -> Vec<(u64, &'static str, String)> {
        let start = |index| {
            let (server, mark) = (SERVERS[rng.usize(..3)], format!("{batch}/{index}"));
            let arguments = json!({
                "steps": [{ "sleep": rng.u64(..30) }],
                "result": { "content": [{ "type": "text", "text": format!("{mark} <pid>") }] },
            });
            (
                self.window.start_tool(&format!("{server}::act"), arguments),
                server,
                mark,
            )
        };
        (0..AT_ONCE).map(start).collect()
    }

    /// Waits for the replies, and checks that none came from a new process without a warning.
    /// Returns the mark and the process of each call that succeeded.
    fn finish_batch(&mut self, calls: Vec<(u64, &'static str, String)>) -> Vec<(String, String)> {
        let (mut answered, mut lost) = (Vec::new(), Vec::new());
        for (id, server, mark) in calls {
            let reply = self.window.wait(id);
            let text = text_of(&reply["result"]);
            if reply["result"]["isError"] == true {
                lost.extend(text.contains("state is lost").then_some(server));
            } else {
                let (echoed, pid) = text.split_once(' ').unwrap_or_else(|| panic!("{reply}"));
                assert_eq!(echoed, mark, "the reply belongs to another call");
                answered.push((server, mark, pid.to_owned()));
            }
        }
        for (server, mark, pid) in &answered {
            let earlier = self.processes.insert(server, pid.clone());
            let is_same = earlier.is_none_or(|it| it == *pid);
            assert!(
                is_same || lost.contains(server),
                "call {mark} ran on lost state"
            );
        }
        self.processes.retain(|server, _| !lost.contains(server));
        answered
            .into_iter()
            .map(|(_, mark, pid)| (mark, pid))
            .collect()
    }
}

/// Makes one window's share of the calls, and counts them in `replies`. Now and then it kills the
/// shim, with calls open, and opens another window. Returns what succeeded, for each of those.
fn make_calls(
    scratch: &Scratch,
    number: usize,
    replies: &AtomicUsize,
) -> Vec<Vec<(String, String)>> {
    let mut caller = Caller::open(scratch);
    let mut rng = fastrand::Rng::with_seed(number as u64);
    let (mut of_killed_windows, mut succeeded) = (Vec::new(), Vec::new());
    for batch in 0..CALLS / WINDOWS / AT_ONCE {
        let calls = caller.start_batch(&format!("{number}/{batch}"), &mut rng);
        if rng.u8(..40) == 0 {
            std::thread::sleep(Duration::from_millis(rng.u64(..10)));
            caller.window.shim.0.kill().unwrap();
            caller = Caller::open(scratch);
            of_killed_windows.push(std::mem::take(&mut succeeded));
        } else {
            succeeded.extend(caller.finish_batch(calls));
        }
        replies.fetch_add(AT_ONCE, Relaxed);
    }
    // Reads on, so that a second reply would show.
    let ping = caller.window.start("ping", json!({}));
    caller.window.wait(ping);
    for message in &caller.window.heard {
        assert_has(&message["method"].to_string(), &["list_changed"]);
    }
    of_killed_windows.push(succeeded);
    of_killed_windows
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
fn no_call_is_repeated_misdelivered_or_run_on_lost_state_while_processes_are_killed() {
    let scratch = &Scratch::new();
    configure(scratch, 0);
    let replies = &AtomicUsize::new(0);
    let mut by_window = Vec::new();
    let mut killed_daemons = Vec::new();
    std::thread::scope(|scope| {
        let windows: Vec<_> = (0..WINDOWS)
            .map(|number| scope.spawn(move || make_calls(scratch, number, replies)))
            .collect();
        killed_daemons = disrupt(scratch, replies);
        for window in windows {
            by_window.extend(window.join().unwrap());
        }
    });
    scratch.run(&["stop"]).ok();

    assert_eq!(replies.load(Relaxed), CALLS);
    assert!(by_window.len() > WINDOWS, "no shim was killed");
    let mut owners = HashMap::new();
    let mut succeeded = Vec::new();
    for (window, calls) in by_window.into_iter().enumerate() {
        for (mark, pid) in calls {
            assert_eq!(
                *owners.entry(pid).or_insert(window),
                window,
                "call {mark} reached another window's process"
            );
            succeeded.push(format!("{mark} <pid>"));
        }
    }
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
