//! Limits on what a client may send. Past one comes an error, and the session goes on.

use crate::support::*;

#[track_caller]
fn assert_still_served(window: &mut Window) {
    assert_eq!(window.whoami("a")["label"], "a");
}

/// A `ping` request as a line, with the JSON text `value` among its parameters.
fn ping_line(id: u64, value: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"ping","params":{{"a":{value}}}}}"#)
}

#[test]
fn an_overlong_query_is_refused() {
    let scratch = Scratch::with_plain_server();
    let mut window = scratch.window().settled();
    let reply = window.search_text(json!({ "query": "x".repeat(4001) }));
    assert_has(&reply, &["limit is 4000"]);
    assert_still_served(&mut window);
}

#[test]
fn a_line_that_is_not_json_gets_a_parse_error() {
    let scratch = Scratch::with_plain_server();
    let mut window = scratch.window().settled();
    window.send_line("not json");
    assert_eq!(window.hear(())["error"]["code"], -32700);
    assert_still_served(&mut window);
}

#[test]
fn a_deeply_nested_message_does_no_harm() {
    let scratch = Scratch::with_plain_server();
    let mut window = scratch.window().settled();
    let nested = "[".repeat(200) + &"]".repeat(200);
    window.send_line(&ping_line(900, &nested));
    assert_eq!(window.wait(900)["result"], json!({}));
    assert_still_served(&mut window);
}

#[test]
fn an_oversized_message_is_refused() {
    let scratch = Scratch::with_plain_server();
    let mut window = scratch.window().settled();
    let huge = format!("\"{}\"", "x".repeat(65 << 20));
    window.send_line(&ping_line(901, &huge));
    assert_has(&window.wait(901).to_string(), &["limit of 64 MiB"]);
    assert_still_served(&mut window);
}

#[test]
fn a_call_past_the_limits_on_calls_in_flight_is_refused() {
    let scratch = Scratch::with_shared_server();
    let mut first = scratch.window().settled();
    let mut second = scratch.window();
    let held = json!({ "steps": [{ "await": scratch.path("go") }] });
    let mut first_calls = Vec::new();
    let mut second_calls = Vec::new();
    for _ in 0..128 {
        first_calls.push(first.start_tool("a::act", held.clone()));
        second_calls.push(second.start_tool("a::act", held.clone()));
    }
    scratch.wait_for_journal("a", "tools/call", 256);
    assert_has(
        &first.refusal("a::whoami", json!({})),
        &["128 calls in flight"],
    );
    assert_has(
        &scratch.window().refusal("a::whoami", json!({})),
        &["256 calls in flight"],
    );

    scratch.write("go", "");
    for (first_id, second_id) in first_calls.into_iter().zip(second_calls) {
        for reply in [first.wait(first_id), second.wait(second_id)] {
            assert!(reply["result"]["content"].is_array(), "{reply}");
        }
    }
    assert_still_served(&mut first);
}

#[test]
fn a_window_that_stops_reading_slows_only_itself() {
    let scratch = Scratch::with_server(json!({ "maxResultChars": 1_000_000 }), json!({}));
    let mut stuck = scratch.window().settled();
    let calls: Vec<_> = (0..100)
        .map(|_| stuck.start_tool("a::lines", json!({ "count": 3000 })))
        .collect();
    scratch.wait_for_journal("a", "tools/call", 100);
    assert_eq!(
        scratch.window().ok("a::echo", json!({ "message": "free" })),
        "free"
    );
    for id in calls {
        let text = text_of(&stuck.wait(id)["result"]);
        assert!(
            text.ends_with("line 2999 数据\n"),
            "reply {id} is cut short"
        );
    }
}
