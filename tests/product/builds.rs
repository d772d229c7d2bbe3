//! Two builds of one version on one machine, and a binary that runs from a package cache.

use std::path::{Path, PathBuf};

use crate::client_files::*;
use crate::support::*;

/// Copies the binary to `path`, stamped as built `later` seconds after it.
fn build_at(scratch: &Scratch, path: &str, later: u64) -> PathBuf {
    let stamp = env!("MCP_ROUTER_BUILT");
    let seconds: u64 = stamp.rsplit(' ').next().unwrap().parse().unwrap();
    let mut bytes = std::fs::read(ROUTER).unwrap();
    let at = memchr::memmem::find(&bytes, stamp.as_bytes()).unwrap();
    bytes[at..at + stamp.len()].copy_from_slice(format!("built at {}", seconds + later).as_bytes());
    // Another process writes the program. If this one did, a process that another test forks
    // meanwhile would hold it open, and it could not be run.
    let data = scratch.path("build.data");
    std::fs::write(&data, bytes).unwrap();
    let path = scratch.path(path);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    Ran::of(scratch.environment("install").args([&data, &path]), "").ok();
    path
}

#[track_caller]
fn run(scratch: &Scratch, program: &Path, arguments: &[&str]) -> String {
    Ran::of(scratch.environment(program).args(arguments), "").ok()
}

#[test]
fn a_newer_build_takes_over_and_open_windows_carry_on() {
    let scratch = Scratch::with_plain_server();
    let mut window = scratch.window();
    let old_server = window.whoami("a")["pid"].clone();
    let old_daemon = scratch.daemon_pid();
    run(
        &scratch,
        &build_at(&scratch, "new/mcp-router", 1),
        &["servers"],
    );
    assert_ne!(scratch.daemon_pid(), old_daemon);
    assert_eq!(window.whoami("a")["pid"], old_server);
}

#[test]
fn an_older_daemon_is_replaced_before_the_config_changes() {
    let scratch = Scratch::with_plain_server();
    scratch.run(&["servers"]).ok();
    let daemon = scratch.daemon_pid();
    let newer = build_at(&scratch, "new/mcp-router", 1);
    run(&scratch, &newer, &["disable", "a"]);
    assert_ne!(scratch.daemon_pid(), daemon);
}

#[test]
fn an_older_daemon_stays_while_the_config_is_broken() {
    let scratch = Scratch::with_plain_server();
    let mut window = scratch.window();
    let server = window.whoami("a")["pid"].clone();
    scratch.write(".mcp-router/config.json", "{ broken");
    let newer = build_at(&scratch, "new/mcp-router", 1);
    let ran = Ran::of(scratch.environment(&newer).arg("servers"), "");
    assert_has(&ran.err, &["cannot take over"]);
    assert_eq!(window.whoami("a")["pid"], server);
}

#[test]
fn init_restores_a_deleted_copy() {
    let scratch = home();
    give(&scratch, WINDSURF, servers(&scratch, &["a"]));
    let program = build_at(&scratch, "_npx/1/mcp-router", 0);
    run(&scratch, &program, &["init", "--yes"]);
    std::fs::remove_dir_all(scratch.path(".mcp-router/bin")).unwrap();
    run(&scratch, &program, &["init", "--yes"]);
    assert_eq!(open(&scratch, WINDSURF, SEARCH).whoami("a")["label"], "a");
}

#[test]
fn two_copies_never_take_turns() {
    for later in [0, 1] {
        let scratch = Scratch::with_plain_server();
        let other = build_at(&scratch, "other/mcp-router", later);
        run(&scratch, &other, &["servers"]);
        let daemon = scratch.daemon_pid();
        scratch.window().whoami("a");
        run(&scratch, &other, &["servers"]);
        assert_eq!(scratch.daemon_pid(), daemon);
    }
}

#[test]
fn an_entry_survives_a_cleared_package_cache() {
    for cache in [".npm/_npx/1a2b/node_modules/bin", "uv/archive-v0/x/bin"] {
        let scratch = home();
        give(&scratch, WINDSURF, servers(&scratch, &["a"]));
        let program = build_at(&scratch, &format!("{cache}/mcp-router"), 0);
        run(&scratch, &program, &["init", "--yes"]);
        scratch.run(&["stop"]).ok();
        std::fs::remove_dir_all(scratch.path(cache)).unwrap();
        assert_eq!(open(&scratch, WINDSURF, SEARCH).whoami("a")["label"], "a");
    }
}

#[test]
fn the_kept_copy_is_replaced_only_by_a_newer_build() {
    let scratch = home();
    give(&scratch, WINDSURF, servers(&scratch, &["a"]));
    let first = build_at(&scratch, "_npx/1/mcp-router", 0);
    let second = build_at(&scratch, "_npx/2/mcp-router", 1);
    run(&scratch, &first, &["init", "--yes"]);
    for program in [&second, &first] {
        run(&scratch, program, &["servers"]);
        let kept = std::fs::read(scratch.path(".mcp-router/bin/mcp-router")).unwrap();
        assert!(kept == std::fs::read(&second).unwrap());
    }
}
