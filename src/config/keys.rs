//! The config's JSON Schema, which is also how unknown keys are told from known ones.

use std::fmt;
use std::sync::LazyLock;

use indexmap::IndexMap;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::Value;

use super::server::ServerEntry;
use super::{Settings, spelling};
use crate::base::{Json, text};

const POLICY_KEYS: [&str; 5] = ["allow", "deny", "confirm", "readOnly", "workspaces"];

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

pub fn json_schema() -> &'static Value {
    static SCHEMA: LazyLock<Value> = LazyLock::new(|| {
        let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
        settings
            .into_generator()
            .into_root_schema_for::<File>()
            .to_value()
    });
    &SCHEMA
}

pub struct UnknownKey {
    pub place: Vec<String>,
    nearest: &'static str,
    /// Close enough to a rule's key that ignoring it could leave a tool unguarded.
    pub may_be_policy: bool,
}

impl fmt::Display for UnknownKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self
            .place
            .last()
            .filter(|key| POLICY_KEYS.contains(&key.as_str()))
        {
            Some(_) => write!(
                formatter,
                "this rule does nothing here; it belongs directly in a server's entry."
            ),
            None => write!(formatter, "unknown key; did you mean `{}`?", self.nearest),
        }
    }
}

pub fn unknown_settings(fields: &Json) -> Vec<UnknownKey> {
    unknown_in(fields, json_schema(), &[])
}

pub fn unknown_server_keys(fields: &Json) -> Vec<UnknownKey> {
    let mut unknown = unknown_in(
        fields,
        &json_schema()["properties"]["mcpServers"]["additionalProperties"],
        &[],
    );
    for key in &mut unknown {
        let written = key
            .place
            .last()
            .map(|key| key.to_lowercase().replace(['_', '-', ' '], ""))
            .unwrap_or_default();
        let resembles = |rule: &&str| {
            let rule = rule.to_lowercase().replace('_', "");
            written.starts_with(&rule)
                || strsim::damerau_levenshtein(&written, &rule) <= (rule.len() / 3).min(2)
        };
        let aliases = spelling::ALLOW_KEYS.into_iter().chain(spelling::DENY_KEYS);
        let forbids = ["deni", "disable", "block", "forbid", "exclude"]
            .iter()
            .any(|word| written.starts_with(word));
        let rule = POLICY_KEYS.into_iter().chain(aliases).find(resembles);
        let rule = rule.or(
            (forbids || written == "enabled").then_some(match key.nearest {
                "disabled" if !written.ends_with("tools") => "disabled",
                _ => "deny",
            }),
        );
        if let Some(rule) = rule {
            (key.nearest, key.may_be_policy) = (rule, true);
        }
    }
    unknown
}

fn unknown_in(fields: &Json, schema: &'static Value, place: &[String]) -> Vec<UnknownKey> {
    let mut unknown = Vec::new();
    for (key, value) in fields {
        let place = [place, std::slice::from_ref(key)].concat();
        let known = schema["properties"].as_object();
        match (
            known.map_or(schema.get("additionalProperties"), |known| known.get(key)),
            known,
        ) {
            (Some(inner), _) => unknown.extend(
                value
                    .as_object()
                    .into_iter()
                    .flat_map(|it| unknown_in(it, inner, &place)),
            ),
            (None, Some(known)) => {
                let nearest = text::nearest(key, known.keys().map(String::as_str), 1)
                    .pop()
                    .unwrap_or_default();
                unknown.push(UnknownKey {
                    place,
                    nearest,
                    may_be_policy: false,
                });
            }
            (None, None) => {}
        }
    }
    unknown
}
