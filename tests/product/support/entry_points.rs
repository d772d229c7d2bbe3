//! Calls one tool through every entry point that the router has, to show that a rule holds on all.

use super::{Http, STATELESS, Scratch, Value, json, with};

/// The one entry point that may refuse without the reason: an alias of a hidden tool is hidden too.
const ALIAS: &str = "a registered alias";

/// Adds the settings that [`call_everywhere`] needs to a config.
pub fn with_every_entry_point(config: Value) -> Value {
    let settings = json!({ "http": { "listen": "127.0.0.1:0" }, "expose": { "tools": ["a::*"] } });
    with(settings, config)
}

/// Calls the tool `name` of server `a`, and returns each entry point's name and reply.
pub fn call_everywhere(scratch: &Scratch, name: &str) -> Vec<(&'static str, String)> {
    let http = Http::of(scratch);
    let mut window = scratch.window().settled();
    let id = format!("a::{name}");
    let alias = format!("alias-{name}");
    let exposed = window.start("tools/call", json!({ "name": format!("a__{name}") }));
    let registration = json!({ "id": alias, "name": name, "server": "a" });
    let registered = http.post("/api/tools/register", registration);
    assert_eq!(registered.status, 200, "{}", registered.text);

    let script = json!({ "code": format!("return await call('{id}')") });
    let over_rest = |id: &str| {
        http.post("/api/proxy/execute", json!({ "tool_id": id }))
            .text
    };
    vec![
        ("an exposed tool", window.wait(exposed).to_string()),
        ("execute_tool", window.execute(&id, json!({})).to_string()),
        (
            "an id with an underscore",
            window.execute(&format!("a_{name}"), json!({})).to_string(),
        ),
        ("a script", window.ok("router::run_script", script)),
        ("REST", over_rest(&id)),
        ("MCP over HTTP", call_over_http(&http, &id)),
        (
            "the call command",
            format!("{:?}", scratch.run(&["call", &id])),
        ),
        (ALIAS, over_rest(&alias)),
    ]
}

/// Calls a tool with one stateless request to `/mcp`.
fn call_over_http(http: &Http, id: &str) -> String {
    let request = json!({
        "jsonrpc": "2.0",
        "id": 1,
        "method": "tools/call",
        "params": {
            "name": "execute_tool",
            "arguments": { "id": id },
            "_meta": {
                "io.modelcontextprotocol/protocolVersion": STATELESS,
                "io.modelcontextprotocol/clientCapabilities": {},
            },
        },
    });
    let headers = [
        ("mcp-protocol-version", STATELESS),
        ("mcp-method", "tools/call"),
        ("mcp-name", "execute_tool"),
    ];
    http.send("POST", "/mcp", &headers, request.to_string())
        .text
}

/// Asserts that each entry point refuses the tool with `reason`, and that no call reaches `a`.
#[track_caller]
pub fn assert_refused_everywhere(scratch: &Scratch, name: &str, reason: &str) {
    for (entry_point, reply) in call_everywhere(scratch, name) {
        if entry_point != ALIAS {
            assert!(
                reply.contains(reason),
                "no {reason:?} through {entry_point}: {reply}"
            );
        }
    }
    for call in scratch.journal("a", "tools/call") {
        assert_ne!(call["params"]["name"], name, "a refused call ran");
    }
}
