//! Finds the id and the arguments in a call of `execute_tool`, wherever a model put them, as long
//! as there is only one reading.

use std::cell::LazyCell;

use serde_json::Value;

use super::validation::type_of;
use crate::base::{Json, ToolId, text};
use crate::catalog::Tool;
use crate::catalog::schema::parameters;
use crate::session::Failure;
use crate::tools::results::Filter;
use crate::wire;

const ID_KEYS: [&str; 4] = ["id", "tool_id", "tool", "name"];
const ARGUMENT_KEYS: [&str; 2] = ["arguments", "arguments_json"];
const MISNAMED: [&str; 4] = ["args", "params", "parameters", "input"];

/// Cline and n8n add these to every call, after the model has written it.
const OF_HOSTS: [&str; 2] = ["task_progress", "toolCallId"];
/// n8n adds these too. Without its `toolCallId` they may be a tool's parameters.
const OF_N8N: [&str; 4] = ["action", "chatInput", "sessionId", "tool"];

/// Refuses arguments that are inside a second envelope, with which the tool would run on its defaults.
pub fn check_unwrapped(tool: &Tool, arguments: &Value) -> Result<(), Failure> {
    let known = LazyCell::new(|| parameters(tool.input_schema(), tool.input_schema()));
    let is_parameter = |name: &str| known.iter().any(|it| it.name == name);
    let holds_parameters = |value: &Value| {
        as_object(value.clone()).is_ok_and(|inner| inner.keys().any(|it| is_parameter(it)))
    };
    let is_envelope = |key: &&str| {
        arguments
            .get(key)
            .is_some_and(|it| !is_parameter(key) && holds_parameters(it))
    };
    match ARGUMENT_KEYS.into_iter().chain(MISNAMED).find(is_envelope) {
        Some(key) => Err(refuse(&format!(
            "The tool's arguments are wrapped in a further `{key}`"
        ))),
        None => Ok(()),
    }
}

/// Reads a call's arguments, which may be an object, a string that holds one, or nothing.
pub fn as_object(arguments: Value) -> Result<Json, Failure> {
    let refuse = |found: String| {
        Failure::invalid(format!(
            r#"`arguments` must be a JSON object, such as {{"name": "value"}}; {found}."#
        ))
    };
    match arguments {
        Value::Object(fields) => Ok(fields),
        Value::Null => Ok(Json::new()),
        Value::String(text) if text.trim().is_empty() => Ok(Json::new()),
        Value::String(text) => match wire::parse_tree(&text) {
            Ok(Value::Object(fields)) => Ok(fields),
            Ok(other) => Err(refuse(format!(
                "this string holds none (it is of type {})",
                type_of(&other)
            ))),
            Err(error) => Err(refuse(format!(
                "this string holds none ({})",
                text::head(&error.to_string(), 200)
            ))),
        },
        other => Err(refuse(format!("this is of type {}", type_of(&other)))),
    }
}

fn refuse(problem: &str) -> Failure {
    Failure::invalid(format!(
        r#"{problem}. Call it as {{"id": "SERVER::TOOL", "arguments": {{"name": "value"}}}}."#
    ))
}

fn is_blank(value: &Value) -> bool {
    value.is_null()
        || value.as_str().is_some_and(|text| text.trim().is_empty())
        || value.as_object().is_some_and(Json::is_empty)
}

/// Returns the first key that may hold the id and whose text contains `mark`.
fn id_key(fields: &Json, mark: &str) -> Option<&'static str> {
    ID_KEYS.into_iter().find(|key| {
        fields
            .get(*key)
            .and_then(Value::as_str)
            .is_some_and(|id| id.contains(mark))
    })
}

fn take_id(fields: &mut Json) -> Option<String> {
    // A tool's own `id` parameter may stand beside a `tool_id`.
    let key = id_key(fields, ToolId::SEPARATOR).or_else(|| id_key(fields, ""))?;
    let id = fields.shift_remove(key)?;
    fields.retain(|key, other| !ID_KEYS.contains(&key.as_str()) || *other != id);
    // Cards show an id in brackets.
    let id = id
        .as_str()?
        .trim()
        .trim_start_matches('[')
        .trim_end_matches(']');
    Some(id.to_owned())
}

/// Takes `result_jq` and `result_grep` out of the arguments of `execute_tool`.
pub fn take_filter(fields: &mut Json) -> Result<Filter, Failure> {
    let mut take = |key: &str| match fields.shift_remove(key) {
        Some(Value::String(text)) => Ok(Some(text)),
        Some(Value::Null) | None => Ok(None),
        Some(_) => Err(Failure::invalid(format!("`{key}` must be a string."))),
    };
    let filter = Filter {
        jq: take("result_jq")?,
        grep: take("result_grep")?,
    };
    Ok(filter.without_blanks())
}

/// Takes the tool's id and its arguments out of the arguments of `execute_tool`.
pub fn open(mut fields: Json) -> Result<(String, Value), Failure> {
    let id = take_id(&mut fields);
    let candidates = ARGUMENT_KEYS.map(|key| fields.shift_remove(key));
    let mut given = candidates
        .into_iter()
        .flatten()
        .filter(|value| !is_blank(value));
    let arguments = given.next();
    if given.next().is_some() {
        return Err(refuse("Give `arguments` or `arguments_json`, not both"));
    }
    match (id, arguments) {
        (Some(id), None) => {
            // If that were taken for a parameter, the tool could run with its defaults.
            if MISNAMED
                .iter()
                .any(|key| fields.get(*key).is_some_and(Value::is_object))
            {
                return Err(refuse("The tool's arguments go under `arguments`"));
            }
            Ok((id, fields.into()))
        }
        (Some(id), Some(arguments)) => {
            let is_from_n8n = fields.contains_key("toolCallId");
            let is_hosts =
                |key: &str| OF_HOSTS.contains(&key) || (is_from_n8n && OF_N8N.contains(&key));
            if let Some((stray, _)) = fields
                .iter()
                .find(|(key, value)| !value.is_null() && !is_hosts(key))
            {
                let stray = text::one_line(stray, 50);
                return Err(refuse(&format!(
                    "`{stray}` stands beside `arguments`, and belongs inside"
                )));
            }
            Ok((id, arguments))
        }
        (None, Some(Value::Object(inner))) if id_key(&inner, ToolId::SEPARATOR).is_some() => {
            open(inner)
        }
        (None, _) => Err(refuse("`id` is missing")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::wire::into_object;

    #[test]
    fn recovers_what_is_unambiguous() {
        for given in [
            json!({ "id": "s::t", "arguments": { "a": 1 }, "arguments_json": "" }),
            json!({ "tool_id": "s::t", "a": 1 }),
            json!({ "id": "s::t", "arguments": { "a": 1 }, "toolCallId": "1", "sessionId": "2" }),
            json!({ "id": "s::t", "arguments": { "a": 1 }, "task_progress": "- [x] Look" }),
            json!({ "arguments": { "id": "s::t", "arguments": { "a": 1 } } }),
            json!({ "arguments": { "tool_id": "s::t", "a": 1 } }),
        ] {
            assert_eq!(
                open(into_object(given)).unwrap(),
                ("s::t".to_owned(), json!({ "a": 1 }))
            );
        }
    }

    #[test]
    fn shows_the_right_shape_for_what_is_ambiguous() {
        for given in [
            json!({}),
            json!({ "id": "s::t", "args": { "a": 1 } }),
            json!({ "arguments": { "id": "7" } }),
            json!({ "id": "s::t", "arguments": { "a": 1 }, "b": 2 }),
        ] {
            assert!(
                open(into_object(given))
                    .unwrap_err()
                    .to_string()
                    .contains(r#"{"id": "SERVER::TOOL""#)
            );
        }
    }

    #[test]
    fn a_second_envelope_is_refused_unless_it_is_a_parameter() {
        let schema = json!({ "properties": { "dry": {}, "input": {} } });
        let tool = Tool::standalone(&json!({ "name": "t", "inputSchema": schema }));
        for (given, is_refused) in [
            (
                json!({ "name": "s::t", "arguments": { "dry": true } }),
                true,
            ),
            (json!({ "parameters": r#"{"dry": true}"# }), true),
            (json!({ "input": { "dry": true } }), false),
            (json!({ "params": { "other": 1 } }), false),
        ] {
            assert_eq!(
                check_unwrapped(&tool, &given).is_err(),
                is_refused,
                "{given}"
            );
        }
    }
}
