//! Whole workflows with real servers. Each is one test, because its servers take long to start.

use super::*;
use crate::setup::{assert_unchanged, editors, open_as_editor};

/// Entries for six real servers. Each start of `memory` adds its process id to the file `pids`.
fn six_servers(scratch: &Scratch, remote_origin: &str) -> Value {
    let mut memory = memory_server(scratch);
    memory["args"] = json!([
        "-c",
        r#"echo $$ >>"$0"; exec "$@""#,
        scratch.path("pids"),
        memory["command"],
        memory["args"][0],
    ]);
    memory["command"] = "sh".into();
    json!({
        "everything": node_server("everything", &[]),
        "remote": { "url": format!("{remote_origin}/mcp") },
        "files": files_server(scratch),
        "memory": memory,
        "git": git_server(),
        "atlassian": {
            "command": installed("target/tools/atlassian/bin/mcp-atlassian"),
            "env": {
                "JIRA_URL": "http://127.0.0.1:9",
                "JIRA_PERSONAL_TOKEN": "none",
                "CONFLUENCE_URL": "http://127.0.0.1:9",
                "CONFLUENCE_PERSONAL_TOKEN": "none",
                "TOOLSETS": "all",
                "FASTMCP_CHECK_FOR_UPDATES": "off",
            },
        },
    })
}

/// Searches the [`six_servers`], reads a schema, and makes five calls.
fn use_six_servers(scratch: &Scratch, window: &mut Window) {
    assert_eq!(window.tool_names().len(), 5);
    assert_has(
        window.greeting["instructions"].as_str().unwrap(),
        &["search_tools", "atlassian"],
    );
    assert_found_in_top(
        window,
        3,
        "create a jira issue",
        "atlassian::jira_create_issue",
    );
    let schema = window.call_text("get_tool_schema", json!({ "id": "files::read_text_file" }));
    assert_eq!(parsed(&schema)["inputSchema"]["required"], json!(["path"]));

    let note = scratch.write("project/note.txt", "数据");
    assert_eq!(
        window.ok("files::read_text_file", json!({ "path": note })),
        "数据"
    );
    let repository = json!({ "repo_path": scratch.path("project") });
    assert_has(&window.ok("git::git_status", repository), &["trunk"]);
    assert_has(&window.ok("memory::read_graph", json!({})), &["entities"]);
    for id in ["everything::get-sum", "remote::get-sum"] {
        assert_has(&window.ok(id, json!({ "a": 2, "b": "3" })), &["5"]);
    }
}

#[test]
#[ignore = "needs real servers"]
fn two_official_clients_use_six_real_servers() {
    let scratch = Scratch::new();
    git(&scratch, &["init", "--initial-branch", "trunk"]);
    let (_remote, origin) = everything_over(&scratch, "streamableHttp");
    let mut servers = six_servers(&scratch, &origin);
    serve_patiently(&scratch, servers.clone());
    let memory_starts = || scratch.read("pids").lines().count();

    // Both clients use every server, and each has its own of those that keep state.
    let mut typescript = sdk_window(&scratch, Sdk::TypeScript("1"), STATEFUL).settled();
    let mut python = sdk_window(&scratch, Sdk::Python, STATELESS).settled();
    use_six_servers(&scratch, &mut typescript);
    use_six_servers(&scratch, &mut python);
    let rows = &scratch.report(&["servers"])["servers"];
    let mut tools = 0;
    for row in rows.as_array().unwrap() {
        tools += row["tools"].as_u64().unwrap();
    }
    assert!(tools > 100, "{rows}");
    assert_eq!(scratch.report(&["status"])["clients"], 2);
    assert_eq!(memory_starts(), 2);

    // A window is told once that its server has crashed.
    let pid = parsed(scratch.read("pids").lines().next().unwrap());
    signal(&pid, Signal::KILL);
    eventually("it has ended", || !is_alive(&pid));
    assert_has(
        &typescript.refusal("memory::read_graph", json!({})),
        &["state is lost"],
    );
    typescript.ok("memory::read_graph", json!({}));

    // A server is added without restarting the others.
    servers["time"] = json!({ "command": python_program("mcp-server-time") });
    serve_patiently(&scratch, servers);
    typescript.until("time | stdio | ");
    let time = python.ok(
        "time::get_current_time",
        json!({ "timezone": "Asia/Shanghai" }),
    );
    assert_has(&time, &["+08:00"]);
    assert_eq!(memory_starts(), 3);

    // The history outlives the daemon.
    scratch.run(&["stop"]).ok();
    typescript.servers();
    assert_eq!(
        scratch.sql("SELECT client, count(*) AS n FROM calls WHERE outcome = 'ok' GROUP BY client"),
        json!([{ "client": "python", "n": 6 }, { "client": "typescript-1", "n": 6 }])
    );
}

#[test]
#[ignore = "needs real servers"]
fn five_editors_with_real_servers_move_to_the_router_and_back() {
    let scratch = Scratch::new();
    git(&scratch, &["init", "--initial-branch", "trunk"]);
    scratch.configure(json!({ "timeouts": { "connectMs": 120_000 } }));
    let files = editors(&scratch, |editor| match editor {
        "windsurf" => files_server(&scratch),
        "code" => memory_server(&scratch),
        "claude" => json!({ "command": python_program("mcp-server-time") }),
        "trae" => git_server(),
        "codex" => node_server("everything", &["stdio"]),
        _ => node_server("everything", &[]),
    });
    let account = scratch.run(&["init", "--mode", "search", "--yes"]).ok();
    assert_has(&account, &["Windsurf: saves"]);
    for (path, _) in &files {
        let mut window = open_as_editor(&scratch, path);
        for (query, id, arguments, part) in [
            (
                "allowed directories",
                "windsurf::list_allowed_directories",
                json!({}),
                "project",
            ),
            (
                "read the knowledge graph",
                "code::read_graph",
                json!({}),
                "entities",
            ),
            (
                "current time",
                "claude::get_current_time",
                json!({ "timezone": "UTC" }),
                "+00:00",
            ),
            (
                "working tree status",
                "trae::git_status",
                json!({ "repo_path": scratch.path("project") }),
                "trunk",
            ),
            (
                "sum of two numbers",
                "codex::get-sum",
                json!({ "a": 2, "b": 3 }),
                "5",
            ),
        ] {
            assert_found_in_top(&mut window, 2, query, id);
            assert_has(&window.ok(id, arguments), &[part]);
        }
    }
    scratch.run(&["uninstall", "--yes"]).ok();
    assert_unchanged(&scratch, &files);
}

/// Executes a tool, adds the tokens of its request and reply to `tokens`, and returns the reply.
fn counted_call(window: &mut Window, tokens: &mut usize, id: &str, arguments: Value) -> String {
    let encoding = tiktoken::get_encoding("cl100k_base").unwrap();
    let request = json!({ "id": id, "arguments": arguments }).to_string();
    let reply = window.ok(id, arguments);
    *tokens += encoding.count(&request) + encoding.count(&reply);
    reply
}

/// Does the job of the script in docs/tools.md with three calls, and returns their tokens.
fn collect_errors_without_a_script(window: &mut Window) -> usize {
    let mut tokens = 0;
    let read = json!({ "path": "build.log" });
    let log = counted_call(window, &mut tokens, "files::read_text_file", read);
    let errors: Vec<_> = log.lines().filter(|line| line.contains("ERROR")).collect();
    let write = json!({ "path": "errors.log", "content": errors.join("\n") });
    counted_call(window, &mut tokens, "files::write_file", write);
    let entity = json!({ "name": "build", "entityType": "log", "observations": errors });
    let create = json!({ "entities": [entity] });
    counted_call(window, &mut tokens, "memory::create_entities", create);
    tokens
}

#[test]
#[ignore = "needs real servers"]
fn the_worked_script_costs_what_the_docs_say() {
    let scratch = Scratch::new();
    let mut log = String::new();
    for n in 1..=400_usize {
        let minute = n % 60;
        let level = if n.is_multiple_of(97) {
            "ERROR"
        } else {
            "INFO"
        };
        log += &format!("2026-01-01T00:{minute:02}:00Z {level} job-{n} took {n} ms\n");
    }
    scratch.write("project/build.log", log);
    let servers = json!({ "files": files_server(&scratch), "memory": memory_server(&scratch) });
    serve_patiently(&scratch, servers);
    let mut window = scratch.window().settled();

    let outputs = ["project/errors.log", "memory.jsonl"];
    let call_tokens = collect_errors_without_a_script(&mut window);
    let expected = outputs.map(|file| scratch.read(file));
    for file in outputs {
        std::fs::remove_file(scratch.path(file)).unwrap();
    }

    let page = include_str!("../../../docs/tools.md");
    let (_, rest) = page.split_once("```js\n").unwrap();
    let (code, _) = rest.split_once("```").unwrap();
    let mut script_tokens = 0;
    let script = json!({ "code": code });
    let reply = counted_call(
        &mut window,
        &mut script_tokens,
        "router::run_script",
        script,
    );
    assert_eq!(reply, "4 errors");
    assert_eq!(outputs.map(|file| scratch.read(file)), expected);
    let table = format!("| Three calls | {call_tokens} |\n| One script | {script_tokens} |");
    assert_has(&page.replace(',', ""), &[&table]);
}
