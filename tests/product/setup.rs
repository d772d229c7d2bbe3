//! Connecting editors to the router and disconnecting them: `init`, `install` and `uninstall`.

use std::path::Path;

use crate::client_files::WINDSURF;
use crate::support::*;

pub const CONFIG_FOLDER: &str = if cfg!(target_os = "macos") {
    "Library/Application Support"
} else {
    ".config"
};

/// Writes the config files of five editors, with `entry(name)` for each of their servers. Returns
/// the path and text of each file: Windsurf's, VS Code's, Claude Desktop's, Trae's and Codex's.
pub fn editors(scratch: &Scratch, entry: impl Fn(&str) -> Value) -> Vec<(String, String)> {
    let windsurf =
        json!({ "mcpServers": { "windsurf": entry("windsurf"), "both": entry("both") } });
    let windsurf = format!("\u{feff}{windsurf:#}").replace('\n', "\r\n");

    let asks = json!({ "command": "x", "env": { "K": "${input:key}" } });
    let code = entry("code");
    let vscode = format!(
        "{{\n\t// mine\n\t\"servers\": {{\n\
        \t\t\"asks\": {asks},\n\t\t\"code\": {code},\n\t}},\n}}\n"
    );

    let claude = json!({
        "theme": "dark",
        "mcpServers": { "twin": entry("both"), "claude": entry("claude") },
    });

    let trae = with(
        entry("trae"),
        json!({ "env": { "RUN_MCP_TIMEOUT_MS": "7000" } }),
    );
    let trae = json!({ "mcpServers": { "trae": trae } });

    let codex = entry("codex");
    let codex = format!(
        "# mine\nmodel = \"m\"\n\n\
        [mcp_servers.codex]\ncommand = {}\nargs = {}\n\
        tool_timeout_sec = 120\ndisabled_tools = [\"act\"]\n",
        codex["command"], codex["args"]
    );

    let files = vec![
        (WINDSURF.to_owned(), windsurf),
        (format!("{CONFIG_FOLDER}/Code/User/mcp.json"), vscode),
        (
            format!("{CONFIG_FOLDER}/Claude/claude_desktop_config.json"),
            claude.to_string(),
        ),
        (
            format!("{CONFIG_FOLDER}/Trae/User/mcp.json"),
            trae.to_string(),
        ),
        (".codex/config.toml".to_owned(), codex),
    ];
    for (path, text) in &files {
        scratch.write(path, text);
    }
    files
}

/// Starts the router's entry in an editor's file, as that editor would.
pub fn open_as_editor(scratch: &Scratch, path: &str) -> Window {
    let path = scratch.path(path);
    let checked = scratch.run(&["check", "--json", "--config", path.to_str().unwrap()]);
    let entry = &parsed(&checked.out)["servers"]["mcp-router"];
    let mut command = scratch.environment(entry["command"].as_str().unwrap());
    for argument in entry["args"].as_array().unwrap() {
        command.arg(argument.as_str().unwrap());
    }
    command.current_dir("/");
    Window::open(command, "2025-06-18", json!({}))
}

/// Asserts that the files that [`editors`] wrote have their first text.
#[track_caller]
pub fn assert_unchanged(scratch: &Scratch, files: &[(String, String)]) {
    for (path, text) in files {
        assert_eq!(&scratch.read(path), text, "{path}");
    }
}

/// Writes the files of [`editors`], with the fixture for every server.
fn editors_with_fixtures(scratch: &Scratch) -> Vec<(String, String)> {
    editors(scratch, |label| scratch.fixture(label, json!({})))
}

#[test]
fn init_changes_nothing_without_consent() {
    let scratch = Scratch::new();
    let files = editors_with_fixtures(&scratch);
    assert_has(
        &scratch.run(&["init", "--dry-run"]).ok(),
        &[
            "Write 5 new servers",
            "Search will download",
            "Nothing was changed",
        ],
    );
    assert_eq!(scratch.run(&["init"]).code, 2);
    assert_unchanged(&scratch, &files);
    assert!(!scratch.path(".mcp-router").exists());
}

#[test]
fn init_moves_every_editors_servers_to_the_router() {
    let scratch = Scratch::new();
    let files = editors_with_fixtures(&scratch);
    assert_has(
        &scratch.run(&["init", "--yes"]).ok(),
        &[
            "asks: stays where it is",
            "both: the same as twin",
            "Windsurf: search costs more than it saves: 8 tools",
            "Codex: saves no tokens",
        ],
    );
    let servers = &scratch.report(&["check"])["servers"];
    assert_eq!(servers["trae"]["timeouts"]["callMs"], 7000);
    assert_eq!(servers["codex"], Value::Null);
    for (path, _) in &files {
        let mut window = open_as_editor(&scratch, path);
        // Codex has a filter on its own entry for the same program.
        let reply = text_of(&window.execute("windsurf::whoami", json!({})));
        assert_has(
            &reply,
            &[if path.contains("codex") {
                "its own entry `codex`"
            } else {
                r#""label":"windsurf""#
            }],
        );

        let text = scratch.read(path);
        assert_eq!(text.contains("fixture"), text.contains("\"run\""), "{text}");
    }
}

#[test]
fn init_gives_no_verdict_on_savings_for_a_server_that_did_not_start() {
    let scratch = Scratch::new();
    scratch.configure(json!({}));
    let windsurf = json!({ "mcpServers": { "a": { "command": "no-such-program" } } });
    scratch.write(WINDSURF, windsurf);
    assert_has(
        &scratch.run(&["init", "--yes"]).ok(),
        &["Windsurf: the saving is not known yet"],
    );
}

#[test]
fn init_keeps_the_rest_of_an_editors_file() {
    let scratch = Scratch::new();
    editors_with_fixtures(&scratch);
    scratch.run(&["init", "--yes"]).ok();
    assert_has(
        &scratch.read(&format!("{CONFIG_FOLDER}/Code/User/mcp.json")),
        &["// mine", "${input:key}"],
    );
    assert_has(
        &scratch.read(".codex/config.toml"),
        &["# mine", "model = \"m\"", "tool_timeout_sec = 120"],
    );
}

#[test]
fn uninstall_restores_the_same_bytes_even_when_commands_are_repeated() {
    let scratch = Scratch::new();
    let files = editors_with_fixtures(&scratch);
    scratch.run(&["init", "--yes"]).ok();
    assert_has(
        &scratch.run(&["init", "--yes"]).ok(),
        &["windsurf: search: as before", "Nothing to change"],
    );
    scratch.run(&["uninstall", "--yes"]).ok();
    assert_unchanged(&scratch, &files);
    assert_has(
        &scratch.run(&["uninstall", "windsurf", "--yes"]).ok(),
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
    let scratch = Scratch::new();
    let path = ".gemini/settings.json";
    let settings =
        json!({ "mcp": { "allowed": ["a"] }, "mcpServers": { "a": { "command": "x" } } });
    scratch.write(path, settings);
    scratch.run(&["install", "gemini", "--yes"]).ok();
    scratch.write(path, scratch.read(path).replacen("[", "[\"later\",", 1));
    scratch.run(&["uninstall", "--yes"]).ok();
    assert_eq!(
        parsed(&scratch.read(path))["mcp"]["allowed"],
        json!(["later", "a"])
    );
}

#[test]
fn install_moves_an_entry_only_with_its_rules() {
    let scratch = Scratch::new();
    scratch.serve(json!({ "a": { "command": "x" } }));
    // The router's entry lacks the rules of the first two.
    let windsurf = r#"{"mcpServers": {
        "asks": {"command": "x", "confirm": ["*"]},
        "reads": {"command": "x", "readOnly": true},
        "plain": {"command": "x"}
    }}"#;
    scratch.write(WINDSURF, windsurf);
    assert_has(
        &scratch.run(&["install", "windsurf", "--yes"]).ok(),
        &["plain: the same as a"],
    );
    let servers = &scratch.report(&["check"])["servers"];
    assert_eq!(servers["asks"]["confirm"], json!(["*"]));
    assert_eq!(servers["reads"]["readOnly"], true);
}

#[test]
fn an_entry_whose_key_is_given_twice_stays() {
    let scratch = Scratch::new();
    scratch.serve(json!({ "a": { "command": "x" } }));
    let cursor = r#"{"mcpServers": {"twice": {"command": "y"}, "twice": {"command": "x"}}}"#;
    scratch.write(".cursor/mcp.json", cursor);
    assert_has(
        &scratch.run(&["install", "cursor", "--yes"]).ok(),
        &["twice: stays where it is"],
    );
    assert_has(&scratch.read(".cursor/mcp.json"), &["\"y\""]);
}

#[test]
fn every_client_can_be_connected_from_no_file_back_to_none() {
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
        "qwen",
        "copilot",
        "kiro",
    ] {
        let plan = scratch.run(&["install", client, "--yes"]).ok();
        let first_line = plan.lines().next().unwrap();
        let (_, path) = first_line.split_once("  ").unwrap();
        assert_eq!(
            open_as_editor(&scratch, path).tool_names().len(),
            6,
            "{client}"
        );
        scratch.run(&["uninstall", client, "--yes"]).ok();
        assert!(!Path::new(path).exists(), "{path} is left");
    }
}
