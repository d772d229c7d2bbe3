//! Makes servers' definitions valid for the lists that the router puts together.
//!
//! A client's SDK drops a whole list for one odd item, and with it every other server's items.

use serde_json::{Value, json};

use crate::base::Json;

/// Whether an optional key of a definition, or of one of its parts, has a value that MCP allows.
fn is_allowed(key: &str, value: &Value) -> bool {
    match key {
        "title" | "description" | "mimeType" | "lastModified" => value.is_string(),
        "readOnlyHint" | "destructiveHint" | "idempotentHint" | "openWorldHint" | "required" => {
            value.is_boolean()
        }
        "size" | "priority" => value.is_number(),
        "annotations" | "_meta" => value.is_object(),
        "arguments" | "icons" | "audience" => value.is_array(),
        _ => !value.is_null(),
    }
}

/// Repairs a tool, a prompt, a resource or a template.
pub fn repair(definition: &mut Json) {
    definition.retain(|key, value| is_allowed(key, value));
    let address = definition.get("uri").or(definition.get("uriTemplate"));
    if let Some(address) = address.cloned()
        && !definition.get("name").is_some_and(Value::is_string)
    {
        definition.insert("name".into(), address);
    }
    for (key, value) in definition {
        match (key.as_str(), value) {
            ("inputSchema", Value::Object(schema)) => repair_input_schema(schema),
            ("annotations", Value::Object(fields)) => fields.retain(|key, it| is_allowed(key, it)),
            ("arguments", Value::Array(items)) => repair_items(items, "name"),
            ("icons", Value::Array(items)) => repair_items(items, "src"),
            _ => {}
        }
    }
}

/// Repairs each definition of a list.
pub fn repaired(mut definitions: Vec<Value>) -> Vec<Value> {
    definitions
        .iter_mut()
        .filter_map(Value::as_object_mut)
        .for_each(repair);
    definitions
}

/// Keeps the items that have text under `key`, less their odd optional keys.
fn repair_items(items: &mut Vec<Value>, key: &str) {
    items.retain(|item| item[key].is_string());
    for item in items.iter_mut().filter_map(Value::as_object_mut) {
        item.retain(|key, value| is_allowed(key, value));
    }
}

fn repair_input_schema(schema: &mut Json) {
    schema.insert("type".into(), "object".into());
    schema.retain(|keyword, value| match (keyword.as_str(), value) {
        ("properties", Value::Object(properties)) => {
            for property in properties.values_mut().filter(|it| !it.is_object()) {
                *property = json!({});
            }
            true
        }
        ("required", Value::Array(names)) => {
            names.retain(Value::is_string);
            true
        }
        ("properties" | "required", _) => false,
        ("$schema", dialect) => dialect.is_string(),
        _ => true,
    });
}
