//! The REST routes, the `relay` toolset that mirrors them, and MCP over HTTP.

use crate::support::*;

/// Starts a daemon that listens for HTTP, with the keys of `entry` added to its server `a`.
fn listening(entry: Value) -> (Scratch, Http) {
    let scratch = Scratch::with_server(json!({ "http": { "listen": "127.0.0.1:0" } }), entry);
    let http = Http::of(&scratch);
    (scratch, http)
}

fn execute(http: &Http, body: Value) -> Reply {
    http.post("/api/proxy/execute", body)
}

#[test]
fn discover_describes_the_tools_that_it_finds() {
    let (_scratch, http) = listening(json!({ "tags": ["demo"] }));
    let query = json!({ "query": "repeat", "context": "a message", "tags": ["demo"], "limit": 1 });
    let found = http.post("/api/tools/discover", query).json();
    let tool = &found["tools"][0];
    let expected = json!({
        "tool_id": "a::echo",
        "name": "echo",
        "server": "a",
        "matched_tags": ["demo"],
        "description": "Repeat a message back",
    });
    assert_eq!(*tool, with(tool.clone(), expected));
    assert!(tool["score"].as_f64() <= Some(1.0), "{found}");
    assert!(found["query_id"].is_string(), "{found}");
    assert!(found["timestamp"].is_string(), "{found}");
}

#[test]
fn provision_keeps_within_its_limits() {
    let (_scratch, http) = listening(json!({}));
    let found = http
        .post("/api/tools/discover", json!({ "query": "repeat" }))
        .json();
    let tokens_of_one = &found["tools"][0]["estimated_tokens"];
    for (limits, count, is_gated) in [
        (json!({}), 2, false),
        (json!({ "max_tools": 1 }), 1, true),
        (json!({ "context_tokens": tokens_of_one }), 1, true),
    ] {
        let ids = json!({ "tool_ids": ["a::echo", "a_lines", "a::nothing"] });
        let given = http
            .post("/api/tools/provision", with(ids, limits.clone()))
            .json();
        assert_eq!(given["tools"].as_array().unwrap().len(), count, "{limits}");
        assert_eq!(given["metadata"]["gating_applied"], is_gated, "{limits}");
    }
}

#[test]
fn register_refuses_the_id_of_a_servers_own_tool() {
    let (_scratch, http) = listening(json!({}));
    let registration = json!({ "id": "a::echo", "name": "whoami", "server": "a" });
    assert_has(
        &http.post("/api/tools/register", registration).text,
        &["a server's own tool"],
    );
}

#[test]
fn a_registered_tool_is_usable_even_after_a_restart() {
    let (scratch, http) = listening(json!({}));
    let parrot = json!({ "id": "parrot", "name": "echo", "description": "Squawk", "server": "a" });
    http.post("/api/tools/register", parrot);
    let found = http
        .post("/api/tools/discover", json!({ "query": "squawk" }))
        .json();
    assert_eq!(found["tools"][0]["tool_id"], "parrot");

    scratch.run(&["stop"]).ok();
    let http = Http::of(&scratch);
    let reply = execute(
        &http,
        json!({ "tool_id": "parrot", "arguments": { "message": "hi" } }),
    );
    assert_eq!(text_of(&reply.json()["result"]), "hi");
    // The call counts for the server behind the alias.
    assert_has(
        &http.get("/metrics").text,
        &[r#"mcp_router_calls_total{server="a",outcome="ok"} 1"#],
    );
}

#[test]
fn the_openapi_document_describes_the_routes() {
    let (_scratch, http) = listening(json!({}));
    let api = http.get("/openapi.json").json();
    assert_eq!(
        api["paths"]["/api/tools/discover"]["post"]["operationId"],
        "post_tools_discover"
    );
    assert!(api["paths"]["/api/tools/discover"]["post"].is_object());
    assert!(api["components"]["schemas"]["DiscoverRequest"]["properties"]["query"].is_object());
}

#[test]
fn the_admin_summary_counts_calls() {
    let (_scratch, http) = listening(json!({}));
    execute(&http, json!({ "tool_id": "a::whoami" }));
    assert_eq!(http.get("/api/admin/summary").json()["usage"]["calls"], 1);
}

#[test]
fn an_unknown_server_gets_no_metrics() {
    let (_scratch, http) = listening(json!({}));
    execute(&http, json!({ "tool_id": "b::x" }));
    assert_lacks(&http.get("/metrics").text, &["server=\"b\""]);
}

#[test]
fn a_metrics_label_is_escaped_once() {
    let scratch = Scratch::new();
    let servers = json!({ r#"say "a\b""#: scratch.fixture("a", json!({})) });
    scratch.configure(json!({ "http": { "listen": "127.0.0.1:0" }, "mcpServers": servers }));
    assert_has(
        &Http::of(&scratch).get("/metrics").text,
        &[r#"server="say \"a\\b\"""#],
    );
}

/// Opens a session at `path`, and returns its id.
fn open_session(http: &Http, path: &str) -> String {
    let client = json!({ "name": "editor", "version": "1" });
    let params = json!({ "protocolVersion": STATEFUL, "capabilities": {}, "clientInfo": client });
    let request = json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params });
    http.post(path, request).headers["mcp-session-id"]
        .to_str()
        .unwrap()
        .to_owned()
}

fn ping_status(http: &Http, path: &str, session: &str) -> u16 {
    let ping = json!({ "jsonrpc": "2.0", "id": 2, "method": "ping" });
    http.send(
        "POST",
        path,
        &[("mcp-session-id", session)],
        ping.to_string(),
    )
    .status
}

#[test]
fn the_mcp_path_may_end_with_a_slash() {
    let (_scratch, http) = listening(json!({}));
    assert_eq!(
        ping_status(&http, "/mcp/", &open_session(&http, "/mcp/")),
        200
    );
}

#[test]
fn sessions_that_are_never_closed_give_way_and_lock_no_editor_out() {
    let (scratch, http) = listening(json!({}));
    let sessions = Vec::from_iter((0..520).map(|_| open_session(&http, "/mcp")));
    assert_eq!(ping_status(&http, "/mcp", &sessions[263]), 404);
    assert_eq!(ping_status(&http, "/mcp", &sessions[264]), 200);
    scratch.window().whoami("a");
}

#[track_caller]
fn assert_json_error(reply: &Reply, status: u16) {
    assert_eq!(reply.status, status, "{}", reply.text);
    assert!(reply.json()["message"].is_string(), "{}", reply.text);
}

#[test]
fn every_error_is_json_with_its_status() {
    let entry = json!({ "deny": ["lines"], "tools": { "act": { "callMs": 50 } } });
    let (_scratch, http) = listening(entry);
    assert_json_error(&execute(&http, json!({ "tool_id": "a::echo" })), 400);
    assert_json_error(&execute(&http, json!({ "tool_id": "a::lines" })), 403);
    assert_json_error(&execute(&http, json!({ "tool_id": "b::x" })), 404);
    assert_json_error(&execute(&http, json!({})), 422);
    let oversized = execute(&http, json!({ "tool_id": "x".repeat(4 << 20) }));
    assert_json_error(&oversized, 413);
    assert_has(&oversized.text, &["4 MiB"]);
    let slow = json!({ "tool_id": "a::act", "arguments": { "steps": [{ "sleep": 600_000 }] } });
    assert_json_error(&execute(&http, slow), 504);
    assert_json_error(
        &http.send("POST", "/api/tools/discover", &[], "{".into()),
        400,
    );
    assert_json_error(&http.get("/api/tools/discover"), 405);
    assert_json_error(&http.get("/nothing"), 404);
}

#[test]
fn the_relay_toolset_offers_the_rest_operations_as_tools() {
    let scratch = Scratch::with_server(json!({ "toolset": "relay" }), json!({}));
    let mut window = scratch.window().settled();
    assert_eq!(
        window.tool_names(),
        [
            "discover_tools",
            "provision_tools",
            "execute_tool",
            "list_mcp_servers",
            "register_tool"
        ]
    );
    let found = parsed(&window.call_text("discover_tools", json!({ "query": "repeat" })));
    assert_eq!(found["tools"][0]["tool_id"], "a::echo");
    let given = parsed(&window.call_text("provision_tools", json!({ "tool_ids": ["a_echo"] })));
    assert_eq!(
        given["tools"][0]["parameters"]["required"],
        json!(["message"])
    );
    let call = json!({ "tool_id": "a_echo", "arguments": { "message": "hi" } });
    assert_eq!(window.call_text("execute_tool", call), "hi");
    let listed = parsed(&window.call_text("list_mcp_servers", json!({})));
    assert_eq!(listed["servers"][0]["name"], "a");
}

#[test]
fn a_router_can_be_another_routers_server_in_either_era() {
    let (inner, http) = listening(json!({}));
    for era in ERAS {
        let outer = Scratch::new();
        outer.serve(json!({
            "team": {
                "url": format!("{}/mcp", http.origin),
                "headers": { "Authorization": http.bearer },
                "protocol": era,
            },
        }));
        let mut window = outer.attended_window(STATEFUL);
        window.answers["elicitation/create"] = json!({ "action": "accept" });
        let act = |steps| json!({ "id": "a::act", "arguments": { "steps": steps } });

        let steps = json!([{ "progress": 5 }, { "ask": { "it": elicitation() } }]);
        let id = window.start_tool("team::execute_tool", act(steps));
        assert_has(&text_of(&window.wait(id)["result"]), &["accept"]);
        let progress = window.hear("notifications/progress");
        assert_eq!(progress["params"]["progress"], 5, "{era}");
        let sessions = if era == STATELESS { 0 } else { 1 };
        assert_eq!(inner.report(&["status"])["clients"], sessions, "{era}");

        let steps = json!([{ "progress": 0 }, { "sleep": 600_000 }]);
        let id = window.start_tool("team::execute_tool", act(steps));
        window.hear("notifications/progress");
        window.cancel(id);
        inner.wait_for_journal("a", "notifications/cancelled", 1);

        inner.run(&["restart", "a"]).ok();
        std::fs::remove_file(inner.path("a.journal")).unwrap();
    }
}

#[test]
fn the_history_tells_stateless_clients_apart() {
    let (scratch, http) = listening(json!({}));
    let call = |client: &str, id: &str, arguments: Value| {
        let meta = json!({
            "io.modelcontextprotocol/protocolVersion": STATELESS,
            "io.modelcontextprotocol/clientCapabilities": {},
            "io.modelcontextprotocol/clientInfo": { "name": client, "version": "1" },
        });
        let arguments = json!({ "id": id, "arguments": arguments });
        let params = json!({ "name": "execute_tool", "arguments": arguments, "_meta": meta });
        let request =
            json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
        let headers = [
            ("mcp-protocol-version", STATELESS),
            ("mcp-method", "tools/call"),
            ("mcp-name", "execute_tool"),
        ];
        http.send("POST", "/mcp", &headers, request.to_string());
    };
    let wait = json!({ "steps": [{ "await": scratch.path("done") }] });
    std::thread::scope(|scope| {
        scope.spawn(|| call("slow", "a::act", wait));
        scratch.wait_for_journal("a", "tools/call", 1);
        call("quick", "a::whoami", json!({}));
        scratch.write("done", "");
    });
    execute(
        &http,
        json!({ "tool_id": "a::echo", "arguments": { "message": "x" } }),
    );
    assert_eq!(
        scratch.sql("SELECT client FROM calls ORDER BY tool"),
        json!([{ "client": "slow" }, { "client": null }, { "client": "quick" }])
    );
}

#[test]
fn the_openapi_document_gives_every_error_as_json() {
    let (_scratch, http) = listening(json!({}));
    let api = http.get("/openapi.json");
    assert_lacks(&api.text, &["text/plain"]);
    for (path, method) in [
        ("/mcp", "post"),
        ("/metrics", "get"),
        ("/api/proxy/execute", "post"),
    ] {
        let error = &api.json()["paths"][path][method]["responses"]["default"];
        assert_eq!(error["$ref"], "#/components/responses/Error", "{path}");
    }
}

#[test]
fn the_examples_in_the_openapi_document_work() {
    let scratch = Scratch::new();
    let offers = json!({ "offers": { "tools": [tool("get_current_time", "")] } });
    scratch.configure(json!({
        "http": { "listen": "127.0.0.1:0" },
        "mcpServers": { "time": scratch.fixture("time", offers) },
    }));
    let http = Http::of(&scratch);
    let api = http.get("/openapi.json").json();
    let mut tried = 0;
    for (path, operations) in api["paths"].as_object().unwrap() {
        if let Some(post) = operations.get("post") {
            let reply = http.post(
                path,
                post["requestBody"]["content"]["application/json"]["example"].clone(),
            );
            assert_eq!(reply.status, 200, "{path}: {}", reply.text);
            tried += 1;
        }
    }
    assert_eq!(tried, 5);
}

#[test]
fn the_admin_search_does_not_call_a_failed_server_starting() {
    let (_scratch, http) = listening(json!({ "command": "no-such-program-here" }));
    let notes = http.get("/api/admin/search?query=x").json()["notes"].to_string();
    assert_has(&notes, &["Unavailable"]);
}
