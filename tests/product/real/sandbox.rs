//! Servers in bubblewrap. What the fixture must fail to do there, it is first seen to do outside.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::symlink;
use std::os::unix::net::{SocketAddr, UnixListener};

use super::*;

const KEY: &str = ".ssh/id_ed25519";

/// A home with a made-up key, and the fixture twice: as `free`, and as `a` with more keys.
fn home_with(keys: Value) -> Scratch {
    let scratch = Scratch::new();
    scratch.write(KEY, "made-up-key");
    let free = json!({ "command": fixture_program() });
    scratch.serve(json!({ "free": free, "a": with(free.clone(), keys) }));
    scratch
}

fn confined(sandbox: Value) -> (Scratch, Window) {
    let scratch = home_with(json!({ "sandbox": sandbox }));
    let window = scratch.window();
    (scratch, window)
}

fn can(window: &mut Window, server: &str, attempt: &Value) -> bool {
    let steps = json!({ "steps": [{ "try": attempt }] });
    window.ok(&format!("{server}::act"), steps) == "true"
}

#[track_caller]
fn assert_stopped(window: &mut Window, attempt: Value) {
    assert!(!can(window, "a", &attempt), "the sandbox allows {attempt}");
    assert!(
        can(window, "free", &attempt),
        "{attempt} fails even outside"
    );
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_workspace_is_open_and_the_rest_of_the_home_is_not() {
    let (scratch, mut window) = confined(json!(true));
    assert!(can(&mut window, "a", &json!({ "append": "notes.md" })));
    assert!(scratch.path("project/notes.md").exists());
    symlink(scratch.path(KEY), scratch.path("project/link")).unwrap();
    let through_daemon = format!(
        "/proc/{}/root{}",
        scratch.daemon_pid(),
        scratch.path(KEY).display()
    );
    for path in [
        json!(scratch.path(KEY)),
        json!(scratch.path("project/link")),
        json!(through_daemon),
    ] {
        assert_stopped(&mut window, json!({ "read": path }));
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_router_is_out_of_reach_even_if_the_home_is_readable() {
    for sandbox in [json!(true), json!({ "read": ["~"] })] {
        let (scratch, mut window) = confined(sandbox);
        let config = scratch.path(".mcp-router/config.json");
        assert_stopped(&mut window, json!({ "read": config }));
        assert_stopped(
            &mut window,
            json!({ "unixSocket": scratch.report(&["status"])["socket"] }),
        );
        let before = std::fs::read(&config).unwrap();
        can(&mut window, "a", &json!({ "append": config }));
        assert_eq!(std::fs::read(&config).unwrap(), before);
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_session_bus_is_out_of_reach_at_either_kind_of_address() {
    let (scratch, mut window) = confined(json!(true));
    let name = scratch.path("project/bus").display().to_string();
    let _at_path = UnixListener::bind(&name).unwrap();
    let _abstract =
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    assert_stopped(&mut window, json!({ "unixSocket": name }));
    assert_stopped(&mut window, json!({ "abstractSocket": name }));
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_loopback_port_needs_the_network() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let attempt = json!({ "tcp": listener.local_addr().unwrap() });
    let (_scratch, mut window) = confined(json!(true));
    assert!(can(&mut window, "a", &attempt));
    let (_scratch, mut window) = confined(json!({ "network": false }));
    assert_stopped(&mut window, attempt);
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_link_beside_the_program_opens_nothing() {
    let scratch = Scratch::new();
    scratch.write(KEY, "made-up-key");
    let program = scratch.folder("planted/bin").join("server");
    symlink(fixture_program(), &program).unwrap();
    symlink(scratch.path(".ssh"), scratch.path("planted/lib")).unwrap();
    scratch.serve(json!({
        "free": { "command": program },
        "a": { "command": program, "sandbox": true },
    }));
    assert_stopped(&mut scratch.window(), json!({ "read": scratch.path(KEY) }));
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_read_grant_allows_no_writing() {
    let (scratch, mut window) = confined(json!({ "read": ["${userHome}/.ssh"] }));
    assert!(can(&mut window, "a", &json!({ "read": scratch.path(KEY) })));
    assert_stopped(&mut window, json!({ "append": scratch.path(KEY) }));
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_window_with_no_workspace_grants_no_folder() {
    let scratch = home_with(json!({ "sandbox": true }));
    assert_stopped(
        &mut scratch.window_in("", &[]),
        json!({ "read": scratch.path(KEY) }),
    );
}

#[test]
#[ignore = "needs bubblewrap"]
fn each_workspace_gets_a_sandbox_of_its_own() {
    let (scratch, mut first) = confined(json!(true));
    let attempt = json!({ "read": scratch.write("project/notes.md", "") });
    assert!(can(&mut first, "a", &attempt));
    assert_stopped(&mut scratch.window_in("other", &[]), attempt);
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_grant_that_cannot_hold_keeps_the_server_off() {
    for (keys, cause) in [
        (
            json!({ "sandbox": { "write": ["~"] } }),
            "would open the router's own files",
        ),
        (
            json!({ "sandbox": { "read": ["run"] } }),
            "would open the router's own files",
        ),
        (
            json!({ "sandbox": { "read": ["~/missing"] } }),
            "No such file",
        ),
        (
            json!({ "sandbox": { "write": ["~/project"], "read": ["~/project/link"] } }),
            "could redirect",
        ),
        (
            json!({ "sandbox": {}, "cwd": "~/project" }),
            "is not granted",
        ),
        (
            json!({ "sandbox": {}, "env": { "A": "\0--bind\0/\0/" } }),
            "NUL",
        ),
    ] {
        let scratch = home_with(keys);
        symlink(scratch.path(".ssh"), scratch.path("project/link")).unwrap();
        assert_has(&scratch.window().refusal("a::whoami", json!({})), &[cause]);
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn what_is_confined_is_shown() {
    let scratch = home_with(json!({ "sandbox": { "read": ["~/project"], "network": false } }));
    for command in ["servers", "doctor"] {
        assert_has(
            &scratch.run(&[command]).ok(),
            &["sandboxed (reads ~/project; network off)"],
        );
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_stubborn_server_ends_with_a_killed_daemon() {
    let scratch = Scratch::new();
    let entry = scratch.fixture("project/a", json!({ "stubborn": true }));
    scratch.serve(json!({ "a": with(entry, json!({ "sandbox": true })) }));
    scratch.run(&["call", "a::whoami"]).ok();
    let mark = scratch.path("project/a.journal").display().to_string();
    let is_running = || {
        let command_line =
            |it: std::fs::DirEntry| std::fs::read_to_string(it.path().join("cmdline")).ok();
        std::fs::read_dir("/proc")
            .unwrap()
            .flatten()
            .filter_map(command_line)
            .any(|it| it.contains(&mark))
    };
    assert!(is_running());
    signal(&scratch.daemon_pid(), Signal::KILL);
    eventually("the server has ended", || !is_running());
}

/// Adds a package as `s` through a registry, at a terminal. Calls a tool of it, first as it was
/// added and then with the network off.
fn add_from_registry(package: Value, check: impl Fn(&Scratch, &mut Window)) {
    let scratch = Scratch::new();
    scratch.write(KEY, "made-up-key");
    let registry = Registry::start();
    registry.publish("com.example/real", json!({ "packages": [package] }));
    scratch.configure(with(
        registry.settings(),
        json!({ "timeouts": { "connectMs": 300_000 } }),
    ));
    let command = |arguments: &[&str]| {
        let mut command = scratch.command(arguments);
        let folders = [
            node().parent().unwrap().to_owned(),
            python_program(""),
            "/usr/bin".into(),
            "/bin".into(),
        ];
        command.env("PATH", std::env::join_paths(folders).unwrap());
        for name in ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "HTTPS_PROXY"] {
            command.envs(std::env::var(name).map(|value| (name, value)));
        }
        command
    };
    let mut terminal = Terminal::start(command(&[
        "add",
        "s",
        "--from",
        "com.example/real",
        "--no-check",
    ]));
    terminal.answer("Run it in a sandbox?", "");
    terminal.answer("Add it?", "y");
    assert_eq!(terminal.exit_code(), 0);
    assert_has(&Ran::of(&mut command(&["doctor"]), "").ok(), &["sandboxed"]);
    check(
        &scratch,
        &mut Window::open(command(&[]), STATEFUL, json!({})),
    );
    assert!(!scratch.path(".npm").exists() && !scratch.path(".cache/uv").exists());

    scratch.run(&["stop"]).ok();
    let mut config = parsed(&scratch.read(".mcp-router/config.json"));
    config["mcpServers"]["s"]["sandbox"] =
        json!({ "write": ["${workspaceFolder}"], "network": false });
    scratch.configure(config);
    check(
        &scratch,
        &mut Window::open(command(&[]), STATEFUL, json!({})),
    );
}

#[test]
#[ignore = "needs bubblewrap, and downloads a package"]
fn an_npm_server_from_the_registry_runs_confined() {
    let arguments = json!({ "packageArguments": [{ "type": "positional", "value": "/" }] });
    let name = "@modelcontextprotocol/server-filesystem";
    add_from_registry(
        package("npm", name, "2026.8.31", arguments),
        |scratch, window| {
            let notes = scratch.write("project/notes.md", "Ship on Friday");
            assert_eq!(
                window.ok("s::read_text_file", json!({ "path": notes })),
                "Ship on Friday"
            );
            let refusal = window.refusal("s::read_text_file", json!({ "path": scratch.path(KEY) }));
            assert_lacks(&refusal, &["made-up-key"]);
        },
    );
}

#[test]
#[ignore = "needs bubblewrap, and downloads a package"]
fn a_pypi_server_from_the_registry_runs_confined() {
    add_from_registry(
        package("pypi", "mcp-server-time", "2026.10.19", json!({})),
        |_, window| {
            assert_has(
                &window.ok(
                    "s::get_current_time",
                    json!({ "timezone": "Asia/Shanghai" }),
                ),
                &["+08:00"],
            );
        },
    );
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_cache_stays_with_its_package_and_is_not_for_the_next_of_that_name() {
    let file = "/var/cache/mcp-server/token";
    let (scratch, mut window) = confined(json!(true));
    assert!(can(&mut window, "a", &json!({ "append": file })));
    let can_read = |entry: Value| {
        scratch.run(&["stop"]).ok();
        scratch.serve(
            json!({ "a": with(json!({ "command": fixture_program(), "sandbox": true }), entry) }),
        );
        can(&mut scratch.window(), "a", &json!({ "read": file }))
    };
    drop(window);
    assert!(can_read(json!({ "sandbox": { "network": false } })));

    // As version 0.2.0 kept it.
    let mut caches = scratch.path(".mcp-router/sandboxes").read_dir().unwrap();
    let cache = caches.next().unwrap().unwrap().path();
    std::fs::rename(&cache, cache.with_extension("")).unwrap();
    assert!(can_read(json!({})));

    let another = scratch.folder("bin").join("another");
    std::fs::copy(fixture_program(), &another).unwrap();
    assert!(!can_read(json!({ "command": another })));
    scratch.run(&["remove", "a"]).ok();
    assert!(!can_read(json!({})));
}
