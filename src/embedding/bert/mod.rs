//! A BERT sentence encoder with int8 weights, read from the safetensors file that its authors publish.

mod attention;
#[cfg(target_arch = "x86_64")]
mod avx2;
mod kernel;
mod layer;
mod linear;
mod tokenizer;
mod unigram;
#[cfg(target_arch = "x86_64")]
mod vnni;
mod weights;

use std::path::Path;

use layer::{Desk, Layer, Norm};
use serde::Deserialize;
use tokenizer::Tokenizer;
use weights::Weights;

use crate::base::files::{self, FileError};
use crate::search::vectors::{Embedding, SIGN_BITS, Token};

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

impl Shape {
    /// Whether halves of its layers can be cut into whole heads and whole tiles.
    fn is_supported(&self) -> bool {
        let is_multiple = |size: usize, unit| size > 0 && size.is_multiple_of(unit);
        self.model_type == "bert"
            && self.max_position_embeddings >= MAX_TOKENS
            && is_multiple(self.num_attention_heads, 2)
            && is_multiple(
                self.hidden_size,
                self.num_attention_heads.saturating_mul(attention::LANES),
            )
            && [self.hidden_size, self.intermediate_size]
                .into_iter()
                .all(|size| is_multiple(size, 2 * kernel::TILE))
    }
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
        if !shape.is_supported() {
            return Err(ModelError::Unsupported(
                "config.json describes another architecture".into(),
            ));
        }
        let tokenizer = Tokenizer::parse(&files::read_text(&tokenizer)?)?;
        let weights = Weights::open(&tensors)?;

        let hidden = shape.hidden_size;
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
        positions
            .chunks_exact_mut(hidden)
            .for_each(|position| add(position, &segment));
        let layers =
            (0..shape.num_hidden_layers).map(|number| Layer::load(&weights, &shape, number));
        let (layers, input_norm) = (
            layers.collect::<Result<_, _>>()?,
            Norm::load(&weights, &shape, "embeddings")?,
        );
        Ok(Self {
            tokenizer,
            positions,
            input_norm,
            layers,
            weights,
            shape,
        })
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
        add(&mut states, &self.positions);
        self.input_norm.apply(&mut states);

        let mut desks = [(); 2].map(|()| Desk::new(ids.len(), &self.shape));
        self.layers
            .iter()
            .for_each(|layer| layer.apply(&mut states, &mut desks));

        let mut whole = vec![0.0; hidden];
        states
            .chunks_exact(hidden)
            .for_each(|state| add(&mut whole, state));
        // Without the markers of the start and the end.
        let inner = ids
            .iter()
            .zip(states.chunks_exact(hidden))
            .skip(1)
            .take(ids.len().saturating_sub(2));
        Ok(Embedding::new(
            whole,
            inner
                .map(|(&id, state)| Token {
                    id,
                    signs: signs(state),
                })
                .collect(),
        ))
    }
}

fn signs(state: &[f32]) -> [u64; SIGN_BITS / 64] {
    let mut signs = [0; SIGN_BITS / 64];
    for (word, values) in signs.iter_mut().zip(state.chunks(64)) {
        *word = values.iter().fold(0, |bits, value| {
            bits << 1 | u64::from(value.is_sign_negative())
        });
    }
    signs
}

fn add(sum: &mut [f32], more: &[f32]) {
    sum.iter_mut()
        .zip(more)
        .for_each(|(sum, more)| *sum += more);
}
