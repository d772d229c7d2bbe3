//! Bytes times weights, for x86 processors with AVX-512's dot product instruction.
//!
//! There the library's kernel pads a query's few rows to a whole block, and waits for each weight to come from memory.
//! This one takes the rows as they are, and fetches the next weights while it works.

use std::arch::x86_64::*;

use bytemuck::must_cast;

use super::kernel::TILE;

/// The weights of four inputs, for two tiles of outputs. A panel is the quads of all inputs.
type Quad = [__m512i; 2];
/// So many tokens' sums stay in registers while a panel passes by.
const BLOCK: usize = 8;

/// Exists only where the processor has AVX-512 VNNI.
#[derive(Clone, Copy)]
pub struct Vnni(());

pub struct Matrix {
    _proof: Vnni,
    /// Quads in a panel.
    depth: usize,
    /// Tiles along the outputs.
    width: usize,
    quads: Vec<Quad>,
}

impl Vnni {
    pub fn detect() -> Option<Self> {
        (is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512vnni"))
            .then_some(Self(()))
    }

    /// `weights` has a row of `inputs` for each output.
    pub fn pack(self, weights: &[i8], inputs: usize) -> Matrix {
        let mut quads = Vec::with_capacity(weights.len() / size_of::<Quad>());
        let depth = inputs / 4;
        for rows in weights.as_chunks::<4>().0.chunks(2 * TILE * depth) {
            for at in 0..depth {
                let four = |output| rows.get(output * depth + at).copied().unwrap_or_default();
                quads.push(must_cast(std::array::from_fn::<[i8; 4], { 2 * TILE }, _>(
                    four,
                )));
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
    #[expect(unsafe_code, reason = "instructions that are chosen at run time")]
    pub fn multiply(&self, rows: &[u8], products: &mut [i32]) {
        // SAFETY: only a `Vnni` makes a `Matrix`.
        unsafe { self.multiply_with_vnni(rows.as_chunks().0, products.as_chunks_mut().0) }
    }

    #[target_feature(enable = "avx512f,avx512vnni")]
    fn multiply_with_vnni(&self, rows: &[[u8; 4]], products: &mut [[i32; TILE]]) {
        // Even blocks, and at least two, since each fetches half of the next panel.
        let tokens = rows.len() / self.depth;
        let size = tokens.div_ceil(tokens.div_ceil(BLOCK).max(2)).max(1);
        for panel in 0..self.width.div_ceil(2) {
            let blocks = rows
                .chunks(size * self.depth)
                .zip(products.chunks_mut(size * self.width));
            for (block, (rows, products)) in blocks.enumerate() {
                let sweep = match rows.len() / self.depth {
                    1 => Self::sweep::<1>,
                    2 => Self::sweep::<2>,
                    3 => Self::sweep::<3>,
                    4 => Self::sweep::<4>,
                    5 => Self::sweep::<5>,
                    6 => Self::sweep::<6>,
                    7 => Self::sweep::<7>,
                    _ => Self::sweep::<BLOCK>,
                };
                sweep(self, panel, block, rows, products);
            }
        }
    }

    #[target_feature(enable = "avx512f,avx512vnni")]
    fn sweep<const TOKENS: usize>(
        &self,
        panel: usize,
        block: usize,
        rows: &[[u8; 4]],
        products: &mut [[i32; TILE]],
    ) {
        let quads = &self.quads[panel * self.depth..][..self.depth];
        let ahead = quads
            .as_ptr_range()
            .end
            .cast::<__m512i>()
            .wrapping_add(block % 2 * self.depth);
        // A loop, since `array::from_fn` is not inlined here, and each input would be checked for bounds.
        let mut inputs = [&rows[..0]; TOKENS];
        for (token, inputs) in inputs.iter_mut().enumerate() {
            *inputs = &rows[token * self.depth..][..quads.len()];
        }
        let mut sums = [[_mm512_setzero_si512(); 2]; TOKENS];
        for (at, quad) in quads.iter().enumerate() {
            _mm_prefetch::<_MM_HINT_T0>(ahead.wrapping_add(at).cast());
            for (sums, inputs) in sums.iter_mut().zip(inputs) {
                let four = _mm512_set1_epi32(i32::from_le_bytes(inputs[at]));
                *sums = [0, 1].map(|n| _mm512_dpbusd_epi32(sums[n], four, quad[n]));
            }
        }
        for (token, [left, right]) in sums.into_iter().enumerate() {
            let products = &mut products[token * self.width..][2 * panel..self.width];
            products[0] = must_cast(left);
            if let Some(products) = products.get_mut(1) {
                *products = must_cast(right);
            }
        }
    }
}
