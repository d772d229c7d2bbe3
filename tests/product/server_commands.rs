//! How a server's `command` and `args` become a process.

use crate::support::*;

#[test]
fn two_windows_share_one_process_of_a_shared_server() {
    let scratch = Scratch::with_shared_server();
    let mut first = scratch.window();
    let mut second = scratch.window();
    assert_eq!(first.whoami("a")["pid"], second.whoami("a")["pid"]);
    assert_eq!(scratch.journal("a", "start").len(), 1);
    assert_eq!(scratch.report(&["status"])["clients"], 2);
}

#[test]
fn arguments_arrive_unchanged() {
    let scratch = Scratch::new();
    let awkward = ["a b", "x&y", "\"q\"", "%PATH%", "数据"];
    let mut entry = scratch.fixture("a", json!({}));
    entry["args"]
        .as_array_mut()
        .unwrap()
        .extend(awkward.map(Value::from));
    scratch.serve(json!({ "a": entry }));
    assert_eq!(scratch.window().whoami("a")["args"], json!(awkward));
}

#[cfg(windows)]
#[test]
fn a_cmd_file_runs_by_its_bare_name_with_its_arguments() {
    let scratch = Scratch::new();
    scratch.write(
        "my tools/mock.cmd",
        format!("@\"{}\" {{}} %*\r\n", fixture_program().display()),
    );
    scratch.serve(json!({ "a": { "command": "mock", "args": ["a b", "x&y"] } }));
    let mut command = scratch.command(&[]);
    command.env("PATH", scratch.path("my tools"));
    assert_eq!(
        Window::open(command, STATEFUL, json!({})).whoami("a")["args"],
        json!(["a b", "x&y"])
    );
}
