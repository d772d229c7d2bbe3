//! The rules that limit a server's tools: `deny`, `allow`, `readOnly` and `confirm`.

use crate::support::*;

/// Asserts that a rule refuses `a::act` at every entry point, and still lets `a::whoami` through.
fn assert_rule_holds(rule: &str, value: Value) {
    let scratch = Scratch::with_server(with_every_entry_point(json!({})), json!({ rule: value }));
    // Every rule but `confirm` also hides the tool, and with it the tool's alias.
    let is_visible = rule == "confirm";

    assert_refused_everywhere(&scratch, "act", &format!("`{rule}`"));
    let query = "SELECT outcome, count(*) AS n FROM calls WHERE tool_id = 'a::act' GROUP BY 1";
    let (outcome, refusals) = if is_visible {
        ("pending", 8)
    } else {
        ("denied", 7)
    };
    assert_eq!(
        json!(scratch.sql(query)),
        json!([{ "outcome": outcome, "n": refusals }])
    );

    for (entry_point, reply) in call_everywhere(&scratch, "whoami") {
        assert!(reply.contains("label"), "through {entry_point}: {reply}");
    }

    let mut window = scratch.window();
    let found = window.search("act");
    assert_eq!(found.contains(&"a::act".into()), is_visible, "{found:?}");
    let listed = window.tool_names();
    assert_eq!(listed.contains(&"a__act".into()), is_visible, "{listed:?}");
}

#[test]
fn deny_holds_at_every_entry_point() {
    assert_rule_holds("deny", json!(["a*"]));
}

#[test]
fn allow_holds_at_every_entry_point() {
    assert_rule_holds("allow", json!(["who*"]));
}

#[test]
fn read_only_holds_at_every_entry_point() {
    assert_rule_holds("readOnly", json!(true));
}

#[test]
fn confirm_holds_at_every_entry_point() {
    assert_rule_holds("confirm", json!(["act"]));
}

#[test]
fn confirm_leaves_each_call_to_the_user() {
    let scratch = Scratch::with_server(json!({}), json!({ "confirm": ["echo"] }));
    for revision in ERAS {
        let mut window = scratch.attended_window(revision);
        window.answers["elicitation/create"] = json!({ "action": "decline" });
        assert_has(
            &window.refusal("a::echo", json!({ "message": "risky" })),
            &["declined"],
        );
        let question = window.hear("elicitation/create");
        assert_has(
            question["params"]["message"].as_str().unwrap(),
            &["a::echo", "risky"],
        );

        window.answers["elicitation/create"] = json!({ "action": "accept" });
        let script = json!({ "code": "return (await call('a::echo', {message: 'sure'})).text" });
        assert_eq!(window.ok("router::run_script", script), "sure");
    }
    assert_eq!(
        scratch.journal("a", "tools/call").len(),
        2,
        "only accepted calls run"
    );
}

#[test]
fn a_rule_that_names_no_tool_is_reported() {
    let scratch = Scratch::with_server(json!({}), json!({ "deny": ["atc", "whoami", "purge_*"] }));
    for report in [
        scratch.window().settled().servers(),
        scratch.run(&["doctor"]).ok(),
    ] {
        assert_has(&report, &["`deny` names `atc`, which is none of its tools"]);
        assert_lacks(&report, &["whoami", "purge"]);
    }
}

#[test]
fn a_server_filter_that_names_no_server_is_reported() {
    let scratch = Scratch::with_plain_server();
    let mut window = scratch.limited_window("a,b").settled();
    for report in [
        window.servers(),
        window.search_text(json!({ "query": "act" })),
    ] {
        assert_has(&report, &["`connect --servers`, but not in the config: b."]);
    }
    let stats = window.call("tool_stats", json!({ "server": "b" }));
    assert_eq!(stats["isError"], true, "{stats}");
}

#[test]
fn deny_accepts_a_full_tool_id() {
    let scratch = Scratch::with_server(json!({}), json!({ "deny": ["a::whoami"] }));
    assert_has(
        &scratch.window().refusal("a::whoami", json!({})),
        &["`deny`"],
    );
}

#[test]
fn a_misspelled_rule_keeps_its_server_off() {
    for (rule, cause) in [
        (json!({ "blockedTools": ["whoami"] }), "did you mean `deny`"),
        (
            json!({ "tools": { "whoami": { "disabled": true } } }),
            "did you mean `deny`",
        ),
        (
            json!({ "tools": { "whoami": { "confirm": true } } }),
            "belongs directly in a server's entry",
        ),
    ] {
        let scratch = Scratch::with_server(json!({}), rule);
        assert_has(&scratch.window().refusal("a::whoami", json!({})), &[cause]);
    }
}

#[test]
fn a_call_without_an_id_does_not_get_past_a_rule() {
    let scratch = Scratch::with_server(json!({}), json!({ "deny": ["act"] }));
    let mut window = Window::open(
        scratch.command(&["connect", "--direct", "a"]),
        STATEFUL,
        json!({}),
    );
    window.call("whoami", json!({}));
    window.send(json!({ "method": "tools/call", "params": { "name": "act" } }));
    window.send(json!({ "method": "notifications/later" }));
    scratch.wait_for_journal("a", "notifications/later", 1);
    assert_eq!(scratch.journal("a", "tools/call").len(), 1);
}
