//! The parts of the OpenAPI document that cannot be generated from the JSON routes' types.

use aide::openapi::{OpenApi, SecurityScheme};
use aide::transform::TransformOpenApi;
use serde_json::{Value, json};

use crate::base::VERSION;

pub const METRICS_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Sets the title, and says how to authenticate.
pub fn describe(api: TransformOpenApi<'_>) -> TransformOpenApi<'_> {
    let description = Some("`http.token`, or the file http-token in the router's home".to_owned());
    let scheme = SecurityScheme::Http {
        scheme: "bearer".into(),
        bearer_format: None,
        description,
        extensions: Default::default(),
    };
    api.title("mcp-router")
        .version(VERSION)
        .security_scheme("token", scheme)
}

/// Adds the other routes, the error replies and the examples to the generated document.
pub fn complete(generated: &OpenApi) -> Value {
    let mut api = json!(generated);
    let additions: Value =
        serde_json::from_str(include_str!("openapi_additions.json")).expect("fixed JSON");
    merge(&mut api, additions);
    let paths = api["paths"].as_object_mut().into_iter().flatten();
    let operations = paths.flat_map(|(path, methods)| {
        let methods = methods.as_object_mut().into_iter().flatten();
        methods.map(move |(method, operation)| (path, method, operation))
    });
    for (path, method, operation) in operations {
        // Clients such as Open WebUI make a function's name of it.
        let name = path.trim_start_matches("/api").replace('/', "_");
        operation["operationId"] = format!("{method}{name}").into();
        // axum's own refusals are rewritten to JSON on their way out.
        if let Some(responses) = operation["responses"].as_object_mut() {
            responses.retain(|status, _| status.starts_with('2'));
            let error = json!({ "$ref": "#/components/responses/Error" });
            responses.insert("default".into(), error);
        }
    }
    api
}

fn merge(target: &mut Value, addition: Value) {
    match addition {
        Value::Object(fields) if target.is_object() => {
            for (key, value) in fields {
                merge(&mut target[key], value);
            }
        }
        other => *target = other,
    }
}
