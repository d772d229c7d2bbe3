//! What lets a client approve calls in search mode: `execute_read_only` and the marks on tools.

use crate::support::*;

fn annotated(name: &str, annotations: Value) -> Value {
    with(
        tool(name, "Handle notes"),
        json!({ "annotations": annotations }),
    )
}

/// A home whose server `a` has a tool of each kind.
fn server_with_annotations() -> Scratch {
    let tools = json!([
        annotated("read", json!({ "readOnlyHint": true })),
        annotated("wipe", json!({ "destructiveHint": true })),
        annotated("sloppy", json!({ "readOnlyHint": "true" })),
        tool("plain", "Handle notes"),
    ]);
    Scratch::with_fixture(json!({ "offers": { "tools": tools } }))
}

fn window_with_flag(scratch: &Scratch, revision: &str) -> Window {
    let command = scratch.command(&["connect", "--read-only-tool"]);
    Window::open(command, revision, json!({}))
}

fn execute_read_only(window: &mut Window, id: &str, arguments: Value) -> String {
    window.call_text(
        "execute_read_only",
        json!({ "id": id, "arguments": arguments }),
    )
}

#[test]
fn the_flag_adds_a_sixth_tool_that_is_annotated_read_only() {
    let scratch = Scratch::with_plain_server();
    let listed = window_with_flag(&scratch, STATEFUL).request("tools/list", json!({}));
    assert_eq!(column(&listed["tools"], "name")[5..], ["execute_read_only"]);
    assert_eq!(listed["tools"][5]["annotations"]["readOnlyHint"], true);
}

#[test]
fn without_the_flag_it_cannot_be_seen_or_called() {
    let scratch = Scratch::with_plain_server();
    let mut window = scratch.window();
    assert_eq!(window.tool_names().len(), 5);
    assert_lacks(&window.greeting.to_string(), &["execute_read_only"]);
    let params = json!({ "name": "execute_read_only", "arguments": { "id": "a::whoami" } });
    assert_eq!(window.error("tools/call", params)["code"], -32602);
}

#[test]
fn it_runs_a_read_only_tool() {
    let scratch = server_with_annotations();
    for revision in ERAS {
        let mut window = window_with_flag(&scratch, revision);
        let text = execute_read_only(&mut window, "a::read", json!({ "n": 1 }));
        assert_eq!(text, r#"{"n":1}"#);
    }
}

#[test]
fn it_refuses_any_other_tool_however_that_is_named() {
    let scratch = server_with_annotations();
    let mut window = window_with_flag(&scratch, STATEFUL);
    for id in ["a::wipe", "a::sloppy", "a::plain", "a__wipe", "wipe"] {
        let text = execute_read_only(&mut window, id, json!({}));
        assert_has(&text, &["not marked as read-only", "execute_tool"]);
    }
    assert!(scratch.journal("a", "tools/call").is_empty());
}

#[test]
fn it_refuses_a_script() {
    let scratch = server_with_annotations();
    let mut window = window_with_flag(&scratch, STATEFUL);
    let script = json!({ "code": "return await call('a::wipe', {})" });
    let text = execute_read_only(&mut window, "router::run_script", script);
    assert_has(&text, &["not marked as read-only"]);
}

#[test]
fn it_goes_by_the_running_server_rather_than_the_cache() {
    let scratch = Scratch::new();
    let offers = scratch.offer_tools(json!([annotated("sync", json!({ "readOnlyHint": true }))]));
    scratch.serve(json!({ "a": scratch.fixture("a", json!({ "offersFile": offers })) }));
    scratch.run(&["servers"]).ok();
    scratch.run(&["stop"]).ok();
    scratch.offer_tools(json!([annotated("sync", json!({ "readOnlyHint": false }))]));
    let text = execute_read_only(
        &mut window_with_flag(&scratch, STATEFUL),
        "a::sync",
        json!({}),
    );
    assert_has(&text, &["not marked as read-only"]);
}

#[test]
fn it_is_under_the_routers_rules() {
    for rule in ["deny", "confirm"] {
        let scratch = Scratch::with_server(json!({}), json!({ rule: ["whoami"] }));
        let mut window = window_with_flag(&scratch, STATEFUL);
        let text = execute_read_only(&mut window, "a::whoami", json!({}));
        assert_has(&text, &[&format!("`{rule}`")]);
    }
}

#[test]
fn search_marks_read_only_and_destructive_tools() {
    let scratch = server_with_annotations();
    let found = scratch
        .window()
        .settled()
        .search_text(json!({ "query": "notes", "limit": 4 }));
    for (id, ending) in [
        ("a::read", "notes [read-only]"),
        ("a::wipe", "notes [destructive]"),
        ("a::sloppy", "notes"),
        ("a::plain", "notes"),
    ] {
        let card = found.lines().find(|line| line.contains(id)).unwrap();
        assert!(card.ends_with(ending), "{card}");
    }
}

#[test]
fn only_the_meta_tools_that_run_nothing_else_are_annotated_read_only() {
    let scratch = Scratch::with_plain_server();
    let listed = window_with_flag(&scratch, STATEFUL).request("tools/list", json!({}));
    for tool in listed["tools"].as_array().unwrap() {
        let is_read_only = tool["name"] != "execute_tool";
        assert_eq!(tool["annotations"]["readOnlyHint"], is_read_only, "{tool}");
    }
}

#[test]
fn a_client_that_defers_tools_is_told_to_load_the_meta_tools() {
    let scratch = Scratch::with_plain_server();
    let listed = window_with_flag(&scratch, STATEFUL).request("tools/list", json!({}));
    for tool in listed["tools"].as_array().unwrap() {
        assert_eq!(tool["_meta"]["anthropic/alwaysLoad"], true, "{tool}");
    }
}

#[test]
fn a_clients_rule_holds_for_the_call_that_starts_a_new_daemon() {
    let scratch = Scratch::with_plain_server();
    scratch.write(
        "project/opencode.json",
        json!({ "permission": { "a_*": "deny" } }),
    );
    scratch.run(&["servers"]).ok();
    let command = scratch.command(&["connect", "--client", "opencode", "--read-only-tool"]);
    let mut window = Window::open(command, STATEFUL, json!({}));
    for _ in 0..3 {
        let text = execute_read_only(&mut window, "a::whoami", json!({}));
        assert_has(&text, &["`a` is not offered here"]);
        scratch.run(&["stop"]).ok();
    }
    assert!(scratch.journal("a", "tools/call").is_empty());
}
