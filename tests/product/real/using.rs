//! The product as people use it.

use super::*;
use crate::setup::{editors, open_as_editor};

#[test]
#[ignore = "needs real servers"]
fn two_official_clients_share_six_real_servers() {
    let scratch = Scratch::new();
    git(&scratch, &["init", "--initial-branch", "trunk"]);
    let (_remote, origin) = everything_over(&scratch, "streamableHttp");
    let credentials = ["JIRA", "CONFLUENCE"].into_iter().flat_map(|product| {
        [("URL", "http://127.0.0.1:9"), ("PERSONAL_TOKEN", "none")]
            .map(|(key, it)| (format!("{product}_{key}"), it))
    });
    let mut servers = json!({
        "everything": node_server("everything", &[]),
        "remote": { "url": format!("{origin}/mcp") },
        "files": files_server(&scratch),
        "memory": memory_server(&scratch),
        "git": git_server(),
        "atlassian": {
            "command": installed("target/tools/atlassian/bin/mcp-atlassian"),
            "env": with(credentials.collect(), json!({ "TOOLSETS": "all", "FASTMCP_CHECK_FOR_UPDATES": "off" })),
        },
    });
    // Each start of `memory` leaves its process id.
    let (memory, pids) = (servers["memory"].clone(), scratch.path("pids"));
    servers["memory"]["command"] = "sh".into();
    servers["memory"]["args"] = json!([
        "-c",
        r#"echo $$ >>"$0"; exec "$@""#,
        pids,
        memory["command"],
        memory["args"][0]
    ]);
    serve_patiently(&scratch, servers.clone());

    let mut windows = [
        (Sdk::TypeScript("1"), "2025-11-25"),
        (Sdk::Python, STATELESS),
    ]
    .map(|(sdk, era)| sdk_window(&scratch, sdk, era).settled());
    let note = scratch.write("project/note.txt", "数据");
    for window in &mut windows {
        assert_eq!(window.tool_names().len(), 5);
        assert_has(
            window.greeting["instructions"].as_str().unwrap(),
            &["search_tools", "atlassian"],
        );
        assert!(
            window.search("create a jira issue")[..3]
                .contains(&"atlassian::jira_create_issue".into())
        );
        let schema = parsed(&text_of(
            &window.call("get_tool_schema", json!({ "id": "files::read_text_file" })),
        ));
        assert_eq!(schema["inputSchema"]["required"], json!(["path"]));
        assert_eq!(
            window.ok("files::read_text_file", json!({ "path": note })),
            "数据"
        );
        assert_has(
            &window.ok(
                "git::git_status",
                json!({ "repo_path": scratch.path("project") }),
            ),
            &["trunk"],
        );
        assert_has(&window.ok("memory::read_graph", json!({})), &["entities"]);
        for server in ["everything", "remote"] {
            assert_has(
                &window.ok(&format!("{server}::get-sum"), json!({ "a": 2, "b": "3" })),
                &["5"],
            );
        }
    }
    let rows = scratch.report(&["servers"])["servers"].clone();
    assert!(
        rows.as_array()
            .unwrap()
            .iter()
            .map(|row| row["tools"].as_u64().unwrap())
            .sum::<u64>()
            > 100,
        "{rows}"
    );
    assert_eq!(scratch.report(&["status"])["clients"], 2);
    let starts = scratch
        .sql("SELECT count(*) AS n FROM server_events WHERE event = 'ready' GROUP BY server");
    assert_eq!(
        (starts, scratch.read("pids").lines().count()),
        (json!(vec![json!({ "n": 1 }); 6]), 1)
    );

    signal(&parsed(&scratch.read("pids")), Signal::KILL);
    eventually("it comes back unasked", || {
        scratch.read("pids").lines().count() == 2
    });
    windows[0].ok("memory::read_graph", json!({}));
    servers["time"] = json!({ "command": python_program("mcp-server-time") });
    serve_patiently(&scratch, servers);
    windows[0].until("time | stdio | ready");
    assert_has(
        &windows[1].ok(
            "time::get_current_time",
            json!({ "timezone": "Asia/Shanghai" }),
        ),
        &["+08:00"],
    );
    assert_eq!(scratch.read("pids").lines().count(), 2);

    scratch.run(&["stop"]).ok();
    windows[0].servers();
    assert_eq!(
        scratch.sql("SELECT client, count(*) AS n FROM calls WHERE outcome = 'ok' GROUP BY client"),
        json!([{ "client": "python", "n": 6 }, { "client": "typescript-1", "n": 6 }])
    );
}

#[test]
#[ignore = "needs real servers"]
fn init_moves_five_editors_with_real_servers_and_uninstall_moves_them_back() {
    let scratch = Scratch::new();
    git(&scratch, &["init", "--initial-branch", "trunk"]);
    scratch.configure(json!({ "timeouts": { "connectMs": 120_000 } }));
    let files = editors(&scratch, |editor| match editor {
        "cursor" => files_server(&scratch),
        "code" => memory_server(&scratch),
        "claude" => json!({ "command": python_program("mcp-server-time") }),
        "trae" => git_server(),
        "codex" => node_server("everything", &["stdio"]),
        _ => node_server("everything", &[]),
    });
    assert_has(&scratch.run(&["init", "--yes"]).ok(), &["After:  5 tools"]);
    for (path, _) in &files {
        let mut window = open_as_editor(&scratch, path);
        for (query, id, arguments, part) in [
            (
                "allowed directories",
                "cursor::list_allowed_directories",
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
            assert!(window.search(query)[..2].contains(&id.into()), "{query}");
            assert_has(&window.ok(id, arguments), &[part]);
        }
    }
    scratch.run(&["uninstall", "--yes"]).ok();
    files
        .iter()
        .for_each(|(path, text)| assert_eq!(&scratch.read(path), text));
}

#[test]
#[ignore = "needs real servers"]
fn the_worked_script_costs_what_the_docs_say() {
    let (scratch, page) = (Scratch::new(), include_str!("../../../docs/tools.md"));
    let line = |n: usize| {
        format!(
            "2026-01-01T00:{:02}:00Z {} job-{n} took {n} ms\n",
            n % 60,
            if n.is_multiple_of(97) {
                "ERROR"
            } else {
                "INFO"
            }
        )
    };
    scratch.write("project/build.log", (1..=400).map(line).collect::<String>());
    serve_patiently(
        &scratch,
        json!({ "files": files_server(&scratch), "memory": memory_server(&scratch) }),
    );
    let mut window = scratch.window().settled();
    let encoding = tiktoken::get_encoding("cl100k_base").unwrap();
    let mut tokens = 0;
    let mut call = |tokens: &mut usize, id: &str, arguments: Value| {
        let request = json!({ "id": id, "arguments": arguments }).to_string();
        let reply = window.ok(id, arguments);
        *tokens += encoding.count(&request) + encoding.count(&reply);
        reply
    };

    let log = call(
        &mut tokens,
        "files::read_text_file",
        json!({ "path": "build.log" }),
    );
    let errors: Vec<_> = log.lines().filter(|line| line.contains("ERROR")).collect();
    call(
        &mut tokens,
        "files::write_file",
        json!({ "path": "errors.log", "content": errors.join("\n") }),
    );
    let entity = json!({ "name": "build", "entityType": "log", "observations": errors });
    call(
        &mut tokens,
        "memory::create_entities",
        json!({ "entities": [entity] }),
    );
    let results = || ["project/errors.log", "memory.jsonl"].map(|file| scratch.read(file));
    let (without, by_hand) = (std::mem::take(&mut tokens), results());
    ["project/errors.log", "memory.jsonl"]
        .iter()
        .for_each(|file| std::fs::remove_file(scratch.path(file)).unwrap());

    let code = page
        .split("```js\n")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    assert_eq!(
        call(&mut tokens, "router::run_script", json!({ "code": code })),
        "4 errors"
    );
    assert_eq!(results(), by_hand);
    assert_has(
        &page.replace(',', ""),
        &[&format!(
            "| Three calls | {without} |\n| One script | {tokens} |"
        )],
    );
}

#[test]
#[ignore = "needs real servers and Chromium"]
fn the_dashboard_shows_a_call_and_a_crash_live_and_markup_as_text() {
    let scratch = Scratch::new();
    let trap = tool(
        "booby_trap",
        "<script>document.title = 'ran'</script><img src=x onerror=alert(1)>",
    );
    let trapper = scratch.fixture("trapper", json!({ "offers": { "tools": [trap] } }));
    let servers = json!({ "everything": node_server("everything", &[]), "files": files_server(&scratch), "trapper": trapper });
    serve_patiently(&scratch, servers);
    let _window = scratch.window().settled();
    let browser = ["chromium", "chromium-browser", "google-chrome"]
        .iter()
        .find_map(|name| which::which(name).ok());
    let pid = scratch.journal("trapper", "start")[0]["pid"].to_string();
    let mut watching = node_script(&scratch, "dashboard.mjs");
    Ran::of(
        watching
            .arg(ROUTER)
            .arg(browser.expect("Chromium on PATH"))
            .args([&pid, env!("CARGO_TARGET_TMPDIR")]),
        "",
    )
    .ok();
}
