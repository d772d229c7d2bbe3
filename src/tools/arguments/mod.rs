//! Checks arguments against a tool's schema, after fixing mistakes that have only one reading.

pub mod envelope;
mod validation;

use std::sync::LazyLock;

use regex::Regex;
use rmcp::model::ErrorCode;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::base::{offload, text};
use crate::catalog::schema::{branches, has_default, list, lists_as_required};
use crate::catalog::{Tool, signature};
use crate::session::Failure;
use crate::wire::{self, Payload};
pub use envelope::as_object;
use validation::{allows_type, type_of, validate};

const SIGNATURE_CHARS: usize = 2000;

/// How sure the router is of arguments that it lets through.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Confidence {
    Certain,
    /// The server may read its schema more strictly.
    Doubtful,
}

/// Estimates the work of [`check`], as the bytes of JSON that would take as long to parse.
pub fn cost_of_check(tool: &Tool, arguments: &Value) -> usize {
    // Each value may be compared with each choice in the schema.
    tool.bytes()
        .saturating_mul(1 + offload::size_of_value(arguments) / 256)
}

/// Validates arguments, fixing them first if they are not valid as they are.
///
/// The error names each faulty field and shows the tool's signature, but never a value.
pub fn check(tool: &Tool, arguments: &mut Value) -> Result<Confidence, Failure> {
    envelope::check_unwrapped(tool, arguments)?;
    let schema = tool.input_schema();
    let mut verdict = validate(arguments, schema);
    if !verdict.problems.is_empty() {
        fix(arguments, &[schema], schema);
        verdict = validate(arguments, schema);
    }
    if verdict.problems.is_empty() {
        return Ok(if verdict.has_doubts {
            Confidence::Doubtful
        } else {
            Confidence::Certain
        });
    }
    let problems = Vec::from_iter(verdict.problems.iter().map(ToString::to_string));
    Err(Failure::invalid(format!(
        "Invalid arguments: {}.\n{}",
        problems.join("; "),
        signature_line(tool)
    )))
}

/// Adds the tool's signature to a server's reply, if that may be a complaint about the arguments.
pub fn explain_complaint(
    tool: &Tool,
    confidence: Confidence,
    reply: &mut Result<Payload, Failure>,
) {
    static COMPLAINT: LazyLock<Regex> = LazyLock::new(|| {
        let words = r"-32602|validation|(invalid|missing|required|unknown) (arg|param|input|field)";
        Regex::new(&format!("(?i-u:{words})|参数")).expect("a fixed pattern")
    });
    let is_complaint = |said: &str| {
        confidence == Confidence::Doubtful || COMPLAINT.is_match(text::head(said, 2000))
    };
    match reply {
        Ok(result) if result.is_error() && is_complaint(&result.text()) => {
            if let Some(Value::Array(blocks)) = result.get_mut("content") {
                blocks.push(wire::text_block(signature_line(tool)));
            }
        }
        Err(Failure::Rpc { error, .. })
            if error.code == ErrorCode::INVALID_PARAMS
                || (error.code.0 != wire::URL_ELICITATION_REQUIRED
                    && is_complaint(&error.message)) =>
        {
            let said = text::head(&error.message, 2000);
            error.message = format!("{said}\n{}", signature_line(tool)).into();
        }
        _ => {}
    }
}

fn signature_line(tool: &Tool) -> String {
    let parameters = signature::of(tool.input_schema(), SIGNATURE_CHARS);
    format!("Signature: {}({parameters})", tool.id)
}

/// Validates the arguments of one of the router's own tools, and reads them as a `T`.
pub fn typed<T: DeserializeOwned>(tool: &Tool, mut arguments: Value) -> Result<T, Failure> {
    check(tool, &mut arguments)?;
    serde_path_to_error::deserialize(arguments)
        .map_err(|error| Failure::invalid(format!("Invalid arguments for {}: {error}.", tool.id)))
}

/// Whether a plain schema allows some value of a kind. Its choices count for more than its type.
fn allows_kind(schema: &Value, kind: &str) -> bool {
    match list(schema, "enum") {
        choices if choices.is_empty() || schema.get("type").is_some() => allows_type(schema, kind),
        choices => choices.iter().any(|choice| type_of(choice) == kind),
    }
}

/// Whether a value for an optional field can only mean "not given". Models that must fill in
/// every field write null or an empty string for that.
fn is_placeholder(value: &Value, schemas: &[&Value]) -> bool {
    let allows_it = |schema: &&Value| {
        let choices = list(schema, "enum");
        let is_a_choice = value.is_null() || choices.is_empty() || choices.contains(value);
        is_a_choice && allows_kind(schema, type_of(value))
    };
    (value.is_null() || value == "") && !schemas.is_empty() && !schemas.iter().any(allows_it)
}

/// Decodes JSON that was sent as a string, and drops placeholders that stand for "not given".
///
/// `schemas` are all those that may apply to `value`.
fn fix(value: &mut Value, schemas: &[&Value], root: &Value) {
    let schemas = branches(schemas, root);
    let any_allows = |kind| schemas.iter().any(|schema| allows_kind(schema, kind));
    if let Value::String(text) = value
        && !any_allows("string")
        && let Some(decoded) = decode(text)
        && any_allows(type_of(&decoded))
    {
        *value = decoded;
    }
    match value {
        Value::Array(items) => {
            let inner = Vec::from_iter(schemas.iter().filter_map(|schema| schema.get("items")));
            for item in items {
                fix(item, &inner, root);
            }
        }
        Value::Object(fields) => fields.retain(|name, field| {
            let inner = Vec::from_iter(schemas.iter().filter_map(|schema| property(schema, name)));
            fix(field, &inner, root);
            let is_required = schemas.iter().any(|schema| lists_as_required(schema, name))
                && !inner.iter().any(|schema| has_default(schema, root));
            is_required || !is_placeholder(field, &branches(&inner, root))
        }),
        _ => {}
    }
}

/// Reads JSON, or a boolean as Python writes it.
fn decode(text: &str) -> Option<Value> {
    match text {
        "True" | "TRUE" => Some(true.into()),
        "False" | "FALSE" => Some(false.into()),
        _ => wire::parse_tree(text).ok(),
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
            .map(|_| arguments)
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
        let given = json!({ "fields": "{\"a\":\"1\"}", "content": "{\"a\":1}", "either": "5", "list": ["true", "False"], "count": null });
        let meant = json!({ "fields": { "a": 1 }, "content": "{\"a\":1}", "either": "5", "list": [true, false] });
        assert_eq!(checked(schema(), given), Ok(meant));
    }

    #[test]
    fn an_empty_string_is_dropped_only_where_it_cannot_be_meant() {
        let fields = json!({
            "size": { "type": "integer" },
            "span": { "type": "string", "enum": ["day"] },
            "word": { "type": "string" },
        });
        let given = json!({ "size": "", "span": "", "word": "" });
        assert_eq!(
            checked(json!({ "properties": fields }), given),
            Ok(json!({ "word": "" }))
        );
    }

    #[test]
    fn an_odd_keyword_does_not_stop_the_fixing_of_other_fields() {
        let fields =
            json!({ "a": { "$ref": "#/gone", "minimum": "x" }, "n": { "type": "integer" } });
        let given = json!({ "a": 1, "n": "5" });
        assert_eq!(
            checked(json!({ "properties": fields }), given),
            Ok(json!({ "a": 1, "n": 5 }))
        );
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
