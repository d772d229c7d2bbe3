//! The product of bytes and int8 weights, by the fastest means that this processor has.

use rten_gemm::{GemmExecutor, GemmInputA, GemmInputB, GemmOptions, PackedBMatrix};
use rten_simd::SimdOp;
use rten_tensor::NdTensorView;
use rten_vecmath::MinMax;

#[cfg(target_arch = "x86_64")]
use super::{avx2, vnni};

/// A matrix's inputs and outputs must be multiples of this.
pub const TILE: usize = 16;
pub const HIGHEST_INPUT: u8 = u8::MAX;

thread_local! {
    static GEMM: GemmExecutor<u8, i8, i32> = GemmExecutor::new();
}

#[derive(Clone, Copy)]
pub enum Kernel {
    Library,
    #[cfg(target_arch = "x86_64")]
    Avx2(avx2::Avx2),
    #[cfg(target_arch = "x86_64")]
    Vnni(vnni::Vnni),
}

pub enum Matrix {
    Library(PackedBMatrix<i8>),
    #[cfg(target_arch = "x86_64")]
    Avx2(avx2::Matrix),
    #[cfg(target_arch = "x86_64")]
    Vnni(vnni::Matrix),
}

impl Kernel {
    /// Those that this processor can run, the fastest first.
    fn available() -> impl Iterator<Item = Self> {
        [
            #[cfg(target_arch = "x86_64")]
            vnni::Vnni::detect().map(Self::Vnni),
            #[cfg(target_arch = "x86_64")]
            avx2::Avx2::detect().map(Self::Avx2),
            Some(Self::Library),
        ]
        .into_iter()
        .flatten()
    }

    pub fn fastest() -> Self {
        Self::available().next().unwrap_or(Self::Library)
    }

    /// The smallest unit in which this kernel can take one output's `weights`.
    pub fn finest_step(self, weights: &[f32]) -> f32 {
        let steps = match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => return avx2::finest_step(weights),
            Self::Library if GEMM.with(GemmExecutor::may_saturate) => 63.0,
            _ => 127.0,
        };
        let (low, high) = MinMax::new(weights).dispatch();
        high.max(-low) / steps
    }

    /// `weights` has a row of `inputs` for each output.
    pub fn pack(self, weights: &[i8], inputs: usize) -> Matrix {
        match self {
            Self::Library => {
                let rows = NdTensorView::from_data([weights.len() / inputs, inputs], weights);
                Matrix::Library(GEMM.with(|gemm| gemm.prepack_b(rows.transposed())))
            }
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(avx2) => Matrix::Avx2(avx2.pack(weights, inputs)),
            #[cfg(target_arch = "x86_64")]
            Self::Vnni(vnni) => Matrix::Vnni(vnni.pack(weights, inputs)),
        }
    }
}

impl Matrix {
    /// `products` gets a row of outputs for each of `rows`.
    pub fn multiply(&self, rows: &[u8], products: &mut [i32]) {
        match self {
            Self::Library(packed) => {
                let weights = GemmInputB::Packed(packed);
                let rows =
                    NdTensorView::from_data([rows.len() / weights.rows(), weights.rows()], rows);
                GEMM.with(|gemm| {
                    gemm.gemm(
                        products,
                        GemmInputA::Unpacked(rows),
                        weights,
                        GemmOptions::default(),
                    )
                })
                .expect("shapes were checked at load");
            }
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(matrix) => matrix.multiply(rows, products),
            #[cfg(target_arch = "x86_64")]
            Self::Vnni(matrix) => matrix.multiply(rows, products),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kernel_is_exact_with_the_heaviest_weights_that_it_takes() {
        let mut chance = fastrand::Rng::with_seed(3);
        for (kernel, tokens) in
            Kernel::available().flat_map(|kernel| (1..40).map(move |tokens| (kernel, tokens)))
        {
            let (inputs, outputs) = (TILE * chance.usize(1..4), TILE * chance.usize(1..4));
            let mut weights = Vec::new();
            for _ in 0..outputs {
                // Mixed, or all of one sign.
                let middle = f32::from(chance.i8(-1..=1));
                let row = Vec::from_iter((0..inputs).map(|_| middle + chance.f32() - 0.5));
                let step = kernel.finest_step(&row);
                weights.extend(row.iter().map(|weight| (weight / step).round() as i8));
            }
            let lowest = if chance.bool() { 0 } else { HIGHEST_INPUT };
            let rows =
                Vec::from_iter((0..tokens * inputs).map(|_| chance.u8(lowest..=HIGHEST_INPUT)));
            let dot = |row: &[u8], weights: &[i8]| {
                row.iter()
                    .zip(weights)
                    .map(|(&a, &b)| i32::from(a) * i32::from(b))
                    .sum()
            };
            let expected: Vec<i32> = rows
                .chunks(inputs)
                .flat_map(|row| weights.chunks(inputs).map(|weights| dot(row, weights)))
                .collect();
            let mut products = vec![7; tokens * outputs];
            kernel.pack(&weights, inputs).multiply(&rows, &mut products);
            assert_eq!(products, expected);
        }
    }
}
