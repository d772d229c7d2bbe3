//! Runs one model: loads it on request, embeds the index's tools with it, and embeds queries.
//!
//! ```text
//! Unloaded ──request──> Downloading ──> Loading ──> Ready ──long unused──> Unloaded
//!                            └─────────────┴──────────┴──> Failed ──later request──> …
//! ```
//!
//! A model that is on disk skips `Downloading`, unless a file proves to be damaged. Only the
//! multilingual model is ever unloaded.

use std::convert::Infallible;
use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use lru::LruCache;
use parking_lot::{Mutex, RwLock};
use tokio::sync::watch;
use tokio::time::Instant;

use super::cache::VectorCache;
use super::download::{BuiltInModel, Hub};
use super::error::EmbeddingError;
use super::model::Model;
use super::priority::Priority;
use super::source::Source;
use crate::base::Cause;
use crate::base::net::Network;
use crate::base::tasks::{self, OwnedTask};
use crate::base::{HitRate, digest};
use crate::platform;
use crate::search::analysis::is_in_other_script;
use crate::search::vectors::{Language, QuantizedVector, QueryEmbedding, SegmentVectors};
use crate::search::{Index, Learning, Segment};
use crate::secrets::scrub_cause;

const TASK_NAME: &str = "embedding";
/// How many tools, or remembered queries, are embedded at a time.
const BATCH_SIZE: usize = 32;
const RETRY_AFTER: Duration = Duration::from_secs(30);
const UNLOAD_AFTER: Duration = Duration::from_secs(15 * 60);
const CACHED_QUERIES: NonZeroUsize = NonZeroUsize::new(512).expect("not zero");

/// What all workers share. It outlives a change of model.
pub struct Shared {
    /// The newest index.
    pub index: watch::Sender<Arc<Index>>,
    pub learning: RwLock<Learning>,
    /// That of the window that last searched while a model was missing.
    pub network: Mutex<Network>,
    pub vector_cache: VectorCache,
    pub query_hit_rate: HitRate,
    pub vector_hit_rate: HitRate,
}

/// The state of a worker's model.
#[derive(Clone, Default)]
pub enum State {
    #[default]
    Unloaded,
    Downloading {
        percent: u8,
    },
    Loading,
    /// The model can embed queries. Tools may still be waiting for their vectors.
    Ready(Arc<Model>),
    Failed {
        reason: Cause,
        at: Instant,
    },
}

/// One model, shared by the task that runs it and by the queries that use it.
pub struct Worker {
    pub language: Language,
    pub source: Source,
    state: watch::Sender<State>,
    /// How many tools of the segment in progress have been embedded.
    segment_progress: AtomicUsize,
    last_used: Mutex<Instant>,
    query_cache: Mutex<LruCache<String, Arc<QueryEmbedding>>>,
    shared: Arc<Shared>,
}

/// A worker, and its task, which runs until this is dropped.
pub struct WorkerHandle {
    pub worker: Arc<Worker>,
    _task: OwnedTask,
}

// What queries and reports call.
impl Worker {
    /// Starts a worker. It does nothing until [`Self::request_model`] is called.
    pub fn start(language: Language, source: Source, shared: Arc<Shared>) -> WorkerHandle {
        let worker = Arc::new(Self {
            language,
            source,
            state: watch::Sender::default(),
            segment_progress: AtomicUsize::new(0),
            last_used: Mutex::new(Instant::now()),
            query_cache: Mutex::new(LruCache::new(CACHED_QUERIES)),
            shared,
        });
        let task = tasks::spawn_owned(TASK_NAME, Arc::clone(&worker).run());
        WorkerHandle {
            worker,
            _task: task,
        }
    }

    /// Marks the model as used, and has it loaded if it is not, unless it has just failed.
    pub fn request_model(&self) {
        *self.last_used.lock() = Instant::now();
        self.state.send_if_modified(|state| {
            let should_start = match state {
                State::Unloaded => true,
                State::Failed { at, .. } => at.elapsed() >= RETRY_AFTER,
                State::Downloading { .. } | State::Loading | State::Ready(_) => false,
            };
            if should_start {
                *state = match self.source.pending_download() {
                    Some(_) => State::Downloading { percent: 0 },
                    None => State::Loading,
                };
            }
            should_start
        });
    }

    pub fn state(&self) -> State {
        self.state.borrow().clone()
    }

    /// Gives the model, if it is ready.
    pub fn model(&self) -> Option<Arc<Model>> {
        match self.state() {
            State::Ready(model) => Some(model),
            _ => None,
        }
    }

    /// Counts the tools that are left to embed. Gives `None` once every segment has its vectors.
    pub fn backlog(&self, index: &Index, model: &Model) -> Option<usize> {
        let mut segments = self.segments_to_embed(index, model).peekable();
        segments.peek()?;
        let tools: usize = segments.map(|segment| segment.entries.len()).sum();
        Some(tools.saturating_sub(self.segment_progress.load(Ordering::Relaxed)))
    }

    /// If the model is loading, waits up to `limit` for it and for the vectors of `index`.
    ///
    /// It does not wait for a download, nor for a model that had loaded already.
    pub async fn wait_while_loading(&self, index: &Index, limit: Duration) {
        if !matches!(self.state(), State::Loading) {
            return;
        }
        let settled = self.wait_for_state(|state| match state {
            State::Loading => false,
            State::Ready(model) => self.backlog(index, model).is_none(),
            State::Unloaded | State::Downloading { .. } | State::Failed { .. } => true,
        });
        let _ = tokio::time::timeout(limit, settled).await;
    }

    /// Embeds a query, or finds it in the cache. A fault of the model puts the worker in the failed state.
    pub async fn embed_query(&self, model: &Model, text: &str) -> Option<Arc<QueryEmbedding>> {
        let cached = self.query_cache.lock().get(text).cloned();
        if let Some(embedding) = cached
            && embedding.model_id == model.id
        {
            self.shared.query_hit_rate.note(true, 1);
            return Some(embedding);
        }
        self.shared.query_hit_rate.note(false, 1);

        let embedding = match model.embed(vec![text.to_owned()], Priority::Query).await {
            Ok(mut embeddings) => embeddings.pop()?,
            Err(error) if error.is_about_the_input() => return None,
            Err(error) => {
                self.fail(&error);
                return None;
            }
        };
        let model_id = Arc::clone(&model.id);
        let embedding = Arc::new(QueryEmbedding::new(self.language, model_id, embedding));
        let mut cache = self.query_cache.lock();
        cache.put(text.to_owned(), Arc::clone(&embedding));
        Some(embedding)
    }

    fn network(&self) -> Network {
        self.shared.network.lock().clone()
    }

    /// Has a model that has failed tried again with the next query, however soon that comes.
    pub fn forget_failure(&self) {
        self.state.send_if_modified(|state| {
            let has_failed = matches!(state, State::Failed { .. });
            if has_failed {
                *state = State::Unloaded;
            }
            has_failed
        });
    }

    fn fail(&self, error: &EmbeddingError) {
        tracing::warn!(%error, "no semantic search; keywords answer");
        self.state.send_replace(State::Failed {
            reason: scrub_cause(error.cause()),
            at: Instant::now(),
        });
    }

    async fn wait_for_state(&self, is_wanted: impl FnMut(&State) -> bool) {
        // This fails only without a sender, and `self` holds it.
        let _ = self.state.subscribe().wait_for(is_wanted).await;
    }

    /// Gives the segments that have no vectors from `model`.
    fn segments_to_embed<'a>(
        &self,
        index: &'a Index,
        model: &Model,
    ) -> impl Iterator<Item = &'a Arc<Segment>> {
        index
            .segments
            .iter()
            .filter(|segment| match &*segment.vectors(self.language).load() {
                Some(vectors) => vectors.model_id != model.id,
                None => true,
            })
    }
}

// What the worker's task does.
impl Worker {
    /// Serves one request for the model after another, for as long as the worker lives.
    async fn run(self: Arc<Self>) {
        let is_requested =
            |state: &State| matches!(state, State::Downloading { .. } | State::Loading);
        loop {
            self.wait_for_state(is_requested).await;
            self.supervise(self.load_and_serve()).await;
            platform::release_free_memory();
        }
    }

    /// Runs `work`, and puts the worker in the failed state if it gives an error or panics.
    async fn supervise(&self, work: impl Future<Output = Result<(), EmbeddingError>>) {
        match tasks::watch(TASK_NAME, work).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => self.fail(&error),
            Err(panicked) => self.fail(&panicked.into()),
        }
    }

    /// Loads the model, and keeps the index embedded until the model fails or is unloaded.
    async fn load_and_serve(&self) -> Result<(), EmbeddingError> {
        let model = Arc::new(self.load().await?);
        self.state.send_replace(State::Ready(Arc::clone(&model)));
        let failed_in_a_query = self.wait_for_state(|state| !matches!(state, State::Ready(_)));
        tokio::select! {
            Err(error) = self.follow_index(&model) => Err(error),
            () = failed_in_a_query => Ok(()),
            () = self.wait_until_long_unused(), if self.language == Language::Other => {
                self.state.send_replace(State::Unloaded);
                Ok(())
            }
        }
    }

    async fn wait_until_long_unused(&self) {
        loop {
            let unused_for = self.last_used.lock().elapsed();
            let Some(time_left) = UNLOAD_AFTER.checked_sub(unused_for) else {
                return;
            };
            tokio::time::sleep(time_left + Duration::from_secs(1)).await;
        }
    }

    /// Loads the model from its source, downloading it first if need be.
    async fn load(&self) -> Result<Model, EmbeddingError> {
        match &self.source {
            Source::Endpoint(endpoint) => Model::connect(endpoint.clone(), self.network()).await,
            Source::Folder(folder) => Model::load(folder.clone()).await,
            Source::BuiltIn { model, folder, hub } => {
                self.download(model, folder, hub).await?;
                if let Ok(loaded) = Model::load(folder.clone()).await {
                    return Ok(loaded);
                }
                // A file can be damaged and keep its size and its time of change.
                model.distrust(folder);
                self.download(model, folder, hub).await?;
                Model::load(folder.clone()).await
            }
        }
    }

    /// Downloads what is missing or damaged of a built-in model, and shows that in the state.
    async fn download(
        &self,
        model: &BuiltInModel,
        folder: &Path,
        hub: &Hub,
    ) -> Result<(), EmbeddingError> {
        let on_progress = |percent| {
            self.state.send_replace(State::Downloading { percent });
        };
        model
            .download(folder, hub, &self.network(), on_progress)
            .await?;
        self.state.send_replace(State::Loading);
        Ok(())
    }

    /// Embeds whatever lacks vectors, and does so again each time the index changes.
    async fn follow_index(&self, model: &Model) -> Result<Infallible, EmbeddingError> {
        let mut indexes = self.shared.index.subscribe();
        loop {
            let index = Arc::clone(&indexes.borrow_and_update());
            // The smallest first, so that one huge server does not hold up the rest.
            let smallest = self
                .segments_to_embed(&index, model)
                .min_by_key(|segment| segment.entries.len());
            if let Some(segment) = smallest {
                let outcome = self.embed_segment(model, segment).await;
                self.segment_progress.store(0, Ordering::Relaxed);
                let vectors = Arc::new(outcome?);
                segment.vectors(self.language).store(Some(vectors));
                // Wakes `wait_while_loading`, to look at the backlog again.
                self.state.send_modify(|_| {});
                continue;
            }
            self.embed_remembered_queries(model).await?;
            // An index that is replaced during the wait must be free to go.
            drop(index);
            platform::release_free_memory();
            let _ = indexes.changed().await;
        }
    }

    /// Gives vectors to those of [`Learning`]'s queries that are for this model and lack one.
    async fn embed_remembered_queries(&self, model: &Model) -> Result<(), EmbeddingError> {
        let mut texts = self.shared.learning.read().queries_to_embed(&model.id);
        if !self.source.is_endpoint() {
            let serves_other_scripts = self.language == Language::Other;
            texts.retain(|text| is_in_other_script(text) == serves_other_scripts);
        }
        // By length, so that one that an endpoint finds too long holds up few others.
        texts.sort_by_key(|text| text.len());
        for batch in texts.chunks(BATCH_SIZE) {
            let inputs = batch.iter().map(ToString::to_string).collect();
            let embeddings = match model.embed(inputs, Priority::Indexing).await {
                Err(error) if error.is_about_the_input() => break,
                outcome => outcome?,
            };
            let mut learning = self.shared.learning.write();
            for (text, embedding) in batch.iter().zip(embeddings) {
                let vector = QuantizedVector::new(&embedding.pooled);
                learning.set_query_vector(text, &model.id, &vector);
            }
        }
        Ok(())
    }

    /// Reads a segment's vectors from the cache, and embeds and caches those that it lacks.
    async fn embed_segment(
        &self,
        model: &Model,
        segment: &Segment,
    ) -> Result<SegmentVectors, EmbeddingError> {
        let entries = &segment.entries;
        let key_of = |position: usize| digest(format!("{} {}", model.id, entries[position].text));
        let keys = (0..entries.len()).map(key_of).collect();
        let mut embeddings = self.shared.vector_cache.get(keys).await;
        let missing: Vec<usize> = (0..entries.len())
            .filter(|&position| embeddings[position].is_none())
            .collect();
        let hit_rate = &self.shared.vector_hit_rate;
        hit_rate.note(true, entries.len() - missing.len());
        hit_rate.note(false, missing.len());

        for batch in missing.chunks(BATCH_SIZE) {
            let tools: Vec<_> = batch.iter().map(|&position| &entries[position]).collect();
            let new_embeddings = model.embed_tools(&tools).await?;
            let mut rows = Vec::new();
            for (&position, embedding) in batch.iter().zip(new_embeddings) {
                rows.push((key_of(position), embedding.to_bytes()));
                embeddings[position] = Some(embedding);
            }
            self.shared.vector_cache.put(rows).await;
            self.segment_progress
                .fetch_add(batch.len(), Ordering::Relaxed);
        }
        let embeddings = embeddings.into_iter().flatten().collect();
        Ok(SegmentVectors::new(Arc::clone(&model.id), embeddings))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Starts a worker for a model that `folder` does not have.
    fn start_worker(folder: &Path) -> WorkerHandle {
        let shared = Shared {
            index: watch::Sender::default(),
            learning: RwLock::default(),
            network: Mutex::default(),
            vector_cache: VectorCache::new(folder.join("vectors.db")),
            query_hit_rate: HitRate::default(),
            vector_hit_rate: HitRate::default(),
        };
        let source = Source::Folder(folder.to_owned());
        Worker::start(Language::English, source, Arc::new(shared))
    }

    /// Waits for the worker to fail, and gives the reason.
    async fn failure(worker: &Worker) -> String {
        let is_failed = |state: &State| matches!(state, State::Failed { .. });
        worker.wait_for_state(is_failed).await;
        match worker.state() {
            State::Failed { reason, .. } => reason.to_string(),
            _ => panic!("the worker did not stay failed"),
        }
    }

    #[tokio::test]
    async fn a_panic_ends_in_the_failed_state() {
        let folder = tempfile::tempdir().unwrap();
        let handle = start_worker(folder.path());
        handle
            .worker
            .supervise(async { panic!("on purpose") })
            .await;
        assert!(failure(&handle.worker).await.contains("internal error"));
    }

    #[tokio::test(start_paused = true)]
    async fn a_failed_model_is_tried_again_only_after_a_while() {
        let folder = tempfile::tempdir().unwrap();
        let handle = start_worker(folder.path());
        let worker = &handle.worker;
        worker.request_model();
        assert!(failure(worker).await.contains("model.safetensors"));

        worker.request_model();
        assert!(matches!(worker.state(), State::Failed { .. }));

        tokio::time::advance(RETRY_AFTER).await;
        worker.request_model();
        assert!(matches!(worker.state(), State::Loading));
        assert!(failure(worker).await.contains("model.safetensors"));
    }
}
