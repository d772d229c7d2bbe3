//! Signing in to a remote server.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::support::*;

/// Starts a server that requires OAuth, configures it as `a`, and returns its process and origin.
fn protected_server(scratch: &Scratch) -> (Owned, String) {
    let (server, origin) = scratch.remote("a", json!({ "oauth": true }));
    point_at(scratch, &origin);
    (server, origin)
}

fn point_at(scratch: &Scratch, origin: &str) {
    scratch.serve(json!({ "a": { "url": format!("{origin}/mcp") } }));
}

/// Runs `login a`, and follows its link as a browser would.
fn log_in(scratch: &Scratch) {
    let mut command = scratch.command(&["login", "a", "--no-open"]);
    let mut login = Owned(command.stdout(Stdio::piped()).spawn().unwrap());
    let stdout = BufReader::new(login.0.stdout.take().unwrap());
    let mut lines = stdout.lines().map(Result::unwrap);
    let link = lines.find(|line| line.starts_with("http")).unwrap();
    let redirect = fetch("GET", &link, &[], String::new());
    let callback = redirect.headers["location"].to_str().unwrap();
    assert_has(
        &fetch("GET", callback, &[], String::new()).text,
        &["Signed in"],
    );
    assert!(login.0.wait().unwrap().success());
}

/// Opens a window, signs in to `a`, and asserts that the window can use it.
fn signed_in_window(scratch: &Scratch) -> Window {
    let mut window = scratch.window();
    window.until("a | http | needs-auth");
    log_in(scratch);
    assert_eq!(window.whoami("a")["label"], "a");
    window
}

#[test]
fn a_server_that_needs_a_sign_in_says_how_to_do_it() {
    let scratch = Scratch::new();
    let _server = protected_server(&scratch);
    let mut window = scratch.window();
    window.until("a | http | needs-auth");
    assert_has(
        &window.refusal("a::whoami", json!({})),
        &["mcp-router login a"],
    );
    assert_has(
        &scratch.run(&["doctor"]).out,
        &["remedy: mcp-router login a"],
    );
}

#[test]
fn an_expired_token_is_refreshed_once_for_many_calls() {
    let scratch = Scratch::new();
    let (_server, origin) = protected_server(&scratch);
    let mut window = signed_in_window(&scratch);
    // The second round has a new daemon, which needs the refresh token that the first one stored.
    for round in 1..=2 {
        fetch("POST", &format!("{origin}/expire"), &[], String::new());
        let calls: Vec<_> = (0..10)
            .map(|_| window.start_tool("a::echo", json!({ "message": "in" })))
            .collect();
        for id in calls {
            assert_eq!(text_of(&window.wait(id)["result"]), "in");
        }
        assert_eq!(scratch.journal("a", "refresh_token").len(), round);
        scratch.run(&["stop"]).ok();
    }
    assert_lacks(&scratch.run(&["logs"]).ok(), &["token-"]);
}

#[test]
fn a_token_goes_only_to_the_server_that_it_is_for() {
    let scratch = Scratch::new();
    let (_server, origin) = protected_server(&scratch);
    let (_other, other_origin) = scratch.remote("b", json!({}));
    let mut window = signed_in_window(&scratch);
    scratch.run(&["stop"]).ok();

    point_at(&scratch, &other_origin);
    assert_eq!(window.whoami("a")["label"], "b");
    assert_lacks(&scratch.read("b.journal"), &["token-"]);
    assert_lacks(&scratch.run(&["logs"]).ok(), &["token-"]);

    point_at(&scratch, &origin);
    eventually("the first server accepts the token again", || {
        text_of(&window.execute("a::whoami", json!({}))).contains(r#""label":"a""#)
    });
}

#[test]
fn logout_applies_at_once_to_an_open_window() {
    let scratch = Scratch::new();
    let _server = protected_server(&scratch);
    let mut window = signed_in_window(&scratch);
    scratch.run(&["logout", "a"]).ok();
    assert_has(
        &window.refusal("a::whoami", json!({})),
        &["mcp-router login a"],
    );
}
