//! The `import` command, which copies editors' servers without changing what their entries mean.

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
    assert_has(
        &scratch.run(&["import", "--yes"]).ok(),
        &["with session scope"],
    );
    let servers = &scratch.report(&["check"])["servers"];
    assert_eq!(servers["web"]["timeouts"]["callMs"], 300_000);
    assert_eq!(servers["web"]["disabled"], true);
    assert_eq!(servers["web"]["scope"], "session");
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
