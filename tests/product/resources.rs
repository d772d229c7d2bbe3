//! Servers' resources: their URIs, reading them, and subscribing to changes.

use crate::support::*;

/// A home with servers `a` and `b`. Each has `x://same`, a resource of its own and a template.
fn two_servers() -> Scratch {
    let scratch = Scratch::new();
    let entry = |label| {
        let offers = json!({
            "resources": [
                { "uri": "x://same", "name": "same" },
                { "uri": format!("x://{label}"), "name": "own" },
            ],
            "resourceTemplates": [{ "uriTemplate": format!("{label}://{{id}}"), "name": "t" }],
        });
        scratch.fixture(label, json!({ "offers": offers }))
    };
    scratch.serve(json!({ "a": entry("a"), "b": entry("b") }));
    scratch
}

/// Arguments that make `act` return links to these URIs.
fn link_to(uris: &[&str]) -> Value {
    let links: Vec<_> = uris
        .iter()
        .map(|uri| json!({ "type": "resource_link", "uri": uri, "name": "l" }))
        .collect();
    json!({ "result": { "content": links } })
}

/// Asserts that reading `uri` asks server `b` for `original`.
#[track_caller]
fn assert_read_from_b(window: &mut Window, uri: &str, original: &str) {
    let content = &window.request("resources/read", json!({ "uri": uri }))["contents"][0];
    assert_eq!(content["uri"], uri);
    assert_eq!(content["text"], format!("b {original:?}"));
}

#[test]
fn only_a_uri_that_two_servers_list_is_prefixed() {
    let scratch = two_servers();
    let listed = scratch.window().request("resources/list", json!({}));
    assert_eq!(
        column(&listed["resources"], "uri"),
        [
            "mcp-router://a/x://same",
            "x://a",
            "mcp-router://b/x://same",
            "x://b"
        ]
    );
}

#[test]
fn a_resource_is_read_from_the_server_that_lists_it() {
    let scratch = two_servers();
    let mut window = scratch.window().settled();
    assert_read_from_b(&mut window, "mcp-router://b/x://same", "x://same");
    assert_read_from_b(&mut window, "x://b", "x://b");
    assert_read_from_b(&mut window, "b://7", "b://7");
}

#[test]
fn an_unlisted_resource_is_read_from_the_server_that_linked_to_it() {
    let scratch = two_servers();
    let mut window = scratch.window().settled();
    let error = window.error("resources/read", json!({ "uri": "x://linked" }));
    assert_eq!(error["code"], -32002);
    window.ok("b::act", link_to(&["x://linked"]));
    assert_read_from_b(&mut window, "x://linked", "x://linked");
}

#[test]
fn a_link_cannot_take_over_another_servers_uri() {
    let scratch = two_servers();
    let mut window = scratch.window().settled();
    window.ok("b::act", link_to(&["x://linked"]));
    let result = window.execute("a::act", link_to(&["x://linked", "x://b", "x://a"]));
    assert_eq!(
        column(&result["content"], "uri"),
        ["mcp-router://a/x://linked", "mcp-router://a/x://b", "x://a"]
    );
    assert_read_from_b(&mut window, "x://linked", "x://linked");
    assert_read_from_b(&mut window, "x://b", "x://b");
}

#[test]
fn notifications_reach_the_windows_that_subscribed() {
    for client_revision in ERAS {
        for server_revision in ERAS {
            println!("client {client_revision}, server {server_revision}");
            assert_notifications_reach_subscribers(client_revision, server_revision);
        }
    }
}

fn assert_notifications_reach_subscribers(client_revision: &str, server_revision: &str) {
    const UPDATED: &str = "notifications/resources/updated";
    let scratch = Scratch::new();
    let fixture = scratch.fixture(
        "a",
        json!({
            "revision": server_revision,
            "offers": { "resources": [{ "uri": "x://r", "name": "r" }] },
        }),
    );
    scratch.serve(json!({ "a": with(fixture, json!({ "scope": "shared" })) }));
    let mut bystander = scratch.window().settled();
    let mut subscriber = scratch.attended_window(client_revision);
    if client_revision == STATELESS {
        let wanted = json!({ "promptsListChanged": true, "resourceSubscriptions": ["x://r"] });
        subscriber.start("subscriptions/listen", json!({ "notifications": wanted }));
        subscriber.hear("notifications/subscriptions/acknowledged");
    } else {
        subscriber.request("resources/subscribe", json!({ "uri": "x://r" }));
    }

    let steps = json!([
        { "notify": { "method": UPDATED, "params": { "uri": "x://r" } } },
        { "grow": "prompts" },
    ]);
    bystander.ok("a::act", json!({ "steps": steps }));
    let update = &subscriber.hear(UPDATED)["params"];
    assert_eq!(update["uri"], "x://r");
    assert_eq!(
        update.get("_meta").is_some(),
        client_revision == STATELESS,
        "{update}"
    );
    subscriber.hear("notifications/prompts/list_changed");
    // A window with a session hears of changed lists without subscribing.
    bystander.hear("notifications/prompts/list_changed");
    for message in &bystander.heard {
        assert_ne!(message["method"], UPDATED);
    }
}

#[test]
fn a_second_subscriber_asks_again_if_the_first_is_refused() {
    let scratch = Scratch::new();
    let offers = json!({ "resources": [{ "uri": "x://r", "name": "r" }] });
    let options = json!({ "quirk": "refusesFirstSubscription", "offers": offers });
    let entry = with(
        scratch.fixture("a", options),
        json!({ "cwd": scratch.root, "scope": "shared" }),
    );
    scratch.serve(json!({ "a": entry }));
    let mut first = scratch.window();
    let mut second = scratch.window();
    let refused = first.start("resources/subscribe", json!({ "uri": "x://r" }));
    scratch.wait_for_journal("a", "resources/subscribe", 1);
    let accepted = second.start("resources/subscribe", json!({ "uri": "x://r" }));
    second.whoami("a");
    scratch.write("answer", "");
    assert!(first.wait(refused)["error"].is_object());
    assert_eq!(second.wait(accepted)["result"], json!({}));
    assert_eq!(scratch.journal("a", "resources/subscribe").len(), 2);
}
