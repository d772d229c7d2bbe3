//! The whole model: from a text to its tokens, through the layers, to one vector.
//!
//! "States" are BERT's hidden states: one row of `hidden_size` numbers for each token.

use std::path::Path;

use super::centre::{self, Centre};
use super::config::{Config, MAX_TOKENS};
use super::error::ModelError;
use super::layer::{Buffers, Layer, LayerNorm};
use super::tokenizer::Tokenizer;
use super::weights::Weights;
use crate::base::files;
use crate::search::vectors::{Embedding, TokenVector};

const CONFIG_FILE: &str = "config.json";
const TOKENIZER_FILE: &str = "tokenizer.json";
/// Where sentence-transformers says how to pool. A folder need not have it.
const POOLING_FILE: &str = "1_Pooling/config.json";
pub const WEIGHTS_FILE: &str = "model.safetensors";
/// The files that a model's folder must have.
pub const FILES: [&str; 3] = [CONFIG_FILE, TOKENIZER_FILE, WEIGHTS_FILE];

/// A loaded BERT model with its tokenizer.
pub struct Encoder {
    config: Config,
    tokenizer: Tokenizer,
    /// The word embeddings are most of the file and a text needs few, so they stay on disk.
    weights: Weights,
    /// One row for each position, with the embedding of the first token type added.
    position_embeddings: Vec<f32>,
    input_norm: LayerNorm,
    layers: Vec<Layer>,
    /// Whether a text's vector is that of its first token, and not the mean of all.
    pools_first_token: bool,
    centre: Centre,
}

impl Encoder {
    /// Reads the model in `folder`, and quantizes its layers. Blocks while it does.
    pub fn load(folder: &Path) -> Result<Self, ModelError> {
        let mut encoder = Self::load_uncentred(folder)?;
        if encoder.pools_first_token {
            encoder.centre = encoder.find_centre()?;
        }
        Ok(encoder)
    }

    /// Reads a model that gives the vectors of its own implementation.
    pub fn load_uncentred(folder: &Path) -> Result<Self, ModelError> {
        let config = Config::parse(&files::read_text(&folder.join(CONFIG_FILE))?)?;
        let tokenizer = Tokenizer::parse(&files::read_text(&folder.join(TOKENIZER_FILE))?)?;
        let weights = Weights::open(&folder.join(WEIGHTS_FILE))?;
        let position_embeddings = load_position_embeddings(&weights, &config)?;
        let mut layers = Vec::new();
        for number in 0..config.num_hidden_layers {
            layers.push(Layer::load(&weights, &config, number)?);
        }
        let input_norm = LayerNorm::load(&weights, &config, "embeddings")?;
        Ok(Self {
            pools_first_token: pools_first_token(folder, &config)?,
            centre: Centre::default(),
            config,
            tokenizer,
            weights,
            position_embeddings,
            input_norm,
            layers,
        })
    }

    /// Whether the vocabulary has `word` as one token.
    pub fn knows_word(&self, word: &str) -> bool {
        self.tokenizer.knows_word(word)
    }

    /// Gives the ids of the tokens that [`Self::encode`] reads, special tokens included.
    pub fn token_ids(&self, text: &str) -> Result<Vec<u32>, ModelError> {
        Ok(self.tokenizer.ids(text, MAX_TOKENS)?)
    }

    /// Embeds the first [`MAX_TOKENS`] tokens of `text`.
    ///
    /// Blocks on the file of weights, and uses two threads of the current rayon pool.
    pub fn encode(&self, text: &str) -> Result<Embedding, ModelError> {
        let ids = self.token_ids(text)?;
        let mut states = self.last_states(&ids)?;
        let mut pooled = self.pool(&states);
        self.centre.pooled.subtract_from(&mut pooled);
        let mut tokens = Vec::new();
        for (&id, state) in ids.iter().skip(1).zip(self.states_of_text(&mut states)) {
            self.centre.token.subtract_from(state);
            tokens.push(TokenVector::new(id, state));
        }
        Ok(Embedding::new(pooled, tokens))
    }

    fn find_centre(&self) -> Result<Centre, ModelError> {
        let mut centre = Centre::default();
        for text in centre::SAMPLES {
            let mut states = self.last_states(&self.token_ids(text)?)?;
            centre.pooled.add(&self.pool(&states));
            for state in self.states_of_text(&mut states) {
                centre.token.add(state);
            }
        }
        Ok(centre)
    }

    /// Runs the tokens through all layers.
    fn last_states(&self, ids: &[u32]) -> Result<Vec<f32>, ModelError> {
        let mut states = self.input_states(ids)?;
        let mut buffers = [
            Buffers::new(ids.len(), &self.config),
            Buffers::new(ids.len(), &self.config),
        ];
        for layer in &self.layers {
            layer.apply(&mut states, &mut buffers);
        }
        Ok(states)
    }

    /// Makes the first layer's input: each token's word embedding plus its position's.
    fn input_states(&self, ids: &[u32]) -> Result<Vec<f32>, ModelError> {
        let name = "embeddings.word_embeddings.weight";
        let shape = [self.config.vocab_size, self.config.hidden_size];
        let mut states = Vec::with_capacity(ids.len() * self.config.hidden_size);
        for &id in ids {
            let row = id as usize;
            self.weights
                .append_rows(name, &shape, row..row + 1, &mut states)?;
        }
        add(&mut states, &self.position_embeddings);
        self.input_norm.apply(&mut states);
        Ok(states)
    }

    /// Makes a text's vector, of length 1, from the last layer's states.
    fn pool(&self, states: &[f32]) -> Vec<f32> {
        let hidden_size = self.config.hidden_size;
        let count = if self.pools_first_token {
            1
        } else {
            MAX_TOKENS
        };
        // The sum does for the mean, since it is scaled.
        let mut sum = vec![0.0; hidden_size];
        for state in states.chunks_exact(hidden_size).take(count) {
            add(&mut sum, state);
        }
        Embedding::new(sum, Vec::new()).pooled
    }

    /// Returns the states without those of the special tokens at the start and the end.
    fn states_of_text<'a>(&self, states: &'a mut [f32]) -> impl Iterator<Item = &'a mut [f32]> {
        let mut rows = states.chunks_exact_mut(self.config.hidden_size);
        rows.next_back();
        rows.skip(1)
    }
}

/// Reads how a model pools. Without a file that says so, only XLM-RoBERTa uses its first token.
fn pools_first_token(folder: &Path, config: &Config) -> Result<bool, ModelError> {
    let Some(text) = files::read_optional(&folder.join(POOLING_FILE))? else {
        return Ok(config.is_roberta());
    };
    let pooling: serde_json::Value = serde_json::from_str(&text)
        .map_err(|error| ModelError::Unsupported(format!("{POOLING_FILE}: {error}")))?;
    Ok(pooling["pooling_mode_cls_token"] == true)
}

/// Reads the position embeddings, and adds to each that of the only token type in use.
fn load_position_embeddings(weights: &Weights, config: &Config) -> Result<Vec<f32>, ModelError> {
    let mut positions = Vec::new();
    weights.append_rows(
        "embeddings.position_embeddings.weight",
        &[config.max_position_embeddings, config.hidden_size],
        config.first_position()..config.first_position() + MAX_TOKENS,
        &mut positions,
    )?;
    let mut token_type = Vec::new();
    weights.append_rows(
        "embeddings.token_type_embeddings.weight",
        &[config.type_vocab_size, config.hidden_size],
        0..1,
        &mut token_type,
    )?;
    for position in positions.chunks_exact_mut(config.hidden_size) {
        add(position, &token_type);
    }
    Ok(positions)
}

/// Adds `values` to `sums` element by element, as far as the shorter goes.
fn add(sums: &mut [f32], values: &[f32]) {
    for (sum, value) in sums.iter_mut().zip(values) {
        *sum += value;
    }
}
