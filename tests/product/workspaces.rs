//! Which servers, and which instances of them, each window of an editor gets.

use crate::support::*;

/// A result of `roots/list` that has one folder.
fn roots(scratch: &Scratch, folder: &str) -> Value {
    let uri = url::Url::from_file_path(scratch.folder(folder)).unwrap();
    json!({ "roots": [{ "uri": uri.as_str() }] })
}

/// A home with one server for each scope, named after it.
fn server_of_each_scope() -> Scratch {
    let scratch = Scratch::new();
    let mut servers = json!({});
    for scope in ["shared", "workspace", "session"] {
        servers[scope] = with(scratch.fixture(scope, json!({})), json!({ "scope": scope }));
    }
    scratch.serve(servers);
    scratch
}

#[test]
fn scope_decides_which_windows_share_an_instance() {
    let scratch = server_of_each_scope();
    let mut first = scratch.window_in("one", &[]);
    let mut beside = scratch.window_in("one", &[]);
    let mut elsewhere = scratch.window_in("项目 two", &[]);
    for (scope, is_shared_within_workspace, is_shared_across_workspaces) in [
        ("shared", true, true),
        ("workspace", true, false),
        ("session", false, false),
    ] {
        let pid = first.whoami(scope)["pid"].clone();
        let pid_beside = beside.whoami(scope)["pid"].clone();
        let pid_elsewhere = elsewhere.whoami(scope)["pid"].clone();
        assert_eq!(pid_beside == pid, is_shared_within_workspace, "{scope}");
        assert_eq!(pid_elsewhere == pid, is_shared_across_workspaces, "{scope}");
    }
}

#[test]
fn a_workspace_server_runs_in_its_workspace() {
    let scratch = server_of_each_scope();
    let _first = scratch.window_in("one", &[]).settled();
    let mut second = scratch.window_in("项目 two", &[]);
    assert_eq!(
        second.whoami("workspace")["cwd"],
        json!(scratch.path("项目 two"))
    );
}

#[test]
fn a_workspace_server_is_told_its_root_but_a_shared_one_is_not() {
    let scratch = server_of_each_scope();
    let mut window = scratch.window_in("one", &[]);
    let ask = json!({ "steps": [{ "ask": { "it": { "method": "roots/list" } } }] });
    let answers = parsed(&window.ok("workspace::act", ask.clone()));
    assert_eq!(
        answers["it"]["roots"][0]["uri"],
        roots(&scratch, "one")["roots"][0]["uri"]
    );
    let answers = parsed(&window.ok("shared::act", ask));
    assert_eq!(answers["it"]["roots"], json!([]));
}

#[test]
fn a_session_server_ends_with_its_window() {
    let scratch = server_of_each_scope();
    let mut window = scratch.window_in("one", &[]);
    let pid = window.whoami("session")["pid"].clone();
    drop(window);
    eventually("the server has ended", || !is_alive(&pid));
}

#[test]
fn the_home_directory_is_not_a_workspace() {
    let scratch = server_of_each_scope();
    let mut window = scratch.window_in("", &[]);
    assert_has(
        &window.refusal("workspace::whoami", json!({})),
        &["`workspace`", "needs a workspace"],
    );
}

#[test]
fn an_eager_server_ends_with_the_last_window_of_its_workspace() {
    let entry = json!({ "start": "eager", "scope": "workspace" });
    let scratch = Scratch::with_server(json!({ "timeouts": { "idleMs": 100 } }), entry);
    let mut first = scratch.window_in("one", &[]);
    let mut second = scratch.window_in("one", &[]);
    let pid = first.whoami("a")["pid"].clone();
    second.whoami("a");
    drop(first);
    assert_eq!(second.whoami("a")["pid"], pid);
    drop(second);
    eventually("the server has ended", || !is_alive(&pid));
}

#[test]
fn the_first_root_is_the_workspace_in_either_era() {
    let scratch = Scratch::with_server(
        json!({}),
        json!({ "env": { "HERE": "${workspaceFolder}" } }),
    );
    for revision in ["2025-06-18", STATELESS] {
        let mut window = Window::open(
            scratch.command(&[]),
            revision,
            json!({ "roots": { "listChanged": true } }),
        );
        window.answers["roots/list"] = roots(&scratch, "rooted");
        assert_eq!(
            window.whoami("a")["env"]["HERE"],
            json!(scratch.path("rooted"))
        );
        if revision != STATELESS {
            window.answers["roots/list"] = roots(&scratch, "moved");
            window.send(json!({ "method": "notifications/roots/list_changed" }));
            // The process has the window's state, so only its successor moves.
            assert_eq!(window.whoami("a")["cwd"], json!(scratch.path("rooted")));
            scratch.run(&["restart", "a"]).ok();
            window.is_told_of_loss("a");
            assert_eq!(window.whoami("a")["cwd"], json!(scratch.path("moved")));
        }
    }
}

/// A home with the plain server `a`, and `work`, which is only for workspaces under `~/work`.
fn server_for_work_only() -> Scratch {
    let scratch = Scratch::new();
    let work = with(
        scratch.fixture("work", json!({})),
        json!({ "workspaces": ["~/work/*"] }),
    );
    scratch.serve(json!({ "work": work, "a": scratch.fixture("a", json!({})) }));
    scratch
}

#[test]
fn a_server_is_offered_only_in_the_workspaces_that_it_names() {
    let scratch = server_for_work_only();
    let mut inside = scratch.window_in("work/app/src", &[]).settled();
    assert_eq!(inside.search("repeat"), ["work::echo", "a::echo"]);
    let mut outside = scratch.window();
    assert_eq!(outside.search("repeat"), ["a::echo"]);
    assert_has(
        &outside.refusal("work::whoami", json!({})),
        &["Unknown tool"],
    );
}

#[test]
fn a_limited_window_reaches_no_other_server() {
    let scratch = server_for_work_only();
    // Has both servers listed, so that there are tools to hide.
    let _inside = scratch.window_in("work/app/src", &[]).settled();
    let mut limited = scratch.limited_window("work");
    assert_eq!(limited.search("repeat"), Vec::<String>::new());
    assert_lacks(&limited.servers(), &["a |"]);
    let script = json!({ "code": "throw (await call('a::whoami')).text" });
    assert_has(
        &limited.refusal("router::run_script", script),
        &["Unknown tool"],
    );
}

#[test]
fn a_limited_window_is_not_told_what_others_searched_for() {
    let scratch = Scratch::new();
    scratch.serve(json!({
        "open": scratch.fixture("open", json!({})),
        "private": scratch.fixture("private", json!({})),
    }));
    let mut other = scratch.window_in("other", &[]).settled();
    other.search("payroll report");
    let mut limited = scratch.limited_window("open");
    limited.search("repeat a message");
    let stats = limited.call_text("tool_stats", json!({}));
    assert_has(&stats, &["repeat a message"]);
    assert_lacks(&stats, &["payroll"]);
}
