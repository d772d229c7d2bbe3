//! A dense layer in int8. Weights are scaled by output and inputs by token, so a text's vector depends on that text alone.

use rten_gemm::{GemmExecutor, GemmInputA, GemmInputB, GemmUninitOptions, PackedBMatrix};
use rten_simd::SimdOp;
use rten_tensor::NdTensorView;
use rten_vecmath::MinMax;

use super::ModelError;
use super::weights::Weights;
use crate::search::simd::widest;

thread_local! {
    static GEMM: GemmExecutor<u8, i8, i32> = GemmExecutor::new();
}

pub struct Linear {
    inputs: usize,
    packed: PackedBMatrix<i8>,
    scales: Vec<f32>,
    /// Of each output's quantised weights; takes the inputs' zero point out again.
    sums: Vec<f32>,
    bias: Vec<f32>,
}

#[derive(Default)]
pub struct Scratch {
    bytes: Vec<u8>,
    /// Each token's scale and zero point.
    ranges: Vec<(f32, f32)>,
    products: Vec<i32>,
}

impl Linear {
    /// The layers in `names` share their input, and their outputs are put side by side.
    pub fn load(weights: &Weights, names: &[String], inputs: usize, outputs_each: usize) -> Result<Self, ModelError> {
        // Without VNNI, x86 adds pairs of products in 16 bits, which full-range weights would overflow.
        let levels = if GEMM.with(GemmExecutor::may_saturate) { 63.0 } else { 127.0 };
        let (mut bytes, mut scales, mut sums, mut bias) = (Vec::<i8>::new(), Vec::new(), Vec::new(), Vec::new());
        for name in names {
            bias.extend(weights.tensor(&format!("{name}.bias"), &[outputs_each])?);
            for row in weights.tensor(&format!("{name}.weight"), &[outputs_each, inputs])?.chunks_exact(inputs.max(1)) {
                let (low, high) = MinMax::new(row).dispatch();
                let scale = high.max(-low).max(f32::EPSILON) / levels;
                bytes.extend(row.iter().map(|weight| (weight / scale + 0.5f32.copysign(*weight)) as i8));
                sums.push(bytes[bytes.len() - inputs..].iter().map(|&byte| i32::from(byte)).sum::<i32>() as f32);
                scales.push(scale);
            }
        }
        let matrix = NdTensorView::from_data([scales.len(), inputs], &bytes[..]);
        Ok(Self { inputs, packed: GEMM.with(|gemm| gemm.prepack_b(matrix.transposed())), scales, sums, bias })
    }

    pub fn apply(&self, input: &[f32], output: &mut Vec<f32>, Scratch { bytes, ranges, products }: &mut Scratch) {
        let (tokens, outputs) = (input.len() / self.inputs, self.bias.len());
        bytes.resize(input.len(), 0);
        ranges.clear();
        let rows = input.chunks_exact(self.inputs).zip(bytes.chunks_exact_mut(self.inputs));
        ranges.extend(rows.map(|(row, bytes)| quantise(row, bytes)));
        products.clear();
        products.reserve(tokens * outputs);
        let (left, right) = (
            GemmInputA::Unpacked(NdTensorView::from_data([tokens, self.inputs], &bytes[..])),
            GemmInputB::Packed(&self.packed),
        );
        let space = &mut products.spare_capacity_mut()[..tokens * outputs];
        let products = GEMM
            .with(|gemm| gemm.gemm_uninit(space, left, right, GemmUninitOptions::default()))
            .expect("shapes were checked at load");

        output.resize(tokens * outputs, 0.0);
        let (scales, sums, bias) = (&self.scales[..outputs], &self.sums[..outputs], &self.bias[..outputs]);
        widest(
            #[inline(always)]
            || {
                for ((output, products), (scale, zero)) in
                    output.chunks_exact_mut(outputs).zip(products.chunks_exact(outputs)).zip(&*ranges)
                {
                    for at in 0..outputs {
                        output[at] = (products[at] as f32 - zero * sums[at]) * scale * scales[at] + bias[at];
                    }
                }
            },
        );
    }
}

/// Gives the scale and the zero point.
fn quantise(row: &[f32], bytes: &mut [u8]) -> (f32, f32) {
    /// Adding this rounds a number and leaves it in the lowest bits, which vectorises as a cast does not.
    const ROUNDER: f32 = (3 << 22) as f32;
    let (low, high) = MinMax::new(row).dispatch();
    // One level short of a byte, so that rounding the zero point cannot push a value out of it.
    let scale = (high.max(0.0) - low.min(0.0)).max(f32::EPSILON) / 254.0;
    let (zero, factor) = ((-low.min(0.0) / scale).ceil(), scale.recip());
    widest(
        #[inline(always)]
        || {
            for (byte, value) in bytes.iter_mut().zip(row) {
                *byte = (value * factor + (zero + ROUNDER)).to_bits() as u8;
            }
        },
    );
    (scale, zero)
}
