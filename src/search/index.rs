//! The index of the whole catalog: segments, with the BM25F weights that depend on all of them.

use std::collections::{BTreeMap, HashSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::acronyms::Acronyms;
use super::analysis::{self, Term};
use super::segment::{Entry, FIELDS, IndexedWord, Segment};

/// What an occurrence of a term counts for in each of the [`FIELDS`].
const FIELD_WEIGHTS: [f32; FIELDS] = [3.0, 2.0, 1.0, 0.5, 0.3];
/// BM25's saturation: the term frequency that gets half of the full weight.
const K1: f32 = 1.2;
/// BM25's length normalization: how much an occurrence in a long field is discounted.
const B: f32 = 0.75;

/// The address of a document: its segment's number, and its position in that segment.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub segment: usize,
    pub position: usize,
}

/// A term of a query.
#[derive(Clone, Copy)]
pub(super) struct WeightedTerm {
    pub term: Term,
    /// Its share of the query.
    pub weight: f32,
}

/// A part of a query. A tool scores for the one wording of it that it matches best.
pub(super) struct Concept {
    pub wordings: Vec<Vec<WeightedTerm>>,
}

/// Keyword scores by position, with the buffers in which they are worked out.
#[derive(Default)]
pub(super) struct KeywordScores {
    pub totals: Vec<f32>,
    /// Each document's score for the current wording, and its best for the current concept.
    partial: Vec<(f32, f32)>,
}

/// All servers' segments, ready to be searched together.
#[derive(Default)]
pub struct Index {
    pub segments: Vec<Arc<Segment>>,
    pub document_count: usize,
    pub(super) acronyms: Acronyms,
    /// For each posting of each segment, its saturated term frequency, from 0 to 1.
    posting_weights: Vec<Vec<f32>>,
    /// Each document's whole id and whole name. Sorted.
    exact_terms: Vec<(Term, Place)>,
    /// Every word of every segment, once. Sorted.
    words: Vec<IndexedWord>,
    name_terms: HashSet<Term>,
}

impl Index {
    /// Combines segments. This reads all their postings, but analyses no text again.
    pub fn new(segments: Vec<Arc<Segment>>) -> Self {
        let document_count = segments.iter().map(|segment| segment.entries.len()).sum();
        let mean_lengths = mean_field_lengths(&segments, document_count);
        let posting_weights = segments
            .iter()
            .map(|segment| posting_weights(segment, &mean_lengths))
            .collect();
        let entries = segments.iter().flat_map(|segment| &segment.entries);
        let name_terms = entries
            .flat_map(|entry| &entry.name_terms)
            .copied()
            .collect();
        let phrases = segments
            .iter()
            .flat_map(|segment| &segment.phrases)
            .collect();
        Self {
            document_count,
            acronyms: Acronyms::new(phrases, &name_terms),
            name_terms,
            posting_weights,
            exact_terms: collect_exact_terms(&segments, document_count),
            words: collect_words(&segments),
            segments,
        }
    }

    pub(super) fn entry(&self, place: Place) -> &Entry {
        &self.segments[place.segment].entries[place.position]
    }

    /// Finds the documents whose whole id or whole name is `name`, in any case.
    pub(super) fn find_exact(&self, name: &str) -> impl Iterator<Item = Place> {
        let wanted = analysis::term(&name.to_lowercase());
        let start = self.exact_terms.partition_point(|(term, _)| *term < wanted);
        self.exact_terms[start..]
            .iter()
            .take_while(move |(term, _)| *term == wanted)
            .map(|(_, place)| *place)
    }

    /// Gives the indexed words whose first byte is in `first_bytes`.
    pub(super) fn words_starting_with(&self, first_bytes: RangeInclusive<u8>) -> &[IndexedWord] {
        let first_byte = |word: &IndexedWord| word.text.bytes().next();
        let lowest = Some(*first_bytes.start());
        let highest = Some(*first_bytes.end());
        let start = self.words.partition_point(|word| first_byte(word) < lowest);
        let end = self
            .words
            .partition_point(|word| first_byte(word) <= highest);
        &self.words[start..end]
    }

    pub(super) fn is_in_a_name(&self, term: Term) -> bool {
        self.name_terms.contains(&term)
    }

    /// Counts the documents that have `term`.
    pub(super) fn document_frequency(&self, term: Term) -> usize {
        self.segments
            .iter()
            .map(|segment| segment.posting_range(term).len())
            .sum()
    }

    /// Gives BM25's inverse document frequency: the weight of a term that so many documents have.
    pub(super) fn idf(&self, document_frequency: usize) -> f32 {
        let with_term = document_frequency as f32;
        let without_term = self.document_count.saturating_sub(document_frequency) as f32;
        (1.0 + (without_term + 0.5) / (with_term + 0.5)).ln()
    }

    /// Fills `scores` with the BM25F score of each document of one segment.
    ///
    /// A score is the share of the query's weight that the document matches, from 0 to 1.
    pub(super) fn keyword_scores(
        &self,
        segment_number: usize,
        query: &[Concept],
        scores: &mut KeywordScores,
    ) {
        let length = self.segments[segment_number].entries.len();
        let KeywordScores { totals, partial } = scores;
        totals.clear();
        totals.resize(length, 0.0);
        partial.resize(length, (0.0, 0.0));
        let matches = |wording| self.matches(segment_number, wording);
        for Concept { wordings } in query {
            if let [only] = &wordings[..] {
                matches(only).for_each(|(position, score)| totals[position] += score);
                continue;
            }
            for wording in wordings {
                matches(wording).for_each(|(position, score)| partial[position].0 += score);
                for (position, _) in matches(wording) {
                    let (current, best) = partial[position];
                    partial[position] = (0.0, best.max(current));
                }
            }
            for (position, _) in wordings.iter().flat_map(|wording| matches(wording)) {
                totals[position] += std::mem::take(&mut partial[position].1);
            }
        }
    }

    /// Gives the position and the score of each occurrence of some terms in one segment.
    fn matches(
        &self,
        segment_number: usize,
        terms: &[WeightedTerm],
    ) -> impl Iterator<Item = (usize, f32)> {
        let segment = &self.segments[segment_number];
        terms
            .iter()
            .flat_map(move |&WeightedTerm { term, weight }| {
                let range = segment.posting_range(term);
                let postings = segment.postings[range.clone()].iter();
                let pairs = postings.zip(&self.posting_weights[segment_number][range]);
                pairs.map(move |(posting, frequency)| {
                    (posting.position as usize, weight * frequency)
                })
            })
    }
}

/// Gives each field's mean number of terms, which is never zero.
fn mean_field_lengths(segments: &[Arc<Segment>], document_count: usize) -> [f32; FIELDS] {
    let mut totals = [0; FIELDS];
    for entry in segments.iter().flat_map(|segment| &segment.entries) {
        for (total, length) in totals.iter_mut().zip(entry.field_lengths) {
            *total += usize::from(length);
        }
    }
    totals.map(|total| total.max(1) as f32 / document_count.max(1) as f32)
}

/// Gives the saturated term frequency of each posting of `segment`.
fn posting_weights(segment: &Segment, mean_lengths: &[f32; FIELDS]) -> Vec<f32> {
    let occurrence_weights: Vec<_> = segment
        .entries
        .iter()
        .map(|entry| occurrence_weights(entry, mean_lengths))
        .collect();
    let mut weights = Vec::with_capacity(segment.postings.len());
    for posting in &segment.postings {
        let per_occurrence = occurrence_weights[posting.position as usize];
        let mut frequency = 0.0;
        for (&count, weight) in posting.counts.iter().zip(per_occurrence) {
            frequency += f32::from(count) * weight;
        }
        weights.push(frequency / (frequency + K1));
    }
    weights
}

/// Gives what one occurrence of a term counts for in each field of `entry`.
fn occurrence_weights(entry: &Entry, mean_lengths: &[f32; FIELDS]) -> [f32; FIELDS] {
    std::array::from_fn(|field| {
        let length = f32::from(entry.field_lengths[field]);
        FIELD_WEIGHTS[field] / (1.0 - B + B * length / mean_lengths[field])
    })
}

fn collect_exact_terms(segments: &[Arc<Segment>], document_count: usize) -> Vec<(Term, Place)> {
    let mut terms = Vec::with_capacity(2 * document_count);
    for (number, segment) in segments.iter().enumerate() {
        for (position, entry) in segment.entries.iter().enumerate() {
            let place = Place {
                segment: number,
                position,
            };
            for term in entry.exact_terms {
                terms.push((term, place));
            }
        }
    }
    terms.sort_unstable();
    terms
}

fn collect_words(segments: &[Arc<Segment>]) -> Vec<IndexedWord> {
    let words = segments.iter().flat_map(|segment| &segment.words);
    let by_text: BTreeMap<_, _> = words.map(|word| (&word.text, word)).collect();
    by_text.into_values().cloned().collect()
}
