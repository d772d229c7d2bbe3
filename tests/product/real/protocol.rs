//! Each official client, in each era, against each transport and era behind the router.

use super::*;

#[test]
#[ignore = "needs real servers"]
fn every_official_client_works_with_every_kind_of_server() {
    let scratch = Scratch::new();
    let (_http, http) = everything_over(&scratch, "streamableHttp");
    let (_sse, sse) = everything_over(&scratch, "sse");
    let servers = json!({
        "stdio": node_server("everything", &[]),
        "http": { "url": format!("{http}/mcp") },
        "sse": { "url": format!("{sse}/sse") },
        "new": { "command": python_program("python"), "args": [script("stateless_server.py")] },
    });
    serve_patiently(&scratch, servers);
    let clients = [
        (Sdk::TypeScript("1"), STATEFUL),
        (Sdk::TypeScript("2"), STATEFUL),
        (Sdk::TypeScript("2"), STATELESS),
        (Sdk::Python, STATEFUL),
        (Sdk::Python, STATELESS),
    ];
    for (sdk, revision) in clients {
        println!("{sdk:?} {revision}");
        let mut window = sdk_window(&scratch, sdk, revision).settled();
        assert_has(&window.servers(), &["sse | sse | "]);
        assert_eq!(
            window.ok("new::greet", json!({})),
            format!("Hello Lovelace, run 1, over {STATELESS}")
        );
        for server in ["stdio", "http", "sse"] {
            use_tools(&mut window, server);
            use_prompts(&mut window, server);
            use_resources(&mut window, server);
        }
    }
}

fn use_tools(window: &mut Window, server: &str) {
    let id = |tool: &str| format!("{server}::{tool}");
    let image = window.execute(&id("get-tiny-image"), json!({}));
    assert!(
        column(&image["content"], "type").contains(&"image"),
        "{image}"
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

fn use_prompts(window: &mut Window, server: &str) {
    let name = format!("{server}__args-prompt");
    let listed = window.request("prompts/list", json!({}));
    assert!(
        column(&listed["prompts"], "name").contains(&name.as_str()),
        "no {name} in {listed}"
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
}

fn use_resources(window: &mut Window, server: &str) {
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
