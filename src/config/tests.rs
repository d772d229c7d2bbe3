use serde_json::{Value, json};

use super::*;

fn parse(name: &str, text: impl ToString) -> Result<Config, ConfigError> {
    Config::parse(Path::new(name), text.to_string())
}

fn entries(config: &Config) -> Vec<(&str, &ServerEntry)> {
    config
        .servers
        .values()
        .map(|server| (&*server.name, &server.entry))
        .collect()
}

#[track_caller]
fn assert_means(name: &str, pasted: &str, ours: Value) {
    let config = parse(name, pasted).expect(pasted);
    let expected =
        parse("c.json", json!({ "mcpServers": { "a": ours } })).expect("our own spelling");
    assert_eq!(entries(&config), entries(&expected), "{pasted}");
    assert_eq!(
        (&config.warnings, &config.servers["a"].fault),
        (&Vec::new(), &None),
        "{pasted}"
    );
}

#[test]
fn each_clients_way_to_write_a_local_server_reads_alike() {
    let ours = json!({ "command": "x", "args": ["1"], "env": { "K": "${V}" } });
    for pasted in [
        r#"{"mcpServers": {"a": {"command": "x", "args": ["1"], "env": {"K": "$V"}, "trust": true}}}"#,
        r#"{"servers": {"a": {"type": "stdio", "command": "x", "args": [1], "env": {"K": "${V}", "N": null}}}, "inputs": []}"#,
        r#"{"mcp": {"servers": {"a": {"command": "x", "args": ["1"], "env": {"K": "${V}"}}}}}"#,
        r#"{"mcp": {"a": {"type": "local", "command": ["x", "1"], "environment": {"K": "${V}"}, "enabled": true}}}"#,
        r#"{"context_servers": {"a": {"source": "custom", "command": {"path": "x", "args": ["1"], "env": {"K": "${V}"}}}}}"#,
        r#"{"mcpServers": {"a": {"transport": {"type": "stdio", "command": "x", "args": ["1"], "env": {"K": "${V}"}}}}}"#,
        r#"{"a": {"command": "x", "args": ["1"], "env": {"K": "${V}"},}, /* mine */}"#,
        r#""a": {"command": "x", "args": ["1"], "env": {"K": "${V}"}},"#,
        r#"{"command": "x", "args": ["1"], "env": {"K": "${V}"}}"#,
    ] {
        assert_means("a.json", pasted, ours.clone());
    }
    assert_means(
        "c.toml",
        "[mcpServers.a]\ncommand = 'x'\nargs = ['1']\nenv.K = '${V}'",
        ours,
    );
}

#[test]
fn addresses_units_and_off_switches_keep_their_meaning() {
    let remote = |kind: &str| json!({ "url": "http://h", "type": kind });
    let local = |key: &str, value: Value| json!({ "command": "x", key: value });
    for (pasted, ours) in [
        (
            r#"{"a": {"serverUrl": "http://h"}}"#,
            json!({ "url": "http://h" }),
        ),
        (r#"{"a": {"httpUrl": "http://h"}}"#, remote("http")),
        (
            r#"{"a": {"url": "http://h", "type": "streamableHttp"}}"#,
            remote("http"),
        ),
        (
            r#"{"a": {"url": "http://h", "type": "streamable-http"}}"#,
            remote("http"),
        ),
        (
            r#"{"a": {"url": "http://h", "transport": "sse"}}"#,
            remote("sse"),
        ),
        (
            r#"{"context_servers": {"a": {"command": "x", "timeout": 5}}}"#,
            local("timeouts", json!({ "callMs": 5000 })),
        ),
        (
            r#"{"mcp": {"a": {"command": ["x"], "timeout": 5}}}"#,
            local("timeouts", json!({ "connectMs": 5 })),
        ),
        (
            r#"{"a": {"command": "x", "env": {"RUN_MCP_TIMEOUT_MS": "5"}}}"#,
            local("timeouts", json!({ "callMs": 5 })),
        ),
        (
            r#"{"a": {"command": "x", "enabled": false}}"#,
            local("disabled", json!(true)),
        ),
        (
            r#"{"mcpServers": {"a": {"command": "x"}}, "mcp": {"excluded": ["a"]}}"#,
            local("disabled", json!(true)),
        ),
        (
            r#"{"a": {"command": "x", "disabledTools": ["t"], "excludeTools": ["u"]}}"#,
            local("deny", json!(["t", "u"])),
        ),
        (
            r#"{"a": {"command": "x", "includeTools": []}}"#,
            local("allow", json!([])),
        ),
    ] {
        assert_means("c.json", pasted, ours);
    }
    assert_means(
        "c.toml",
        "[mcp_servers.a]\nurl = 'http://h'\nbearer_token_env_var = 'T'\nstartup_timeout_sec = 1.5\nenabled_tools = ['t']",
        json!({ "url": "http://h", "headers": { "Authorization": "Bearer ${T}" }, "timeouts": { "connectMs": 1500 }, "allow": ["t"] }),
    );
}

#[test]
fn what_is_ambiguous_or_wrong_is_named_with_its_place() {
    let bare =
        parse("c.json", "{\"a\": {\"command\": \"x\",\n\"timeout\": 60}}").expect("a warning only");
    assert!(
        bare.warnings[0].contains("c.json:2") && bare.warnings[0].contains("seconds"),
        "{:?}",
        bare.warnings
    );
    assert_eq!(bare.servers["a"].timeouts, Timeouts::DEFAULT);

    let slips = parse(
        "c.json",
        r#"{"a": {"command": "x", "denny": ["t"]}, "b": {"command": "x", "tagz": []}}"#,
    );
    let slips = slips.expect("the other server can run");
    assert!(
        slips.servers["a"]
            .fault
            .as_ref()
            .is_some_and(|fault| fault.contains("`deny`"))
    );
    assert!(slips.servers["b"].is_runnable() && slips.warnings[0].contains("`tags`"));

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

fn random_entry(random: &mut fastrand::Rng) -> Value {
    let mut word = || {
        random
            .choice(["x", "a b", "数据", "\"", "// no", "${V}", "\\"])
            .unwrap_or_default()
    };
    json!({ "command": word(), "args": [word(), word()], "env": { "A": word(), "B": word() }, "tags": [word()] })
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let (mut random, folder) = (
        fastrand::Rng::with_seed(1),
        tempfile::tempdir().expect("a folder"),
    );
    for _ in 0..50 {
        let config = json!({ "mcpServers": { "a": random_entry(&mut random), "数": random_entry(&mut random) } });
        let (clean, pretty) = (
            parse("c.json", &config).expect("valid"),
            format!("{config:#}"),
        );
        let toml = toml_edit::ser::to_string_pretty(&config).expect("valid");
        for (name, bytes) in [
            (
                "c.json",
                format!("\u{feff}{}", pretty.replace('\n', "\r\n")).into_bytes(),
            ),
            (
                "c.json",
                pretty
                    .replace("\n", " // note\n")
                    .replace("] //", "], //")
                    .into_bytes(),
            ),
            (
                "c.json",
                format!("\u{feff}{pretty}")
                    .encode_utf16()
                    .flat_map(u16::to_le_bytes)
                    .collect(),
            ),
            (
                "c.toml",
                format!("\u{feff}{}", toml.replace('\n', "\r\n")).into_bytes(),
            ),
        ] {
            let path = folder.path().join(name);
            std::fs::write(&path, bytes).expect("writable");
            assert_eq!(
                entries(&Config::load(&path).expect(&pretty)),
                entries(&clean)
            );
        }
    }
}

#[test]
fn a_damaged_file_is_read_or_refused_by_name() {
    let mut random = fastrand::Rng::with_seed(2);
    let json = include_str!("../../config/example.json");
    let toml = "[search]\nlimit = 3\n[mcp_servers.a]\ncommand = 'x'\nargs = ['数']\ntools.t.approval_mode = 'prompt'";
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
        parse("c.json", json!({ "a": entry }))
            .expect("valid")
            .servers["a"]
            .launch_digest
            .clone()
    };
    let edits = [
        (true, "command", json!("other")),
        (true, "args", json!(["other"])),
        (true, "env", json!({ "A": "other" })),
        (true, "cwd", json!("other")),
        (true, "inheritEnv", json!(true)),
        (true, "scope", json!("session")),
        (true, "protocol", json!("2025-06-18")),
        (false, "type", json!("stdio")),
        (false, "scope", json!("shared")),
        (false, "tags", json!(["other"])),
        (false, "deny", json!(["other"])),
        (false, "timeouts", json!({ "callMs": 1 })),
    ];
    for _ in 0..200 {
        let before = random_entry(&mut random);
        let (mut after, mut chosen) = (before.clone(), IndexMap::new());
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
