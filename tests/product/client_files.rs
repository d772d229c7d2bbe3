//! Writes clients' config files, and starts their entries as the clients would.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::support::*;

pub const CLAUDE: &str = ".claude.json";
pub const CLAUDE_SETTINGS: &str = ".claude/settings.json";
pub const CLINE: &str = ".cline/data/settings/cline_mcp_settings.json";
pub const CODEX: &str = ".codex/config.toml";
pub const COPILOT: &str = ".copilot/mcp-config.json";
pub const CURSOR: &str = ".cursor/mcp.json";
pub const CURSOR_RULES: &str = ".cursor/cli-config.json";
pub const CURSOR_PROJECT: &str = "project/.cursor/mcp.json";
pub const GEMINI: &str = ".gemini/settings.json";
pub const KIRO: &str = ".kiro/settings/mcp.json";
pub const OPENCODE: &str = ".config/opencode/opencode.json";
pub const QWEN: &str = ".qwen/settings.json";
pub const TRAE: &str = ".trae/mcp.json";
pub const WINDSURF: &str = ".codeium/windsurf/mcp_config.json";
pub const WINDSURF_RULES: &str = ".config/devin/config.json";
pub const WINDSURF_PROJECT: &str = "project/.devin/mcp_config.json";
pub const ZED: &str = ".config/zed/settings.json";
pub const ROUTER_CONFIG: &str = ".mcp-router/config.json";
/// The name of a search entry.
pub const SEARCH: &str = "mcp-router";

/// Creates a home whose router has no servers, and searches by keyword.
pub fn home() -> Scratch {
    let scratch = Scratch::new();
    scratch.configure(json!({}));
    scratch
}

/// Returns a client's entry for the fixture.
pub fn server(scratch: &Scratch, label: &str) -> Value {
    scratch.fixture(label, json!({}))
}

/// Returns a map with a fixture server for each of `names`.
pub fn servers(scratch: &Scratch, names: &[&str]) -> Value {
    let entries = names.iter().map(|name| (*name, server(scratch, name)));
    entries.collect()
}

/// Returns the key under which the client that owns a file has its servers.
pub fn map_key(path: &str) -> &'static str {
    if path.ends_with(".toml") {
        "mcp_servers"
    } else if path.contains("opencode") {
        "mcp"
    } else if path.contains("zed/") {
        "context_servers"
    } else if path.contains("Code/User/mcp.json") || path.contains(".vscode/") {
        "servers"
    } else {
        "mcpServers"
    }
}

/// Writes a JSON or TOML file.
pub fn save(scratch: &Scratch, path: &str, content: &Value) {
    if path.ends_with(".toml") {
        scratch.write(path, toml_edit::ser::to_string_pretty(content).unwrap());
    } else {
        scratch.write(path, format!("{content:#}"));
    }
}

/// Reads a JSON or TOML file. One that is missing has no keys.
pub fn load(scratch: &Scratch, path: &str) -> Value {
    let text = scratch.read(path);
    if path.ends_with(".toml") || text.is_empty() {
        return toml_edit::de::from_str(&text).unwrap();
    }
    parsed(&text)
}

/// Changes a file as its client would, by parsing it and writing it anew.
pub fn edit(scratch: &Scratch, path: &str, change: impl FnOnce(&mut Value)) {
    let mut content = load(scratch, path);
    change(&mut content);
    save(scratch, path, &content);
}

/// Adds top-level keys to a file, making it if there is none.
pub fn add_keys(scratch: &Scratch, path: &str, keys: Value) {
    save(scratch, path, &with(load(scratch, path), keys));
}

/// Writes servers into a client's file, in that client's layout.
pub fn give(scratch: &Scratch, path: &str, mut servers: Value) {
    if map_key(path) == "mcp" {
        for entry in servers.as_object_mut().unwrap().values_mut() {
            let args = entry.as_object_mut().unwrap().shift_remove("args").unwrap();
            let mut words = vec![entry["command"].take()];
            words.extend_from_slice(args.as_array().unwrap());
            entry["type"] = "local".into();
            entry["command"] = words.into();
        }
    }
    add_keys(scratch, path, json!({ map_key(path): servers }));
}

/// Returns an entry of a client's file, or null.
pub fn entry(scratch: &Scratch, path: &str, name: &str) -> Value {
    load(scratch, path)[map_key(path)][name].clone()
}

/// Returns the program and arguments of an entry.
pub fn words(entry: &Value) -> Vec<&str> {
    let mut words = Vec::new();
    for key in ["command", "args"] {
        words.extend(entry[key].as_str());
        let listed = entry[key].as_array().into_iter().flatten();
        words.extend(listed.filter_map(Value::as_str));
    }
    words
}

/// Says how a client's file now has a server: `search`, `direct` or `in place`.
pub fn mode(scratch: &Scratch, path: &str, name: &str) -> &'static str {
    let entry = entry(scratch, path, name);
    if entry.is_null() {
        "search"
    } else if words(&entry).contains(&"--direct") || words(&entry).get(1) == Some(&"run") {
        "direct"
    } else {
        "in place"
    }
}

/// Prepares the command of an entry, in `project`.
pub fn command_of(scratch: &Scratch, entry: &Value) -> Command {
    let words = words(entry);
    let mut command = scratch.environment(words[0]);
    command.args(&words[1..]);
    for (name, value) in entry["env"].as_object().into_iter().flatten() {
        command.env(name, value.as_str().unwrap());
    }
    command
}

/// Starts an entry of a client's file in `folder`.
pub fn open_in(scratch: &Scratch, folder: &str, path: &str, name: &str) -> Window {
    let mut command = command_of(scratch, &entry(scratch, path, name));
    command.current_dir(scratch.folder(folder));
    Window::open(command, STATEFUL, json!({}))
}

/// Starts an entry of a client's file in `project`.
pub fn open(scratch: &Scratch, path: &str, name: &str) -> Window {
    open_in(scratch, "project", path, name)
}

/// Asks the fixture behind a direct entry about itself.
pub fn direct_whoami(scratch: &Scratch, path: &str, name: &str) -> Value {
    parsed(&open(scratch, path, name).call_text("whoami", json!({})))
}

/// Returns the reason why a window refuses to run a server's tool.
#[track_caller]
pub fn refusal(window: &mut Window, server: &str) -> String {
    window.refusal(&format!("{server}::whoami"), json!({}))
}

/// Runs a command that must succeed, with `--yes`, and returns its output.
#[track_caller]
pub fn agree(scratch: &Scratch, arguments: &[&str]) -> String {
    scratch.run(&[arguments, &["--yes"]].concat()).ok()
}

/// Runs `init`, and returns its output.
#[track_caller]
pub fn init(scratch: &Scratch) -> String {
    agree(scratch, &["init"])
}

/// Runs `init --mode search`, and returns its output.
#[track_caller]
pub fn init_for_search(scratch: &Scratch) -> String {
    agree(scratch, &["init", "--mode", "search"])
}

/// Returns permissions that deny one pattern, as Cursor, Claude Code and Qwen Code write them.
pub fn denying(pattern: &str) -> Value {
    json!({ "permissions": { "deny": [pattern] } })
}

/// Runs the router with `project` as a repository, and with a `git` that exits with `status`. The
/// real one exits with 0 for a file that it tracks, and with 1 for another.
pub fn run_with_git(scratch: &Scratch, status: i32, arguments: &[&str]) -> Ran {
    scratch.folder("project/.git");
    let git = scratch.write("bin/git", format!("#!/bin/sh\nexit {status}\n"));
    std::fs::set_permissions(git, std::fs::Permissions::from_mode(0o755)).unwrap();
    let mut command = scratch.command(arguments);
    Ran::of(command.env("PATH", scratch.path("bin")), "")
}
