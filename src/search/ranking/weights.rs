//! What each signal counts for in a score. docs/search.md names the suites they were chosen on.

/// The weights for one kind of model.
///
/// Each set sums to about 1, so that what is learned weighs the same under all of them.
pub struct Weights {
    /// Of the cosine between the query's vector and the tool's.
    pub cosine: f32,
    /// Of the query's tokens, each matched in the tool.
    pub query_tokens: f32,
    /// Of the tokens of the tool's title, each matched in the query.
    pub title_tokens: f32,
    /// Of the BM25F score.
    pub keywords: f32,
    /// Of the share of the tool's name that the query has.
    pub name: f32,
    /// A match below this is no match.
    pub min_relevance: f32,
    /// A match below this may be chance.
    pub good_relevance: f32,
}

impl Weights {
    pub const ENGLISH: Self = Self {
        cosine: 0.44,
        query_tokens: 0.28,
        title_tokens: 0.07,
        keywords: 0.22,
        name: 0.03,
        min_relevance: 0.21,
        good_relevance: 0.33,
    };

    pub const MULTILINGUAL: Self = Self {
        cosine: 0.46,
        query_tokens: 0.14,
        title_tokens: 0.02,
        keywords: 0.34,
        name: 0.05,
        min_relevance: 0.19,
        good_relevance: 0.31,
    };

    /// For an endpoint, which gives no vectors for tokens.
    pub const ENDPOINT: Self = Self {
        cosine: 0.75,
        query_tokens: 0.0,
        title_tokens: 0.0,
        keywords: 0.25,
        name: 0.03,
        min_relevance: 0.15,
        good_relevance: 0.2,
    };

    /// For when no model is ready.
    pub const KEYWORDS: Self = Self {
        cosine: 0.0,
        query_tokens: 0.0,
        title_tokens: 0.0,
        keywords: 0.9,
        name: 0.05,
        min_relevance: 0.05,
        good_relevance: 0.12,
    };
}
