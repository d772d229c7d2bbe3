//! The `import` command, which copies editors' servers without changing what their entries mean.

use crate::client_files::*;
use crate::support::*;

/// Runs `import`, and returns the servers as it wrote them.
fn import(scratch: &Scratch) -> Value {
    scratch.run(&["import", "--yes"]).ok();
    parsed(&scratch.read(".mcp-router/config.json"))["mcpServers"].clone()
}

/// An editor's config with one server, whose variable `K` has this value.
fn one_server(name: &str, value: &str) -> Value {
    json!({ "mcpServers": { name: { "command": name, "env": { "K": value } } } })
}

#[test]
fn a_projects_server_runs_only_in_that_project() {
    let scratch = Scratch::new();
    let link = scratch.folder("project/bin").join("local");
    std::os::unix::fs::symlink(fixture_program(), link).unwrap();
    let vscode = json!({ "servers": { "local": { "command": "./bin/local" } } });
    scratch.write("project/.vscode/mcp.json", vscode);
    import(&scratch);
    assert_eq!(
        scratch.window().whoami("local")["cwd"],
        json!(scratch.path("project"))
    );

    let mut call = scratch.command(&["call", "local::whoami"]);
    call.current_dir(scratch.folder("elsewhere"));
    assert_eq!(Ran::of(&mut call, "").code, 1);
}

#[test]
fn each_clients_options_are_translated() {
    let scratch = Scratch::new();
    // Roo counts seconds, and Gemini milliseconds.
    let roo = json!({
        "command": "npx",
        "args": ["@playwright/mcp"],
        "timeout": 300,
        "disabled": true,
    });
    let gemini = json!({ "httpUrl": "http://127.0.0.1:9", "timeout": 300, "excludeTools": ["x"] });
    scratch.write(
        "project/.roo/mcp.json",
        json!({ "mcpServers": { "web": roo } }),
    );
    scratch.write(
        ".gemini/settings.json",
        json!({ "mcpServers": { "web": gemini } }),
    );
    scratch.run(&["import", "--yes"]).ok();
    let servers = &scratch.report(&["check"])["servers"];
    assert_eq!(servers["web"]["timeouts"]["callMs"], 300_000);
    assert_eq!(servers["web"]["disabled"], true);

    assert_eq!(servers["web-gemini"]["timeouts"]["callMs"], 300);
    assert_eq!(servers["web-gemini"]["deny"], json!(["x"]));
}

#[test]
fn what_cannot_be_imported_is_skipped_with_a_note() {
    let scratch = Scratch::new();
    let zed = json!({ "context_servers": { "extension": { "settings": {} } } });
    scratch.write(".config/zed/settings.json", zed);
    scratch.write(".cursor/mcp.json", "{ broken");
    scratch.write(".gemini/settings.json", one_server("gemini", ""));
    let ran = scratch.run(&["import", "--yes"]);
    assert_has(&ran.err, &["Cursor is left alone"]);
    assert_has(&ran.ok(), &["extension: stays where it is"]);
    assert_eq!(
        scratch.report(&["check"])["servers"]["gemini"]["command"],
        "gemini"
    );
}

#[test]
fn a_server_that_another_file_disables_stays_disabled() {
    let scratch = Scratch::new();
    scratch.write("project/.mcp.json", one_server("rejected", ""));
    scratch.write(
        "project/.claude/settings.local.json",
        json!({ "disabledMcpjsonServers": ["rejected"] }),
    );
    scratch.write(".gemini/settings.json", one_server("gemini", ""));
    scratch.write(
        ".gemini/mcp-server-enablement.json",
        json!({ "gemini": { "enabled": false } }),
    );
    let servers = import(&scratch);
    assert_eq!(servers["rejected"]["disabled"], true);
    assert_eq!(servers["gemini"]["disabled"], true);
}

#[test]
fn only_what_the_client_would_expand_stays_a_variable() {
    let scratch = Scratch::new();
    scratch.write(
        ".cursor/mcp.json",
        one_server("cursor", "pa${ss} ${env:A} ${userHome}"),
    );
    scratch.write(
        ".gemini/settings.json",
        one_server("gemini", "$A ${B} ${C:-c}"),
    );
    let servers = import(&scratch);
    assert_eq!(
        servers["cursor"]["env"]["K"],
        "pa${$}{ss} ${env:A} ${userHome}"
    );
    assert_eq!(servers["gemini"]["env"]["K"], "${A:-} ${B:-} ${C:-c}");
}

#[test]
fn tools_that_opencode_switches_on_again_stay_on() {
    let scratch = Scratch::new();
    let opencode = json!({
        "tools": { "a_*": false, "a_echo": true, "b_*": false },
        "agent": { "builder": { "tools": { "b_*": true } } },
        "mcp": { "a": { "command": ["a"] }, "b": { "command": ["b"] } },
    });
    scratch.write(OPENCODE, opencode);
    let servers = import(&scratch);
    assert_eq!(servers["a"]["allow"], json!(["echo"]));
    assert_lacks(&servers.to_string(), &["deny"]);
}

#[test]
fn geminis_list_of_excluded_servers_ignores_letter_case() {
    let scratch = Scratch::new();
    let excluded = json!({ "mcp": { "excluded": ["GitHub"] } });
    scratch.write(GEMINI, with(one_server("github", ""), excluded));
    assert_eq!(import(&scratch)["github"]["disabled"], true);
}

#[test]
fn variables_that_move_a_clients_files_are_followed() {
    for (variable, file) in [
        ("XDG_CONFIG_HOME", "zed/settings.json"),
        ("XDG_CONFIG_HOME", "opencode/opencode.json"),
        ("GEMINI_CLI_HOME", ".gemini/settings.json"),
        ("QWEN_HOME", "settings.json"),
        ("CLINE_DIR", "data/settings/cline_mcp_settings.json"),
        ("CODEX_HOME", "config.toml"),
        ("CLAUDE_CONFIG_DIR", ".claude.json"),
    ] {
        let scratch = Scratch::new();
        give(
            &scratch,
            &format!("moved/{file}"),
            servers(&scratch, &["a"]),
        );
        let mut command = scratch.command(&["import", "--dry-run"]);
        command.env(variable, scratch.path("moved"));
        assert_has(&Ran::of(&mut command, "").ok(), &["a: new"]);
    }
}

#[test]
fn claude_codes_settings_move_with_its_folder() {
    let scratch = Scratch::new();
    scratch.write("moved/.claude.json", one_server("a", ""));
    scratch.write("moved/settings.json", denying("mcp__a__act"));
    let mut command = scratch.command(&["init", "--dry-run"]);
    command.env("CLAUDE_CONFIG_DIR", scratch.path("moved"));
    assert_has(&Ran::of(&mut command, "").ok(), &["`mcp__a__act`"]);
}

#[test]
fn a_server_that_claude_code_has_for_the_home_folder_is_offered_only_there() {
    let scratch = home();
    let folder = scratch.root.display().to_string();
    let record = json!({ "mcpServers": servers(&scratch, &["a"]) });
    scratch.write(CLAUDE, json!({ "projects": { folder: record } }));
    import(&scratch);
    assert_eq!(scratch.window_in("", &[]).whoami("a")["label"], "a");
    scratch.window().refusal("a::whoami", json!({}));
}

#[test]
fn clines_sign_in_is_not_copied_but_its_oauth_client_is() {
    let scratch = Scratch::new();
    let web = json!({
        "url": "http://127.0.0.1:9/mcp",
        "oauth": { "tokens": { "access_token": "live-token" }, "codeVerifier": "verifier" },
        "oauthClient": { "clientId": "mine" },
    });
    give(&scratch, CLINE, json!({ "web": web }));
    assert_eq!(
        import(&scratch)["web"]["oauth"],
        json!({ "clientId": "mine" })
    );
}

#[test]
fn one_path_in_three_spellings_is_one_server() {
    let scratch = Scratch::new();
    let script = scratch.write("server.js", "").display().to_string();
    for (file, path) in [
        (CURSOR, "${userHome}/server.js"),
        (GEMINI, "$HOME/server.js"),
        (WINDSURF, &script),
    ] {
        give(
            &scratch,
            file,
            json!({ "a": { "command": "node", "args": [path] } }),
        );
    }
    assert_eq!(import(&scratch).as_object().unwrap().len(), 1);
}
