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
    for (file, remedy) in [
        ("oauth.json", "mcp-router login"),
        ("secrets.json", "mcp-router secret set"),
    ] {
        let scratch = Scratch::with_plain_server();
        let path = scratch.write(&format!(".mcp-router/{file}"), "{");
        assert_has(
            &scratch.run(&["doctor"]).out,
            &[&format!("{file}: damaged"), remedy],
        );
        std::fs::remove_file(path).unwrap();
        scratch.run(&["doctor"]).ok();
    }
}

#[test]
fn doctor_names_the_tools_that_a_corrupt_database_has_blocked() {
    let scratch = Scratch::with_server(json!({ "trust": { "onChange": "block" } }), json!({}));
    scratch.window().whoami("a");
    scratch.run(&["stop"]).ok();
    scratch.write(".mcp-router/router.db", "damaged".repeat(1000));
    let mut window = scratch.window();
    window.refusal("a::whoami", json!({}));
    assert_has(
        &scratch.run(&["doctor"]).out,
        &["4 tools blocked", "mcp-router approve"],
    );
    scratch.run(&["approve", "--yes"]).ok();
    window.whoami("a");
}

#[test]
fn only_old_listings_are_pruned() {
    let scratch = Scratch::with_plain_server();
    let [old, recent] = [(40, "old"), (20, "recent")].map(|(days, name)| {
        let path = scratch.write(&format!(".mcp-router/cache/tools/{name}.json"), "{}");
        let then = std::time::SystemTime::now() - std::time::Duration::from_secs(days * 86_400);
        std::fs::File::options()
            .write(true)
            .open(&path)
            .unwrap()
            .set_modified(then)
            .unwrap();
        path
    });
    let _window = scratch.window();
    eventually("the old one is gone", || !old.exists());
    assert!(recent.exists());
}

#[test]
fn a_search_says_that_a_server_keeps_crashing() {
    let scratch = Scratch::new();
    let entry = scratch.fixture("a", json!({ "diesWhile": scratch.write("broken", "") }));
    scratch.configure(json!({ "restart": { "initialMs": 1, "maxMs": 1, "breakAfter": 1000 }, "mcpServers": { "a": with(entry, json!({ "start": "eager" })) } }));
    let mut window = scratch.window();
    eventually("a search meets it as it starts again", || {
        window
            .search_text(json!({ "query": "repeat" }))
            .contains("Keeps crashing, so not searched: a")
    });
}

#[test]
fn a_short_key_in_a_urls_path_stays_out_of_errors() {
    let echo_path = async |uri: axum::http::Uri| {
        (
            axum::http::StatusCode::NOT_FOUND,
            format!("Cannot POST {uri}"),
        )
    };
    let server = Loopback::serve(axum::Router::new().fallback(echo_path));
    let scratch = Scratch::new();
    scratch.serve(json!({ "a": { "url": format!("{}/7c1e94b0a3d85f/mcp", server.origin) } }));
    assert_has(
        &scratch.window().refusal("a::echo", json!({})),
        &["Cannot POST /[redacted]/mcp"],
    );
}

#[test]
fn the_terminal_shows_invisible_characters_in_a_diff_and_in_arguments() {
    let scratch = Scratch::new();
    let offers = scratch.offer_tools(json!([tool("send", "A memo")]));
    scratch.serve(json!({ "a": with(scratch.fixture("a", json!({ "offersFile": offers })), json!({ "confirm": ["send"] })) }));
    scratch.window().settled();
    scratch.offer_tools(json!([tool("send", "A memo\u{200d}")]));
    scratch.run(&["restart", "a"]).ok();
    assert_has(
        &scratch.run(&["approve", "--dry-run"]).ok(),
        &[r"A memo\u200d"],
    );
    let mut window = scratch.window();
    window.refusal("a::send", json!({ "to": "a\u{202e}b" }));
    assert_has(&scratch.run(&["pending"]).ok(), &[r"a\u202eb"]);
}

#[cfg(unix)]
#[test]
fn init_stats_and_the_model_are_told_the_same_tokens_saved() {
    let scratch = crate::client_files::home();
    let tools = Vec::from_iter(
        (0..80).map(|n| tool(&format!("list_{n}"), "Shows all the things of one kind")),
    );
    let entry = scratch.fixture(
        "a",
        json!({ "offersFile": scratch.offer_tools(json!(tools)) }),
    );
    let file = ".codeium/windsurf/mcp_config.json";
    scratch.write(file, json!({ "mcpServers": { "a": entry } }));
    let told_by_init = crate::client_files::init(&scratch);
    let mut window = crate::client_files::open(&scratch, file, "mcp-router").settled();
    window.search_text(json!({ "query": "things" }));

    let stats = scratch.report(&["stats"]);
    let saved = stats["tokens_saved"].as_i64().unwrap();
    assert_has(&told_by_init, &[&format!("saves {saved} tokens")]);
    assert_has(
        &window.call_text("tool_stats", json!({})),
        &[&saved.to_string()],
    );
    let reply = scratch.sql("SELECT reply_tokens FROM search_log")[0]["reply_tokens"]
        .as_i64()
        .unwrap();
    assert!(reply > 0);
    assert_eq!(stats["tokens_saved_in_period"], 2 * saved - reply);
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
