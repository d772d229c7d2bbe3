//! Moving servers from editors to the router and back, and finding out what is wrong.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

pub const CONFIG_FOLDER: &str = if cfg!(target_os = "macos") {
    "Library/Application Support"
} else {
    ".config"
};

/// Writes the files of five editors, with `entry(editor)` among their servers, and gives each one's path and text.
pub fn editors(scratch: &Scratch, entry: impl Fn(&str) -> Value) -> Vec<(String, String)> {
    let codex = entry("codex");
    let files = [
        (".cursor/mcp.json".to_owned(), format!("\u{feff}{:#}", json!({ "mcpServers": { "cursor": entry("cursor"), "both": entry("both") } })).replace('\n', "\r\n")),
        (
            format!("{CONFIG_FOLDER}/Code/User/mcp.json"),
            format!("{{\n\t// mine\n\t\"servers\": {{\n\t\t\"asks\": {},\n\t\t\"code\": {},\n\t}},\n}}\n", json!({ "command": "x", "env": { "K": "${input:key}" } }), entry("code")),
        ),
        (format!("{CONFIG_FOLDER}/Claude/claude_desktop_config.json"), json!({ "theme": "dark", "mcpServers": { "twin": entry("both"), "claude": entry("claude") } }).to_string()),
        (format!("{CONFIG_FOLDER}/Trae/User/mcp.json"), json!({ "mcpServers": { "trae": with(entry("trae"), json!({ "env": { "RUN_MCP_TIMEOUT_MS": "7000" } })) } }).to_string()),
        (
            ".codex/config.toml".to_owned(),
            format!("# mine\nmodel = \"m\"\n\n[mcp_servers.codex]\ncommand = {}\nargs = {}\ntool_timeout_sec = 120\ndisabled_tools = [\"act\"]\n", codex["command"], codex["args"]),
        ),
    ];
    files
        .iter()
        .for_each(|(path, text)| drop(scratch.write(path, text)));
    files.into()
}

/// Starts the router's entry in an editor's file, as that editor would.
pub fn open_as_editor(scratch: &Scratch, path: &str) -> Window {
    let entry = parsed(
        &scratch
            .run(&[
                "check",
                "--json",
                "--config",
                scratch.path(path).to_str().unwrap(),
            ])
            .out,
    )["servers"]["mcp-router"]
        .clone();
    let mut command = scratch.environment(entry["command"].as_str().unwrap());
    command
        .args(
            entry["args"]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| it.as_str().unwrap()),
        )
        .current_dir("/");
    Window::open(command, "2025-06-18", json!({}))
}

#[test]
fn init_moves_every_editor_over_and_uninstall_gives_back_the_same_bytes() {
    let scratch = Scratch::new();
    let files = editors(&scratch, |label| scratch.fixture(label, json!({})));
    let assert_unchanged = || {
        files
            .iter()
            .for_each(|(path, text)| assert_eq!(&scratch.read(path), text))
    };
    assert_has(
        &scratch.run(&["init", "--dry-run"]).ok(),
        &[
            "Write 6 new servers",
            "Search will download",
            "Nothing was changed",
        ],
    );
    assert_eq!(scratch.run(&["init"]).code, 2);
    assert_unchanged();
    assert!(!scratch.path(".mcp-router").exists());

    assert_has(
        &scratch.run(&["init", "--yes"]).ok(),
        &[
            "asks: stays where it is",
            "both: the same as twin",
            "Before: 23 tools",
            "After:  5 tools",
        ],
    );
    let servers = scratch.report(&["check"])["servers"].clone();
    assert_eq!(
        [
            &servers["trae"]["timeouts"]["callMs"],
            &servers["codex"]["timeouts"]["callMs"]
        ],
        [7000, 120_000]
    );
    for (path, _) in &files {
        let mut window = open_as_editor(&scratch, path);
        assert_eq!(window.whoami("cursor")["label"], "cursor");
        window.refusal("codex::act", json!({}));
    }
    assert_has(&scratch.read(&files[1].0), &["// mine", "${input:key}"]);
    assert_has(
        &scratch.read(&files[4].0),
        &["# mine", "model = \"m\"", "tool_timeout_sec = 120"],
    );
    assert!(
        files
            .iter()
            .all(|(path, _)| !scratch.read(path).contains("fixture"))
    );
    assert_has(
        &scratch.run(&["init", "--yes"]).ok(),
        &["is the router itself", "Nothing to change"],
    );

    scratch.run(&["uninstall", "--yes"]).ok();
    assert_unchanged();
    assert_has(
        &scratch.run(&["uninstall", "cursor", "--yes"]).ok(),
        &["Nothing to change"],
    );
}

#[test]
fn uninstall_keeps_what_was_edited_since() {
    let scratch = Scratch::new();
    let entry = json!({ "command": "x", "autoApprove": ["y"] });
    scratch.write(".cursor/mcp.json", json!({ "mcpServers": { "a": entry } }));
    scratch.run(&["import", "cursor", "--yes"]).ok();
    scratch.run(&["install", "cursor", "--yes"]).ok();
    let mut edited = parsed(&scratch.read(".cursor/mcp.json"));
    edited["mcpServers"]["b"] = json!({ "command": "z" });
    scratch.write(".cursor/mcp.json", edited);
    scratch.run(&["uninstall", "cursor", "--yes"]).ok();
    assert_eq!(
        parsed(&scratch.read(".cursor/mcp.json")),
        json!({ "mcpServers": { "a": entry, "b": { "command": "z" } } })
    );
    assert_eq!(
        std::fs::read_dir(scratch.path(".mcp-router/backups"))
            .unwrap()
            .count(),
        2
    );
}

#[test]
fn uninstall_takes_only_the_router_out_of_a_list_of_allowed_servers() {
    let (scratch, path) = (Scratch::new(), ".gemini/settings.json");
    scratch.write(
        path,
        json!({ "mcp": { "allowed": ["a"] }, "mcpServers": { "a": { "command": "x" } } }),
    );
    scratch.run(&["install", "gemini", "--yes"]).ok();
    scratch.write(path, scratch.read(path).replacen("[", "[\"later\",", 1));
    scratch.run(&["uninstall", "--yes"]).ok();
    assert_eq!(
        parsed(&scratch.read(path))["mcp"]["allowed"],
        json!(["later", "a"])
    );
}

#[test]
fn an_entry_stays_if_the_router_has_it_without_its_rules_or_its_key_is_ambiguous() {
    let scratch = Scratch::new();
    scratch.serve(json!({ "a": { "command": "x" } }));
    let entries = r#""asks": {"command": "x", "confirm": ["*"]}, "reads": {"command": "x", "readOnly": true},
        "twice": {"command": "y"}, "twice": {"command": "x"}, "plain": {"command": "x"}"#;
    scratch.write(
        ".cursor/mcp.json",
        format!("{{\"mcpServers\": {{{entries}}}}}"),
    );
    assert_has(
        &scratch.run(&["install", "cursor", "--yes"]).ok(),
        &["in place of plain "],
    );
    assert_has(
        &scratch.read(".cursor/mcp.json"),
        &["asks", "reads", "\"y\""],
    );
}

#[test]
fn every_client_can_be_connected_with_no_file_and_left_with_none() {
    let scratch = Scratch::new();
    for client in [
        "claude-desktop",
        "claude-code",
        "cursor",
        "vscode",
        "windsurf",
        "trae",
        "cline",
        "roo",
        "zed",
        "codex",
        "gemini",
        "opencode",
    ] {
        let plan = scratch.run(&["install", client, "--yes"]).ok();
        let path = plan
            .lines()
            .next()
            .unwrap()
            .split_once("add the router  ")
            .unwrap()
            .1;
        assert_eq!(
            open_as_editor(&scratch, path).tool_names().len(),
            5,
            "{client}"
        );
        scratch.run(&["uninstall", client, "--yes"]).ok();
        assert!(!std::path::Path::new(path).exists());
    }
}

#[test]
fn an_import_keeps_each_entrys_meaning() {
    let scratch = Scratch::new();
    std::os::unix::fs::symlink(
        fixture_program(),
        scratch.folder("project/bin").join("local"),
    )
    .unwrap();
    scratch.write(
        "project/.vscode/mcp.json",
        json!({ "servers": { "local": { "command": "./bin/local" } } }),
    );
    scratch.write("project/.roo/mcp.json", json!({ "mcpServers": { "web": { "command": "npx", "args": ["@playwright/mcp"], "timeout": 300, "disabled": true } } }));
    scratch.write(
        ".gemini/settings.json",
        json!({ "mcpServers": { "web": { "httpUrl": "http://127.0.0.1:9", "timeout": 300, "excludeTools": ["x"] } } }),
    );
    scratch.write(
        ".config/zed/settings.json",
        json!({ "context_servers": { "extension": { "settings": {} } } }),
    );
    scratch.write(".cursor/mcp.json", "{ broken");
    let ran = scratch.run(&["import", "--yes"]);
    assert_has(&ran.err, &["Cursor is left alone"]);
    assert_has(
        &ran.ok(),
        &["extension: stays where it is", "with session scope"],
    );
    let servers = scratch.report(&["check"])["servers"].clone();
    assert_eq!(
        [
            &servers["web"]["timeouts"]["callMs"],
            &servers["web-gemini"]["timeouts"]["callMs"]
        ],
        [300_000, 300]
    );
    assert_eq!(
        (
            &servers["web"]["disabled"],
            &servers["web"]["scope"],
            &servers["web-gemini"]["deny"]
        ),
        (&json!(true), &json!("session"), &json!(["x"]))
    );
    assert_eq!(
        scratch.window().whoami("local")["cwd"],
        json!(scratch.path("project"))
    );
    assert_eq!(
        Ran::of(
            scratch
                .command(&["call", "local::whoami"])
                .current_dir(scratch.folder("elsewhere")),
            ""
        )
        .code,
        1
    );
}

#[test]
fn an_import_keeps_switches_from_other_files_and_expands_only_what_the_client_did() {
    let scratch = Scratch::new();
    let servers = |name: &str, value| json!({ "mcpServers": { name: { "command": name, "env": { "K": value } } } });
    scratch.write("project/.mcp.json", servers("rejected", ""));
    scratch.write(
        "project/.claude/settings.local.json",
        json!({ "disabledMcpjsonServers": ["rejected"] }),
    );
    scratch.write(
        ".cursor/mcp.json",
        servers("cursor", "pa${ss} ${env:A} ${userHome}"),
    );
    scratch.write(
        ".gemini/settings.json",
        servers("gemini", "$A ${B} ${C:-c}"),
    );
    scratch.write(
        ".gemini/mcp-server-enablement.json",
        json!({ "gemini": { "enabled": false } }),
    );
    scratch.run(&["import", "--yes"]).ok();
    let servers = &parsed(&scratch.read(".mcp-router/config.json"))["mcpServers"];
    assert_eq!(
        [
            &servers["rejected"]["disabled"],
            &servers["gemini"]["disabled"]
        ],
        [true, true]
    );
    assert_eq!(
        servers["cursor"]["env"]["K"],
        "pa${$}{ss} ${env:A} ${userHome}"
    );
    assert_eq!(servers["gemini"]["env"]["K"], "${A:-} ${B:-} ${C:-c}");
}

#[test]
fn doctor_gives_a_cause_and_a_remedy_with_the_daemon_down() {
    let scratch = Scratch::new();
    let config = scratch.configure(
        json!({ "search": { "model": "no-model-here" }, "mcpServers": {
        "fine": scratch.fixture("fine", json!({})),
        "lost": { "command": "no-such-program" },
        "unset": { "command": "sh", "args": ["${NOT_SET_ANYWHERE}"] },
        "dead": scratch.fixture("dead", json!({ "diesWhile": scratch.root })),
    } }),
    );
    std::fs::set_permissions(config, std::fs::Permissions::from_mode(0o666)).unwrap();
    std::fs::set_permissions(
        scratch.path(".mcp-router"),
        std::fs::Permissions::from_mode(0o700),
    )
    .unwrap();
    let tools: Value = (0..41)
        .map(|number| tool(&format!("t{number}"), ""))
        .collect();
    scratch.write(
        ".trae/mcp.json",
        json!({ "mcpServers": { "big": scratch.fixture("big", json!({ "offers": { "tools": tools } })) } }),
    );

    scratch.write(
        ".cursor/mcp.json",
        json!({ "mcpServers": { "r": { "command": scratch.path("gone/mcp-router") } } }),
    );

    let ran = scratch.run(&["doctor", "--json"]);
    let checks = parsed(&ran.out)["checks"].clone();
    let problems: Value = checks
        .as_array()
        .unwrap()
        .iter()
        .filter(|check| check["verdict"] == "problem")
        .cloned()
        .collect();
    assert_eq!(
        column(&problems, "subject"),
        [
            "permissions",
            "search",
            "lost",
            "unset",
            "dead",
            "Cursor",
            "Trae"
        ]
    );
    assert_has(
        &column(&problems, "finding").concat(),
        &[
            "no-model-here",
            "was not found",
            "fatal: cannot start",
            "41 tools, over its limit of 40",
        ],
    );
    assert_has(
        &column(&problems, "remedy").concat(),
        &[
            "chmod go-w",
            "export NOT_SET_ANYWHERE",
            "mcp-router install trae",
        ],
    );
    assert_eq!((ran.code, scratch.run(&["status"]).code), (1, 1));
    assert!(!is_alive(&scratch.journal("fine", "start")[0]["pid"]));
    scratch.run(&["install", "cursor", "--yes"]).ok();
    assert!(
        !scratch
            .run(&["doctor"])
            .out
            .contains("cannot start the router")
    );
}
