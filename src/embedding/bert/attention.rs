//! Self-attention over one short text.
//!
//! Its matrices are too small to repay a general kernel's packing, so these are plain loops over
//! blocks of numbers that the compiler turns into vector instructions.

use rten_simd::SimdOp;
use rten_vecmath::Softmax;

use crate::search::simd::with_simd;

/// How many numbers are worked on at once. A head's width must be a multiple of this.
pub const LANES: usize = 16;
/// The score of the padding after the last token, to which softmax gives no weight.
const MASKED: f32 = -1e4;

type Block = [f32; LANES];

/// Runs `heads` attention heads, which are `width` wide together.
///
/// Each row of `projected` holds one token's query, key and value. `context` gets a row for each.
pub fn attend(projected: &[f32], width: usize, heads: usize, context: &mut [f32]) {
    let tokens = projected.len() / (3 * width);
    let head_width = width / heads;
    let token_blocks = tokens.div_ceil(LANES);
    let key_scale = (head_width as f32).sqrt().recip();
    // One head's keys, by block of tokens and then by dimension.
    let mut keys = vec![[0.0; LANES]; token_blocks * head_width];
    // One head's values, by block of dimensions and then by token.
    let mut values = vec![[0.0; LANES]; tokens * head_width / LANES];
    // One query's score for each token.
    let mut scores = vec![[0.0; LANES]; token_blocks];

    with_simd(
        #[inline(always)]
        || {
            for head_start in (0..width).step_by(head_width) {
                for (token, row) in projected.chunks_exact(3 * width).enumerate() {
                    let key = &row[width + head_start..][..head_width];
                    let value = &row[2 * width + head_start..][..head_width];
                    store_key(&mut keys, token, key, key_scale);
                    store_value(&mut values, token, tokens, value);
                }
                let rows = projected.chunks_exact(3 * width);
                for (row, context_row) in rows.zip(context.chunks_exact_mut(width)) {
                    let query = &row[head_start..][..head_width];
                    let weights = attention_weights(query, &keys, tokens, &mut scores);
                    let output = &mut context_row[head_start..][..head_width];
                    mix_values(weights, &values, output);
                }
            }
        },
    );
}

/// Puts one token's scaled key in its lane of `keys`.
#[inline(always)]
fn store_key(keys: &mut [Block], token: usize, key: &[f32], scale: f32) {
    let first_block = token / LANES * key.len();
    for (block, element) in keys[first_block..].iter_mut().zip(key) {
        block[token % LANES] = element * scale;
    }
}

/// Puts the blocks of one token's value in their places in `values`.
#[inline(always)]
fn store_value(values: &mut [Block], token: usize, tokens: usize, value: &[f32]) {
    let (blocks, _) = value.as_chunks();
    for (number, block) in blocks.iter().enumerate() {
        values[number * tokens + token] = *block;
    }
}

/// Gives how much `query` attends to each token. `scores` is overwritten to hold the result.
#[inline(always)]
fn attention_weights<'a>(
    query: &[f32],
    keys: &[Block],
    tokens: usize,
    scores: &'a mut [Block],
) -> &'a [f32] {
    for (block, keys) in scores.iter_mut().zip(keys.chunks_exact(query.len())) {
        *block = weighted_sum(query, keys);
    }
    let scores = scores.as_flattened_mut();
    scores[tokens..].fill(MASKED);
    &Softmax::new_mut(scores).dispatch()[..tokens]
}

/// Fills `output` with the sum of all tokens' values, each times its weight.
#[inline(always)]
fn mix_values(weights: &[f32], values: &[Block], output: &mut [f32]) {
    let (blocks, _) = output.as_chunks_mut();
    for (block, values) in blocks.iter_mut().zip(values.chunks_exact(weights.len())) {
        *block = weighted_sum(weights, values);
    }
}

/// Sums `blocks`, each times its weight.
#[inline(always)]
fn weighted_sum(weights: &[f32], blocks: &[Block]) -> Block {
    // Two sums, so that one addition need not wait for the other.
    let mut even = [0.0; LANES];
    let mut odd = [0.0; LANES];
    let (weight_pairs, last_weight) = weights.as_chunks::<2>();
    let (block_pairs, last_block) = blocks.as_chunks::<2>();
    for (weights, blocks) in weight_pairs.iter().zip(block_pairs) {
        add_scaled(&mut even, weights[0], &blocks[0]);
        add_scaled(&mut odd, weights[1], &blocks[1]);
    }
    if let [weight] = last_weight
        && let [block] = last_block
    {
        add_scaled(&mut even, *weight, block);
    }
    add_scaled(&mut even, 1.0, &odd);
    even
}

#[inline(always)]
fn add_scaled(sum: &mut Block, weight: f32, block: &Block) {
    for lane in 0..LANES {
        sum[lane] += weight * block[lane];
    }
}
