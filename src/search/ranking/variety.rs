//! A query may ask for several things, as in "draw a chart and save a PDF". The best tools for one of them must not
//! fill the list.

use super::Hit;

/// A hit, and for each of the query's tokens its match in that tool times its share of the query.
pub type Matched = (Hit, Vec<f32>);

/// Takes up to `limit` of `sorted` in turn. After the first, a tool gains what it matches better than all above it.
pub fn pick(mut sorted: Vec<Matched>, limit: usize) -> Vec<Hit> {
    let (mut picked, mut covered) = (Vec::<Hit>::new(), Vec::<f32>::new());
    while picked.len() < limit {
        let gain = |matches: &[f32]| -> f32 {
            matches
                .iter()
                .zip(&covered)
                .map(|(own, it)| (own - it).max(0.0))
                .sum()
        };
        let totals = sorted
            .iter()
            .map(|(hit, matches)| hit.parts.total() + gain(matches))
            .enumerate();
        let Some((at, total)) =
            totals.reduce(|best, next| if next.1 > best.1 { next } else { best })
        else {
            break;
        };
        let (mut hit, matches) = sorted.remove(at);
        // Scores still fall down the list.
        hit.parts.words += picked
            .last()
            .map_or(total, |above| total.min(above.parts.total()))
            - hit.parts.total();
        covered.resize(covered.len().max(matches.len()), 0.0);
        covered
            .iter_mut()
            .zip(matches)
            .for_each(|(it, own)| *it = it.max(own));
        picked.push(hit);
    }
    picked
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::search::index::Place;
    use crate::search::{Fit, Parts};

    #[test]
    fn a_tool_for_the_rest_of_the_query_passes_the_twins_of_the_first() {
        let tools = [
            (0.5, [0.5, 0.125]),
            (0.4375, [0.5, 0.125]),
            (0.375, [0.125, 0.5]),
            (0.25, [0.125, 0.5]),
        ];
        let matched = |(position, (meaning, matches)): (usize, (f32, [f32; 2]))| {
            let parts = Parts {
                meaning,
                ..Parts::default()
            };
            (
                Hit {
                    place: Place {
                        segment: 0,
                        position,
                    },
                    parts,
                    fit: Fit::Good,
                },
                matches.to_vec(),
            )
        };
        let picked = pick(tools.into_iter().enumerate().map(matched).collect(), 3);
        let outcome = Vec::from_iter(
            picked
                .iter()
                .map(|hit| (hit.place.position, hit.parts.score())),
        );
        assert_eq!(outcome, [(0, 0.5), (2, 0.5), (1, 0.4375)]);
    }
}
