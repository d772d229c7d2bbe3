//! Learns from use: which tool a query led to, and which tools work.
//!
//! Only calls count. That a tool was shown in a result teaches nothing.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use super::analysis::{self, Term};
use super::simd::with_simd;
use super::vectors::{QuantizedVector, QueryEmbedding};
use crate::base::ToolId;

/// How many choices are remembered.
const MAX_CHOICES: usize = 2000;
/// How many of a tool's choices count for one query. The tool may have other uses too.
const NEAREST_CHOICES: usize = 5;
/// Making the same choice more often than this adds nothing.
const FULL_COUNT: f32 = 3.0;
const HALF_LIFE_MS: f32 = 30.0 * 86_400_000.0;
/// Queries no more similar than this have nothing in common.
const UNRELATED: f32 = 0.25;
/// The most that a tool gains from being chosen for related queries.
const MAX_RELATED_BOOST: f32 = 0.25;
/// The most that it gains, on top of that, from being chosen for the same query.
const MAX_REPEAT_BOOST: f32 = 0.3;
/// The weight of a tool's call history: enough to decide between near duplicates. More costs the
/// tools that have no history more than it gains for the others.
const USAGE_WEIGHT: f32 = 0.005;
/// After so many calls, a history has half of its full weight.
const USAGE_SMOOTHING: f32 = 5.0;

/// A count that halves each month.
#[derive(Clone, Copy, Default)]
struct DecayingCount {
    count: f32,
    updated_ms: i64,
}

impl DecayingCount {
    fn value_at(self, now_ms: i64) -> f32 {
        let age_ms = (now_ms - self.updated_ms).max(0);
        let half_lives = age_ms as f32 / HALF_LIFE_MS;
        self.count * (-half_lives).exp2()
    }

    fn increment(&mut self, now_ms: i64) {
        self.count = self.value_at(now_ms) + 1.0;
        self.updated_ms = now_ms;
    }
}

/// A query, in the forms in which it is compared with other queries.
#[derive(Clone)]
pub struct QueryFeatures {
    text: Arc<str>,
    /// Sorted, and each once.
    terms: Arc<[Term]>,
    vector: Option<ModelVector>,
}

/// A vector, with the id of the model that made it.
#[derive(Clone)]
struct ModelVector {
    model_id: Arc<str>,
    vector: QuantizedVector,
}

impl QueryFeatures {
    /// Analyses `text`. Without an embedding it is compared by its terms, until it is given one.
    pub fn new(text: &str, embedding: Option<&QueryEmbedding>) -> Self {
        let mut terms = Vec::new();
        analysis::for_each_word(&analysis::normalize(text), |word| {
            if let Some(term) = analysis::stemmed_term(word) {
                terms.push(term);
            }
        });
        terms.sort_unstable();
        terms.dedup();
        let vector = embedding.map(|embedding| ModelVector {
            model_id: Arc::clone(&embedding.model_id),
            vector: embedding.vector.clone(),
        });
        Self {
            text: text.into(),
            terms: terms.into(),
            vector,
        }
    }

    /// Gives the cosine of the two vectors if one model made both, or else of the sets of terms.
    #[inline(always)]
    fn similarity(&self, other: &Self) -> f32 {
        if let Some(ours) = &self.vector
            && let Some(theirs) = &other.vector
            && ours.model_id == theirs.model_id
        {
            return ours.vector.dot(&theirs.vector);
        }
        let is_shared = |term: &&Term| other.terms.binary_search(term).is_ok();
        let shared_terms = self.terms.iter().filter(is_shared).count();
        let term_pairs = (self.terms.len() * other.terms.len()).max(1);
        shared_terms as f32 / (term_pairs as f32).sqrt()
    }

    fn is_embedded_by(&self, model_id: &str) -> bool {
        let vector = self.vector.as_ref();
        vector.is_some_and(|vector| *vector.model_id == *model_id)
    }
}

/// A query that led to a successful call of a tool.
struct Choice {
    question: QueryFeatures,
    tool_id: ToolId,
    times: DecayingCount,
}

/// An earlier choice, with the similarity of its query to the current one.
struct Neighbour<'a> {
    choice: &'a Choice,
    similarity: f32,
}

/// How one tool's calls have gone.
#[derive(Default)]
struct CallHistory {
    successes: DecayingCount,
    failures: DecayingCount,
    successes_by_workspace: HashMap<String, DecayingCount>,
}

/// What earlier choices say for one tool, given the current query.
#[derive(Clone, Copy, Default)]
pub(super) struct Boost {
    /// The cosine between the query and the centroid of the nearest choices' queries.
    similarity: f32,
    /// From 0 to 1, and a half for one fresh choice.
    confidence: f32,
    /// What the tool gains from having been chosen for the same query.
    repeat_boost: f32,
}

impl Boost {
    /// Sums up the nearest of one tool's choices.
    #[inline(always)]
    fn new(mut neighbours: Vec<Neighbour<'_>>, now_ms: i64) -> Self {
        neighbours.sort_by(|a, b| b.similarity.total_cmp(&a.similarity));
        neighbours.truncate(NEAREST_CHOICES);

        // The centroid is never built, since a query may have no vector. Its dot product with the
        // current query, and its length, follow from the similarities of pairs.
        let mut dot_product = 0.0;
        let mut squared_length = 0.0;
        let mut evidence = 0.0;
        let mut repeat_boost = 0f32;
        for (number, &Neighbour { choice, similarity }) in neighbours.iter().enumerate() {
            dot_product += similarity;
            squared_length += 1.0;
            for earlier in &neighbours[..number] {
                let overlap = choice.question.similarity(&earlier.choice.question);
                squared_length += 2.0 * overlap.max(0.0);
            }

            let times = choice.times.value_at(now_ms);
            evidence += times.min(FULL_COUNT);
            let sameness = ramp(similarity, 0.9, 0.99);
            let strength = ramp(times, 0.5, FULL_COUNT);
            repeat_boost = repeat_boost.max(MAX_REPEAT_BOOST * sameness * strength);
        }
        Self {
            similarity: dot_product / f32::sqrt(squared_length),
            confidence: evidence / (evidence + 1.0),
            repeat_boost,
        }
    }

    /// Gives what to add to the tool's score.
    ///
    /// `best_relevance` is that of the best tool without learning. The higher it is, the more
    /// similar the earlier queries must be, and only a repeated query overrides a clear match.
    pub fn score(self, best_relevance: f32) -> f32 {
        let margin = self.similarity - UNRELATED - 0.5 * best_relevance;
        let related_boost = (self.confidence * margin).clamp(0.0, MAX_RELATED_BOOST);
        let doubt = 1.0 - ramp(best_relevance, 0.55, 0.75);
        let repetition = ramp(self.repeat_boost, 0.0, 0.15);
        related_boost * doubt.max(repetition) + self.repeat_boost
    }
}

/// Rises in a straight line from 0, where `value` is `from` or less, to 1 at `to` or more.
fn ramp(value: f32, from: f32, to: f32) -> f32 {
    ((value - from) / (to - from)).clamp(0.0, 1.0)
}

/// The recent choices, and each tool's call history. Times are Unix milliseconds.
#[derive(Default)]
pub struct Learning {
    /// Oldest first.
    choices: VecDeque<Choice>,
    histories: HashMap<ToolId, CallHistory>,
}

impl Learning {
    /// Records that `question` led to a successful call of `tool_id`.
    pub fn record_choice(&mut self, question: QueryFeatures, tool_id: ToolId, at_ms: i64) {
        // A change of mind must be able to win over what was chosen for this query before.
        for rival in &mut self.choices {
            if rival.question.text == question.text && rival.tool_id != tool_id {
                rival.times.count = rival.times.count.min(FULL_COUNT) / 2.0;
            }
        }

        let mut times = match self.remove_choice(&question, &tool_id) {
            Some(earlier) => earlier.times,
            None => DecayingCount::default(),
        };
        times.increment(at_ms);
        if self.choices.len() == MAX_CHOICES {
            self.choices.pop_front();
        }
        self.choices.push_back(Choice {
            question,
            tool_id,
            times,
        });
    }

    fn remove_choice(&mut self, question: &QueryFeatures, tool_id: &ToolId) -> Option<Choice> {
        let is_same =
            |choice: &Choice| choice.tool_id == *tool_id && choice.question.text == question.text;
        let position = self.choices.iter().position(is_same)?;
        self.choices.remove(position)
    }

    /// Records how a call went, whether or not a search led to it.
    pub fn note_call(
        &mut self,
        tool_id: &ToolId,
        succeeded: bool,
        workspace: Option<&str>,
        at_ms: i64,
    ) {
        let history = self.histories.entry(tool_id.clone()).or_default();
        if !succeeded {
            history.failures.increment(at_ms);
            return;
        }
        history.successes.increment(at_ms);
        if let Some(workspace) = workspace {
            let count = history.successes_by_workspace.entry(workspace.to_owned());
            count.or_default().increment(at_ms);
        }
    }

    /// Gives a boost, by tool id, for each tool that was chosen for a query like `question`.
    pub(super) fn boosts(&self, question: &QueryFeatures, now_ms: i64) -> HashMap<&str, Boost> {
        with_simd(
            #[inline(always)]
            || {
                let mut neighbours_by_tool = HashMap::<&str, Vec<_>>::new();
                for choice in &self.choices {
                    let similarity = question.similarity(&choice.question);
                    if similarity > UNRELATED {
                        let neighbours = neighbours_by_tool.entry(&choice.tool_id).or_default();
                        neighbours.push(Neighbour { choice, similarity });
                    }
                }
                let mut boosts = HashMap::new();
                for (tool_id, neighbours) in neighbours_by_tool {
                    boosts.insert(tool_id, Boost::new(neighbours, now_ms));
                }
                boosts
            },
        )
    }

    /// Gives what a tool's call history adds to its score, whatever the query.
    ///
    /// That is from -0.005 for a tool that keeps failing to 0.0075 for one that keeps working in
    /// this workspace.
    pub(super) fn prior(&self, tool_id: &str, workspace: Option<&str>, now_ms: i64) -> f32 {
        let Some(history) = self.histories.get(tool_id) else {
            return 0.0;
        };
        let successes = history.successes.value_at(now_ms);
        let failures = history.failures.value_at(now_ms);
        let successes_here = workspace
            .and_then(|workspace| history.successes_by_workspace.get(workspace))
            .map_or(0.0, |count| count.value_at(now_ms));
        let reliability = (successes - failures) / (successes + failures + USAGE_SMOOTHING);
        let familiarity = 0.5 * successes_here / (successes_here + USAGE_SMOOTHING);
        USAGE_WEIGHT * (reliability + familiarity)
    }

    /// Lists the remembered queries that have no vector from the model `model_id`.
    pub fn queries_to_embed(&self, model_id: &str) -> Vec<Arc<str>> {
        self.choices
            .iter()
            .filter(|choice| !choice.question.is_embedded_by(model_id))
            .map(|choice| Arc::clone(&choice.question.text))
            .collect()
    }

    /// Gives `vector` to every remembered query whose text is `text`.
    pub fn set_query_vector(&mut self, text: &str, model_id: &Arc<str>, vector: &QuantizedVector) {
        for choice in &mut self.choices {
            if *choice.question.text == *text {
                choice.question.vector = Some(ModelVector {
                    model_id: Arc::clone(model_id),
                    vector: vector.clone(),
                });
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ON_ONE_SIDE: &[&str] = &["weather map"];
    const ON_BOTH_SIDES: &[&str] = &["weather map", "rain forecast"];

    /// Gives a tool's boost for "weather forecast", after it was chosen for `earlier_queries`.
    fn boost(earlier_queries: &[&str], best_relevance: f32) -> f32 {
        let mut learning = Learning::default();
        for text in earlier_queries {
            learning.record_choice(QueryFeatures::new(text, None), "s::t".into(), 0);
        }
        let boosts = learning.boosts(&QueryFeatures::new("weather forecast", None), 0);
        boosts["s::t"].score(best_relevance)
    }

    #[test]
    fn a_choice_boosts_its_tool_for_a_related_query() {
        assert!(boost(ON_ONE_SIDE, 0.3) > 0.0);
    }

    #[test]
    fn choices_that_surround_a_query_count_for_more() {
        assert!(boost(ON_BOTH_SIDES, 0.3) > 2.0 * boost(ON_ONE_SIDE, 0.3));
    }

    #[test]
    fn related_choices_give_way_to_a_good_match() {
        assert_eq!(boost(ON_ONE_SIDE, 0.5), 0.0);
        assert_eq!(boost(ON_BOTH_SIDES, 0.75), 0.0);
    }
}
