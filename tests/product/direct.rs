//! Direct mode: `connect --direct SERVER` presents one server as itself.
//!
//! A test of fidelity runs the fixture on its own and behind the router, and compares.

use crate::support::*;

const LISTS: [&str; 4] = [
    "tools/list",
    "prompts/list",
    "resources/list",
    "resources/templates/list",
];

/// The same server twice: on its own, and behind the router.
struct Pair {
    alone: Window,
    routed: Window,
    scratch: Scratch,
}

impl Pair {
    fn new(revision: &str, options: Value) -> Self {
        let server_info = json!({ "name": "notes", "title": "Notes 笔记", "version": "3.1" });
        let options = with(
            json!({ "revision": revision, "serverInfo": server_info, "label": "a" }),
            options,
        );
        let scratch = Scratch::with_fixture(options.clone());
        let capabilities = json!({ "elicitation": {}, "sampling": {} });
        let mut fixture = scratch.environment(fixture_program());
        fixture.arg(
            scratch.fixture("alone", options)["args"][0]
                .as_str()
                .unwrap(),
        );
        let shim = scratch.command(&["connect", "--direct", "a"]);
        Self {
            alone: Window::open(fixture, revision, capabilities.clone()),
            routed: Window::open(shim, revision, capabilities),
            scratch,
        }
    }

    fn both(&mut self) -> [&mut Window; 2] {
        [&mut self.alone, &mut self.routed]
    }

    /// Asserts that a request gets the same reply from both, and returns that reply.
    #[track_caller]
    fn same_reply(&mut self, method: &str, params: Value) -> Value {
        let alone = reply_to(&mut self.alone, method, params.clone());
        let routed = reply_to(&mut self.routed, method, params);
        assert_eq!(routed, alone, "{method}");
        routed
    }

    /// Asserts that `act` gets the same reply from both, and returns that reply.
    #[track_caller]
    fn same_act(&mut self, script: Value) -> Value {
        self.same_reply("tools/call", json!({ "name": "act", "arguments": script }))
    }

    /// Asserts that both send a message with this method, and with the same params.
    #[track_caller]
    fn same_message(&mut self, method: &str) {
        let alone = self.alone.hear(method);
        let routed = self.routed.hear(method);
        assert_eq!(routed["params"], alone["params"], "{method}");
    }
}

/// Sends a request, and returns the reply without its id and the keys that say nothing.
fn reply_to(window: &mut Window, method: &str, params: Value) -> Value {
    let id = window.start(method, params);
    let mut reply = window.wait(id);
    reply["id"].take();
    if let Some(Value::Object(result)) = reply.get_mut("result") {
        // The stateless revision requires the hints for caches, and the fixture gives none.
        result.retain(|key, value| key != "ttlMs" && key != "cacheScope" && !value.is_null());
    }
    reply
}

/// Lists that are in no sorted order, and whose items have every optional part.
fn rich_offers() -> Value {
    json!({
        "tools": [
            {
                "name": "zip.files",
                "title": "Zip",
                "description": "Pack files.\n\n".repeat(400),
                "inputSchema": {
                    "type": "object",
                    "properties": { "z": { "$ref": "#/$defs/path" }, "a": { "nullable": true } },
                    "$defs": { "path": { "type": "string" } },
                },
                "outputSchema": { "type": "object", "required": ["size"] },
                "annotations": { "destructiveHint": true, "vendorHint": 1 },
                "icons": [{ "src": "data:image/png;base64,AA==" }],
                "_meta": { "example.com/ui": "ui://zip" },
                "notInTheSpecification": [1.5],
            },
            tool("execute_tool", "Has the name of a meta-tool"),
            tool("a::b", "Has the form of an id"),
        ],
        "prompts": [
            {
                "name": "review",
                "arguments": [{ "name": "file", "required": true }],
                "result": { "messages": [
                    { "role": "user", "content": { "type": "text", "text": "Review <file>" } },
                ] },
            },
            { "name": "ask", "title": "Ask" },
        ],
        "resources": [
            { "uri": "notes://z", "name": "z", "size": 3 },
            { "uri": "notes://a", "name": "a", "mimeType": "text/plain" },
        ],
        "resourceTemplates": [{ "uriTemplate": "notes://{name}", "name": "note" }],
    })
}

fn open(scratch: &Scratch, revision: &str, flags: &[&str]) -> Window {
    let command = scratch.command(&[&["connect", "--direct", "a"], flags].concat());
    Window::open(command, revision, json!({}))
}

fn direct_window(scratch: &Scratch) -> Window {
    open(scratch, STATEFUL, &[])
}

fn pid_of(window: &mut Window) -> Value {
    parsed(&window.call_text("whoami", json!({})))["pid"].clone()
}

/// Has the server's listing cached, and leaves nothing running.
fn fill_cache(scratch: &Scratch) {
    scratch.run(&["servers"]).ok();
    scratch.run(&["stop"]).ok();
}

/// Sends `initialize` to a direct entry, and returns the message of the error that it gets.
fn handshake_error(scratch: &Scratch, arguments: &[&str]) -> String {
    let request = json!({
        "jsonrpc": "2.0",
        "id": 1,
        "method": "initialize",
        "params": { "protocolVersion": STATEFUL, "capabilities": {} },
    });
    let mut shim = scratch.command(&[&["connect", "--direct"], arguments].concat());
    let reply = parsed(&Ran::of(&mut shim, &format!("{request}\n")).out);
    let message = reply["error"]["message"].as_str();
    message.unwrap_or_else(|| panic!("{reply}")).to_owned()
}

fn log_message(level: &str) -> Value {
    json!({
        "method": "notifications/message",
        "params": { "level": level, "logger": "db", "data": { "rows": 3 } },
    })
}

#[test]
fn the_handshake_is_the_servers_own() {
    for revision in ["2024-11-05", "2025-06-18", STATEFUL] {
        let pair = Pair::new(revision, json!({}));
        assert_eq!(pair.routed.greeting, pair.alone.greeting);
    }
}

#[test]
fn discovery_describes_the_server_itself() {
    let pair = Pair::new(STATELESS, json!({}));
    for key in ["capabilities", "instructions", "_meta"] {
        assert_eq!(pair.routed.greeting[key], pair.alone.greeting[key]);
    }
}

#[test]
fn discovery_is_refused_for_a_server_that_needs_a_handshake() {
    let mut pair = Pair::new(STATEFUL, json!({}));
    let params = json!({ "_meta": {
        "io.modelcontextprotocol/protocolVersion": STATELESS,
        "io.modelcontextprotocol/clientCapabilities": {},
    } });
    for window in pair.both() {
        assert_eq!(
            window.error("server/discover", params.clone())["code"],
            -32601
        );
    }
}

#[test]
fn a_client_with_a_handshake_can_use_a_stateless_server() {
    let scratch = Scratch::with_fixture(json!({ "revision": STATELESS }));
    let mut window = direct_window(&scratch);
    assert_eq!(window.greeting["protocolVersion"], STATEFUL);
    assert_eq!(window.call_text("echo", json!({ "message": "hi" })), "hi");
}

#[test]
fn the_lists_are_the_servers_own() {
    for revision in ERAS {
        let mut pair = Pair::new(revision, json!({ "offers": rich_offers() }));
        for method in LISTS {
            pair.same_reply(method, json!({}));
        }
    }
}

#[test]
fn the_cached_lists_are_the_servers_own() {
    for revision in ERAS {
        let mut pair = Pair::new(revision, json!({ "offers": rich_offers() }));
        pair.scratch.run(&["stop"]).ok();
        let shim = pair.scratch.command(&["connect", "--direct", "a"]);
        pair.routed = Window::open(shim, revision, json!({ "elicitation": {}, "sampling": {} }));
        for method in LISTS {
            pair.same_reply(method, json!({}));
        }
        assert_eq!(pair.scratch.journal("a", "start").len(), 1);
    }
}

#[test]
fn a_definition_keeps_the_order_of_its_keys() {
    let mut pair = Pair::new(STATEFUL, json!({ "offers": rich_offers() }));
    let [alone, routed] = pair.both().map(|it| it.request("tools/list", json!({})));
    assert_eq!(routed["tools"].to_string(), alone["tools"].to_string());
}

#[test]
fn following_the_cursors_gives_each_item_once() {
    let scratch = Scratch::with_fixture(json!({ "offers": rich_offers(), "pageSize": 1 }));
    let mut window = direct_window(&scratch);
    assert_eq!(window.tool_names(), ["zip.files", "execute_tool", "a::b"]);
    let mut names = Vec::new();
    let mut params = json!({});
    loop {
        let page = window.request("resources/list", params);
        names.extend(
            column(&page["resources"], "name")
                .into_iter()
                .map(String::from),
        );
        if page["nextCursor"].is_null() {
            break;
        }
        params = json!({ "cursor": page["nextCursor"] });
    }
    assert_eq!(names, ["z", "a"]);
}

#[test]
fn a_running_server_is_asked_for_lists_that_it_changes_without_notice() {
    let files = Scratch::new();
    let offers = files.write("offers.json", json!({}));
    let mut pair = Pair::new(STATEFUL, json!({ "offersFile": offers }));
    files.write("offers.json", rich_offers());
    for method in ["prompts/list", "resources/list", "resources/templates/list"] {
        pair.same_reply(method, json!({}));
    }
}

#[test]
fn a_window_gets_the_lists_of_its_own_instance() {
    let scratch = Scratch::new();
    let entry = scratch.fixture("a", json!({ "offersFile": "offers.json" }));
    scratch.serve(json!({ "a": with(entry, json!({ "scope": "workspace" })) }));
    let open_in = |project: &str| {
        let offers = json!({
            "tools": [tool(project, "")],
            "resources": [{ "uri": "notes://index", "name": project }],
        });
        scratch.write(&format!("{project}/offers.json"), offers);
        let mut command = scratch.command(&["connect", "--direct", "a", "--wait"]);
        command.current_dir(scratch.path(project));
        Window::open(command, STATEFUL, json!({}))
    };
    for (project, mut window) in [("one", open_in("one")), ("two", open_in("two"))] {
        assert_eq!(window.tool_names(), [project]);
        let listed = window.request("resources/list", json!({}));
        assert_eq!(column(&listed["resources"], "name"), [project]);
    }
}

#[test]
fn a_tool_may_have_any_name() {
    let mut pair = Pair::new(STATEFUL, json!({ "offers": rich_offers() }));
    for name in ["zip.files", "execute_tool", "a::b"] {
        let reply = pair.same_reply("tools/call", json!({ "name": name, "arguments": {} }));
        assert_eq!(text_of(&reply["result"]), "{}");
    }
}

#[test]
fn there_are_no_meta_tools() {
    let mut pair = Pair::new(STATEFUL, json!({}));
    for name in [
        "search_tools",
        "execute_tool",
        "router::run_script",
        "a::echo",
    ] {
        let reply = pair.same_reply("tools/call", json!({ "name": name, "arguments": {} }));
        assert_eq!(reply["error"]["message"], "no such item");
    }
}

#[test]
fn arguments_reach_the_server_unchanged() {
    let mut count = tool("count", "");
    count["inputSchema"]["properties"] = json!({ "n": { "type": "integer" } });
    count["inputSchema"]["required"] = json!(["n"]);
    for revision in ERAS {
        let mut pair = Pair::new(revision, json!({ "offers": { "tools": [count] } }));
        // Search mode would fix or refuse most of these.
        for arguments in [
            json!({ "n": "7" }),
            json!({ "z": null, "n": u64::MAX, "a": 0.1 }),
            json!({}),
            json!("{\"n\": 7}"),
        ] {
            pair.same_reply(
                "tools/call",
                json!({ "name": "count", "arguments": arguments }),
            );
        }
        pair.same_reply("tools/call", json!({ "name": "count" }));
    }
}

#[test]
fn the_clients_own_meta_reaches_the_server() {
    for revision in ERAS {
        let mut pair = Pair::new(revision, json!({}));
        let params = json!({ "name": "whoami", "_meta": { "claudecode/toolUseId": "t1" } });
        let report = parsed(&text_of(&pair.routed.request("tools/call", params)));
        assert_eq!(report["meta"]["claudecode/toolUseId"], "t1");
    }
}

#[test]
fn a_result_passes_unchanged() {
    let link = json!({ "type": "resource_link", "uri": "notes://a", "name": "a" });
    let image = json!({ "type": "image", "data": "AA==", "mimeType": "image/png" });
    for revision in ERAS {
        let mut pair = Pair::new(revision, json!({}));
        for result in [
            json!({ "content": [], "structuredContent": { "size": 3 } }),
            json!({ "content": [link, image], "_meta": { "example.com/cost": 2 }, "more": 1 }),
            json!({ "content": [{ "type": "text", "text": "no" }], "isError": true }),
        ] {
            pair.same_act(json!({ "result": result }));
        }
    }
}

#[test]
fn a_long_result_is_not_cut() {
    for revision in ERAS {
        let mut pair = Pair::new(revision, json!({}));
        let params = json!({ "name": "lines", "arguments": { "count": 50_000 } });
        let reply = pair.same_reply("tools/call", params);
        assert_eq!(text_of(&reply["result"]).lines().count(), 50_000);
    }
}

#[test]
fn an_error_passes_unchanged() {
    let error = json!({ "code": -32050, "message": "over quota", "data": { "retryIn": 3 } });
    for revision in ERAS {
        let mut pair = Pair::new(revision, json!({}));
        let reply = pair.same_act(json!({ "steps": [{ "error": error }] }));
        assert_eq!(reply["error"], error);
        pair.same_reply("prompts/get", json!({ "name": "nonexistent" }));
        pair.same_reply("resources/read", json!({ "uri": "notes://nonexistent" }));
        pair.same_reply("fixture/nonexistent", json!({}));
    }
}

#[test]
fn a_prompt_keeps_its_name() {
    for revision in ERAS {
        let mut pair = Pair::new(revision, json!({ "offers": rich_offers() }));
        let params = json!({ "name": "review", "arguments": { "file": "x.rs" } });
        let reply = pair.same_reply("prompts/get", params);
        assert_has(&reply.to_string(), &["Review x.rs"]);
        let params = json!({
            "ref": { "type": "ref/prompt", "name": "review" },
            "argument": { "name": "file", "value": "x" },
        });
        pair.same_reply("completion/complete", params);
    }
}

#[test]
fn any_uri_is_read_from_the_server() {
    for revision in ERAS {
        let mut pair = Pair::new(revision, json!({ "offers": rich_offers() }));
        for uri in ["notes://a", "other://unlisted", "mcp-router://a/notes://a"] {
            let reply = pair.same_reply("resources/read", json!({ "uri": uri }));
            assert_eq!(reply["result"]["contents"][0]["uri"], uri);
        }
    }
}

#[test]
fn a_method_that_only_the_server_knows_is_passed_on() {
    for revision in ERAS {
        let mut pair = Pair::new(revision, json!({}));
        let reply = pair.same_reply("fixture/reflect", json!({ "value": [1] }));
        assert_eq!(reply["result"]["reflected"], json!([1]));
    }
}

#[test]
fn progress_arrives_under_the_clients_token() {
    for revision in ERAS {
        let mut pair = Pair::new(revision, json!({}));
        let gate = pair.scratch.path("gate");
        let params = json!({
            "name": "act",
            "arguments": { "steps": [{ "progress": 40 }, { "await": gate }] },
            "_meta": { "progressToken": "mine" },
        });
        for window in pair.both() {
            window.start("tools/call", params.clone());
        }
        pair.same_message("notifications/progress");
    }
}

#[test]
fn a_log_message_during_a_call_arrives() {
    for revision in ERAS {
        let mut pair = Pair::new(revision, json!({}));
        let gate = pair.scratch.path("gate");
        let params = json!({
            "name": "act",
            "arguments": { "steps": [{ "notify": log_message("debug") }, { "await": gate }] },
            "_meta": { "io.modelcontextprotocol/logLevel": "debug" },
        });
        for window in pair.both() {
            window.start("tools/call", params.clone());
        }
        pair.same_message("notifications/message");
    }
}

#[test]
fn a_log_message_between_calls_arrives() {
    let mut pair = Pair::new(STATEFUL, json!({}));
    let later = json!({ "exists": pair.scratch.path("gate"), "send": log_message("info") });
    pair.same_act(json!({ "steps": [{ "notifyOnce": later }] }));
    pair.scratch.write("gate", "");
    pair.same_message("notifications/message");
}

#[test]
fn a_running_server_is_told_the_log_level_at_once() {
    let scratch = Scratch::with_plain_server();
    let mut window = direct_window(&scratch);
    window.request("logging/setLevel", json!({ "level": "debug" }));
    let told = scratch.journal("a", "logging/setLevel");
    assert_eq!(told.len(), 1);
    assert_eq!(told[0]["params"]["level"], "debug");
}

#[test]
fn a_notification_that_only_the_server_knows_arrives() {
    let notification = json!({ "method": "notifications/fixture", "params": { "n": 1 } });
    let mut pair = Pair::new(STATEFUL, json!({}));
    pair.same_act(json!({ "steps": [{ "notify": notification }] }));
    pair.same_message("notifications/fixture");
}

#[test]
fn a_changed_list_is_announced() {
    for revision in ERAS {
        let mut pair = Pair::new(revision, json!({}));
        if revision == STATELESS {
            let filter = json!({ "toolsListChanged": true, "promptsListChanged": true });
            pair.routed
                .start("subscriptions/listen", json!({ "notifications": filter }));
            pair.routed.hear("notifications/subscriptions/acknowledged");
        }
        for kind in ["tools", "prompts"] {
            pair.same_act(json!({ "steps": [{ "grow": kind }] }));
            pair.routed
                .hear(format!("notifications/{kind}/list_changed").as_str());
            let [alone, routed] = pair
                .both()
                .map(|it| it.request(&format!("{kind}/list"), json!({})));
            assert_eq!(column(&routed[kind], "name"), column(&alone[kind], "name"));
        }
    }
}

#[test]
fn an_update_of_a_resource_arrives() {
    let mut pair = Pair::new(STATEFUL, json!({}));
    let method = "notifications/resources/updated";
    let update = json!({ "method": method, "params": { "uri": "notes://a" } });
    pair.same_reply("resources/subscribe", json!({ "uri": "notes://a" }));
    pair.same_act(json!({ "steps": [{ "notify": update }] }));
    pair.same_message(method);
}

#[test]
fn the_server_can_ask_the_user() {
    for revision in ERAS {
        let mut pair = Pair::new(revision, json!({}));
        let [alone, routed] = pair.both().map(|window| {
            window.answers["elicitation/create"] = json!({ "action": "accept", "content": {} });
            window.call("act", ask_user())
        });
        assert_eq!(routed, alone);
        pair.same_message("elicitation/create");
    }
}

#[test]
fn a_cancellation_reaches_the_server() {
    let scratch = Scratch::with_plain_server();
    let mut window = direct_window(&scratch);
    let steps = json!({ "steps": [{ "await": scratch.path("never") }] });
    let id = window.start("tools/call", json!({ "name": "act", "arguments": steps }));
    scratch.wait_for_journal("a", "tools/call", 1);
    window.cancel(id);
    scratch.wait_for_journal("a", "notifications/cancelled", 1);
}

#[test]
fn windows_in_either_mode_share_one_process() {
    let scratch = Scratch::with_shared_server();
    let mut first = direct_window(&scratch);
    let pid = pid_of(&mut first);
    assert_eq!(pid_of(&mut direct_window(&scratch)), pid);
    assert_eq!(scratch.window().whoami("a")["pid"], pid);
}

#[test]
fn a_window_starts_only_its_own_server() {
    let scratch = Scratch::new();
    let other = with(
        scratch.fixture("b", json!({})),
        json!({ "scope": "workspace" }),
    );
    scratch.serve(json!({ "a": scratch.fixture("a", json!({})), "b": other }));
    pid_of(&mut direct_window(&scratch));
    assert!(scratch.journal("b", "start").is_empty());
}

#[test]
fn with_a_cache_only_a_call_starts_the_server() {
    for revision in ERAS {
        let scratch = Scratch::with_fixture(json!({ "revision": revision }));
        open(&scratch, revision, &[]).tool_names();
        scratch.run(&["stop"]).ok();
        let mut window = open(&scratch, revision, &[]);
        assert_eq!(window.greeting["instructions"], "Notes of a");
        for method in LISTS {
            window.request(method, json!({}));
        }
        assert_eq!(scratch.journal("a", "start").len(), 1);
        pid_of(&mut window);
        assert_eq!(scratch.journal("a", "start").len(), 2);
    }
}

#[test]
fn wait_starts_the_server_in_spite_of_a_cache() {
    for revision in ERAS {
        let scratch = Scratch::with_fixture(json!({ "revision": revision }));
        fill_cache(&scratch);
        let _window = open(&scratch, revision, &["--wait"]);
        assert_eq!(scratch.journal("a", "start").len(), 2);
    }
}

#[test]
fn wait_fails_the_handshake_of_a_server_that_cannot_start() {
    let scratch = Scratch::new();
    let options = json!({ "diesWhile": scratch.path("broken") });
    scratch.serve(json!({ "a": scratch.fixture("a", options) }));
    fill_cache(&scratch);
    scratch.write("broken", "");
    assert_has(
        &handshake_error(&scratch, &["a", "--wait"]),
        &["fatal: cannot start"],
    );
}

#[test]
fn the_handshake_says_why_there_is_no_server() {
    let scratch = Scratch::with_server(json!({}), json!({ "disabled": true }));
    assert_has(&handshake_error(&scratch, &["a"]), &["mcp-router enable a"]);
    assert_has(&handshake_error(&scratch, &["b"]), &["Unknown server `b`"]);
}

#[test]
fn a_server_that_crashes_is_started_again() {
    let scratch = Scratch::with_plain_server();
    let mut window = direct_window(&scratch);
    let pid = pid_of(&mut window);
    let result = window.call("act", json!({ "steps": [{ "exit": true }] }));
    assert_eq!(result["isError"], true);
    assert_has(&text_of(&result), &["The outcome is unknown"]);
    assert_ne!(pid_of(&mut window), pid);
}

#[test]
fn a_window_outlasts_a_restart_of_its_server_or_the_daemon() {
    for revision in ERAS {
        let scratch = Scratch::with_fixture(json!({ "revision": revision }));
        let mut window = open(&scratch, revision, &[]);
        let pid = pid_of(&mut window);
        scratch.run(&["stop"]).ok();
        assert_eq!(pid_of(&mut window), pid);

        scratch.run(&["restart", "a"]).ok();
        assert_has(&window.call_text("whoami", json!({})), &["state is lost"]);
        assert_ne!(pid_of(&mut window), pid);
        assert_eq!(window.tool_names(), ["echo", "lines", "act", "whoami"]);
    }
}

#[test]
fn the_routers_rules_hide_and_refuse_a_tool() {
    for (rule, value) in [
        ("deny", json!(["e*", "lines", "act"])),
        ("allow", json!(["who*"])),
        ("readOnly", json!(true)),
    ] {
        let scratch = Scratch::with_server(json!({}), json!({ rule: value }));
        let mut window = direct_window(&scratch);
        assert_eq!(window.tool_names(), ["whoami"]);
        // A server may run a tool that it does not list.
        for name in ["act", "extra"] {
            assert_has(&window.call_text(name, json!({})), &[&format!("`{rule}`")]);
        }
        assert!(scratch.journal("a", "tools/call").is_empty());
    }
}

#[test]
fn a_name_that_is_not_text_never_reaches_the_server() {
    // A server in JavaScript would take `["act"]` for `act`.
    let scratch = Scratch::with_server(json!({}), json!({ "deny": ["act"] }));
    let mut window = direct_window(&scratch);
    for params in [json!({ "name": ["act"] }), json!({})] {
        assert_eq!(window.error("tools/call", params)["code"], -32602);
    }
    assert!(scratch.journal("a", "tools/call").is_empty());
}

#[test]
fn confirm_asks_before_a_call() {
    let scratch = Scratch::with_server(json!({}), json!({ "confirm": ["act"] }));
    let command = scratch.command(&["connect", "--direct", "a"]);
    let mut window = Window::open(command, STATEFUL, json!({ "elicitation": {} }));
    for (action, calls) in [("decline", 0), ("accept", 1)] {
        window.answers["elicitation/create"] = json!({ "action": action });
        window.request("tools/call", json!({ "name": "act" }));
        assert_eq!(scratch.journal("a", "tools/call").len(), calls);
    }
}

#[test]
fn a_timeout_in_the_config_applies() {
    let entry = json!({ "tools": { "act": { "callMs": 50 } } });
    let scratch = Scratch::with_server(json!({}), entry);
    let steps = json!({ "steps": [{ "await": scratch.path("never") }] });
    assert_has(
        &direct_window(&scratch).call_text("act", steps),
        &["timed out"],
    );
}

#[test]
fn calls_are_in_the_history() {
    let scratch = Scratch::with_server(json!({}), json!({ "deny": ["lines"] }));
    let mut window = direct_window(&scratch);
    window.call("echo", json!({ "message": "hi" }));
    window.call(
        "act",
        json!({ "result": { "content": [], "isError": true } }),
    );
    window.call("lines", json!({ "count": 1 }));
    let calls = scratch.sql("SELECT tool_id, outcome, client FROM calls ORDER BY tool_id");
    assert_eq!(column(&calls, "tool_id"), ["a::act", "a::echo", "a::lines"]);
    assert_eq!(column(&calls, "outcome"), ["tool_error", "ok", "denied"]);
    assert_eq!(column(&calls, "client"), ["editor"; 3]);
}

#[test]
fn a_malformed_meta_is_invalid_params() {
    let scratch = Scratch::with_plain_server();
    let version = "io.modelcontextprotocol/protocolVersion";
    let capabilities = "io.modelcontextprotocol/clientCapabilities";
    for mut window in [direct_window(&scratch), scratch.window()] {
        for meta in [
            json!(null),
            json!([1]),
            json!({ version: 7 }),
            json!({ version: STATELESS }),
            json!({ version: STATELESS, capabilities: [] }),
        ] {
            let error = window.error("server/discover", json!({ "_meta": meta }));
            assert_eq!(error["code"], -32602, "{meta}");
        }
    }
}
