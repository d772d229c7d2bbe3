//! The tools with which an agent adds and removes servers, if `trust.agentsMayManage` allows it.

use crate::support::*;

const CONFIG: &str = ".mcp-router/config.json";

/// Writes a config that has a comment and no servers.
fn configure(scratch: &Scratch, agents_may_manage: bool) {
    let config = json!({
        "search": { "mode": "keyword" },
        "trust": { "agentsMayManage": agents_may_manage },
    });
    scratch.write(CONFIG, format!("// mine\n{config}"));
}

/// Arguments that make `router::add_server` add the fixture as `new`.
fn new_server(scratch: &Scratch) -> Value {
    with(json!({ "name": "new" }), scratch.fixture("new", json!({})))
}

#[test]
fn an_agent_manages_nothing_unless_the_user_allows_it() {
    let scratch = Scratch::new();
    configure(&scratch, false);
    let mut window = scratch.window();
    for id in [
        "router::add_server",
        "router::remove_server",
        "router::register_tool",
    ] {
        assert_has(
            &window.refusal(id, new_server(&scratch)),
            &["agentsMayManage"],
        );
    }
    let reply = window.call_text("register_tool", json!({ "id": "x", "name": "x" }));
    assert_has(&reply, &["agentsMayManage"]);
}

#[test]
fn an_agent_manages_servers_once_the_user_allows_it() {
    let scratch = Scratch::new();
    configure(&scratch, false);
    let mut window = scratch.window();
    configure(&scratch, true);
    eventually("router::add_server is offered", || {
        window
            .search("add server")
            .contains(&"router::add_server".into())
    });

    window.ok("router::add_server", new_server(&scratch));
    let alias = json!({ "id": "parrot", "name": "echo", "server": "new" });
    window.ok("router::register_tool", alias);
    assert_eq!(window.ok("parrot", json!({ "message": "hi" })), "hi");
    assert_has(&scratch.read(CONFIG), &["// mine", "\"new\""]);

    window.ok("router::remove_server", json!({ "name": "new" }));
    assert_lacks(&window.servers(), &["new |"]);
    assert_lacks(&scratch.read(CONFIG), &["\"new\""]);
}
