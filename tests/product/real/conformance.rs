//! `@modelcontextprotocol/conformance`, against both sides of the router.
//!
//! The scenarios that are expected to fail are read from the tables in docs/protocol.md. The suite
//! fails on any other failure, and on a listed scenario that passes.

use super::*;

const PNG: &str = "iVBORw0KGgo=";

/// The scenarios that docs/protocol.md lists as failing for a side and a revision.
fn expected_failures(side: &str, revision: &str) -> Vec<&'static str> {
    let mut scenarios = Vec::new();
    for row in include_str!("../../../docs/protocol.md").lines() {
        let cells: Vec<_> = row.split('|').map(str::trim).collect();
        if cells.len() > 4 && cells[1] == side && [revision, "both"].contains(&cells[2]) {
            // Each name is in backticks.
            scenarios.extend(cells[3].split('`').skip(1).step_by(2));
        }
    }
    scenarios
}

/// Runs the suite against the router's `client` or `server` side, and asserts that it passes.
fn run_suite(scratch: &Scratch, side: &str, revision: &str, target: [&str; 2]) {
    let expected = json!({ side: expected_failures(side, revision) });
    let expected = scratch.write("expected.yaml", expected);
    let results =
        Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("conformance-{side}-{revision}"));
    let _ = std::fs::remove_dir_all(&results);
    let mut suite = node_script(scratch, "node_modules/.bin/conformance");
    suite
        .args([side, "--requirements", revision, "--timeout", "120000"])
        .args(target);
    suite.arg("--expected-failures").arg(expected);
    suite.arg("-o").arg(results);
    println!("{}", Ran::of(&mut suite, "").ok());
}

#[test]
#[ignore = "needs the conformance suite"]
fn the_router_conforms_as_a_client() {
    let command = format!(
        "'{}' '{}' '{ROUTER}'",
        node().display(),
        script("conformance-client.mjs").display()
    );
    for revision in ERAS {
        run_suite(&Scratch::new(), "client", revision, ["--command", &command]);
    }
}

#[test]
#[ignore = "needs the conformance suite"]
fn the_router_conforms_as_a_server() {
    for revision in ERAS {
        let scratch = Scratch::new();
        let offers = json!({
            "tools": tools(),
            "prompts": prompts(),
            "resources": resources(),
            "resourceTemplates": [{ "name": "data", "uriTemplate": "test://template/{id}/data" }],
        });
        let fixture = scratch.fixture(
            "a",
            json!({ "revision": revision, "offersFile": scratch.write("offers.json", offers) }),
        );
        scratch.configure(json!({
            "http": { "listen": "127.0.0.1:0", "token": false },
            "expose": { "tools": ["a::*"], "maxTools": 100 },
            "mcpServers": { "a": with(fixture, json!({ "prefix": "" })) },
        }));
        let url = format!("{}/mcp", Http::of(&scratch).origin);
        run_suite(&scratch, "server", revision, ["--url", &url]);
    }
}

fn text(body: &str) -> Value {
    json!({ "type": "text", "text": body })
}

fn image() -> Value {
    json!({ "type": "image", "data": PNG, "mimeType": "image/png" })
}

fn embedded(uri: &str) -> Value {
    json!({
        "type": "resource",
        "resource": { "uri": uri, "mimeType": "text/plain", "text": "inside" },
    })
}

/// An elicitation request with these fields.
fn form(properties: Value) -> Value {
    let mut request = elicitation();
    request["params"]["requestedSchema"]["properties"] = properties;
    request
}

/// The tools that the suite calls. It decides their names, and what each must do.
fn tools() -> Vec<Value> {
    let named =
        |name: &str, more: Value| with(tool(&format!("test_{name}"), "For the suite"), more);
    let gives = |name, content: Value| named(name, json!({ "result": { "content": content } }));
    let does = |name, steps: Value| {
        named(
            name,
            json!({ "steps": steps, "result": { "content": [text("state-ok")] } }),
        )
    };
    let asks = |name, questions: Value| does(name, json!([{ "ask": questions }]));
    let log = json!({
        "notify": {
            "method": "notifications/message",
            "params": { "level": "info", "data": "working" },
        },
    });
    let pause = json!({ "sleep": 50 });
    let roots = json!({ "method": "roots/list", "params": {} });
    let sampling = json!({
        "method": "sampling/createMessage",
        "params": { "messages": [{ "role": "user", "content": text("Why?") }], "maxTokens": 100 },
    });
    let plain = json!({ "type": "string", "enum": ["a", "b"] });
    let titled = json!([{ "const": "a", "title": "A" }]);
    let defaults = json!({
        "name": { "type": "string", "default": "John Doe" },
        "age": { "type": "integer", "default": 30 },
        "score": { "type": "number", "default": 95.5 },
        "status": {
            "type": "string",
            "enum": ["active", "inactive", "pending"],
            "default": "active",
        },
        "verified": { "type": "boolean", "default": true },
    });
    let enums = json!({
        "untitledSingle": plain,
        "titledSingle": { "type": "string", "oneOf": titled },
        "legacyEnum": with(plain.clone(), json!({ "enumNames": ["A", "B"] })),
        "untitledMulti": { "type": "array", "items": plain },
        "titledMulti": { "type": "array", "items": { "anyOf": titled } },
    });
    let needs = |name: &str| json!({ "required": [name] });
    let rich_schema = json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "additionalProperties": false,
        "$defs": { "address": { "$anchor": "addressDef", "type": "object" } },
        "properties": { "address": { "$ref": "#/$defs/address" }, "phone": {}, "email": {} },
        "allOf": [{ "anyOf": [needs("phone"), needs("email")] }],
        "if": needs("address"), "then": needs("phone"), "else": needs("email"),
    });
    let mirrored = json!({
        "type": "object",
        "properties": { "region": { "type": "string", "x-mcp-header": "Region" } },
    });
    let missing = json!({
        "code": -32021,
        "message": "needs sampling",
        "data": { "requiredCapabilities": { "sampling": {} } },
    });
    let task = |name: &str, task: Value| with(tool(name, "For the suite"), json!({ "task": task }));
    let failure = json!({ "isError": true, "content": [text("it failed")] });
    vec![
        with(
            tool("greet", "For the suite"),
            json!({ "result": { "content": [text("Hello, <name>!")] } }),
        ),
        task("slow_compute", json!({})),
        task(
            "failing_job",
            json!({ "isRequired": true, "seconds": 1, "result": failure }),
        ),
        task(
            "protocol_error_job",
            json!({ "error": { "code": -32603, "message": "it broke" } }),
        ),
        task(
            "confirm_delete",
            json!({ "ask": { "sure": elicitation() } }),
        ),
        task(
            "multi_input",
            json!({ "ask": { "first": elicitation(), "second": elicitation() } }),
        ),
        with(
            task("test_tool_with_task", json!({ "isRequired": true })),
            json!({ "steps": [{ "ask": { "user_name": elicitation() } }] }),
        ),
        gives("simple_text", json!([text("plain")])),
        gives("image_content", json!([image()])),
        gives(
            "audio_content",
            json!([{ "type": "audio", "data": "UklGRg==", "mimeType": "audio/wav" }]),
        ),
        gives("embedded_resource", json!([embedded("test://embedded")])),
        gives(
            "multiple_content_types",
            json!([text("plain"), image(), embedded("test://embedded")]),
        ),
        named(
            "error_handling",
            json!({ "result": { "isError": true, "content": [text("it failed")] } }),
        ),
        named("header", json!({ "inputSchema": mirrored })),
        named(
            "",
            json!({ "name": "json_schema_2020_12_tool", "inputSchema": rich_schema }),
        ),
        does(
            "tool_with_logging",
            json!([log, pause, log, pause, log, pause]),
        ),
        does("logging_tool", json!([log])),
        does(
            "tool_with_progress",
            json!([
                { "progress": 0 }, pause,
                { "progress": 50 }, pause,
                { "progress": 100 }, pause,
            ]),
        ),
        does("missing_capability", json!([{ "error": missing }])),
        does("trigger_tool_change", json!([{ "grow": "tools" }])),
        does("trigger_prompt_change", json!([{ "grow": "prompts" }])),
        does(
            "input_required_result_multi_round",
            json!([{ "ask": { "step1": elicitation() } }, { "ask": { "step2": elicitation() } }]),
        ),
        asks("sampling", json!({ "it": sampling })),
        asks("elicitation", json!({ "it": elicitation() })),
        asks("streaming_elicitation", json!({ "it": elicitation() })),
        asks(
            "elicitation_sep1034_defaults",
            json!({ "it": form(defaults) }),
        ),
        asks("elicitation_sep1330_enums", json!({ "it": form(enums) })),
        asks(
            "input_required_result_elicitation",
            json!({ "user_name": elicitation() }),
        ),
        asks(
            "input_required_result_sampling",
            json!({ "capital_question": sampling }),
        ),
        asks(
            "input_required_result_list_roots",
            json!({ "client_roots": roots }),
        ),
        asks(
            "input_required_result_request_state",
            json!({ "confirm": elicitation() }),
        ),
        asks(
            "input_required_result_tampered_state",
            json!({ "confirm": elicitation() }),
        ),
        asks(
            "input_required_result_capabilities",
            json!({ "it": sampling }),
        ),
        asks(
            "input_required_result_multiple_inputs",
            json!({ "user_name": elicitation(), "greeting": sampling, "client_roots": roots }),
        ),
    ]
}

fn prompts() -> Vec<Value> {
    let prompt = |name: &str, content: Value| {
        let result = json!({ "messages": [{ "role": "user", "content": content }] });
        json!({ "name": format!("test_{name}"), "description": "For the suite", "result": result })
    };
    vec![
        prompt("simple_prompt", text("plain")),
        prompt("prompt_with_arguments", text("<arg1> and <arg2>")),
        prompt("prompt_with_embedded_resource", embedded("<resourceUri>")),
        prompt("prompt_with_image", image()),
        with(
            prompt("input_required_result_prompt", text("plain")),
            json!({ "steps": [{ "ask": { "user_context": elicitation() } }] }),
        ),
    ]
}

fn resources() -> [Value; 3] {
    let resource = |name: &str| {
        let uri = format!("test://{name}");
        json!({ "name": name, "uri": uri, "description": "For the suite" })
    };
    let blob = json!({
        "contents": [{ "uri": "test://static-binary", "mimeType": "image/png", "blob": PNG }],
    });
    [
        resource("static-text"),
        with(resource("static-binary"), json!({ "result": blob })),
        resource("watched-resource"),
    ]
}
