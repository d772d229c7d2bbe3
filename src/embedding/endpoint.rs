//! A client for an OpenAI-compatible embeddings endpoint, as `search.endpoint` names it.

use std::time::Duration;

use serde::Deserialize;
use serde_json::json;
use url::Url;

use super::error::EmbeddingError;
use super::priority::Priority;
use crate::base::net::Network;
use crate::search::vectors::Embedding;
use crate::secrets::Secret;

const QUERY_TIMEOUT: Duration = Duration::from_secs(3);
const INDEXING_TIMEOUT: Duration = Duration::from_secs(60);
/// The most texts in one request. DashScope refuses more.
const MAX_INPUTS: usize = 10;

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
    /// Makes a client, without contacting the endpoint. Blocks.
    pub fn new(endpoint: Endpoint, network: &Network) -> Result<Self, EmbeddingError> {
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
            http: network.client_for(&url)?.build()?,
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
        let mut vectors = Vec::new();
        for batch in texts.chunks(MAX_INPUTS) {
            vectors.extend(self.request(batch, priority).await?);
        }
        let width = vectors.first().map_or(0, Vec::len);
        let is_well_formed = |vector: &Vec<f32>| width > 0 && vector.len() == width;
        if !vectors.iter().all(is_well_formed) {
            return Err(EmbeddingError::BadReply);
        }
        let embeddings = vectors
            .into_iter()
            .map(|vector| Embedding::new(vector, Vec::new()))
            .collect();
        Ok(embeddings)
    }

    /// Sends one request, and gives its vectors in the order of `texts`.
    async fn request(
        &self,
        texts: &[String],
        priority: Priority,
    ) -> Result<Vec<Vec<f32>>, EmbeddingError> {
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
        let status = response.status();
        if !status.is_success() {
            return Err(EmbeddingError::from_response(response).await);
        }
        let body = response.bytes().await?;
        // Some gateways report an error with the status 200.
        let Ok(reply) = serde_json::from_slice::<Reply>(&body) else {
            return Err(EmbeddingError::refused(&self.url, status, &body));
        };

        let mut items = reply.data;
        if items.len() != texts.len() {
            return Err(EmbeddingError::BadReply);
        }
        items.sort_by_key(|item| item.index);
        Ok(items.into_iter().map(|item| item.embedding).collect())
    }
}
