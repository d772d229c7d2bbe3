//! The router's own prompts, and those of its servers.

use crate::support::*;

const OWN_PROMPTS: [&str; 5] = [
    "discover_and_execute",
    "server_capabilities",
    "semantic_tool_search",
    "execute_with_fallback",
    "budget_aware_discovery",
];

/// A home whose server `a` has the prompt `greet`.
fn server_with_prompt() -> Scratch {
    let prompt = json!({ "name": "greet", "result": { "messages": [], "description": "theirs" } });
    Scratch::with_fixture(json!({ "offers": { "prompts": [prompt] } }))
}

#[test]
fn the_routers_prompts_are_listed_before_those_of_servers() {
    let scratch = server_with_prompt();
    let listed = scratch
        .window()
        .settled()
        .request("prompts/list", json!({}));
    let mut expected = OWN_PROMPTS.to_vec();
    expected.push("a__greet");
    assert_eq!(column(&listed["prompts"], "name"), expected);
}

#[test]
fn the_routers_prompts_name_tools_from_the_catalog() {
    let scratch = server_with_prompt();
    let mut window = scratch.window().settled();
    let arguments = json!({ "task": "repeat a message", "max_tools": "1" });
    for name in OWN_PROMPTS {
        let prompt = window.request(
            "prompts/get",
            json!({ "name": name, "arguments": arguments }),
        );
        let text = prompt["messages"][0]["content"]["text"].as_str().unwrap();
        assert!(text.contains("echo"), "{name}: {text}");
    }
}

#[test]
fn a_servers_prompt_is_reached_only_by_its_prefixed_name() {
    let scratch = server_with_prompt();
    let mut window = scratch.window().settled();
    let prompt = window.request("prompts/get", json!({ "name": "a__greet" }));
    assert_eq!(prompt["description"], "theirs");
    let error = window.error("prompts/get", json!({ "name": "greet" }));
    assert_eq!(error["code"], -32602);
}

#[test]
fn a_completion_reaches_the_server_with_the_prompts_own_name() {
    let scratch = server_with_prompt();
    let request = json!({
        "ref": { "type": "ref/prompt", "name": "a__greet" },
        "argument": { "name": "x", "value": "" },
    });
    let result = scratch
        .window()
        .settled()
        .request("completion/complete", request);
    assert_eq!(result["completion"]["values"], json!(["greet"]));
}
