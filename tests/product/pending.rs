//! Calls that a `confirm` rule names, from clients that cannot ask the user.

use crate::support::*;

fn guarded_home() -> Scratch {
    let settings = json!({ "http": { "listen": "127.0.0.1:0" } });
    Scratch::with_server(settings, json!({ "confirm": ["echo", "act"] }))
}

fn risky() -> Value {
    json!({ "message": "risky" })
}

/// Returns the one call that is pending.
#[track_caller]
fn only_pending(scratch: &Scratch) -> Value {
    let calls = scratch.report(&["pending"])["calls"].clone();
    assert_eq!(calls.as_array().unwrap().len(), 1, "{calls}");
    calls[0].clone()
}

#[track_caller]
fn answer(scratch: &Scratch, verb: &str) {
    let call = only_pending(scratch);
    scratch
        .run(&["pending", verb, call["id"].as_str().unwrap()])
        .ok();
}

/// A window whose call of `a::echo` has been refused and then approved.
fn approved() -> (Scratch, Window) {
    let scratch = guarded_home();
    let mut window = scratch.window();
    window.refusal("a::echo", risky());
    answer(&scratch, "approve");
    (scratch, window)
}

#[test]
fn a_refused_call_is_shown_with_its_arguments() {
    let scratch = guarded_home();
    let mut window = scratch.window();
    let refusal = window.refusal("a::echo", risky());
    assert_eq!(window.refusal("a::echo", risky()), refusal);
    let call = only_pending(&scratch);
    let id = call["id"].as_str().unwrap();
    assert_has(&refusal, &["Ask the user", id, "repeat the call"]);
    assert_has(
        &scratch.run(&["pending"]).ok(),
        &[id, "a::echo", r#"message: "risky""#, "from editor"],
    );
}

#[test]
fn text_that_would_reorder_the_arguments_is_shown_escaped() {
    let scratch = guarded_home();
    let mut window = scratch.window();
    window.refusal("a::echo", json!({ "message": "a\u{202e}b" }));
    assert_eq!(
        only_pending(&scratch)["arguments"],
        r#"{"message":"a\u202eb"}"#
    );
}

#[test]
fn an_approved_call_runs_once_even_if_it_is_sent_many_times_at_once() {
    let (scratch, mut window) = approved();
    let requests = Vec::from_iter((0..5).map(|_| window.start_tool("a::echo", risky())));
    for request in requests {
        window.wait(request);
    }
    assert_eq!(scratch.journal("a", "tools/call").len(), 1);
}

#[test]
fn an_approval_covers_no_other_call() {
    let (scratch, mut window) = approved();
    window.refusal("a::echo", json!({ "message": "riskier" }));
    window.refusal("a::act", risky());
    scratch.window().refusal("a::echo", risky());
    assert_eq!(window.ok("a::echo", risky()), "risky");
}

#[test]
fn the_order_of_the_arguments_does_not_matter() {
    let scratch = guarded_home();
    let mut window = scratch.window();
    window.refusal("a::act", json!({ "x": 1, "y": 2 }));
    answer(&scratch, "approve");
    window.ok("a::act", json!({ "y": 2, "x": 1 }));
}

#[test]
fn an_approval_does_not_override_a_later_deny_rule() {
    let (scratch, mut window) = approved();
    scratch.run(&["disable", "a::echo"]).ok();
    assert_has(&window.refusal("a::echo", risky()), &["`deny`"]);
}

#[test]
fn the_model_is_told_of_a_denial() {
    let scratch = guarded_home();
    let mut window = scratch.window();
    window.refusal("a::echo", risky());
    answer(&scratch, "deny");
    assert_has(
        &window.refusal("a::echo", risky()),
        &["the user has denied"],
    );
}

#[test]
fn a_closed_windows_call_is_no_longer_pending() {
    let scratch = guarded_home();
    scratch.window().refusal("a::echo", risky());
    eventually("nothing is pending", || {
        scratch.report(&["pending"])["calls"] == json!([])
    });
    let ran = scratch.run(&["pending", "approve", "abcdef"]);
    assert_eq!(ran.code, 2);
    assert_has(&ran.err, &["No call `abcdef` is pending"]);
}

#[test]
fn a_direct_entry_can_be_approved() {
    let scratch = guarded_home();
    let mut window = Window::open(
        scratch.command(&["connect", "--direct", "a"]),
        STATEFUL,
        json!({}),
    );
    assert_has(&window.call_text("echo", risky()), &["mcp-router pending"]);
    answer(&scratch, "approve");
    assert_eq!(window.call_text("echo", risky()), "risky");
}

#[test]
fn a_script_at_the_command_line_can_be_approved() {
    let scratch = guarded_home();
    let call = ["call", "a::echo", r#"{"message": "risky"}"#];
    assert_eq!(scratch.run(&call).code, 1);
    answer(&scratch, "approve");
    assert_eq!(scratch.run(&call).ok(), "risky\n");
}

#[test]
fn a_rest_caller_can_be_approved_but_not_by_itself() {
    let scratch = guarded_home();
    let http = Http::of(&scratch);
    let call = json!({ "tool_id": "a::echo", "arguments": risky() });
    assert_eq!(http.post("/api/proxy/execute", call.clone()).status, 403);
    let id = &only_pending(&scratch)["id"];
    let action = json!({ "action": "answer_call", "id": id, "answer": "approved" });
    assert_eq!(http.post("/api/dashboard/action", action).status, 401);
    answer(&scratch, "approve");
    assert_eq!(http.post("/api/proxy/execute", call).status, 200);
}

#[cfg(unix)]
#[test]
fn each_call_is_asked_about_at_a_terminal() {
    let scratch = guarded_home();
    let mut window = scratch.window();
    window.refusal("a::echo", risky());
    let mut terminal = Terminal::start(scratch.command(&["pending"]));
    terminal.answer("Approve it?", "y");
    assert_eq!(terminal.exit_code(), 0);
    window.ok("a::echo", risky());
}
