//! Picks the final hits so that they cover all of the query.
//!
//! A query may ask for several things, as in "draw a chart and save a PDF". The best tools for one
//! of them must not fill the list.

use super::hit::Hit;

/// A hit, with the parts of the query that it matches.
pub struct MatchedHit {
    pub hit: Hit,
    /// For each of the query's tokens, its best cosine in this tool, times its weight. Empty if
    /// there are no token vectors.
    pub token_matches: Vec<f32>,
}

impl MatchedHit {
    /// Gives the hit's total, plus whatever it matches better than `covered` has it.
    fn total_with_novelty(&self, covered: &[f32]) -> f32 {
        let pairs = self.token_matches.iter().zip(covered);
        let novelty: f32 = pairs.map(|(own, covered)| (own - covered).max(0.0)).sum();
        self.hit.parts.total() + novelty
    }
}

/// Picks up to `limit` of `remaining`, which must be sorted with the best first.
///
/// After the first, a tool gains what it matches better than all tools above it. The gain is added
/// to the `words` part of its score.
pub fn pick(mut remaining: Vec<MatchedHit>, limit: usize) -> Vec<Hit> {
    let mut picked = Vec::<Hit>::new();
    // For each of the query's tokens, its best match among the picked tools.
    let mut covered = Vec::<f32>::new();
    while picked.len() < limit && !remaining.is_empty() {
        let next = remaining.remove(position_of_best(&remaining, &covered));
        let mut total = next.total_with_novelty(&covered);
        // Scores still fall down the list.
        if let Some(above) = picked.last() {
            total = total.min(above.parts.total());
        }
        let mut hit = next.hit;
        hit.parts.words += total - hit.parts.total();
        picked.push(hit);

        if covered.len() < next.token_matches.len() {
            covered.resize(next.token_matches.len(), 0.0);
        }
        for (covered, own) in covered.iter_mut().zip(next.token_matches) {
            *covered = covered.max(own);
        }
    }
    picked
}

/// Finds the hit with the highest total, novelty included. Of equals, the first wins.
fn position_of_best(hits: &[MatchedHit], covered: &[f32]) -> usize {
    let mut best_position = 0;
    let mut best_total = f32::MIN;
    for (position, hit) in hits.iter().enumerate() {
        let total = hit.total_with_novelty(covered);
        if position == 0 || total > best_total {
            best_position = position;
            best_total = total;
        }
    }
    best_position
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::search::{Parts, Place, Relevance};

    fn matched_hit(position: usize, meaning: f32, token_matches: [f32; 2]) -> MatchedHit {
        let hit = Hit {
            place: Place {
                segment: 0,
                position,
            },
            parts: Parts {
                meaning,
                ..Parts::default()
            },
            fit: Relevance::Good,
        };
        MatchedHit {
            hit,
            token_matches: token_matches.to_vec(),
        }
    }

    #[test]
    fn a_tool_for_the_rest_of_the_query_passes_a_duplicate_of_the_first() {
        let hits = vec![
            matched_hit(0, 0.5, [0.5, 0.125]),
            matched_hit(1, 0.4375, [0.5, 0.125]),
            matched_hit(2, 0.375, [0.125, 0.5]),
            matched_hit(3, 0.25, [0.125, 0.5]),
        ];
        let picked: Vec<_> = pick(hits, 3)
            .iter()
            .map(|hit| (hit.place.position, hit.parts.score()))
            .collect();
        assert_eq!(picked, [(0, 0.5), (2, 0.5), (1, 0.4375)]);
    }
}
