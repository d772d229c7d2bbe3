//! `router::run_script`, which runs JavaScript that calls tools.

use crate::support::*;

const RUN_SCRIPT: &str = "router::run_script";

fn script(code: &str) -> Value {
    json!({ "code": code })
}

#[test]
fn a_script_runs_calls_in_parallel_on_whole_results() {
    let scratch = Scratch::with_plain_server();
    let mut window = scratch.window();
    let wait = json!({ "steps": [{ "await": scratch.path("go") }] });
    let code = format!(
        "const calls = [call('a::act', {wait}), call('a::lines', {{count: 50000}})];
        const results = await Promise.all(calls);
        return {{lines: results[1].text.split('\\n').length}}"
    );
    let id = window.start_tool(RUN_SCRIPT, script(&code));
    scratch.wait_for_journal("a", "tools/call", 2);
    scratch.write("go", "");
    assert_eq!(text_of(&window.wait(id)["result"]), r#"{"lines":50001}"#);
    let calls = scratch.sql("SELECT tool FROM calls ORDER BY 1");
    assert_eq!(column(&calls, "tool"), ["act", "lines", "run_script"]);
}

#[test]
fn a_script_has_no_globals_that_reach_outside() {
    let scratch = Scratch::with_plain_server();
    let code = "const names = ['require', 'process', 'fetch', 'std', 'os', 'setTimeout'];
        return names.filter(name => name in globalThis)";
    assert_eq!(scratch.window().ok(RUN_SCRIPT, script(code)), "[]");
}

#[test]
fn a_failed_script_says_where_and_why() {
    let scratch = Scratch::with_plain_server();
    let mut window = scratch.window();
    assert_has(
        &window.refusal(RUN_SCRIPT, script("await call('a::whoami');\nnull.x")),
        &["line 2", "TypeError", "a::whoami (ok)"],
    );
    assert_has(
        &window.refusal(RUN_SCRIPT, script("\n\nlet = = 1")),
        &["line 3", "SyntaxError"],
    );
    assert_has(
        &window.refusal(RUN_SCRIPT, script("throw {a: 1}")),
        &[r#"{"a":1}"#],
    );
}

#[test]
fn a_runaway_script_is_ended_while_other_windows_are_served() {
    let scratch = Scratch::with_plain_server();
    let mut window = scratch.window().settled();
    let mut other = scratch.window();
    let cases = [
        ("for (;;) try { for (;;); } catch {}", "time limit"),
        (
            "const all = []; for (;;) all.push(new ArrayBuffer(1 << 24))",
            "out of memory",
        ),
        ("await new Promise(() => {})", "never settle"),
        ("const dive = () => dive() + 1; dive()", "stack"),
        (
            "for (;;) await call('a::echo', {message: ''})",
            "limit of 100 calls",
        ),
        (
            "throw (await call('router::run_script', {code: '1'})).text",
            "cannot run router::run_script",
        ),
        ("await import('fs')", "module"),
    ];
    for (code, cause) in cases {
        let id = window.start_tool(RUN_SCRIPT, script(code));
        assert_eq!(
            other.ok("a::echo", json!({ "message": "served" })),
            "served"
        );
        let result = &window.wait(id)["result"];
        assert_eq!(result["isError"], true, "{code}: {result}");
        assert!(text_of(result).contains(cause), "{code}: {result}");
    }
}

#[test]
fn cancelling_a_script_cancels_its_call() {
    let scratch = Scratch::with_plain_server();
    let mut window = scratch.window();
    let code = "await call('a::act', {steps: [{sleep: 600000}]})";
    let id = window.start_tool(RUN_SCRIPT, script(code));
    scratch.wait_for_journal("a", "tools/call", 1);
    window.cancel(id);
    scratch.wait_for_journal("a", "notifications/cancelled", 1);
}

#[test]
fn a_returned_value_that_json_cannot_hold_is_converted() {
    let scratch = Scratch::with_plain_server();
    let mut window = scratch.window();
    let half_an_emoji = script("return 'ok 😀'.slice(0, 4)");
    assert_eq!(window.ok(RUN_SCRIPT, half_an_emoji), "ok \u{fffd}");
    let objects = script("return [new Set('a'), new Map([['k', 1]]), new Error('e')]");
    assert_eq!(
        window.ok(RUN_SCRIPT, objects),
        r#"[["a"],{"k":1},"Error: e"]"#
    );
}

#[test]
fn a_call_that_a_script_does_not_await_still_finishes() {
    let scratch = Scratch::with_plain_server();
    let mut window = scratch.window();
    let code = "[1, 2].forEach(async () => { await call('a::act', {steps: [{sleep: 50}]}) });
        return 'done'";
    assert_eq!(window.ok(RUN_SCRIPT, script(code)), "done");
    let calls = scratch.sql("SELECT outcome FROM calls WHERE server = 'a'");
    assert_eq!(column(&calls, "outcome"), ["ok", "ok"]);
}

const FAILING_CALL: &str = "'a::act', { result: { content: 'no such branch', isError: true } }";

#[test]
fn the_reply_lists_calls_that_failed_unnoticed() {
    let scratch = Scratch::with_plain_server();
    let code = format!("await call({FAILING_CALL}); await call('a::whoami'); return 'committed'");
    assert_eq!(
        scratch.window().ok(RUN_SCRIPT, script(&code)),
        "committed\n[1 of the script's 2 calls failed:\ncall 1, a::act: no such branch]"
    );
}

#[test]
fn call_or_throw_ends_the_script_at_a_failure() {
    let scratch = Scratch::with_plain_server();
    let code = format!("\nawait callOrThrow({FAILING_CALL});\nawait callOrThrow('a::whoami')");
    let refusal = scratch.window().refusal(RUN_SCRIPT, script(&code));
    assert_has(&refusal, &["line 2", "a::act failed: no such branch"]);
    assert_eq!(scratch.journal("a", "tools/call").len(), 1);
}

#[test]
fn the_progress_of_a_scripts_calls_only_rises() {
    let scratch = Scratch::with_plain_server();
    let mut window = scratch.window();
    let steps = json!({ "steps": [{ "progress": 50 }, { "sleep": 200 }] });
    let code = format!("await call('a::act', {steps}); await call('a::act', {steps})");
    let id = window.start_tool(RUN_SCRIPT, script(&code));
    window.wait(id);
    let params = Vec::from_iter(window.heard.iter().map(|it| &it["params"]));
    let progress = Vec::from_iter(params.iter().filter_map(|it| it["progress"].as_u64()));
    assert!(
        progress.len() >= 2 && progress.is_sorted_by(|a, b| a < b),
        "{params:?}"
    );
    assert!(
        params.iter().any(|it| it["message"] == "a::act: ok"),
        "{params:?}"
    );
}
