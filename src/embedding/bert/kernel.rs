//! Multiplies rows of bytes by int8 weights, with the fastest kernel that this processor can run.
//!
//! On a query's few tokens, our x86 kernels take about 60% of the time of rten's.

use rten_gemm::{GemmExecutor, GemmInputA, GemmInputB, GemmOptions, PackedBMatrix};
use rten_simd::SimdOp;
use rten_tensor::NdTensorView;
use rten_vecmath::MinMax;

#[cfg(target_arch = "x86_64")]
use super::{avx2, vnni};

thread_local! {
    static GEMM: GemmExecutor<u8, i8, i32> = GemmExecutor::new();
}

/// An implementation of the matrix product.
#[derive(Clone, Copy)]
pub enum Kernel {
    /// The `rten-gemm` crate's, which runs on any processor.
    Rten,
    #[cfg(target_arch = "x86_64")]
    Avx2(avx2::Avx2),
    #[cfg(target_arch = "x86_64")]
    Vnni(vnni::Vnni),
}

/// Weights that have been packed for one [`Kernel`].
pub enum Matrix {
    Rten(PackedBMatrix<i8>),
    #[cfg(target_arch = "x86_64")]
    Avx2(avx2::Matrix),
    #[cfg(target_arch = "x86_64")]
    Vnni(vnni::Matrix),
}

impl Kernel {
    /// Lists the kernels that this processor can run, the fastest first.
    fn available() -> impl Iterator<Item = Self> {
        let kernels = [
            #[cfg(target_arch = "x86_64")]
            vnni::Vnni::detect().map(Self::Vnni),
            #[cfg(target_arch = "x86_64")]
            avx2::Avx2::detect().map(Self::Avx2),
            Some(Self::Rten),
        ];
        kernels.into_iter().flatten()
    }

    pub fn fastest() -> Self {
        Self::available().next().unwrap_or(Self::Rten)
    }

    /// Gives the finest scale to which one output's `weights` may be quantized for this kernel.
    ///
    /// With a finer one, a weight or a sum could overflow.
    pub fn weight_scale(self, weights: &[f32]) -> f32 {
        let max_weight = match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => return avx2::weight_scale(weights),
            Self::Rten if GEMM.with(GemmExecutor::may_saturate) => 63.0,
            _ => 127.0,
        };
        let (lowest, highest) = MinMax::new(weights).dispatch();
        highest.max(-lowest) / max_weight
    }

    /// Rearranges `weights`, which has a row of `inputs` for each output, for this kernel.
    pub fn pack(self, weights: &[i8], inputs: usize) -> Matrix {
        match self {
            Self::Rten => {
                let rows = NdTensorView::from_data([weights.len() / inputs, inputs], weights);
                Matrix::Rten(GEMM.with(|gemm| gemm.prepack_b(rows.transposed())))
            }
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(avx2) => Matrix::Avx2(avx2.pack(weights, inputs)),
            #[cfg(target_arch = "x86_64")]
            Self::Vnni(vnni) => Matrix::Vnni(vnni.pack(weights, inputs)),
        }
    }
}

impl Matrix {
    /// Fills `products` with a row of outputs for each of `rows`.
    pub fn multiply(&self, rows: &[u8], products: &mut [i32]) {
        match self {
            Self::Rten(packed) => multiply_with_rten(packed, rows, products),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(matrix) => matrix.multiply(rows, products),
            #[cfg(target_arch = "x86_64")]
            Self::Vnni(matrix) => matrix.multiply(rows, products),
        }
    }
}

fn multiply_with_rten(weights: &PackedBMatrix<i8>, rows: &[u8], products: &mut [i32]) {
    let weights = GemmInputB::Packed(weights);
    let inputs = weights.rows();
    let rows = GemmInputA::Unpacked(NdTensorView::from_data([rows.len() / inputs, inputs], rows));
    GEMM.with(|gemm| gemm.gemm(products, rows, weights, GemmOptions::default()))
        .expect("shapes were checked at load");
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::super::tile::{MAX_INPUT, TILE};
    use super::*;

    /// Makes random weights, as large as `kernel` allows.
    fn largest_weights(kernel: Kernel, inputs: usize, outputs: usize, rng: &mut Rng) -> Vec<i8> {
        let mut weights = Vec::new();
        for _ in 0..outputs {
            // Mixed, or all of one sign.
            let middle = f32::from(rng.i8(-1..=1));
            let row: Vec<_> = (0..inputs).map(|_| middle + rng.f32() - 0.5).collect();
            let scale = kernel.weight_scale(&row);
            weights.extend(row.iter().map(|weight| (weight / scale).round() as i8));
        }
        weights
    }

    fn multiply_naively(rows: &[u8], weights: &[i8], inputs: usize) -> Vec<i32> {
        let mut products = Vec::new();
        for row in rows.chunks(inputs) {
            for output_weights in weights.chunks(inputs) {
                let pairs = row.iter().zip(output_weights);
                products.push(pairs.map(|(&a, &b)| i32::from(a) * i32::from(b)).sum());
            }
        }
        products
    }

    #[test]
    fn every_kernel_is_exact_with_the_largest_weights_that_it_takes() {
        let mut rng = Rng::with_seed(3);
        for kernel in Kernel::available() {
            for tokens in 1..40 {
                let inputs = TILE * rng.usize(1..4);
                let outputs = TILE * rng.usize(1..4);
                let weights = largest_weights(kernel, inputs, outputs, &mut rng);
                let lowest_input = if rng.bool() { 0 } else { MAX_INPUT };
                let rows: Vec<_> = (0..tokens * inputs)
                    .map(|_| rng.u8(lowest_input..=MAX_INPUT))
                    .collect();

                // Not zero, so that a kernel that adds to its output fails.
                let mut products = vec![7; tokens * outputs];
                kernel.pack(&weights, inputs).multiply(&rows, &mut products);
                assert_eq!(products, multiply_naively(&rows, &weights, inputs));
            }
        }
    }
}
