//! Bytes times weights, for x86 processors that have no dot product instruction.
//!
//! There the library's kernel widens every pair of products to 32 bits, and pads a query's few rows to a multiple of
//! six. This one widens once for eight products, which [`finest_step`] makes exact, and takes 60% of the time.

use std::arch::x86_64::*;

use bytemuck::must_cast;

use super::kernel::{HIGHEST_INPUT, TILE};

/// For each four inputs of a tile, two registers of eight outputs' weights.
type Tile = [[__m256i; 2]; TILE / 4];
/// How many tiles ahead the weights are fetched. Each is used once in a query, so none is in a near cache.
const LOOKAHEAD: usize = 8;

/// Exists only where the processor has AVX2.
#[derive(Clone, Copy)]
pub struct Avx2(());

pub struct Matrix {
    _proof: Avx2,
    /// Tiles along the inputs.
    depth: usize,
    tiles: Vec<Tile>,
}

/// The smallest unit in which one output's `weights` can be counted without a 16-bit sum ever overflowing.
pub fn finest_step(weights: &[f32]) -> f32 {
    /// Rounding adds up to a half to each of a sum's weights.
    const ROOM: f32 = (i16::MAX / HIGHEST_INPUT as i16) as f32 - (TILE / 2) as f32 / 2.0;
    let mut heaviest = 0f32;
    for tile in weights.as_chunks::<TILE>().0 {
        // The two sums, each with its weights above zero and below.
        let mut totals = [[0.0; 2]; 2];
        for (at, weight) in tile.iter().enumerate() {
            let [above, below] = &mut totals[at / 2 % 2];
            (*above, *below) = (*above + weight.max(0.0), *below - weight.min(0.0));
        }
        heaviest = totals.into_iter().flatten().fold(heaviest, f32::max);
    }
    heaviest / ROOM
}

impl Avx2 {
    pub fn detect() -> Option<Self> {
        is_x86_feature_detected!("avx2").then_some(Self(()))
    }

    /// `weights` has a row of `inputs` for each output.
    pub fn pack(self, weights: &[i8], inputs: usize) -> Matrix {
        let mut tiles = Vec::with_capacity(weights.len() / size_of::<Tile>());
        for rows in weights.chunks_exact(TILE * inputs) {
            for first in (0..inputs).step_by(TILE) {
                let weight =
                    |at: usize| rows[at / 4 % TILE * inputs + first + at / (4 * TILE) * 4 + at % 4];
                tiles.push(must_cast(std::array::from_fn::<_, { TILE * TILE }, _>(
                    weight,
                )));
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
    #[expect(unsafe_code, reason = "instructions that are chosen at run time")]
    pub fn multiply(&self, rows: &[u8], products: &mut [i32]) {
        // SAFETY: only an `Avx2` makes a `Matrix`.
        unsafe { self.multiply_with_avx2(rows.as_chunks().0, products.as_chunks_mut().0) }
    }

    #[target_feature(enable = "avx2")]
    fn multiply_with_avx2(&self, rows: &[[u8; TILE]], products: &mut [[i32; TILE]]) {
        let (tokens, width) = (rows.len() / self.depth, self.tiles.len() / self.depth);
        // A tile stays in registers while all tokens' inputs to it pass by.
        let mut columns = Vec::<[u8; TILE]>::with_capacity(rows.len());
        (0..self.depth).for_each(|at| columns.extend(rows.iter().skip(at).step_by(self.depth)));
        let zero = [_mm256_setzero_si256(); 2];
        let mut sums = vec![zero; tokens];
        for (at, tiles) in self.tiles.chunks_exact(self.depth).enumerate() {
            for (tile, column) in tiles.iter().zip(columns.chunks_exact(tokens.max(1))) {
                for line in 0..tile.len() {
                    _mm_prefetch::<_MM_HINT_T0>(
                        tile.as_ptr()
                            .wrapping_add(LOOKAHEAD * tile.len() + line)
                            .cast(),
                    );
                }
                let tile = *tile;
                for (inputs, sums) in column.iter().zip(&mut sums) {
                    let mut short = zero;
                    for (four, weights) in inputs.as_chunks().0.iter().zip(tile) {
                        let four = _mm256_set1_epi32(i32::from_le_bytes(*four));
                        short = [0, 1].map(|n| {
                            _mm256_add_epi16(short[n], _mm256_maddubs_epi16(four, weights[n]))
                        });
                    }
                    *sums = [0, 1].map(|n| {
                        _mm256_add_epi32(sums[n], _mm256_madd_epi16(short[n], _mm256_set1_epi16(1)))
                    });
                }
            }
            for (products, sums) in products.iter_mut().skip(at).step_by(width).zip(&mut sums) {
                *products = must_cast(std::mem::replace(sums, zero));
            }
        }
    }
}
