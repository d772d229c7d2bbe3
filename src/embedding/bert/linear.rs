//! A dense layer that multiplies in 8-bit integers.
//!
//! Weights are scaled by output and inputs by token, so a text's vector depends on that text alone.

use rten_simd::SimdOp;
use rten_vecmath::MinMax;

use super::kernel::{Kernel, Matrix};
use super::tile::MAX_INPUT;
use crate::search::simd::with_simd;

/// Adding this to a small float rounds it, and leaves the integer in the lowest bits. That
/// vectorizes, and a cast does not.
const ROUNDER: f32 = (3 << 22) as f32;

/// One output of a dense layer, as the model's file has it.
pub struct Neuron<'a> {
    pub weights: &'a [f32],
    pub bias: f32,
}

/// A dense layer with quantized weights. The vectors have an item for each output.
pub struct Linear {
    inputs: usize,
    matrix: Matrix,
    /// What one unit of a quantized weight stands for.
    weight_scales: Vec<f32>,
    /// The sum of the quantized weights, with which the inputs' zero point is taken out again.
    weight_sums: Vec<f32>,
    bias: Vec<f32>,
}

/// A layer's input in bytes. The caller keeps it only so that its memory is reused.
#[derive(Default)]
pub struct QuantizedInput {
    /// One row for each token.
    bytes: Vec<u8>,
    /// One for each token.
    quantizations: Vec<Quantization>,
}

/// How to read a row of bytes: each stands for `(byte - zero_point) * scale`.
#[derive(Clone, Copy)]
struct Quantization {
    scale: f32,
    zero_point: f32,
}

impl Linear {
    /// Quantizes `neurons`, and packs them for this processor's fastest kernel.
    pub fn new<'a>(neurons: impl Iterator<Item = Neuron<'a>>) -> Self {
        let kernel = Kernel::fastest();
        let mut weights = Vec::<i8>::new();
        let mut weight_scales = Vec::new();
        let mut weight_sums = Vec::new();
        let mut bias = Vec::new();
        for neuron in neurons {
            let scale = kernel.weight_scale(neuron.weights).max(f32::MIN_POSITIVE);
            let quantize = |weight: &f32| (weight / scale + ROUNDER).to_bits() as i8;
            let start = weights.len();
            weights.extend(neuron.weights.iter().map(quantize));
            let sum: i32 = weights[start..].iter().copied().map(i32::from).sum();
            weight_scales.push(scale);
            weight_sums.push(sum as f32);
            bias.push(neuron.bias);
        }
        let inputs = weights.len() / weight_scales.len();
        Self {
            inputs,
            matrix: kernel.pack(&weights, inputs),
            weight_scales,
            weight_sums,
            bias,
        }
    }

    /// Fills `output` with a row for each row of `input`. `quantized` is overwritten.
    pub fn apply(&self, input: &[f32], output: &mut [f32], quantized: &mut QuantizedInput) {
        quantized.fill(input, self.inputs);
        // The integer products are put in `output`, and turned into floats where they lie.
        let products = bytemuck::must_cast_slice_mut(output);
        self.matrix.multiply(&quantized.bytes, products);
        with_simd(
            #[inline(always)]
            || {
                let rows = output.chunks_exact_mut(self.bias.len());
                for (row, &quantization) in rows.zip(&quantized.quantizations) {
                    self.dequantize(row, quantization);
                }
            },
        );
    }

    /// Turns one token's products, which `row` holds as the bits of integers, into its outputs.
    #[inline(always)]
    fn dequantize(&self, row: &mut [f32], input: Quantization) {
        let outputs = row
            .iter_mut()
            .zip(&self.weight_sums)
            .zip(&self.weight_scales)
            .zip(&self.bias);
        for (((value, weight_sum), weight_scale), bias) in outputs {
            let product = value.to_bits().cast_signed() as f32;
            let centred = product - input.zero_point * weight_sum;
            *value = centred * input.scale * weight_scale + bias;
        }
    }
}

impl QuantizedInput {
    /// Quantizes each row of `input`, which is `width` numbers long, to a range of its own.
    fn fill(&mut self, input: &[f32], width: usize) {
        self.bytes.resize(input.len(), 0);
        self.quantizations.clear();
        let byte_rows = self.bytes.chunks_exact_mut(width);
        for (row, bytes) in input.chunks_exact(width).zip(byte_rows) {
            self.quantizations.push(quantize_row(row, bytes));
        }
    }
}

/// Writes `row` to `bytes`, and gives the way to read them.
fn quantize_row(row: &[f32], bytes: &mut [u8]) -> Quantization {
    let (lowest, highest) = MinMax::new(row).dispatch();
    // The range always includes zero.
    let lowest = lowest.min(0.0);
    let highest = highest.max(0.0);
    // One level short, so that rounding the zero point cannot push a value out of the byte.
    let scale = (highest - lowest).max(f32::EPSILON) / f32::from(MAX_INPUT - 1);
    let zero_point = (-lowest / scale).ceil();
    let factor = scale.recip();
    with_simd(
        #[inline(always)]
        || {
            for (byte, value) in bytes.iter_mut().zip(row) {
                *byte = (value * factor + (zero_point + ROUNDER)).to_bits() as u8;
            }
        },
    );
    Quantization { scale, zero_point }
}
