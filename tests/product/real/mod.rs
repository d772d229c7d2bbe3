//! Real servers, clients, models and a browser. `tests/real/install` installs what they need.

mod conformance;
mod models;
mod protocol;
mod using;

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::support::*;

#[track_caller]
fn installed(relative: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(relative);
    assert!(path.exists(), "no {relative}; run tests/real/install");
    path
}

fn script(name: &str) -> PathBuf {
    installed(&format!("tests/real/{name}"))
}

fn python_program(name: &str) -> PathBuf {
    installed(&format!("target/tools/python/bin/{name}"))
}

/// The one that `install` fetched, if the machine's is too old.
fn node() -> PathBuf {
    let fetched = installed("target/tools").join("node/bin/node");
    if fetched.exists() {
        fetched
    } else {
        which::which("node").unwrap()
    }
}

fn node_script(scratch: &Scratch, name: &str) -> Command {
    let mut command = scratch.environment(node());
    command.arg(script(name));
    command
}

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

/// server-everything on loopback, as `streamableHttp` or `sse`, and its origin.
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

/// Slow machines start several interpreters at once.
fn serve_patiently(scratch: &Scratch, servers: Value) {
    scratch.configure(json!({ "timeouts": { "connectMs": 120_000 }, "mcpServers": servers }));
}

#[derive(Debug, Clone, Copy)]
enum Sdk {
    TypeScript(&'static str),
    Python,
}

/// A window in which every request is made, and every reply validated, by an official client.
fn sdk_window(scratch: &Scratch, sdk: Sdk, revision: &str) -> Window {
    let (mut command, first) = match sdk {
        Sdk::TypeScript(major) => (node_script(scratch, "client.mjs"), major.into()),
        Sdk::Python => (
            scratch.environment(python_program("python")),
            script("client.py"),
        ),
    };
    command.arg(first).args([revision, ROUTER]);
    let window = Window::open(command, "2025-11-25", json!({}));
    assert_eq!(window.greeting["protocolVersion"], revision, "{sdk:?}");
    window
}

fn git(scratch: &Scratch, arguments: &[&str]) {
    let mut command = scratch.environment("git");
    Ran::of(
        command
            .args(["-c", "user.name=Test", "-c", "user.email=test@example.com"])
            .args(arguments),
        "",
    )
    .ok();
}
