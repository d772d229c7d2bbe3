//! Real servers give the same answers on their own and in direct mode.

use super::*;

const LISTS: [&str; 4] = [
    "tools/list",
    "prompts/list",
    "resources/list",
    "resources/templates/list",
];

/// Sends the lists' requests and then `requests`, and returns each whole reply.
fn replies(window: &mut Window, requests: &[(&str, Value)]) -> Vec<Value> {
    let lists = LISTS.map(|method| (method, json!({})));
    let mut replies = Vec::new();
    for (method, params) in lists.iter().chain(requests) {
        let id = window.start(method, params.clone());
        let mut reply = window.wait(id);
        // From its cache, the router says in its own words that a list does not exist.
        if reply["error"]["code"] == -32601 {
            reply["error"] = json!({ "code": -32601 });
        }
        replies.push(reply);
    }
    replies
}

/// Runs a server both ways, and compares its handshake, its lists and its replies to `requests`.
fn assert_same_both_ways(scratch: &Scratch, entry: Value, requests: &[(&str, Value)]) {
    let mut alone = scratch.environment(entry["command"].as_str().unwrap());
    for argument in entry["args"].as_array().into_iter().flatten() {
        alone.arg(argument.as_str().unwrap());
    }
    // A server may list tools by what its client can do.
    let capabilities = json!({ "elicitation": { "form": {}, "url": {} }, "sampling": {} });
    let mut alone = Window::open(alone, STATEFUL, capabilities.clone());
    let expected = replies(&mut alone, requests);
    assert!(
        expected[0]["result"]["tools"][0].is_object(),
        "{}",
        expected[0]
    );

    serve_patiently(scratch, json!({ "it": entry }));
    // The second daemon answers the handshake and the lists from its cache.
    for _ in 0..2 {
        let command = scratch.command(&["connect", "--direct", "it"]);
        let mut direct = Window::open(command, STATEFUL, capabilities.clone());
        assert_eq!(direct.greeting, alone.greeting);
        for (reply, expected) in replies(&mut direct, requests).iter().zip(&expected) {
            assert_eq!(reply, expected);
        }
        drop(direct);
        scratch.run(&["stop"]).ok();
    }
}

fn call(name: &str, arguments: Value) -> (&'static str, Value) {
    (
        "tools/call",
        json!({ "name": name, "arguments": arguments }),
    )
}

#[test]
#[ignore = "needs real servers"]
fn server_everything_is_the_same_in_direct_mode() {
    let requests = [
        call("get-sum", json!({ "a": 2, "b": 3 })),
        call("get-sum", json!({ "a": 2, "b": "3" })),
        call("get-tiny-image", json!({})),
        call("get-structured-content", json!({ "location": "Chicago" })),
        call("no-such-tool", json!({})),
        ("prompts/get", json!({ "name": "simple-prompt" })),
        (
            "resources/read",
            json!({ "uri": "demo://resource/static/document/features.md" }),
        ),
    ];
    assert_same_both_ways(&Scratch::new(), node_server("everything", &[]), &requests);
}

#[test]
#[ignore = "needs real servers"]
fn server_filesystem_is_the_same_in_direct_mode() {
    let scratch = Scratch::new();
    let long = scratch.write("project/long.txt", "一行 text\n".repeat(50_000));
    let requests = [
        call("read_text_file", json!({ "path": long })),
        call(
            "read_text_file",
            json!({ "path": scratch.path("outside.txt") }),
        ),
        call("list_allowed_directories", json!({})),
    ];
    assert_same_both_ways(&scratch, files_server(&scratch), &requests);
}

#[test]
#[ignore = "needs real servers"]
fn server_git_is_the_same_in_direct_mode() {
    let scratch = Scratch::new();
    git(&scratch, &["init"]);
    git(&scratch, &["commit", "--allow-empty", "--message", "First"]);
    let repository = json!({ "repo_path": scratch.path("project") });
    let requests = [
        call("git_status", repository.clone()),
        call("git_log", repository),
        call("git_show", json!({})),
    ];
    assert_same_both_ways(&scratch, git_server(), &requests);
}
