//! A client for an OpenAI-compatible embeddings endpoint, as `search.endpoint` names it.

use std::time::Duration;

use serde::Deserialize;
use serde_json::json;
use url::Url;

use super::error::EmbeddingError;
use super::priority::Priority;
use crate::base::net;
use crate::search::vectors::Embedding;
use crate::secrets::Secret;

const QUERY_TIMEOUT: Duration = Duration::from_secs(3);
const INDEXING_TIMEOUT: Duration = Duration::from_secs(60);

/// An endpoint, as the settings give it.
#[derive(Debug, Clone, PartialEq)]
pub struct Endpoint {
    pub url: Secret,
    pub model: Option<String>,
    pub key: Option<Secret>,
}

#[derive(Deserialize)]
struct Reply {
    data: Vec<ReplyItem>,
}

#[derive(Deserialize)]
struct ReplyItem {
    embedding: Vec<f32>,
    /// The position of its text in the request.
    #[serde(default)]
    index: usize,
}

/// Asks one endpoint for embeddings.
pub struct EndpointClient {
    http: reqwest::Client,
    url: Url,
    endpoint: Endpoint,
}

impl EndpointClient {
    /// Makes a client, without contacting the endpoint.
    pub fn new(endpoint: Endpoint) -> Result<Self, EmbeddingError> {
        let mut url = Url::parse(endpoint.url.expose())
            .map_err(|_| EmbeddingError::BadUrl("search.endpoint"))?;
        // It may be a base URL, as OpenAI's clients take it.
        let path = url.path().trim_end_matches('/');
        if path.is_empty() {
            url.set_path("/v1/embeddings");
        } else if path.ends_with("/v1") {
            url.set_path(&format!("{path}/embeddings"));
        }
        Ok(Self {
            http: net::client_for(&url).build()?,
            url,
            endpoint,
        })
    }

    /// Gives the URL and the model's name. It may hold a secret, so it is only for hashing.
    pub fn identity(&self) -> String {
        format!("{} {:?}", self.url, self.endpoint.model)
    }

    /// Gives one embedding for each text, all of the same width.
    pub async fn embed(
        &self,
        texts: &[String],
        priority: Priority,
    ) -> Result<Vec<Embedding>, EmbeddingError> {
        let timeout = match priority {
            Priority::Query => QUERY_TIMEOUT,
            Priority::Indexing => INDEXING_TIMEOUT,
        };
        let model = self.endpoint.model.as_deref().unwrap_or("default");
        let body = json!({ "model": model, "input": texts });
        let mut request = self.http.post(self.url.clone());
        if let Some(key) = &self.endpoint.key {
            request = request.bearer_auth(key.expose());
        }
        let response = request.timeout(timeout).json(&body).send().await?;
        let reply: Reply = response.error_for_status()?.json().await?;

        let mut items = reply.data;
        let width = items.first().map_or(0, |item| item.embedding.len());
        let is_well_formed = |item: &ReplyItem| width > 0 && item.embedding.len() == width;
        if items.len() != texts.len() || !items.iter().all(is_well_formed) {
            return Err(EmbeddingError::BadReply);
        }
        items.sort_by_key(|item| item.index);
        let embeddings = items
            .into_iter()
            .map(|item| Embedding::new(item.embedding, Vec::new()))
            .collect();
        Ok(embeddings)
    }
}
