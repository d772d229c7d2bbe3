//! `mcp-router history`, and what `history.arguments` records.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::support::*;

/// Returns the tool id or the query of each entry that `history` lists with these options.
fn listed(scratch: &Scratch, options: &[&str]) -> Vec<String> {
    let output = scratch
        .run(&[&["history", "--json"], options].concat())
        .ok();
    let name = |entry: Value| {
        entry["tool_id"]
            .as_str()
            .or(entry["query"].as_str())
            .unwrap()
            .to_owned()
    };
    output.lines().map(parsed).map(name).collect()
}

/// A home in which an editor in `project` and a command in `project-two` have been at work.
fn busy_home() -> Scratch {
    let scratch = Scratch::new();
    scratch.serve(json!({
        "a": scratch.fixture("a", json!({})),
        "b": scratch.fixture("b", json!({})),
    }));
    let mut window = scratch.window().settled();
    window.search_text(json!({ "query": "repeat", "server": "a" }));
    window.ok("a::echo", json!({ "message": "hi" }));
    window.refusal("b::echo", json!({}));
    let mut call = scratch.command(&["call", "b::whoami"]);
    Ran::of(call.current_dir(scratch.folder("project-two")), "").ok();
    scratch
}

#[test]
fn each_filter_narrows_the_list() {
    let scratch = busy_home();
    let all = ["repeat", "a::echo", "b::echo", "b::whoami"];
    for (options, expected) in [
        (&[][..], &all[..]),
        (&["--since", "yesterday"], &all),
        (&["--until", "1h"], &[]),
        (&["--since", "2999-01-01"], &[]),
        (&["--server", "a"], &all[..2]),
        (&["--client", "CLI"], &all[3..]),
        (&["--workspace", "."], &all[..3]),
        (&["--workspace", ".."], &all),
        (&["--outcome", "failed"], &all[2..3]),
        (&["--outcome", "ok,invalid"], &all[1..]),
        (&["-n", "2"], &all[2..]),
    ] {
        assert_eq!(listed(&scratch, options), expected, "{options:?}");
    }
}

#[test]
fn a_bad_filter_is_refused_with_what_would_do() {
    let scratch = Scratch::new();
    for (option, hint) in [("--since", "7d"), ("--outcome", "tool_error")] {
        let ran = scratch.run(&["history", option, "soon"]);
        assert_eq!(ran.code, 2);
        assert_has(&ran.err, &[hint]);
    }
}

#[test]
fn following_shows_a_slow_call_that_began_earlier() {
    let scratch = Scratch::with_plain_server();
    let mut window = scratch.window();
    let slow = window.start_tool(
        "a::act",
        json!({ "steps": [{ "await": scratch.path("go") }] }),
    );
    scratch.wait_for_journal("a", "tools/call", 1);
    window.whoami("a");
    let mut command = scratch.command(&["history", "-f", "--json"]);
    let mut follower = Owned(command.stdout(Stdio::piped()).spawn().unwrap());
    let mut lines = BufReader::new(follower.0.stdout.take().unwrap()).lines();
    let mut next_id = || parsed(&lines.next().unwrap().unwrap())["tool_id"].clone();
    assert_eq!(next_id(), "a::whoami");
    scratch.write("go", "");
    window.wait(slow);
    assert_eq!(next_id(), "a::act");
}

#[test]
fn arguments_and_results_are_kept_on_request_without_secrets() {
    let secret = "made-up-token-5521";
    let settings = json!({ "history": { "arguments": true } });
    let scratch = Scratch::with_server(settings, json!({ "env": { "TOKEN": secret } }));
    let mut window = scratch.window();
    window.ok(
        "a::echo",
        json!({ "message": format!("notes.md {secret}") }),
    );
    window.refusal("a::ech", json!({ "path": "b.md" }));
    assert_has(
        &scratch.run(&["history"]).ok(),
        &[
            r#"arguments: {"message":"notes.md [redacted]"}"#,
            "result: notes.md [redacted]",
            r#"arguments: {"path":"b.md"}"#,
            "result: Unknown tool",
        ],
    );
}

#[test]
fn a_large_call_is_kept_short() {
    let scratch = Scratch::with_server(json!({ "history": { "arguments": true } }), json!({}));
    scratch
        .window()
        .ok("a::echo", json!({ "message": "字".repeat(1 << 20) }));
    let sql = "SELECT length(arguments) AS arguments, length(result) AS result FROM call_details";
    assert_eq!(
        scratch.sql(sql),
        json!([{ "arguments": 515, "result": 1001 }])
    );
}

#[test]
fn history_says_how_to_record_arguments() {
    let ran = busy_home().run(&["history"]);
    assert_has(&ran.err, &[r#""arguments": true"#]);
    assert_lacks(&ran.out, &["  arguments: "]);
}
