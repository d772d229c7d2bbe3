//! One tool on offer. Its definition stays text; what is needed often is worked out once.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::schema::{self, Parameter};
use super::signature;
use crate::base::{Json, ToolId, text};
use crate::search::tokens;
use crate::wire::into_object;

const CARD_DESCRIPTION_CHARS: usize = 160;
const CARD_PARAMETERS: usize = 12;
const CARD_SIGNATURE_CHARS: usize = 450;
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
    /// The resource of the MCP App that shows its results.
    pub app_uri: Option<Box<str>>,
    pub is_for_models: bool,
    pub is_for_apps: bool,
    definition: Arc<RawValue>,
    tokens: OnceLock<usize>,
    signature: OnceLock<Box<str>>,
    input_schema: OnceLock<Box<Value>>,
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

pub(super) fn parameters(definition: &Value) -> Vec<Parameter<'_>> {
    let root = &definition["inputSchema"];
    schema::parameters(root, root)
}

/// Joins the descriptions and choices of a tool's parameters, for the index.
///
/// A tool with an `action` parameter says what it can do only there.
pub(super) fn details(definition: &Value) -> String {
    let mut texts = Vec::new();
    for Parameter { schema, .. } in parameters(definition) {
        let said = schema::list(schema, "enum")
            .iter()
            .chain([&schema["description"]]);
        for said in said.filter_map(Value::as_str) {
            texts.push(text::head(said, PARAMETER_DESCRIPTION_CHARS));
        }
    }
    texts.join(" ")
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

/// Writes a tool's line in search results: its id, its parameters and the start of its description.
fn card(id: &str, definition: &Value) -> String {
    let (needed, optional): (Vec<_>, Vec<_>) = parameters(definition)
        .into_iter()
        .partition(|it| it.is_required);
    let shown_optional = CARD_PARAMETERS.saturating_sub(needed.len());
    let marked = needed
        .iter()
        .take(4 * CARD_PARAMETERS)
        .map(|it| (it.name, "*"))
        .chain(optional.iter().take(shown_optional).map(|it| (it.name, "")));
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
    /// Writes its card with only the required parameters, and no description.
    pub fn brief_card(&self) -> String {
        let schema = self.input_schema();
        let all = schema::parameters(schema, schema);
        let needed = all.iter().filter(|it| it.is_required).take(CARD_PARAMETERS);
        let mut names = Vec::from_iter(needed.map(|it| text::one_line(it.name, 60) + "*"));
        if names.len() < all.len() {
            names.push("…".to_owned());
        }
        format!("- [{}] ({})", self.id, names.join(", "))
    }

    /// Makes a tool from its definition. `parsed` is `definition` as a tree.
    pub(super) fn new(
        id: ToolId,
        server: Arc<str>,
        parsed: &Value,
        definition: Arc<RawValue>,
    ) -> Self {
        let hint = |name: &str| parsed["annotations"][name] == true;
        let meta = &parsed["_meta"];
        let app_uri = meta["ui"]["resourceUri"]
            .as_str()
            .or(meta["ui/resourceUri"].as_str());
        let visibility = meta["ui"]["visibility"].as_array();
        let is_for = |user: &str| visibility.is_none_or(|users| users.iter().any(|it| it == user));
        Self {
            app_uri: app_uri.map(Box::from),
            is_for_models: is_for("model"),
            is_for_apps: is_for("app"),
            name: parsed["name"].as_str().unwrap_or_default().into(),
            card: card(&id, parsed).into(),
            is_read_only: hint("readOnlyHint"),
            is_destructive: hint("destructiveHint"),
            is_repeatable: hint("readOnlyHint") || hint("idempotentHint"),
            id,
            server,
            definition,
            tokens: OnceLock::new(),
            signature: OnceLock::new(),
            input_schema: OnceLock::new(),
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

    /// Returns the size of its definition.
    pub fn bytes(&self) -> usize {
        self.definition.get().len()
    }

    pub(super) fn raw_definition(&self) -> &Arc<RawValue> {
        &self.definition
    }

    pub fn definition(&self) -> Json {
        into_object(serde_json::from_str::<Value>(self.definition.get()).ok())
    }

    /// Returns the schema of its arguments. It is parsed at the first use, and then kept.
    pub fn input_schema(&self) -> &Value {
        let parse = || Box::new(self.definition().remove("inputSchema").unwrap_or_default());
        self.input_schema.get_or_init(parse)
    }

    /// Returns its typed parameters, as they stand under its card. Empty if it has none.
    pub fn signature(&self) -> &str {
        self.signature.get_or_init(|| {
            let schema = self.definition().remove("inputSchema").unwrap_or_default();
            signature::of(&schema, CARD_SIGNATURE_CHARS).into()
        })
    }

    /// Counts the tokens that listing it would cost.
    pub fn tokens(&self) -> usize {
        *self
            .tokens
            .get_or_init(|| tokens::count(self.definition.get()))
    }
}
