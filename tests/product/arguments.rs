//! The server judges arguments that some reading of its schema allows.

use crate::support::*;

/// A home whose server has one tool, `a::t`, with this schema and these further keys.
fn with_schema(schema: Value, more: Value) -> Scratch {
    let definition = with(
        tool("t", "Takes a picture"),
        json!({ "inputSchema": schema }),
    );
    Scratch::with_fixture(json!({ "offers": { "tools": [with(definition, more)] } }))
}

fn required_with_default() -> Value {
    json!({ "properties": { "kind": { "enum": ["png"], "default": "png" } }, "required": ["kind"] })
}

#[test]
fn a_required_field_with_a_default_may_be_left_out() {
    let scratch = with_schema(required_with_default(), json!({}));
    assert_eq!(scratch.window().ok("a::t", json!({})), "{}");
}

#[test]
fn a_servers_complaint_about_doubtful_arguments_gets_the_signature() {
    let result = json!({ "content": [{ "type": "text", "text": "no kind" }], "isError": true });
    let scratch = with_schema(required_with_default(), json!({ "result": result }));
    let mut window = scratch.window();
    assert_eq!(
        window.refusal("a::t", json!({})),
        "no kind\nSignature: a::t(kind: \"png\" = \"png\")"
    );
    assert_eq!(window.refusal("a::t", json!({ "kind": "png" })), "no kind");
}

#[test]
fn an_invalid_params_error_gets_the_signature() {
    let steps = json!([{ "error": { "code": -32602, "message": "no" } }]);
    let scratch = with_schema(required_with_default(), json!({ "steps": steps }));
    let refusal = scratch.window().refusal("a::t", json!({ "kind": "png" }));
    assert_has(&refusal, &["-32602: no", "Signature: a::t("]);
    assert_eq!(scratch.journal("a", "tools/call").len(), 1);
}

#[test]
fn parameters_behind_a_reference_show_in_the_card_and_the_signature() {
    let inner = json!({ "properties": { "path": { "type": "string" } }, "required": ["path"] });
    let scratch = with_schema(
        json!({ "$ref": "#/$defs/In", "$defs": { "In": inner } }),
        json!({}),
    );
    let mut window = scratch.window();
    assert_has(
        &window.search_text(json!({ "query": "picture" })),
        &["[a::t] (path*)"],
    );
    assert_has(&window.refusal("a::t", json!({})), &["a::t(path*: string)"]);
}
