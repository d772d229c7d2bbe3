//! The official extensions: tasks and MCP Apps.

use crate::support::*;

const APPS: &str = "io.modelcontextprotocol/ui";

/// A home whose servers `a` and `b` each have a tool `job` that ends in this task.
fn with_task(task: Value) -> Scratch {
    let scratch = Scratch::new();
    let tools = [with(tool("job", ""), json!({ "task": task }))];
    let options = json!({ "revision": STATELESS, "offers": { "tools": tools } });
    let servers = ["a", "b"].map(|name| (name, scratch.fixture(name, options.clone())));
    scratch.configure(json!({ "maxResultChars": 1000, "mcpServers": Value::from_iter(servers) }));
    scratch
}

fn window_with_tasks(scratch: &Scratch, arguments: &[&str]) -> Window {
    let capabilities = json!({ "extensions": { "io.modelcontextprotocol/tasks": {} } });
    Window::open(scratch.command(arguments), STATELESS, capabilities)
}

fn poll(window: &mut Window, task: &Value) -> Value {
    let id = window.start("tasks/get", json!({ "taskId": task["taskId"] }));
    window.wait(id)["result"].take()
}

#[test]
fn each_task_is_asked_about_at_its_own_server() {
    let scratch = with_task(json!({}));
    let mut window = window_with_tasks(&scratch, &[]);
    let tasks = ["a", "b"].map(|it| {
        (
            it,
            window.execute(&format!("{it}::job"), json!({ "on": it })),
        )
    });
    for (server, task) in tasks {
        assert_eq!(task["resultType"], "task");
        let report = poll(&mut window, &task);
        assert_eq!(report["taskId"], task["taskId"]);
        assert_eq!(
            parsed(&text_of(&report["result"]))["arguments"]["on"],
            server
        );
    }
}

#[test]
fn a_task_of_a_shared_server_is_only_for_its_own_window() {
    let scratch = Scratch::new();
    let tools = [with(tool("job", ""), json!({ "task": {} }))];
    let fixture = scratch.fixture(
        "a",
        json!({ "revision": STATELESS, "offers": { "tools": tools } }),
    );
    scratch.serve(json!({ "a": with(fixture, json!({ "scope": "shared" })) }));
    let [mut owner, mut other] = [(); 2].map(|()| window_with_tasks(&scratch, &[]));
    let task = owner.execute("a::job", json!({ "on": "private" }));
    other.execute("a::job", json!({}));
    other.error("tasks/get", json!({ "taskId": task["taskId"] }));
    assert_has(&poll(&mut owner, &task).to_string(), &["private"]);
    assert_eq!(scratch.journal("a", "start").len(), 1);
}

#[test]
fn a_tasks_long_result_is_cut() {
    let scratch = with_task(json!({}));
    let mut window = window_with_tasks(&scratch, &[]);
    let task = window.execute("a::job", json!({ "long": "x".repeat(5000) }));
    assert_has(
        &text_of(&poll(&mut window, &task)["result"]),
        &["[Result cut"],
    );
}

#[test]
fn a_task_takes_answers_in_direct_mode() {
    let scratch = with_task(json!({ "ask": { "it": elicitation() } }));
    let mut window = window_with_tasks(&scratch, &["connect", "--direct", "a"]);
    let task = window.call("job", json!({}));
    assert_eq!(task["taskId"], "0");
    assert_eq!(poll(&mut window, &task)["status"], "input_required");
    let answers = json!({ "it": { "action": "accept" } });
    window.request(
        "tasks/update",
        json!({ "taskId": "0", "inputResponses": answers }),
    );
    assert_has(&text_of(&poll(&mut window, &task)["result"]), &["accept"]);
}

#[test]
fn a_script_gets_a_result_and_no_task() {
    let scratch = with_task(json!({}));
    let code = "return (await call('a::job', { n: 41 })).text";
    let output = window_with_tasks(&scratch, &[]).ok("router::run_script", json!({ "code": code }));
    assert_has(&output, &["41"]);
}

/// A home whose servers each have an exposed tool with an app at one URI, and a tool for that app.
fn with_apps(servers: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    let ui = |name: &str, ui: Value| with(tool(name, "A chart"), json!({ "_meta": { "ui": ui } }));
    let tools = [
        ui("refresh", json!({ "visibility": ["app"] })),
        ui("chart", json!({ "resourceUri": "ui://chart" })),
        ui("explain", json!({ "visibility": ["model"] })),
    ];
    let entry = |name: &&str| {
        (
            name.to_string(),
            scratch.fixture(name, json!({ "offers": { "tools": tools } })),
        )
    };
    let servers = Value::from_iter(servers.iter().map(entry));
    scratch.configure(json!({ "expose": { "tools": ["*::chart"] }, "mcpServers": servers }));
    scratch
}

fn window_with_apps(scratch: &Scratch, arguments: &[&str]) -> Window {
    let apps = json!({ "mimeTypes": ["text/html;profile=mcp-app"] });
    Window::open(
        scratch.command(arguments),
        STATEFUL,
        json!({ "extensions": { APPS: apps } }),
    )
}

#[test]
fn a_tool_that_is_only_for_an_app_is_not_offered_to_the_model() {
    let scratch = with_apps(&["a"]);
    let mut window = scratch.window();
    assert_eq!(window.search("chart"), ["a::chart", "a::explain"]);
    assert_has(
        &window.refusal("a::refresh", json!({})),
        &["only to its own app"],
    );
    assert_eq!(window.tool_names()[5..], ["a__chart"]);
}

#[test]
fn an_app_works_in_direct_mode() {
    let scratch = with_apps(&["a"]);
    let mut window = window_with_apps(&scratch, &["connect", "--direct", "a"]);
    assert_eq!(window.tool_names(), ["refresh", "chart", "explain"]);
    assert_eq!(window.call_text("refresh", json!({})), "{}");
    let handshake = scratch.journal("a", "initialize").pop().unwrap();
    assert!(handshake["params"]["capabilities"]["extensions"][APPS]["mimeTypes"].is_array());
}

#[test]
fn the_app_of_an_exposed_tool_calls_tools_by_their_own_names() {
    let scratch = with_apps(&["a"]);
    let mut window = window_with_apps(&scratch, &[]).settled();
    assert_eq!(window.tool_names()[5..], ["a__chart", "chart", "refresh"]);
    let listed = window.request("tools/list", json!({}));
    assert_eq!(
        listed["tools"][6]["_meta"]["ui"]["visibility"],
        json!(["app"])
    );
    assert_eq!(window.call_text("refresh", json!({ "n": 1 })), r#"{"n":1}"#);
}

#[test]
fn each_exposed_tool_shows_the_app_of_its_own_server() {
    let scratch = with_apps(&["a", "b"]);
    let mut window = window_with_apps(&scratch, &[]).settled();
    let listed = window.request("tools/list", json!({}));
    for (position, server) in [(5, "a"), (6, "b")] {
        let uri = &listed["tools"][position]["_meta"]["ui"]["resourceUri"];
        assert_starts_with(uri.as_str().unwrap(), "ui://");
        let page = window.request("resources/read", json!({ "uri": uri }));
        assert_eq!(
            page["contents"][0]["text"],
            format!("{server} \"ui://chart\"")
        );
    }
}
