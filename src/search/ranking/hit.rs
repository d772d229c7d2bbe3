//! A ranked tool, with the reasons for its rank.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::search::index::Place;

/// What an exact name or id adds to a score: more than all other parts together.
pub(super) const EXACT_BONUS: f32 = 100.0;

/// What a score is the sum of.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
pub struct Parts {
    /// The query against the tool's whole text.
    pub meaning: f32,
    /// The query's words against the tool's, each by its nearest in meaning.
    pub words: f32,
    /// BM25F, and how much of the tool's name the query has.
    pub keywords: f32,
    pub tags: f32,
    /// Queries like this one led to this tool.
    pub learned: f32,
    /// Recent calls, their success and their workspace; a failing server.
    pub usage: f32,
    /// The query is the tool's name or id.
    pub exact: bool,
}

impl Parts {
    /// Sums the parts that compare the query with the tool's own text.
    pub(super) fn relevance(&self) -> f32 {
        self.meaning + self.words + self.keywords
    }

    /// Sums all parts. Tools are ranked by this.
    pub(super) fn total(&self) -> f32 {
        let exact_bonus = if self.exact { EXACT_BONUS } else { 0.0 };
        self.relevance() + self.tags + self.learned + self.usage + exact_bonus
    }

    /// Gives the score to show: the total, kept from 0 to 1.
    pub fn score(&self) -> f32 {
        self.total().clamp(0.0, 1.0)
    }
}

impl std::fmt::Display for Parts {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self {
            meaning,
            words,
            keywords,
            tags,
            learned,
            usage,
            exact,
        } = *self;
        let exact = if exact { "exact name, " } else { "" };
        write!(
            formatter,
            "{exact}meaning {meaning:.2}, words {words:.2}, keywords {keywords:.2}, \
             tags {tags:.2}, learned {learned:.2}, usage {usage:.2}"
        )
    }
}

/// A tool in a search's result.
#[derive(Debug, Clone, Copy)]
pub struct Hit {
    pub place: Place,
    pub parts: Parts,
    pub fit: Relevance,
}

/// How well a tool matches the query, from worst to best.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Relevance {
    /// No better than chance.
    Poor,
    /// What a loose paraphrase gets, and also a task that no tool does.
    Doubtful,
    Good,
}
