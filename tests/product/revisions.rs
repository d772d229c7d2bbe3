//! A client and a server of different revisions or capabilities each get what they can handle.

use crate::support::*;

/// Returns the result of `act` as a client of `revision` gets it, which is equal in both modes.
fn result_for(revision: &str, result: Value) -> Value {
    let scratch = Scratch::with_fixture(json!({ "revision": STATELESS }));
    let script = json!({ "result": result });
    let mut searching = Window::open(scratch.command(&[]), revision, json!({}));
    let mut direct = Window::open(
        scratch.command(&["connect", "--direct", "a"]),
        revision,
        json!({}),
    );
    let result = searching.execute("a::act", script.clone());
    assert_eq!(direct.call("act", script)["content"], result["content"]);
    result
}

/// Returns the capabilities that each start of the server was told of.
fn told(scratch: &Scratch) -> Vec<Value> {
    let handshakes = scratch.journal("a", "initialize");
    handshakes
        .iter()
        .map(|it| it["params"]["capabilities"].clone())
        .collect()
}

#[test]
fn structured_content_that_is_no_object_becomes_text_for_an_older_client() {
    let summary = json!({ "type": "text", "text": "two" });
    let result = json!({ "content": [summary], "structuredContent": [1, 2] });
    assert_eq!(
        result_for(STATELESS, result.clone())["structuredContent"],
        json!([1, 2])
    );
    let translated = result_for(STATEFUL, result);
    assert_eq!(translated.get("structuredContent"), None);
    assert_eq!(text_of(&translated), "two\n[1,2]");
}

#[test]
fn an_older_client_gets_no_output_schema_that_is_not_for_an_object() {
    let tools = [with(
        tool("t", ""),
        json!({ "outputSchema": { "type": "array" } }),
    )];
    let options = json!({ "revision": STATELESS, "offers": { "tools": tools } });
    let scratch = Scratch::with_fixture(options);
    let mut window = Window::open(
        scratch.command(&["connect", "--direct", "a"]),
        STATEFUL,
        json!({}),
    );
    assert_eq!(
        window.request("tools/list", json!({}))["tools"],
        json!([tool("t", "")])
    );
}

#[test]
fn content_that_a_revision_lacks_is_given_in_a_kind_that_it_has() {
    let link = json!({ "type": "resource_link", "uri": "notes://a", "name": "a" });
    let audio = json!({ "type": "audio", "data": "UklGRg==", "mimeType": "audio/wav" });
    for (revision, kinds) in [
        ("2024-11-05", ["text", "resource"]),
        ("2025-03-26", ["text", "audio"]),
        ("2025-06-18", ["resource_link", "audio"]),
    ] {
        let result = result_for(revision, json!({ "content": [link, audio] }));
        assert_eq!(column(&result["content"], "type"), kinds);
        assert_has(&result.to_string(), &["notes://a", "UklGRg=="]);
    }
}

#[test]
fn a_url_elicitation_gets_the_id_that_an_older_client_needs() {
    let scratch = Scratch::with_fixture(json!({ "revision": STATELESS }));
    let capabilities = json!({ "elicitation": { "url": {} } });
    let mut window = Window::open(scratch.command(&[]), STATEFUL, capabilities);
    window.answers["elicitation/create"] = json!({ "action": "accept" });
    let params = json!({ "mode": "url", "message": "Pay", "url": "https://example.com/pay" });
    let question = json!({ "method": "elicitation/create", "params": params });
    window.ok(
        "a::act",
        json!({ "steps": [{ "ask": { "it": question } }] }),
    );
    assert!(window.hear("elicitation/create")["params"]["elicitationId"].is_string());
}

#[test]
fn a_server_is_told_only_what_its_caller_can_do() {
    let scratch = Scratch::with_plain_server();
    scratch.window().whoami("a");
    assert_eq!(told(&scratch), [json!({})]);
}

#[test]
fn a_windows_own_server_is_told_what_that_window_can_do() {
    let scratch = Scratch::with_plain_server();
    scratch.attended_window(STATEFUL).whoami("a");
    scratch.window().whoami("a");
    let attended = json!({ "elicitation": { "form": {} }, "sampling": {} });
    assert_eq!(told(&scratch), [attended, json!({})]);
}

#[test]
fn a_window_that_can_do_more_leaves_a_used_instance_to_its_user() {
    let scratch = Scratch::with_plain_server();
    let mut plain = scratch.window();
    let pid = plain.whoami("a")["pid"].clone();
    assert_ne!(scratch.attended_window(STATEFUL).whoami("a")["pid"], pid);
    assert!(told(&scratch)[1]["sampling"].is_object());
    assert_eq!(plain.whoami("a")["pid"], pid);
}

#[test]
fn a_shared_server_is_told_of_all_that_a_later_window_may_do() {
    let scratch = Scratch::with_shared_server();
    let pid = scratch.window().whoami("a")["pid"].clone();
    assert_eq!(scratch.attended_window(STATEFUL).whoami("a")["pid"], pid);
    assert!(told(&scratch)[0]["sampling"].is_object());
}
