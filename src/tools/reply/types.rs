//! What a search is asked, and what it answers. These types are also the REST API's.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::ToolId;
use crate::search::Parts;

/// Whom a reply is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Reader {
    /// It gets a few cards with signatures, and more tools by name.
    Model,
    /// A person or a program, which gets cards alone.
    Other,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SearchRequest {
    pub query: String,
    pub limit: Option<usize>,

    ///  With an empty query, how many tools of the directory to skip.
    pub offset: usize,
    pub server: Option<String>,
    pub tags: Vec<String>,
    pub max_tokens: Option<usize>,
    pub schemas: bool,
}

impl SearchRequest {
    pub fn only_server(&self) -> Option<&str> {
        self.server.as_deref().filter(|name| !name.is_empty())
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Finding")]
pub struct SearchResult {
    #[schemars(with = "String")]
    pub id: ToolId,
    pub server: Arc<str>,
    /// From 0 to 1.
    pub score: f32,
    pub parts: Parts,
    pub matched_tags: Vec<String>,
    /// Its lines in the reply to a model.
    pub card: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Findings")]
pub struct SearchResults {
    /// Best first.
    pub tools: Vec<SearchResult>,
    /// Lines that name further tools, by server.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub more: Vec<String>,
    /// Said before the tools, when they are not to be relied on.
    pub warning: Option<String>,
    pub notes: Vec<String>,
}

impl SearchResults {
    /// Writes the reply to a model.
    pub fn text(&self) -> String {
        self.text_with(|tool| tool.card.clone())
    }

    /// Writes the warning, each tool as `describe` puts it, and the notes.
    pub fn text_with(&self, describe: impl Fn(&SearchResult) -> String) -> String {
        let mut lines = Vec::from_iter(self.warning.clone());
        lines.extend(self.tools.iter().map(describe));
        lines.extend(self.more.iter().cloned());
        lines.extend(self.notes.iter().cloned());
        lines.join("\n")
    }
}
