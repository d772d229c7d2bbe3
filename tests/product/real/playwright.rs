//! The Playwright server gives the same outcomes on its own and through `execute_tool`.

use super::*;

/// Whether a tool's schema requires nothing that has no default.
fn needs_no_arguments(tool: &Value) -> bool {
    let schema = &tool["inputSchema"];
    let mut required = schema["required"].as_array().into_iter().flatten();
    required.all(|name| {
        schema["properties"][name.as_str().unwrap()]
            .get("default")
            .is_some()
    })
}

/// Reduces a result to what two runs have in common: whether it failed, and its kinds of content.
fn outcome(result: &Value) -> (bool, std::collections::BTreeSet<&str>) {
    (
        result["isError"] == true,
        column(&result["content"], "type").into_iter().collect(),
    )
}

#[test]
#[ignore = "needs the Playwright server and Chromium"]
fn tools_that_need_no_arguments_have_the_same_outcome_both_ways() {
    let scratch = Scratch::new();
    let flags = [
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
    ];
    let browser = json!({
        "browserName": "chromium",
        "isolated": true,
        "launchOptions": {
            "executablePath": which::which("chromium").unwrap(),
            "headless": true,
            "chromiumSandbox": !rustix::process::geteuid().is_root(),
            "args": flags,
        },
    });
    let arguments = [
        script("node_modules/@playwright/mcp/cli.js"),
        "--config".into(),
        scratch.write("playwright.json", json!({ "browser": browser })),
    ];
    let entry = json!({ "command": node(), "args": arguments, "scope": "session" });
    serve_patiently(&scratch, json!({ "playwright": entry }));
    let mut command = scratch.environment(node());
    command.args(arguments);
    let mut alone = Window::open(command, STATEFUL, json!({}));
    let mut routed = scratch.window();

    let listed = alone.request("tools/list", json!({}));
    let tools = listed["tools"].as_array().unwrap().iter();
    let mut names = Vec::from_iter(
        tools
            .filter(|it| needs_no_arguments(it))
            .map(|it| it["name"].as_str().unwrap()),
    );
    // Last, so that no browser outlives the test.
    names.sort_by_key(|name| *name == "browser_close");
    let mut succeeded = Vec::new();
    for name in names {
        let expected = alone.call(name, json!({}));
        let result = routed.execute(&format!("playwright::{name}"), json!({}));
        assert_eq!(outcome(&result), outcome(&expected), "{name}: {result}");
        if result["isError"] != true {
            succeeded.push(name);
        }
    }
    assert!(
        succeeded.contains(&"browser_take_screenshot"),
        "{succeeded:?}"
    );
}
