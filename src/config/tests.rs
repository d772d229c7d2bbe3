//! Tests of the whole way from a file's text to a [`Config`].

use std::path::Path;

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::dialect::{Dialect, find_servers};
use super::document::{ConfigError, Document};
use super::edit::Draft;
use super::loader::Config;
use super::settings::Timeouts;

fn parse(name: &str, text: impl ToString) -> Result<Config, ConfigError> {
    Config::parse(Path::new(name), text.to_string())
}

/// Returns each server's name and entry, as JSON so that a failure shows every value.
fn entries(config: &Config) -> Vec<(&str, Value)> {
    let servers = config.servers.values();
    servers
        .map(|server| (&*server.name, json!(server.entry)))
        .collect()
}

/// Asserts that the file `pasted` reads, without complaint, as the one server `a` with `ours`.
#[track_caller]
fn assert_means(name: &str, pasted: &str, ours: Value) {
    let config = parse(name, pasted).expect(pasted);
    let expected = parse("c.json", json!({ "mcpServers": { "a": ours } })).expect("our own keys");
    assert_eq!(entries(&config), entries(&expected), "{pasted}");
    assert_eq!(config.warnings, [], "{pasted}");
    assert_eq!(config.servers["a"].fault, None, "{pasted}");
}

#[test]
fn each_clients_way_to_write_a_local_server_reads_alike() {
    let ours = json!({ "command": "x", "args": ["1"], "env": { "K": "${V}" } });
    for pasted in [
        r#"{"mcpServers": {"a":
            {"command": "x", "args": ["1"], "env": {"K": "$V"}, "trust": true}}}"#,
        r#"{"servers": {"a":
            {"type": "stdio", "command": "x", "args": [1], "env": {"K": "${V}", "N": null}}},
            "inputs": []}"#,
        r#"{"mcp": {"servers": {"a": {"command": "x", "args": ["1"], "env": {"K": "${V}"}}}}}"#,
        r#"{"mcp": {"a": {"type": "local", "command": ["x", "1"],
            "environment": {"K": "${V}"}, "enabled": true}}}"#,
        r#"{"context_servers": {"a": {"source": "custom",
            "command": {"path": "x", "args": ["1"], "env": {"K": "${V}"}}}}}"#,
        r#"{"mcpServers": {"a": {"transport":
            {"type": "stdio", "command": "x", "args": ["1"], "env": {"K": "${V}"}}}}}"#,
        r#"{"a": {"command": "x", "args": ["1"], "env": {"K": "${V}"},}, /* mine */}"#,
        r#""a": {"command": "x", "args": ["1"], "env": {"K": "${V}"}},"#,
        r#"{"command": "x", "args": ["1"], "env": {"K": "${V}"}}"#,
    ] {
        assert_means("a.json", pasted, ours.clone());
    }
    let toml = "[mcpServers.a]\ncommand = 'x'\nargs = ['1']\nenv.K = '${V}'";
    assert_means("c.toml", toml, ours);
}

#[test]
fn a_remote_servers_address_keeps_its_transport() {
    let pasted = r#"{"a": {"serverUrl": "http://h"}}"#;
    assert_means("c.json", pasted, json!({ "url": "http://h" }));
    for (pasted, kind) in [
        (r#"{"a": {"httpUrl": "http://h"}}"#, "http"),
        (
            r#"{"a": {"url": "http://h", "type": "streamableHttp"}}"#,
            "http",
        ),
        (
            r#"{"a": {"url": "http://h", "type": "streamable-http"}}"#,
            "http",
        ),
        (r#"{"a": {"url": "http://h", "transport": "sse"}}"#, "sse"),
    ] {
        assert_means("c.json", pasted, json!({ "url": "http://h", "type": kind }));
    }
}

#[test]
fn a_timeout_keeps_its_clients_unit() {
    for (pasted, timeouts) in [
        (
            r#"{"context_servers": {"a": {"command": "x", "timeout": 5}}}"#,
            json!({ "callMs": 5000 }),
        ),
        (
            r#"{"mcp": {"a": {"command": ["x"], "timeout": 5}}}"#,
            json!({ "connectMs": 5 }),
        ),
        (
            r#"{"a": {"command": "x", "env": {"RUN_MCP_TIMEOUT_MS": "5"}}}"#,
            json!({ "callMs": 5 }),
        ),
    ] {
        assert_means(
            "c.json",
            pasted,
            json!({ "command": "x", "timeouts": timeouts }),
        );
    }
}

#[test]
fn a_server_that_its_client_switched_off_stays_off() {
    for pasted in [
        r#"{"a": {"command": "x", "enabled": false}}"#,
        r#"{"mcpServers": {"a": {"command": "x"}}, "mcp": {"excluded": ["a"]}}"#,
    ] {
        assert_means(
            "c.json",
            pasted,
            json!({ "command": "x", "disabled": true }),
        );
    }
}

#[test]
fn lists_of_excluded_tools_add_up() {
    let pasted = r#"{"a": {"command": "x", "disabledTools": ["t"], "excludeTools": ["u"]}}"#;
    assert_means(
        "c.json",
        pasted,
        json!({ "command": "x", "deny": ["t", "u"] }),
    );
}

#[test]
fn an_empty_list_of_included_tools_allows_none() {
    let pasted = r#"{"a": {"command": "x", "includeTools": []}}"#;
    assert_means("c.json", pasted, json!({ "command": "x", "allow": [] }));
}

#[test]
fn a_codex_entry_keeps_its_meaning() {
    let pasted = "[mcp_servers.a]\nurl = 'http://h'\nbearer_token_env_var = 'T'\n\
                  startup_timeout_sec = 1.5\nenabled_tools = ['t']";
    let ours = json!({
        "url": "http://h",
        "headers": { "Authorization": "Bearer ${T}" },
        "timeouts": { "connectMs": 1500 },
        "allow": ["t"],
    });
    assert_means("c.toml", pasted, ours);
}

#[test]
fn a_timeout_of_unknown_unit_is_ignored_with_a_warning() {
    let config = parse("c.json", "{\"a\": {\"command\": \"x\",\n\"timeout\": 60}}").unwrap();
    let warning = config.warnings[0].to_string();
    assert!(warning.contains("c.json:2"), "{warning}");
    assert!(warning.contains("seconds"), "{warning}");
    assert_eq!(config.servers["a"].timeouts, Timeouts::DEFAULT);
}

#[test]
fn a_misspelt_rule_keeps_only_its_own_server_off() {
    let text = r#"{"a": {"command": "x", "denny": ["t"]}, "b": {"command": "x"}}"#;
    let config = parse("c.json", text).unwrap();
    let fault = config.servers["a"].fault.as_ref().unwrap().to_string();
    assert!(fault.contains("`deny`"), "{fault}");
    assert!(config.servers["b"].is_runnable());
}

#[test]
fn another_misspelt_key_is_only_a_warning() {
    let config = parse("c.json", r#"{"b": {"command": "x", "tagz": []}}"#).unwrap();
    assert!(config.servers["b"].is_runnable());
    assert!(config.warnings[0].to_string().contains("`tags`"));
}

#[test]
fn an_invalid_file_is_refused_with_its_cause() {
    for (text, cause) in [
        (
            "{\"a\": {\"command\": \"x\",\n\"args\": \"1\"}}",
            "c.json:2: a.args",
        ),
        (
            "{\"a\": {\"command\": \"x\"},\n\"a\": {\"command\": \"y\"}}",
            "given twice",
        ),
        (
            r#"{"a": {"command": "x", "url": "http://h"}}"#,
            "both `command` and `url`",
        ),
        (r#"{"router": {"command": "x"}}"#, "reserved"),
        ("[]", "one object"),
        ("```json\n{}\n```", "Markdown fence"),
        (
            r#"{"maxResultChars": 200.0}"#,
            "expected a whole number above 0",
        ),
        (" \n", "empty"),
    ] {
        let error = parse("c.json", text).expect_err(text).to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn debug_output_holds_no_credentials() {
    let text = json!({
        "mcpServers": {
            "local": {
                "command": "x --key hunter2-command",
                "args": ["hunter2-args"],
                "env": { "NAME": "hunter2-env" },
            },
            "remote": {
                "url": "http://h/hunter2-url",
                "headers": { "X-Name": "hunter2-header" },
                "oauth": { "clientSecret": "hunter2-oauth" },
            },
        },
        "search": {
            "apiKey": "hunter2-search",
            "endpoint": "http://h/hunter2-endpoint",
            "mirror": "http://h/hunter2-mirror",
        },
        "http": { "token": "hunter2-http" },
    })
    .to_string();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("c.json");
    std::fs::write(&path, &text).unwrap();

    let config = Config::load(&path).unwrap();
    let document = Document::parse(&path, text).unwrap();
    let raw_entries = find_servers(&document, Dialect::Unknown).unwrap();
    let draft = Draft::open(&path).unwrap();
    let printed = format!("{config:?} {raw_entries:?} {draft:?}");
    assert!(printed.contains("X-Name"), "{printed}");
    assert!(!printed.contains("hunter2"), "{printed}");
}

/// Makes a valid entry out of words that need escaping or look like syntax.
fn random_entry(random: &mut fastrand::Rng) -> Value {
    let words = ["x", "a b", "数据", "\"", "// no", "${V}", "\\"];
    let mut word = || random.choice(words).unwrap();
    json!({
        "command": word(),
        "args": [word(), word()],
        "env": { "A": word(), "B": word() },
        "tags": [word()],
    })
}

/// Returns a file name and content for each way in which an editor may save `config`.
fn saved_forms(config: &Value) -> [(&'static str, Vec<u8>); 4] {
    let json = format!("{config:#}");
    let toml = toml_edit::ser::to_string_pretty(config).unwrap();
    let with_bom_and_crlf = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let commented = json.replace("\n", " // note\n").replace("] //", "], //");
    let with_bom = format!("\u{feff}{json}");
    let utf16 = with_bom.encode_utf16().flat_map(u16::to_le_bytes).collect();
    [
        ("c.json", with_bom_and_crlf(&json).into_bytes()),
        ("c.json", commented.into_bytes()),
        ("c.json", utf16),
        ("c.toml", with_bom_and_crlf(&toml).into_bytes()),
    ]
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let mut random = fastrand::Rng::with_seed(1);
    let folder = tempfile::tempdir().unwrap();
    for _ in 0..50 {
        let servers = json!({ "a": random_entry(&mut random), "数": random_entry(&mut random) });
        let written = json!({ "mcpServers": servers });
        let expected = parse("c.json", &written).unwrap();
        for (name, bytes) in saved_forms(&written) {
            let path = folder.path().join(name);
            std::fs::write(&path, bytes).unwrap();
            let loaded = Config::load(&path).unwrap_or_else(|error| panic!("{error}: {written}"));
            assert_eq!(entries(&loaded), entries(&expected));
        }
    }
}

#[test]
fn a_damaged_file_is_read_or_refused_by_name() {
    let mut random = fastrand::Rng::with_seed(2);
    let json = include_str!("../../config/example.json");
    let toml = "[search]\nlimit = 3\n[mcp_servers.a]\ncommand = 'x'\n\
                args = ['数']\ntools.t.approval_mode = 'prompt'";
    let pieces = [
        "", "{", "}", "[", "]", "\"", ",", ":", "=", "\n", "null", "-1", "1e999", "数", "/*", "${",
    ];
    let mut refused = 0;
    for (name, text) in [("c.json", json), ("c.toml", toml)].repeat(1000) {
        let mut text: Vec<char> = text.chars().collect();
        let from = random.usize(..text.len());
        let to = text.len().min(from + random.usize(..8));
        text.splice(from..to, random.choice(pieces).unwrap_or_default().chars());
        if let Err(error) = parse(name, String::from_iter(text)) {
            assert!(
                error.to_string().starts_with(&format!("{name}:")),
                "{error}"
            );
            refused += 1;
        }
    }
    assert!(refused > 500);
}

#[test]
fn a_reload_restarts_a_server_exactly_when_its_launch_changed() {
    let mut random = fastrand::Rng::with_seed(3);
    let digest = |entry: &Value| {
        let config = parse("c.json", json!({ "a": entry })).unwrap();
        config.servers["a"].launch_digest.clone()
    };
    // Whether it restarts the server, the key, and its new value.
    let edits = [
        (true, "command", json!("other")),
        (true, "args", json!(["other"])),
        (true, "env", json!({ "A": "other" })),
        (true, "cwd", json!("other")),
        (true, "inheritEnv", json!(true)),
        (true, "scope", json!("shared")),
        (true, "protocol", json!("2025-06-18")),
        (false, "type", json!("stdio")),
        (false, "scope", json!("session")),
        (false, "tags", json!(["other"])),
        (false, "deny", json!(["other"])),
        (false, "timeouts", json!({ "callMs": 1 })),
    ];
    for _ in 0..200 {
        let before = random_entry(&mut random);
        let mut after = before.clone();
        let mut chosen = IndexMap::new();
        after["env"] = json!({ "B": before["env"]["B"], "A": before["env"]["A"] });
        for (restarts, key, value) in edits.iter().filter(|_| random.u8(..8) == 0) {
            after[key] = value.clone();
            chosen.insert(key, *restarts);
        }
        assert_eq!(
            digest(&before) != digest(&after),
            chosen.values().any(|restarts| *restarts),
            "{before} {after}"
        );
    }
}
