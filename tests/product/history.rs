//! What is recorded, and what becomes of it when the database cannot be used.

use rusqlite::Connection;

use crate::support::*;

fn database(scratch: &Scratch) -> Connection {
    Connection::open(scratch.path(".mcp-router/router.db")).unwrap()
}

#[test]
fn the_views_tell_what_happened_after_a_restart_and_hold_no_arguments() {
    let scratch = Scratch::with_server(json!({}), json!({}));
    let mut window = scratch.window().settled();
    window.search("repeat");
    window.call("get_tool_schema", json!({ "id": "a::echo" }));
    window.ok("a::echo", json!({ "message": "private-words" }));
    window.refusal("a::echo", json!({}));
    scratch.run(&["stop"]).ok();

    let call = scratch.sql("SELECT * FROM calls")[0].clone();
    assert!(
        call["at"]
            .as_str()
            .unwrap()
            .parse::<jiff::Timestamp>()
            .is_ok()
            && call["duration_ms"].as_f64() > Some(0.0)
    );
    let known = json!({ "tool_id": "a::echo", "server": "a", "tool": "echo", "outcome": "ok", "result_chars": 13, "client": "editor", "workspace": scratch.path("project") });
    assert_eq!(with(call.clone(), known), call);
    assert_eq!(
        scratch.sql("SELECT query, results, chosen_id FROM searches"),
        json!([{ "query": "repeat", "results": 1, "chosen_id": "a::echo" }])
    );
    let usage = scratch.sql("SELECT search_hits, schema_views, calls, errors FROM tool_usage");
    assert_eq!(
        usage,
        json!([{ "search_hits": 1, "schema_views": 1, "calls": 2, "errors": 1 }])
    );
    assert_eq!(
        column(&scratch.sql("SELECT event FROM server_events"), "event")[0],
        "ready"
    );
    assert!(
        !String::from_utf8_lossy(&std::fs::read(scratch.path(".mcp-router/router.db")).unwrap())
            .contains("private-words")
    );
}

#[test]
fn every_recipe_in_the_docs_gives_rows() {
    let scratch = Scratch::with_server(json!({}), json!({}));
    let mut window = scratch.window().settled();
    window.search("repeat");
    window.ok("a::echo", json!({ "message": "" }));
    window.search("numbered lines");
    window.refusal("a::act", json!({ "steps": [{ "exit": true }] }));
    window.ok("a::whoami", json!({}));
    let recipes: Vec<_> = include_str!("../../docs/history.md")
        .split("```sql")
        .skip(1)
        .map(|rest| rest.split("```").next().unwrap())
        .collect();
    assert!(recipes.len() >= 5);
    recipes
        .iter()
        .for_each(|recipe| assert_ne!(scratch.sql(recipe), json!([]), "{recipe}"));
}

#[test]
fn sql_changes_nothing_and_its_csv_holds_no_formula() {
    let scratch = Scratch::new();
    for query in [
        "DELETE FROM call_log",
        "VACUUM INTO 'copy.db'",
        "ATTACH 'other.db' AS other",
        "SELECT 1; DROP VIEW calls",
        "PRAGMA user_version = 9",
    ] {
        assert_eq!(scratch.run(&["sql", query]).code, 1, "{query}");
    }
    assert_eq!(
        std::fs::read_dir(scratch.path("project")).unwrap().count(),
        0
    );
    assert_eq!(
        scratch
            .run(&[
                "sql",
                "--csv",
                "SELECT '=1+1' AS \"@a\", -5 AS b, 'x,y' AS c"
            ])
            .ok(),
        "'@a,b,c\n'=1+1,-5,\"x,y\"\n"
    );
    assert_eq!(
        scratch
            .run(&[
                "sql",
                "SELECT '数据' AS a, 1 AS b UNION SELECT 'x' || char(27), 22"
            ])
            .ok(),
        "a      b\nx     22\n数据   1\n"
    );
}

#[test]
fn old_rows_go_totals_stay_and_queries_can_be_left_out() {
    let scratch = Scratch::with_server(
        json!({ "history": { "keepDays": 7, "queries": false } }),
        json!({}),
    );
    scratch.run(&["call", "a::whoami"]).ok();
    scratch.run(&["stop"]).ok();
    database(&scratch)
        .execute("UPDATE call_log SET at = at - 8 * 86400000", [])
        .unwrap();
    scratch.run(&["search", "repeat"]).ok();
    eventually("it is pruned", || {
        scratch.sql("SELECT * FROM calls") == json!([])
    });
    assert_eq!(
        scratch.sql(
            "SELECT sum(calls) AS calls, (SELECT query FROM searches) AS query FROM tool_usage"
        ),
        json!([{ "calls": 1, "query": null }])
    );
}

#[test]
fn no_other_config_and_no_default_overrides_what_a_config_says_of_its_history() {
    let scratch = Scratch::with_server(
        json!({ "history": { "keepDays": 3650, "queries": false } }),
        json!({}),
    );
    let other = scratch.write("other.json", json!({ "search": { "mode": "keyword" } }));
    let as_other =
        |words: &[&str]| scratch.run(&[&["--config", other.to_str().unwrap()], words].concat());
    scratch.run(&["call", "a::whoami"]).ok();
    as_other(&["call", "b::x"]);
    scratch.run(&["stop"]).ok();
    as_other(&["stop"]).ok();
    database(&scratch)
        .execute("UPDATE call_log SET at = at - 200 * 86400000", [])
        .unwrap();
    let servers = || scratch.sql("SELECT server FROM calls");
    assert_eq!(servers(), json!([{ "server": "a" }, { "server": "b" }]));

    as_other(&["stats"]).ok();
    as_other(&["stop"]).ok();
    assert_eq!(servers(), json!([{ "server": "a" }]));

    scratch.write(".mcp-router/config.json", "{ broken");
    scratch
        .window()
        .call("search_tools", json!({ "query": "private" }));
    assert_eq!(
        scratch.sql("SELECT query FROM searches"),
        json!([{ "query": null }])
    );
    assert_eq!(servers(), json!([{ "server": "a" }]));
}

#[test]
fn a_locked_or_unwritable_database_fails_no_call_and_loses_none() {
    let full = "CREATE TRIGGER full BEFORE INSERT ON call_log BEGIN SELECT RAISE(FAIL, 'database or disk is full'); END";
    for (trouble, relief) in [("BEGIN EXCLUSIVE", "COMMIT"), (full, "DROP TRIGGER full")] {
        let scratch = Scratch::with_server(json!({}), json!({}));
        let mut window = scratch.window().settled();
        let other = database(&scratch);
        other.execute_batch(trouble).unwrap();
        window.whoami("a");
        window.until("History: not being saved");
        window.whoami("a");
        other.execute_batch(relief).unwrap();
        assert_eq!(scratch.sql("SELECT count(*) AS n FROM calls")[0]["n"], 2);
    }
}

#[test]
fn a_corrupt_database_is_set_aside_and_a_newer_one_is_left_untouched() {
    let scratch = Scratch::with_server(json!({}), json!({}));
    let rubbish = "not a database ".repeat(500);
    let path = scratch.write(".mcp-router/router.db", &rubbish);
    let mut window = scratch.window();
    window.whoami("a");
    let notice = window.until("router.db was corrupt");
    assert_eq!(
        std::fs::read_to_string(
            notice
                .split("kept as ")
                .nth(1)
                .unwrap()
                .split(';')
                .next()
                .unwrap()
        )
        .unwrap(),
        rubbish
    );
    scratch.run(&["stop"]).ok();

    database(&scratch)
        .pragma_update(None, "user_version", 99)
        .unwrap();
    let before = std::fs::read(&path).unwrap();
    window.whoami("a");
    window.until("newer mcp-router");
    scratch.run(&["stop"]).ok();
    assert!(std::fs::read(&path).unwrap() == before);
}

#[test]
fn the_log_follows_a_request_and_has_servers_stderr() {
    let scratch = Scratch::with_server(json!({}), json!({}));
    scratch
        .window()
        .ok("a::act", json!({ "steps": [{ "stderr": "a remark" }] }));
    eventually("it is logged", || {
        ["a remark", "outcome=ok"]
            .iter()
            .all(|part| scratch.run(&["logs", "a"]).ok().contains(part))
    });
    let records: Vec<_> = scratch
        .run(&["logs", "--json"])
        .ok()
        .lines()
        .map(parsed)
        .collect();
    let [sent, ended] = ["sent", "call"].map(|message| {
        &records
            .iter()
            .find(|record| record["message"] == message)
            .unwrap()["request"]
    });
    assert!(sent.is_u64() && sent == ended);
    assert_eq!(scratch.run(&["logs", "b"]).ok(), "");
}
