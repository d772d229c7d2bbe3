//! What a server offers: its tools, prompts and resources, and what it says of itself.

use std::collections::{BTreeMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::base::{Cause, DefinitionDigest};
use crate::config::TransportKind;
use crate::secrets::MASK;
use crate::wire::Revision;

/// What a server offers. Definitions stay text, which takes a fraction of the memory of a tree.
#[derive(Debug, Serialize, Deserialize)]
pub struct Listing {
    pub revision: Revision,
    pub transport: TransportKind,
    /// `None` in a listing that the first release cached.
    #[serde(default)]
    pub server_info: Option<Value>,
    pub capabilities: Value,
    pub instructions: Option<String>,
    pub tools: Vec<Arc<RawValue>>,
    pub prompts: Vec<Arc<RawValue>>,
    pub resources: Vec<Arc<RawValue>>,
    pub templates: Vec<Arc<RawValue>>,
    /// What was left out, and why.
    pub warnings: Vec<Cause>,
    /// For each tool in whose definition a secret was masked, the digest of what the server sent.
    #[serde(default)]
    pub unmasked_digests: BTreeMap<String, DefinitionDigest>,
    /// How long the server says that its lists stay fresh, if it names more than no time at all.
    #[serde(default)]
    pub ttl_ms: Option<u64>,
    #[serde(skip)]
    pub summary: OnceLock<Summary>,
}

/// What requests need to know of a listing without reading it.
#[derive(Debug)]
pub struct Summary {
    /// Of all its definitions.
    pub bytes: usize,
    pub prompts_hash: u64,
    /// Of its resources and templates.
    pub resources_hash: u64,
    pub resource_uris: HashSet<Box<str>>,
}

/// Hashes definitions, so that two lists can be compared within this process.
pub fn hash_of<'a>(definitions: impl IntoIterator<Item = &'a Arc<RawValue>>) -> u64 {
    let mut hasher = DefaultHasher::new();
    for definition in definitions {
        definition.get().hash(&mut hasher);
    }
    hasher.finish()
}

/// Writes the part of a tool's definition that is compared over time. Key order, icons and `_meta`
/// do not count, since the model is not told them.
pub fn comparable_text(mut definition: Value) -> String {
    if let Some(fields) = definition.as_object_mut() {
        fields.remove("_meta");
        fields.remove("icons");
    }
    definition.sort_all_objects();
    definition.to_string()
}

/// Makes the digest of a [`comparable_text`].
pub fn definition_digest(server: &str, text: &str) -> DefinitionDigest {
    // Version 0.1.0 made digests of masked text, and one of these must not pass for one of those.
    let mark = if text.contains(MASK) { "as sent::" } else { "" };
    DefinitionDigest::of(format!("{server}::{mark}{text}"))
}

impl Listing {
    /// Makes the listing of a server that offers nothing.
    pub fn empty(revision: Revision, transport: TransportKind) -> Self {
        Self {
            revision,
            transport,
            server_info: None,
            capabilities: Value::Null,
            instructions: None,
            tools: Vec::new(),
            prompts: Vec::new(),
            resources: Vec::new(),
            templates: Vec::new(),
            warnings: Vec::new(),
            unmasked_digests: BTreeMap::new(),
            ttl_ms: None,
            summary: OnceLock::new(),
        }
    }

    /// Whether the server declares that it speaks to its client unasked.
    pub fn declares_channel(&self) -> bool {
        let mut names = self.capabilities["experimental"]
            .as_object()
            .into_iter()
            .flatten();
        names.any(|(name, _)| name.split('/').any(|part| part == "channel"))
    }

    /// Returns its summary. The first call reads the whole listing, so the catalog's build makes
    /// it.
    pub fn summary(&self) -> &Summary {
        #[derive(Deserialize)]
        struct Resource {
            uri: Box<str>,
        }

        self.summary.get_or_init(|| {
            let lists = [&self.tools, &self.prompts, &self.resources, &self.templates];
            let parsed = |it: &Arc<RawValue>| serde_json::from_str::<Resource>(it.get()).ok();
            let resources = self.resources.iter().filter_map(parsed);
            Summary {
                bytes: lists.into_iter().flatten().map(|it| it.get().len()).sum(),
                prompts_hash: hash_of(&self.prompts),
                resources_hash: hash_of(self.resources.iter().chain(&self.templates)),
                resource_uris: resources.map(|resource| resource.uri).collect(),
            }
        })
    }
}
