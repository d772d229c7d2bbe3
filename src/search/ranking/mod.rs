//! Finds the best tools for a query, in three steps.
//!
//! 1. A cheap pass over all tools makes a [`shortlist`] of a few dozen.
//! 2. Those are scored in full, token by token, here.
//! 3. [`diversity`] picks the hits from them.

mod diversity;
mod hit;
mod request;
mod shortlist;
mod weights;

use std::sync::Arc;

use diversity::MatchedHit;
pub use hit::{Hit, Parts, Relevance};
pub use request::Search;
use shortlist::{Candidate, shortlist};
use weights::Weights;

use super::index::Place;
use super::vectors::{Language, SegmentVectors};

/// Gives the best tools for a search, best first.
pub fn rank(search: &Search<'_>) -> Vec<Hit> {
    let ranker = Ranker::new(search);
    let candidates = shortlist(search, &ranker.vectors, ranker.weights);
    let mut hits: Vec<_> = candidates
        .iter()
        .map(|candidate| ranker.score(candidate))
        .collect();

    // How much learning counts depends on the best score without it.
    let best_relevance = hits
        .iter()
        .map(|matched| matched.hit.parts.relevance())
        .fold(0.0, f32::max);
    for (MatchedHit { hit, .. }, candidate) in hits.iter_mut().zip(&candidates) {
        hit.parts.learned = candidate.bonus.boost.score(best_relevance);
        hit.fit = ranker.fit(&hit.parts);
    }

    hits.sort_by(|a, b| {
        let by_total = b.hit.parts.total().total_cmp(&a.hit.parts.total());
        by_total.then(a.hit.place.cmp(&b.hit.place))
    });
    diversity::pick(hits, search.limit)
}

/// A search, with what is worked out once for all its candidates.
struct Ranker<'a> {
    search: &'a Search<'a>,
    /// For each segment, its vectors, if the query's model has made them.
    vectors: Vec<Option<Arc<SegmentVectors>>>,
    weights: &'static Weights,
    /// The share of each of the query's tokens.
    token_weights: Vec<f32>,
}

impl<'a> Ranker<'a> {
    fn new(search: &'a Search<'a>) -> Self {
        let vectors = comparable_vectors(search);
        Self {
            search,
            weights: choose_weights(search, &vectors),
            token_weights: token_weights(search, &vectors),
            vectors,
        }
    }

    /// Scores a candidate in full, but for the learned part and the fit, which [`rank`] sets.
    fn score(&self, candidate: &Candidate) -> MatchedHit {
        let place = candidate.place;
        // For a tool that is not embedded yet, the keyword score stands in for both.
        let mut query_token_score = candidate.keyword_score;
        let mut title_token_score = candidate.keyword_score;
        let mut token_matches = Vec::new();
        if let Some(vectors) = &self.vectors[place.segment]
            && let Some(query) = self.search.embedding
        {
            let matches = vectors.match_tokens(place.position, &query.tokens, &self.token_weights);
            query_token_score = matches.query.iter().sum();
            title_token_score = matches.title;
            token_matches = matches.query;
        }

        let weights = self.weights;
        let parts = Parts {
            meaning: weights.cosine * candidate.cosine,
            words: weights.query_tokens * query_token_score
                + weights.title_tokens * title_token_score,
            keywords: weights.keywords * candidate.keyword_score + self.name_score(place),
            tags: self.search.tag_score(place),
            learned: 0.0,
            usage: self.search.usage_score(place),
            exact: candidate.bonus.is_exact,
        };
        let hit = Hit {
            place,
            parts,
            fit: Relevance::Good,
        };
        MatchedHit { hit, token_matches }
    }

    /// Scores a tool by the share of its name's terms that the query has.
    fn name_score(&self, place: Place) -> f32 {
        let name_terms = &self.search.index.entry(place).name_terms;
        let mut shared_terms = 0.0;
        for term in name_terms {
            let in_query = self
                .search
                .query
                .name_terms
                .iter()
                .filter(|it| it.term == *term);
            shared_terms += in_query.map(|it| it.weight).fold(0.0, f32::max);
        }
        self.weights.name * shared_terms / name_terms.len().max(1) as f32
    }

    /// Judges whether a score is high enough to rely on.
    fn fit(&self, parts: &Parts) -> Relevance {
        if parts.exact || self.search.query.is_empty() {
            return Relevance::Good;
        }
        let evidence = parts.relevance() + parts.learned + parts.tags;
        if evidence < self.weights.min_relevance {
            Relevance::Poor
        } else if evidence < self.weights.good_relevance {
            Relevance::Doubtful
        } else {
            Relevance::Good
        }
    }
}

/// Loads each segment's vectors, if they are from the model that embedded the query.
fn comparable_vectors(search: &Search<'_>) -> Vec<Option<Arc<SegmentVectors>>> {
    let segments = &search.index.segments;
    let Some(query) = search.embedding else {
        return vec![None; segments.len()];
    };
    segments
        .iter()
        .map(|segment| {
            let vectors = segment.vectors(query.language).load_full();
            vectors.filter(|vectors| vectors.model_id == query.model_id)
        })
        .collect()
}

/// Chooses the weights by the kind of model that the query and the tools were embedded with.
fn choose_weights(
    search: &Search<'_>,
    vectors: &[Option<Arc<SegmentVectors>>],
) -> &'static Weights {
    let Some(query) = search.embedding else {
        return &Weights::KEYWORDS;
    };
    if vectors.iter().all(Option::is_none) {
        return &Weights::KEYWORDS;
    }
    if query.tokens.is_empty() {
        return &Weights::ENDPOINT;
    }
    match query.language {
        Language::English => &Weights::ENGLISH,
        Language::Other => &Weights::MULTILINGUAL,
    }
}

/// Weighs the query's tokens by their inverse document frequency, so that the weights sum to 1.
fn token_weights(search: &Search<'_>, vectors: &[Option<Arc<SegmentVectors>>]) -> Vec<f32> {
    let Some(query) = search.embedding else {
        return Vec::new();
    };
    let mut weights = Vec::with_capacity(query.tokens.len());
    for token in &query.tokens {
        let embedded_segments = vectors.iter().flatten();
        let document_frequency = embedded_segments
            .map(|segment| segment.document_frequency(token))
            .sum();
        weights.push(search.index.idf(document_frequency));
    }
    let total: f32 = weights.iter().sum();
    for weight in &mut weights {
        *weight /= total;
    }
    weights
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::search::{Document, Index, Learning, Query, QueryFeatures, Segment};

    const TOOLS: [(&str, &str); 7] = [
        ("appTableRecord", "Adds a row"),
        ("create_issue", "Open a new issue in a repository"),
        ("list_issues", "List the issues of a repository"),
        ("search", "Look on the web"),
        (
            "search_code",
            "Search code: search every file with a search term",
        ),
        ("take_screenshot", "Capture the page"),
        ("read", "读取本地文件的内容"),
    ];

    /// Gives the names of the tools that keywords find for `text`, best first.
    fn ranked(text: &str, learning: &Learning, now: i64) -> Vec<&'static str> {
        let documents = TOOLS.map(|(name, description)| Document {
            id: format!("s::{name}").into(),
            server: "s",
            name,
            description,
            ..Document::default()
        });
        let index = Index::new(vec![Arc::new(Segment::new(documents))]);
        let hits = rank(&Search {
            index: &index,
            query: &Query::parse(text, &index, &Default::default(), |_| false),
            embedding: None,
            tags: &[],
            limit: 8,
            is_visible: &|_| true,
            is_failing: &|_| false,
            learning: Some((learning, &QueryFeatures::new(text, None))),
            workspace: None,
            now,
        });
        hits.iter().map(|hit| TOOLS[hit.place.position].0).collect()
    }

    fn first_hit(text: &str) -> &'static str {
        ranked(text, &Learning::default(), 0)[0]
    }

    /// Has `create_issue` chosen many times, at time 0, for a query that ranks it second.
    fn learning_that_prefers_create_issue() -> Learning {
        let mut learning = Learning::default();
        assert_eq!(
            ranked("repository issues", &learning, 0),
            ["list_issues", "create_issue"]
        );
        for _ in 0..50 {
            let question = QueryFeatures::new("repository issues", None);
            learning.record_choice(question, "s::create_issue".into(), 0);
            learning.note_call(&"s::create_issue".into(), true, None, 0);
        }
        learning
    }

    #[test]
    fn words_find_an_identifier() {
        assert_eq!(first_hit("table record"), "appTableRecord");
    }

    #[test]
    fn chinese_finds_a_description() {
        assert_eq!(first_hit("文件"), "read");
        assert_eq!(first_hit("读"), "read");
    }

    #[test]
    fn an_exact_name_or_id_comes_first() {
        assert_eq!(first_hit("SEARCH"), "search");
        assert_eq!(first_hit("s::list_issues"), "list_issues");
    }

    #[test]
    fn typos_find_the_tool_that_was_meant() {
        assert_eq!(first_hit("craete isue"), "create_issue");
    }

    #[test]
    fn a_prefix_finds_the_whole_word() {
        assert_eq!(first_hit("screensh"), "take_screenshot");
    }

    #[test]
    fn a_word_that_no_tool_has_finds_nothing() {
        assert!(ranked("zebra", &Learning::default(), 0).is_empty());
    }

    #[test]
    fn a_choice_wins_its_own_query() {
        let learning = learning_that_prefers_create_issue();
        assert_eq!(ranked("repository issues", &learning, 0)[0], "create_issue");
    }

    #[test]
    fn a_choice_does_not_win_a_clearer_query() {
        let learning = learning_that_prefers_create_issue();
        let names = ranked("list repository issues", &learning, 0);
        assert_eq!(names[0], "list_issues");
    }

    #[test]
    fn a_choice_fades_with_time() {
        let learning = learning_that_prefers_create_issue();
        let two_years_ms = 730 * 86_400_000;
        let names = ranked("repository issues", &learning, two_years_ms);
        assert_eq!(names[0], "list_issues");
    }
}
