//! A dense layer in int8. Weights are scaled by output and inputs by token, so a text's vector depends on that text
//! alone.

use rten_simd::SimdOp;
use rten_vecmath::MinMax;

use super::kernel::{HIGHEST_INPUT, Kernel, Matrix};
use crate::search::simd::widest;

/// Adding this rounds a number and leaves it in the lowest bits, which vectorises as a cast does not.
const ROUNDER: f32 = (3 << 22) as f32;

/// One output of a dense layer, as the model's file has it.
pub struct Neuron<'a> {
    pub weights: &'a [f32],
    pub bias: f32,
}

pub struct Linear {
    inputs: usize,
    matrix: Matrix,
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
}

impl Linear {
    pub fn new<'a>(neurons: impl Iterator<Item = Neuron<'a>>) -> Self {
        let kernel = Kernel::fastest();
        let (mut bytes, mut scales, mut sums, mut bias) =
            (Vec::<i8>::new(), Vec::new(), Vec::new(), Vec::new());
        for neuron in neurons {
            let (scale, start) = (
                kernel.finest_step(neuron.weights).max(f32::MIN_POSITIVE),
                bytes.len(),
            );
            bytes.extend(
                neuron
                    .weights
                    .iter()
                    .map(|weight| (weight / scale + ROUNDER).to_bits() as i8),
            );
            sums.push(
                bytes[start..]
                    .iter()
                    .map(|&byte| i32::from(byte))
                    .sum::<i32>() as f32,
            );
            scales.push(scale);
            bias.push(neuron.bias);
        }
        let inputs = bytes.len() / scales.len();
        Self {
            inputs,
            matrix: kernel.pack(&bytes, inputs),
            scales,
            sums,
            bias,
        }
    }

    /// `output` has a row for each of `input`.
    pub fn apply(
        &self,
        input: &[f32],
        output: &mut [f32],
        Scratch { bytes, ranges }: &mut Scratch,
    ) {
        bytes.resize(input.len(), 0);
        ranges.clear();
        let rows = input
            .chunks_exact(self.inputs)
            .zip(bytes.chunks_exact_mut(self.inputs));
        ranges.extend(rows.map(|(row, bytes)| quantise(row, bytes)));
        // The integers are turned into their values where they lie.
        self.matrix
            .multiply(bytes, bytemuck::must_cast_slice_mut(output));
        widest(
            #[inline(always)]
            || {
                for (row, &(scale, zero)) in output.chunks_exact_mut(self.bias.len()).zip(&*ranges)
                {
                    for (((value, sum), own), bias) in row
                        .iter_mut()
                        .zip(&self.sums)
                        .zip(&self.scales)
                        .zip(&self.bias)
                    {
                        *value = (value.to_bits().cast_signed() as f32 - zero * sum) * scale * own
                            + bias;
                    }
                }
            },
        );
    }
}

/// Gives the scale and the zero point.
fn quantise(row: &[f32], bytes: &mut [u8]) -> (f32, f32) {
    let (low, high) = MinMax::new(row).dispatch();
    // One level short, so that rounding the zero point cannot push a value out of the byte.
    let scale = (high.max(0.0) - low.min(0.0)).max(f32::EPSILON) / f32::from(HIGHEST_INPUT - 1);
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
