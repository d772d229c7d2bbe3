//! The commands that edit the config: `add`, `remove`, `enable` and `disable`.

use crate::support::*;

/// The path and text of a config with a comment, in each format.
const CONFIGS: [(&str, &str); 2] = [
    (
        ".mcp-router/config.json",
        "{\r\n\t// mine\r\n\t\"search\": { \"mode\": \"keyword\" },\r\n}\r\n",
    ),
    (
        ".mcp-router/config.toml",
        "# mine\n[search]\nmode = 'keyword'\n",
    ),
];

fn scratch_with(path: &str, text: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write(path, text);
    scratch
}

/// Adds the fixture as `a`, with a variable and an argument.
fn add_fixture(scratch: &Scratch) {
    let program = fixture_program();
    let program = program.to_str().unwrap();
    scratch
        .run(&["add", "a", "-e", "K=v=w", "--", program, "{}", "--flag"])
        .ok();
}

/// Adds `b` by its URL, `c` from a fragment on stdin, and `d` from a JSON argument.
fn add_in_other_forms(scratch: &Scratch) {
    let url = "http://127.0.0.1:9/mcp";
    scratch
        .run(&["add", "b", "--url", url, "--header", "X-Key: ${secret:b}"])
        .ok();
    let fragment = r#""c": { "command": "x", "disabledTools": ["y"], }"#;
    Ran::of(&mut scratch.command(&["add"]), fragment).ok();
    scratch.run(&["add", "d", r#"{"command": "x"}"#]).ok();
}

#[test]
fn an_edit_applies_at_once_to_an_open_window() {
    for (path, text) in CONFIGS {
        let scratch = scratch_with(path, text);
        let mut window = scratch.window();
        add_fixture(&scratch);
        let process = window.whoami("a");
        assert_eq!(process["env"]["K"], "v=w", "{path}");
        assert_eq!(process["args"], json!(["--flag"]), "{path}");

        scratch.run(&["disable", "a"]).ok();
        assert_has(
            &window.refusal("a::whoami", json!({})),
            &["mcp-router enable a"],
        );
        scratch.run(&["enable", "a"]).ok();
        window.is_told_of_loss("a");
        window.whoami("a");
    }
}

#[test]
fn add_takes_a_url_a_fragment_or_json() {
    for (path, text) in CONFIGS {
        let scratch = scratch_with(path, text);
        add_in_other_forms(&scratch);
        let servers = &scratch.report(&["check"])["servers"];
        assert_eq!(servers["b"]["headers"]["X-Key"], "${secret:b}", "{path}");
        assert_eq!(servers["c"]["deny"][0], "y", "{path}");
        assert_eq!(servers["d"]["command"], "x", "{path}");
    }
}

#[test]
fn a_refused_edit_changes_nothing() {
    for (path, text) in CONFIGS {
        let scratch = scratch_with(path, text);
        add_fixture(&scratch);
        let before = scratch.read(path);
        assert_eq!(scratch.run(&["add", "a", "--", "x"]).code, 1, "{path}");
        assert_eq!(scratch.run(&["add", "router", "--", "x"]).code, 2, "{path}");
        assert_eq!(scratch.run(&["remove", "z"]).code, 2, "{path}");
        assert_eq!(scratch.read(path), before);
    }
}

#[test]
fn a_comment_survives_every_kind_of_edit() {
    for (path, text) in CONFIGS {
        let scratch = scratch_with(path, text);
        add_fixture(&scratch);
        scratch.run(&["disable", "a"]).ok();
        scratch.run(&["enable", "a"]).ok();
        add_in_other_forms(&scratch);
        for name in ["a", "b", "c", "d"] {
            scratch.run(&["remove", name]).ok();
        }
        assert_has(&scratch.read(path), &[" mine"]);
        assert_eq!(scratch.report(&["check"])["servers"], json!({}), "{path}");
    }
}

#[test]
fn a_server_named_like_a_setting_does_not_replace_it() {
    let scratch = Scratch::new();
    scratch.configure(json!({ "bare": { "command": "x" } }));
    scratch.run(&["add", "search", "--", "y"]).ok();
    let config = parsed(&scratch.read(".mcp-router/config.json"));
    assert_eq!(config["search"]["mode"], "keyword");
    assert_eq!(config["mcpServers"]["search"]["command"], "y");
}

#[test]
fn add_refuses_a_config_that_is_one_unnamed_server() {
    let scratch = Scratch::new();
    scratch.write(".mcp-router/config.json", json!({ "command": "x" }));
    assert_has(
        &scratch.run(&["add", "other", "--", "y"]).err,
        &["one server with no name"],
    );
}

#[test]
fn disable_keeps_the_comments_around_an_enabled_key() {
    let scratch = Scratch::new();
    let text = "[mcpServers.a]\ncommand = \"x\"\n# above\nenabled = true # beside\n";
    let path = scratch.write("own.toml", text);
    scratch
        .run(&["disable", "a", "--config", path.to_str().unwrap()])
        .ok();
    assert_eq!(scratch.read("own.toml"), text.replace("true", "false"));
}
