//! The inputs of one search, and the parts of a score that do not depend on the query's text.

use crate::search::index::{Index, Place};
use crate::search::learning::{Learning, QueryFeatures};
use crate::search::query::Query;
use crate::search::vectors::QueryEmbedding;

/// What a tool gains for each requested tag that it has.
const TAG_BONUS: f32 = 0.2;
/// What a tool loses while its server is failing.
const FAILING_SERVER_PENALTY: f32 = 0.1;

/// Everything that ranking needs for one query.
pub struct Search<'a> {
    pub index: &'a Index,
    pub query: &'a Query,
    /// The query's embedding. Without one, keywords alone rank the tools.
    pub embedding: Option<&'a QueryEmbedding>,
    /// Tags to prefer. They are not a filter.
    pub tags: &'a [String],
    /// The most hits to return.
    pub limit: usize,
    /// Whether to search the segment with this number.
    pub is_visible: &'a dyn Fn(usize) -> bool,
    /// Whether the server of the segment with this number is failing.
    pub is_failing: &'a dyn Fn(usize) -> bool,
    /// What has been learned, and the query to compare with it. `None` where learning is off.
    pub learning: Option<(&'a Learning, &'a QueryFeatures)>,
    /// The caller's workspace. Tools that have worked there gain a little.
    pub workspace: Option<&'a str>,
    /// The time, in Unix milliseconds.
    pub now: i64,
}

impl Search<'_> {
    /// Scores a tool by how many of the requested tags it has.
    pub(super) fn tag_score(&self, place: Place) -> f32 {
        let tool_tags = &self.index.entry(place).tags;
        let tool_has = |tag: &&String| tool_tags.iter().any(|own| own.eq_ignore_ascii_case(tag));
        TAG_BONUS * self.tags.iter().filter(tool_has).count() as f32
    }

    /// Scores a tool by its call history and its server's health.
    pub(super) fn usage_score(&self, place: Place) -> f32 {
        let mut score = 0.0;
        if let Some((learning, _)) = self.learning {
            score += learning.prior(&self.index.entry(place).id, self.workspace, self.now);
        }
        if (self.is_failing)(place.segment) {
            score -= FAILING_SERVER_PENALTY;
        }
        score
    }
}
