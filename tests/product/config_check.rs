//! Which config file is read, and how mistakes in it are reported.

use crate::support::*;

/// Asserts that `check` refuses a config, and gives `cause`.
#[track_caller]
fn assert_check_refuses(config: &str, cause: &str) {
    let scratch = Scratch::new();
    scratch.write(".mcp-router/config.json", config);
    let ran = scratch.run(&["check"]);
    assert_has(&ran.err, &[cause]);
    assert_eq!(ran.code, 2);
}

#[test]
fn a_config_in_the_working_directory_is_ignored() {
    let scratch = Scratch::new();
    let config = json!({ "mcpServers": { "a": scratch.fixture("a", json!({})) } });
    scratch.write("project/config.json", config);
    assert_eq!(scratch.report(&["check"]), json!({ "servers": {} }));
}

#[test]
fn a_config_error_names_its_file_line_and_key() {
    let scratch = Scratch::new();
    scratch.write(
        ".mcp-router/config.json",
        "{\n\"timeouts\": {\n\"callMs\": \"soon\" } }",
    );
    for command in ["check", "servers", "doctor", "daemon"] {
        let ran = scratch.run(&[command]);
        assert_eq!(ran.code, 2, "{command}: {ran:?}");
        assert!(
            ran.err.contains("config.json:3: timeouts.callMs"),
            "{command}: {ran:?}"
        );
    }
}

#[test]
fn a_named_config_must_exist() {
    let scratch = Scratch::new();
    assert_eq!(scratch.run(&["check", "--config", "absent.json"]).code, 2);
}

#[test]
fn single_backslashes_are_refused() {
    assert_check_refuses(
        r#"{"a": {"command": "C:\Users\me"}}"#,
        r"write each \ as \\",
    );
}

#[test]
fn a_public_port_without_a_token_is_refused() {
    assert_check_refuses(
        r#"{"http": {"listen": "0.0.0.0:8000", "token": false}}"#,
        "loopback only",
    );
}

#[test]
fn the_committed_schema_is_current() {
    assert_eq!(
        Scratch::new().report(&["check", "--schema"]),
        parsed(include_str!("../../config/config.schema.json")),
        "run `mcp-router check --schema`"
    );
}

#[test]
fn the_example_config_is_valid() {
    let scratch = Scratch::new();
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/config/example.json");
    let checked = scratch.run(&["check", "--json", "--config", example]);
    assert_eq!(checked.err, "");
    let schema = scratch.report(&["check", "--schema"]);
    let config = json!({ "mcpServers": parsed(&checked.ok())["servers"] });
    assert!(jsonschema::is_valid(&schema, &config), "{config:#}");
}

#[test]
fn the_schema_rejects_an_unknown_search_mode() {
    let schema = Scratch::new().report(&["check", "--schema"]);
    let config = json!({ "search": { "mode": "psychic" } });
    assert!(!jsonschema::is_valid(&schema, &config));
}
