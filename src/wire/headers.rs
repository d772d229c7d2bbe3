//! The HTTP headers that mirror a stateless request's body. The router both sends and checks them.

use std::collections::HashSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use super::meta;
use crate::base::Json;

pub const SESSION: &str = "mcp-session-id";
pub const VERSION: &str = "mcp-protocol-version";
const MARK: &str = "x-mcp-header";

/// A tool parameter that is repeated in a header.
pub struct Mirrored {
    path: Vec<String>,
    header: String,
}

pub fn mirrored_parameters(schema: &Value) -> Result<Vec<Mirrored>, String> {
    let mut found = Vec::new();
    collect(schema, Some(Vec::new()), &mut found)?;
    let mut seen = HashSet::new();
    match found
        .iter()
        .find(|it| !seen.insert(it.header.to_lowercase()))
    {
        Some(twice) => Err(format!("two parameters have the {MARK} {}", twice.header)),
        None => Ok(found),
    }
}

/// `path` is `None` below anything but `properties`, where a mark is not allowed.
fn collect(
    schema: &Value,
    path: Option<Vec<String>>,
    found: &mut Vec<Mirrored>,
) -> Result<(), String> {
    if let Some(items) = schema.as_array() {
        return items.iter().try_for_each(|item| collect(item, None, found));
    }
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        match keyword.as_str() {
            MARK => {
                let is_primitive = matches!(
                    schema["type"].as_str(),
                    Some("string" | "integer" | "boolean")
                );
                let name = value
                    .as_str()
                    .filter(|name| reqwest::header::HeaderName::try_from(*name).is_ok());
                let (Some(name), Some(path), true) = (name, &path, is_primitive) else {
                    return Err(format!("its {MARK} {value} is not allowed there"));
                };
                found.push(Mirrored {
                    path: path.clone(),
                    header: format!("Mcp-Param-{name}"),
                });
            }
            "properties" => {
                for (name, property) in value.as_object().into_iter().flatten() {
                    collect(
                        property,
                        path.as_ref()
                            .map(|path| [&path[..], std::slice::from_ref(name)].concat()),
                        found,
                    )?;
                }
            }
            "default" | "const" | "enum" | "examples" => {}
            _ => collect(value, None, found)?,
        }
    }
    Ok(())
}

/// Each header of a request and its value before encoding; `None` where it must be absent.
pub fn expected(
    method: &str,
    params: &Json,
    request_meta: &Json,
    mirrored: &[Mirrored],
) -> Vec<(String, Option<String>)> {
    let param = |key| params.get(key).unwrap_or(&Value::Null);
    let text = |value: &Value| match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    };
    let mut headers = vec![
        (
            VERSION.to_owned(),
            request_meta.get(meta::VERSION).and_then(text),
        ),
        ("mcp-method".to_owned(), Some(method.to_owned())),
    ];
    match method {
        "tools/call" | "prompts/get" => headers.push(("mcp-name".to_owned(), text(param("name")))),
        "resources/read" => headers.push(("mcp-name".to_owned(), text(param("uri")))),
        _ => {}
    }
    let argument = |it: &Mirrored| {
        it.path
            .iter()
            .fold(param("arguments"), |value, key| &value[key])
    };
    headers.extend(
        mirrored
            .iter()
            .map(|it| (it.header.clone(), text(argument(it)))),
    );
    headers
}

fn wrapped(value: &str) -> Option<&str> {
    value.strip_prefix("=?base64?")?.strip_suffix("?=")
}

pub fn encode(value: &str) -> String {
    let is_plain = value.bytes().all(|byte| (b' '..=b'~').contains(&byte))
        && value.trim() == value
        && wrapped(value).is_none();
    if is_plain {
        value.to_owned()
    } else {
        format!("=?base64?{}?=", STANDARD.encode(value))
    }
}

/// `None` for bad base64.
pub fn decode(value: &str) -> Option<String> {
    wrapped(value).map_or(Some(value.to_owned()), |encoded| {
        String::from_utf8(STANDARD.decode(encoded).ok()?).ok()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_survives_a_header() {
        for value in [
            "us-west1",
            "你好",
            " padded ",
            "a\r\nSet-Cookie: x",
            "=?base64?literal?=",
            "",
        ] {
            let encoded = encode(value);
            assert!(
                reqwest::header::HeaderValue::try_from(&encoded)
                    .is_ok_and(|it| it.to_str().is_ok())
            );
            assert_eq!(decode(&encoded).as_deref(), Some(value));
        }
    }
}
