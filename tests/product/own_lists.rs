//! Windows whose tokens give them different tools each see their own.

use crate::support::*;

fn scratch_with_tools_by_token() -> Scratch {
    let scratch = Scratch::new();
    let entry = scratch.fixture("a", json!({ "quirk": "listsByToken" }));
    scratch.serve(json!({ "a": with(entry, json!({ "env": { "TOKEN": "${T}" } })) }));
    scratch
}

fn window_with(scratch: &Scratch, token: &str, arguments: &[&str]) -> Window {
    let mut command = scratch.command(arguments);
    command.env("T", token);
    Window::open(command, STATEFUL, json!({}))
}

#[test]
fn each_window_finds_and_runs_only_its_own_tools() {
    let scratch = scratch_with_tools_by_token();
    let mut admin = window_with(&scratch, "admin", &[]);
    admin.ok("a::only_admin", json!({}));
    let mut guest = window_with(&scratch, "guest", &[]);
    assert_eq!(guest.search("privilege"), ["a::only_guest"]);
    assert_eq!(admin.search("privilege"), ["a::only_admin"]);
    admin.ok("a::only_admin", json!({}));
    assert_has(
        &guest.refusal("a::only_admin", json!({})),
        &["Unknown tool"],
    );
}

#[test]
fn a_window_can_run_its_own_tool_without_searching_first() {
    let scratch = scratch_with_tools_by_token();
    window_with(&scratch, "admin", &[]).ok("a::only_admin", json!({}));
    window_with(&scratch, "guest", &[]).ok("a::only_guest", json!({}));
}

#[test]
fn a_direct_window_is_not_listed_anothers_tools() {
    let scratch = scratch_with_tools_by_token();
    let mut admin = window_with(&scratch, "admin", &[]);
    admin.ok("a::only_admin", json!({}));
    let mut guest = window_with(&scratch, "guest", &["connect", "--direct", "a"]);
    assert_eq!(guest.tool_names().last().unwrap(), "only_guest");
}

#[test]
fn a_window_with_the_same_token_starts_nothing() {
    let scratch = scratch_with_tools_by_token();
    let mut admin = window_with(&scratch, "admin", &[]);
    admin.ok("a::only_admin", json!({}));
    let mut guest = window_with(&scratch, "guest", &[]);
    guest.ok("a::only_guest", json!({}));
    let mut second_admin = window_with(&scratch, "admin", &[]);
    assert_eq!(second_admin.search("privilege"), ["a::only_admin"]);
    assert_eq!(scratch.journal("a", "start").len(), 2);
}
