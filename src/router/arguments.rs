//! Checks arguments against a tool's schema, after mending the slips that can mean only one thing.

use jsonschema::error::ValidationErrorKind;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Failure;
use crate::base::{Json, text};
use crate::catalog::Tool;

const SHOWN_ERRORS: usize = 5;
/// Of `$ref` and combinators, which can go round in circles.
const MAX_HOPS: usize = 4;

/// An object, a string that holds one, or nothing.
pub fn as_object(arguments: Value) -> Result<Json, Failure> {
    let refuse = |found: &str| {
        Failure::Invalid(format!(
            "`arguments` must be a JSON object, such as {{\"name\": \"value\"}}; {found}."
        ))
    };
    match arguments {
        Value::Object(fields) => Ok(fields),
        Value::Null => Ok(Json::new()),
        Value::String(text) if text.trim().is_empty() => Ok(Json::new()),
        Value::String(text) => serde_json::from_str(&text).map_err(|error| {
            refuse(&format!(
                "this string holds none ({})",
                text::head(&error.to_string(), 200)
            ))
        }),
        other => Err(refuse(&format!("this is of type {}", type_of(&other)))),
    }
}

/// Arguments that are valid as they are stay untouched.
pub fn fit(tool: &Tool, arguments: &mut Value) -> Result<(), Failure> {
    let Some(validator) = tool
        .validator()
        .filter(|validator| !validator.is_valid(arguments))
    else {
        return Ok(());
    };
    let schema = tool.checked_schema();
    mend(arguments, &[&schema], &schema);
    let errors = validator.iter_errors(arguments).filter(|error| {
        !matches!(
            error.kind(),
            ValidationErrorKind::BacktrackLimitExceeded { .. }
        )
    });
    let describe = |error: jsonschema::ValidationError<'_>| {
        let field = error
            .instance_path()
            .as_str()
            .trim_start_matches('/')
            .replace('/', ".");
        text::one_line(
            &error
                .masked_with(if field.is_empty() {
                    "arguments".to_owned()
                } else {
                    format!("`{field}`")
                })
                .to_string(),
            300,
        ) + &if field.is_empty()
            || !matches!(
                error.kind(),
                ValidationErrorKind::Required { .. }
                    | ValidationErrorKind::AdditionalProperties { .. }
                    | ValidationErrorKind::Constant { .. }
            ) {
            String::new()
        } else {
            format!(" in `{field}`")
        }
    };
    match &errors.take(SHOWN_ERRORS).map(describe).collect::<Vec<_>>()[..] {
        [] => Ok(()),
        problems => Err(Failure::Invalid(format!(
            "Invalid arguments: {}.\nSignature: {}({})",
            problems.join("; "),
            tool.id,
            fields_of(&schema, &schema, 2)
        ))),
    }
}

/// The arguments of one of the router's own tools.
pub fn typed<T: DeserializeOwned>(tool: &Tool, mut arguments: Value) -> Result<T, Failure> {
    fit(tool, &mut arguments)?;
    serde_path_to_error::deserialize(arguments)
        .map_err(|error| Failure::Invalid(format!("Invalid arguments for {}: {error}.", tool.id)))
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

/// The plain schemas that `schema` leads to.
fn branches<'a>(schema: &'a Value, root: &'a Value, hops: usize) -> Vec<&'a Value> {
    let target = schema["$ref"]
        .as_str()
        .and_then(|reference| root.pointer(reference.strip_prefix('#')?));
    let listed = ["anyOf", "oneOf", "allOf"]
        .into_iter()
        .filter_map(|key| schema[key].as_array())
        .flatten();
    let mut found: Vec<_> = target
        .into_iter()
        .chain(listed)
        .filter(|_| hops > 0)
        .take(16)
        .flat_map(|inner| branches(inner, root, hops - 1))
        .collect();
    if found.is_empty() || schema.get("type").or(schema.get("properties")).is_some() {
        found.push(schema);
    }
    found
}

/// A schema that names no type may take any.
fn may_take(schema: &Value, kind: &str) -> bool {
    let fits = |declared: &Value| declared == kind || declared == "number" && kind == "integer";
    match (&schema["type"], schema["enum"].as_array()) {
        (Value::Array(declared), _) => declared.iter().any(fits),
        (Value::Null, Some(choices)) => choices.iter().any(|choice| type_of(choice) == kind),
        (Value::Null, None) => true,
        (declared, _) => fits(declared),
    }
}

fn mend(value: &mut Value, schemas: &[&Value], root: &Value) {
    let takes = |schemas: &[&Value], kind| {
        schemas
            .iter()
            .flat_map(|it| branches(it, root, MAX_HOPS))
            .any(|it| may_take(it, kind))
    };
    if let Value::String(text) = value
        && !takes(schemas, "string")
        && let Ok(decoded) = serde_json::from_str::<Value>(text)
        && takes(schemas, type_of(&decoded))
    {
        *value = decoded;
    }
    let schemas: Vec<_> = schemas
        .iter()
        .flat_map(|schema| branches(schema, root, MAX_HOPS))
        .take(64)
        .collect();
    match value {
        Value::Array(items) => {
            let inner: Vec<_> = schemas
                .iter()
                .filter_map(|schema| schema.get("items"))
                .collect();
            items.iter_mut().for_each(|item| mend(item, &inner, root));
        }
        Value::Object(fields) => fields.retain(|name, field| {
            let declared = schemas.iter().filter_map(|it| {
                it["properties"]
                    .get(name)
                    .or(it.get("additionalProperties").filter(|it| it.is_object()))
            });
            let inner: Vec<_> = declared.collect();
            let is_required = schemas.iter().any(|schema| {
                schema["required"]
                    .as_array()
                    .is_some_and(|all| all.iter().any(|it| it == name))
            });
            mend(field, &inner, root);
            // Models that must fill every field write null for "not given".
            !field.is_null() || is_required || inner.is_empty() || takes(&inner, "null")
        }),
        _ => {}
    }
}

fn fields_of(schema: &Value, root: &Value, depth: usize) -> String {
    let is_required = |name: &str| {
        schema["required"]
            .as_array()
            .is_some_and(|all| all.iter().any(|it| it == name))
    };
    let field = |(name, inner): (&String, &Value)| {
        format!(
            "{name}{}: {}",
            if is_required(name) { "*" } else { "" },
            shape_of(inner, root, depth)
        )
    };
    text::one_line(
        &schema["properties"]
            .as_object()
            .into_iter()
            .flatten()
            .take(100)
            .map(field)
            .collect::<Vec<_>>()
            .join(", "),
        2000,
    )
}

fn shape_of(schema: &Value, root: &Value, depth: usize) -> String {
    let shape = |schema: &Value| match (schema["enum"].as_array(), &schema["type"]) {
        (Some(choices), _) => choices
            .iter()
            .take(20)
            .map(Value::to_string)
            .collect::<Vec<_>>()
            .join("|"),
        _ if depth > 0 && schema.get("items").is_some() => {
            format!("[{}]", shape_of(&schema["items"], root, depth - 1))
        }
        _ if depth > 0 && schema.get("properties").is_some() => {
            format!("{{{}}}", fields_of(schema, root, depth - 1))
        }
        (_, Value::Array(kinds)) => kinds
            .iter()
            .filter_map(Value::as_str)
            .collect::<Vec<_>>()
            .join("|"),
        (_, kind) => kind.as_str().unwrap_or("any").to_owned(),
    };
    branches(schema, root, MAX_HOPS)
        .into_iter()
        .take(8)
        .map(shape)
        .collect::<Vec<_>>()
        .join("|")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn fitted(schema: Value, mut arguments: Value) -> Result<Value, String> {
        let tool = Tool::standalone(&json!({ "name": "t", "inputSchema": schema }));
        fit(&tool, &mut arguments)
            .map(|()| arguments)
            .map_err(|failure| failure.to_string())
    }

    fn schema() -> Value {
        json!({
            "$defs": { "Fields": { "type": "object", "properties": { "a": { "type": "integer" } } } },
            "properties": {
                "fields": { "anyOf": [{ "$ref": "#/$defs/Fields" }, { "type": "null" }] },
                "content": { "type": "string" },
                "either": { "type": ["string", "number"] },
                "list": { "type": "array", "items": { "type": "boolean" } },
                "count": { "type": "number" },
            },
            "required": ["content"],
        })
    }

    #[test]
    fn decodes_only_where_a_string_cannot_be_meant() {
        let given = json!({ "fields": "{\"a\":\"1\"}", "content": "{\"a\":1}", "either": "5", "list": ["true"], "count": null });
        let meant =
            json!({ "fields": { "a": 1 }, "content": "{\"a\":1}", "either": "5", "list": [true] });
        assert_eq!(fitted(schema(), given), Ok(meant));
    }

    #[test]
    fn null_reaches_a_nullable_field() {
        let fields = json!({ "a": { "type": "string", "nullable": true }, "b": { "enum": ["x"], "nullable": true } });
        let nulls = json!({ "a": null, "b": null });
        assert_eq!(
            fitted(
                json!({ "properties": fields, "required": ["a"] }),
                nulls.clone()
            ),
            Ok(nulls)
        );
    }

    #[test]
    fn an_error_names_each_field_and_shows_the_signature_but_no_value() {
        let error = fitted(schema(), json!({ "count": "five" })).unwrap_err();
        for part in [
            "`count`",
            "\"content\" is a required",
            "t(fields: {a: integer}|null, content*: string, either: string|number, list: [boolean]",
        ] {
            assert!(error.contains(part), "{error}");
        }
        assert!(!error.contains("five"));
    }

    #[test]
    fn a_schema_that_cannot_be_used_blocks_nothing() {
        for schema in [
            json!({ "$ref": "http://127.0.0.1:9/s.json" }),
            json!({ "type": "banana" }),
            json!({ "$ref": "#" }),
        ] {
            assert_eq!(fitted(schema, json!({ "a": "1" })), Ok(json!({ "a": "1" })));
        }
    }
}
