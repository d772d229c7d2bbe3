//! One server's tools, after its rules and its pins have been applied.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::pins::{Pins, pin_of};
use super::registration::Registration;
use super::tool::{self, Tool};
use crate::base::{LaunchDigest, ListingDigest, ToolId};
use crate::config::{BUILT_IN, OnChange, Rule, Server, ServerEntry, Settings};
use crate::downstream::{Listing, hash_of};
use crate::search::{Document, Segment};
use crate::stats::Pin;

/// Why a tool that its server lists is hidden and refused.
#[derive(Debug, Clone, Copy, PartialEq, thiserror::Error)]
pub enum Withheld {
    #[error(
        "the `{0}` rule of its server in the router's config denies it. Only the user can change \
         that"
    )]
    Rule(Rule),
    #[error(
        "its definition is new or has changed, so it is blocked until the user runs `mcp-router \
         approve`"
    )]
    Unapproved,
    #[error("its server offers it only to its own app, and not to a model")]
    AppOnly,
}

/// Everything that a group was made from. While it stays equal, the group is reused.
#[derive(Default, PartialEq)]
pub(super) enum Source {
    #[default]
    None,
    Server {
        launch_digest: LaunchDigest,
        entry: Box<ServerEntry>,
        listing_digest: Option<ListingDigest>,
        on_change: OnChange,
        pins_version: u64,
    },
    Registered(Vec<Registration>),
    BuiltIn(Vec<Value>),
}

/// The tools of one server, the tools registered for one server, or the router's own.
#[derive(Default)]
pub struct ToolGroup {
    pub name: String,
    /// `None` until its server has been listed, and for the router's own and registered tools.
    pub listing: Option<Arc<Listing>>,
    /// The tools on offer, in the order of the listing and of the segment.
    pub tools: Vec<Arc<Tool>>,
    /// The tools that only an MCP App may call.
    pub app_only_tools: Vec<Arc<Tool>>,
    /// Definitions that differ from their pins.
    pub unapproved: Vec<Pin>,
    /// Changes when a definition on offer does.
    pub tools_hash: u64,
    pub(super) segment: Arc<Segment>,
    pub(super) source: Source,
    /// Positions in `tools`, by name. Registered tools go by id.
    pub(super) positions: HashMap<Box<str>, Result<usize, Withheld>>,
}

/// A tool on its way into a group: the key that it is found by, and the text that is indexed.
struct Candidate {
    key: String,
    tool: Tool,
    description: String,
    parameters: Vec<String>,
    details: String,
    tags: Vec<String>,
}

impl Candidate {
    fn new(key: String, tool: Tool, parsed: &Value, tags: Vec<String>) -> Self {
        Self {
            key,
            tool,
            description: tool::description(parsed).to_owned(),
            parameters: Vec::from_iter(
                tool::parameters(parsed).iter().map(|it| it.name.to_owned()),
            ),
            details: tool::details(parsed),
            tags,
        }
    }
}

impl ToolGroup {
    /// Makes a group of `definitions`, which are from `listing`. New tools get pinned.
    pub(super) fn of_server(
        server: &Server,
        settings: &Settings,
        listing: &Listing,
        definitions: &[Arc<RawValue>],
        pins: &Pins,
    ) -> Self {
        let server_name = Arc::<str>::from(&*server.name);
        let pin_name = server.pin_name();
        let mut candidates = Vec::new();
        let mut listed = Vec::new();
        let mut withheld = Vec::new();
        for definition in definitions {
            let Ok(mut parsed @ Value::Object(_)) = serde_json::from_str(definition.get()) else {
                continue;
            };
            let name = parsed["name"].as_str().unwrap_or_default().to_owned();
            let unmasked_digest = listing.unmasked_digests.get(&name);
            listed.push(pin_of(&pin_name, &name, parsed.clone(), unmasked_digest));

            let mut definition = Arc::clone(definition);
            let mut tags = server.entry.tags.clone();
            if let Some(overrides) = server.entry.tools.get(&name) {
                tags.extend(overrides.tags.iter().cloned());
                if let Some(description) = &overrides.description {
                    parsed["description"] = description.as_str().into();
                    definition = tool::raw(&parsed);
                }
            }
            let id = ToolId::new(&server.name, &name);
            let tool = Tool::new(id, Arc::clone(&server_name), &parsed, definition);
            match server.rule_against(&name, tool.is_read_only) {
                Some(rule) => withheld.push((name, Withheld::Rule(rule))),
                None => candidates.push(Candidate::new(name, tool, &parsed, tags)),
            }
        }

        let on_change = settings.trust.on_change;
        let unapproved = pins.pin_or_flag(server, listed, on_change);
        if on_change == OnChange::Block {
            let blocked: HashSet<_> = unapproved.iter().map(|pin| &pin.tool).collect();
            for candidate in candidates.extract_if(.., |it| blocked.contains(&it.key)) {
                withheld.push((candidate.key, Withheld::Unapproved));
            }
        }

        let mut app_only_tools = Vec::new();
        for candidate in candidates.extract_if(.., |it| !it.tool.is_for_models) {
            withheld.push((candidate.key, Withheld::AppOnly));
            app_only_tools.push(Arc::new(candidate.tool));
        }

        let mut group = Self::index(&server.name, candidates);
        let offered = group.tools.iter().chain(&app_only_tools);
        group.tools_hash = hash_of(offered.map(|tool| tool.raw_definition()));
        group.app_only_tools = app_only_tools;
        group.unapproved = unapproved;
        for (name, reason) in withheld {
            group.positions.insert(name.into(), Err(reason));
        }
        group
    }

    pub(super) fn of_registrations(server: &str, registrations: &[Registration]) -> Self {
        let candidate = |registration: &Registration| {
            let Registration {
                id,
                name,
                description,
                parameters,
                tags,
                ..
            } = registration;
            let schema = match parameters {
                Some(schema) => Value::Object(schema.clone()),
                None => json!({ "type": "object" }),
            };
            let parsed = json!({ "name": name, "description": description, "inputSchema": schema });
            let tool = Tool::new(
                id.as_str().into(),
                server.into(),
                &parsed,
                tool::raw(&parsed),
            );
            Candidate::new(id.clone(), tool, &parsed, tags.clone())
        };
        Self::index(server, registrations.iter().map(candidate).collect())
    }

    pub(super) fn of_built_in(definitions: &[Value]) -> Self {
        let candidate = |parsed: &Value| {
            let name = parsed["name"].as_str().unwrap_or_default();
            let id = ToolId::new(BUILT_IN, name);
            let tool = Tool::new(id, BUILT_IN.into(), parsed, tool::raw(parsed));
            Candidate::new(name.to_owned(), tool, parsed, Vec::new())
        };
        Self::index(BUILT_IN, definitions.iter().map(candidate).collect())
    }

    fn index(name: &str, candidates: Vec<Candidate>) -> Self {
        let segment = Segment::new(candidates.iter().map(|candidate| Document {
            id: candidate.tool.id.clone(),
            server: name,
            name: &candidate.tool.name,
            description: &candidate.description,
            parameters: candidate.parameters.iter().map(String::as_str).collect(),
            details: &candidate.details,
            tags: candidate.tags.clone(),
        }));
        let mut group = Self {
            name: name.to_owned(),
            segment: Arc::new(segment),
            ..Self::default()
        };
        for (position, candidate) in candidates.into_iter().enumerate() {
            group.positions.insert(candidate.key.into(), Ok(position));
            group.tools.push(Arc::new(candidate.tool));
        }
        group
    }

    /// Finds a tool by its name, or a registered one by its id. `None` if it is not listed.
    pub fn find(&self, key: &str) -> Option<Result<&Arc<Tool>, Withheld>> {
        Some(
            self.positions
                .get(key)?
                .map(|position| &self.tools[position]),
        )
    }

    /// Finds a tool for a caller that may be an MCP App, and so also one that is only for apps.
    pub fn find_for_app(&self, name: &str) -> Option<Result<&Arc<Tool>, Withheld>> {
        match self.find(name)? {
            Err(Withheld::AppOnly) => self
                .app_only_tools
                .iter()
                .find(|it| *it.name == *name)
                .map(Ok),
            found => Some(found),
        }
    }

    /// Returns the names of the listed tools that are not on offer, in order, each with the reason.
    pub fn withheld(&self) -> Vec<(&str, Withheld)> {
        let withheld = self
            .positions
            .iter()
            .filter_map(|(name, found)| Some((&**name, found.err()?)));
        let mut withheld = Vec::from_iter(withheld);
        withheld.sort_by_key(|(name, _)| *name);
        withheld
    }

    /// Whether its tools are those of this very listing.
    pub fn is_made_from(&self, listing: &Arc<Listing>) -> bool {
        self.listing
            .as_ref()
            .is_some_and(|own| Arc::ptr_eq(own, listing))
    }

    pub(super) fn listing_digest(&self) -> Option<&ListingDigest> {
        match &self.source {
            Source::Server { listing_digest, .. } => listing_digest.as_ref(),
            _ => None,
        }
    }

    pub fn is_registered(&self) -> bool {
        matches!(self.source, Source::Registered(_))
    }

    /// Returns the tags of the tool at a position.
    pub fn tags(&self, position: usize) -> &[String] {
        self.segment.tags(position)
    }
}
