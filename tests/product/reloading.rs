//! Config edits, while windows are open.

use crate::support::*;

#[test]
fn an_edit_touches_only_the_servers_that_it_changes() {
    let scratch = Scratch::new();
    let entry = |label| scratch.fixture(label, json!({}));
    scratch.serve(
        json!({ "kept": entry("kept"), "changed": entry("old"), "removed": entry("removed") }),
    );
    let mut window = scratch.window().settled();
    let kept = window.whoami("kept")["pid"].clone();
    let call = window.start_tool(
        "changed::act",
        json!({ "steps": [{ "await": scratch.path("go") }] }),
    );
    eventually("it has arrived", || {
        scratch.journal("old", "tools/call").len() == 1
    });

    scratch.serve(json!({ "added": entry("added"), "changed": entry("new"), "kept": with(entry("kept"), json!({ "deny": ["echo"] })) }));
    assert!(!window.until("added | stdio | ready").contains("removed"));
    assert_eq!(
        (
            &window.whoami("kept")["pid"],
            &window.whoami("changed")["label"]
        ),
        (&kept, &json!("new"))
    );
    assert_has(
        &window.refusal("kept::echo", json!({ "message": "" })),
        &["`deny`"],
    );
    scratch.write("go", "");
    assert_ne!(
        window.wait(call)["result"]["isError"],
        true,
        "a replaced server finishes its calls"
    );
}

#[test]
fn a_config_may_appear_break_and_be_saved_in_place() {
    let scratch = Scratch::new();
    let mut window = scratch.window();
    assert_has(&window.servers(), &["No servers yet", "mcp-router add"]);
    let path = scratch.configure(json!({ "mcpServers": { "a": scratch.fixture("a", json!({})) } }));
    window.until("a | stdio | ready");
    let (good, pid) = (
        scratch.read(".mcp-router/config.json"),
        window.whoami("a")["pid"].clone(),
    );

    std::fs::write(
        &path,
        "{\n  \"mcpServers\": {\n    \"a\": { \"args\": 5 } } }",
    )
    .unwrap();
    assert_has(
        &window.until("config.json:3: mcpServers.a.args"),
        &["last good one", "a | stdio | ready"],
    );
    std::fs::write(&path, &good[..good.len() / 2]).unwrap();
    assert_eq!(window.whoami("a")["pid"], pid);
    std::fs::write(&path, good.replace("\"a\": {", "\"b\": {")).unwrap();
    assert!(!window.until("b | stdio | ready").contains("error"));
}

#[cfg(unix)]
#[test]
fn a_symlinked_toml_config_is_followed_through_saves_and_a_new_target() {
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
fn no_moment_of_a_reload_is_without_the_rules() {
    let scratch = Scratch::with_server(json!({}), json!({ "deny": ["echo"] }));
    let mut window = scratch.window().settled();
    let (path, text) = (
        scratch.path(".mcp-router/config.json"),
        scratch.read(".mcp-router/config.json"),
    );
    for round in 0..12 {
        std::fs::write(
            &path,
            text.replace(
                "\"deny\"",
                &format!("\"env\": {{\"ROUND\": \"{round}\"}}, \"deny\""),
            ),
        )
        .unwrap();
        eventually("it is in force", || {
            window.refusal("a::echo", json!({ "message": "" }));
            text_of(&window.execute("a::whoami", json!({})))
                .contains(&format!("\"ROUND\":\"{round}\""))
        });
    }
    assert!(
        scratch
            .journal("a", "tools/call")
            .iter()
            .all(|call| call["params"]["name"] == "whoami")
    );
}
