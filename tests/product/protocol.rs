//! The rest of MCP, between every pair of revisions.

use crate::support::*;

const REVISIONS: [&str; 5] = [
    "2024-11-05",
    "2025-03-26",
    "2025-06-18",
    "2025-11-25",
    STATELESS,
];
const ERAS: [&str; 2] = ["2025-11-25", STATELESS];

#[test]
fn progress_questions_and_trace_context_cross_any_pairing_and_the_tool_runs_once() {
    let scratch = Scratch::new();
    let remotes = ERAS.map(|revision| {
        scratch.remote(&format!("http{revision}"), json!({ "revision": revision }))
    });
    let mut servers: Value = REVISIONS
        .iter()
        .map(|it| {
            (
                it.to_string(),
                scratch.fixture(it, json!({ "revision": it })),
            )
        })
        .collect();
    ERAS.iter().zip(&remotes).for_each(|(era, (_, origin))| {
        servers[format!("http{era}")] = json!({ "url": format!("{origin}/mcp") })
    });
    scratch.serve(servers.clone());
    let sampling =
        json!({ "method": "sampling/createMessage", "params": { "messages": [], "maxTokens": 1 } });
    let steps = json!([{ "progress": 1 }, { "ask": { "first": elicitation() } }, { "progress": 2 }, { "ask": { "second": sampling } }]);
    for (round, revision) in REVISIONS.into_iter().enumerate() {
        let mut window = scratch.attended_window(revision);
        assert!(
            window.greeting["protocolVersion"] == revision
                || window.greeting["supportedVersions"][0] == revision
        );
        window.answers = json!({ "elicitation/create": { "action": "accept" }, "sampling/createMessage": { "model": revision } });
        for server in servers.as_object().unwrap().keys() {
            let meta = json!({ "progressToken": "mine", "traceparent": "00-ab-cd-01" });
            let call = json!({ "name": "execute_tool", "arguments": { "id": format!("{server}::act"), "arguments": { "steps": steps } }, "_meta": meta });
            let result = window.request("tools/call", call);
            assert_eq!(
                parsed(&text_of(&result))["second"]["model"],
                revision,
                "{server}"
            );
            assert_eq!(
                result["resultType"].as_str(),
                (revision == STATELESS).then_some("complete")
            );
            assert_eq!(
                window.hear("elicitation/create")["params"]["message"],
                "Which?"
            );
            for progress in [1, 2] {
                assert_eq!(
                    window.hear("notifications/progress")["params"],
                    json!({ "progressToken": "mine", "progress": progress, "total": 100 })
                );
            }
            let calls = scratch.journal(server, "tools/call");
            assert_eq!(
                (calls.len(), &calls[round]["params"]["_meta"]["traceparent"]),
                (round + 1, &json!("00-ab-cd-01"))
            );
        }
    }
}

#[test]
fn a_stateless_request_is_checked_and_its_state_cannot_be_forged_or_reused() {
    let scratch = Scratch::with_server(json!({}), json!({}));
    let mut window = scratch.attended_window(STATELESS);
    let call = json!({ "name": "execute_tool", "arguments": { "id": "a::act", "arguments": { "steps": [{ "ask": { "it": elicitation() } }] } } });
    let id = window.start("tools/call", call.clone());
    let state = window.wait(id)["result"]["requestState"].clone();
    let again = |state: &Value| {
        with(
            call.clone(),
            json!({ "requestState": state, "inputResponses": { "question": { "action": "decline" } } }),
        )
    };
    assert_eq!(
        window.error("tools/call", again(&json!("forged")))["code"],
        -32602
    );
    assert_eq!(
        scratch
            .attended_window(STATELESS)
            .error("tools/call", again(&state))["code"],
        -32602
    );
    assert_has(
        &text_of(&window.request("tools/call", again(&state))),
        &["decline"],
    );
    assert_eq!(window.error("tools/call", again(&state))["code"], -32602);
    let future = json!({ "_meta": { "io.modelcontextprotocol/protocolVersion": "2099-01-01" } });
    assert_eq!(scratch.window().error("tools/list", future)["code"], -32022);
}

#[test]
fn progress_restarts_the_clock_but_not_the_cap() {
    let limits = |cap| json!({ "timeouts": { "callMs": 2000, "maxCallMs": cap } });
    let steps = json!({ "steps": Value::from_iter((0..25).flat_map(|step| [json!({ "sleep": 100 }), json!({ "progress": step })])) });
    Scratch::with_server(limits(60_000), json!({}))
        .window()
        .ok("a::act", steps.clone());
    assert_has(
        &Scratch::with_server(limits(1000), json!({}))
            .window()
            .refusal("a::act", steps),
        &["maxCallMs"],
    );
}

#[test]
fn equal_ids_do_not_collide_and_a_cancellation_or_a_closed_window_reaches_the_server() {
    let scratch = Scratch::with_server(json!({}), json!({}));
    let mut windows = [scratch.window(), scratch.window(), scratch.window()];
    let held = |number: usize| json!({ "steps": [{ "progress": number }, { "await": scratch.path("go") }], "number": number });
    let ids: Vec<_> = windows
        .iter_mut()
        .enumerate()
        .map(|(number, window)| window.start_tool("a::act", held(number)))
        .collect();
    assert!(ids.iter().all(|id| *id == ids[0]));
    windows.iter_mut().enumerate().for_each(|(number, window)| {
        assert_eq!(
            window.hear("notifications/progress")["params"]["progress"],
            number
        )
    });

    let [mut cancelling, closing, mut patient] = windows;
    cancelling
        .send(json!({ "method": "notifications/cancelled", "params": { "requestId": ids[0] } }));
    drop(closing);
    eventually("both are cancelled", || {
        scratch.journal("a", "notifications/cancelled").len() == 2
    });
    scratch.write("go", "");
    assert_eq!(
        parsed(&text_of(&patient.wait(ids[2])["result"]))["number"],
        2
    );
    assert_eq!(patient.heard, Vec::<Value>::new());
    assert_eq!(
        column(
            &scratch.sql("SELECT outcome FROM calls ORDER BY 1"),
            "outcome"
        ),
        ["cancelled", "cancelled", "ok"]
    );
}

#[test]
fn a_question_is_refused_where_nobody_can_answer_or_its_window_is_in_doubt() {
    let scratch = Scratch::with_server(json!({}), json!({}));
    let ask = json!({ "steps": [{ "ask": { "it": elicitation() } }] });
    assert_has(
        &scratch.window().ok("a::act", ask.clone()),
        &["does not support elicitation/create"],
    );
    let [mut first, mut second] =
        ["2025-11-25"; 2].map(|revision| scratch.attended_window(revision));
    first.start_tool(
        "a::act",
        json!({ "steps": [{ "progress": 0 }, { "sleep": 600_000 }] }),
    );
    first.hear("notifications/progress");
    assert_has(&second.ok("a::act", ask), &["cannot tell which window"]);
    first.request("ping", json!({}));
    assert!(first.heard.is_empty() && second.heard.is_empty());
}

#[test]
fn a_log_message_goes_to_a_caller_that_asked_for_its_level() {
    let scratch = Scratch::with_server(json!({}), json!({}));
    let mut window = scratch.window().settled();
    let log = |level| json!({ "notify": { "method": "notifications/message", "params": { "level": level, "data": "x" } } });
    let steps = json!({ "steps": [log("info"), log("error")] });
    window.ok("a::act", steps.clone());
    window.request("logging/setLevel", json!({ "level": "warning" }));
    window.ok("a::act", steps);
    assert_eq!(
        window
            .heard
            .iter()
            .map(|message| &message["params"]["level"])
            .collect::<Vec<_>>(),
        ["error"]
    );
}

#[test]
fn prompts_come_from_servers_and_from_the_live_catalog() {
    let scratch = Scratch::new();
    let prompt = json!({ "name": "greet", "result": { "messages": [], "description": "theirs" } });
    scratch
        .serve(json!({ "a": scratch.fixture("a", json!({ "offers": { "prompts": [prompt] } })) }));
    let mut window = scratch.window().settled();
    let listed = window.request("prompts/list", json!({}));
    let names = column(&listed["prompts"], "name");
    assert_eq!(
        names,
        [
            "discover_and_execute",
            "server_capabilities",
            "semantic_tool_search",
            "execute_with_fallback",
            "budget_aware_discovery",
            "a__greet"
        ]
    );
    for name in &names[..5] {
        let own = window.request(
            "prompts/get",
            json!({ "name": name, "arguments": { "task": "repeat a message", "max_tools": "1" } }),
        );
        assert_has(
            own["messages"][0]["content"]["text"].as_str().unwrap(),
            &["echo"],
        );
    }
    assert_eq!(
        window.request("prompts/get", json!({ "name": "a__greet" }))["description"],
        "theirs"
    );
    let completing = json!({ "ref": { "type": "ref/prompt", "name": "a__greet" }, "argument": { "name": "x", "value": "" } });
    assert_eq!(
        window.request("completion/complete", completing)["completion"]["values"],
        json!(["greet"])
    );
    assert_eq!(
        window.error("prompts/get", json!({ "name": "greet" }))["code"],
        -32602
    );
}

#[test]
fn a_resource_is_read_from_the_server_that_it_belongs_to() {
    let scratch = Scratch::new();
    let entry = |label: &str| {
        let resources = json!([{ "uri": "x://same", "name": "same" }, { "uri": format!("x://{label}"), "name": "own" }]);
        scratch.fixture(label, json!({ "offers": { "resources": resources, "resourceTemplates": [{ "uriTemplate": format!("{label}://{{id}}"), "name": "t" }] } }))
    };
    scratch.serve(json!({ "a": entry("a"), "b": entry("b") }));
    let mut window = scratch.window();
    assert_eq!(
        column(
            &window.request("resources/list", json!({}))["resources"],
            "uri"
        ),
        [
            "mcp-router://a/x://same",
            "x://a",
            "mcp-router://b/x://same",
            "x://b"
        ]
    );
    assert_eq!(
        window.error("resources/read", json!({ "uri": "x://linked" }))["code"],
        -32002
    );
    window.ok(
        "b::act",
        json!({ "result": { "content": [{ "type": "resource_link", "uri": "x://linked", "name": "l" }] } }),
    );
    let links = ["x://linked", "x://b", "x://a"]
        .map(|uri| json!({ "type": "resource_link", "uri": uri, "name": "l" }));
    assert_eq!(
        column(
            &window.execute("a::act", json!({ "result": { "content": links } }))["content"],
            "uri"
        ),
        ["mcp-router://a/x://linked", "mcp-router://a/x://b", "x://a"]
    );
    for (uri, theirs) in [
        ("mcp-router://b/x://same", "x://same"),
        ("x://b", "x://b"),
        ("b://7", "b://7"),
        ("x://linked", "x://linked"),
    ] {
        let content =
            window.request("resources/read", json!({ "uri": uri }))["contents"][0].clone();
        assert_eq!(
            (&content["uri"], &content["text"]),
            (&json!(uri), &json!(format!("b {theirs:?}")))
        );
    }
}

#[test]
fn updates_and_changed_lists_reach_subscribers_only() {
    for (ours, theirs) in ERAS
        .into_iter()
        .flat_map(|ours| ERAS.map(|theirs| (ours, theirs)))
    {
        let scratch = Scratch::new();
        scratch.serve(json!({ "a": scratch.fixture("a", json!({ "revision": theirs, "offers": { "resources": [{ "uri": "x://r", "name": "r" }] } })) }));
        let mut bystander = scratch.window().settled();
        let mut window = scratch.attended_window(ours);
        if ours == STATELESS {
            window.start(
                "subscriptions/listen",
                json!({ "notifications": { "promptsListChanged": true, "resourceSubscriptions": ["x://r"] } }),
            );
            window.hear("notifications/subscriptions/acknowledged");
        } else {
            window.request("resources/subscribe", json!({ "uri": "x://r" }));
        }
        bystander.ok("a::act", json!({ "steps": [{ "notify": { "method": "notifications/resources/updated", "params": { "uri": "x://r" } } }, { "grow": "prompts" }] }));
        let update = window.hear("notifications/resources/updated");
        assert_eq!(
            (
                &update["params"]["uri"],
                update["params"].get("_meta").is_some()
            ),
            (&json!("x://r"), ours == STATELESS)
        );
        window.hear("notifications/prompts/list_changed");
        bystander.hear("notifications/prompts/list_changed");
        assert!(
            bystander
                .heard
                .iter()
                .all(|message| message["method"] != "notifications/resources/updated")
        );
    }
}

#[test]
fn exposed_tools_keep_within_the_limits_and_changes_are_announced() {
    let scratch = Scratch::new();
    let tools: Value = (0..60)
        .map(|number| {
            tool(
                &format!("t.{number:02}"),
                &"d".repeat(if number < 30 { 10 } else { 900 }),
            )
        })
        .collect();
    let servers = json!({ "a": scratch.fixture("a", json!({})), "many": scratch.fixture("many", json!({ "offers": { "tools": tools } })) });
    let expose =
        |expose: Value| scratch.configure(json!({ "expose": expose, "mcpServers": servers }));
    expose(json!({ "top": 1 }));
    let mut window = scratch.window().settled();
    window.whoami("a");
    assert_eq!(window.tool_names().len(), 5, "`top` waits for a reload");

    expose(json!({ "top": 2 }));
    window.hear("notifications/tools/list_changed");
    let listed = window.request("tools/list", json!({}))["tools"][5].clone();
    assert_eq!(
        (&listed["name"], &listed["annotations"]["readOnlyHint"]),
        (&json!("a__whoami"), &json!(true))
    );
    assert_eq!(
        parsed(&text_of(&window.call("a__whoami", json!({}))))["label"],
        "a"
    );

    for (globs, count) in [(["many::*"], 40), (["many::t.[345]*"], 13)] {
        expose(json!({ "tools": globs }));
        window.hear("notifications/tools/list_changed");
        let tools = window.request("tools/list", json!({}))["tools"].clone();
        assert_eq!(tools.as_array().unwrap().len(), count);
        assert!(
            column(&tools, "description").concat().len() <= 8000
                && column(&tools, "name")[5].starts_with("many__t_")
        );
    }
}
