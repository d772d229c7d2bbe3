//! Real packages, run by `npx` and `uvx`, behave the same once the router has removed the launcher.

use std::collections::BTreeMap;

use super::*;

fn read_process(pid: &Value, file: &str) -> Vec<String> {
    let text = std::fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap();
    text.split_terminator(['\0', ' '])
        .map(str::to_owned)
        .collect()
}

/// Returns the last process in the line below `pid`, and how many are above it.
fn leaf(mut pid: Value) -> (Value, usize) {
    for depth in 0.. {
        let threads = std::fs::read_dir(format!("/proc/{pid}/task"))
            .unwrap()
            .flatten();
        let mut children = threads.flat_map(|it| {
            read_process(&pid, &format!("task/{}/children", it.file_name().display()))
        });
        match children.next() {
            Some(child) => pid = parsed(&child),
            None => return (pid, depth),
        }
    }
    unreachable!()
}

fn variables(pid: &Value) -> BTreeMap<String, String> {
    let text = std::fs::read_to_string(format!("/proc/{pid}/environ")).unwrap();
    let pairs = text
        .split_terminator('\0')
        .filter_map(|pair| pair.split_once('='));
    pairs
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .collect()
}

#[test]
#[ignore = "downloads packages"]
fn lists_results_and_variables_are_the_same_without_the_launcher() {
    let scratch = Scratch::new();
    scratch.configure(json!({ "timeouts": { "connectMs": 120_000 } }));
    git(&scratch, &["init"]);
    let (npx, uvx) = (node().with_file_name("npx"), python_program("uvx"));
    let (npx, uvx) = (npx.to_str().unwrap(), uvx.to_str().unwrap());
    for (words, tool, arguments) in [
        (
            &[npx, "-y", "@modelcontextprotocol/server-memory@2026.8.31"][..],
            "read_graph",
            json!({}),
        ),
        (
            &[
                npx,
                "-y",
                "@modelcontextprotocol/server-filesystem@2026.8.31",
                ".",
            ],
            "list_allowed_directories",
            json!({}),
        ),
        (
            &[uvx, "mcp-server-git@2026.10.19"],
            "git_status",
            json!({ "repo_path": "." }),
        ),
    ] {
        let open = |mut command: Command| {
            let is_for_downloads = |name: &str| {
                ["NPM_", "UV_", "PIP_", "SSL_", "NODE_EXTRA"]
                    .iter()
                    .any(|it| name.to_uppercase().starts_with(it))
                    || name.to_uppercase().ends_with("_PROXY")
            };
            command.envs(std::env::vars().filter(|(name, _)| is_for_downloads(name)));
            command.env(
                "PATH",
                format!("{}:/usr/bin:/bin", node().parent().unwrap().display()),
            );
            command
                .env("UV_NATIVE_TLS", "true")
                .env("UV_PYTHON", python_program("python"));
            Window::open(command, STATEFUL, json!({}))
        };
        let mut launcher = scratch.environment(words[0]);
        launcher.args(&words[1..]);
        let mut alone = open(launcher);
        let mut routed = open(
            scratch
                .command(&[&["run", "--name", tool, "--scope", "session", "--"], words].concat()),
        );
        assert_eq!(
            routed.request("tools/list", json!({})),
            alone.request("tools/list", json!({}))
        );
        assert_eq!(
            routed.call(tool, arguments.clone()),
            alone.call(tool, arguments)
        );

        let (server_alone, launchers) = leaf(alone.shim.0.id().into());
        assert!(launchers > 0);
        let server = scratch.report(&["servers", tool])["servers"][0]["process_ids"][0].clone();
        assert_eq!(leaf(server.clone()).1, 0);
        assert_eq!(variables(&server), variables(&server_alone));
    }
}
