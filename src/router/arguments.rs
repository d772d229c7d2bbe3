//! Checks arguments against a tool's schema, after fixing mistakes that have only one reading.

use jsonschema::ValidationError;
use jsonschema::error::ValidationErrorKind;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::failure::Failure;
use super::signature::{self, branches, is_required};
use crate::base::{Json, text};
use crate::catalog::Tool;

const SHOWN_ERRORS: usize = 5;

/// Reads a call's arguments, which may be an object, a string that holds one, or nothing.
pub fn as_object(arguments: Value) -> Result<Json, Failure> {
    let refuse = |found: String| {
        Failure::Invalid(format!(
            r#"`arguments` must be a JSON object, such as {{"name": "value"}}; {found}."#
        ))
    };
    match arguments {
        Value::Object(fields) => Ok(fields),
        Value::Null => Ok(Json::new()),
        Value::String(text) if text.trim().is_empty() => Ok(Json::new()),
        Value::String(text) => serde_json::from_str(&text).map_err(|error| {
            refuse(format!(
                "this string holds none ({})",
                text::head(&error.to_string(), 200)
            ))
        }),
        other => Err(refuse(format!("this is of type {}", type_of(&other)))),
    }
}

/// Validates arguments, fixing them first if they are not valid as they are.
///
/// The error names each faulty field and shows the tool's signature, but never a value.
pub(super) fn check(tool: &Tool, arguments: &mut Value) -> Result<(), Failure> {
    let Some(validator) = tool.validator() else {
        return Ok(());
    };
    if validator.is_valid(arguments) {
        return Ok(());
    }
    let schema = tool.checked_schema();
    fix(arguments, &[&schema], &schema);
    let problems: Vec<_> = validator
        .iter_errors(arguments)
        .filter(|error| {
            !matches!(
                error.kind(),
                ValidationErrorKind::BacktrackLimitExceeded { .. }
            )
        })
        .take(SHOWN_ERRORS)
        .map(|error| describe(&error))
        .collect();
    if problems.is_empty() {
        return Ok(());
    }
    Err(Failure::Invalid(format!(
        "Invalid arguments: {}.\nSignature: {}({})",
        problems.join("; "),
        tool.id,
        signature::parameters(&schema)
    )))
}

/// Validates the arguments of one of the router's own tools, and reads them as a `T`.
pub fn typed<T: DeserializeOwned>(tool: &Tool, mut arguments: Value) -> Result<T, Failure> {
    check(tool, &mut arguments)?;
    serde_path_to_error::deserialize(arguments)
        .map_err(|error| Failure::Invalid(format!("Invalid arguments for {}: {error}.", tool.id)))
}

fn describe(error: &ValidationError<'_>) -> String {
    let field = error
        .instance_path()
        .as_str()
        .trim_start_matches('/')
        .replace('/', ".");
    let subject = if field.is_empty() {
        "arguments".to_owned()
    } else {
        format!("`{field}`")
    };
    let problem = text::one_line(&error.masked_with(&subject).to_string(), 300);
    let omits_subject = matches!(
        error.kind(),
        ValidationErrorKind::Required { .. }
            | ValidationErrorKind::AdditionalProperties { .. }
            | ValidationErrorKind::Constant { .. }
    );
    if omits_subject && !field.is_empty() {
        format!("{problem} in {subject}")
    } else {
        problem
    }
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

/// Whether a plain schema allows values of a type. One that names no type allows any.
fn allows_type(schema: &Value, kind: &str) -> bool {
    let fits = |declared: &Value| declared == kind || (declared == "number" && kind == "integer");
    match (&schema["type"], schema["enum"].as_array()) {
        (Value::Array(declared), _) => declared.iter().any(fits),
        (Value::Null, Some(choices)) => choices.iter().any(|choice| type_of(choice) == kind),
        (Value::Null, None) => true,
        (declared, _) => fits(declared),
    }
}

/// Decodes JSON that was sent as a string, and drops nulls that stand for "not given".
///
/// `schemas` are all those that may apply to `value`.
fn fix(value: &mut Value, schemas: &[&Value], root: &Value) {
    let any_allows = |schemas: &[&Value], kind| {
        let mut plain = schemas.iter().flat_map(|schema| branches(schema, root));
        plain.any(|schema| allows_type(schema, kind))
    };
    if let Value::String(text) = value
        && !any_allows(schemas, "string")
        && let Ok(decoded) = serde_json::from_str::<Value>(text)
        && any_allows(schemas, type_of(&decoded))
    {
        *value = decoded;
    }
    let schemas: Vec<_> = schemas
        .iter()
        .flat_map(|schema| branches(schema, root))
        .take(64)
        .collect();
    match value {
        Value::Array(items) => {
            let inner: Vec<_> = schemas
                .iter()
                .filter_map(|schema| schema.get("items"))
                .collect();
            for item in items {
                fix(item, &inner, root);
            }
        }
        Value::Object(fields) => fields.retain(|name, field| {
            let inner: Vec<_> = schemas
                .iter()
                .filter_map(|schema| property(schema, name))
                .collect();
            fix(field, &inner, root);
            // Models that must fill in every field write null for "not given".
            let means_not_given = field.is_null()
                && !inner.is_empty()
                && !any_allows(&inner, "null")
                && !schemas.iter().any(|schema| is_required(schema, name));
            !means_not_given
        }),
        _ => {}
    }
}

fn property<'a>(schema: &'a Value, name: &str) -> Option<&'a Value> {
    let of_any_name = schema
        .get("additionalProperties")
        .filter(|it| it.is_object());
    schema["properties"].get(name).or(of_any_name)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn checked(schema: Value, mut arguments: Value) -> Result<Value, String> {
        let tool = Tool::standalone(&json!({ "name": "t", "inputSchema": schema }));
        check(&tool, &mut arguments)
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
        assert_eq!(checked(schema(), given), Ok(meant));
    }

    #[test]
    fn null_reaches_a_nullable_field() {
        let fields = json!({ "a": { "type": "string", "nullable": true }, "b": { "enum": ["x"], "nullable": true } });
        let nulls = json!({ "a": null, "b": null });
        assert_eq!(
            checked(
                json!({ "properties": fields, "required": ["a"] }),
                nulls.clone()
            ),
            Ok(nulls)
        );
    }

    #[test]
    fn an_error_describes_the_fields_without_their_values() {
        let error = checked(schema(), json!({ "count": "five" })).unwrap_err();
        for part in [
            "`count`",
            "\"content\" is a required",
            "t(fields: {a: integer}|null, content*: string, \
             either: string|number, list: [boolean]",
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
            assert_eq!(
                checked(schema, json!({ "a": "1" })),
                Ok(json!({ "a": "1" }))
            );
        }
    }
}
