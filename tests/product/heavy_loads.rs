//! Large, costly and endless input stays bounded, and ends with its request.
//!
//! benches/bystander.py measures how long other windows wait meanwhile.

use crate::support::*;

const BIG_INTEGER: &str = "1180591620717411303424";
const ROW: &str = r#"{"id":12345,"name":"alice","ok":true,"n":1.5},"#;
/// Never ends in time, and the engine cannot be interrupted in it.
#[cfg(target_os = "linux")]
const NATIVE_CALL: &str = "return 'a'.repeat(8e6).indexOf('a'.repeat(2e5) + 'b')";

/// Arguments that make `act` return only structured content, with `count` rows.
fn rows(count: usize) -> Value {
    let head = r#"{"content":[],"structuredContent":{"rows":["#;
    json!({ "result": { "raw": [head, ROW, count, format!("{BIG_INTEGER}]}}}}")] } })
}

fn direct_window(scratch: &Scratch) -> Window {
    let command = scratch.command(&["connect", "--direct", "a"]);
    Window::open(command, STATEFUL, json!({}))
}

#[test]
fn an_integer_beyond_64_bits_passes_whole() {
    let scratch = Scratch::with_plain_server();
    let mut direct = direct_window(&scratch);
    direct.call("act", rows(0));
    let structured = format!(r#""structuredContent":{{"rows":[{BIG_INTEGER}]}}"#);
    assert_has(&direct.last_line, &[&structured]);
    let mut search = scratch.window();
    assert_has(&search.ok("a::act", rows(0)), &[BIG_INTEGER]);
    assert_has(&search.last_line, &[&structured]);
}

#[test]
fn a_batch_past_the_limit_is_refused_whole() {
    let scratch = Scratch::with_plain_server();
    let mut window = scratch.window();
    window.send_line(&json!(vec![json!({ "method": "x" }); 1025]).to_string());
    assert_has(&window.hear(()).to_string(), &["1024 messages"]);
}

#[test]
fn a_flood_on_stdout_leaves_the_log_readable() {
    let scratch = Scratch::with_plain_server();
    let mut window = scratch.window();
    let line = "noise NUMBER ".repeat(20);
    let flood = json!({ "print": { "line": line, "times": 60_000 } });
    window.ok("a::act", json!({ "steps": [flood] }));
    scratch.run(&["stop"]).ok();
    let log = scratch.run(&["logs", "--lines", "100000"]).ok();
    assert_has(&log, &["daemon started", "stdout is flooding"]);
    assert!(log.len() < 1 << 20, "{}", log.len());
}

#[test]
fn a_change_elsewhere_does_not_announce_a_long_list_of_resources() {
    let scratch = Scratch::new();
    let resource = |number| json!({ "uri": format!("file:///{number}"), "name": "file" });
    let resources = Vec::from_iter((0..5000).map(resource));
    let file = scratch.write("many.json", json!({ "resources": resources }));
    scratch.serve(json!({
        "a": scratch.fixture("a", json!({})),
        "many": scratch.fixture("many", json!({ "offersFile": file })),
    }));
    drop(scratch.window().settled());
    let mut window = scratch.window();
    window.ok("a::act", json!({ "steps": [{ "grow": "prompts" }] }));
    window.hear("notifications/prompts/list_changed");
    let listed = window.request("resources/list", json!({}));
    assert_eq!(listed["resources"].as_array().unwrap().len(), 5000);
    assert_eq!(window.heard, Vec::<Value>::new());
}

#[test]
fn a_huge_description_is_searched_counted_and_shown() {
    let scratch = Scratch::new();
    let description = format!("Polish a lantern. {}", "a".repeat(2 << 20));
    let file = scratch.offer_tools(json!([tool("t", &description)]));
    scratch.serve(json!({ "a": scratch.fixture("a", json!({ "offersFile": file })) }));
    let mut window = scratch.window().settled();
    assert_eq!(window.search("lantern"), ["a::t"]);
    assert_has(
        &window.call_text("tool_stats", json!({})),
        &["Tokens saved"],
    );
    let schema = window.call_text("get_tool_schema", json!({ "id": "a::t" }));
    assert_eq!(parsed(&schema)["description"], description);
}

#[test]
fn a_costly_pattern_ends_at_its_limit() {
    let scratch = Scratch::with_plain_server();
    let mut window = scratch.window();
    let mut rng = fastrand::Rng::with_seed(1);
    let noise = String::from_iter((0..100_000).map(|_| ['a', 'b'][rng.usize(..2)]));
    let raw = json!([
        r#"{"content":[{"type":"text","text":""#,
        noise,
        100,
        r#""}]}"#
    ]);
    let cut = window.ok("a::act", json!({ "result": { "raw": raw } }));
    let mut arguments = parsed(cut[cut.rfind("{\"handle").unwrap()..].trim_end_matches(']'));
    arguments["pattern"] = "[ab]*a[ab]{900}[cd][ab]{900}".into();
    let refusal = window.refusal("router::read_result", arguments);
    assert_has(&refusal, &["`pattern`", "time limit"]);
}

#[cfg(target_os = "linux")]
mod on_linux {
    use super::*;

    /// Reads a number from the status of a process, such as its peak of memory in kilobytes.
    fn status_of(pid: &Value, field: &str) -> usize {
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        let value = status.lines().find_map(|line| line.strip_prefix(field));
        value
            .unwrap()
            .split_whitespace()
            .next()
            .unwrap()
            .parse()
            .unwrap()
    }

    /// Returns by how many bytes `work` raises the daemon's peak of memory.
    fn growth_during(scratch: &Scratch, work: impl FnOnce()) -> usize {
        let daemon = scratch.daemon_pid();
        let before = status_of(&daemon, "VmHWM:");
        work();
        status_of(&daemon, "VmHWM:").saturating_sub(before) << 10
    }

    fn count_workers(daemon: &Value) -> usize {
        let is_ours = |folder: &std::path::Path| {
            let read = |name| std::fs::read_to_string(folder.join(name)).unwrap_or_default();
            read("cmdline").ends_with("worker\0")
                && read("status").contains(&format!("PPid:\t{daemon}\n"))
        };
        let processes = std::fs::read_dir("/proc").unwrap().flatten();
        processes.filter(|entry| is_ours(&entry.path())).count()
    }

    #[test]
    fn a_result_takes_at_most_four_times_its_size() {
        let count = 300_000;
        for is_direct in [false, true] {
            let scratch = Scratch::with_plain_server();
            let mut window = if is_direct {
                direct_window(&scratch)
            } else {
                scratch.window()
            };
            let mut call = |count| match is_direct {
                true => window.call("act", rows(count)),
                false => window.execute("a::act", rows(count)),
            };
            call(1);
            let growth = growth_during(&scratch, || assert_ne!(call(count)["isError"], true));
            assert!(growth < 4 * count * ROW.len(), "{growth}");
        }
    }

    #[test]
    fn a_server_that_asks_and_does_not_read_takes_little_memory() {
        let scratch = Scratch::with_plain_server();
        let mut window = scratch.window();
        window.whoami("a");
        let ping = json!({ "jsonrpc": "2.0", "id": "pNUMBER", "method": "ping" }).to_string();
        let flood = json!({ "steps": [{ "print": { "line": ping, "times": 50_000 } }] });
        let growth = growth_during(&scratch, || drop(window.ok("a::act", flood)));
        assert!(growth < 30 << 20, "{growth}");
    }

    #[test]
    fn a_script_in_a_native_call_ends_at_its_limit() {
        let scratch = Scratch::with_plain_server();
        let mut window = scratch.window();
        let refusal = window.refusal("router::run_script", json!({ "code": NATIVE_CALL }));
        assert_has(&refusal, &["time limit"]);
        let daemon = scratch.daemon_pid();
        eventually("the worker is gone", || count_workers(&daemon) == 0);
    }

    #[test]
    fn a_script_ends_with_its_window() {
        let scratch = Scratch::with_plain_server();
        let mut window = scratch.window();
        let code = "await call('a::act', { steps: [{ await: 'never' }] })";
        window.start_tool("router::run_script", json!({ "code": code }));
        let daemon = scratch.daemon_pid();
        eventually("the worker runs", || count_workers(&daemon) == 1);
        drop(window);
        eventually("the worker is gone", || count_workers(&daemon) == 0);
    }

    #[test]
    fn a_reload_with_many_servers_takes_few_threads() {
        let scratch = Scratch::with_plain_server();
        let mut windows = [(); 4].map(|()| scratch.window());
        let entry = |number| {
            (
                format!("s{number}"),
                json!({ "command": "no-such-program" }),
            )
        };
        scratch.serve(Value::Object((0..200).map(entry).collect()));
        windows[0].until("s199 | stdio | failed");
        let threads = status_of(&scratch.daemon_pid(), "Threads:");
        assert!(threads < 80, "{threads}");
    }
}
