//! The address to which the browser comes back.

use std::net::TcpListener;

use super::*;

fn free_port() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.local_addr().unwrap().port()
}

/// Signs in, and gives the redirect URI that went with the code.
fn redirect_uri_used(quirks: Value, oauth: Value) -> String {
    let scratch = Scratch::new();
    let _server = quirky_server(&scratch, quirks, oauth);
    log_in(&scratch).ok();
    let request = &scratch.journal("a", "authorization_code")[0];
    request["form"]["redirect_uri"].as_str().unwrap().to_owned()
}

#[test]
fn a_redirect_uri_is_used_exactly_as_written() {
    for ending in ["", "/back/:here?to=1"] {
        let uri = format!("http://localhost:{}{ending}", free_port());
        let oauth = json!({ "clientId": "c", "redirectUri": uri });
        assert_eq!(redirect_uri_used(json!({ "redirectUri": uri }), oauth), uri);
    }
}

#[test]
fn port_0_in_a_redirect_uri_is_any_free_port() {
    let uri = redirect_uri_used(
        json!({}),
        json!({ "redirectUri": "http://localhost:0/back" }),
    );
    assert_has(&uri, &["http://localhost:", "/back"]);
    assert_lacks(&uri, &[":0/"]);
}

#[test]
fn a_callback_port_is_on_127_0_0_1() {
    let port = free_port();
    let uri = redirect_uri_used(json!({}), json!({ "clientId": "c", "callbackPort": port }));
    assert_eq!(uri, format!("http://127.0.0.1:{port}/callback"));
}

#[test]
fn a_callback_port_is_on_localhost_if_the_issuer_takes_only_that() {
    let port = free_port();
    let uri = format!("http://localhost:{port}/callback");
    let oauth = json!({ "clientId": "c", "callbackPort": port });
    assert_eq!(redirect_uri_used(json!({ "redirectUri": uri }), oauth), uri);
}

#[test]
fn a_redirect_uri_that_is_not_plain_loopback_is_refused() {
    for uri in [
        "http://app.invalid/back",
        "https://localhost:1/back",
        "editor://back",
    ] {
        let scratch = Scratch::new();
        let _server = quirky_server(&scratch, json!({}), json!({ "redirectUri": uri }));
        assert_login_fails(&scratch, &["must be a loopback address", uri]);
        let check = scratch.run(&["check"]);
        assert_has(&(check.out + &check.err), &["must be a loopback address"]);
    }
}

#[test]
fn a_port_that_is_in_use_is_named() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap();
    let scratch = Scratch::new();
    let _server = quirky_server(
        &scratch,
        json!({}),
        json!({ "callbackPort": address.port() }),
    );
    assert_login_fails(&scratch, &[&format!("cannot listen on {address}")]);
}

#[cfg(unix)]
#[test]
fn a_moved_server_signs_in_with_the_redirect_uri_of_its_client() {
    let uri = format!("http://localhost:{}/back/here", free_port());
    let scratch = Scratch::new();
    let (_server, origin) = scratch.remote("a", json!({ "oauth": true }));
    set_quirks(&origin, json!({ "redirectUri": uri }));
    let oauth = json!({ "clientId": "c", "redirectUri": uri });
    let entry = json!({ "httpUrl": format!("{origin}/mcp"), "oauth": oauth });
    let settings = json!({ "mcpServers": { "a": entry } });
    scratch.write(".gemini/settings.json", settings);
    scratch.serve(json!({}));
    scratch.run(&["init", "--yes"]).ok();
    assert_lacks(&scratch.read(".gemini/settings.json"), &["redirectUri"]);
    log_in(&scratch).ok();
}
