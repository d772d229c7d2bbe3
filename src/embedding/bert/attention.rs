//! Self-attention over one short text. Its matrices are too small to repay a general kernel's packing.

use rten_simd::SimdOp;
use rten_vecmath::Softmax;

use crate::search::simd::widest;

/// A head's width must be a multiple of this.
pub const LANES: usize = 16;
type Lanes = [f32; LANES];

/// Each row of `projected` holds one token's query, key and value. `context` gets a row for each.
pub fn attend(projected: &[f32], hidden: usize, heads: usize, context: &mut [f32]) {
    let (tokens, width) = (projected.len() / (3 * hidden), hidden / heads);
    let blocks = tokens.div_ceil(LANES);
    // Keys by block of tokens and then by dimension; values by block of dimensions and then by token.
    let (mut keys, mut values) = (
        vec![[0.0; LANES]; blocks * width],
        vec![[0.0; LANES]; tokens * width / LANES],
    );
    let mut scores = vec![[0.0; LANES]; blocks];
    let temperature = (width as f32).sqrt().recip();
    widest(
        #[inline(always)]
        || {
            for start in (0..hidden).step_by(width) {
                for (token, row) in projected.chunks_exact(3 * hidden).enumerate() {
                    for (lanes, key) in keys[token / LANES * width..]
                        .iter_mut()
                        .zip(&row[hidden + start..][..width])
                    {
                        lanes[token % LANES] = key * temperature;
                    }
                    for (block, lanes) in row[2 * hidden + start..][..width]
                        .as_chunks()
                        .0
                        .iter()
                        .enumerate()
                    {
                        values[block * tokens + token] = *lanes;
                    }
                }
                for (row, context) in projected
                    .chunks_exact(3 * hidden)
                    .zip(context.chunks_exact_mut(hidden))
                {
                    for (scores, keys) in scores.iter_mut().zip(keys.chunks_exact(width)) {
                        *scores = weighted_sum(&row[start..][..width], keys);
                    }
                    scores.as_flattened_mut()[tokens..].fill(-1e4);
                    let shares = &Softmax::new_mut(scores.as_flattened_mut()).dispatch()[..tokens];
                    for (context, values) in context[start..][..width]
                        .as_chunks_mut()
                        .0
                        .iter_mut()
                        .zip(values.chunks_exact(tokens))
                    {
                        *context = weighted_sum(shares, values);
                    }
                }
            }
        },
    );
}

#[inline(always)]
fn weighted_sum(weights: &[f32], rows: &[Lanes]) -> Lanes {
    #[inline(always)]
    fn add(sum: &mut Lanes, weight: f32, row: &Lanes) {
        for lane in 0..LANES {
            sum[lane] += weight * row[lane];
        }
    }
    // Two sums, so that one addition need not wait for the other.
    let (mut even, mut odd) = ([0.0; LANES], [0.0; LANES]);
    let ((weight_pairs, last_weight), (row_pairs, last_row)) =
        (weights.as_chunks::<2>(), rows.as_chunks::<2>());
    for (weights, rows) in weight_pairs.iter().zip(row_pairs) {
        add(&mut even, weights[0], &rows[0]);
        add(&mut odd, weights[1], &rows[1]);
    }
    if let ([weight], [row]) = (last_weight, last_row) {
        add(&mut even, *weight, row);
    }
    add(&mut even, 1.0, &odd);
    even
}
