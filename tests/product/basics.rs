//! The five meta-tools, as a model uses and misuses them.

use crate::support::*;

#[test]
fn a_window_searches_reads_a_schema_and_executes() {
    let scratch = Scratch::with_server(json!({}), json!({}));
    let mut window = scratch.window().settled();
    assert_has(
        window.greeting["instructions"].as_str().unwrap(),
        &["Servers on offer: a.", "search_tools", "router::run_script"],
    );
    assert_eq!(
        window.tool_names(),
        [
            "search_tools",
            "get_tool_schema",
            "execute_tool",
            "list_servers",
            "tool_stats"
        ]
    );
    assert!(window.request("tools/list", json!({})).to_string().len() < 3500);

    assert!(
        window
            .search_text(json!({ "query": "repeat a message" }))
            .starts_with("- [a::echo] (message*) Repeat a message back")
    );
    let schema = parsed(&text_of(
        &window.call("get_tool_schema", json!({ "id": "a::echo" })),
    ));
    assert_eq!(
        (&schema["server"], &schema["inputSchema"]["required"]),
        (&json!("a"), &json!(["message"]))
    );
    assert_eq!(window.ok("a::echo", json!({ "message": "你好" })), "你好");
    assert_has(
        &window.servers(),
        &[
            "1 server, 4 tools; search: keyword",
            "a | stdio | ready | 4 tools |",
        ],
    );
    assert_has(
        &text_of(&window.call("list_servers", json!({ "server": "a" }))),
        &["Notes of a"],
    );
    assert_has(
        &text_of(&window.call("tool_stats", json!({ "since": "7d" }))),
        &["a::echo | 1 hits | 1 schema views | 1 calls | 0 errors"],
    );
}

#[test]
fn windows_share_one_process_and_arguments_arrive_unchanged() {
    let scratch = Scratch::new();
    let awkward = ["a b", "x&y", "\"q\"", "%PATH%", "数据"];
    let mut entry = scratch.fixture("a", json!({}));
    entry["args"]
        .as_array_mut()
        .unwrap()
        .extend(awkward.map(Value::from));
    scratch.serve(json!({ "a": entry }));
    let [mut first, mut second] = [scratch.window(), scratch.window()];
    assert_eq!(first.whoami("a")["pid"], second.whoami("a")["pid"]);
    assert_eq!(first.whoami("a")["args"], json!(awkward));
    assert_eq!(
        (
            scratch.journal("a", "start").len(),
            &scratch.report(&["status"])["clients"]
        ),
        (1, &json!(2))
    );
}

#[cfg(windows)]
#[test]
fn a_cmd_file_is_found_by_its_bare_name_and_gets_its_arguments() {
    let scratch = Scratch::new();
    scratch.write(
        "my tools/mock.cmd",
        format!("@\"{}\" {{}} %*\r\n", fixture_program().display()),
    );
    scratch.serve(json!({ "a": { "command": "mock", "args": ["a b", "x&y"] } }));
    let mut command = scratch.command(&[]);
    command.env("PATH", scratch.path("my tools"));
    assert_eq!(
        Window::open(command, "2025-11-25", json!({})).whoami("a")["args"],
        json!(["a b", "x&y"])
    );
}

#[test]
fn a_result_passes_through_whole() {
    let scratch = Scratch::with_server(json!({}), json!({}));
    let mut window = scratch.window();
    let result = json!({
        "zeta": 1,
        "content": [
            { "type": "text", "text": "t", "novel": true },
            { "type": "image", "data": "AAAA", "mimeType": "image/png" },
            { "type": "audio", "data": "AAAA", "mimeType": "audio/wav" },
            { "type": "resource_link", "uri": "x://y", "name": "y" },
            { "type": "hologram" },
        ],
        "structuredContent": { "z": i64::MAX, "m": u64::MAX, "a": 0.1 },
        "isError": true,
        "_meta": { "vendor/key": [null] },
    });
    assert_eq!(
        window
            .execute("a::act", json!({ "result": result }))
            .to_string(),
        result.to_string()
    );
    assert_eq!(
        window.ok(
            "a::act",
            json!({ "result": { "content": [], "structuredContent": { "n": 1 } } })
        ),
        r#"{"n":1}"#
    );
}

#[test]
fn a_mistake_gets_its_cause_and_the_next_step() {
    let scratch = Scratch::with_server(json!({}), json!({}));
    let mut window = scratch.window().settled();
    assert_has(
        &window.refusal("a::ecko", json!({})),
        &["Unknown tool", "Nearest ids: a::echo, "],
    );
    assert_has(
        &window.refusal("a::lines", json!({ "count": "many" })),
        &["`count`", "a::lines(count*: integer)"],
    );
    assert_has(
        &window.refusal("a::echo", json!("not json")),
        &["must be a JSON object"],
    );
    assert_has(
        &window.search_text(json!({ "server": "b" })),
        &["Unknown server `b`. Servers: a."],
    );
    assert_eq!(scratch.journal("a", "tools/call").len(), 0);
    assert_has(
        &window.refusal(
            "a::act",
            json!({ "steps": [{ "error": { "code": -5, "message": "no luck" } }] }),
        ),
        &["-5", "no luck"],
    );
    assert_eq!(window.error("no/such", json!({}))["code"], -32601);
    assert_eq!(window.error("router/stop", json!({}))["code"], -32601);
}

#[test]
fn near_misses_are_accepted() {
    let scratch = Scratch::with_server(json!({}), json!({}));
    let mut window = scratch.window();
    for arguments in [
        json!({ "id": "a::lines", "arguments": "{\"count\":1}" }),
        json!({ "id": "a::lines", "arguments": {}, "arguments_json": "{\"count\":1}" }),
        json!({ "tool_id": "a_lines", "arguments": { "count": "1" } }),
        json!({ "id": "a::lines", "count": 1 }),
    ] {
        assert_eq!(
            text_of(&window.call("execute_tool", arguments)),
            "line 0 数据\n"
        );
    }
}

#[test]
fn past_a_limit_comes_a_refusal_and_the_window_goes_on() {
    let scratch = Scratch::with_server(json!({}), json!({}));
    let mut window = scratch.window().settled();
    assert_has(
        &window.search_text(json!({ "query": "x".repeat(4001) })),
        &["limit is 4000"],
    );
    window.send_line("not json");
    assert_eq!(window.hear(())["error"]["code"], -32700);
    window.send_line(&format!(
        r#"{{"jsonrpc":"2.0","id":900,"method":"ping","params":{{"a":{}{}}}}}"#,
        "[".repeat(200),
        "]".repeat(200)
    ));
    assert_has(&window.wait(900).to_string(), &["nested deeper"]);
    window.send_line(&format!(
        r#"{{"jsonrpc":"2.0","id":901,"method":"ping","params":{{"a":"{}"}}}}"#,
        "x".repeat(65 << 20)
    ));
    assert_has(&window.wait(901).to_string(), &["limit of 64 MiB"]);

    let held = json!({ "steps": [{ "await": scratch.path("go") }] });
    let mut second = scratch.window();
    let calls: Vec<_> = (0..128)
        .map(|_| {
            (
                window.start_tool("a::act", held.clone()),
                second.start_tool("a::act", held.clone()),
            )
        })
        .collect();
    eventually("all have arrived", || {
        scratch.journal("a", "tools/call").len() == 256
    });
    assert_has(
        &window.refusal("a::whoami", json!({})),
        &["128 calls in flight"],
    );
    assert_has(
        &scratch.window().refusal("a::whoami", json!({})),
        &["256 calls in flight"],
    );
    scratch.write("go", "");
    assert!(calls.into_iter().all(|(id, other)| {
        [window.wait(id), second.wait(other)]
            .iter()
            .all(|reply| reply["result"]["content"].is_array())
    }));
    assert_eq!(window.whoami("a")["label"], "a");
}

#[test]
fn a_window_that_stops_reading_slows_only_itself() {
    let scratch = Scratch::with_server(json!({ "maxResultChars": 1_000_000 }), json!({}));
    let mut stuck = scratch.window().settled();
    let calls: Vec<_> = (0..100)
        .map(|_| stuck.start_tool("a::lines", json!({ "count": 3000 })))
        .collect();
    eventually("all have arrived", || {
        scratch.journal("a", "tools/call").len() == 100
    });
    assert_eq!(
        scratch.window().ok("a::echo", json!({ "message": "free" })),
        "free"
    );
    assert!(
        calls
            .into_iter()
            .all(|id| text_of(&stuck.wait(id)["result"]).ends_with("line 2999 数据\n"))
    );
}
