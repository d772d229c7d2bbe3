//! What a person needs to see what runs, to trust the shell, and to get out of damage.

use crate::support::*;

#[test]
fn ps_shows_a_hung_call_and_kill_ends_only_that_instance() {
    let scratch = Scratch::with_plain_server();
    let (mut hung, mut other) = (
        scratch.window_in("shop", &[]),
        scratch.window_in("blog", &[]),
    );
    let other_pid = other.whoami("a")["pid"].clone();
    let call = hung.start_tool("a::act", json!({ "steps": [{ "sleep": 600_000 }] }));
    scratch.wait_for_journal("a", "tools/call", 2);
    assert_has(
        &scratch.run(&["ps"]).ok(),
        &["act for ", "idle for ", "editor"],
    );
    let rows = scratch.report(&["ps"])["instances"].clone();
    let row = rows
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["calls"][0]["tool"] == "act")
        .unwrap();
    assert_eq!(row["project"], json!(scratch.path("shop")));
    assert!(row["memory_mb"].as_u64() > Some(0));

    scratch.run(&["kill", &row["id"].to_string()]).ok();
    assert_has(&hung.wait(call).to_string(), &["the user stopped it"]);
    assert_eq!(other.whoami("a")["pid"], other_pid);
    scratch.run(&["restart", &other_pid.to_string()]).ok();
    other.is_told_of_loss("a");
}

#[test]
fn a_commands_result_is_never_cut() {
    let scratch = Scratch::with_plain_server();
    assert_eq!(
        scratch
            .run(&["call", "a::lines", "count=20000"])
            .ok()
            .lines()
            .count(),
        20_000
    );
    let script = "code=return (await call('a::lines', { count: 20000 })).text";
    assert_eq!(
        text_of(&scratch.report(&["call", "router::run_script", script]))
            .lines()
            .count(),
        20_000
    );
}

#[test]
fn words_are_typed_by_the_tools_schema() {
    let properties = json!({ "text": { "type": "string" }, "on": { "type": "boolean" }, "ids": { "type": "array" } });
    let schema = json!({ "inputSchema": { "type": "object", "properties": properties } });
    let scratch =
        Scratch::with_fixture(json!({ "offers": { "tools": [with(tool("t", ""), schema)] } }));
    scratch
        .run(&["call", "a::t", "text=12", "on=true", "ids=[1, 2]"])
        .ok();
    let sent = &scratch.journal("a", "tools/call")[0]["params"]["arguments"];
    assert_eq!(*sent, json!({ "text": "12", "on": true, "ids": [1, 2] }));
    assert_has(
        &scratch.run(&["call", "a::t", "text=a", "b"]).err,
        &["`b` is neither"],
    );
}

#[test]
fn the_skill_is_written_where_agents_look_and_uninstall_removes_it() {
    let scratch = Scratch::new();
    scratch.folder(".claude");
    scratch.run(&["skill", "install"]).ok();
    let copies = [".agents", ".claude"].map(|it| format!("{it}/skills/mcp-router/SKILL.md"));
    for copy in &copies {
        assert_has(
            &scratch.read(copy),
            &["name: mcp-router", "mcp-router call"],
        );
    }
    scratch.run(&["uninstall", "--yes"]).ok();
    assert!(!copies.iter().any(|it| scratch.path(it).exists()));
}

#[test]
fn only_an_agents_commands_teach_the_ranking() {
    for (variable, is_learned) in [("UNUSED", false), ("CLAUDECODE", true)] {
        let scratch = Scratch::with_plain_server();
        for words in [
            &["search", "repeat a message"][..],
            &["call", "a::echo", "message=x"],
        ] {
            Ran::of(scratch.command(words).env(variable, "1"), "").ok();
        }
        for _ in 0..2 {
            let parts = &scratch.report(&["search", "repeat a message"])["tools"][0]["parts"];
            assert_eq!(
                parts["learned"].as_f64().unwrap() + parts["usage"].as_f64().unwrap() > 0.0,
                is_learned
            );
            scratch.run(&["stop"]).ok();
        }
    }
}

#[test]
fn the_history_keeps_errors_and_lists_servers_that_were_never_used() {
    let scratch = Scratch::new();
    let guarded = with(
        scratch.fixture("a", json!({})),
        json!({ "confirm": ["whoami"] }),
    );
    scratch.serve(json!({ "a": guarded, "unused": scratch.fixture("unused", json!({})) }));
    let mut window = scratch.window();
    window.ok("a::echo", json!({ "message": "private" }));
    window.refusal("a::echo", json!({}));
    window.refusal("a::whoami", json!({}));
    let rows = scratch.sql("SELECT outcome, arguments, result FROM call_details");
    assert_eq!(column(&rows, "outcome"), ["ok", "invalid", "pending"]);
    assert_has(
        &rows[1]["result"].to_string(),
        &["Signature: a::echo(message*: string)"],
    );
    assert_lacks(&rows.to_string(), &["private"]);

    let expected = json!([{ "server": "a", "calls": 3, "errors": 1 }, { "server": "unused", "calls": 0, "errors": 0 }]);
    assert_eq!(
        scratch.sql("SELECT server, calls, errors FROM servers"),
        expected
    );
    assert_eq!(scratch.report(&["stats"])["servers"], expected);
}

#[test]
fn the_first_answer_to_a_pending_call_stands() {
    let scratch = Scratch::with_server(json!({}), json!({ "confirm": ["whoami"] }));
    let mut window = scratch.window();
    window.refusal("a::whoami", json!({}));
    let pending = scratch.report(&["pending"]);
    let id = pending["calls"][0]["id"].as_str().unwrap();
    scratch.run(&["pending", "deny", id]).ok();
    assert_has(
        &scratch.run(&["pending", "approve", id]).err,
        &["denied already"],
    );
    assert_has(&window.refusal("a::whoami", json!({})), &["denied"]);
}

#[test]
fn import_shows_no_password_however_short() {
    let scratch = Scratch::new();
    let args = [
        "--password",
        "tiger12",
        "--user",
        "admin:heron",
        "--pwd=owl1",
        "postgresql://app:p@ss#w0rd@db/x",
    ];
    let entries = json!({ "db": { "command": "db", "args": args }, "web": { "url": "http://127.0.0.1:9/7c1e94b0a3d85f/mcp" } });
    scratch.write(".trae/mcp.json", json!({ "mcpServers": entries }));
    let shown = scratch
        .run(&["import", "../.trae/mcp.json", "--dry-run"])
        .ok();
    assert_has(&shown, &["admin:[redacted]", "app:[redacted]@db/x"]);
    assert_lacks(
        &shown,
        &["tiger12", "heron", "owl1", "w0rd", "7c1e94b0a3d85f"],
    );
}

#[test]
fn doctor_names_a_damaged_store_of_credentials() {
    let scratch = Scratch::with_plain_server();
    scratch.write(".mcp-router/oauth.json", "{");
    assert_has(
        &scratch.run(&["doctor"]).out,
        &["oauth.json: damaged", "mcp-router login"],
    );
}

#[cfg(unix)]
#[test]
fn a_deleted_log_is_made_again() {
    let scratch = Scratch::with_plain_server();
    let mut window = scratch.window().settled();
    eventually("the folder is deleted", || {
        std::fs::remove_dir_all(scratch.path(".mcp-router/logs")).is_ok()
    });
    window.whoami("a");
    eventually("the call is logged", || {
        scratch.run(&["logs"]).out.contains("a::whoami")
    });
}

#[test]
fn the_pins_of_a_removed_server_go_with_its_history() {
    let scratch = Scratch::with_plain_server();
    scratch.run(&["servers"]).ok();
    let pins = || scratch.sql("SELECT DISTINCT server FROM pins");
    scratch.configure(json!({ "history": { "keepDays": 0 }, "mcpServers": { "b": scratch.fixture("b", json!({})) } }));
    eventually("only `b` has pins", || {
        scratch.run(&["servers"]).ok();
        scratch.run(&["stop"]).ok();
        pins() == json!([{ "server": "b" }])
    });
}
