//! One server's tools, after its rules and its pins have had their say.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::pins::{Pins, pin_of};
use super::{Registration, Tool, tool};
use crate::config::{BUILT_IN, OnChange, Server, ServerEntry, Settings};
use crate::downstream::Listing;
use crate::search::{Document, Segment};
use crate::stats::Pin;

/// Why a tool that its server lists is hidden and refused.
#[derive(Debug, Clone, Copy, thiserror::Error)]
pub enum Withheld {
    #[error(
        "the `{0}` rule of its server in the router's config denies it. Only the user can change that"
    )]
    Rule(crate::config::Rule),
    #[error(
        "its definition is new or has changed, so it is blocked until the user runs `mcp-router approve`"
    )]
    Unapproved,
}

/// Everything that a shelf was made from.
#[derive(Default, PartialEq)]
pub(super) enum Recipe {
    #[default]
    None,
    Server {
        launch_digest: String,
        entry: Box<ServerEntry>,
        listing_digest: Option<String>,
        on_change: OnChange,
        pins_version: u64,
    },
    Registered(Vec<Registration>),
    BuiltIn(Vec<Value>),
}

#[derive(Default)]
pub struct Shelf {
    pub name: String,
    /// `None` until its server has been listed, and for the router's own and for registered tools.
    pub listing: Option<Arc<Listing>>,
    /// In the order of the segment.
    pub tools: Vec<Arc<Tool>>,
    /// Definitions that differ from their pins.
    pub unapproved: Vec<Pin>,
    pub(super) segment: Arc<Segment>,
    pub(super) recipe: Recipe,
    /// By name; registered tools by id.
    pub(super) places: HashMap<Box<str>, Result<usize, Withheld>>,
}

/// A tool on its way to a shelf: the key it is found by, and what is indexed of it.
struct Draft {
    key: String,
    tool: Tool,
    description: String,
    parameters: Vec<String>,
    details: String,
    tags: Vec<String>,
}

impl Draft {
    fn new(key: String, tool: Tool, parsed: &Value, tags: Vec<String>) -> Self {
        let parameters = tool::parameters(parsed).map(str::to_owned).collect();
        Self {
            key,
            tool,
            description: tool::description(parsed).to_owned(),
            parameters,
            details: tool::details(parsed),
            tags,
        }
    }
}

impl Shelf {
    pub(super) fn of_server(
        server: &Server,
        settings: &Settings,
        definitions: &[Arc<RawValue>],
        pins: &Pins,
    ) -> Self {
        let (name, on_change) = (Arc::<str>::from(&*server.name), settings.trust.on_change);
        let (mut drafts, mut listed, mut withheld) = (Vec::new(), Vec::new(), Vec::new());
        for definition in definitions {
            let Ok(mut parsed @ Value::Object(_)) = serde_json::from_str(definition.get()) else {
                continue;
            };
            let key = parsed["name"].as_str().unwrap_or_default().to_owned();
            listed.push(pin_of(&name, &key, parsed.clone()));
            let own = server.entry.tools.get(&key);
            let definition = own.and_then(|own| own.description.as_deref()).map_or_else(
                || Arc::clone(definition),
                |description| {
                    parsed["description"] = description.into();
                    tool::raw(&parsed)
                },
            );
            let tool = Tool::new(
                format!("{name}::{key}").into(),
                Arc::clone(&name),
                &parsed,
                definition,
            );
            let tags = server
                .entry
                .tags
                .iter()
                .chain(own.iter().flat_map(|own| &own.tags))
                .cloned()
                .collect();
            match server.rule_against(&key, tool.is_read_only) {
                Some(rule) => withheld.push((key, Withheld::Rule(rule))),
                None => drafts.push(Draft::new(key, tool, &parsed, tags)),
            }
        }
        let unapproved = pins.review(&name, listed, on_change);
        if on_change == OnChange::Block {
            let blocked: HashSet<_> = unapproved.iter().map(|pin| &pin.tool).collect();
            withheld.extend(
                drafts
                    .extract_if(.., |draft| blocked.contains(&draft.key))
                    .map(|draft| (draft.key, Withheld::Unapproved)),
            );
        }
        let mut shelf = Self {
            unapproved,
            ..Self::stock(&name, drafts)
        };
        shelf.places.extend(
            withheld
                .into_iter()
                .map(|(key, reason)| (key.into(), Err(reason))),
        );
        shelf
    }

    pub(super) fn of_registrations(server: &str, registrations: &[Registration]) -> Self {
        let draft = |it: &Registration| {
            let schema = it
                .parameters
                .clone()
                .map_or_else(|| json!({ "type": "object" }), Value::Object);
            let parsed =
                json!({ "name": it.name, "description": it.description, "inputSchema": schema });
            let tool = Tool::new(
                it.id.as_str().into(),
                server.into(),
                &parsed,
                tool::raw(&parsed),
            );
            Draft::new(it.id.clone(), tool, &parsed, it.tags.clone())
        };
        Self::stock(server, registrations.iter().map(draft).collect())
    }

    pub(super) fn of_built_in(definitions: &[Value]) -> Self {
        let draft = |parsed: &Value| {
            let key = parsed["name"].as_str().unwrap_or_default().to_owned();
            let tool = Tool::new(
                format!("{BUILT_IN}::{key}").into(),
                BUILT_IN.into(),
                parsed,
                tool::raw(parsed),
            );
            Draft::new(key, tool, parsed, Vec::new())
        };
        Self::stock(BUILT_IN, definitions.iter().map(draft).collect())
    }

    fn stock(name: &str, drafts: Vec<Draft>) -> Self {
        let segment = Segment::new(drafts.iter().map(|draft| Document {
            id: (*draft.tool.id).into(),
            server: name,
            name: &draft.tool.name,
            description: &draft.description,
            parameters: draft.parameters.iter().map(String::as_str).collect(),
            details: &draft.details,
            tags: draft.tags.clone(),
        }));
        let (places, tools) = drafts
            .into_iter()
            .enumerate()
            .map(|(at, draft)| ((draft.key.into(), Ok(at)), Arc::new(draft.tool)))
            .unzip();
        Self {
            name: name.to_owned(),
            segment: Arc::new(segment),
            places,
            tools,
            ..Self::default()
        }
    }

    pub fn find(&self, key: &str) -> Option<Result<&Arc<Tool>, Withheld>> {
        Some(self.places.get(key)?.map(|at| &self.tools[at]))
    }

    pub fn is_registered(&self) -> bool {
        matches!(self.recipe, Recipe::Registered(_))
    }

    pub fn tags(&self, position: usize) -> &[String] {
        self.segment.tags(position)
    }
}
