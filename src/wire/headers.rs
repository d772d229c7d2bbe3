//! The HTTP headers that mirror a stateless request's body. The router both sends and checks them.

use std::collections::HashSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use reqwest::header::HeaderName;
use serde_json::Value;

use super::meta;
use super::method::Method;
use super::payload::Payload;
use crate::base::{Cause, Json, cause};

pub const SESSION: &str = "mcp-session-id";
pub const VERSION: &str = "mcp-protocol-version";
const METHOD: &str = "mcp-method";
const NAME: &str = "mcp-name";
/// The keyword by which a tool's schema asks for a parameter to be repeated in a header.
const KEYWORD: &str = "x-mcp-header";

/// A tool parameter that is repeated in a header.
pub struct Mirrored {
    /// The keys that lead to it within a call's arguments.
    path: Vec<String>,
    header: String,
}

/// Finds the parameters that a tool's input schema marks for headers.
///
/// The error says which mark is wrong; such a tool must not be offered.
pub fn mirrored_parameters(schema: &Value) -> Result<Vec<Mirrored>, Cause> {
    let mut parameters = Vec::new();
    collect_mirrored(schema, Some(&[]), &mut parameters)?;
    let mut seen = HashSet::new();
    for Mirrored { header, .. } in &parameters {
        if !seen.insert(header.to_lowercase()) {
            return Err(cause!(
                "two parameters have the {key} {header}",
                key = KEYWORD,
                header
            ));
        }
    }
    Ok(parameters)
}

/// Adds the marked parameters within `schema`, which describes the argument at `path`, to `found`.
///
/// `path` is `None` below anything but `properties`, where a mark is not allowed.
fn collect_mirrored(
    schema: &Value,
    path: Option<&[String]>,
    found: &mut Vec<Mirrored>,
) -> Result<(), Cause> {
    if let Some(items) = schema.as_array() {
        for item in items {
            collect_mirrored(item, None, found)?;
        }
    }
    let Some(keywords) = schema.as_object() else {
        return Ok(());
    };
    for (keyword, value) in keywords {
        match keyword.as_str() {
            KEYWORD => {
                let parameter = marked_parameter(schema, path).ok_or_else(|| {
                    cause!(
                        "its {key} {value} is not allowed there",
                        key = KEYWORD,
                        value
                    )
                })?;
                found.push(parameter);
            }
            "properties" => {
                for (name, property) in value.as_object().into_iter().flatten() {
                    let path = path.map(|path| [path, std::slice::from_ref(name)].concat());
                    collect_mirrored(property, path.as_deref(), found)?;
                }
            }
            // These hold data, not schemas.
            "default" | "const" | "enum" | "examples" => {}
            _ => collect_mirrored(value, None, found)?,
        }
    }
    Ok(())
}

/// Reads the mark in `schema`. `None` unless its place, its name and the type suit a header.
fn marked_parameter(schema: &Value, path: Option<&[String]>) -> Option<Mirrored> {
    let name = schema[KEYWORD].as_str()?;
    let is_primitive = matches!(schema["type"].as_str()?, "string" | "integer" | "boolean");
    if !is_primitive || HeaderName::try_from(name).is_err() {
        return None;
    }
    Some(Mirrored {
        path: path?.to_vec(),
        header: format!("Mcp-Param-{name}"),
    })
}

/// Returns each header of a request with its value before encoding; `None` where it must be absent.
pub fn expected(
    method: &str,
    params: &Payload,
    request_meta: &Json,
    mirrored: &[Mirrored],
) -> Vec<(String, Option<String>)> {
    let version = request_meta.get(meta::VERSION).and_then(header_text);
    let mut headers = vec![
        (VERSION.to_owned(), version),
        (METHOD.to_owned(), Some(method.to_owned())),
    ];
    let name_key = match method.parse() {
        Ok(Method::CallTool | Method::GetPrompt) => Some("name"),
        Ok(Method::ReadResource) => Some("uri"),
        Ok(Method::GetTask | Method::UpdateTask | Method::CancelTask) => Some("taskId"),
        _ => None,
    };
    if let Some(key) = name_key {
        headers.push((
            NAME.to_owned(),
            params.get(key).as_deref().and_then(header_text),
        ));
    }
    let arguments = mirrored.first().and_then(|_| params.get("arguments"));
    for parameter in mirrored {
        let mut argument = arguments.as_deref().unwrap_or(&Value::Null);
        for key in &parameter.path {
            argument = &argument[key];
        }
        headers.push((parameter.header.clone(), header_text(argument)));
    }
    headers
}

/// Returns a primitive value as text. Other values have no header.
fn header_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

/// Returns what stands between `=?base64?` and `?=`, if the value has that form.
fn base64_payload(value: &str) -> Option<&str> {
    value.strip_prefix("=?base64?")?.strip_suffix("?=")
}

/// Makes any text fit for a header, by wrapping it in base64 unless it is plain ASCII.
pub fn encode(value: &str) -> String {
    let is_printable = value.bytes().all(|byte| (b' '..=b'~').contains(&byte));
    if is_printable && value.trim() == value && base64_payload(value).is_none() {
        value.to_owned()
    } else {
        format!("=?base64?{}?=", STANDARD.encode(value))
    }
}

/// Undoes [`encode`]. `None` if the base64 is bad or does not hold UTF-8.
pub fn decode(value: &str) -> Option<String> {
    let Some(payload) = base64_payload(value) else {
        return Some(value.to_owned());
    };
    let bytes = STANDARD.decode(payload).ok()?;
    String::from_utf8(bytes).ok()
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
            let header = reqwest::header::HeaderValue::try_from(&encoded).unwrap();
            assert!(header.to_str().is_ok());
            assert_eq!(decode(&encoded).as_deref(), Some(value));
        }
    }
}
