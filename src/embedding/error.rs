//! The reasons why a model is unavailable. Their messages are shown in `status`.

use super::bert::ModelError;
use crate::base::files::FileError;
use crate::base::net;
use crate::base::tasks::Panicked;

/// A model could not be downloaded, loaded or run.
#[derive(Debug, thiserror::Error)]
pub enum EmbeddingError {
    #[error(transparent)]
    Model(#[from] ModelError),
    #[error(transparent)]
    File(#[from] FileError),
    #[error("{0}")]
    Http(String),
    #[error("{0} is not a URL")]
    BadUrl(&'static str),
    #[error("the downloaded {0} has the wrong checksum")]
    Checksum(&'static str),
    #[error("search.endpoint did not give one vector for each text")]
    BadReply,
    /// A job on the encoder's threads panicked, or the threads could not be started.
    #[error("the encoder crashed")]
    Crashed,
    /// The worker's own task panicked.
    #[error(transparent)]
    Panicked(#[from] Panicked),
}

impl From<reqwest::Error> for EmbeddingError {
    /// Names only the host, since the rest of a URL may hold a key.
    fn from(error: reqwest::Error) -> Self {
        let host = error
            .url()
            .and_then(url::Url::host_str)
            .unwrap_or("the request")
            .to_owned();
        Self::Http(format!("{host}: {}", net::cause(error)))
    }
}
