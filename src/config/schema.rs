//! The config's JSON Schema, generated from the types in `entry.rs` and `settings.rs`.

use std::sync::LazyLock;

use indexmap::IndexMap;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::Value;

use super::entry::ServerEntry;
use super::settings::Settings;

/// The config of mcp-router.
#[derive(JsonSchema)]
#[serde(rename = "mcp-router", rename_all = "camelCase")]
#[expect(dead_code, reason = "only its schema is used")]
struct File {
    #[serde(rename = "$schema", default)]
    schema: String,
    #[serde(default)]
    mcp_servers: IndexMap<String, ServerEntry>,
    #[serde(flatten)]
    settings: Settings,
}

/// Returns the schema of a whole config file. It has no `$ref`, so it can be walked as a tree.
pub fn json_schema() -> &'static Value {
    static SCHEMA: LazyLock<Value> = LazyLock::new(|| {
        let mut settings = SchemaSettings::draft07();
        settings.inline_subschemas = true;
        let schema = settings.into_generator().into_root_schema_for::<File>();
        schema.to_value()
    });
    &SCHEMA
}

/// Returns the part of the schema that describes one server's entry.
pub fn entry_schema() -> &'static Value {
    &json_schema()["properties"]["mcpServers"]["additionalProperties"]
}
