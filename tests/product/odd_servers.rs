//! Servers that bend the protocol in ways that the official SDKs put up with.

use crate::support::*;

fn assert_echoes(window: &mut Window) {
    assert_eq!(window.ok("a::echo", json!({ "message": "hi" })), "hi");
}

fn assert_remote_echoes(quirk: &str) {
    let scratch = Scratch::new();
    let (_server, origin) = scratch.remote("a", json!({ "quirk": quirk }));
    scratch.serve(json!({ "a": { "url": format!("{origin}/mcp"), "type": "http" } }));
    assert_echoes(&mut scratch.window());
}

#[test]
fn a_401_for_the_probe_alone_is_no_request_to_sign_in() {
    assert_remote_echoes("probeGets401");
}

#[test]
fn a_balancers_cookie_goes_back() {
    assert_remote_echoes("needsCookie");
}

#[test]
fn an_untidy_event_stream_is_read() {
    assert_remote_echoes("untidyEvents");
}

#[test]
fn a_server_that_refuses_newer_revisions_is_offered_older_ones() {
    let options = json!({ "quirk": "refusesOtherRevisions", "revision": "2025-03-26" });
    assert_echoes(&mut Scratch::with_fixture(options).window());
}

#[test]
fn an_escape_sequence_before_a_message_is_skipped() {
    assert_echoes(&mut Scratch::with_fixture(json!({ "quirk": "printsEscapes" })).window());
}

#[test]
fn a_server_that_refuses_the_routers_progress_token_is_not_sent_another() {
    let scratch = Scratch::with_fixture(json!({ "quirk": "takesNoMeta" }));
    let mut window = scratch.window();
    assert_echoes(&mut window);
    assert_echoes(&mut window);
    assert_eq!(scratch.journal("a", "tools/call").len(), 3);
}

#[test]
fn a_command_can_call_a_server_that_takes_no_meta() {
    let scratch = Scratch::with_fixture(json!({ "quirk": "takesNoMeta" }));
    let output = scratch
        .run(&["call", "a::echo", r#"{"message":"hi"}"#])
        .ok();
    assert_eq!(output.trim(), "hi");
}

#[test]
fn an_empty_cursor_leads_to_the_next_page() {
    let scratch = Scratch::with_fixture(json!({ "cursor": "empty" }));
    assert_eq!(scratch.window().whoami("a")["label"], "a");
}

#[test]
fn a_notification_with_a_list_for_params_counts() {
    let scratch = Scratch::new();
    let offers = scratch.offer_tools(json!([tool("act", "")]));
    scratch.serve(json!({ "a": scratch.fixture("a", json!({ "offersFile": offers })) }));
    let mut window = scratch.window();
    window.ok("a::act", json!({}));
    scratch.offer_tools(json!([tool("act", ""), tool("harvest", "")]));
    let changed = json!({ "method": "notifications/tools/list_changed", "params": [] });
    window.ok("a::act", json!({ "steps": [{ "notify": changed }] }));
    eventually("the new tool is found", || {
        window.search("harvest") == ["a::harvest"]
    });
}

#[test]
fn a_listing_is_renewed_after_its_time_to_live() {
    let scratch = Scratch::new();
    let offers = scratch.offer_tools(json!([tool("sow", "")]));
    let options = json!({ "offersFile": offers, "revision": STATELESS, "ttlMs": 1 });
    scratch.serve(json!({ "a": scratch.fixture("a", options) }));
    let mut window = scratch.window();
    window.ok("a::sow", json!({}));
    scratch.offer_tools(json!([tool("harvest", "")]));
    eventually("the new tool is found", || {
        window.search("harvest") == ["a::harvest"]
    });
}

#[test]
fn a_result_in_an_odd_shape_reaches_the_model_as_text() {
    for result in [
        json!({ "toolResult": { "berth": 41 } }),
        json!("berth 41"),
        json!([41]),
    ] {
        let tools = [with(tool("t", ""), json!({ "result": result }))];
        let scratch = Scratch::with_fixture(json!({ "offers": { "tools": tools } }));
        assert_has(&scratch.window().ok("a::t", json!({})), &["41"]);
    }
}

#[test]
fn odd_definitions_are_listed_in_a_valid_form() {
    let offers = json!({
        "tools": [
            { "name": "php", "inputSchema": { "properties": [], "required": null }, "annotations": [] },
            { "name": "bare", "inputSchema": [], "description": null },
            { "name": "any", "inputSchema": { "properties": { "v": true } } },
        ],
        "prompts": [{ "name": "p", "arguments": [{ "name": "x", "required": null }, 7] }],
        "resources": [{ "uri": "notes://a", "mimeType": null }],
    });
    let scratch = Scratch::new();
    let entry = scratch.fixture("a", json!({ "offers": offers }));
    scratch.configure(json!({ "expose": { "tools": ["a::*"] }, "mcpServers": { "a": entry } }));
    let mut window = scratch.window();
    window.ok("a::bare", json!({}));
    assert_eq!(
        window.request("tools/list", json!({}))["tools"]
            .as_array()
            .unwrap()[5..],
        [
            json!({ "name": "a__any", "inputSchema": { "properties": { "v": {} }, "type": "object" } }),
            json!({ "name": "a__bare", "inputSchema": { "type": "object" } }),
            json!({ "name": "a__php", "inputSchema": { "type": "object" } }),
        ]
    );
    let prompts = window.request("prompts/list", json!({}));
    let prompt = prompts["prompts"].as_array().unwrap().last().unwrap();
    assert_eq!(prompt["arguments"], json!([{ "name": "x" }]));
    assert_eq!(
        window.request("resources/list", json!({}))["resources"],
        json!([{ "uri": "notes://a", "name": "notes://a" }])
    );
}

#[test]
fn an_argument_may_name_a_variable_of_its_own_entry() {
    for (program, expected) in [
        ("bridge", "Auth:Bearer made-up"),
        ("mcp-remote", "Auth:${AUTH}"),
    ] {
        let args = json!(["{}", program, "Auth:${AUTH}"]);
        let entry = json!({ "args": args, "env": { "AUTH": "Bearer made-up" } });
        let scratch = Scratch::with_server(json!({}), entry);
        assert_eq!(scratch.window().whoami("a")["args"][1], expected);
    }
}
