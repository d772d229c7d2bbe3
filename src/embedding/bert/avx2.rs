//! The matrix kernel for x86 processors that have AVX2 but no dot product instruction.
//!
//! There rten's kernel widens every pair of products to 32 bits, and pads a query's few rows to a
//! multiple of six. This one widens once for eight products, which [`weight_scale`] makes exact,
//! and takes 60% of the time.

use std::arch::x86_64::*;

use bytemuck::must_cast;

use super::tile::{MAX_INPUT, TILE};

/// For each four inputs of a tile, two registers of eight outputs' weights.
type Tile = [[__m256i; 2]; TILE / 4];
/// One token's 32-bit sums for the outputs of a tile.
type Sums = [__m256i; 2];
/// How many tiles ahead the weights are fetched. Each is used once in a query, so none is in a
/// near cache.
const LOOKAHEAD: usize = 8;

/// Proof that the processor has AVX2.
#[derive(Clone, Copy)]
pub struct Avx2(());

/// Weights in the order in which this kernel reads them.
pub struct Matrix {
    _proof: Avx2,
    /// The number of tiles along the inputs.
    depth: usize,
    tiles: Vec<Tile>,
}

/// Gives the finest scale for one output's `weights` at which no 16-bit sum can overflow.
pub fn weight_scale(weights: &[f32]) -> f32 {
    /// How large the weights of one sign in one sum may be together. Rounding adds up to a half
    /// to each of the sum's `TILE / 2` weights.
    const MAX_TOTAL: f32 = (i16::MAX / MAX_INPUT as i16) as f32 - (TILE / 2) as f32 / 2.0;

    let mut largest_total = 0f32;
    let (tiles, _) = weights.as_chunks::<TILE>();
    for tile in tiles {
        // A tile's inputs go to two sums, in alternating pairs.
        let mut positive = [0.0; 2];
        let mut negative = [0.0; 2];
        for (input, weight) in tile.iter().enumerate() {
            let sum = input / 2 % 2;
            positive[sum] += weight.max(0.0);
            negative[sum] -= weight.min(0.0);
        }
        for sum in 0..2 {
            largest_total = largest_total.max(positive[sum]).max(negative[sum]);
        }
    }
    largest_total / MAX_TOTAL
}

impl Avx2 {
    /// Asks the processor whether it has the instructions.
    pub fn detect() -> Option<Self> {
        is_x86_feature_detected!("avx2").then_some(Self(()))
    }

    /// Rearranges `weights`, which has a row of `inputs` for each output, into tiles.
    pub fn pack(self, weights: &[i8], inputs: usize) -> Matrix {
        let mut tiles = Vec::with_capacity(weights.len() / size_of::<Tile>());
        for rows in weights.chunks_exact(TILE * inputs) {
            for first_input in (0..inputs).step_by(TILE) {
                let tile: [i8; TILE * TILE] = std::array::from_fn(|byte| {
                    let output = byte / 4 % TILE;
                    let input = first_input + byte / (4 * TILE) * 4 + byte % 4;
                    rows[output * inputs + input]
                });
                tiles.push(must_cast(tile));
            }
        }
        Matrix {
            _proof: self,
            depth: inputs / TILE,
            tiles,
        }
    }
}

impl Matrix {
    /// Fills `products` with a row of outputs for each of `rows`.
    #[expect(unsafe_code, reason = "instructions that are chosen at run time")]
    pub fn multiply(&self, rows: &[u8], products: &mut [i32]) {
        let (rows, _) = rows.as_chunks();
        let (products, _) = products.as_chunks_mut();
        // SAFETY: only an `Avx2` makes a `Matrix`.
        unsafe { self.multiply_with_avx2(rows, products) }
    }

    #[target_feature(enable = "avx2")]
    fn multiply_with_avx2(&self, rows: &[[u8; TILE]], products: &mut [[i32; TILE]]) {
        let tokens = rows.len() / self.depth;
        let output_tiles = self.tiles.len() / self.depth;
        // Transposed, so that a tile stays in registers while all tokens' inputs to it pass by.
        let mut columns = Vec::<[u8; TILE]>::with_capacity(rows.len());
        for column in 0..self.depth {
            columns.extend(rows.iter().skip(column).step_by(self.depth));
        }

        let zero: Sums = [_mm256_setzero_si256(); 2];
        let mut sums = vec![zero; tokens];
        for (output_tile, tiles) in self.tiles.chunks_exact(self.depth).enumerate() {
            for (tile, column) in tiles.iter().zip(columns.chunks_exact(tokens.max(1))) {
                prefetch_ahead_of(tile);
                let tile = *tile;
                for (inputs, sums) in column.iter().zip(&mut sums) {
                    add_products(sums, inputs, tile);
                }
            }
            let outputs = products.iter_mut().skip(output_tile).step_by(output_tiles);
            for (output, sums) in outputs.zip(&mut sums) {
                *output = must_cast(*sums);
                *sums = zero;
            }
        }
    }
}

/// Starts fetching the tile that is [`LOOKAHEAD`] after `tile`. Past the end, that does nothing.
#[inline]
#[target_feature(enable = "avx2")]
fn prefetch_ahead_of(tile: &Tile) {
    // Each item of a tile is one cache line.
    for line in 0..tile.len() {
        let address = tile.as_ptr().wrapping_add(LOOKAHEAD * tile.len() + line);
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
}

/// Adds the products of one token's `inputs` and a tile to `sums`.
#[inline]
#[target_feature(enable = "avx2")]
fn add_products(sums: &mut Sums, inputs: &[u8; TILE], tile: Tile) {
    let mut short_sums = [_mm256_setzero_si256(); 2];
    let (groups, _) = inputs.as_chunks();
    for (four_inputs, weights) in groups.iter().zip(tile) {
        let four_inputs = _mm256_set1_epi32(i32::from_le_bytes(*four_inputs));
        for register in 0..2 {
            let pair_sums = _mm256_maddubs_epi16(four_inputs, weights[register]);
            short_sums[register] = _mm256_add_epi16(short_sums[register], pair_sums);
        }
    }
    for register in 0..2 {
        // Adds each output's two 16-bit sums, in 32 bits.
        let widened = _mm256_madd_epi16(short_sums[register], _mm256_set1_epi16(1));
        sums[register] = _mm256_add_epi32(sums[register], widened);
    }
}
