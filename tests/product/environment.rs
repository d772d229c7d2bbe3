//! A server's environment variables: from its entry, an env file, the window and the login shell.

use std::os::unix::fs::symlink;

use crate::support::*;

/// A home whose server `a` takes variables from every source, and needs the window's `MINE`.
fn server_with_variables() -> Scratch {
    let entry = json!({
        "env": { "TOKEN": "${MINE}", "B": "${ABSENT:-fallback}" },
        "envFile": "a.env",
    "scope": "shared",
        "inheritEnv": ["PASSED"],
    });
    let scratch = Scratch::with_server(json!({}), entry);
    scratch.write(
        ".mcp-router/a.env",
        "\u{feff}X=x\r\nFROM_FILE=\"${X} y\"\r\nWHOSE=${MINE}$1",
    );
    scratch
}

/// Calls `a::whoami` from a new window that has these values for `MINE` and `LANG`.
fn whoami_with(scratch: &Scratch, mine: &str, lang: &str) -> Value {
    let variables = [
        ("MINE", mine),
        ("PASSED", "p"),
        ("PRIVATE", "no"),
        ("LANG", lang),
    ];
    scratch.window_in("project", &variables).whoami("a")
}

#[test]
fn a_server_gets_only_the_baseline_and_the_variables_that_it_names() {
    let scratch = server_with_variables();
    let env = &whoami_with(&scratch, "two", "C")["env"];
    assert_eq!(env["TOKEN"], "two");
    assert_eq!(env["B"], "fallback");
    assert_eq!(env["FROM_FILE"], "x y");
    assert_eq!(env["PASSED"], "p");
    assert_eq!(env["LANG"], "C");
    assert_eq!(env["PRIVATE"], Value::Null);
    assert_eq!(env["MINE"], Value::Null);
}

#[test]
fn windows_share_an_instance_only_if_the_variables_that_it_names_are_equal() {
    let scratch = server_with_variables();
    let first = whoami_with(&scratch, "one", "C");
    let same = whoami_with(&scratch, "one", "zh_CN");
    let other = whoami_with(&scratch, "two", "C");
    assert_eq!(first["pid"], same["pid"]);
    assert_ne!(first["pid"], other["pid"]);
    assert_eq!(first["env"]["WHOSE"], "one$1");
    assert_eq!(other["env"]["WHOSE"], "two$1");
    assert_eq!(other["env"]["TOKEN"], "two");
}

#[test]
fn a_window_that_lacks_a_variable_does_not_get_another_windows() {
    let scratch = server_with_variables();
    whoami_with(&scratch, "one", "C");
    assert_has(
        &scratch.window().refusal("a::whoami", json!({})),
        &["MINE is not set"],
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
    window.is_told_of_loss("a");
    assert_eq!(window.whoami("a")["env"]["K"], "two");
}

#[test]
fn commands_that_share_a_session_keep_their_own_variables() {
    let scratch = Scratch::new();
    scratch.serve(json!({
        "a": with(scratch.fixture("a", json!({})), json!({ "env": { "WHO": "${WHO}" } })),
        "kept": with(scratch.fixture("kept", json!({})), json!({ "scope": "session" })),
    }));
    let code = "await call('kept::act', {steps: [{sleep: 50}]});
        return (await call('a::whoami', {})).text";
    let script = json!({ "code": code }).to_string();
    std::thread::scope(|scope| {
        for who in ["ann", "bo", "cy"] {
            let mut command = scratch.command(&["call", "router::run_script", &script]);
            command.env("WHO", who);
            scope.spawn(move || {
                for _ in 0..5 {
                    let process = parsed(&Ran::of(&mut command, "").ok());
                    assert_eq!(process["env"]["WHO"], who);
                }
            });
        }
    });
    assert_eq!(
        scratch.journal("kept", "start").len(),
        1,
        "the commands share one session"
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
    let mut window = scratch.window_in("project", &[("PATH", "/usr/bin:/bin")]);
    let env = &window.whoami("a")["env"];
    assert_eq!(env["IT"], "yes");
    assert_has(
        env["PATH"].as_str().unwrap(),
        &["/usr/bin:/bin:", scratch.path("bin").to_str().unwrap()],
    );
}

#[test]
#[ignore = "needs tcsh"]
fn tcsh_is_read_as_a_login_shell() {
    let scratch = Scratch::with_server(json!({}), json!({ "env": { "IT": "${FROM_LOGIN}" } }));
    scratch.write(".login", "setenv FROM_LOGIN yes\n");
    let mut window = scratch.window_in("project", &[("SHELL", "/usr/bin/tcsh")]);
    assert_eq!(window.whoami("a")["env"]["IT"], "yes");
}

#[test]
fn a_default_is_not_used_while_the_login_shell_may_yet_have_the_value() {
    let scratch =
        Scratch::with_server(json!({}), json!({ "env": { "IT": "${FROM_PROFILE:-no}" } }));
    scratch.write(".profile", "sleep 2; export FROM_PROFILE=yes\n");
    assert_eq!(scratch.window().whoami("a")["env"]["IT"], "yes");
}

#[test]
fn exiting_does_not_kill_a_profile_that_holds_a_lock() {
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
