//! A loaded model, which turns texts into vectors: an encoder in this process, or an endpoint.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;

use super::bert::{Encoder, ModelError, WEIGHTS_FILE};
use super::endpoint::{Endpoint, EndpointClient};
use super::error::EmbeddingError;
use super::priority::Priority;
use crate::base::files::AtPath;
use crate::base::net::Network;
use crate::base::{blocking, digest};
use crate::search::Entry;
use crate::search::vectors::{Embedding, ToolEmbedding};

/// Part of every model's id. Raise it whenever the same model would give other vectors, or they
/// are stored in another form, so that cached ones are not used.
const VECTOR_VERSION: u32 = 2;

/// A model that is ready to embed.
pub struct Model {
    /// Equal for two models only if their vectors can be compared.
    pub id: Arc<str>,
    backend: Backend,
}

enum Backend {
    Local(Arc<Encoder>),
    Remote(EndpointClient),
}

impl Model {
    /// Loads the encoder in `folder`, on the indexing threads.
    pub async fn load(folder: PathBuf) -> Result<Self, EmbeddingError> {
        let load = move || Self::load_blocking(&folder);
        Priority::Indexing.run(load).await?
    }

    fn load_blocking(folder: &Path) -> Result<Self, EmbeddingError> {
        let weights = folder.join(WEIGHTS_FILE);
        let metadata = weights.metadata().at(&weights)?;
        let size = metadata.len();
        let modified = metadata.modified().ok();
        let folder_name = folder.display();
        let id = digest(format!(
            "{VECTOR_VERSION} {folder_name} {size} {modified:?}"
        ));
        Ok(Self {
            id: id.into(),
            backend: Backend::Local(Arc::new(Encoder::load(folder)?)),
        })
    }

    /// Makes a model of an endpoint, and tries it with one word.
    pub async fn connect(endpoint: Endpoint, network: Network) -> Result<Self, EmbeddingError> {
        let client = blocking(move || EndpointClient::new(endpoint, &network)).await?;
        let probe = client.embed(&["tool".into()], Priority::Indexing).await?;
        // The id has the width too, since a server may be restarted with another model under the
        // same name.
        let width = probe.first().map_or(0, |embedding| embedding.pooled.len());
        let id = digest(format!("{VECTOR_VERSION} {} {width}", client.identity()));
        Ok(Self {
            id: id.into(),
            backend: Backend::Remote(client),
        })
    }

    /// Whether the model's vocabulary has `word` whole. An endpoint's vocabulary is unknown.
    pub fn knows_word(&self, word: &str) -> bool {
        match &self.backend {
            Backend::Local(encoder) => encoder.knows_word(word),
            Backend::Remote(_) => false,
        }
    }

    /// Gives one embedding for each text.
    pub async fn embed(
        &self,
        texts: Vec<String>,
        priority: Priority,
    ) -> Result<Vec<Embedding>, EmbeddingError> {
        match &self.backend {
            Backend::Remote(client) => client.embed(&texts, priority).await,
            Backend::Local(encoder) => {
                let encoder = Arc::clone(encoder);
                let encode_all = move || -> Result<Vec<Embedding>, ModelError> {
                    texts.par_iter().map(|text| encoder.encode(text)).collect()
                };
                let embeddings = priority.run(encode_all).await??;
                Ok(embeddings)
            }
        }
    }

    /// Gives one embedding for each tool, made from its whole text and from its title.
    pub async fn embed_tools(
        &self,
        tools: &[&Entry],
    ) -> Result<Vec<ToolEmbedding>, EmbeddingError> {
        let mut texts = Vec::new();
        for tool in tools {
            texts.push(tool.text.to_string());
            texts.push(tool.title().to_owned());
        }
        let mut embeddings = self.embed(texts, Priority::Indexing).await?.into_iter();

        let mut tool_embeddings = Vec::new();
        for _ in tools {
            let text = embeddings.next().ok_or(EmbeddingError::BadReply)?;
            let title = embeddings.next().ok_or(EmbeddingError::BadReply)?;
            tool_embeddings.push(ToolEmbedding::new(text, &title));
        }
        Ok(tool_embeddings)
    }
}
