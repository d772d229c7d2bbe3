//! Files that an earlier release wrote, from `tests/released/`.

use crate::support::*;

const DATABASE: &[u8] = include_bytes!("../released/0.1.0/router.db");
const SECRETS: &str = include_str!("../released/0.1.0/secrets.json");
const VIEWS: &str = include_str!("../released/0.1.0/views.json");

fn home_of_first_release(entry: Value) -> Scratch {
    let history = json!({ "keepDays": 100_000, "arguments": true });
    let settings = json!({ "history": history, "trust": { "onChange": "block" } });
    let scratch = Scratch::with_server(settings, entry);
    std::fs::write(scratch.path(".mcp-router/router.db"), DATABASE).unwrap();
    scratch.write(".mcp-router/secrets.json", SECRETS);
    scratch
}

#[test]
fn every_view_reads_as_it_did() {
    let scratch = home_of_first_release(json!({}));
    for (view, rows) in parsed(VIEWS).as_object().unwrap() {
        assert_eq!(scratch.sql(&format!("SELECT * FROM {view}")), *rows);
    }
    assert_eq!(scratch.sql("PRAGMA user_version")[0]["user_version"], 3);
}

#[test]
fn new_calls_join_the_old_ones() {
    let scratch = home_of_first_release(json!({}));
    scratch.window().ok("a::echo", json!({ "message": "new" }));
    let rows = scratch.sql("SELECT result FROM call_details WHERE outcome = 'ok'");
    assert_eq!(rows, json!([{ "result": null }, { "result": "new" }]));
}

#[test]
fn history_lists_the_old_calls_with_no_daemon() {
    let scratch = home_of_first_release(json!({}));
    assert_has(
        &scratch.run(&["history"]).ok(),
        &["a::lines  denied", "nosuch::tool  invalid", "读取文件"],
    );
}

#[test]
fn old_calls_of_unknown_tools_are_told_apart() {
    let stats = home_of_first_release(json!({})).report(&["stats"]);
    assert_eq!(stats["calls"], 3);
    assert_eq!(
        stats["unknown_ids"],
        json!([{ "tool_id": "nosuch::tool", "calls": 1 }])
    );
}

#[test]
fn old_pins_still_catch_a_change() {
    let offers = json!({ "offers": { "tools": [tool("echo", "Changed")] } });
    let scratch = home_of_first_release(json!({ "args": [offers.to_string()] }));
    assert_has(
        &scratch.window().refusal("a::echo", json!({})),
        &["approve"],
    );
}

#[test]
fn an_old_secret_reaches_its_server() {
    let scratch = home_of_first_release(json!({ "env": { "TOKEN": "${secret:token}" } }));
    assert_eq!(
        scratch.window().whoami("a")["env"]["TOKEN"],
        "made-up-secret"
    );
}

#[test]
fn every_view_of_the_second_release_reads_as_it_did() {
    let scratch = Scratch::with_server(json!({ "history": { "keepDays": 100_000 } }), json!({}));
    let database = include_bytes!("../released/0.2.0/router.db");
    std::fs::write(scratch.path(".mcp-router/router.db"), database).unwrap();
    scratch.run(&["stats"]).ok();
    for (view, rows) in parsed(include_str!("../released/0.2.0/views.json"))
        .as_object()
        .unwrap()
    {
        let rows = rows.as_array().unwrap();
        assert_eq!(
            scratch.sql(&format!("SELECT * FROM {view} LIMIT {}", rows.len())),
            json!(rows)
        );
    }
}
