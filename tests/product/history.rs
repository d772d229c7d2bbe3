//! What is recorded, for how long, and what happens when the database cannot be used.

use rusqlite::Connection;

use crate::support::*;

const DATABASE: &str = ".mcp-router/router.db";

fn database(scratch: &Scratch) -> Connection {
    Connection::open(scratch.path(DATABASE)).unwrap()
}

/// Moves every recorded call into the past.
fn age_calls(scratch: &Scratch, days: u32) {
    let update = "UPDATE call_log SET at = at - ?1 * 86400000";
    database(scratch).execute(update, [days]).unwrap();
}

/// A home whose daemon served a search, a schema, a good call and a bad call, and then stopped.
fn finished_session() -> Scratch {
    let scratch = Scratch::with_plain_server();
    let mut window = scratch.window().settled();
    window.search("repeat");
    window.call("get_tool_schema", json!({ "id": "a::echo" }));
    window.ok("a::echo", json!({ "message": "private-words" }));
    window.refusal("a::echo", json!({}));
    scratch.run(&["stop"]).ok();
    scratch
}

#[test]
fn the_views_tell_what_happened_after_the_daemon_stops() {
    let scratch = finished_session();
    let call = &scratch.sql("SELECT * FROM calls")[0];
    let at = call["at"].as_str().unwrap();
    assert!(at.parse::<jiff::Timestamp>().is_ok(), "{call}");
    assert!(call["duration_ms"].as_f64() > Some(0.0), "{call}");
    let expected = json!({
        "tool_id": "a::echo",
        "server": "a",
        "tool": "echo",
        "outcome": "ok",
        "result_chars": 13,
        "client": "editor",
        "workspace": scratch.path("project"),
    });
    assert_eq!(*call, with(call.clone(), expected));
    assert_eq!(
        scratch.sql("SELECT query, results, chosen_id FROM searches"),
        json!([{ "query": "repeat", "results": 1, "chosen_id": "a::echo" }])
    );
    assert_eq!(
        scratch.sql("SELECT search_hits, schema_views, calls, errors FROM tool_usage"),
        json!([{ "search_hits": 1, "schema_views": 1, "calls": 2, "errors": 1 }])
    );
    assert_eq!(
        scratch.sql("SELECT event FROM server_events")[0]["event"],
        "ready"
    );
}

#[test]
fn arguments_are_not_recorded() {
    let scratch = finished_session();
    let bytes = std::fs::read(scratch.path(DATABASE)).unwrap();
    assert!(!String::from_utf8_lossy(&bytes).contains("private-words"));
}

#[test]
fn old_calls_are_deleted_but_still_counted() {
    let scratch = Scratch::with_server(json!({ "history": { "keepDays": 7 } }), json!({}));
    scratch.run(&["call", "a::whoami"]).ok();
    scratch.run(&["stop"]).ok();
    age_calls(&scratch, 8);
    scratch.run(&["search", "repeat"]).ok();
    eventually("the call is deleted", || {
        scratch.sql("SELECT * FROM calls") == json!([])
    });
    assert_eq!(
        scratch.sql("SELECT sum(calls) AS calls FROM tool_usage"),
        json!([{ "calls": 1 }])
    );
}

#[test]
fn queries_can_be_left_out() {
    let scratch = Scratch::with_server(json!({ "history": { "queries": false } }), json!({}));
    scratch.run(&["search", "repeat"]).ok();
    assert_eq!(
        scratch.sql("SELECT query FROM searches"),
        json!([{ "query": null }])
    );
}

/// A home whose config keeps calls for ten years and records no queries, after one call.
fn long_private_history() -> Scratch {
    let settings = json!({ "history": { "keepDays": 3650, "queries": false } });
    let scratch = Scratch::with_server(settings, json!({}));
    scratch.run(&["call", "a::whoami"]).ok();
    scratch.run(&["stop"]).ok();
    scratch
}

#[test]
fn a_config_deletes_only_its_own_old_calls() {
    let scratch = long_private_history();
    let other = scratch.write("other.json", json!({ "search": { "mode": "keyword" } }));
    let run_other = |arguments: &[&str]| {
        scratch.run(&[&["--config", other.to_str().unwrap()], arguments].concat())
    };
    run_other(&["call", "b::x"]);
    run_other(&["stop"]).ok();
    age_calls(&scratch, 200);
    let servers = || scratch.sql("SELECT server FROM calls");
    assert_eq!(servers(), json!([{ "server": "a" }, { "server": "b" }]));

    run_other(&["stats"]).ok();
    run_other(&["stop"]).ok();
    assert_eq!(servers(), json!([{ "server": "a" }]));
}

#[test]
fn a_broken_config_does_not_fall_back_to_the_default_history_settings() {
    let scratch = long_private_history();
    age_calls(&scratch, 200);
    scratch.write(".mcp-router/config.json", "{ broken");
    scratch
        .window()
        .call("search_tools", json!({ "query": "private" }));
    assert_eq!(
        scratch.sql("SELECT query FROM searches"),
        json!([{ "query": null }])
    );
    assert_eq!(
        scratch.sql("SELECT server FROM calls"),
        json!([{ "server": "a" }])
    );
}

/// Asserts that calls work while the SQL `block` is in force, and are recorded after `unblock`.
fn assert_calls_are_recorded_later(block: &str, unblock: &str) {
    let scratch = Scratch::with_plain_server();
    let mut window = scratch.window().settled();
    let other = database(&scratch);
    other.execute_batch(block).unwrap();
    window.whoami("a");
    window.until("History: not being saved");
    window.whoami("a");
    other.execute_batch(unblock).unwrap();
    assert_eq!(scratch.sql("SELECT count(*) AS n FROM calls")[0]["n"], 2);
}

#[test]
fn a_locked_database_only_delays_recording() {
    assert_calls_are_recorded_later("BEGIN EXCLUSIVE", "COMMIT");
}

#[test]
fn a_full_disk_only_delays_recording() {
    let fail_inserts = "CREATE TRIGGER full BEFORE INSERT ON call_log
        BEGIN SELECT RAISE(FAIL, 'database or disk is full'); END";
    assert_calls_are_recorded_later(fail_inserts, "DROP TRIGGER full");
}

#[test]
fn a_corrupt_database_is_set_aside() {
    let scratch = Scratch::with_plain_server();
    let rubbish = "not a database ".repeat(500);
    scratch.write(DATABASE, &rubbish);
    let mut window = scratch.window();
    window.whoami("a");
    let notice = window.until("router.db was corrupt");
    let (_, rest) = notice.split_once("kept as ").unwrap();
    let kept = rest.split(';').next().unwrap();
    assert_eq!(std::fs::read_to_string(kept).unwrap(), rubbish);
    scratch.run(&["stop"]).ok();
}

#[test]
fn a_database_of_a_newer_version_is_left_untouched() {
    let scratch = finished_session();
    database(&scratch)
        .pragma_update(None, "user_version", 99)
        .unwrap();
    let before = std::fs::read(scratch.path(DATABASE)).unwrap();
    let mut window = scratch.window();
    window.whoami("a");
    window.until("newer mcp-router");
    scratch.run(&["stop"]).ok();
    let after = std::fs::read(scratch.path(DATABASE)).unwrap();
    assert!(after == before, "the database was changed");
}

#[cfg(unix)]
#[test]
fn a_deleted_database_is_made_again_with_its_pins() {
    let scratch = Scratch::with_plain_server();
    let mut window = scratch.window();
    window.whoami("a");
    let pins = scratch.sql("SELECT count(*) AS n FROM pins");
    for suffix in ["", "-wal", "-shm"] {
        std::fs::remove_file(scratch.path(&format!(".mcp-router/router.db{suffix}"))).unwrap();
    }
    window.ok("a::echo", json!({ "message": "x" }));
    window.until("router.db was deleted");
    scratch.run(&["stop"]).ok();
    assert_eq!(
        scratch.sql("SELECT tool FROM calls"),
        json!([{ "tool": "echo" }])
    );
    assert_eq!(scratch.sql("SELECT count(*) AS n FROM pins"), pins);
}

#[test]
fn tools_are_unblocked_once_a_locked_database_is_back() {
    let scratch = Scratch::with_server(json!({ "trust": { "onChange": "block" } }), json!({}));
    scratch.window().whoami("a");
    scratch.run(&["stop"]).ok();
    let lock = rusqlite::Connection::open(scratch.path(".mcp-router/router.db")).unwrap();
    lock.execute_batch("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE")
        .unwrap();
    let mut window = scratch.window();
    assert_has(&window.refusal("a::whoami", json!({})), &["blocked"]);
    drop(lock);
    eventually("the tool runs", || {
        window.execute("a::whoami", json!({}))["isError"] != true
    });
}
