//! Each official client, in each era, against each transport and era behind the router.

use super::*;

#[test]
#[ignore = "needs real servers"]
fn every_client_gets_all_of_every_server() {
    let scratch = Scratch::new();
    let [(_http, http), (_sse, sse)] =
        ["streamableHttp", "sse"].map(|transport| everything_over(&scratch, transport));
    let servers = json!({
        "stdio": node_server("everything", &[]),
        "http": { "url": format!("{http}/mcp") },
        "sse": { "url": format!("{sse}/sse") },
        "new": { "command": python_program("python"), "args": [script("stateless_server.py")] },
    });
    serve_patiently(&scratch, servers);
    let clients = [
        (Sdk::TypeScript("1"), "2025-11-25"),
        (Sdk::TypeScript("2"), "2025-11-25"),
        (Sdk::TypeScript("2"), STATELESS),
        (Sdk::Python, "2025-11-25"),
        (Sdk::Python, STATELESS),
    ];
    for (run, (sdk, revision)) in (1..).zip(clients) {
        println!("{sdk:?} {revision}");
        let mut window = sdk_window(&scratch, sdk, revision).settled();
        assert_has(&window.servers(), &["sse | sse | ready"]);
        assert_eq!(
            window.ok("new::greet", json!({})),
            format!("Hello Lovelace, run {run}, over {STATELESS}")
        );
        for server in ["stdio", "http", "sse"] {
            use_tools(&mut window, server);
            use_prompts_and_resources(&mut window, server);
        }
    }
}

fn use_tools(window: &mut Window, server: &str) {
    let id = |tool: &str| format!("{server}::{tool}");
    assert!(
        column(
            &window.execute(&id("get-tiny-image"), json!({}))["content"],
            "type"
        )
        .contains(&"image")
    );
    let weather = window.execute(
        &id("get-structured-content"),
        json!({ "location": "Chicago" }),
    );
    assert!(
        weather["structuredContent"]["temperature"].is_number(),
        "{weather}"
    );
    assert_has(
        &window.ok(&id("trigger-elicitation-request"), json!({})),
        &["Lovelace"],
    );
    assert_has(
        &window.ok(&id("trigger-sampling-request"), json!({ "prompt": "Why?" })),
        &["forty-two"],
    );
    window.heard.clear();
    window.ok(
        &id("trigger-long-running-operation"),
        json!({ "duration": 0.3, "steps": 3 }),
    );
    assert_eq!(
        window.hear("notifications/progress")["params"]["progress"].as_f64(),
        Some(1.0)
    );
}

fn use_prompts_and_resources(window: &mut Window, server: &str) {
    let name = format!("{server}__args-prompt");
    assert!(
        column(
            &window.request("prompts/list", json!({}))["prompts"],
            "name"
        )
        .contains(&&*name)
    );
    let prompt = window.request(
        "prompts/get",
        json!({ "name": name, "arguments": { "city": "上海" } }),
    );
    assert_has(&prompt["messages"].to_string(), &["上海"]);
    let reference =
        json!({ "type": "ref/prompt", "name": format!("{server}__completable-prompt") });
    let partial = json!({ "ref": reference, "argument": { "name": "department", "value": "Eng" } });
    assert_eq!(
        window.request("completion/complete", partial)["completion"]["values"],
        json!(["Engineering"])
    );

    let listed = window.request("resources/list", json!({}));
    let own = format!("mcp-router://{server}/");
    let shared = column(&listed["resources"], "uri")
        .into_iter()
        .find(|uri| uri.starts_with(&own))
        .unwrap();
    let links = window.execute(
        &format!("{server}::get-resource-links"),
        json!({ "count": 2 }),
    );
    for uri in [&json!(shared), &links["content"][2]["uri"]] {
        assert!(
            window.request("resources/read", json!({ "uri": uri }))["contents"][0]["text"]
                .is_string(),
            "{uri}"
        );
    }
}
