//! The HTTP way in.

use crate::support::*;

fn listening() -> Value {
    json!({ "http": { "listen": "127.0.0.1:0", "allowedHosts": ["team.example"] } })
}

#[test]
fn rest_discovers_provisions_registers_and_executes() {
    let scratch = Scratch::with_server(listening(), json!({ "tags": ["demo"] }));
    let http = Http::of(&scratch);
    let found = http
        .post(
            "/api/tools/discover",
            json!({ "query": "repeat", "context": "a message", "tags": ["demo"], "limit": 1 }),
        )
        .json();
    let expected = json!({ "tool_id": "a::echo", "name": "echo", "server": "a", "matched_tags": ["demo"], "description": "Repeat a message back" });
    assert_eq!(with(found["tools"][0].clone(), expected), found["tools"][0]);
    assert!(
        found["query_id"].is_string()
            && found["timestamp"].is_string()
            && found["tools"][0]["score"].as_f64() <= Some(1.0)
    );

    let ids = json!(["a::echo", "a_lines", "a::nothing"]);
    for (limits, count) in [
        (json!({}), 2),
        (json!({ "max_tools": 1 }), 1),
        (
            json!({ "context_tokens": found["tools"][0]["estimated_tokens"] }),
            1,
        ),
    ] {
        let given = http
            .post(
                "/api/tools/provision",
                with(json!({ "tool_ids": ids }), limits),
            )
            .json();
        assert_eq!(
            (
                given["tools"].as_array().unwrap().len(),
                &given["metadata"]["gating_applied"]
            ),
            (count, &json!(count == 1))
        );
    }

    let usurper = json!({ "id": "a::echo", "name": "whoami", "server": "a" });
    assert_has(
        &http.post("/api/tools/register", usurper).text,
        &["a server's own tool"],
    );
    http.post(
        "/api/tools/register",
        json!({ "id": "parrot", "name": "echo", "description": "Squawk", "server": "a" }),
    );
    assert_eq!(
        http.post("/api/tools/discover", json!({ "query": "squawk" }))
            .json()["tools"][0]["tool_id"],
        "parrot"
    );
    scratch.run(&["stop"]).ok();
    let http = Http::of(&scratch);
    assert_eq!(
        text_of(
            &http
                .post(
                    "/api/proxy/execute",
                    json!({ "tool_id": "parrot", "arguments": { "message": "hi" } })
                )
                .json()["result"]
        ),
        "hi"
    );

    let api = http.get("/openapi.json").json();
    assert!(
        api["paths"]["/api/tools/discover"]["post"].is_object()
            && api["components"]["schemas"]["DiscoverRequest"]["properties"]["query"].is_object()
    );
    assert_has(
        &http.get("/metrics").text,
        &[r#"mcp_router_calls_total{server="a",outcome="ok"} 1"#],
    );
    assert_eq!(http.get("/api/admin/summary").json()["usage"]["calls"], 1);
}

#[test]
fn every_error_is_json_with_its_status() {
    let scratch = Scratch::with_server(
        listening(),
        json!({ "deny": ["lines"], "tools": { "act": { "callMs": 50 } } }),
    );
    let http = Http::of(&scratch);
    let execute = |body| http.post("/api/proxy/execute", body);
    for (reply, status) in [
        (execute(json!({ "tool_id": "a::echo" })), 400),
        (execute(json!({ "tool_id": "a::lines" })), 403),
        (execute(json!({ "tool_id": "b::x" })), 404),
        (execute(json!({})), 422),
        (execute(json!({ "tool_id": "x".repeat(4 << 20) })), 413),
        (
            execute(
                json!({ "tool_id": "a::act", "arguments": { "steps": [{ "sleep": 600_000 }] } }),
            ),
            504,
        ),
        (
            http.send("POST", "/api/tools/discover", &[], "{".into()),
            400,
        ),
        (http.get("/api/tools/discover"), 405),
        (http.get("/nothing"), 404),
    ] {
        assert!(
            reply.status == status && reply.json()["message"].is_string(),
            "{} {}",
            reply.status,
            reply.text
        );
    }
    assert_has(
        &execute(json!({ "tool_id": "x".repeat(4 << 20) })).text,
        &["4 MiB"],
    );
    assert!(!http.get("/metrics").text.contains("server=\"b\""));
}

#[test]
fn token_host_and_origin_are_checked_on_every_route() {
    let scratch = Scratch::with_server(listening(), json!({}));
    let http = Http::of(&scratch);
    for path in [
        "/health",
        "/mcp",
        "/metrics",
        "/docs",
        "/redoc",
        "/openapi.json",
        "/admin/dashboard",
        "/api/admin/summary",
        "/api/proxy/execute",
        "/nothing",
    ] {
        for token in ["", "Bearer wrong", &http.bearer[..http.bearer.len() - 1]] {
            let status = fetch(
                "GET",
                &format!("{}{path}", http.origin),
                &[("authorization", token)],
                String::new(),
            )
            .status;
            assert_eq!(status, if path == "/health" { 200 } else { 401 }, "{path}");
        }
        for header in [
            ("host", "other.example"),
            ("host", "localhost.other.example"),
            ("host", "other.example@localhost"),
            ("origin", "http://other.example"),
            ("origin", "null"),
        ] {
            assert_eq!(
                http.send("GET", path, &[header], String::new()).status,
                403,
                "{path} {header:?}"
            );
        }
    }
    let allowed = http.send(
        "GET",
        "/health",
        &[
            ("host", "team.example:8000"),
            ("origin", "https://team.example"),
        ],
        String::new(),
    );
    assert!(allowed.status == 200 && !allowed.headers.contains_key("access-control-allow-origin"));
}

#[test]
fn the_dashboards_link_works_once_and_its_cookie_executes_nothing() {
    let scratch = Scratch::with_server(json!({}), json!({}));
    scratch.run(&["servers"]).ok();
    assert!(scratch.report(&["status"])["http"].is_null());
    let link = scratch.run(&["dashboard", "--no-open"]).ok();
    let [first, second] = [(); 2].map(|()| fetch("GET", link.trim(), &[], String::new()));
    assert_eq!((first.status, second.status), (303, 401));
    let (origin, cookie) = (
        link.split("/admin").next().unwrap(),
        first.headers["set-cookie"]
            .to_str()
            .unwrap()
            .split(';')
            .next()
            .unwrap(),
    );
    let with_cookie = |method, path| {
        fetch(
            method,
            &format!("{origin}{path}"),
            &[("cookie", cookie), ("content-type", "application/json")],
            "{}".into(),
        )
    };
    for path in [
        "/admin/dashboard",
        "/api/admin/summary",
        "/api/admin/search?query=repeat",
        "/docs",
        "/redoc",
        "/openapi.json",
    ] {
        let reply = with_cookie("GET", path);
        assert!(
            reply.status == 200
                && reply.headers["content-security-policy"]
                    .to_str()
                    .unwrap()
                    .starts_with("default-src 'none'"),
            "{path}"
        );
    }
    assert!(
        ["/mcp", "/api/proxy/execute", "/api/tools/register"]
            .into_iter()
            .all(|path| with_cookie("POST", path).status == 401)
    );
    assert_eq!(scratch.sql("SELECT * FROM searches"), json!([]));
}

#[test]
fn http_settings_apply_live() {
    let scratch = Scratch::with_server(listening(), json!({}));
    let mut http = Http::of(&scratch);
    scratch.configure(json!({ "http": { "listen": "127.0.0.1:0", "token": "a-new-token" } }));
    eventually("the old token is refused", || {
        http.get("/metrics").status == 401
    });
    http.bearer = "Bearer a-new-token".into();
    assert_eq!(http.get("/metrics").status, 200);
    scratch.configure(json!({ "http": { "listen": "0.0.0.0:0", "token": false } }));
    eventually("it says why not", || {
        scratch.run(&["status"]).ok().contains("loopback only")
    });
    eventually("the port is closed", || {
        std::net::TcpStream::connect(http.origin.strip_prefix("http://").unwrap()).is_err()
    });
}

#[test]
fn one_router_is_anothers_downstream_in_either_era() {
    let inner = Scratch::with_server(listening(), json!({}));
    let http = Http::of(&inner);
    for era in ["2025-11-25", STATELESS] {
        let outer = Scratch::new();
        outer.serve(json!({ "team": { "url": format!("{}/mcp", http.origin), "headers": { "Authorization": http.bearer }, "protocol": era } }));
        let mut window = outer.attended_window("2025-11-25");
        window.answers["elicitation/create"] = json!({ "action": "accept" });
        let steps = json!({ "steps": [{ "progress": 5 }, { "ask": { "it": elicitation() } }] });
        let id = window.start_tool(
            "team::execute_tool",
            json!({ "id": "a::act", "arguments": steps }),
        );
        assert_has(&text_of(&window.wait(id)["result"]), &["accept"]);
        assert_eq!(
            window.hear("notifications/progress")["params"]["progress"],
            5
        );
        assert_eq!(
            inner.report(&["status"])["clients"],
            u8::from(era != STATELESS)
        );

        let id = window.start_tool(
            "team::execute_tool",
            json!({ "id": "a::act", "arguments": { "steps": [{ "progress": 0 }, { "sleep": 600_000 }] } }),
        );
        window.hear("notifications/progress");
        window.send(json!({ "method": "notifications/cancelled", "params": { "requestId": id } }));
        eventually("it is cancelled", || {
            inner.journal("a", "notifications/cancelled").len() == 1
        });
        inner.run(&["restart", "a"]).ok();
        std::fs::remove_file(inner.path("a.journal")).unwrap();
    }
}

#[test]
fn the_relay_toolset_lists_the_rest_operations() {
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
    let mut call = |name, arguments| text_of(&window.call(name, arguments));
    assert_eq!(
        parsed(&call("discover_tools", json!({ "query": "repeat" })))["tools"][0]["tool_id"],
        "a::echo"
    );
    assert_eq!(
        parsed(&call("provision_tools", json!({ "tool_ids": ["a_echo"] })))["tools"][0]["parameters"]
            ["required"],
        json!(["message"])
    );
    assert_eq!(
        call(
            "execute_tool",
            json!({ "tool_id": "a_echo", "arguments": { "message": "hi" } })
        ),
        "hi"
    );
    assert_eq!(
        parsed(&call("list_mcp_servers", json!({})))["servers"][0]["name"],
        "a"
    );
}
