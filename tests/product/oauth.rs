//! Signing in to a remote server.

mod client_credentials;
mod issuers;
mod redirects;

use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Stdio};

use sha2::{Digest, Sha256};

use crate::support::*;

/// Starts a server that requires OAuth, configures it as `a`, and returns its process and origin.
fn protected_server(scratch: &Scratch) -> (Owned, String) {
    let (server, origin) = scratch.remote("a", json!({ "oauth": true }));
    point_at(scratch, &origin);
    (server, origin)
}

/// Does the same for an issuer with `quirks`, and an entry with these `oauth` settings.
fn quirky_server(scratch: &Scratch, quirks: Value, oauth: Value) -> (Owned, String) {
    let (server, origin) = scratch.remote("a", json!({ "oauth": true }));
    set_quirks(&origin, quirks);
    scratch.serve(json!({ "a": { "url": format!("{origin}/mcp"), "oauth": oauth } }));
    (server, origin)
}

fn set_quirks(origin: &str, quirks: Value) {
    let reply = fetch("POST", &format!("{origin}/quirks"), &[], quirks.to_string());
    assert_eq!(reply.status, 200);
}

fn expire_token(origin: &str) {
    fetch("POST", &format!("{origin}/expire"), &[], String::new());
}

fn point_at(scratch: &Scratch, origin: &str) {
    scratch.serve(json!({ "a": { "url": format!("{origin}/mcp") } }));
}

/// Follows a sign-in link as a browser would.
pub fn browse(link: &str) {
    let redirect = fetch("GET", link, &[], String::new());
    assert_eq!(redirect.status, 303, "{}", redirect.text);
    let callback = redirect.headers["location"].to_str().unwrap();
    let page = fetch("GET", callback, &[], String::new()).text;
    assert!(
        page.contains("Signed in") || page.contains("failed"),
        "{page}"
    );
}

/// Runs `login a` with `command`, and has `browser` follow the link if one is printed.
pub fn run_login(mut command: Command, browser: impl Fn(&str)) -> Ran {
    command.args(["login", "a", "--no-open"]);
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut login = Owned(command.spawn().unwrap());
    let mut out = String::new();
    for line in BufReader::new(login.0.stdout.take().unwrap()).lines() {
        let line = line.unwrap();
        if line.starts_with("http") {
            browser(&line);
        }
        out += &line;
    }
    let mut err = String::new();
    let mut stderr = login.0.stderr.take().unwrap();
    stderr.read_to_string(&mut err).unwrap();
    let code = login.0.wait().unwrap().code().unwrap();
    Ran { code, out, err }
}

fn log_in(scratch: &Scratch) -> Ran {
    run_login(scratch.command(&[]), browse)
}

/// Asserts that `login a` fails, and says all of `parts`.
#[track_caller]
fn assert_login_fails(scratch: &Scratch, parts: &[&str]) {
    let login = log_in(scratch);
    assert_eq!(login.code, 1, "{login:?}");
    assert_has(&login.err, parts);
}

/// Opens a window, signs in to `a`, and asserts that the window can use it.
fn signed_in_window(scratch: &Scratch) -> Window {
    let mut window = scratch.window();
    window.until("a | http | needs-auth");
    log_in(scratch).ok();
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
        expire_token(&origin);
        if round == 2 {
            window.is_told_of_loss("a");
        }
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
    window.is_told_of_loss("a");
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

#[test]
fn a_sign_in_that_the_first_release_stored_is_refreshed() {
    let scratch = Scratch::new();
    let (_server, origin) = protected_server(&scratch);
    let sign_in = json!({
        "client_id": "registered",
        "client_secret": null,
        "redirect_uri": "http://127.0.0.1:49152/callback",
        "challenge": null,
        "credentials": {
            "client_id": "registered",
            "token_response": {
                "access_token": "expired-token",
                "token_type": "bearer",
                "expires_in": 3600,
                "refresh_token": "refresh-token-0",
            },
            "granted_scopes": [],
            "token_received_at": 1_790_000_000,
            "issuer": origin,
        },
    });
    let key = hex::encode(&Sha256::digest(format!("{origin}/mcp"))[..16]);
    scratch.write(
        ".mcp-router/oauth.json",
        json!({ key: sign_in.to_string() }),
    );
    assert_eq!(scratch.window().whoami("a")["label"], "a");
}

#[test]
fn signing_in_and_refreshing_use_the_proxy_of_the_window() {
    // The name never resolves, so only the fixture, which stands in as the proxy, can answer.
    let unreachable = "http://mcp.invalid";
    let scratch = Scratch::new();
    let (_server, origin) = quirky_server(&scratch, json!({ "origin": unreachable }), json!({}));
    let proxy = origin.replace("127.0.0.1", "localhost");
    let command_with_proxy = || {
        let mut command = scratch.command(&[]);
        command.env("HTTP_PROXY", &proxy);
        command
    };
    // The header keeps a window without the variable from starting the server at all.
    let entry =
        json!({ "url": format!("{unreachable}/mcp"), "headers": { "X-Via": "${HTTP_PROXY}" } });
    scratch.serve(json!({ "a": entry }));
    // The daemon starts without the variable.
    let _first_window = scratch.window();

    run_login(command_with_proxy(), |link| {
        browse(&link.replace(unreachable, &origin))
    })
    .ok();
    expire_token(&origin);
    let mut window = Window::open(command_with_proxy(), STATEFUL, json!({}));
    assert_eq!(window.whoami("a")["label"], "a");
    assert_eq!(scratch.journal("a", "refresh_token").len(), 1);
}

#[test]
fn a_missing_scope_fails_only_that_call() {
    let scratch = Scratch::new();
    let (_server, origin) = protected_server(&scratch);
    let mut window = signed_in_window(&scratch);
    set_quirks(&origin, json!({ "missingScope": "admin" }));
    assert_has(
        &window.refusal("a::whoami", json!({})),
        &["`admin`", "mcp-router login a"],
    );
    set_quirks(&origin, json!({}));
    assert_eq!(window.whoami("a")["label"], "a");
}

#[test]
fn with_workspaces_the_account_follows_the_folder() {
    let scratch = Scratch::new();
    let (_server, origin) = protected_server(&scratch);
    let entry =
        |folder| json!({ "url": format!("{origin}/mcp"), "workspaces": [scratch.folder(folder)] });
    scratch.serve(json!({ "a": entry("project"), "b": entry("private") }));
    signed_in_window(&scratch);
    let mut private = scratch.window_in("private", &[]);
    assert_has(
        &private.refusal("b::whoami", json!({})),
        &["mcp-router login b"],
    );
    assert_has(&private.refusal("a::whoami", json!({})), &["Unknown"]);
}

#[test]
fn two_entries_with_one_url_sign_in_apart() {
    let scratch = Scratch::new();
    let (_server, origin) = protected_server(&scratch);
    let entry = json!({ "url": format!("{origin}/mcp") });
    scratch.serve(json!({ "a": entry, "b": entry }));
    let mut window = signed_in_window(&scratch);
    scratch.run(&["restart", "b"]);
    assert_has(
        &window.refusal("b::whoami", json!({})),
        &["mcp-router login b"],
    );
    assert_has(&scratch.run(&["logout", "b"]).ok(), &["no sign-in"]);
    assert_eq!(window.whoami("a")["label"], "a");
}
