//! Which differences between two windows give each its own process of a server that the user lets
//! them share, and which do not.

use crate::support::*;

type Variables<'a> = &'a [(&'a str, &'a str)];

/// A home whose server `a` is shared within a project.
fn shared_server(entry: Value) -> Scratch {
    Scratch::with_server(json!({}), with(json!({ "scope": "workspace" }), entry))
}

/// The same for a server that was moved from Claude Code, and so gets all of a window's variables.
fn moved_server(entry: Value) -> Scratch {
    shared_server(with(json!({ "fromClients": ["claude-code"] }), entry))
}

/// Opens a window of Claude Code in `folder`, with more variables.
fn open(scratch: &Scratch, folder: &str, variables: Variables<'_>) -> Window {
    let mut command = scratch.command(&["connect", "--client", "claude-code"]);
    command.current_dir(scratch.folder(folder));
    command.envs(variables.iter().copied());
    Window::open(command, STATEFUL, json!({}))
}

/// Whether two windows of one project that have these variables get the same process.
fn share(scratch: &Scratch, first: Variables<'_>, second: Variables<'_>) -> bool {
    let mut first = open(scratch, "project", first);
    let mut second = open(scratch, "project", second);
    first.whoami("a")["pid"] == second.whoami("a")["pid"]
}

/// Variables that differ between two terminals or two runs of a client, all with this value.
fn of_one_run(value: &str) -> Vec<(&str, &str)> {
    let names = [
        "TERM_SESSION_ID",
        "TMUX_PANE",
        "SHLVL",
        "OLDPWD",
        "XDG_SESSION_ID",
        "VSCODE_IPC_HOOK_CLI",
        "CLAUDE_CODE_SESSION_ID",
        "CLAUDE_CODE_MESSAGING_TOKEN",
        "OPENCODE_PID",
        "npm_config_user_agent",
        "QWEN_CODE_SESSION_ID",
        "QWEN_CODE_LAUNCHER_PID",
    ];
    names.map(|name| (name, value)).into()
}

#[test]
fn each_window_gets_a_server_with_its_own_docker_host() {
    for scratch in [shared_server(json!({})), moved_server(json!({}))] {
        let mut windows = Vec::new();
        for host in [Some("unix:///one.sock"), Some("unix:///two.sock"), None] {
            let variables = Vec::from_iter(host.map(|host| ("DOCKER_HOST", host)));
            let mut window = open(&scratch, "project", &variables);
            assert_eq!(window.whoami("a")["env"]["DOCKER_HOST"], json!(host));
            windows.push(window);
        }
    }
}

#[test]
fn a_variable_that_picks_an_account_splits_a_server_that_gets_it() {
    let inheriting = shared_server(json!({ "inheritEnv": true }));
    for scratch in [inheriting, moved_server(json!({}))] {
        for name in ["AWS_PROFILE", "KUBECONFIG", "NOBODY_HAS_HEARD_OF_IT"] {
            assert!(!share(&scratch, &[(name, "1")], &[(name, "2")]), "{name}");
        }
    }
}

#[test]
fn a_variable_that_the_server_does_not_get_splits_nothing() {
    let scratch = shared_server(json!({}));
    assert!(share(
        &scratch,
        &[("AWS_PROFILE", "1")],
        &[("AWS_PROFILE", "2")]
    ));
}

#[test]
fn a_variable_that_the_entry_overrides_splits_nothing() {
    let scratch = moved_server(json!({ "env": { "DOCKER_HOST": "unix:///fixed.sock" } }));
    assert!(share(
        &scratch,
        &[("DOCKER_HOST", "1")],
        &[("DOCKER_HOST", "2")]
    ));
}

#[test]
fn variables_that_identify_a_run_split_nothing() {
    for scratch in [
        shared_server(json!({})),
        shared_server(json!({ "inheritEnv": true })),
        moved_server(json!({})),
    ] {
        assert!(share(&scratch, &of_one_run("1"), &of_one_run("2")));
    }
}

#[test]
fn a_variable_that_identifies_a_run_splits_a_server_that_names_it() {
    for entry in [
        json!({ "inheritEnv": ["TMUX_PANE"] }),
        json!({ "env": { "PANE": "${TMUX_PANE}" } }),
    ] {
        assert!(!share(
            &moved_server(entry),
            &of_one_run("1"),
            &of_one_run("2")
        ));
    }
}

#[test]
fn a_window_and_a_command_with_different_paths_share_one_process() {
    let scratch = moved_server(json!({ "scope": "shared" }));
    let mut window = open(&scratch, "project", &[("PATH", "/opt/other:/usr/bin:/bin")]);
    let pid = window.whoami("a")["pid"].clone();
    assert_eq!(
        parsed(&scratch.run(&["call", "a::whoami"]).ok())["pid"],
        pid
    );
}

#[test]
fn projects_share_a_moved_server_only_with_shared_scope() {
    for (entry, is_shared) in [(json!({}), false), (json!({ "scope": "shared" }), true)] {
        let scratch = moved_server(entry);
        let mut first = open(&scratch, "one", &[("CLAUDE_PROJECT_DIR", "one")]);
        let mut second = open(&scratch, "two", &[("CLAUDE_PROJECT_DIR", "two")]);
        let first_pid = first.whoami("a")["pid"].clone();
        assert_eq!(second.whoami("a")["pid"] == first_pid, is_shared);
    }
}

#[test]
fn a_later_run_finds_the_process_of_an_earlier_one() {
    let scratch = moved_server(json!({}));
    let [first, second] =
        ["1", "2"].map(|run| open(&scratch, "project", &of_one_run(run)).whoami("a"));
    assert_eq!(first["pid"], second["pid"]);
}

#[test]
fn doctor_names_the_variable_that_keeps_instances_apart() {
    let scratch = moved_server(json!({}));
    let _windows = ["staging", "production"].map(|profile| {
        let mut variables = of_one_run(profile);
        variables.push(("AWS_PROFILE", profile));
        let mut window = open(&scratch, "project", &variables);
        window.whoami("a");
        window
    });
    let report = scratch.run(&["doctor"]).out;
    assert_has(
        &report,
        &["2 instances are running, kept apart by the variable AWS_PROFILE\n"],
    );
    assert_lacks(&report, &["staging", "production"]);
}

#[test]
fn doctor_says_when_the_folder_keeps_instances_apart() {
    let scratch = moved_server(json!({}));
    let _windows = ["one", "two"].map(|folder| {
        let mut window = open(&scratch, folder, &[]);
        window.whoami("a");
        window
    });
    assert_has(
        &scratch.run(&["doctor"]).out,
        &["kept apart by the folder\n"],
    );
}
