//! Everything at once.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::support::*;

const WINDOWS: usize = 8;
const CALLS: usize = 5000;
const AT_ONCE: usize = 5;
const SERVERS: [&str; 3] = ["a", "b", "c"];

#[test]
fn every_call_gets_one_reply_and_runs_at_most_once() {
    let scratch = Scratch::new();
    let configure = |generation: u32| {
        let entry = |name| {
            (
                String::from(name),
                with(
                    scratch.fixture(name, json!({})),
                    json!({ "env": { "G": if name == "c" { generation } else { 0 } } }),
                ),
            )
        };
        scratch.configure(
            json!({ "restart": { "initialMs": 5, "maxMs": 20 }, "mcpServers": Value::from_iter(SERVERS.map(entry)) }),
        );
    };
    configure(0);
    let made = AtomicUsize::new(0);
    let call_away = |number: usize| {
        let (mut window, mut rng, mut succeeded) = (
            scratch.window(),
            fastrand::Rng::with_seed(number as u64),
            Vec::new(),
        );
        for batch in 0..CALLS / WINDOWS / AT_ONCE {
            let start = |at| {
                let mark = format!("{number}/{batch}/{at}");
                let arguments = json!({ "steps": [{ "sleep": rng.u64(..30) }], "result": { "content": [{ "type": "text", "text": mark }] } });
                (
                    window.start_tool(&format!("{}::act", SERVERS[rng.usize(..3)]), arguments),
                    mark,
                )
            };
            for (id, mark) in (0..AT_ONCE).map(start).collect::<Vec<_>>() {
                let result = window.wait(id)["result"].clone();
                if result["isError"] != true {
                    assert_eq!(text_of(&result), mark);
                    succeeded.push(mark);
                }
                made.fetch_add(1, Relaxed);
            }
        }
        // Reads on, so that a second reply would show.
        window.request("ping", json!({}));
        assert_eq!(window.heard, Vec::<Value>::new());
        succeeded
    };

    let (mut rng, mut daemons) = (fastrand::Rng::with_seed(99), Vec::new());
    let succeeded: Vec<_> = std::thread::scope(|scope| {
        let windows: Vec<_> = (0..WINDOWS)
            .map(|number| scope.spawn(move || call_away(number)))
            .collect();
        for blow in 1..25 {
            eventually("calls go on", || made.load(Relaxed) >= blow * 190);
            let status = parsed(&scratch.run(&["status", "--json"]).out);
            match (blow % 4, status.get("pid")) {
                (0, Some(pid)) => {
                    signal(pid, Signal::KILL);
                    daemons.push(pid.clone());
                }
                (1, _) => configure(rng.u32(..)),
                _ => status["servers"][rng.usize(..3)]["process_ids"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .for_each(|pid| signal(pid, Signal::KILL)),
            }
        }
        windows
            .into_iter()
            .flat_map(|window| window.join().unwrap())
            .collect()
    });
    scratch.run(&["stop"]).ok();

    let mut runs = HashMap::<String, u32>::new();
    for call in SERVERS
        .iter()
        .flat_map(|name| scratch.journal(name, "tools/call"))
    {
        *runs
            .entry(text_of(&call["params"]["arguments"]["result"]))
            .or_default() += 1;
    }
    assert_eq!(made.into_inner(), CALLS);
    assert!(
        runs.values().all(|&count| count == 1)
            && succeeded.iter().all(|mark| runs.contains_key(mark))
    );
    assert!(
        (CALLS * 3 / 4..CALLS).contains(&succeeded.len()) && !daemons.is_empty(),
        "{} succeeded",
        succeeded.len()
    );
    let started = SERVERS
        .iter()
        .flat_map(|name| scratch.journal(name, "start"))
        .map(|entry| entry["pid"].clone());
    started
        .chain(daemons)
        .for_each(|pid| eventually("no process is left", || !is_alive(&pid)));
    assert_eq!(
        scratch.sql("PRAGMA integrity_check"),
        json!([{ "integrity_check": "ok" }])
    );
}
