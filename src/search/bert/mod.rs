//! A BERT sentence encoder with int8 weights, read from the safetensors file that its authors publish.
//!
//! A text's tokens are shared out among the threads of the current rayon pool. They meet once in each layer, since only
//! attention reads other tokens.

mod attention;
mod linear;
mod tokenizer;
mod unigram;
mod weights;

use std::path::Path;

use linear::{Linear, Scratch};
use rayon::prelude::*;
use rten_simd::{SimdOp, SimdUnaryOp};
use rten_vecmath::{Gelu, Normalize, NormalizeOptions, Sum, SumSquareSub};
use serde::Deserialize;
use tokenizer::Tokenizer;
use weights::Weights;

use super::vectors::{Embedding, SIGN_BITS, Token};
use crate::base::files::{self, FileError};

pub const FILES: [&str; 3] = ["config.json", "tokenizer.json", "model.safetensors"];
const MAX_TOKENS: usize = 128;

#[derive(Debug, thiserror::Error)]
pub enum ModelError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("not a BERT model that the router can run: {0}")]
    Unsupported(String),
    #[error("tokenizer.json: {0}")]
    Tokenizer(#[from] tokenizers::Error),
}

#[derive(Deserialize)]
struct Shape {
    hidden_size: usize,
    intermediate_size: usize,
    num_attention_heads: usize,
    num_hidden_layers: usize,
    vocab_size: usize,
    max_position_embeddings: usize,
    type_vocab_size: usize,
    layer_norm_eps: f32,
    model_type: String,
}

struct Norm {
    scale: Vec<f32>,
    bias: Vec<f32>,
    epsilon: f32,
}

struct Layer {
    query_key_value: Linear,
    attention_output: Linear,
    attention_norm: Norm,
    expand: Linear,
    contract: Linear,
    output_norm: Norm,
}

pub struct Encoder {
    tokenizer: Tokenizer,
    /// The word embeddings are most of the file and a text needs few of them, so they stay on disk.
    weights: Weights,
    shape: Shape,
    /// With the first segment's embedding added.
    positions: Vec<f32>,
    input_norm: Norm,
    layers: Vec<Layer>,
}

impl Encoder {
    pub fn load(folder: &Path) -> Result<Self, ModelError> {
        let [config, tokenizer, tensors] = FILES.map(|name| folder.join(name));
        let shape: Shape = serde_json::from_str(&files::read_text(&config)?)
            .map_err(|error| ModelError::Unsupported(format!("config.json: {error}")))?;
        let (hidden, inner) = (shape.hidden_size, shape.intermediate_size);
        let has_whole_heads = hidden > 0 && hidden.checked_rem(shape.num_attention_heads * attention::LANES) == Some(0);
        if shape.model_type != "bert" || !has_whole_heads || shape.max_position_embeddings < MAX_TOKENS {
            return Err(ModelError::Unsupported("config.json describes another architecture".into()));
        }
        let tokenizer = Tokenizer::parse(&files::read_text(&tokenizer)?)?;
        let weights = Weights::open(&tensors)?;

        let norm = |name: &str| -> Result<Norm, ModelError> {
            let vector = |part| weights.tensor(&format!("{name}.LayerNorm.{part}"), &[hidden]);
            Ok(Norm { scale: vector("weight")?, bias: vector("bias")?, epsilon: shape.layer_norm_eps })
        };
        let layer = |number| -> Result<Layer, ModelError> {
            let at = |name: &str| format!("encoder.layer.{number}.{name}");
            let projections = ["query", "key", "value"].map(|part| at(&format!("attention.self.{part}")));
            Ok(Layer {
                query_key_value: Linear::load(&weights, &projections, hidden, hidden)?,
                attention_output: Linear::load(&weights, &[at("attention.output.dense")], hidden, hidden)?,
                attention_norm: norm(&at("attention.output"))?,
                expand: Linear::load(&weights, &[at("intermediate.dense")], hidden, inner)?,
                contract: Linear::load(&weights, &[at("output.dense")], inner, hidden)?,
                output_norm: norm(&at("output"))?,
            })
        };
        let (mut positions, mut segment) = (Vec::new(), Vec::new());
        weights.rows(
            "embeddings.position_embeddings.weight",
            &[shape.max_position_embeddings, hidden],
            0..MAX_TOKENS,
            &mut positions,
        )?;
        weights.rows(
            "embeddings.token_type_embeddings.weight",
            &[shape.type_vocab_size, hidden],
            0..1,
            &mut segment,
        )?;
        positions.chunks_exact_mut(hidden).for_each(|position| add(position, &segment));
        let layers = (0..shape.num_hidden_layers).map(layer).collect::<Result<_, _>>()?;
        Ok(Self { tokenizer, positions, input_norm: norm("embeddings")?, layers, weights, shape })
    }

    pub fn knows_word(&self, word: &str) -> bool {
        self.tokenizer.knows_word(word)
    }

    pub fn encode(&self, text: &str) -> Result<Embedding, ModelError> {
        let hidden = self.shape.hidden_size;
        let ids = self.tokenizer.ids(text, MAX_TOKENS)?;
        let mut states = Vec::with_capacity(ids.len() * hidden);
        for &id in &ids {
            self.weights.rows(
                "embeddings.word_embeddings.weight",
                &[self.shape.vocab_size, hidden],
                id as usize..id as usize + 1,
                &mut states,
            )?;
        }
        self.input_norm.add_and_apply(&mut states, &self.positions);

        self.transform(&mut states);

        let mut whole = vec![0.0; hidden];
        states.chunks_exact(hidden).for_each(|state| add(&mut whole, state));
        // Without the markers of the start and the end.
        let inner = ids.iter().zip(states.chunks_exact(hidden)).skip(1).take(ids.len().saturating_sub(2));
        Ok(Embedding::new(whole, inner.map(|(&id, state)| Token { id, signs: signs(state) }).collect()))
    }

    fn transform(&self, states: &mut [f32]) {
        let Shape { hidden_size: hidden, num_attention_heads: heads, .. } = self.shape;
        let share = (states.len() / hidden).div_ceil(rayon::current_num_threads()).max(1) * hidden;
        let mut desks: Vec<_> = states.chunks(share).map(|_| Desk::default()).collect();
        // Queries, keys and values: those of the layer to finish, and those of the layer to begin.
        let (mut projected, mut next) = (vec![0.0; 3 * states.len()], vec![0.0; 3 * states.len()]);
        for step in 0..=self.layers.len() {
            let (ending, beginning) = (self.layers[..step].last(), self.layers.get(step));
            let shares =
                (states.par_chunks_mut(share), projected.par_chunks(3 * share), next.par_chunks_mut(3 * share));
            shares.0.zip(shares.1).zip(shares.2).zip(&mut desks).for_each(|(((states, own), next), desk)| {
                if let Some(layer) = ending {
                    attention::attend(own, &projected, hidden, heads, &mut desk.narrow);
                    layer.finish(states, desk);
                }
                if let Some(layer) = beginning {
                    layer.query_key_value.apply(states, &mut desk.wide, &mut desk.scratch);
                    next.copy_from_slice(&desk.wide);
                }
            });
            std::mem::swap(&mut projected, &mut next);
        }
    }
}

/// One thread's buffers.
#[derive(Default)]
struct Desk {
    wide: Vec<f32>,
    narrow: Vec<f32>,
    scratch: Scratch,
}

impl Layer {
    /// All that follows attention, whose outcome is in `narrow`.
    fn finish(&self, states: &mut [f32], Desk { wide, narrow, scratch }: &mut Desk) {
        self.attention_output.apply(narrow, wide, scratch);
        self.attention_norm.add_and_apply(states, wide);
        self.expand.apply(states, wide, scratch);
        Gelu {}.map_mut(wide);
        self.contract.apply(wide, narrow, scratch);
        self.output_norm.add_and_apply(states, narrow);
    }
}

fn signs(state: &[f32]) -> [u64; SIGN_BITS / 64] {
    let mut signs = [0; SIGN_BITS / 64];
    for (word, values) in signs.iter_mut().zip(state.chunks(64)) {
        *word = values.iter().fold(0, |bits, value| bits << 1 | u64::from(value.is_sign_negative()));
    }
    signs
}

fn add(sum: &mut [f32], more: &[f32]) {
    sum.iter_mut().zip(more).for_each(|(sum, more)| *sum += more);
}

impl Norm {
    fn add_and_apply(&self, states: &mut [f32], more: &[f32]) {
        add(states, more);
        for state in states.chunks_exact_mut(self.scale.len()) {
            let mean = Sum::new(state).dispatch() / state.len() as f32;
            let variance = SumSquareSub::new(state, mean).dispatch() / state.len() as f32;
            let (element_scale, element_bias) = (Some(&*self.scale), Some(&*self.bias));
            let scale = (variance + self.epsilon).sqrt().recip();
            Normalize::new_mut(
                state,
                NormalizeOptions { pre_scale_bias: mean, scale, element_scale, bias: 0.0, element_bias },
            )
            .dispatch();
        }
    }
}
