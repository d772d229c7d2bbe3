//! The matrix kernel for x86 processors that have AVX-512's dot product instruction, VNNI.
//!
//! There rten's kernel pads a query's few rows to a whole block, and waits for each weight to come
//! from memory. This one takes the rows as they are, and fetches the next weights while it works.
//!
//! A panel is all weights of two tiles' outputs. A block is a few tokens' rows.

use std::arch::x86_64::*;

use bytemuck::must_cast;

use super::tile::TILE;

/// The weights of four inputs, for all outputs of a panel.
type Quad = [__m512i; 2];
/// So many tokens' sums stay in registers while a panel passes by.
const MAX_BLOCK_TOKENS: usize = 8;

/// Proof that the processor has AVX-512 VNNI.
#[derive(Clone, Copy)]
pub struct Vnni(());

/// Weights in the order in which this kernel reads them: one panel after another.
pub struct Matrix {
    _proof: Vnni,
    /// The number of quads in a panel.
    depth: usize,
    /// The number of tiles along the outputs.
    width: usize,
    quads: Vec<Quad>,
}

impl Vnni {
    /// Asks the processor whether it has the instructions.
    pub fn detect() -> Option<Self> {
        let is_supported =
            is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512vnni");
        is_supported.then_some(Self(()))
    }

    /// Rearranges `weights`, which has a row of `inputs` for each output, into panels.
    pub fn pack(self, weights: &[i8], inputs: usize) -> Matrix {
        let depth = inputs / 4;
        let mut quads = Vec::with_capacity(weights.len() / size_of::<Quad>());
        let (groups, _) = weights.as_chunks::<4>();
        for panel in groups.chunks(2 * TILE * depth) {
            for step in 0..depth {
                // The last panel may have only one tile, and is padded with zeros.
                let quad: [[i8; 4]; 2 * TILE] = std::array::from_fn(|output| {
                    let four_weights = panel.get(output * depth + step);
                    four_weights.copied().unwrap_or_default()
                });
                quads.push(must_cast(quad));
            }
        }
        Matrix {
            _proof: self,
            depth,
            width: weights.len() / inputs / TILE,
            quads,
        }
    }
}

impl Matrix {
    /// Fills `products` with a row of outputs for each of `rows`.
    #[expect(unsafe_code, reason = "instructions that are chosen at run time")]
    pub fn multiply(&self, rows: &[u8], products: &mut [i32]) {
        let (rows, _) = rows.as_chunks();
        let (products, _) = products.as_chunks_mut();
        // SAFETY: only a `Vnni` makes a `Matrix`.
        unsafe { self.multiply_with_vnni(rows, products) }
    }

    #[target_feature(enable = "avx512f,avx512vnni")]
    fn multiply_with_vnni(&self, rows: &[[u8; 4]], products: &mut [[i32; TILE]]) {
        let tokens = rows.len() / self.depth;
        // Blocks of about the same size, and at least two, since each fetches half of a panel.
        let block_count = tokens.div_ceil(MAX_BLOCK_TOKENS).max(2);
        let block_tokens = tokens.div_ceil(block_count).max(1);
        for panel in 0..self.width.div_ceil(2) {
            let row_blocks = rows.chunks(block_tokens * self.depth);
            let product_blocks = products.chunks_mut(block_tokens * self.width);
            for (block, (rows, products)) in row_blocks.zip(product_blocks).enumerate() {
                // The count must be a constant, for the sums to stay in registers.
                let multiply_block = match rows.len() / self.depth {
                    1 => Self::multiply_block::<1>,
                    2 => Self::multiply_block::<2>,
                    3 => Self::multiply_block::<3>,
                    4 => Self::multiply_block::<4>,
                    5 => Self::multiply_block::<5>,
                    6 => Self::multiply_block::<6>,
                    7 => Self::multiply_block::<7>,
                    _ => Self::multiply_block::<MAX_BLOCK_TOKENS>,
                };
                multiply_block(self, panel, block, rows, products);
            }
        }
    }

    /// Multiplies one block's `rows` by one panel, and meanwhile fetches half of the next panel.
    #[target_feature(enable = "avx512f,avx512vnni")]
    fn multiply_block<const TOKENS: usize>(
        &self,
        panel: usize,
        block: usize,
        rows: &[[u8; 4]],
        products: &mut [[i32; TILE]],
    ) {
        let quads = &self.quads[panel * self.depth..][..self.depth];
        let next_panel = quads.as_ptr_range().end.cast::<__m512i>();
        let half_to_fetch = next_panel.wrapping_add(block % 2 * self.depth);
        // A loop, since `array::from_fn` is not inlined here, and each input would be checked for
        // bounds.
        let mut inputs = [&rows[..0]; TOKENS];
        for (token, inputs) in inputs.iter_mut().enumerate() {
            *inputs = &rows[token * self.depth..][..quads.len()];
        }

        let mut sums = [[_mm512_setzero_si512(); 2]; TOKENS];
        for (step, quad) in quads.iter().enumerate() {
            _mm_prefetch::<_MM_HINT_T0>(half_to_fetch.wrapping_add(step).cast());
            for (sums, inputs) in sums.iter_mut().zip(inputs) {
                let four_inputs = _mm512_set1_epi32(i32::from_le_bytes(inputs[step]));
                sums[0] = _mm512_dpbusd_epi32(sums[0], four_inputs, quad[0]);
                sums[1] = _mm512_dpbusd_epi32(sums[1], four_inputs, quad[1]);
            }
        }

        for (token, [first_tile, second_tile]) in sums.into_iter().enumerate() {
            let outputs = &mut products[token * self.width..][2 * panel..self.width];
            outputs[0] = must_cast(first_tile);
            // In the last panel, the second tile may be padding.
            if let Some(output) = outputs.get_mut(1) {
                *output = must_cast(second_tile);
            }
        }
    }
}
