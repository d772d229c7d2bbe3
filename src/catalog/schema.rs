//! Reads a tool's JSON Schema loosely, through `$ref` and combinators, in bounded time.

use std::collections::HashSet;

use indexmap::IndexMap;
use serde_json::Value;

/// How many schemas one walk visits. References can go round in circles, and fan out.
const MAX_VISITS: usize = 64;

/// A property of an object, wherever in its schema it is declared.
pub struct Parameter<'a> {
    pub name: &'a str,
    pub schema: &'a Value,
    /// Whether a caller must always give it. One with a default need not.
    pub is_required: bool,
}

/// Returns the schema that `$ref` points to, if it is within `root`.
pub fn referenced<'a>(schema: &Value, root: &'a Value) -> Option<&'a Value> {
    root.pointer(schema["$ref"].as_str()?.strip_prefix('#')?)
}

/// Returns the items of the list under `keyword`, or none if it is no list.
pub fn list<'a>(schema: &'a Value, keyword: &str) -> &'a [Value] {
    schema[keyword].as_array().map_or(&[], Vec::as_slice)
}

/// Returns `schemas`, and all that they lead to through `$ref` and the `combinators`.
fn reachable<'a>(schemas: &[&'a Value], root: &'a Value, combinators: &[&str]) -> Vec<&'a Value> {
    let mut found: Vec<&Value> = Vec::new();
    let mut waiting: Vec<&Value> = schemas.iter().take(MAX_VISITS).rev().copied().collect();
    while let Some(schema) = waiting.pop()
        && found.len() < MAX_VISITS
    {
        if found.iter().any(|seen| std::ptr::eq(*seen, schema)) {
            continue;
        }
        found.push(schema);
        for keyword in combinators {
            waiting.extend(list(schema, keyword).iter().take(MAX_VISITS).rev());
        }
        waiting.extend(referenced(schema, root));
    }
    found
}

/// Returns every schema that may apply where one of `schemas` does, less those that only lead on.
pub fn branches<'a>(schemas: &[&'a Value], root: &'a Value) -> Vec<&'a Value> {
    const COMBINATORS: [&str; 3] = ["anyOf", "oneOf", "allOf"];
    let only_leads_on = |schema: &Value| {
        let has_parts = COMBINATORS.iter().any(|it| !list(schema, it).is_empty());
        let has_own_shape = schema.get("type").or(schema.get("properties")).is_some();
        !has_own_shape && (has_parts || referenced(schema, root).is_some())
    };
    let mut found = reachable(schemas, root, &COMBINATORS);
    found.retain(|schema| !only_leads_on(schema));
    found
}

/// Whether the server fills in a value that is left out.
pub fn has_default(schema: &Value, root: &Value) -> bool {
    let parts = reachable(&[schema], root, &["allOf"]);
    parts.iter().any(|part| part.get("default").is_some())
}

pub fn lists_as_required(schema: &Value, name: &str) -> bool {
    list(schema, "required").iter().any(|it| it == name)
}

/// Lists the properties of an object's schema, with those of all its alternatives.
pub fn parameters<'a>(schema: &'a Value, root: &'a Value) -> Vec<Parameter<'a>> {
    let mut declared = IndexMap::new();
    for branch in branches(&[schema], root) {
        for (name, schema) in branch["properties"].as_object().into_iter().flatten() {
            declared.entry(name.as_str()).or_insert(schema);
        }
    }

    // What all parts require, and for each `anyOf` or `oneOf` what each alternative does.
    let parts = reachable(&[schema], root, &["allOf"]);
    let always = required_names(&parts);
    let mut choices: Vec<Vec<HashSet<&str>>> = Vec::new();
    for part in &parts {
        for keyword in ["anyOf", "oneOf"] {
            let alternatives = list(part, keyword).iter().take(MAX_VISITS);
            let of_one = |it| required_names(&reachable(&[it], root, &["allOf"]));
            choices.push(alternatives.map(of_one).collect());
        }
    }
    choices.retain(|choice| !choice.is_empty());

    let mut parameters = Vec::new();
    for (name, schema) in declared {
        let in_each = |choice: &Vec<HashSet<&str>>| choice.iter().all(|it| it.contains(name));
        let is_listed = always.contains(name) || choices.iter().any(in_each);
        parameters.push(Parameter {
            name,
            schema,
            is_required: is_listed && !has_default(schema, root),
        });
    }
    parameters
}

fn required_names<'a>(parts: &[&'a Value]) -> HashSet<&'a str> {
    let names = parts.iter().flat_map(|part| list(part, "required"));
    names.filter_map(Value::as_str).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn marked(schema: Value) -> Vec<String> {
        let mark =
            |it: &Parameter<'_>| format!("{}{}", it.name, if it.is_required { "*" } else { "" });
        parameters(&schema, &schema).iter().map(mark).collect()
    }

    fn object(names: &[&str]) -> Value {
        let properties = Value::from_iter(names.iter().map(|name| (*name, json!({}))));
        json!({ "properties": properties, "required": names })
    }

    #[test]
    fn finds_parameters_behind_a_reference_and_all_of() {
        let schema = json!({
            "allOf": [{ "$ref": "#/$defs/In" }, object(&["b"])],
            "$defs": { "In": object(&["a"]) },
        });
        assert_eq!(marked(schema), ["a*", "b*"]);
    }

    #[test]
    fn requires_only_what_every_alternative_does() {
        for keyword in ["anyOf", "oneOf"] {
            let schema = json!({ keyword: [object(&["kind", "a"]), object(&["kind", "b"])] });
            assert_eq!(marked(schema), ["kind*", "a", "b"]);
        }
    }

    #[test]
    fn a_parameter_with_a_default_is_not_required() {
        let schema = json!({ "properties": { "a": { "default": 1 } }, "required": ["a"] });
        assert_eq!(marked(schema), ["a"]);
    }

    #[test]
    fn a_circle_of_references_ends() {
        assert!(marked(json!({ "anyOf": [{ "$ref": "#" }, { "$ref": "#" }] })).is_empty());
    }
}
