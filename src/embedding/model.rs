//! Something that turns texts into vectors: an encoder in this process, or an endpoint.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};
use serde::Deserialize;
use serde_json::json;
use url::Url;

use super::SemanticError;
use crate::base::files::AtPath;
use crate::base::{digest, net};
use crate::embedding::bert::{Encoder, FILES};
use crate::platform;
use crate::search::vectors::Embedding;
use crate::secrets::Secret;

/// Changes whenever the same model would give other vectors, or they are stored in another form.
const RECIPE: u32 = 1;
/// One for each half of a layer.
const THREADS: usize = 2;

/// Each has threads of its own, so that indexing never delays a query.
#[derive(Clone, Copy, PartialEq)]
pub enum Urgency {
    Query,
    Indexing,
}

impl Urgency {
    async fn run<T: Send + 'static>(
        self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, SemanticError> {
        type Pool = LazyLock<Result<ThreadPool, ThreadPoolBuildError>>;
        fn threads(name: &'static str) -> ThreadPoolBuilder {
            let count =
                std::thread::available_parallelism().map_or(1, |cores| cores.get().min(THREADS));
            ThreadPoolBuilder::new()
                .num_threads(count)
                .thread_name(|_| name.into())
                .panic_handler(drop)
        }
        static QUERIES: Pool = LazyLock::new(|| threads("queries").build());
        static INDEXING: Pool = LazyLock::new(|| {
            threads("indexing")
                .start_handler(|_| platform::lower_thread_priority())
                .build()
        });
        let (reply, outcome) = tokio::sync::oneshot::channel();
        let pool = if self == Self::Query {
            &QUERIES
        } else {
            &INDEXING
        };
        pool.as_ref()
            .map_err(|_| SemanticError::Crashed)?
            .spawn(move || drop(reply.send(work())));
        outcome.await.map_err(|_| SemanticError::Crashed)
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Endpoint {
    pub url: Secret,
    pub model: Option<String>,
    pub key: Option<Secret>,
}

pub struct Model {
    /// Equal only where vectors can be compared.
    pub id: Arc<str>,
    engine: Engine,
}

enum Engine {
    Local(Arc<Encoder>),
    Remote(reqwest::Client, Url, Endpoint),
}

impl Model {
    pub async fn load(folder: PathBuf) -> Result<Self, SemanticError> {
        let load = move || {
            let weights = folder.join(FILES[2]);
            let file = weights.metadata().at(&weights)?;
            let id = digest(format!(
                "{RECIPE} {} {} {:?}",
                folder.display(),
                file.len(),
                file.modified().ok()
            ));
            Ok(Self {
                id: id.into(),
                engine: Engine::Local(Arc::new(Encoder::load(&folder)?)),
            })
        };
        Urgency::Indexing.run(load).await?
    }

    pub async fn reach(endpoint: Endpoint) -> Result<Self, SemanticError> {
        let mut url = Url::parse(endpoint.url.expose())
            .map_err(|_| SemanticError::BadUrl("search.endpoint"))?;
        // A base URL, as OpenAI's clients take it.
        match url.path().trim_end_matches('/') {
            "" => url.set_path("/v1/embeddings"),
            path if path.ends_with("/v1") => url.set_path(&format!("{path}/embeddings")),
            _ => {}
        }
        let name = format!("{RECIPE} {url} {:?}", endpoint.model);
        let mut model = Self {
            id: "".into(),
            engine: Engine::Remote(net::client_for(&url).build()?, url, endpoint),
        };
        // The width too, since a server may be restarted with another model under the same name.
        let width = model
            .embed(vec!["tool".into()], Urgency::Indexing)
            .await?
            .first()
            .map_or(0, |it| it.whole.len());
        model.id = digest(format!("{name} {width}")).into();
        Ok(model)
    }

    pub fn knows_word(&self, word: &str) -> bool {
        matches!(&self.engine, Engine::Local(encoder) if encoder.knows_word(word))
    }

    /// One embedding for each text.
    pub async fn embed(
        &self,
        texts: Vec<String>,
        urgency: Urgency,
    ) -> Result<Vec<Embedding>, SemanticError> {
        #[derive(Deserialize)]
        struct Reply {
            data: Vec<Item>,
        }
        #[derive(Deserialize)]
        struct Item {
            embedding: Vec<f32>,
            #[serde(default)]
            index: usize,
        }
        let (client, url, endpoint) = match &self.engine {
            Engine::Remote(client, url, endpoint) => (client, url, endpoint),
            Engine::Local(encoder) => {
                let encoder = Arc::clone(encoder);
                return urgency
                    .run(move || {
                        texts
                            .par_iter()
                            .map(|text| Ok(encoder.encode(text)?))
                            .collect()
                    })
                    .await?;
            }
        };
        let patience = Duration::from_secs(if urgency == Urgency::Query { 3 } else { 60 });
        let body =
            json!({ "model": endpoint.model.as_deref().unwrap_or("default"), "input": texts });
        let request = endpoint
            .key
            .iter()
            .fold(client.post(url.clone()), |request, key| {
                request.bearer_auth(key.expose())
            });
        let Reply { mut data } = request
            .timeout(patience)
            .json(&body)
            .send()
            .await?
            .error_for_status()?
            .json()
            .await?;
        if data.len() != texts.len()
            || data.iter().any(|item| {
                item.embedding.is_empty() || item.embedding.len() != data[0].embedding.len()
            })
        {
            return Err(SemanticError::BadReply);
        }
        data.sort_by_key(|item| item.index);
        Ok(data
            .into_iter()
            .map(|item| Embedding::new(item.embedding, Vec::new()))
            .collect())
    }
}
