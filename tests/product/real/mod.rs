//! Real servers, clients, models and a browser. `tests/real/install` installs what they need.

#[cfg(target_os = "linux")]
mod agents;
mod company;
mod conformance;
mod dashboard;
mod direct;
#[cfg(target_os = "linux")]
mod launchers;
mod models;
mod playwright;
mod protocol;
#[cfg(target_os = "linux")]
mod sandbox;
mod workflows;

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::support::*;

/// The path of a file in the repository, which must exist.
#[track_caller]
fn installed(relative: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(relative);
    assert!(path.exists(), "no {relative}; run tests/real/install");
    path
}

/// The path of a file in `tests/real/`.
fn script(name: &str) -> PathBuf {
    installed(&format!("tests/real/{name}"))
}

/// The path of a program in the Python environment that `install` made.
fn python_program(name: &str) -> PathBuf {
    installed(&format!("target/tools/python/bin/{name}"))
}

/// The path of Node: the one that `install` fetched if the machine's is too old.
fn node() -> PathBuf {
    let fetched = installed("target/tools").join("node/bin/node");
    if fetched.exists() {
        fetched
    } else {
        which::which("node").unwrap()
    }
}

/// Prepares a command that runs a script in `tests/real/` with Node.
fn node_script(scratch: &Scratch, name: &str) -> Command {
    let mut command = scratch.environment(node());
    command.arg(script(name));
    command
}

/// A config entry for one of the reference servers from npm.
fn node_server(name: &str, arguments: &[&str]) -> Value {
    let program = script(&format!("node_modules/.bin/mcp-server-{name}"));
    json!({ "command": node(), "args": ([&[program.to_str().unwrap()], arguments].concat()) })
}

fn files_server(scratch: &Scratch) -> Value {
    node_server("filesystem", &[scratch.path("project").to_str().unwrap()])
}

fn memory_server(scratch: &Scratch) -> Value {
    with(
        node_server("memory", &[]),
        json!({ "env": { "MEMORY_FILE_PATH": scratch.path("memory.jsonl") } }),
    )
}

fn git_server() -> Value {
    json!({ "command": python_program("mcp-server-git") })
}

/// Starts server-everything on loopback, as `streamableHttp` or `sse`, and returns its process and
/// origin.
fn everything_over(scratch: &Scratch, transport: &str) -> (Owned, String) {
    let mut command = scratch.environment(node());
    command.arg("--require").args([
        script("loopback.cjs"),
        script("node_modules/.bin/mcp-server-everything"),
    ]);
    let mut server = Owned(
        command
            .arg(transport)
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap(),
    );
    let port = BufReader::new(server.0.stdout.as_mut().unwrap())
        .lines()
        .next()
        .unwrap()
        .unwrap();
    (server, format!("http://127.0.0.1:{port}"))
}

/// Writes a config with a long connect timeout, because several interpreters start at once.
fn serve_patiently(scratch: &Scratch, servers: Value) {
    scratch.configure(json!({ "timeouts": { "connectMs": 120_000 }, "mcpServers": servers }));
}

/// An official client library. The TypeScript one has its major version.
#[derive(Debug, Clone, Copy)]
enum Sdk {
    TypeScript(&'static str),
    Python,
}

/// Opens a window in which an official client makes every request and validates every reply.
fn sdk_window(scratch: &Scratch, sdk: Sdk, revision: &str) -> Window {
    let mut command;
    match sdk {
        Sdk::TypeScript(major) => {
            command = node_script(scratch, "client.mjs");
            command.arg(major);
        }
        Sdk::Python => {
            command = scratch.environment(python_program("python"));
            command.arg(script("client.py"));
        }
    }
    command.args([revision, ROUTER]);
    let window = Window::open(command, STATEFUL, json!({}));
    assert_eq!(window.greeting["protocolVersion"], revision, "{sdk:?}");
    window
}

/// Asserts that a query finds the tool `id` among its first `count` results.
#[track_caller]
fn assert_found_in_top(window: &mut Window, count: usize, query: &str, id: &str) {
    let found = window.search(query);
    assert!(
        found[..count].contains(&id.into()),
        "{query:?} should find {id}: {found:?}"
    );
}

/// Runs git in `project`.
fn git(scratch: &Scratch, arguments: &[&str]) {
    let mut command = scratch.environment("git");
    command.args(["-c", "user.name=Test", "-c", "user.email=test@example.com"]);
    Ran::of(command.args(arguments), "").ok();
}
