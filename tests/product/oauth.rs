//! Signing in to a remote server.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::support::*;

fn log_in(scratch: &Scratch) {
    let mut login = Owned(
        scratch
            .command(&["login", "a", "--no-open"])
            .stdout(Stdio::piped())
            .spawn()
            .unwrap(),
    );
    let mut lines = BufReader::new(login.0.stdout.take().unwrap())
        .lines()
        .map(Result::unwrap);
    let page = fetch(
        "GET",
        &lines.find(|line| line.starts_with("http")).unwrap(),
        &[],
        String::new(),
    );
    assert_has(
        &fetch(
            "GET",
            page.headers["location"].to_str().unwrap(),
            &[],
            String::new(),
        )
        .text,
        &["Signed in"],
    );
    assert!(login.0.wait().unwrap().success());
}

#[test]
fn a_sign_in_is_asked_for_refreshed_once_and_kept_from_other_hosts() {
    let scratch = Scratch::new();
    let [(_issuer, origin), (_other, elsewhere)] = [
        scratch.remote("a", json!({ "oauth": true })),
        scratch.remote("b", json!({})),
    ];
    let point_at = |origin: &str| scratch.serve(json!({ "a": { "url": format!("{origin}/mcp") } }));
    point_at(&origin);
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

    log_in(&scratch);
    assert_eq!(window.whoami("a")["label"], "a");
    for round in 1..=2 {
        fetch("POST", &format!("{origin}/expire"), &[], String::new());
        let calls: Vec<_> = (0..10)
            .map(|_| window.start_tool("a::echo", json!({ "message": "in" })))
            .collect();
        calls
            .into_iter()
            .for_each(|id| assert_eq!(text_of(&window.wait(id)["result"]), "in"));
        assert_eq!(scratch.journal("a", "refresh_token").len(), round);
        scratch.run(&["stop"]).ok();
    }

    point_at(&elsewhere);
    assert_eq!(window.whoami("a")["label"], "b");
    assert!(
        !scratch.read("b.journal").contains("token-")
            && !scratch.run(&["logs"]).ok().contains("token-")
    );
    point_at(&origin);
    eventually("it is back", || {
        text_of(&window.execute("a::whoami", json!({}))).contains(r#""label":"a""#)
    });
    scratch.run(&["logout", "a"]).ok();
    assert_has(
        &window.refusal("a::whoami", json!({})),
        &["mcp-router login a"],
    );
}
