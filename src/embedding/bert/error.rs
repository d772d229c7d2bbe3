//! The reasons why a model's files cannot be used.

use crate::base::files::FileError;

/// A model's files could not be read, or describe a model that the encoder cannot run.
#[derive(Debug, thiserror::Error)]
pub enum ModelError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("not a BERT model that the router can run: {0}")]
    Unsupported(String),
    #[error("tokenizer.json: {0}")]
    Tokenizer(#[from] tokenizers::Error),
}
