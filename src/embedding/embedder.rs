//! Sends each query to the model for its language, and reports whether the models are ready.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use parking_lot::{Mutex, RwLock};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::cache::VectorCache;
use super::model::Model;
use super::source::{Source, VariableSources};
use super::worker::{Shared, State, Worker, WorkerHandle};
use crate::base::home::Home;
use crate::base::net::Network;
use crate::base::{Cause, cause};
use crate::base::{HitRate, text};
use crate::config::{Multilingual, SearchSettings};
use crate::search::analysis::is_in_other_script;
use crate::search::vectors::{Language, QueryEmbedding};
use crate::search::{Index, Learning, Query, Synonyms};

/// How long a query waits for the multilingual model to load from disk. Keywords do little for a
/// query in another script, so the wait is worth it.
const RELOAD_WAIT: Duration = Duration::from_secs(3);

// How far search is from using its models. Doc comments here go into the OpenAPI document.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Readiness {
    /// `keyword`, `indexing` or `hybrid`.
    pub state: String,
    /// What is under way, or what went wrong.
    pub detail: Option<String>,
    /// `detail` as data, for a page in another language.
    #[serde(default)]
    pub causes: Vec<Cause>,
}

/// A query that is ready to be ranked.
pub struct PreparedQuery {
    pub query: Query,
    /// The query's embedding, if a model for it is ready.
    pub embedding: Option<Arc<QueryEmbedding>>,
    pub basis: Basis,
    /// The query is in another script, and no model for that is ready.
    pub needs_english: bool,
}

/// What a query can be compared with the tools by.
#[derive(Clone, Copy, PartialEq)]
pub enum Basis {
    Meaning,
    /// Its model is on its way, or has not embedded every tool yet.
    Indexing,
    /// It has no model, or that has failed.
    Keywords,
}

/// Asks a worker for its model, and returns that if it is ready or, if multilingual, soon is.
async fn model_of(worker: &Worker, index: &Index) -> Option<Arc<Model>> {
    worker.request_model();
    if worker.language == Language::Other {
        worker.wait_while_loading(index, RELOAD_WAIT).await;
    }
    worker.model()
}

/// Owns the models' workers, and what search has learned.
pub struct Embedder {
    /// Where built-in models are downloaded to.
    models_folder: PathBuf,
    shared: Arc<Shared>,
    synonyms: ArcSwap<Synonyms>,
    /// By [`Language`]. `None` where a model is turned off.
    workers: Mutex<[Option<WorkerHandle>; 2]>,
}

impl Embedder {
    /// Makes an embedder that has no models until it is configured.
    pub fn new(home: &Home) -> Self {
        let shared = Shared {
            index: watch::Sender::default(),
            learning: RwLock::default(),
            network: Mutex::new(Network::of_this_process()),
            vector_cache: VectorCache::new(home.vectors()),
            query_hit_rate: HitRate::default(),
            vector_hit_rate: HitRate::default(),
        };
        Self {
            models_folder: home.models(),
            shared: Arc::new(shared),
            synonyms: ArcSwap::default(),
            workers: Mutex::default(),
        }
    }

    /// Starts, replaces or stops workers to match `settings`.
    ///
    /// `settings` must have its variables expanded, and its paths start at `config_folder`. With no
    /// servers, nothing is downloaded or loaded.
    pub fn configure(&self, settings: &SearchSettings, config_folder: &Path, has_servers: bool) {
        let sources = VariableSources::new(settings, config_folder, &self.models_folder);
        self.synonyms
            .store(Arc::new(Synonyms::new(&settings.synonyms)));
        let preload_multilingual =
            has_servers && settings.multilingual == Multilingual::Always(true);
        self.set_source(Language::English, sources.english, has_servers);
        self.set_source(Language::Other, sources.multilingual, preload_multilingual);
    }

    /// Gives `language` a worker for `source`, keeping the current one if its source is the same.
    fn set_source(&self, language: Language, source: Option<Source>, preload: bool) {
        let mut workers = self.workers.lock();
        let slot = &mut workers[language as usize];
        let current_source = slot.as_ref().map(|handle| &handle.worker.source);
        if current_source != source.as_ref() {
            *slot = source.map(|source| Worker::start(language, source, Arc::clone(&self.shared)));
        }
        if preload && let Some(handle) = slot {
            handle.worker.request_model();
        }
    }

    /// Has models that are still missing fetched through a window's proxies and certificates.
    pub fn reach_models_through(&self, network: impl FnOnce() -> Network) {
        let workers = [Language::English, Language::Other].map(|it| self.worker(it));
        let is_missing = |it: &&Arc<Worker>| it.model().is_none();
        let missing = Vec::from_iter(workers.iter().flatten().filter(is_missing));
        if missing.is_empty() {
            return;
        }
        let network = network();
        if std::mem::replace(&mut *self.shared.network.lock(), network.clone()) != network {
            missing.into_iter().for_each(|it| it.forget_failure());
        }
    }

    /// Sets the index whose tools are embedded in the background.
    pub fn set_index(&self, index: Arc<Index>) {
        self.shared.index.send_replace(index);
    }

    /// Gives what search has learned. It is kept here since the workers embed its queries.
    pub fn learning(&self) -> &RwLock<Learning> {
        &self.shared.learning
    }

    /// Gives the hit rates of the cache of queries, and of the cache of tools' vectors.
    pub fn hit_rates(&self) -> [&HitRate; 2] {
        [&self.shared.query_hit_rate, &self.shared.vector_hit_rate]
    }

    fn worker(&self, language: Language) -> Option<Arc<Worker>> {
        let workers = self.workers.lock();
        let handle = workers[language as usize].as_ref()?;
        Some(Arc::clone(&handle.worker))
    }

    /// Chooses the worker for a query, by its script.
    fn worker_for_query(&self, is_other_script: bool) -> Option<Arc<Worker>> {
        match self.worker(Language::English) {
            Some(worker) if !is_other_script || worker.source.is_endpoint() => Some(worker),
            _ if is_other_script => self.worker(Language::Other),
            _ => None,
        }
    }

    /// Parses a query, and embeds it if its model is ready. If not, starts loading the model.
    ///
    /// A query in another language may wait for its model, up to [`RELOAD_WAIT`].
    pub async fn prepare_query(&self, text: &str, index: &Index) -> PreparedQuery {
        let is_other_script = is_in_other_script(text);
        let is_worth_embedding = index.document_count > 0 && !text.trim().is_empty();
        let mut worker = self
            .worker_for_query(is_other_script)
            .filter(|_| is_worth_embedding);
        let mut model = match &worker {
            Some(worker) => model_of(worker, index).await,
            None => None,
        };
        let parse = |model: &Option<Arc<Model>>| {
            let is_real_word = |word: &str| model.as_ref().is_some_and(|it| it.knows_word(word));
            Query::parse(text, index, &self.synonyms.load(), is_real_word)
        };
        let mut query = parse(&model);

        // Only the English model's vocabulary can tell that a query in Latin script is foreign.
        // The detector alone takes a few technical words for any language.
        if model.is_some()
            && !is_other_script
            && query.is_mostly_unknown
            && let Some(other) = self.worker(Language::Other)
            && whichlang::detect_language(text) != whichlang::Lang::Eng
            && let Some(ready) = model_of(&other, index).await
            && other.backlog(index, &ready).is_none()
        {
            model = Some(ready);
            worker = Some(other);
            query = parse(&model);
        }

        let mut embedding = None;
        let mut basis = Basis::Keywords;
        if let Some(worker) = worker {
            if let Some(model) = &model {
                embedding = worker.embed_query(model, &query.corrected).await;
            }
            basis = match (worker.state(), &model) {
                (State::Failed { .. }, _) => Basis::Keywords,
                (_, Some(model)) if worker.backlog(index, model).is_none() => Basis::Meaning,
                _ => Basis::Indexing,
            };
        }
        PreparedQuery {
            query,
            embedding,
            basis,
            needs_english: is_other_script && basis != Basis::Meaning,
        }
    }

    /// Reports what the models are doing, and how much of `index` is left to embed.
    pub fn readiness(&self, index: &Index) -> Readiness {
        let mut is_busy = false;
        let mut is_hybrid = false;
        let mut details = Vec::new();
        for language in [Language::English, Language::Other] {
            let Some(worker) = self.worker(language) else {
                continue;
            };
            let name = worker.source.name();
            match worker.state() {
                State::Unloaded => {}
                State::Downloading { percent } => {
                    is_busy = true;
                    details.push(cause!("downloading {name}: {percent}%", name, percent));
                }
                State::Loading => {
                    is_busy = true;
                    details.push(cause!("loading {name}", name));
                }
                State::Ready(model) => {
                    if language == Language::English {
                        is_hybrid = true;
                    }
                    if let Some(tools) = worker.backlog(index, &model) {
                        is_busy = true;
                        details.push(cause!(
                            "{tools} left to embed",
                            n = tools,
                            tools = text::count(tools, "tool")
                        ));
                    }
                }
                State::Failed { reason, .. } => {
                    details.push(cause!("{name} is unavailable", name).because(reason));
                }
            }
        }

        let state = if is_busy {
            "indexing"
        } else if is_hybrid {
            "hybrid"
        } else {
            "keyword"
        };
        let detail = Vec::from_iter(details.iter().map(Cause::to_string)).join("; ");
        Readiness {
            state: state.to_owned(),
            detail: Some(detail).filter(|it| !it.is_empty()),
            causes: details,
        }
    }
}
