//! A model's config.json, and the check that the encoder can run that architecture.

use serde::Deserialize;

use super::attention::LANES;
use super::error::ModelError;
use super::tile::TILE;

/// A text is cut to this many tokens, special tokens included.
pub const MAX_TOKENS: usize = 128;

/// The dimensions of a BERT model, under the names that config.json gives them.
#[derive(Deserialize)]
pub struct Config {
    pub hidden_size: usize,
    pub intermediate_size: usize,
    pub num_attention_heads: usize,
    pub num_hidden_layers: usize,
    pub vocab_size: usize,
    pub max_position_embeddings: usize,
    pub type_vocab_size: usize,
    pub layer_norm_eps: f32,
    #[serde(default)]
    pad_token_id: usize,
    model_type: String,
}

impl Config {
    /// Parses config.json, and refuses an architecture that the encoder cannot run.
    pub fn parse(json: &str) -> Result<Self, ModelError> {
        let config: Self = serde_json::from_str(json)
            .map_err(|error| ModelError::Unsupported(format!("config.json: {error}")))?;
        if !config.is_supported() {
            let reason = "config.json describes another architecture";
            return Err(ModelError::Unsupported(reason.into()));
        }
        Ok(config)
    }

    /// Whether it is an XLM-RoBERTa, which has BERT's layers.
    pub fn is_roberta(&self) -> bool {
        self.model_type == "xlm-roberta"
    }

    /// Returns the row of the first token's position embedding.
    pub fn first_position(&self) -> usize {
        if self.is_roberta() {
            self.pad_token_id.saturating_add(1)
        } else {
            0
        }
    }

    /// Whether it is a BERT whose layers can be halved into whole heads and whole tiles.
    fn is_supported(&self) -> bool {
        let is_multiple = |size: usize, unit| size > 0 && size.is_multiple_of(unit);
        let heads = self.num_attention_heads;
        (self.model_type == "bert" || self.is_roberta())
            && self
                .max_position_embeddings
                .saturating_sub(self.first_position())
                >= MAX_TOKENS
            && is_multiple(heads, 2)
            && is_multiple(self.hidden_size, heads.saturating_mul(LANES))
            && is_multiple(self.hidden_size, 2 * TILE)
            && is_multiple(self.intermediate_size, 2 * TILE)
    }
}
