//! Reads JSON Schemas loosely, and writes a tool's parameters as a compact typed signature.

use serde_json::Value;

use crate::base::text;

/// How far `$ref` and combinators are followed. They can go round in circles.
const MAX_HOPS: usize = 4;
/// How many levels of nested objects and arrays a signature spells out.
const SHOWN_DEPTH: usize = 2;

/// Returns the plain schemas that `schema` leads to through `$ref` and combinators.
pub(super) fn branches<'a>(schema: &'a Value, root: &'a Value) -> Vec<&'a Value> {
    branches_within(schema, root, MAX_HOPS)
}

fn branches_within<'a>(schema: &'a Value, root: &'a Value, hops: usize) -> Vec<&'a Value> {
    let mut found = Vec::new();
    if hops > 0 {
        let target = schema["$ref"]
            .as_str()
            .and_then(|reference| root.pointer(reference.strip_prefix('#')?));
        let listed = ["anyOf", "oneOf", "allOf"]
            .into_iter()
            .filter_map(|key| schema[key].as_array())
            .flatten();
        for inner in target.into_iter().chain(listed).take(16) {
            found.extend(branches_within(inner, root, hops - 1));
        }
    }
    if found.is_empty() || schema.get("type").or(schema.get("properties")).is_some() {
        found.push(schema);
    }
    found
}

pub(super) fn is_required(schema: &Value, name: &str) -> bool {
    schema["required"]
        .as_array()
        .is_some_and(|all| all.iter().any(|required| required == name))
}

/// Writes the parameters of an input schema, such as `path*: string, lines: [integer]`.
pub(super) fn parameters(schema: &Value) -> String {
    fields(schema, schema, SHOWN_DEPTH)
}

fn fields(schema: &Value, root: &Value, depth: usize) -> String {
    let mut fields = Vec::new();
    for (name, inner) in schema["properties"]
        .as_object()
        .into_iter()
        .flatten()
        .take(100)
    {
        let mark = if is_required(schema, name) { "*" } else { "" };
        fields.push(format!(
            "{name}{mark}: {}",
            alternatives(inner, root, depth)
        ));
    }
    text::one_line(&fields.join(", "), 2000)
}

fn alternatives(schema: &Value, root: &Value, depth: usize) -> String {
    let shapes = branches(schema, root)
        .into_iter()
        .take(8)
        .map(|branch| shape(branch, root, depth));
    Vec::from_iter(shapes).join("|")
}

fn shape(schema: &Value, root: &Value, depth: usize) -> String {
    if let Some(choices) = schema["enum"].as_array() {
        return Vec::from_iter(choices.iter().take(20).map(Value::to_string)).join("|");
    }
    if depth > 0 {
        if let Some(items) = schema.get("items") {
            return format!("[{}]", alternatives(items, root, depth - 1));
        }
        if schema.get("properties").is_some() {
            return format!("{{{}}}", fields(schema, root, depth - 1));
        }
    }
    match &schema["type"] {
        Value::Array(kinds) => Vec::from_iter(kinds.iter().filter_map(Value::as_str)).join("|"),
        kind => kind.as_str().unwrap_or("any").to_owned(),
    }
}
