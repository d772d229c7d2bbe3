//! One transformer layer, cut into halves that two threads can run at once.
//!
//! A half has half of the attention heads and half of the inner neurons, so each thread reads only its own weights.
//! The cut is the same on one thread, and so are the vectors.

use rten_simd::{SimdOp, SimdUnaryOp};
use rten_vecmath::{Gelu, Normalize, NormalizeOptions, Sum, SumSquareSub};

use super::attention::attend;
use super::linear::{Linear, Neuron, Scratch};
use super::weights::Weights;
use super::{ModelError, Shape};

pub struct Layer {
    halves: [Half; 2],
    heads_each: usize,
    attention_norm: Norm,
    output_norm: Norm,
}

struct Half {
    query_key_value: Linear,
    attention_output: Linear,
    expand: Linear,
    contract: Linear,
}

/// One half's buffers, each with a row for every token.
pub struct Desk {
    projected: Vec<f32>,
    context: Vec<f32>,
    inner: Vec<f32>,
    /// What this half adds to the states.
    share: Vec<f32>,
    scratch: Scratch,
}

impl Desk {
    pub fn new(tokens: usize, shape: &Shape) -> Self {
        let (hidden, inner) = (shape.hidden_size, shape.intermediate_size);
        let [projected, context, inner, share] =
            [3 * hidden / 2, hidden / 2, inner / 2, hidden].map(|width| vec![0.0; tokens * width]);
        Self {
            projected,
            context,
            inner,
            share,
            scratch: Scratch::default(),
        }
    }
}

impl Layer {
    pub fn load(weights: &Weights, shape: &Shape, number: usize) -> Result<Self, ModelError> {
        let (hidden, inner) = (shape.hidden_size, shape.intermediate_size);
        let at = |name: &str| format!("encoder.layer.{number}.{name}");
        let dense = |name, inputs, outputs| Dense::load(weights, &at(name), inputs, outputs);
        let square = |name| dense(name, hidden, hidden);
        let projections = [
            square("attention.self.query")?,
            square("attention.self.key")?,
            square("attention.self.value")?,
        ];
        let attention_output = square("attention.output.dense")?;
        let (expand, contract) = (
            dense("intermediate.dense", hidden, inner)?,
            dense("output.dense", inner, hidden)?,
        );
        let half = |half| Half {
            query_key_value: Linear::new(
                projections.iter().flat_map(|it| it.half_of_outputs(half)),
            ),
            attention_output: Linear::new(attention_output.half_of_inputs(half)),
            expand: Linear::new(expand.half_of_outputs(half)),
            contract: Linear::new(contract.half_of_inputs(half)),
        };
        Ok(Self {
            halves: [0, 1].map(half),
            heads_each: shape.num_attention_heads / 2,
            attention_norm: Norm::load(weights, shape, &at("attention.output"))?,
            output_norm: Norm::load(weights, shape, &at("output"))?,
        })
    }

    pub fn apply(&self, states: &mut [f32], desks: &mut [Desk; 2]) {
        let width = self.output_norm.scale.len() / 2;
        self.add_halves(
            states,
            desks,
            |half,
             states,
             Desk {
                 projected,
                 context,
                 share,
                 scratch,
                 ..
             }| {
                half.query_key_value.apply(states, projected, scratch);
                attend(projected, width, self.heads_each, context);
                half.attention_output.apply(context, share, scratch);
            },
        );
        self.attention_norm.apply(states);
        self.add_halves(
            states,
            desks,
            |half,
             states,
             Desk {
                 inner,
                 share,
                 scratch,
                 ..
             }| {
                half.expand.apply(states, inner, scratch);
                Gelu {}.map_mut(inner);
                half.contract.apply(inner, share, scratch);
            },
        );
        self.output_norm.apply(states);
    }

    fn add_halves(
        &self,
        states: &mut [f32],
        desks: &mut [Desk; 2],
        work: impl Fn(&Half, &[f32], &mut Desk) + Sync,
    ) {
        let [left, right] = desks;
        rayon::join(
            || work(&self.halves[0], states, left),
            || work(&self.halves[1], states, right),
        );
        for ((state, left), right) in states.iter_mut().zip(&left.share).zip(&right.share) {
            *state += left + right;
        }
    }
}

struct Dense {
    weights: Vec<f32>,
    bias: Vec<f32>,
}

impl Dense {
    fn load(
        weights: &Weights,
        name: &str,
        inputs: usize,
        outputs: usize,
    ) -> Result<Self, ModelError> {
        let tensor = |part, shape| weights.tensor(&format!("{name}.{part}"), shape);
        Ok(Self {
            weights: tensor("weight", &[outputs, inputs])?,
            bias: tensor("bias", &[outputs])?,
        })
    }

    fn neurons(&self) -> impl Iterator<Item = Neuron<'_>> {
        let rows = self
            .weights
            .chunks_exact(self.weights.len() / self.bias.len());
        rows.zip(&self.bias)
            .map(|(weights, &bias)| Neuron { weights, bias })
    }

    fn half_of_outputs(&self, half: usize) -> impl Iterator<Item = Neuron<'_>> {
        let count = self.bias.len() / 2;
        self.neurons().skip(half * count).take(count)
    }

    /// The two halves' outputs add up to the whole's.
    fn half_of_inputs(&self, half: usize) -> impl Iterator<Item = Neuron<'_>> {
        self.neurons().map(move |Neuron { weights, bias }| {
            let count = weights.len() / 2;
            Neuron {
                weights: &weights[half * count..][..count],
                bias: bias / 2.0,
            }
        })
    }
}

pub struct Norm {
    scale: Vec<f32>,
    bias: Vec<f32>,
    epsilon: f32,
}

impl Norm {
    pub fn load(weights: &Weights, shape: &Shape, name: &str) -> Result<Self, ModelError> {
        let vector =
            |part| weights.tensor(&format!("{name}.LayerNorm.{part}"), &[shape.hidden_size]);
        Ok(Self {
            scale: vector("weight")?,
            bias: vector("bias")?,
            epsilon: shape.layer_norm_eps,
        })
    }

    pub fn apply(&self, states: &mut [f32]) {
        for state in states.chunks_exact_mut(self.scale.len()) {
            let mean = Sum::new(state).dispatch() / state.len() as f32;
            let variance = SumSquareSub::new(state, mean).dispatch() / state.len() as f32;
            let (element_scale, element_bias) = (Some(&*self.scale), Some(&*self.bias));
            let scale = (variance + self.epsilon).sqrt().recip();
            Normalize::new_mut(
                state,
                NormalizeOptions {
                    pre_scale_bias: mean,
                    scale,
                    element_scale,
                    bias: 0.0,
                    element_bias,
                },
            )
            .dispatch();
        }
    }
}
