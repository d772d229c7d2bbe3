//! Entries and receipts as earlier releases wrote them, and `init` and `uninstall` for each.

use sha2::{Digest, Sha256};

use crate::client_files::*;
use crate::support::*;

fn digest(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..16])
}

/// Does to a client's file what 0.1.0's `install` did: it puts one plain `connect` entry in place
/// of every server, and writes a backup and a receipt. Returns the file's text from before.
fn install_as_first_release(scratch: &Scratch, client: &str, file: &str) -> String {
    let before = scratch.read(file);
    let backup = format!(".mcp-router/backups/{client}-{}", digest(file));
    let backup = scratch.write(&backup, &before);
    let map = map_key(file);
    let mut content = load(scratch, file);
    let mut replaced = Vec::new();
    for (name, entry) in content[map].as_object().unwrap() {
        replaced.push(json!([[map, name], entry]));
    }
    replaced.push(json!([[map, SEARCH], null]));
    if let Some(Value::Array(allowed)) = content.pointer_mut("/mcp/allowed") {
        replaced.push(json!([["mcp", "allowed"], allowed]));
        allowed.push(SEARCH.into());
    }
    save(scratch, file, &content);
    let search = json!({ "command": ROUTER, "args": ["connect"] });
    give(scratch, file, json!({ SEARCH: search }));

    let path = scratch.path(file).display().to_string();
    let receipt = json!({
        "client": client,
        "path": path,
        "replaced": replaced,
        "written": digest(&scratch.read(file)),
        "backup": backup,
    });
    scratch.write(
        &format!(".mcp-router/installs/{}.json", digest(&path)),
        receipt,
    );
    before
}

/// A home in which 0.1.0 moved Claude Code's `a` and `b`, although a rule names `a`. Also returns
/// the text of Claude Code's file from before.
fn old_home() -> (Scratch, String) {
    let scratch = home();
    scratch.serve(servers(&scratch, &["a", "b"]));
    give(&scratch, CLAUDE, servers(&scratch, &["a", "b"]));
    save(&scratch, CLAUDE_SETTINGS, &denying("mcp__a__act"));
    let before = install_as_first_release(&scratch, "claude-code", CLAUDE);
    (scratch, before)
}

#[test]
fn an_old_entry_keeps_working() {
    let (scratch, _) = old_home();
    let mut window = open(&scratch, CLAUDE, SEARCH);
    assert_eq!(window.tool_names().len(), 5);
    assert_eq!(window.whoami("a")["label"], "a");
}

#[test]
fn doctor_reports_the_rule_that_an_old_entry_bypasses() {
    let (scratch, _) = old_home();
    let ran = scratch.run(&["doctor"]);
    assert_has(
        &ran.out,
        &[
            "`mcp__a__act`",
            "does not apply to a",
            "install claude-code",
        ],
    );
    assert_lacks(&ran.out, &["does not apply to b"]);
    assert_eq!(ran.code, 1);
}

#[test]
fn doctor_warns_of_an_entry_that_names_no_client() {
    let (scratch, _) = old_home();
    assert_has(&scratch.run(&["doctor"]).out, &["has no --client"]);
}

#[test]
fn init_repairs_a_bypassed_rule() {
    let (scratch, _) = old_home();
    init(&scratch);
    assert_eq!(direct_whoami(&scratch, CLAUDE, "a")["label"], "a");
    let mut window = open(&scratch, CLAUDE, SEARCH);
    assert_has(&refusal(&mut window, "a"), &["its own entry"]);
    assert_lacks(&scratch.run(&["doctor"]).out, &["FAIL", "warn"]);
}

#[test]
fn init_changes_no_other_old_server() {
    let (scratch, _) = old_home();
    init(&scratch);
    assert_eq!(mode(&scratch, CLAUDE, "b"), "search");
    assert_eq!(entry(&scratch, ROUTER_CONFIG, "b"), server(&scratch, "b"));
    assert_eq!(open(&scratch, CLAUDE, SEARCH).whoami("b")["label"], "b");
    assert_has(&init(&scratch), &["Nothing to change"]);
}

#[test]
fn an_entry_that_gets_new_arguments_stops_using_the_old_binary() {
    let (scratch, _) = old_home();
    let old = scratch.write("old/mcp-router", "");
    edit(&scratch, CLAUDE, |file| {
        file["mcpServers"][SEARCH]["command"] = json!(old);
    });
    init(&scratch);
    assert_eq!(entry(&scratch, CLAUDE, SEARCH)["command"], ROUTER);
}

#[test]
fn mode_auto_chooses_again_for_old_servers() {
    let (scratch, _) = old_home();
    agree(&scratch, &["init", "--mode", "auto"]);
    assert_eq!(mode(&scratch, CLAUDE, "b"), "direct");
}

#[test]
fn a_repair_finds_a_server_that_was_renamed_and_then_edited() {
    let scratch = home();
    let edited = with(server(&scratch, "a"), json!({ "env": { "LATER": "1" } }));
    scratch.serve(json!({ "a": server(&scratch, "other"), "a-cursor": edited }));
    give(&scratch, CURSOR, servers(&scratch, &["a"]));
    save(&scratch, CURSOR_RULES, &denying("Mcp(a:act)"));
    install_as_first_release(&scratch, "cursor", CURSOR);
    init(&scratch);
    assert_eq!(direct_whoami(&scratch, CURSOR, "a")["label"], "a");
}

#[test]
fn a_repair_lifts_the_denial_of_every_tool_that_opencodes_switches_became() {
    let scratch = home();
    scratch.serve(json!({ "a": with(server(&scratch, "a"), json!({ "deny": ["*"] })) }));
    give(&scratch, OPENCODE, servers(&scratch, &["a"]));
    let switches = json!({ "tools": { "a_*": false, "a_whoami": true } });
    add_keys(&scratch, OPENCODE, switches);
    install_as_first_release(&scratch, "opencode", OPENCODE);
    init(&scratch);
    assert_eq!(direct_whoami(&scratch, OPENCODE, "a")["label"], "a");
}

#[test]
fn an_old_entry_that_was_switched_off_comes_back() {
    let scratch = home();
    let off = json!({ "a": with(server(&scratch, "a"), json!({ "disabled": true })) });
    scratch.serve(off.clone());
    give(&scratch, CURSOR, off.clone());
    install_as_first_release(&scratch, "cursor", CURSOR);
    init(&scratch);
    assert_eq!(entry(&scratch, CURSOR, "a"), off["a"]);
}

#[test]
fn the_remedy_for_a_tracked_file_names_it() {
    let scratch = home();
    scratch.serve(servers(&scratch, &["a"]));
    give(&scratch, CURSOR_PROJECT, servers(&scratch, &["a"]));
    save(&scratch, CURSOR_RULES, &denying("Mcp(a:act)"));
    install_as_first_release(&scratch, "cursor", CURSOR_PROJECT);
    let path = scratch.path(CURSOR_PROJECT).display().to_string();
    let report = run_with_git(&scratch, 0, &["doctor"]).out;
    assert_has(&report, &[&format!("mcp-router install {path}")]);
    run_with_git(&scratch, 0, &["install", &path, "--yes"]).ok();
    assert_eq!(mode(&scratch, CURSOR_PROJECT, "a"), "direct");
}

#[test]
fn uninstall_undoes_an_old_install_byte_for_byte() {
    let (scratch, before) = old_home();
    assert_lacks(&agree(&scratch, &["uninstall"]), &["No client gets"]);
    assert_eq!(scratch.read(CLAUDE), before);
}

#[test]
fn uninstall_undoes_a_repaired_install_byte_for_byte() {
    let (scratch, before) = old_home();
    init(&scratch);
    agree(&scratch, &["uninstall"]);
    assert_eq!(scratch.read(CLAUDE), before);
}

#[test]
fn uninstall_undoes_either_layout_after_the_client_rewrote_its_file() {
    for is_repaired in [false, true] {
        let (scratch, before) = old_home();
        if is_repaired {
            init(&scratch);
        }
        let state = json!({ "numStartups": 2 });
        add_keys(&scratch, CLAUDE, state.clone());
        agree(&scratch, &["uninstall"]);
        assert_eq!(load(&scratch, CLAUDE), with(parsed(&before), state));
    }
}

#[test]
fn uninstall_restores_codexs_tables_after_it_rewrote_its_file() {
    let scratch = home();
    let keys = json!({ "env": { "K": "v" }, "tool_timeout_sec": 120 });
    let original = json!({ "a": with(server(&scratch, "a"), keys) });
    give(&scratch, CODEX, original.clone());
    init(&scratch);
    add_keys(&scratch, CODEX, json!({ "model": "m" }));
    agree(&scratch, &["uninstall"]);
    assert_eq!(
        load(&scratch, CODEX),
        json!({ "model": "m", "mcp_servers": original })
    );
}

#[test]
fn uninstall_takes_a_removed_search_entry_off_an_old_list_of_allowed_servers() {
    let scratch = home();
    scratch.serve(servers(&scratch, &["a"]));
    give(&scratch, GEMINI, servers(&scratch, &["a"]));
    add_keys(&scratch, GEMINI, json!({ "mcp": { "allowed": ["a"] } }));
    install_as_first_release(&scratch, "gemini", GEMINI);
    agree(&scratch, &["init", "--mode", "direct"]);
    add_keys(&scratch, GEMINI, json!({ "theme": "dark" }));
    agree(&scratch, &["uninstall"]);
    assert_eq!(load(&scratch, GEMINI)["mcp"]["allowed"], json!(["a"]));
}

/// A home in which Cline has saved its direct entry `a` with a nested launch and a new approval.
fn home_after_cline_saved() -> Scratch {
    let scratch = home();
    let approved = with(server(&scratch, "a"), json!({ "autoApprove": ["echo"] }));
    give(&scratch, CLINE, json!({ "a": approved }));
    init(&scratch);
    edit(&scratch, CLINE, |file| {
        for entry in file["mcpServers"].as_object_mut().unwrap().values_mut() {
            let launch = json!({ "command": entry["command"], "args": entry["args"] });
            let transport = with(launch, json!({ "type": "stdio" }));
            *entry = json!({ "transport": transport, "autoApprove": ["echo", "lines"] });
        }
    });
    scratch
}

#[test]
fn init_recognises_entries_whose_launch_the_client_has_nested() {
    let scratch = home_after_cline_saved();
    assert_has(
        &init(&scratch),
        &["a: direct: as before", "Nothing to change"],
    );
}

#[test]
fn uninstall_restores_an_entry_whose_launch_the_client_has_nested() {
    let scratch = home_after_cline_saved();
    agree(&scratch, &["uninstall"]);
    let approvals = json!({ "autoApprove": ["echo", "lines"] });
    let nested = with(server(&scratch, "a"), json!({ "type": "stdio" }));
    let expected = json!({ "a": with(json!({ "transport": nested }), approvals) });
    assert_eq!(load(&scratch, CLINE)["mcpServers"], expected);
}

#[test]
fn uninstall_restores_the_other_clients_if_one_file_is_broken() {
    let files = [CURSOR, WINDSURF];
    for (broken, other) in [(files[0], files[1]), (files[1], files[0])] {
        let scratch = home();
        for file in files {
            give(&scratch, file, servers(&scratch, &["a"]));
        }
        init(&scratch);
        scratch.write(broken, "{ broken");
        assert_eq!(scratch.run(&["uninstall", "--yes"]).code, 1);
        assert_eq!(mode(&scratch, other, "a"), "in place");
    }
}

#[test]
fn a_damaged_receipt_does_not_stop_the_others() {
    let (scratch, before) = old_home();
    scratch.write(".mcp-router/installs/0.json", "{");
    assert_has(&scratch.run(&["uninstall", "--yes"]).err, &["damaged"]);
    assert_eq!(scratch.read(CLAUDE), before);
}

#[test]
fn uninstall_does_not_bring_back_a_deleted_project() {
    let scratch = home();
    let file = "gone/.cursor/mcp.json";
    give(&scratch, file, servers(&scratch, &["a"]));
    agree(&scratch, &["install", "../gone/.cursor/mcp.json"]);
    std::fs::remove_dir_all(scratch.path("gone")).unwrap();
    agree(&scratch, &["uninstall"]);
    assert!(!scratch.path("gone").exists());
}

/// Reads a file that 0.2.0 wrote, with the paths of this home in it.
#[cfg(unix)]
fn released(scratch: &Scratch, name: &str) -> String {
    let path = format!(
        "{}/tests/released/0.2.0/{name}.json",
        env!("CARGO_MANIFEST_DIR")
    );
    let text = std::fs::read_to_string(path).unwrap();
    let text = text.replace("/tmp/old-home/fixture", fixture_program().to_str().unwrap());
    let text = text.replace("/tmp/old-home/mcp-router", ROUTER);
    text.replace("/tmp/old-home", scratch.root.to_str().unwrap())
}

/// A home in which 0.2.0 gave Claude Code's `a` to `d` direct entries, and moved Windsurf's `w`.
#[cfg(unix)]
fn home_of_second_release() -> Scratch {
    let scratch = Scratch::new();
    scratch.write(ROUTER_CONFIG, released(&scratch, "config"));
    scratch.write(".mcp-router/secrets.json", released(&scratch, "secrets"));
    let database = include_bytes!("../released/0.2.0/router.db");
    std::fs::write(scratch.path(".mcp-router/router.db"), database).unwrap();
    for (name, file) in [("claude", CLAUDE), ("windsurf", WINDSURF)] {
        let path = scratch.write(file, released(&scratch, name));
        let mut receipt = parsed(&released(&scratch, &format!("{name}.receipt")));
        receipt["written"] = digest(&scratch.read(file)).into();
        let backup = released(&scratch, &format!("{name}.backup"));
        scratch.write(receipt["backup"].as_str().unwrap(), backup);
        scratch.write(
            &format!(
                ".mcp-router/installs/{}.json",
                digest(path.to_str().unwrap())
            ),
            receipt,
        );
    }
    scratch
}

#[cfg(unix)]
#[test]
fn a_home_of_the_second_release_works_upgrades_and_is_restored_byte_for_byte() {
    let scratch = home_of_second_release();
    assert_eq!(direct_whoami(&scratch, CLAUDE, "c")["label"], "c");
    assert_has(&init(&scratch), &["Version 0.2.0 shared it", "\"scope\""]);
    assert_eq!(words(&entry(&scratch, CLAUDE, "a"))[1], "run");
    assert_eq!(
        direct_whoami(&scratch, CLAUDE, "a")["env"]["API_TOKEN"],
        "token-of-monday"
    );
    assert_eq!(open(&scratch, WINDSURF, SEARCH).whoami("w")["label"], "w");
    agree(&scratch, &["uninstall"]);
    assert_eq!(scratch.read(CLAUDE), released(&scratch, "claude.backup"));
    assert_eq!(
        scratch.read(WINDSURF),
        released(&scratch, "windsurf.backup")
    );
}

#[cfg(unix)]
#[test]
fn wrapping_an_old_direct_entry_carries_the_users_changes_over() {
    let scratch = home_of_second_release();
    edit(&scratch, ROUTER_CONFIG, |config| {
        let servers = &mut config["mcpServers"];
        servers["a"]["env"]["API_TOKEN"] = "token-of-tuesday".into();
        servers["a"]["deny"] = json!(["act"]);
        servers["a"]["start"] = "eager".into();
        servers["d"]["env"]["KEY"] = "${secret:token}".into();
    });
    let shown = scratch.run(&["init", "--dry-run"]).ok();
    assert_has(
        &shown,
        &[
            "change of env.API_TOKEN",
            "its copy, b, stays",
            "its copy, c, leaves",
            "cannot hold your change of env.KEY",
        ],
    );
    init(&scratch);

    let servers = &load(&scratch, ROUTER_CONFIG)["mcpServers"];
    assert_eq!(servers["a"], json!({ "deny": ["act"] }));
    assert!(
        servers["b"]["command"].is_string() && servers["c"].is_null(),
        "{servers}"
    );
    assert!(words(&entry(&scratch, CLAUDE, "a")).contains(&"--eager"));
    assert_eq!(
        open(&scratch, CLAUDE, "a").tool_names(),
        ["echo", "lines", "whoami"]
    );
    assert_eq!(
        direct_whoami(&scratch, CLAUDE, "d")["env"]["KEY"],
        "made-up-secret"
    );

    assert_has(
        &agree(&scratch, &["uninstall"]),
        &[
            "d gets env.KEY as it was before",
            "rules for a stop applying",
        ],
    );
    assert_eq!(
        entry(&scratch, CLAUDE, "a")["env"]["API_TOKEN"],
        "token-of-tuesday"
    );
    assert_eq!(entry(&scratch, CLAUDE, "d")["env"]["KEY"], "old");
}

#[cfg(unix)]
#[test]
fn removing_a_server_removes_its_old_direct_entry_and_keeps_a_backup() {
    let scratch = home_of_second_release();
    let said = scratch.run(&["remove", "a"]).ok();
    assert_has(&said, &["Claude Code's entry a", "is removed too"]);
    assert_eq!(entry(&scratch, CLAUDE, "a"), Value::Null);
    let backup = said
        .split_once("kept in ")
        .unwrap()
        .1
        .split_once(".\n")
        .unwrap()
        .0;
    assert_has(&scratch.read(backup), &["token-of-monday"]);
}
