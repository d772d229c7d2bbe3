//! Issuers that bend the rules.

use super::*;

/// Asserts that a user can sign in to an issuer with `quirks`, and that the token is refreshed.
fn assert_signs_in_and_refreshes(quirks: Value) {
    let scratch = Scratch::new();
    let (_server, origin) = quirky_server(&scratch, quirks, json!({}));
    let mut window = signed_in_window(&scratch);
    expire_token(&origin);
    assert_eq!(window.whoami("a")["label"], "a");
    assert_eq!(scratch.journal("a", "refresh_token").len(), 1);
}

#[test]
fn a_token_reply_may_have_fields_of_the_wrong_type() {
    let tokens = json!({ "expires_in": "3600", "token_type": null, "scope": ["a", "b"] });
    assert_signs_in_and_refreshes(json!({ "tokens": tokens }));
}

#[test]
fn a_token_reply_may_be_a_form() {
    assert_signs_in_and_refreshes(json!({ "answersWithForms": true }));
}

#[test]
fn an_issuers_name_may_differ_by_a_trailing_slash() {
    for (listed, own) in [("", "/"), ("/tenant/", "/tenant"), ("/tenant", "/tenant/")] {
        assert_signs_in_and_refreshes(json!({ "listedPath": listed, "ownPath": own }));
    }
}

#[test]
fn an_issuer_with_another_name_is_refused() {
    let scratch = Scratch::new();
    let quirks = json!({ "listedPath": "/ours", "ownPath": "/theirs" });
    let _server = quirky_server(&scratch, quirks, json!({}));
    assert_login_fails(&scratch, &["/ours", "/theirs"]);
}

#[test]
fn an_issuer_without_s256_is_refused() {
    let scratch = Scratch::new();
    let quirks = json!({ "metadata": { "code_challenge_methods_supported": ["plain"] } });
    let _server = quirky_server(&scratch, quirks, json!({}));
    assert_login_fails(&scratch, &["plain", "needs S256"]);
}

#[test]
fn an_issuer_that_names_no_pkce_methods_draws_a_warning() {
    let scratch = Scratch::new();
    let quirks = json!({ "metadata": { "code_challenge_methods_supported": null } });
    let _server = quirky_server(&scratch, quirks, json!({}));
    let login = log_in(&scratch);
    assert_has(&login.err, &["warning", "no PKCE methods"]);
    assert_has(&login.ok(), &["code_challenge_method=S256"]);
}

#[test]
fn a_denied_sign_in_shows_the_issuers_reason() {
    let scratch = Scratch::new();
    let _server = quirky_server(&scratch, json!({ "denies": true }), json!({}));
    assert_login_fails(&scratch, &["access_denied: not today"]);
}

#[test]
fn an_error_with_the_status_200_shows_the_issuers_reason() {
    let scratch = Scratch::new();
    let quirks = json!({ "answersWithForms": true, "tokenError": "bad_code" });
    let _server = quirky_server(&scratch, quirks, json!({}));
    assert_login_fails(&scratch, &["bad_code: ask an admin"]);
}

#[test]
fn a_refresh_that_is_refused_in_other_words_asks_for_a_sign_in() {
    let scratch = Scratch::new();
    let (_server, origin) = protected_server(&scratch);
    let mut window = signed_in_window(&scratch);
    set_quirks(&origin, json!({ "tokenError": "bad_refresh_token" }));
    expire_token(&origin);
    assert_has(
        &window.refusal("a::whoami", json!({})),
        &["mcp-router login a"],
    );
}

#[test]
fn a_refresh_names_its_scope_if_the_issuer_insists() {
    let scratch = Scratch::new();
    let quirks = json!({ "needsRefreshScope": true, "tokens": { "scope": "read" } });
    let (_server, origin) = quirky_server(&scratch, quirks, json!({}));
    let mut window = signed_in_window(&scratch);
    expire_token(&origin);
    assert_eq!(window.whoami("a")["label"], "a");
}

#[test]
fn a_client_authenticates_as_it_was_registered_to() {
    assert_signs_in_and_refreshes(json!({ "registersForPost": true }));
}

#[test]
fn an_issuers_name_may_have_entras_placeholder() {
    let scratch = Scratch::new();
    let quirks = json!({ "listedPath": "/common", "ownPath": "/{tenantid}" });
    let _server = quirky_server(&scratch, quirks, json!({}));
    signed_in_window(&scratch);
}

#[test]
fn the_user_can_name_the_issuer_to_expect() {
    let scratch = Scratch::new();
    let quirks = json!({ "listedPath": "/ours", "ownPath": "/theirs" });
    let (_server, origin) = quirky_server(&scratch, quirks, json!({}));
    let oauth = json!({ "issuer": format!("{origin}/theirs") });
    scratch.serve(json!({ "a": { "url": format!("{origin}/mcp"), "oauth": oauth } }));
    signed_in_window(&scratch);
    set_quirks(&origin, json!({}));
    assert_login_fails(&scratch, &["`oauth.issuer` is", "/theirs"]);
}

#[test]
fn lasting_access_is_asked_for_beside_the_users_scopes() {
    let scratch = Scratch::new();
    let quirks = json!({ "metadata": { "scopes_supported": ["read", "offline_access"] } });
    let _server = quirky_server(&scratch, quirks, json!({ "scopes": ["read"] }));
    assert_has(
        &log_in(&scratch).ok(),
        &["scope=read+offline_access", "prompt=consent"],
    );
}

#[test]
fn google_is_asked_for_offline_access() {
    let scratch = Scratch::new();
    let page = "https://accounts.google.com/o/oauth2/v2/auth";
    let quirks = json!({ "metadata": { "authorization_endpoint": page } });
    let (_server, origin) = quirky_server(&scratch, quirks, json!({}));
    // The test's browser goes to the fixture in place of Google.
    let login = run_login(scratch.command(&[]), |link| {
        browse(&link.replace(page, &format!("{origin}/authorize")))
    });
    assert_has(
        &login.ok(),
        &[page, "access_type=offline", "prompt=consent"],
    );
}

#[test]
fn a_sign_in_outlasts_missing_metadata() {
    let scratch = Scratch::new();
    let (_server, origin) = protected_server(&scratch);
    let mut window = signed_in_window(&scratch);
    expire_token(&origin);
    set_quirks(&origin, json!({ "hidesMetadata": true }));
    assert_lacks(
        &window.refusal("a::whoami", json!({})),
        &["mcp-router login"],
    );
    set_quirks(&origin, json!({}));
    eventually("the stored token is refreshed", || {
        text_of(&window.execute("a::whoami", json!({}))).contains(r#""label":"a""#)
    });
}
