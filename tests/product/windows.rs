//! What belongs to one window of an editor: its workspace, its variables and its servers.

use std::os::unix::fs::symlink;

use crate::support::*;

fn window_in(scratch: &Scratch, folder: &str, variables: &[(&str, &str)]) -> Window {
    let mut command = scratch.command(&[]);
    command
        .current_dir(scratch.folder(folder))
        .envs(variables.iter().copied());
    Window::open(command, "2025-11-25", json!({}))
}

fn roots(scratch: &Scratch, folder: &str) -> Value {
    json!({ "roots": [{ "uri": url::Url::from_file_path(scratch.folder(folder)).unwrap().as_str() }] })
}

#[test]
fn scope_decides_who_shares_an_instance_and_where_it_runs() {
    let scratch = Scratch::new();
    let entry = |scope| {
        (
            String::from(scope),
            with(scratch.fixture(scope, json!({})), json!({ "scope": scope })),
        )
    };
    scratch.serve(
        ["shared", "workspace", "session"]
            .into_iter()
            .map(entry)
            .collect(),
    );
    let mut windows = ["one", "one", "项目 two"].map(|folder| window_in(&scratch, folder, &[]));
    for (scope, shares) in [
        ("shared", [true, true]),
        ("workspace", [true, false]),
        ("session", [false, false]),
    ] {
        let [first, beside, elsewhere] = windows
            .each_mut()
            .map(|window| window.whoami(scope)["pid"].clone());
        assert_eq!([first == beside, first == elsewhere], shares, "{scope}");
    }
    assert_eq!(
        windows[2].whoami("workspace")["cwd"],
        json!(scratch.path("项目 two"))
    );
    let ask = json!({ "steps": [{ "ask": { "it": { "method": "roots/list" } } }] });
    assert_eq!(
        parsed(&windows[0].ok("workspace::act", ask.clone()))["it"]["roots"][0]["uri"],
        roots(&scratch, "one")["roots"][0]["uri"]
    );
    assert_eq!(
        parsed(&windows[0].ok("shared::act", ask))["it"]["roots"],
        json!([])
    );

    let own = windows[0].whoami("session")["pid"].clone();
    drop(windows);
    eventually("a session's server ends with it", || !is_alive(&own));
    assert_has(
        &window_in(&scratch, "", &[]).refusal("workspace::whoami", json!({})),
        &["`workspace`", "needs a workspace"],
    );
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
            assert_eq!(window.whoami("a")["cwd"], json!(scratch.path("moved")));
        }
    }
}

#[test]
fn a_window_sees_and_runs_only_what_is_offered_to_it() {
    let scratch = Scratch::new();
    let confined = with(
        scratch.fixture("work", json!({})),
        json!({ "workspaces": ["~/work/*"] }),
    );
    scratch.serve(json!({ "work": confined, "a": scratch.fixture("a", json!({})) }));
    assert_eq!(
        window_in(&scratch, "work/app/src", &[])
            .settled()
            .search("repeat"),
        ["work::echo", "a::echo"]
    );
    let mut outside = scratch.window();
    assert_eq!(outside.search("repeat"), ["a::echo"]);
    assert_has(
        &outside.refusal("work::whoami", json!({})),
        &["Unknown tool"],
    );
    let mut limited = Window::open(
        scratch.command(&["connect", "--servers", "work"]),
        "2025-11-25",
        json!({}),
    );
    assert!(limited.search("repeat").is_empty() && !limited.servers().contains("a |"));
    assert_has(
        &limited.refusal(
            "router::run_script",
            json!({ "code": "throw (await call('a::whoami')).text" }),
        ),
        &["Unknown tool"],
    );
}

#[test]
fn a_child_gets_the_baseline_and_its_own_variables_from_the_calling_window() {
    let scratch = Scratch::with_server(
        json!({}),
        json!({ "env": { "TOKEN": "${MINE}", "B": "${ABSENT:-fallback}" }, "envFile": "a.env", "inheritEnv": ["PASSED"] }),
    );
    scratch.write(
        ".mcp-router/a.env",
        "\u{feff}X=x\r\nFROM_FILE=\"${X} y\"\r\nWHOSE=${MINE}$1",
    );
    let open = |token, lang| {
        window_in(
            &scratch,
            "project",
            &[
                ("MINE", token),
                ("PASSED", "p"),
                ("PRIVATE", "no"),
                ("LANG", lang),
            ],
        )
        .whoami("a")
    };
    let [first, same, other] = [open("one", "C"), open("one", "zh_CN"), open("two", "C")];
    assert_eq!(
        [&first["env"]["WHOSE"], &other["env"]["WHOSE"]],
        ["one$1", "two$1"]
    );
    assert!(first["pid"] == same["pid"] && first["pid"] != other["pid"]);
    let names = [
        "TOKEN",
        "B",
        "FROM_FILE",
        "PASSED",
        "LANG",
        "PRIVATE",
        "MINE",
    ];
    assert_eq!(
        Value::from_iter(names.map(|name| other["env"][name].clone())),
        json!(["two", "fallback", "x y", "p", "C", null, null])
    );
    assert_has(
        &scratch.window().refusal("a::whoami", json!({})),
        &["MINE is not set"],
    );
}

#[test]
fn what_only_the_login_shell_has_is_found() {
    let scratch = Scratch::new();
    symlink(fixture_program(), scratch.folder("bin").join("only-here")).unwrap();
    scratch.write(
        ".profile",
        "echo Welcome\nexport PATH=$HOME/bin:$PATH FROM_PROFILE=yes\n",
    );
    scratch.serve(json!({ "a": { "command": "only-here", "env": { "IT": "${FROM_PROFILE}" } } }));
    let env =
        window_in(&scratch, "project", &[("PATH", "/usr/bin:/bin")]).whoami("a")["env"].clone();
    assert_eq!(env["IT"], "yes");
    assert_has(
        env["PATH"].as_str().unwrap(),
        &["/usr/bin:/bin:", scratch.path("bin").to_str().unwrap()],
    );
}

#[test]
#[cfg(unix)]
fn a_default_is_not_used_while_the_login_shell_may_yet_have_the_value() {
    let scratch =
        Scratch::with_server(json!({}), json!({ "env": { "IT": "${FROM_PROFILE:-no}" } }));
    scratch.write(".profile", "sleep 2; export FROM_PROFILE=yes\n");
    assert_eq!(scratch.window().whoami("a")["env"]["IT"], "yes");
}

#[test]
#[cfg(unix)]
fn leaving_does_not_cut_off_a_profile_that_holds_a_lock() {
    let scratch = Scratch::new();
    scratch.configure(json!({}));
    scratch.write(
        ".profile",
        "echo held >> ~/lock; sleep 1 && echo freed >> ~/lock\n",
    );
    for command in ["stats", "stop", "doctor"] {
        scratch.run(&[command]).ok();
    }
    assert_eq!(scratch.read("lock"), "held\nfreed\n".repeat(2));
}

#[test]
fn commands_that_run_at_once_keep_their_own_variables_and_share_a_session() {
    let scratch = Scratch::new();
    let entry = |label, more| with(scratch.fixture(label, json!({})), more);
    let (a, kept) = (
        entry("a", json!({ "env": { "WHO": "${WHO}" } })),
        entry("kept", json!({ "scope": "session" })),
    );
    scratch.serve(json!({ "a": a, "kept": kept }));
    let code = "await call('kept::act', {steps: [{sleep: 50}]}); return (await call('a::whoami', {})).text";
    let run_as = |who: &str| {
        let mut command = scratch.command(&[
            "call",
            "router::run_script",
            &json!({ "code": code }).to_string(),
        ]);
        (0..5).for_each(|_| {
            assert_eq!(
                parsed(&Ran::of(command.env("WHO", who), "").ok())["env"]["WHO"],
                who
            )
        });
    };
    std::thread::scope(|scope| {
        ["ann", "bo", "cy"]
            .into_iter()
            .for_each(|who| drop(scope.spawn(move || run_as(who))))
    });
    assert_eq!(scratch.journal("kept", "start").len(), 1);
}

#[test]
fn an_eager_server_ends_with_the_last_window_of_its_workspace() {
    let scratch =
        Scratch::with_server(json!({}), json!({ "start": "eager", "scope": "workspace" }));
    let [mut first, mut second] = ["one", "one"].map(|folder| window_in(&scratch, folder, &[]));
    let pid = first.whoami("a")["pid"].clone();
    second.whoami("a");
    drop(first);
    assert_eq!(second.whoami("a")["pid"], pid);
    drop(second);
    eventually("it ends", || !is_alive(&pid));
}

#[test]
fn a_limited_window_is_not_told_what_others_searched_for() {
    let scratch = Scratch::new();
    scratch
        .serve(json!({ "open": scratch.fixture("open", json!({})), "private": scratch.fixture("private", json!({})) }));
    let mut other = window_in(&scratch, "other", &[]).settled();
    other.search("payroll report");
    let mut limited = Window::open(
        scratch.command(&["connect", "--servers", "open"]),
        "2025-11-25",
        json!({}),
    );
    limited.search("repeat a message");
    let stats = text_of(&limited.call("tool_stats", json!({})));
    assert!(
        stats.contains("repeat a message") && !stats.contains("payroll"),
        "{stats}"
    );
}

#[test]
fn a_restart_reads_the_env_file_again_for_an_open_window() {
    let scratch = Scratch::with_server(json!({}), json!({ "envFile": "a.env" }));
    scratch.write(".mcp-router/a.env", "K=one");
    let mut window = scratch.window();
    assert_eq!(window.whoami("a")["env"]["K"], "one");
    scratch.write(".mcp-router/a.env", "K=two");
    scratch.run(&["restart", "a"]).ok();
    assert_eq!(window.whoami("a")["env"]["K"], "two");
}
