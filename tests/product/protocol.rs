//! What accompanies a call, in every revision of MCP: progress, cancellation, questions and logs.

use crate::support::*;

const REVISIONS: [&str; 5] = [
    "2024-11-05",
    "2025-03-26",
    "2025-06-18",
    STATEFUL,
    STATELESS,
];
const METHOD_NOT_FOUND: i32 = -32601;
const INVALID_PARAMS: i32 = -32602;
const UNSUPPORTED_REVISION: i32 = -32022;

#[test]
fn an_interactive_call_works_between_any_two_revisions() {
    let scratch = Scratch::new();
    let mut servers = json!({});
    for revision in REVISIONS {
        servers[revision] = scratch.fixture(revision, json!({ "revision": revision }));
    }
    let mut remotes = Vec::new();
    for revision in ERAS {
        let name = format!("http{revision}");
        let (process, origin) = scratch.remote(&name, json!({ "revision": revision }));
        remotes.push(process);
        servers[name] = json!({ "url": format!("{origin}/mcp") });
    }
    scratch.serve(servers.clone());

    for (round, revision) in REVISIONS.into_iter().enumerate() {
        let mut window = scratch.attended_window(revision);
        let greeting = &window.greeting;
        assert!(
            greeting["protocolVersion"] == revision || greeting["supportedVersions"][0] == revision,
            "{revision}: {greeting}"
        );
        for server in servers.as_object().unwrap().keys() {
            let pair = format!("client {revision}, server {server}");
            make_interactive_call(&mut window, revision, server);
            let calls = scratch.journal(server, "tools/call");
            assert_eq!(calls.len(), round + 1, "the tool runs once: {pair}");
            assert_eq!(
                calls[round]["params"]["_meta"]["traceparent"], "00-ab-cd-01",
                "{pair}"
            );
        }
    }
}

/// Calls a tool that reports progress and asks two questions, and asserts that all of it arrives.
fn make_interactive_call(window: &mut Window, revision: &str, server: &str) {
    let pair = format!("client {revision}, server {server}");
    window.answers = json!({
        "elicitation/create": { "action": "accept" },
        "sampling/createMessage": { "model": revision },
    });
    let sampling = json!({
        "method": "sampling/createMessage",
        "params": { "messages": [], "maxTokens": 1 },
    });
    let steps = json!([
        { "progress": 1 },
        { "ask": { "first": elicitation() } },
        { "progress": 2 },
        { "ask": { "second": sampling } },
    ]);
    let call = json!({
        "name": "execute_tool",
        "arguments": { "id": format!("{server}::act"), "arguments": { "steps": steps } },
        "_meta": { "progressToken": "mine", "traceparent": "00-ab-cd-01" },
    });
    let result = window.request("tools/call", call);

    let answers = parsed(&text_of(&result));
    assert_eq!(answers["second"]["model"], revision, "{pair}");
    let result_type = if revision == STATELESS {
        Some("complete")
    } else {
        None
    };
    assert_eq!(result["resultType"].as_str(), result_type, "{pair}");
    let question = window.hear("elicitation/create");
    assert_eq!(question["params"]["message"], "Which?", "{pair}");
    for progress in [1, 2] {
        assert_eq!(
            window.hear("notifications/progress")["params"],
            json!({ "progressToken": "mine", "progress": progress, "total": 100 }),
            "{pair}"
        );
    }
}

#[test]
fn a_request_state_works_once_for_the_window_that_got_it() {
    let scratch = Scratch::with_plain_server();
    let mut window = scratch.attended_window(STATELESS);
    let call = json!({
        "name": "execute_tool",
        "arguments": { "id": "a::act", "arguments": ask_user() },
    });
    let id = window.start("tools/call", call.clone());
    let mut resume = call;
    resume["requestState"] = window.wait(id)["result"]["requestState"].clone();
    resume["inputResponses"] = json!({ "question": { "action": "decline" } });

    let forged = with(resume.clone(), json!({ "requestState": "forged" }));
    assert_eq!(window.error("tools/call", forged)["code"], INVALID_PARAMS);
    let mut other = scratch.attended_window(STATELESS);
    assert_eq!(
        other.error("tools/call", resume.clone())["code"],
        INVALID_PARAMS
    );
    assert_has(
        &text_of(&window.request("tools/call", resume.clone())),
        &["decline"],
    );
    assert_eq!(window.error("tools/call", resume)["code"], INVALID_PARAMS);
}

#[test]
fn an_unknown_revision_is_refused() {
    let scratch = Scratch::with_plain_server();
    let future = json!({ "_meta": { "io.modelcontextprotocol/protocolVersion": "2099-01-01" } });
    assert_eq!(
        scratch.window().error("tools/list", future)["code"],
        UNSUPPORTED_REVISION
    );
}

#[test]
fn an_unknown_method_is_refused() {
    let scratch = Scratch::with_plain_server();
    assert_eq!(
        scratch.window().error("no/such", json!({}))["code"],
        METHOD_NOT_FOUND
    );
}

#[test]
fn a_window_cannot_send_control_requests() {
    let scratch = Scratch::with_plain_server();
    assert_eq!(
        scratch.window().error("router/stop", json!({}))["code"],
        METHOD_NOT_FOUND
    );
}

/// Arguments that make `act` take 2.5 seconds, and report progress every 100 ms.
fn slow_with_progress() -> Value {
    let mut steps = Vec::new();
    for step in 0..25 {
        steps.push(json!({ "sleep": 100 }));
        steps.push(json!({ "progress": step }));
    }
    json!({ "steps": steps })
}

#[test]
fn progress_restarts_the_call_timeout() {
    let settings = json!({ "timeouts": { "callMs": 2000, "maxCallMs": 60_000 } });
    let scratch = Scratch::with_server(settings, json!({}));
    scratch.window().ok("a::act", slow_with_progress());
}

#[test]
fn progress_does_not_extend_a_call_past_its_maximum() {
    let settings = json!({ "timeouts": { "callMs": 2000, "maxCallMs": 1000 } });
    let scratch = Scratch::with_server(settings, json!({}));
    assert_has(
        &scratch.window().refusal("a::act", slow_with_progress()),
        &["maxCallMs"],
    );
}

/// Opens three windows that each start a call, with the same request id and progress token. Each
/// call reports its window's number as progress, and then waits for the file `go`.
fn three_calls_with_one_id(scratch: &Scratch) -> ([Window; 3], u64) {
    let mut windows = [scratch.window(), scratch.window(), scratch.window()];
    let mut ids = Vec::new();
    for (number, window) in windows.iter_mut().enumerate() {
        let steps = json!([{ "progress": number }, { "await": scratch.path("go") }]);
        ids.push(window.start_tool("a::act", json!({ "steps": steps, "number": number })));
    }
    assert_eq!(ids, [ids[0]; 3]);
    (windows, ids[0])
}

#[test]
fn progress_reaches_its_own_window_when_tokens_are_equal() {
    let scratch = Scratch::with_plain_server();
    let (mut windows, _) = three_calls_with_one_id(&scratch);
    for (number, window) in windows.iter_mut().enumerate() {
        assert_eq!(
            window.hear("notifications/progress")["params"]["progress"],
            number
        );
    }
}

#[test]
fn cancelling_or_closing_a_window_cancels_only_its_own_call() {
    let scratch = Scratch::with_shared_server();
    let (mut windows, id) = three_calls_with_one_id(&scratch);
    for window in &mut windows {
        window.hear("notifications/progress");
    }
    let [mut cancelling, closing, mut patient] = windows;
    cancelling.cancel(id);
    drop(closing);
    scratch.wait_for_journal("a", "notifications/cancelled", 2);

    scratch.write("go", "");
    let arguments = parsed(&text_of(&patient.wait(id)["result"]));
    assert_eq!(arguments["number"], 2);
    assert_eq!(patient.heard, Vec::<Value>::new());
    let calls = scratch.sql("SELECT outcome FROM calls ORDER BY 1");
    assert_eq!(column(&calls, "outcome"), ["cancelled", "cancelled", "ok"]);
}

#[test]
fn a_question_is_refused_if_the_window_cannot_answer_it() {
    let scratch = Scratch::with_plain_server();
    let answer = scratch.window().ok("a::act", ask_user());
    assert_has(&answer, &["does not support elicitation/create"]);
}

#[test]
fn a_question_is_refused_if_it_could_be_for_either_of_two_windows() {
    let scratch = Scratch::with_shared_server();
    let mut first = scratch.attended_window(STATEFUL);
    let mut second = scratch.attended_window(STATEFUL);
    first.start_tool(
        "a::act",
        json!({ "steps": [{ "progress": 0 }, { "sleep": 600_000 }] }),
    );
    first.hear("notifications/progress");
    assert_has(
        &second.ok("a::act", ask_user()),
        &["cannot tell which window"],
    );
    // Reads on, so that a question would show.
    first.request("ping", json!({}));
    assert_eq!(first.heard, Vec::<Value>::new());
    assert_eq!(second.heard, Vec::<Value>::new());
}

#[test]
fn a_log_message_goes_to_a_caller_that_asked_for_its_level() {
    let scratch = Scratch::with_plain_server();
    let mut window = scratch.window().settled();
    let log = |level| {
        let params = json!({ "level": level, "data": "x" });
        json!({ "notify": { "method": "notifications/message", "params": params } })
    };
    let steps = json!({ "steps": [log("info"), log("error")] });
    window.ok("a::act", steps.clone());
    window.request("logging/setLevel", json!({ "level": "warning" }));
    window.ok("a::act", steps);
    let levels: Vec<_> = window
        .heard
        .iter()
        .map(|message| &message["params"]["level"])
        .collect();
    assert_eq!(levels, ["error"]);
}
