//! One tool on offer. Its definition stays text; what is needed often is worked out once.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use jsonschema::Validator;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::base::{Json, ToolId, text};
use crate::search::tokens;
use crate::wire::into_object;

const CARD_DESCRIPTION_CHARS: usize = 160;
const CARD_PARAMETERS: usize = 12;
const PARAMETER_DESCRIPTION_CHARS: usize = 300;

pub struct Tool {
    pub id: ToolId,
    /// Empty for a meta-tool, and for a tool that was registered with no server.
    pub server: Arc<str>,
    pub name: Box<str>,
    /// Its line in search results.
    pub card: Box<str>,
    pub is_read_only: bool,
    /// Its annotations say so outright. The specification's default would mark nearly every tool.
    pub is_destructive: bool,
    /// Running it twice does no harm.
    pub is_repeatable: bool,
    definition: Arc<RawValue>,
    tokens: OnceLock<usize>,
    validator: OnceLock<Option<Box<Validator>>>,
}

/// Reads the name in a definition without parsing the rest.
pub fn name_in(definition: &RawValue) -> Option<Cow<'_, str>> {
    #[derive(Deserialize)]
    struct Named<'a> {
        #[serde(borrow)]
        name: Cow<'a, str>,
    }
    serde_json::from_str::<Named<'_>>(definition.get())
        .ok()
        .map(|named| named.name)
}

pub(super) fn raw(definition: &Value) -> Arc<RawValue> {
    serde_json::value::to_raw_value(definition)
        .unwrap_or_default()
        .into()
}

pub(super) fn parameters(definition: &Value) -> impl Iterator<Item = &str> {
    definition["inputSchema"]["properties"]
        .as_object()
        .into_iter()
        .flatten()
        .map(|(name, _)| name.as_str())
}

/// Joins the descriptions and choices of a tool's parameters, for the index.
///
/// A tool with an `action` parameter says what it can do only there.
pub(super) fn details(definition: &Value) -> String {
    let schemas = definition["inputSchema"]["properties"]
        .as_object()
        .into_iter()
        .flat_map(Json::values);
    let texts = schemas.flat_map(|schema| {
        schema["enum"]
            .as_array()
            .into_iter()
            .flatten()
            .chain([&schema["description"]])
    });
    Vec::from_iter(
        texts
            .filter_map(Value::as_str)
            .map(|it| text::head(it, PARAMETER_DESCRIPTION_CHARS)),
    )
    .join(" ")
}

pub(super) fn description(definition: &Value) -> &str {
    let candidates = [
        &definition["description"],
        &definition["title"],
        &definition["annotations"]["title"],
    ];
    candidates
        .into_iter()
        .filter_map(Value::as_str)
        .find(|text| !text.is_empty())
        .unwrap_or_default()
}

/// Rewrites OpenAPI's `nullable` as JSON Schema would put it.
fn admit_nulls(schema: &mut Value) {
    match schema {
        Value::Array(items) => items.iter_mut().for_each(admit_nulls),
        Value::Object(fields) => {
            if fields.get("nullable").is_some_and(|it| it == true) {
                if let Some(kind) = fields
                    .get_mut("type")
                    .filter(|kind| kind.is_string() && **kind != "null")
                {
                    *kind = serde_json::json!([kind, "null"]);
                }
                if let Some(Value::Array(choices)) = fields.get_mut("enum")
                    && !choices.contains(&Value::Null)
                {
                    choices.push(Value::Null);
                }
            }
            fields.values_mut().for_each(admit_nulls);
        }
        _ => {}
    }
}

/// Writes a tool's line in search results: its id, its parameters and the start of its description.
fn card(id: &str, definition: &Value) -> String {
    let required = definition["inputSchema"]["required"].as_array();
    let (needed, optional): (Vec<_>, Vec<_>) = parameters(definition)
        .partition(|name| required.is_some_and(|all| all.iter().any(|it| it == name)));
    let shown_optional = CARD_PARAMETERS.saturating_sub(needed.len());
    let marked = needed
        .iter()
        .take(4 * CARD_PARAMETERS)
        .map(|name| (name, "*"))
        .chain(optional.iter().take(shown_optional).map(|name| (name, "")));
    let mut names: Vec<_> = marked
        .map(|(name, mark)| text::one_line(name, 60) + mark)
        .collect();
    if names.len() < needed.len() + optional.len() {
        names.push("…".to_owned());
    }
    format!(
        "- [{id}] ({}) {}",
        names.join(", "),
        text::one_line(description(definition), CARD_DESCRIPTION_CHARS)
    )
    .trim_end()
    .to_owned()
}

impl Tool {
    /// Makes a tool from its definition. `parsed` is `definition` as a tree.
    pub(super) fn new(
        id: ToolId,
        server: Arc<str>,
        parsed: &Value,
        definition: Arc<RawValue>,
    ) -> Self {
        let hint = |name: &str| parsed["annotations"][name] == true;
        Self {
            name: parsed["name"].as_str().unwrap_or_default().into(),
            card: card(&id, parsed).into(),
            is_read_only: hint("readOnlyHint"),
            is_destructive: hint("destructiveHint"),
            is_repeatable: hint("readOnlyHint") || hint("idempotentHint"),
            id,
            server,
            definition,
            tokens: OnceLock::new(),
            validator: OnceLock::new(),
        }
    }

    /// Makes a tool that is in no catalog, such as a meta-tool.
    pub fn standalone(definition: &Value) -> Self {
        Self::new(
            definition["name"].as_str().unwrap_or_default().into(),
            "".into(),
            definition,
            raw(definition),
        )
    }

    pub fn definition(&self) -> Json {
        into_object(serde_json::from_str::<Value>(self.definition.get()).ok())
    }

    pub fn input_schema(&self) -> Value {
        self.definition().remove("inputSchema").unwrap_or_default()
    }

    /// Returns the schema that arguments are checked against, which takes `nullable` into account.
    pub fn checked_schema(&self) -> Value {
        let mut schema = self.input_schema();
        admit_nulls(&mut schema);
        schema
    }

    /// Counts the tokens that listing it would cost.
    pub fn tokens(&self) -> usize {
        *self
            .tokens
            .get_or_init(|| tokens::count(self.definition.get()))
    }

    /// Returns the compiled input schema, or `None` if it does not compile, as when it refers to
    /// another file.
    pub fn validator(&self) -> Option<&Validator> {
        let compile = || {
            jsonschema::options()
                .offline()
                .should_validate_formats(false)
                .build(&self.checked_schema())
                .ok()
                .map(Box::new)
        };
        self.validator.get_or_init(compile).as_deref()
    }
}
