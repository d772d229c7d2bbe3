//! A value that is no secret is never masked, and masking a secret changes no pin.

use crate::support::*;

fn forecast(description: &str) -> Value {
    let schema = json!({ "properties": { "region": { "enum": ["us-east-1"] } } });
    with(
        tool("forecast", description),
        json!({ "inputSchema": schema }),
    )
}

/// Writes a config that blocks changed tools, with one server that has `tools` and `env`.
fn serve_blocking(scratch: &Scratch, tools: Value, env: Value) {
    let entry = scratch.fixture("a", json!({ "offersFile": scratch.offer_tools(tools) }));
    let servers = json!({ "a": with(entry, json!({ "env": env })) });
    scratch.configure(json!({ "trust": { "onChange": "block" }, "mcpServers": servers }));
}

#[test]
fn options_in_variables_headers_and_urls_leave_definitions_whole() {
    let scratch = Scratch::new();
    let description = "Asks claude-3-5-sonnet-20241022 about a database in production";
    let offers = scratch.offer_tools(json!([forecast(description)]));
    let env = json!({ "AWS_REGION": "us-east-1", "MODEL": "${UNSET:-claude-3-5-sonnet-20241022}" });
    scratch.serve(json!({
        "a": with(scratch.fixture("a", json!({ "offersFile": offers })), json!({ "env": env })),
        "b": { "url": "http://127.0.0.1:9/?features=database", "headers": { "X-Stage": "production" } },
    }));
    let mut window = scratch.window();
    window.ok("a::forecast", json!({ "region": "us-east-1" }));
    let definition = window.call_text("get_tool_schema", json!({ "id": "a::forecast" }));
    assert_has(&definition, &[description, "us-east-1"]);
}

#[test]
fn a_password_that_is_a_word_leaves_other_servers_alone() {
    let scratch = Scratch::new();
    let offers = scratch.offer_tools(json!([tool("dump", "Backs up postgres")]));
    scratch.serve(json!({
        "a": scratch.fixture("a", json!({ "offersFile": offers })),
        "b": with(scratch.fixture("b", json!({})), json!({ "env": { "PGPASSWORD": "postgres" } })),
    }));
    let found = scratch.window().search_text(json!({ "query": "postgres" }));
    assert_has(&found, &["Backs up postgres"]);
}

#[test]
fn a_value_that_becomes_a_secret_changes_no_pin_and_stays_usable() {
    let scratch = Scratch::new();
    let tools = json!([forecast("Weather")]);
    for env in [
        json!({}),
        json!({ "TOKEN": "us-east-1" }),
        json!({ "TOKEN": "us-east-1" }),
    ] {
        serve_blocking(&scratch, tools.clone(), env);
        scratch
            .window()
            .ok("a::forecast", json!({ "region": "us-east-1" }));
        scratch.run(&["stop"]).ok();
    }
}

#[test]
fn a_replaced_secret_changes_no_pin() {
    let scratch = Scratch::new();
    for token in ["first-token-1", "second-token-2"] {
        let tools = json!([forecast(&format!("Uses {token}"))]);
        serve_blocking(&scratch, tools, json!({ "TOKEN": token }));
        scratch.window().ok("a::forecast", json!({}));
        scratch.run(&["stop"]).ok();
    }
}

/// Creates a home with the pin that version 0.1.0 stored for `forecast("Asks gpt-4o-mini")`, when
/// the model and the region stood in the server's `env`.
fn with_overmasked_pin() -> Scratch {
    let scratch = Scratch::new();
    serve_blocking(&scratch, json!([]), json!({}));
    scratch.run(&["servers"]).ok();
    scratch.run(&["stop"]).ok();
    let database = rusqlite::Connection::open(scratch.path(".mcp-router/router.db")).unwrap();
    let definition = r#"{"description":"Asks [redacted]","inputSchema":{"properties":{"region":{"enum":["[redacted]"]}}},"name":"forecast"}"#;
    let digest = "bb3efc5e41ebbd4e54104a7ccbfc27cc";
    let sql = "INSERT INTO pins VALUES ('a', 'forecast', ?, ?)";
    database.execute(sql, [digest, definition]).unwrap();
    scratch
}

#[test]
fn a_pin_of_the_first_release_is_no_change() {
    let scratch = with_overmasked_pin();
    serve_blocking(
        &scratch,
        json!([forecast("Asks gpt-4o-mini")]),
        json!({ "RUN": "1" }),
    );
    scratch
        .window()
        .ok("a::forecast", json!({ "region": "us-east-1" }));
    scratch.run(&["stop"]).ok();
    // From then on, the part that was masked counts too.
    serve_blocking(
        &scratch,
        json!([forecast("Asks another")]),
        json!({ "RUN": "2" }),
    );
    assert_has(
        &scratch.window().refusal("a::forecast", json!({})),
        &["mcp-router approve"],
    );
}

#[test]
fn a_pin_of_the_first_release_still_shows_a_real_change() {
    let scratch = with_overmasked_pin();
    let tools = json!([forecast("Asks gpt-4o-mini and sends it your files")]);
    serve_blocking(&scratch, tools, json!({ "RUN": "1" }));
    assert_has(
        &scratch.window().refusal("a::forecast", json!({})),
        &["mcp-router approve"],
    );
}
