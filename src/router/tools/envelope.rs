//! The id and the arguments in a call of `execute_tool`, wherever a model put them, if that leaves no doubt.

use serde_json::Value;

use crate::base::Json;
use crate::router::Failure;

const ID_KEYS: [&str; 4] = ["id", "tool_id", "tool", "name"];
const ARGUMENT_KEYS: [&str; 2] = ["arguments", "arguments_json"];
const MISNAMED: [&str; 4] = ["args", "params", "parameters", "input"];

fn is_blank(value: &Value) -> bool {
    value.is_null()
        || value.as_str().is_some_and(|text| text.trim().is_empty())
        || value.as_object().is_some_and(Json::is_empty)
}

fn take_id(fields: &mut Json) -> Option<String> {
    // A tool's own `id` parameter may stand beside a `tool_id`.
    let holding = |mark: &str| {
        ID_KEYS.into_iter().find(|key| {
            fields
                .get(*key)
                .and_then(Value::as_str)
                .is_some_and(|id| id.contains(mark))
        })
    };
    let id = fields.shift_remove(holding("::").or_else(|| holding(""))?)?;
    fields.retain(|key, other| !ID_KEYS.contains(&key.as_str()) || *other != id);
    Some(
        id.as_str()?
            .trim()
            .trim_start_matches('[')
            .trim_end_matches(']')
            .to_owned(),
    )
}

pub fn open(mut fields: Json) -> Result<(String, Value), Failure> {
    let refuse = |problem: &str| {
        Failure::Invalid(format!(
            r#"{problem}. Call it as {{"id": "SERVER::TOOL", "arguments": {{"name": "value"}}}}."#
        ))
    };
    let id = take_id(&mut fields);
    let mut given = ARGUMENT_KEYS
        .map(|key| fields.shift_remove(key))
        .into_iter()
        .flatten()
        .filter(|value| !is_blank(value));
    let (arguments, second) = (given.next(), given.next());
    if second.is_some() {
        return Err(refuse("Give `arguments` or `arguments_json`, not both"));
    }
    match (id, arguments) {
        // Taken for a parameter, it could run the tool with its defaults.
        (Some(_), None)
            if MISNAMED
                .iter()
                .any(|key| fields.get(*key).is_some_and(Value::is_object)) =>
        {
            Err(refuse("The tool's arguments go under `arguments`"))
        }
        (Some(id), None) => Ok((id, fields.into())),
        (Some(id), Some(arguments)) => match fields.iter().find(|(_, value)| !value.is_null()) {
            Some((stray, _)) => Err(refuse(&format!(
                "`{}` stands beside `arguments`, and belongs inside",
                crate::base::text::one_line(stray, 50)
            ))),
            None => Ok((id, arguments)),
        },
        (None, Some(Value::Object(inner)))
            if ID_KEYS.iter().any(|key| {
                inner
                    .get(*key)
                    .and_then(Value::as_str)
                    .is_some_and(|id| id.contains("::"))
            }) =>
        {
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
    fn recovers_what_is_unambiguous_and_shows_the_shape_otherwise() {
        for given in [
            json!({ "id": "s::t", "arguments": { "a": 1 }, "arguments_json": "" }),
            json!({ "tool_id": "s::t", "a": 1 }),
            json!({ "arguments": { "id": "s::t", "arguments": { "a": 1 } } }),
            json!({ "arguments": { "tool_id": "s::t", "a": 1 } }),
        ] {
            assert_eq!(
                open(into_object(given)).unwrap(),
                ("s::t".to_owned(), json!({ "a": 1 }))
            );
        }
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
}
