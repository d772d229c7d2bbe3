//! Servers that the daemon signs in to by itself.

use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_FIXED, ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair,
    UnparsedPublicKey,
};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};

use super::*;

/// The `oauth` settings of the client that the fixture knows, with the keys of `more`.
fn robot(more: Value) -> Value {
    with(
        json!({ "grantType": "client_credentials", "clientId": "robot" }),
        more,
    )
}

fn robot_with_secret() -> Value {
    robot(json!({ "clientSecret": "robot/secret" }))
}

/// Asserts that a window can use `a`, and gives the form of the first token request.
fn first_token_request(scratch: &Scratch) -> Value {
    assert_eq!(scratch.window().whoami("a")["label"], "a");
    scratch.journal("a", "client_credentials")[0]["form"].clone()
}

#[test]
fn a_secret_gets_a_token_without_a_login() {
    let scratch = Scratch::new();
    let oauth = with(robot_with_secret(), json!({ "scopes": ["read", "write"] }));
    let (_server, origin) = quirky_server(&scratch, json!({}), oauth);
    let expected = json!({
        "grant_type": "client_credentials",
        "scope": "read write",
        "resource": format!("{origin}/mcp"),
    });
    assert_eq!(first_token_request(&scratch), expected);
    assert_lacks(&scratch.run(&["logs"]).ok(), &["token-", "robot/secret"]);
}

#[test]
fn the_secret_is_posted_to_an_issuer_that_takes_it_only_so() {
    let scratch = Scratch::new();
    let metadata = json!({ "token_endpoint_auth_methods_supported": ["client_secret_post"] });
    let _server = quirky_server(
        &scratch,
        json!({ "metadata": metadata }),
        robot_with_secret(),
    );
    assert_eq!(
        first_token_request(&scratch)["client_secret"],
        "robot/secret"
    );
}

#[test]
fn the_issuer_needs_no_sign_in_page() {
    let scratch = Scratch::new();
    let metadata = json!({
        "authorization_endpoint": null,
        "response_types_supported": [],
        "code_challenge_methods_supported": [],
    });
    let _server = quirky_server(
        &scratch,
        json!({ "metadata": metadata }),
        robot_with_secret(),
    );
    first_token_request(&scratch);
}

#[test]
fn the_resource_is_the_servers_own_name_for_itself() {
    let scratch = Scratch::new();
    let (_server, origin) = protected_server(&scratch);
    let url = format!("{origin}/mcp?v=2");
    scratch.serve(json!({ "a": { "url": url, "oauth": robot_with_secret() } }));
    assert_eq!(
        first_token_request(&scratch)["resource"],
        format!("{origin}/mcp")
    );
}

#[test]
fn an_expired_token_is_replaced_once_for_many_calls() {
    let scratch = Scratch::new();
    let (_server, origin) = quirky_server(&scratch, json!({}), robot_with_secret());
    let mut window = scratch.window().settled();
    window.whoami("a");
    let requests_before = scratch.journal("a", "client_credentials").len();
    expire_token(&origin);
    let calls: Vec<_> = (0..10)
        .map(|_| window.start_tool("a::echo", json!({ "message": "in" })))
        .collect();
    for id in calls {
        assert_eq!(text_of(&window.wait(id)["result"]), "in");
    }
    assert_eq!(
        scratch.journal("a", "client_credentials").len(),
        requests_before + 1
    );
}

#[test]
fn a_private_key_signs_an_assertion_for_the_issuer() {
    let scratch = Scratch::new();
    let key = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap();
    let body = STANDARD.encode(key.to_pkcs8v1().unwrap());
    let pem = format!("-----BEGIN PRIVATE KEY-----\n{body}\n-----END PRIVATE KEY-----\n");
    scratch.write(".mcp-router/robot.pem", pem);
    let oauth = robot(json!({ "privateKey": "${file:robot.pem}" }));
    let (_server, origin) = quirky_server(&scratch, json!({}), oauth);

    let form = first_token_request(&scratch);
    let assertion = form["client_assertion"].as_str().unwrap();
    let (message, signature) = assertion.rsplit_once('.').unwrap();
    let signature = URL_SAFE_NO_PAD.decode(signature).unwrap();
    let public_key = UnparsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, key.public_key());
    public_key.verify(message.as_bytes(), &signature).unwrap();
    let (_header, claims) = message.split_once('.').unwrap();
    let claims: Value = serde_json::from_slice(&URL_SAFE_NO_PAD.decode(claims).unwrap()).unwrap();
    assert_eq!(claims["sub"], "robot");
    assert_eq!(claims["aud"], origin);
}

#[test]
fn a_wrong_secret_shows_the_issuers_reason() {
    let scratch = Scratch::new();
    let _server = quirky_server(
        &scratch,
        json!({}),
        robot(json!({ "clientSecret": "wrong" })),
    );
    assert_login_fails(&scratch, &["client credentials", "ask an admin"]);
    let report = scratch.window().until("ask an admin");
    assert_lacks(&report, &["needs-auth"]);
}

#[test]
fn a_refused_token_does_not_ask_for_a_login() {
    let scratch = Scratch::new();
    let (_server, origin) = quirky_server(&scratch, json!({}), robot_with_secret());
    let mut window = scratch.window();
    window.whoami("a");
    set_quirks(&origin, json!({ "refusesTokens": true }));
    let refusal = window.refusal("a::whoami", json!({}));
    assert_has(&refusal, &["refuses the token"]);
    assert_lacks(&refusal, &["mcp-router login"]);
}

#[test]
fn login_only_tries_the_credentials() {
    let scratch = Scratch::new();
    let _server = quirky_server(&scratch, json!({}), robot_with_secret());
    assert_has(&log_in(&scratch).ok(), &["needs no login"]);
}

#[test]
fn an_entry_without_a_secret_or_a_key_says_so() {
    let scratch = Scratch::new();
    let _server = quirky_server(&scratch, json!({}), robot(json!({})));
    assert_login_fails(&scratch, &["either `clientSecret` or `privateKey`"]);
}

#[test]
fn a_secret_goes_only_to_the_issuer_that_first_took_it() {
    let scratch = Scratch::new();
    let (_server, origin) = quirky_server(&scratch, json!({}), robot_with_secret());
    log_in(&scratch).ok();
    let requests = scratch.journal("a", "client_credentials").len();
    set_quirks(
        &origin,
        json!({ "listedPath": "/other", "ownPath": "/other" }),
    );
    assert_login_fails(&scratch, &["now names the issuer", "/other"]);
    assert_eq!(scratch.journal("a", "client_credentials").len(), requests);
    scratch.run(&["logout", "a"]).ok();
    log_in(&scratch).ok();
}
