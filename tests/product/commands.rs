//! The commands, as people and scripts run them.

use std::process::Stdio;

use crate::support::*;

#[test]
fn the_exit_status_tells_done_from_failed_from_bad_usage() {
    let scratch = Scratch::with_server(json!({}), json!({}));
    assert_eq!(
        [
            scratch.run(&["status"]).code,
            scratch.run(&["stop"]).code,
            scratch.run(&["check"]).code,
            scratch.run(&["status"]).code
        ],
        [1, 0, 0, 1]
    );
    assert_has(
        &scratch.run(&["search", "repeat", "a", "message"]).ok(),
        &["- [a::echo]"],
    );
    assert_eq!(scratch.report(&["schema", "a::echo"])["name"], "echo");
    assert_eq!(
        Ran::of(
            &mut scratch.command(&["call", "a::echo", "-"]),
            r#"{"message": "a\u001b[2Jb"}"#
        )
        .ok(),
        "a[2Jb\n"
    );
    assert_has(
        &scratch.run(&["servers"]).ok(),
        &[
            "SERVER  TRANSPORT  STATE  TOOLS",
            "a       stdio      ready      4",
        ],
    );
    assert_has(
        &scratch.run(&["completions", "zsh"]).ok(),
        &["#compdef mcp-router"],
    );
    for (arguments, code) in [
        (&["call", "a::echo"][..], 1),
        (&["schema", "a::x"], 1),
        (&["schema", "a::echo", "a::x"], 1),
        (&["call", "a::echo", "{"], 2),
        (&["stats", "--since", "then"], 2),
        (&["restart", "b"], 2),
        (&["enable", "b"], 2),
        (&["login", "b"], 2),
        (&["nonsense"], 2),
    ] {
        let ran = scratch.run(arguments);
        assert!(
            ran.code == code && ran.err.contains("error:"),
            "{arguments:?}: {ran:?}"
        );
    }

    let mut unread = scratch
        .command(&["call", "a::lines", r#"{"count": 9}"#])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    drop(unread.stdout.take());
    let output = unread.wait_with_output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty());
}

#[test]
fn a_script_gets_the_tools_of_servers_that_are_all_slow_to_start() {
    let scratch = Scratch::new();
    let slow = |label, delay| scratch.fixture(label, json!({ "startDelayMs": delay }));
    scratch.serve(json!({ "a": slow("a", 4200), "b": slow("b", 4700) }));
    assert_has(
        &scratch.run(&["search", "echo"]).ok(),
        &["[a::echo]", "[b::echo]"],
    );
}

#[test]
fn a_bad_config_names_its_file_line_and_key_and_none_is_taken_from_the_directory() {
    let scratch = Scratch::new();
    scratch.write(
        "project/config.json",
        json!({ "mcpServers": { "a": scratch.fixture("a", json!({})) } }),
    );
    assert_eq!(scratch.report(&["check"]), json!({ "servers": {} }));
    scratch.write(
        ".mcp-router/config.json",
        "{\n\"timeouts\": {\n\"callMs\": \"soon\" } }",
    );
    for command in ["check", "servers", "doctor", "daemon"] {
        let ran = scratch.run(&[command]);
        assert!(
            ran.code == 2 && ran.err.contains("config.json:3: timeouts.callMs"),
            "{ran:?}"
        );
    }
    assert_eq!(scratch.run(&["check", "--config", "absent.json"]).code, 2);
}

#[test]
fn check_refuses_single_backslashes_and_an_unguarded_port() {
    let scratch = Scratch::new();
    for (text, cause) in [
        (
            r#"{"a": {"command": "C:\Users\me"}}"#,
            r"write each \ as \\",
        ),
        (
            r#"{"http": {"listen": "0.0.0.0:8000", "token": false}}"#,
            "loopback only",
        ),
    ] {
        scratch.write(".mcp-router/config.json", text);
        let ran = scratch.run(&["check"]);
        assert_has(&ran.err, &[cause]);
        assert_eq!(ran.code, 2);
    }
}

#[test]
fn edits_keep_comments_and_apply_at_once() {
    for (file, text) in [
        (
            "config.json",
            "{\r\n\t// mine\r\n\t\"search\": { \"mode\": \"keyword\" },\r\n}\r\n",
        ),
        ("config.toml", "# mine\n[search]\nmode = 'keyword'\n"),
    ] {
        let scratch = Scratch::new();
        let path = format!(".mcp-router/{file}");
        scratch.write(&path, text);
        let mut window = scratch.window();
        scratch
            .run(&[
                "add",
                "a",
                "-e",
                "K=v=w",
                "--",
                fixture_program().to_str().unwrap(),
                "{}",
                "--flag",
            ])
            .ok();
        let facts = window.whoami("a");
        assert_eq!(
            (&facts["env"]["K"], &facts["args"]),
            (&json!("v=w"), &json!(["--flag"]))
        );
        scratch.run(&["disable", "a"]).ok();
        assert_has(
            &window.refusal("a::whoami", json!({})),
            &["mcp-router enable a"],
        );
        scratch.run(&["enable", "a"]).ok();
        window.whoami("a");

        scratch
            .run(&[
                "add",
                "b",
                "--url",
                "http://127.0.0.1:9/mcp",
                "--header",
                "X-Key: ${secret:b}",
            ])
            .ok();
        Ran::of(
            &mut scratch.command(&["add"]),
            "\"c\": { \"command\": \"x\", \"disabledTools\": [\"y\"], }",
        )
        .ok();
        scratch.run(&["add", "d", r#"{"command": "x"}"#]).ok();
        let servers = scratch.report(&["check"])["servers"].clone();
        assert_eq!(
            [
                &servers["b"]["headers"]["X-Key"],
                &servers["c"]["deny"][0],
                &servers["d"]["command"]
            ],
            ["${secret:b}", "y", "x"]
        );
        let before = scratch.read(&path);
        assert_eq!(
            [
                &["add", "a", "--", "x"][..],
                &["add", "router", "--", "x"],
                &["remove", "z"]
            ]
            .map(|it| scratch.run(it).code),
            [1, 2, 2]
        );
        assert_eq!(scratch.read(&path), before);
        ["a", "b", "c", "d"]
            .iter()
            .for_each(|name| drop(scratch.run(&["remove", name]).ok()));
        assert!(
            scratch.read(&path).contains(" mine")
                && scratch.report(&["check"])["servers"] == json!({})
        );
    }
}

#[test]
fn an_edit_loses_no_setting_server_or_comment() {
    let scratch = Scratch::new();
    scratch.configure(json!({ "bare": { "command": "x" } }));
    scratch.run(&["add", "search", "--", "y"]).ok();
    let config = parsed(&scratch.read(".mcp-router/config.json"));
    assert_eq!(
        [
            &config["search"]["mode"],
            &config["mcpServers"]["search"]["command"]
        ],
        ["keyword", "y"]
    );

    scratch.write(".mcp-router/config.json", json!({ "command": "x" }));
    assert_has(
        &scratch.run(&["add", "other", "--", "y"]).err,
        &["one server with no name"],
    );

    let text = "[mcpServers.a]\ncommand = \"x\"\n# above\nenabled = true # beside\n";
    let path = scratch.write("own.toml", text);
    scratch
        .run(&["disable", "a", "--config", path.to_str().unwrap()])
        .ok();
    assert_eq!(scratch.read("own.toml"), text.replace("true", "false"));
}

#[test]
fn the_examples_are_valid_and_the_schema_is_current() {
    let scratch = Scratch::new();
    let schema = scratch.report(&["check", "--schema"]);
    assert_eq!(
        schema,
        parsed(include_str!("../../config/config.schema.json")),
        "run `mcp-router check --schema`"
    );
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/config/example.json");
    let checked = scratch.run(&["check", "--json", "--config", example]);
    assert_eq!(checked.err, "");
    assert!(jsonschema::is_valid(
        &schema,
        &json!({ "mcpServers": parsed(&checked.ok())["servers"] })
    ));
    assert!(!jsonschema::is_valid(
        &schema,
        &json!({ "search": { "mode": "psychic" } })
    ));
}
