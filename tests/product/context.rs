//! Keeping bulk data out of a model's context: paging and scripts.

use crate::support::*;

#[test]
fn a_long_result_is_cut_and_read_on_without_running_again() {
    let scratch = Scratch::with_server(json!({}), json!({}));
    let mut window = scratch.window();
    let first = window.execute("a::lines", json!({ "count": 300_000 }));
    let [page, note] = column(&first["content"], "text")[..] else {
        panic!("{first}")
    };
    assert!(page.chars().count() <= 24_000 && page.ends_with("数据\n"));
    let onward = parsed(&note[note.find('{').unwrap()..=note.rfind('}').unwrap()]);
    assert!(
        window
            .ok("router::read_result", onward.clone())
            .starts_with(&format!("line {} ", page.lines().count()))
    );
    assert_eq!(
        window.ok(
            "router::read_result",
            with(onward, json!({ "pattern": "299999" }))
        ),
        "line 299999 数据\n"
    );
    assert_eq!(scratch.journal("a", "tools/call").len(), 1);
    assert_has(
        &window.refusal("router::read_result", json!({ "handle": "guess" })),
        &["unknown or has expired"],
    );

    let structured = window.execute("a::act", json!({ "result": { "content": [{ "type": "text", "text": "brief" }], "structuredContent": { "it": "x".repeat(50_000) } } }));
    assert!(
        structured.to_string().len() < 25_000
            && text_of(&structured).contains("router::read_result")
    );
    let links = vec![json!({ "type": "resource_link", "uri": "x://far", "name": "far" }); 2000];
    let linking = window.execute("a::act", json!({ "result": { "content": links } }));
    let [page, note] = column(&linking["content"], "text")[..] else {
        panic!("{linking}")
    };
    assert!(
        page.len() <= 24_000 && page.contains("x://far") && note.contains("router::read_result")
    );
    assert_eq!(linking["content"].as_array().unwrap().len(), 2);
}

fn script(code: &str) -> Value {
    json!({ "code": code })
}

#[test]
fn a_script_runs_calls_in_parallel_on_whole_results() {
    let scratch = Scratch::with_server(json!({}), json!({}));
    let mut window = scratch.window();
    let wait = json!({ "steps": [{ "await": scratch.path("go") }] });
    let code = format!(
        "const all = await Promise.all([call('a::act', {wait}), call('a::lines', {{count: 50000}})]); return {{lines: all[1].text.split('\\n').length}}"
    );
    let id = window.start_tool("router::run_script", script(&code));
    eventually("both have arrived", || {
        scratch.journal("a", "tools/call").len() == 2
    });
    scratch.write("go", "");
    assert_eq!(text_of(&window.wait(id)["result"]), r#"{"lines":50001}"#);
    assert_eq!(
        column(&scratch.sql("SELECT tool FROM calls ORDER BY 1"), "tool"),
        ["act", "lines", "run_script"]
    );

    let outside = "return ['require', 'process', 'fetch', 'std', 'os', 'setTimeout'].filter(name => name in globalThis)";
    assert_eq!(window.ok("router::run_script", script(outside)), "[]");
    assert_has(
        &window.refusal(
            "router::run_script",
            script("await call('a::whoami');\nnull.x"),
        ),
        &["line 2", "TypeError", "a::whoami (ok)"],
    );
    assert_has(
        &window.refusal("router::run_script", script("\n\nlet = = 1")),
        &["line 3", "SyntaxError"],
    );
}

#[test]
fn a_hostile_script_ends_cleanly_while_other_windows_are_served() {
    let scratch = Scratch::with_server(json!({}), json!({}));
    let (mut hostile, mut other) = (scratch.window().settled(), scratch.window());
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
        let id = hostile.start_tool("router::run_script", script(code));
        assert_eq!(
            other.ok("a::echo", json!({ "message": "served" })),
            "served"
        );
        let result = hostile.wait(id)["result"].clone();
        assert!(
            result["isError"] == true && text_of(&result).contains(cause),
            "{code}: {result}"
        );
    }
    let id = hostile.start_tool(
        "router::run_script",
        script("await call('a::act', {steps: [{sleep: 600000}]})"),
    );
    eventually("it has arrived", || {
        scratch.read("a.journal").contains("600000")
    });
    hostile.send(json!({ "method": "notifications/cancelled", "params": { "requestId": id } }));
    eventually("its call is cancelled", || {
        scratch.journal("a", "notifications/cancelled").len() == 1
    });
}

#[test]
fn a_script_loses_neither_its_value_nor_a_call_that_it_did_not_await() {
    let scratch = Scratch::with_server(json!({}), json!({}));
    let mut window = scratch.window();
    for (code, reply) in [
        ("return 'ok 😀'.slice(0, 4)", "ok \u{fffd}"),
        (
            "return [new Set('a'), new Map([['k', 1]]), new Error('e')]",
            r#"[["a"],{"k":1},"Error: e"]"#,
        ),
        (
            "[1, 2].forEach(async () => { await call('a::act', {steps: [{sleep: 50}]}) }); return 'done'",
            "done",
        ),
    ] {
        assert_eq!(
            window.ok("router::run_script", json!({ "code": code })),
            reply
        );
    }
    assert_eq!(
        column(
            &scratch.sql("SELECT outcome FROM calls WHERE server = 'a'"),
            "outcome"
        ),
        ["ok", "ok"]
    );
    assert_has(
        &window.refusal("router::run_script", json!({ "code": "throw {a: 1}" })),
        &[r#"{"a":1}"#],
    );
}
