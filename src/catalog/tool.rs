//! One tool on offer. Its definition stays text; what is needed often is worked out once.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use jsonschema::Validator;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::base::{Json, text};
use crate::search::tokens;
use crate::wire::into_object;

const CARD_DESCRIPTION_CHARS: usize = 160;
const CARD_PARAMETERS: usize = 12;
const PARAMETER_DESCRIPTION_CHARS: usize = 300;

pub struct Tool {
    pub id: Arc<str>,
    pub server: Arc<str>,
    pub name: Box<str>,
    /// Its line in search results.
    pub card: Box<str>,
    pub is_read_only: bool,
    /// Running it twice does no harm.
    pub is_repeatable: bool,
    definition: Arc<RawValue>,
    tokens: OnceLock<usize>,
    validator: OnceLock<Option<Box<Validator>>>,
}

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

/// The descriptions of its parameters, and their choices. A tool with an `action` says what it can do only there.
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
                let choices = fields.get_mut("enum").and_then(Value::as_array_mut);
                choices
                    .into_iter()
                    .filter(|all| !all.contains(&Value::Null))
                    .for_each(|all| all.push(Value::Null));
            }
            fields.values_mut().for_each(admit_nulls);
        }
        _ => {}
    }
}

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
    names.extend((names.len() < needed.len() + optional.len()).then(|| "…".to_owned()));
    format!(
        "- [{id}] ({}) {}",
        names.join(", "),
        text::one_line(description(definition), CARD_DESCRIPTION_CHARS)
    )
    .trim_end()
    .to_owned()
}

impl Tool {
    /// `parsed` is `definition` as a tree.
    pub(super) fn new(
        id: Arc<str>,
        server: Arc<str>,
        parsed: &Value,
        definition: Arc<RawValue>,
    ) -> Self {
        let hint = |name: &str| parsed["annotations"][name] == true;
        Self {
            name: parsed["name"].as_str().unwrap_or_default().into(),
            card: card(&id, parsed).into(),
            is_read_only: hint("readOnlyHint"),
            is_repeatable: hint("readOnlyHint") || hint("idempotentHint"),
            id,
            server,
            definition,
            tokens: OnceLock::new(),
            validator: OnceLock::new(),
        }
    }

    /// One that is in no catalog, such as a meta-tool.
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

    /// The input schema, with OpenAPI's `nullable` put as JSON Schema has it.
    pub fn checked_schema(&self) -> Value {
        let mut schema = self.input_schema();
        admit_nulls(&mut schema);
        schema
    }

    /// What listing it would cost.
    pub fn tokens(&self) -> usize {
        *self
            .tokens
            .get_or_init(|| tokens::count(self.definition.get()))
    }

    /// `None` for a schema that does not compile, such as one that refers to another file.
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
