//! Segments side by side, with the BM25F weights that depend on all of them.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::acronyms::Acronyms;
use super::analysis::{self, Term};
use super::segment::{Entry, FIELDS, Segment, Spelling};

const FIELD_WEIGHTS: [f32; FIELDS] = [3.0, 2.0, 1.0, 0.5, 0.3];
const K1: f32 = 1.2;
const B: f32 = 0.75;

/// A document: its segment, and its position in it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub segment: usize,
    pub position: usize,
}

#[derive(Default)]
pub struct Index {
    pub segments: Vec<Arc<Segment>>,
    /// For each posting of each segment, its saturated term frequency, from 0 to 1.
    weights: Vec<Vec<f32>>,
    /// Sorted.
    exact: Vec<(Term, Place)>,
    /// Every word of every segment, once. Sorted.
    spellings: Vec<Spelling>,
    pub(super) acronyms: Acronyms,
    pub documents: usize,
}

/// Inverse document frequency.
pub(super) fn rarity(holders: usize, documents: usize) -> f32 {
    (1.0 + (documents.saturating_sub(holders) as f32 + 0.5) / (holders as f32 + 0.5)).ln()
}

impl Index {
    pub fn new(segments: Vec<Arc<Segment>>) -> Self {
        let entries = || segments.iter().flat_map(|segment| &segment.entries);
        let documents = entries().count();
        let mean_length: [f32; FIELDS] = std::array::from_fn(|field| {
            entries()
                .map(|entry| usize::from(entry.lengths[field]))
                .sum::<usize>()
                .max(1) as f32
                / documents.max(1) as f32
        });
        let weigh = |segment: &Arc<Segment>| {
            let per_occurrence = |entry: &Entry| -> [f32; FIELDS] {
                std::array::from_fn(|field| {
                    FIELD_WEIGHTS[field]
                        / (1.0 - B + B * f32::from(entry.lengths[field]) / mean_length[field])
                })
            };
            let factors: Vec<_> = segment.entries.iter().map(per_occurrence).collect();
            let weight = |(position, counts): &(u32, [u8; FIELDS])| {
                let frequency: f32 = counts
                    .iter()
                    .zip(factors[*position as usize])
                    .map(|(&count, factor)| f32::from(count) * factor)
                    .sum();
                frequency / (frequency + K1)
            };
            segment.postings.iter().map(weight).collect()
        };
        let mut exact = Vec::with_capacity(2 * documents);
        for (segment, it) in segments.iter().enumerate() {
            for (position, entry) in it.entries.iter().enumerate() {
                exact.extend(entry.exact.map(|term| (term, Place { segment, position })));
            }
        }
        exact.sort_unstable();
        let spellings = BTreeMap::from_iter(
            segments
                .iter()
                .flat_map(|it| &it.spellings)
                .map(|it| (&it.word, it)),
        );
        let spellings = spellings.into_values().cloned().collect();
        Self {
            weights: segments.iter().map(weigh).collect(),
            exact,
            spellings,
            acronyms: Acronyms::of(&segments),
            documents,
            segments,
        }
    }

    pub(super) fn entry(&self, place: Place) -> &Entry {
        &self.segments[place.segment].entries[place.position]
    }

    /// The documents whose id or name is `whole`, in any case.
    pub fn named(&self, whole: &str) -> impl Iterator<Item = Place> {
        let term = analysis::term(&whole.to_lowercase());
        let from = self.exact.partition_point(|(other, _)| *other < term);
        self.exact[from..]
            .iter()
            .take_while(move |(other, _)| *other == term)
            .map(|(_, place)| *place)
    }

    /// The words whose first byte is among `initials`.
    pub(super) fn spellings(&self, initials: RangeInclusive<u8>) -> &[Spelling] {
        let before = self
            .spellings
            .partition_point(|it| it.word.bytes().next() < Some(*initials.start()));
        let through = self
            .spellings
            .partition_point(|it| it.word.bytes().next() <= Some(*initials.end()));
        &self.spellings[before..through]
    }

    pub(super) fn holders(&self, term: Term) -> usize {
        self.segments
            .iter()
            .map(|segment| segment.postings_of(term).len())
            .sum()
    }

    /// For each document of `segment`, the share of the query's weight that it matches.
    pub(super) fn coverage(&self, segment: usize, terms: &[(Term, f32)], coverage: &mut Vec<f32>) {
        let (it, weights) = (&self.segments[segment], &self.weights[segment]);
        coverage.clear();
        coverage.resize(it.entries.len(), 0.0);
        for &(term, share) in terms {
            let range = it.postings_of(term);
            for ((position, _), weight) in it.postings[range.clone()].iter().zip(&weights[range]) {
                coverage[*position as usize] += share * weight;
            }
        }
    }
}
