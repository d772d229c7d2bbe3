//! The cheap pass over all tools: keywords, one vector, and whatever else could raise a tool far.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::hit::EXACT_BONUS;
use super::request::Search;
use super::weights::Weights;
use crate::search::index::{KeywordScores, Place};
use crate::search::learning::Boost;
use crate::search::vectors::SegmentVectors;

const MIN_CANDIDATES: usize = 24;
/// How many more candidates there are than hits were asked for, at least.
const SPARE_CANDIDATES: usize = 8;
/// Keywords weigh at least this much here, where no tokens are matched.
const MIN_KEYWORD_WEIGHT: f32 = 0.2;

/// What speaks for a tool besides its text.
#[derive(Clone, Copy, Default)]
pub struct Bonus {
    /// From earlier choices of the tool.
    pub boost: Boost,
    /// The query is the tool's name or id.
    pub is_exact: bool,
}

/// A tool that is worth scoring in full.
pub struct Candidate {
    pub place: Place,
    pub keyword_score: f32,
    /// The cosine to the query. For a tool without a vector, the keyword score stands in.
    pub cosine: f32,
    pub bonus: Bonus,
    /// The score by which it was shortlisted.
    estimate: f32,
}

/// Picks the most promising tools, best first. `vectors` has an item for each segment.
pub fn shortlist(
    search: &Search<'_>,
    vectors: &[Option<Arc<SegmentVectors>>],
    weights: &Weights,
) -> Vec<Candidate> {
    let bonuses = find_bonuses(search);
    let mut best = BestCandidates::new(MIN_CANDIDATES.max(search.limit + SPARE_CANDIDATES));
    let mut scores = SegmentScores::default();
    for (segment, vectors) in vectors.iter().enumerate() {
        if !(search.is_visible)(segment) {
            continue;
        }
        scores.score_text(search, segment, vectors.as_deref(), weights);
        scores.add_bonuses(segment, &bonuses, weights);
        scores.add_tags_and_usage(search, segment);

        // By keywords alone, a tool that matches nothing is no result.
        let must_match = vectors.is_none() && !search.query.is_empty();
        let floor = if must_match { 0.0 } else { f32::MIN };
        for (position, &estimate) in scores.estimates.iter().enumerate() {
            if estimate <= best.threshold || estimate <= floor {
                continue;
            }
            let place = Place { segment, position };
            best.push(Candidate {
                place,
                keyword_score: scores.keyword_scores.totals[position],
                cosine: scores.cosines[position],
                bonus: bonuses.get(&place).copied().unwrap_or_default(),
                estimate,
            });
        }
    }
    best.into_sorted()
}

/// Finds the tools that the query names, and those that were chosen for queries like it.
fn find_bonuses(search: &Search<'_>) -> BTreeMap<Place, Bonus> {
    let index = search.index;
    let mut bonuses = BTreeMap::<Place, Bonus>::new();
    for place in index.find_exact(&search.query.original) {
        bonuses.entry(place).or_default().is_exact = true;
    }
    let Some((learning, question)) = search.learning else {
        return bonuses;
    };
    for (tool_id, boost) in learning.boosts(question, search.now) {
        for place in index.find_exact(tool_id) {
            // The look-up ignores case, and ids do not.
            if *index.entry(place).id == *tool_id {
                bonuses.entry(place).or_default().boost = boost;
            }
        }
    }
    bonuses
}

/// The scores of one segment's tools, by position. The buffers are reused for each segment.
#[derive(Default)]
struct SegmentScores {
    keyword_scores: KeywordScores,
    cosines: Vec<f32>,
    estimates: Vec<f32>,
}

impl SegmentScores {
    /// Starts on `segment`, and estimates its tools by keywords and by their vectors.
    fn score_text(
        &mut self,
        search: &Search<'_>,
        segment: usize,
        vectors: Option<&SegmentVectors>,
        weights: &Weights,
    ) {
        let index = search.index;
        index.keyword_scores(segment, &search.query.concepts, &mut self.keyword_scores);
        if let Some(vectors) = vectors
            && let Some(embedding) = search.embedding
        {
            vectors.cosines(&embedding.vector, &mut self.cosines);
        } else {
            // Tools that are not embedded yet compete on keywords alone.
            self.cosines.clone_from(&self.keyword_scores.totals);
        }

        let cosine_weight = weights.cosine;
        let keyword_weight = weights.keywords.max(MIN_KEYWORD_WEIGHT);
        let pairs = self.cosines.iter().zip(&self.keyword_scores.totals);
        let estimates =
            pairs.map(|(cosine, keywords)| cosine_weight * cosine + keyword_weight * keywords);
        self.estimates.clear();
        self.estimates.extend(estimates);
    }

    fn add_bonuses(&mut self, segment: usize, bonuses: &BTreeMap<Place, Bonus>, weights: &Weights) {
        let place_at = |position| Place { segment, position };
        for (place, bonus) in bonuses.range(place_at(0)..place_at(usize::MAX)) {
            // The best relevance is not known yet, so assume one that lets the boost count.
            let mut gain = bonus.boost.score(weights.min_relevance);
            if bonus.is_exact {
                gain += EXACT_BONUS;
            }
            self.estimates[place.position] += gain;
        }
    }

    fn add_tags_and_usage(&mut self, search: &Search<'_>, segment: usize) {
        if !search.tags.is_empty() {
            for (position, estimate) in self.estimates.iter_mut().enumerate() {
                *estimate += search.tag_score(Place { segment, position });
            }
        }
        // Usage takes a look-up for each tool, so it is left out unless there is nothing else.
        if search.query.is_empty() {
            for (position, estimate) in self.estimates.iter_mut().enumerate() {
                *estimate += search.usage_score(Place { segment, position });
            }
        }
    }
}

/// Keeps the `limit` best candidates. It sorts only when it holds twice as many.
struct BestCandidates {
    candidates: Vec<Candidate>,
    limit: usize,
    /// A candidate whose estimate is no higher than this cannot be among the best.
    threshold: f32,
}

impl BestCandidates {
    fn new(limit: usize) -> Self {
        Self {
            candidates: Vec::new(),
            limit,
            threshold: f32::MIN,
        }
    }

    fn push(&mut self, candidate: Candidate) {
        self.candidates.push(candidate);
        if self.candidates.len() == 2 * self.limit {
            self.prune();
            self.threshold = self.candidates[self.limit - 1].estimate;
        }
    }

    fn prune(&mut self) {
        self.candidates
            .sort_by(|a, b| b.estimate.total_cmp(&a.estimate));
        self.candidates.truncate(self.limit);
    }

    fn into_sorted(mut self) -> Vec<Candidate> {
        self.prune();
        self.candidates
    }
}
