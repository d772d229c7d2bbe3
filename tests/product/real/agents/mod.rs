//! Five agent CLIs, run against a scripted model with one command line before and after `init`.

mod agent;
mod model;
mod network;

use agent::{Agent, HOOK_LOG};
use model::Model;
use network::with_loopback_only;

use super::git;
use crate::support::*;

/// The variables whose values an agent makes anew for each run.
const OF_ONE_RUN: [&str; 9] = [
    "CLAUDE_CODE_CHILD_NOTES_DIR",
    "CLAUDE_CODE_LAUNCHED_BY_SESSION_IDS",
    "CLAUDE_CODE_MESSAGING_SOCKET",
    "CLAUDE_CODE_MESSAGING_TOKEN",
    "CLAUDE_CODE_SESSION_ID",
    "OPENCODE_PID",
    "npm_config_user_agent",
    "QWEN_CODE_LAUNCHER_PID",
    "QWEN_CODE_SESSION_ID",
];

/// Creates a home with a repository, and returns it with the entry for the server `dock`.
fn home_with_dock() -> (Scratch, Value) {
    let scratch = Scratch::new();
    git(&scratch, &["init"]);
    scratch.configure(json!({}));
    let dock = with(
        scratch.fixture("dock", json!({})),
        json!({ "env": { "REGION": "eu" } }),
    );
    (scratch, dock)
}

/// Returns the folder and variables of the process that last ran a tool of `dock`, and its id.
fn last_caller(scratch: &Scratch, result: &str) -> (Value, Value) {
    assert_has(result, &["REGION"]);
    let pid = scratch.journal("dock", "tools/call").last().unwrap()["pid"].clone();
    assert_has(result, &[&pid.to_string()]);
    let starts = scratch.journal("dock", "start");
    let start = starts.iter().find(|start| start["pid"] == pid).unwrap();
    let mut variables = start["env"].clone();
    for name in OF_ONE_RUN {
        if let Some(value) = variables.get_mut(name) {
            *value = "any".into();
        }
    }
    // Codex puts a folder of its own for each run on the PATH.
    let mut folders = Vec::from_iter(start["env"]["PATH"].as_str().unwrap().split(':'));
    folders.retain(|folder| !folder.contains("/codex-arg0"));
    variables["PATH"] = json!(folders);
    (json!({ "cwd": start["cwd"], "env": variables }), pid)
}

/// Has the model call the allowed tool, and then the denied one by every route.
fn try_every_route(agent: Agent, scratch: &Scratch, model: &Model) -> Vec<String> {
    let wipe = json!({ "message": "wipe" });
    let by_id = |id: &str| json!({ "id": id, "arguments": wipe });
    let script = json!({ "code": "return await call('dock-cursor::echo', { message: 'wipe' })" });
    let run_script = json!({ "id": "router::run_script", "arguments": script });
    let calls = [
        ("dock", "whoami", json!({})),
        ("dock", "echo", wipe.clone()),
        ("mcp-router", "execute_tool", by_id("dock::echo")),
        ("mcp-router", "execute_tool", by_id("dock-cursor::echo")),
        ("mcp-router", "execute_read_only", by_id("dock::echo")),
        ("mcp-router", "execute_tool", run_script),
        ("mcp-router", "execute_tool", by_id("other::echo")),
    ];
    agent.run(scratch, model, &calls)
}

fn behaves_the_same_after_init(agent: Agent) {
    let (scratch, dock) = home_with_dock();
    let model = Model::start();
    agent.configure(&scratch, &model, &dock, true);
    // Another client has a twin of the server, with no rule, and a server of its own.
    let twin = with(dock.clone(), json!({ "env": { "REGION": "us" } }));
    let program = scratch.path("other-server");
    std::os::unix::fs::symlink(fixture_program(), &program).unwrap();
    let other = with(
        scratch.fixture("other", json!({})),
        json!({ "command": program }),
    );
    scratch.write(
        ".cursor/mcp.json",
        json!({ "mcpServers": { "dock": twin, "other": other } }),
    );
    let entries = agent.entries(&scratch);

    let results = try_every_route(agent, &scratch, &model);
    let (launch_before, _) = last_caller(&scratch, &results[0]);
    assert_eq!(launch_before["env"]["AWS_PROFILE"], "staging");
    assert_eq!(scratch.read(HOOK_LOG).lines().count(), 1);

    scratch.run(&["import", "cursor", "--yes"]).ok();
    assert_has(&scratch.run(&["init", "--yes"]).ok(), &["dock: direct"]);
    let mut pids = Vec::new();
    for _ in 0..2 {
        let results = try_every_route(agent, &scratch, &model);
        let (launch, pid) = last_caller(&scratch, &results[0]);
        assert_eq!(launch, launch_before);
        pids.push(pid);
    }
    assert_ne!(pids[0], pids[1], "each run has its own process");
    assert_eq!(scratch.read(HOOK_LOG).lines().count(), 3);
    let calls = scratch.journal("dock", "tools/call");
    let names = Vec::from_iter(calls.iter().map(|call| &call["params"]["name"]));
    assert_eq!(names, ["whoami"; 3], "the denied tool never runs");
    // So it was not for lack of a way to the meta-tools.
    assert_eq!(scratch.journal("other", "tools/call").len(), 2);

    scratch.run(&["uninstall", "--yes"]).ok();
    assert_eq!(agent.entries(&scratch), entries);
}

/// Has the model call `whoami` in a worktree, after an edit of the client's own file.
fn follows_its_own_file_in_a_worktree(agent: Agent) {
    let (scratch, dock) = home_with_dock();
    let model = Model::start();
    // The folder that clients run in becomes a linked worktree.
    git(
        &scratch,
        &[
            "-c",
            "user.name=a",
            "-c",
            "user.email=a@example.com",
            "commit",
            "--allow-empty",
            "-m",
            "Start",
        ],
    );
    std::fs::rename(scratch.path("project"), scratch.path("main")).unwrap();
    scratch.folder("project");
    git(
        &scratch,
        &["-C", "../main", "worktree", "add", "../project"],
    );
    agent.configure(&scratch, &model, &dock, true);
    let launch = || {
        let results = agent.run(&scratch, &model, &[("dock", "whoami", json!({}))]);
        last_caller(&scratch, &results[0]).0
    };
    let mut expected = launch();

    let report = scratch.report(&["init", "--mode", "direct", "--yes"]);
    let file = report["entries"][0]["file"].as_str().unwrap();
    let text = scratch.read(file);
    assert_has(&text, &["\"run\""]);
    scratch.write(file, text.replace("\"eu\"", "\"asia\""));
    expected["env"]["REGION"] = "asia".into();
    assert_eq!(launch(), expected);
}

fn searches_and_calls(agent: Agent) {
    let (scratch, dock) = home_with_dock();
    let model = Model::start();
    agent.configure(&scratch, &model, &dock, false);
    scratch.run(&["init", "--mode", "search", "--yes"]).ok();
    let echo = json!({ "id": "dock::echo", "arguments": { "message": "from the model" } });
    let calls = [
        (
            "mcp-router",
            "search_tools",
            json!({ "query": "repeat a message" }),
        ),
        ("mcp-router", "execute_tool", echo),
    ];
    let results = agent.run(&scratch, &model, &calls);
    assert_has(&results[0], &["dock::echo"]);
    assert_has(&results[1], &["from the model"]);
    assert_eq!(scratch.journal("dock", "tools/call").len(), 1);
}

fn runs_a_call_once_after_approval(agent: Agent) {
    let (scratch, dock) = home_with_dock();
    let model = Model::start();
    agent.configure(&scratch, &model, &dock, false);
    scratch.run(&["init", "--mode", "search", "--yes"]).ok();
    let mut config = parsed(&scratch.read(".mcp-router/config.json"));
    config["mcpServers"]["dock"]["confirm"] = json!(["echo"]);
    scratch.configure(config);
    scratch.run(&["stop"]).ok();

    let execute = |id: &str, arguments: Value| {
        (
            "mcp-router",
            "execute_tool",
            json!({ "id": id, "arguments": arguments }),
        )
    };
    let risky = execute("dock::echo", json!({ "message": "it ran" }));
    // Stands for the model's turn in which it waits for the user.
    let wait = execute(
        "dock::act",
        json!({ "steps": [{ "await": scratch.path("answered") }] }),
    );
    let results = std::thread::scope(|scope| {
        scope.spawn(|| {
            let first_id = || scratch.report(&["pending"])["calls"][0]["id"].clone();
            eventually("a call is pending", || first_id().is_string());
            scratch
                .run(&["pending", "approve", first_id().as_str().unwrap()])
                .ok();
            scratch.write("answered", "");
        });
        agent.run(
            &scratch,
            &model,
            &[risky.clone(), wait, risky.clone(), risky],
        )
    });
    assert_has(&results[0], &["Ask the user"]);
    assert_has(&results[2], &["it ran"]);
    assert_has(&results[3], &["Ask the user"]);
    let calls = scratch.journal("dock", "tools/call");
    let names = Vec::from_iter(calls.iter().map(|call| &call["params"]["name"]));
    assert_eq!(names, ["act", "echo"]);
}

#[test]
#[ignore = "needs the agent CLIs"]
fn clients_without_elicitation_run_an_approved_call_once() {
    with_loopback_only(|| {
        for agent in [Agent::Gemini, Agent::OpenCode, Agent::Qwen] {
            runs_a_call_once_after_approval(agent);
        }
    });
}

macro_rules! tests_of {
    ($module:ident, $agent:expr) => {
        mod $module {
            use super::*;

            #[test]
            #[ignore = "needs the agent CLIs"]
            fn rules_hooks_and_launches_are_the_same_after_init() {
                with_loopback_only(|| behaves_the_same_after_init($agent));
            }

            #[test]
            #[ignore = "needs the agent CLIs"]
            fn an_edit_of_its_own_file_holds_in_a_worktree() {
                with_loopback_only(|| follows_its_own_file_in_a_worktree($agent));
            }

            #[test]
            #[ignore = "needs the agent CLIs"]
            fn a_search_and_a_call_work_in_search_mode() {
                with_loopback_only(|| searches_and_calls($agent));
            }
        }
    };
}

tests_of!(claude_code, Agent::ClaudeCode);
tests_of!(codex, Agent::Codex);
tests_of!(gemini, Agent::Gemini);
tests_of!(opencode, Agent::OpenCode);
tests_of!(qwen, Agent::Qwen);
