//! One transformer layer, cut into halves that two threads can run at once.
//!
//! A half has half of the attention heads and half of the intermediate neurons, so each thread
//! reads only its own weights. The cut is the same on one thread, and so are the vectors.

use rten_simd::{SimdOp, SimdUnaryOp};
use rten_vecmath::{Gelu, Normalize, NormalizeOptions, Sum, SumSquareSub};

use super::attention::attend;
use super::config::Config;
use super::error::ModelError;
use super::linear::{Linear, Neuron, QuantizedInput};
use super::weights::Weights;

/// Self-attention and then a feed-forward network, each with a residual connection and a norm.
pub struct Layer {
    halves: [Half; 2],
    attention_norm: LayerNorm,
    output_norm: LayerNorm,
}

impl Layer {
    /// Reads and quantizes the layer with this `number`.
    pub fn load(weights: &Weights, config: &Config, number: usize) -> Result<Self, ModelError> {
        let hidden_size = config.hidden_size;
        let intermediate_size = config.intermediate_size;
        let full_name = |name: &str| format!("encoder.layer.{number}.{name}");
        let dense = |name, inputs, outputs| Dense::load(weights, &full_name(name), inputs, outputs);

        let query_key_value = [
            dense("attention.self.query", hidden_size, hidden_size)?,
            dense("attention.self.key", hidden_size, hidden_size)?,
            dense("attention.self.value", hidden_size, hidden_size)?,
        ];
        let attention_output = dense("attention.output.dense", hidden_size, hidden_size)?;
        let intermediate = dense("intermediate.dense", hidden_size, intermediate_size)?;
        let output = dense("output.dense", intermediate_size, hidden_size)?;

        let halves = [0, 1].map(|half| {
            let projections = query_key_value
                .iter()
                .flat_map(|dense| dense.half_of_outputs(half));
            Half {
                heads: config.num_attention_heads / 2,
                width: hidden_size / 2,
                query_key_value: Linear::new(projections),
                attention_output: Linear::new(attention_output.half_of_inputs(half)),
                intermediate: Linear::new(intermediate.half_of_outputs(half)),
                output: Linear::new(output.half_of_inputs(half)),
            }
        });
        Ok(Self {
            halves,
            attention_norm: LayerNorm::load(weights, config, &full_name("attention.output"))?,
            output_norm: LayerNorm::load(weights, config, &full_name("output"))?,
        })
    }

    /// Runs the layer on `states`, in place. Each half works in its own `buffers`.
    pub fn apply(&self, states: &mut [f32], buffers: &mut [Buffers; 2]) {
        self.add_both_halves(states, buffers, Half::self_attention);
        self.attention_norm.apply(states);
        self.add_both_halves(states, buffers, Half::feed_forward);
        self.output_norm.apply(states);
    }

    /// Runs `step` for both halves at once, and adds their outputs to `states`.
    fn add_both_halves(
        &self,
        states: &mut [f32],
        buffers: &mut [Buffers; 2],
        step: impl Fn(&Half, &[f32], &mut Buffers) + Sync,
    ) {
        let [left, right] = buffers;
        rayon::join(
            || step(&self.halves[0], states, left),
            || step(&self.halves[1], states, right),
        );
        for ((state, left), right) in states.iter_mut().zip(&left.output).zip(&right.output) {
            *state += left + right;
        }
    }
}

/// One thread's part of a layer.
struct Half {
    heads: usize,
    /// The width of those heads together.
    width: usize,
    query_key_value: Linear,
    attention_output: Linear,
    intermediate: Linear,
    output: Linear,
}

impl Half {
    /// Runs this half's attention heads, into `buffers.output`.
    fn self_attention(&self, states: &[f32], buffers: &mut Buffers) {
        let Buffers {
            projected,
            context,
            output,
            quantized,
            ..
        } = buffers;
        self.query_key_value.apply(states, projected, quantized);
        attend(projected, self.width, self.heads, context);
        self.attention_output.apply(context, output, quantized);
    }

    /// Runs this half's intermediate neurons, into `buffers.output`.
    fn feed_forward(&self, states: &[f32], buffers: &mut Buffers) {
        let Buffers {
            intermediate,
            output,
            quantized,
            ..
        } = buffers;
        self.intermediate.apply(states, intermediate, quantized);
        Gelu {}.map_mut(intermediate);
        self.output.apply(intermediate, output, quantized);
    }
}

/// One half's working memory, reused by all layers. Each buffer has a row for every token.
pub struct Buffers {
    /// The queries, keys and values.
    projected: Vec<f32>,
    /// The attention heads' output.
    context: Vec<f32>,
    intermediate: Vec<f32>,
    /// What this half adds to the states.
    output: Vec<f32>,
    quantized: QuantizedInput,
}

impl Buffers {
    /// Allocates for a text of so many `tokens`.
    pub fn new(tokens: usize, config: &Config) -> Self {
        let rows_of = |width: usize| vec![0.0; tokens * width];
        Self {
            projected: rows_of(3 * config.hidden_size / 2),
            context: rows_of(config.hidden_size / 2),
            intermediate: rows_of(config.intermediate_size / 2),
            output: rows_of(config.hidden_size),
            quantized: QuantizedInput::default(),
        }
    }
}

/// A dense layer as the model's file has it, before it is halved and quantized.
struct Dense {
    /// One row for each output.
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
        Ok(Self {
            weights: weights.tensor(&format!("{name}.weight"), &[outputs, inputs])?,
            bias: weights.tensor(&format!("{name}.bias"), &[outputs])?,
        })
    }

    fn neurons(&self) -> impl Iterator<Item = Neuron<'_>> {
        let inputs = self.weights.len() / self.bias.len();
        self.weights
            .chunks_exact(inputs)
            .zip(&self.bias)
            .map(|(weights, &bias)| Neuron { weights, bias })
    }

    /// Gives the first (0) or second (1) half of the neurons.
    fn half_of_outputs(&self, half: usize) -> impl Iterator<Item = Neuron<'_>> {
        let count = self.bias.len() / 2;
        self.neurons().skip(half * count).take(count)
    }

    /// Gives all neurons, with half of their inputs. The two halves' outputs add up to the whole's.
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

/// Layer normalization, with its learned scale and bias for each dimension.
pub struct LayerNorm {
    scale: Vec<f32>,
    bias: Vec<f32>,
    epsilon: f32,
}

impl LayerNorm {
    /// Reads the norm of the part of the model called `name`.
    pub fn load(weights: &Weights, config: &Config, name: &str) -> Result<Self, ModelError> {
        let shape = [config.hidden_size];
        Ok(Self {
            scale: weights.tensor(&format!("{name}.LayerNorm.weight"), &shape)?,
            bias: weights.tensor(&format!("{name}.LayerNorm.bias"), &shape)?,
            epsilon: config.layer_norm_eps,
        })
    }

    /// Normalizes each token's state, in place.
    pub fn apply(&self, states: &mut [f32]) {
        for state in states.chunks_exact_mut(self.scale.len()) {
            let mean = Sum::new(state).dispatch() / state.len() as f32;
            let variance = SumSquareSub::new(state, mean).dispatch() / state.len() as f32;
            let options = NormalizeOptions {
                pre_scale_bias: mean,
                scale: (variance + self.epsilon).sqrt().recip(),
                element_scale: Some(&self.scale),
                bias: 0.0,
                element_bias: Some(&self.bias),
            };
            Normalize::new_mut(state, options).dispatch();
        }
    }
}
