//! `result_grep` and `result_jq` return only what is needed, and a cut result says what it holds.

use crate::support::*;

const ROWS: &str = r#"{"rows":[{"id":1,"name":"数据"},{"id":2,"name":"b"}]}"#;

fn text_result(text: &str) -> Value {
    json!({ "content": [{ "type": "text", "text": text }] })
}

/// Has the fixture return `result`, through the keys of `filter`.
fn filtered(window: &mut Window, result: Value, filter: Value) -> Value {
    let call = json!({ "id": "a::act", "arguments": { "result": result } });
    window.call("execute_tool", with(call, filter))
}

fn handle_in(reply: &str) -> Value {
    parsed(&reply[reply.rfind("{\"handle").unwrap()..reply.len() - 1])
}

#[test]
fn a_pattern_gives_the_matching_lines_of_a_long_result() {
    let scratch = Scratch::with_plain_server();
    let call =
        json!({ "id": "a::lines", "arguments": { "count": 50_000 }, "result_grep": "4999[89]" });
    assert_eq!(
        scratch.window().call_text("execute_tool", call),
        "line 49998 数据\nline 49999 数据\n"
    );
}

#[test]
fn jq_reads_json_text_or_else_the_structured_content() {
    let scratch = Scratch::with_plain_server();
    let mut window = scratch.window();
    let structured = with(
        text_result("2 rows"),
        json!({ "structuredContent": parsed(ROWS) }),
    );
    let wrapped = with(
        text_result(ROWS),
        json!({ "structuredContent": { "result": ROWS } }),
    );
    for result in [text_result(ROWS), structured, wrapped] {
        let reply = filtered(&mut window, result, json!({ "result_jq": ".rows[].name" }));
        assert_eq!(reply, text_result("数据\nb\n"));
    }
}

#[test]
fn a_pattern_applies_to_what_jq_gives() {
    let scratch = Scratch::with_plain_server();
    let both = json!({ "result_jq": ".rows[]", "result_grep": "数据" });
    let reply = filtered(&mut scratch.window(), text_result(ROWS), both);
    assert_eq!(text_of(&reply), "{\"id\":1,\"name\":\"数据\"}\n");
}

#[test]
fn a_filter_that_fails_or_finds_nothing_gives_a_handle() {
    let scratch = Scratch::with_plain_server();
    let mut window = scratch.window();
    let filters = [
        (json!({ "result_jq": ".rows[" }), "not valid"),
        (json!({ "result_jq": ".nosuch" }), "only null"),
        (json!({ "result_jq": "last(repeat(1))" }), "time limit"),
        (json!({ "result_grep": "(" }), "not a regular expression"),
        (json!({ "result_grep": "zebra" }), "No line matches"),
    ];
    for (calls, (filter, cause)) in (1..).zip(filters) {
        let reply = text_of(&filtered(&mut window, text_result(ROWS), filter));
        assert_has(&reply, &[cause, "The tool has run", ".rows[]: id, name"]);
        let again = with(handle_in(&reply), json!({ "result_jq": ".rows | length" }));
        assert_eq!(window.ok("router::read_result", again), "2\n");
        assert_eq!(scratch.journal("a", "tools/call").len(), calls);
    }
}

#[test]
fn an_error_is_not_filtered() {
    let scratch = Scratch::with_plain_server();
    let failure = with(text_result("no such branch"), json!({ "isError": true }));
    let filter = json!({ "result_grep": "zebra" });
    assert_eq!(
        filtered(&mut scratch.window(), failure.clone(), filter),
        failure
    );
}

#[test]
fn a_cut_result_says_what_is_in_the_rest() {
    let scratch = Scratch::with_plain_server();
    let mut window = scratch.window();
    let log = window.ok("a::lines", json!({ "count": 9000 }));
    assert_has(&log, &["It has 9000 lines, and ends:", "line 8999 数据"]);
    let rows = json!({ "rows": vec![json!({ "id": 1, "name": "a" }); 5000] });
    let table = window.ok(
        "a::act",
        json!({ "result": text_result(&rows.to_string()) }),
    );
    assert_has(&table, &[".rows: 5000 items; .rows[]: id, name"]);
}
