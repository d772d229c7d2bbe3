//! Secrets reach the servers that need them, and show nowhere else.

use std::path::Path;

use crate::support::*;

/// Stores `canary-stored` as the secret named `stored`.
fn store_secret(scratch: &Scratch) {
    let mut set = scratch.command(&["secret", "set", "stored"]);
    Ran::of(&mut set, "canary-stored\r\n").ok();
}

/// The contents of all files under a folder, except the two that are meant to hold secrets.
fn contents_under(folder: &Path) -> String {
    let mut contents = String::new();
    for entry in std::fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            contents += &contents_under(&path);
        } else if !path.ends_with("config.json") && !path.ends_with("secrets.json") {
            contents += &String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default());
        }
    }
    contents
}

/// Writes a config that has a secret in each place that can hold one. All start with `canary`.
fn configure_canaries(scratch: &Scratch, remote_origin: &str) {
    let tools = json!([tool("act", "Uses canary-literal"), tool("whoami", "")]);
    let mut local = scratch.fixture("a", json!({ "offersFile": scratch.offer_tools(tools) }));
    local["env"] = json!({
        "API_TOKEN": "canary-literal",
        "STORED": "${secret:stored}",
        "DB": "db://u:canary-beside@${UNSET:-host}/x",
    });
    let mut dying = scratch.fixture("dying", json!({ "diesWhile": scratch.root }));
    dying["env"] = json!({ "LAST_WORDS": "${secret:stored} ${WINDOW_TOKEN}" });
    dying["args"]
        .as_array_mut()
        .unwrap()
        .push("--api-key=canary-argument".into());
    let servers = json!({
        "a": local,
        "dying": dying,
        "remote": {
            "url": format!("{remote_origin}/mcp?key=canary-query"),
            "headers": { "Authorization": "Bearer canary-header" },
        },
        "down": { "url": "http://user:canary-password@127.0.0.1:9/mcp" },
    });
    scratch.configure(with_every_entry_point(json!({ "mcpServers": servers })));
}

#[track_caller]
fn assert_no_canary(place: &str, text: &str) {
    let leak = text.lines().find(|line| line.contains("canary"));
    assert_eq!(leak, None, "a secret shows in {place}");
}

#[test]
fn no_secret_shows_anywhere() {
    let scratch = Scratch::new();
    store_secret(&scratch);
    let (_remote, origin) = scratch.remote("remote", json!({}));
    configure_canaries(&scratch, &origin);
    let mut command = scratch.command(&[]);
    command.env("WINDOW_TOKEN", "canary-window");
    let mut window = Window::open(command, STATEFUL, json!({}));
    assert_eq!(window.whoami("a")["env"]["STORED"], "canary-stored");
    let servers = window.until("cannot start with [redacted] [redacted]");
    assert_no_canary("list_servers", &servers);

    let secrets = "canary-stored canary-window canary-literal canary-argument canary-header \
        canary-query canary-beside";
    for id in ["a::act", "remote::act"] {
        let fail = json!({ "steps": [{ "error": { "code": 1, "message": secrets } }] });
        assert_no_canary(
            &format!("a JSON-RPC error of {id}"),
            &window.refusal(id, fail),
        );
        let content = json!([{ "type": "text", "text": secrets }]);
        let fail = json!({ "result": { "isError": true, "content": content } });
        assert_no_canary(&format!("a tool error of {id}"), &window.refusal(id, fail));
    }
    window.ok("a::act", json!({ "steps": [{ "stderr": secrets }] }));
    assert_no_canary("a connection error", &window.refusal("down::x", json!({})));
    let found = window.search_text(json!({ "query": format!("uses {secrets}") }));
    assert_no_canary("search_tools", &found);

    let http = Http::of(&scratch);
    for path in [
        "/api/admin/summary",
        "/metrics",
        "/api/admin/tool?id=a::act",
    ] {
        assert_no_canary(path, &http.get(path).text);
    }
    for command in ["check", "status", "servers", "stats", "doctor", "logs"] {
        let ran = scratch.run(&[command, "--json"]);
        assert_no_canary(command, &format!("{ran:?}"));
    }
    scratch.run(&["stop"]).ok();
    assert_no_canary("a file", &contents_under(&scratch.path(".mcp-router")));
    assert_has(&scratch.read("remote.journal"), &["Bearer canary-header"]);
}

#[test]
fn secret_list_gives_only_names() {
    let scratch = Scratch::new();
    store_secret(&scratch);
    assert_eq!(scratch.report(&["secret", "list"]), json!(["stored"]));
}

#[test]
fn a_server_whose_secret_was_removed_says_how_to_set_it() {
    let entry = json!({ "env": { "STORED": "${secret:stored}" } });
    let scratch = Scratch::with_server(json!({}), entry);
    store_secret(&scratch);
    let mut window = scratch.window();
    window.whoami("a");
    scratch.run(&["stop"]).ok();
    scratch.run(&["secret", "remove", "stored"]).ok();
    assert_has(
        &window.refusal("a::whoami", json!({})),
        &["mcp-router secret set stored"],
    );
}

#[test]
fn a_secret_that_is_a_common_word_is_redacted_in_prose_but_not_in_identifiers() {
    let scratch = Scratch::new();
    let mut query = tool("postgres_query", "Asks postgres");
    query["inputSchema"] = json!({
        "type": "object",
        "properties": { "postgres_kind": { "enum": ["postgres"] } },
        "required": ["postgres_kind"],
    });
    let entry = scratch.fixture(
        "a",
        json!({ "offersFile": scratch.offer_tools(json!([query])) }),
    );
    scratch.serve(json!({ "a": with(entry, json!({ "env": { "PASSWORD": "postgres" } })) }));
    let mut window = scratch.window();
    window.ok("a::postgres_query", json!({ "postgres_kind": "postgres" }));
    assert_has(
        &window.search_text(json!({ "query": "asks" })),
        &["Asks [redacted]"],
    );
}
