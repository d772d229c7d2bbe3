//! The cheap pass over all tools: keywords, one vector, and whatever else could lift a tool far.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::hit::EXACT;
use super::{Search, TAG, Weights, matching_tags, usage};
use crate::search::Place;
use crate::search::learning::Lift;
use crate::search::vectors::Vectors;

const SHORTLIST: usize = 24;

#[derive(Clone, Copy, Default)]
pub struct Favour {
    pub lift: Lift,
    pub exact: bool,
}

pub struct Candidate {
    pub place: Place,
    pub coverage: f32,
    pub cosine: f32,
    pub favour: Favour,
    rough: f32,
}

/// The tools that the query names, and those that lessons speak for.
fn favoured(search: &Search<'_>) -> BTreeMap<Place, Favour> {
    let Search { index, query, .. } = search;
    let mut favoured = BTreeMap::<_, Favour>::new();
    index
        .named(&query.written)
        .for_each(|place| favoured.entry(place).or_default().exact = true);
    for (tool_id, lift) in search
        .learning
        .iter()
        .flat_map(|(learning, question)| learning.lifts(question, search.now))
    {
        let places = index
            .named(tool_id)
            .filter(|place| *index.entry(*place).id == *tool_id);
        places.for_each(|place| favoured.entry(place).or_default().lift = lift);
    }
    favoured
}

pub(super) fn shortlist(
    search: &Search<'_>,
    vectors: &[Option<Arc<Vectors>>],
    weights: &Weights,
) -> Vec<Candidate> {
    let (Search { index, query, .. }, favoured) = (search, favoured(search));
    let size = SHORTLIST.max(search.limit + 8);
    let (mut best, mut bar) = (Vec::<Candidate>::new(), f32::MIN);
    let keep_best = |best: &mut Vec<Candidate>| {
        best.sort_by(|a, b| b.rough.total_cmp(&a.rough));
        best.truncate(size);
    };
    let (mut coverages, mut cosines, mut roughs) = (Vec::new(), Vec::new(), Vec::new());
    for segment in (0..index.segments.len()).filter(|&segment| (search.is_visible)(segment)) {
        let at = |position| Place { segment, position };
        index.coverage(segment, &query.terms, &mut coverages);
        match vectors[segment].as_ref().zip(search.meaning) {
            Some((vectors, meaning)) => vectors.cosines(&meaning.direction, &mut cosines),
            // Tools that are not embedded yet compete on keywords alone.
            None => cosines.clone_from(&coverages),
        }
        let blend =
            |(coverage, cosine)| weights.meaning * cosine + weights.keywords.max(0.2) * coverage;
        roughs.clear();
        roughs.extend(coverages.iter().zip(&cosines).map(blend));
        for (place, Favour { lift, exact }) in favoured.range(at(0)..at(usize::MAX)) {
            roughs[place.position] += lift.against(weights.weak) + if *exact { EXACT } else { 0.0 };
        }
        if !search.tags.is_empty() {
            roughs
                .iter_mut()
                .enumerate()
                .for_each(|(n, rough)| *rough += TAG * matching_tags(search, at(n)));
        }
        if query.is_empty() {
            roughs
                .iter_mut()
                .enumerate()
                .for_each(|(n, rough)| *rough += usage(search, at(n)));
        }

        let floor = if vectors[segment].is_none() && !query.is_empty() {
            0.0
        } else {
            f32::MIN
        };
        for (position, &rough) in roughs.iter().enumerate() {
            if rough <= bar || rough <= floor {
                continue;
            }
            let (place, coverage, cosine) = (at(position), coverages[position], cosines[position]);
            let favour = favoured.get(&place).copied().unwrap_or_default();
            best.push(Candidate {
                place,
                coverage,
                cosine,
                favour,
                rough,
            });
            if best.len() == 2 * size {
                keep_best(&mut best);
                bar = best[size - 1].rough;
            }
        }
    }
    keep_best(&mut best);
    best
}
