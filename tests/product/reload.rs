//! Changes to the config file while windows are open.

use crate::support::*;

const CONFIG: &str = ".mcp-router/config.json";

#[test]
fn a_reload_restarts_only_the_servers_whose_command_changed() {
    let scratch = Scratch::new();
    let entry = |label| scratch.fixture(label, json!({}));
    scratch.serve(json!({
        "kept": entry("kept"),
        "changed": entry("old"),
        "removed": entry("removed"),
    }));
    let mut window = scratch.window().settled();
    let kept_pid = window.whoami("kept")["pid"].clone();

    scratch.serve(json!({
        "added": entry("added"),
        "changed": entry("new"),
        "kept": with(entry("kept"), json!({ "deny": ["echo"] })),
    }));
    assert_lacks(&window.until("added | stdio | ready"), &["removed"]);
    assert_eq!(window.whoami("kept")["pid"], kept_pid);
    assert_eq!(window.whoami("changed")["label"], "new");
    assert_has(
        &window.refusal("kept::echo", json!({ "message": "" })),
        &["`deny`"],
    );
}

#[test]
fn a_replaced_server_finishes_its_calls() {
    let scratch = Scratch::with_plain_server();
    let mut window = scratch.window().settled();
    let call = window.start_tool(
        "a::act",
        json!({ "steps": [{ "await": scratch.path("go") }] }),
    );
    scratch.wait_for_journal("a", "tools/call", 1);

    scratch.serve(json!({ "a": scratch.fixture("new", json!({})) }));
    window.until("a | stdio | starting");
    scratch.write("go", "");
    let reply = window.wait(call);
    assert_ne!(reply["result"]["isError"], true, "{reply}");
    window.is_told_of_loss("a");
    assert_eq!(window.whoami("a")["label"], "new");
}

#[test]
fn a_config_that_is_created_later_is_loaded() {
    let scratch = Scratch::new();
    let mut window = scratch.window();
    assert_has(&window.servers(), &["No servers yet", "mcp-router add"]);
    scratch.serve(json!({ "a": scratch.fixture("a", json!({})) }));
    window.until("a | stdio | ready");
}

#[test]
fn the_last_good_config_stays_in_force_until_a_broken_one_is_fixed() {
    let scratch = Scratch::with_plain_server();
    let mut window = scratch.window();
    let pid = window.whoami("a")["pid"].clone();
    let good = scratch.read(CONFIG);
    let save_in_place = |text: &str| std::fs::write(scratch.path(CONFIG), text).unwrap();

    save_in_place("{\n  \"mcpServers\": {\n    \"a\": { \"args\": 5 } } }");
    assert_has(
        &window.until("config.json:3: mcpServers.a.args"),
        &["last good one", "a | stdio | ready"],
    );
    save_in_place(&good[..good.len() / 2]);
    assert_eq!(window.whoami("a")["pid"], pid);
    save_in_place(&good.replace("\"a\": {", "\"b\": {"));
    assert_lacks(&window.until("b | stdio | ready"), &["error"]);
}

#[cfg(unix)]
#[test]
fn a_symlinked_config_is_followed_through_every_change() {
    let scratch = Scratch::new();
    let save = |file, name| {
        scratch.write(
            file,
            format!(
                "search.mode = 'keyword'\n[mcp_servers.{name}]\ncommand = {:?}\n",
                fixture_program()
            ),
        )
    };
    let link = |target| {
        std::os::unix::fs::symlink(target, scratch.folder(".mcp-router").join("link")).unwrap();
        std::fs::rename(
            scratch.path(".mcp-router/link"),
            scratch.path(".mcp-router/config.toml"),
        )
        .unwrap();
    };
    link(save("dotfiles/router.toml", "first"));
    let mut window = scratch.window();
    for name in ["second", "third"] {
        save("dotfiles/router.toml", name);
        window.until(&format!("{name} | stdio | ready"));
    }
    link(save("other/router.toml", "fourth"));
    window.until("fourth | stdio | ready");
}

#[test]
fn rules_hold_at_every_moment_of_a_reload() {
    let scratch = Scratch::with_server(json!({}), json!({ "deny": ["echo"] }));
    let mut window = scratch.window().settled();
    let mut config = parsed(&scratch.read(CONFIG));
    for round in 0..12 {
        config["mcpServers"]["a"]["env"] = json!({ "ROUND": round.to_string() });
        std::fs::write(scratch.path(CONFIG), format!("{config:#}")).unwrap();
        eventually("the new config is in force", || {
            window.refusal("a::echo", json!({ "message": "" }));
            let process = text_of(&window.execute("a::whoami", json!({})));
            process.contains(&format!("\"ROUND\":\"{round}\""))
        });
    }
    for call in scratch.journal("a", "tools/call") {
        assert_eq!(call["params"]["name"], "whoami", "a denied call ran");
    }
}

#[test]
fn a_new_server_is_started_once_for_all_windows_that_would_list_the_same() {
    let scratch = Scratch::new();
    scratch.serve(json!({}));
    let mut windows = [(); 4].map(|()| scratch.window());
    let mut elsewhere = scratch.window_in("other", &[]);
    scratch.serve(json!({ "a": scratch.fixture("a", json!({ "startDelayMs": 300 })) }));
    for window in windows.iter_mut().chain([&mut elsewhere]) {
        window.until("1 server, 4 tools");
    }
    assert_eq!(scratch.journal("a", "start").len(), 2);

    let pids = windows.map(|mut window| window.whoami("a")["pid"].to_string());
    assert_eq!(std::collections::HashSet::from(pids).len(), 4);
}

/// With this many, one window's wish arrives at each moment of another's start.
#[test]
fn each_of_many_new_servers_is_started_once() {
    let scratch = Scratch::new();
    scratch.serve(json!({}));
    let mut windows = [(); 8].map(|()| scratch.window());
    let entry = |n| {
        (
            format!("s{n}"),
            scratch.fixture("any", json!({ "label": format!("s{n}") })),
        )
    };
    scratch.serve(Value::from_iter((0..40).map(entry)));
    for window in &mut windows {
        window.until("40 servers, 160 tools");
    }
    assert_eq!(scratch.journal("any", "start").len(), 40);
}

#[test]
fn a_window_lists_a_server_itself_once_the_window_that_started_it_has_closed() {
    let scratch = Scratch::new();
    let slow = scratch.fixture("a", json!({ "startDelayMs": 1500 }));
    scratch.configure(json!({ "expose": { "tools": ["a::echo"] }, "mcpServers": { "a": slow } }));
    let first = scratch.window();
    scratch.wait_for_journal("a", "start", 1);
    let mut second = scratch.window();
    second.tool_names();
    drop(first);
    eventually("the tool is listed", || {
        second.tool_names().contains(&"a__echo".to_owned())
    });
}
