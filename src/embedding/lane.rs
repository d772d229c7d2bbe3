//! One model's life: fetched and loaded when wanted, kept up with the index, and let go when long unused.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use lru::LruCache;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::download::{self, Published};
use super::model::{Endpoint, Model, Urgency};
use super::{SemanticError, Shared};
use crate::base::digest;
use crate::platform;
use crate::search::analysis::is_in_other_script;
use crate::search::vectors::{Direction, Language, Meaning, ToolVector, Vectors};
use crate::search::{Index, Segment};
use crate::secrets::scrub;

const BATCH: usize = 32;
const RETRY_AFTER: Duration = Duration::from_secs(30);
const UNLOAD_AFTER: Duration = Duration::from_secs(15 * 60);
const CACHED_QUERIES: NonZeroUsize = NonZeroUsize::new(512).expect("not zero");

#[derive(Debug, Clone, PartialEq)]
pub enum Source {
    Published {
        model: &'static Published,
        folder: PathBuf,
        mirror: Option<String>,
    },
    Folder(PathBuf),
    Endpoint(Endpoint),
}

#[derive(Clone, Default)]
pub enum Phase {
    #[default]
    Dormant,
    Downloading(u8),
    Loading,
    Ready(Arc<Model>),
    Failed(Arc<str>, Instant),
}

pub struct Lane {
    pub language: Language,
    pub source: Source,
    pub phase: watch::Sender<Phase>,
    /// Tools embedded since the last segment was finished.
    embedded: std::sync::atomic::AtomicUsize,
    last_used: Mutex<Instant>,
    queries: Mutex<LruCache<String, Arc<Meaning>>>,
    shared: Arc<Shared>,
}

/// A lane, and the task that works for it until this is dropped.
pub struct Running {
    pub lane: Arc<Lane>,
    _task: AbortOnDropHandle<()>,
}

impl Lane {
    pub(super) fn start(language: Language, source: Source, shared: Arc<Shared>) -> Running {
        let (last_used, queries) = (
            Mutex::new(Instant::now()),
            Mutex::new(LruCache::new(CACHED_QUERIES)),
        );
        let lane = Arc::new(Self {
            language,
            source,
            phase: watch::Sender::default(),
            embedded: 0.into(),
            last_used,
            queries,
            shared,
        });
        Running {
            _task: AbortOnDropHandle::new(tokio::spawn(Arc::clone(&lane).work())),
            lane,
        }
    }

    /// Gets the model going, unless it is or has just failed.
    pub fn want(&self) {
        *self.last_used.lock() = Instant::now();
        self.phase.send_if_modified(|phase| {
            match (&*phase, &self.source) {
                (Phase::Failed(_, at), _) if at.elapsed() < RETRY_AFTER => return false,
                (Phase::Downloading(_) | Phase::Loading | Phase::Ready(_), _) => return false,
                (_, Source::Published { folder, .. }) if !download::is_complete(folder) => {
                    *phase = Phase::Downloading(0)
                }
                _ => *phase = Phase::Loading,
            }
            true
        });
    }

    pub fn model(&self) -> Option<Arc<Model>> {
        if let Phase::Ready(model) = &*self.phase.borrow() {
            Some(Arc::clone(model))
        } else {
            None
        }
    }

    fn lacking<'a>(
        &self,
        index: &'a Index,
        model: &Model,
    ) -> impl Iterator<Item = &'a Arc<Segment>> {
        index.segments.iter().filter(|segment| {
            segment
                .vectors(self.language)
                .load()
                .as_ref()
                .is_none_or(|it| it.model != model.id)
        })
    }

    fn unread_lessons(&self, model: &Model) -> Vec<Arc<str>> {
        let mut texts = self.shared.learning.read().unread_by(&model.id);
        texts.retain(|text| {
            matches!(self.source, Source::Endpoint(_))
                || is_in_other_script(text) == (self.language == Language::Other)
        });
        texts
    }

    /// How many tools are left to embed, unless all is done.
    pub fn backlog(&self, index: &Index, model: &Model) -> Option<usize> {
        let tools = self
            .lacking(index, model)
            .map(|segment| segment.entries.len())
            .reduce(|sum, more| sum + more);
        let embedded = self.embedded.load(std::sync::atomic::Ordering::Relaxed);
        tools.map(|tools| tools.saturating_sub(embedded))
    }

    /// Gives a model that is on disk a moment to load and read its cached vectors.
    pub async fn warmed_up(&self, index: &Index, patience: Duration) {
        let mut phase = self.phase.subscribe();
        let is_settled = |phase: &Phase| match phase {
            Phase::Loading => false,
            Phase::Ready(model) => self.backlog(index, model).is_none(),
            _ => true,
        };
        if matches!(*phase.borrow(), Phase::Loading) {
            let _ =
                tokio::time::timeout(patience, async { phase.wait_for(is_settled).await.is_ok() })
                    .await;
        }
    }

    pub async fn understand(&self, model: &Model, text: &str) -> Option<Arc<Meaning>> {
        let cached = self
            .queries
            .lock()
            .get(text)
            .filter(|meaning| meaning.model == model.id)
            .cloned();
        self.shared.query_cache.note(cached.is_some(), 1);
        if cached.is_some() {
            return cached;
        }
        let embedding = model
            .embed(vec![text.to_owned()], Urgency::Query)
            .await
            .map_err(|error| self.fail(&error))
            .ok()?
            .pop()?;
        let direction = Direction::of(&embedding.whole);
        let meaning = Arc::new(Meaning {
            language: self.language,
            model: Arc::clone(&model.id),
            direction,
            tokens: embedding.tokens,
        });
        self.queries
            .lock()
            .put(text.to_owned(), Arc::clone(&meaning));
        Some(meaning)
    }

    fn fail(&self, error: &SemanticError) {
        tracing::warn!(%error, "no semantic search; keywords answer");
        self.phase.send_replace(Phase::Failed(
            scrub(&error.to_string()).into(),
            Instant::now(),
        ));
    }

    async fn work(self: Arc<Self>) {
        let mut phase = self.phase.subscribe();
        loop {
            let _ = phase
                .wait_for(|phase| matches!(phase, Phase::Downloading(_) | Phase::Loading))
                .await;
            let model = match self.load().await {
                Ok(model) => Arc::new(model),
                Err(error) => {
                    self.fail(&error);
                    continue;
                }
            };
            self.phase.send_replace(Phase::Ready(Arc::clone(&model)));
            tokio::select! {
                Err(error) = self.keep_up(&model) => self.fail(&error),
                _ = async { phase.wait_for(|phase| !matches!(phase, Phase::Ready(_))).await.is_ok() } => {}
                () = self.long_unused(), if self.language == Language::Other => {
                    drop(self.phase.send_replace(Phase::Dormant))
                }
            }
            drop(model);
            platform::release_free_memory();
        }
    }

    async fn long_unused(&self) {
        while let Some(left) = { UNLOAD_AFTER.checked_sub(self.last_used.lock().elapsed()) } {
            tokio::time::sleep(left + Duration::from_secs(1)).await;
        }
    }

    async fn load(&self) -> Result<Model, SemanticError> {
        match &self.source {
            Source::Endpoint(endpoint) => Model::reach(endpoint.clone()).await,
            Source::Folder(folder) => Model::load(folder.clone()).await,
            Source::Published {
                model,
                folder,
                mirror,
            } => {
                if !download::is_complete(folder) {
                    model
                        .fetch(folder, mirror.as_deref(), |percent| {
                            drop(self.phase.send_replace(Phase::Downloading(percent)))
                        })
                        .await?;
                    self.phase.send_replace(Phase::Loading);
                }
                Model::load(folder.clone()).await
            }
        }
    }

    /// Returns only with an error.
    async fn keep_up(&self, model: &Model) -> Result<(), SemanticError> {
        let mut indexes = self.shared.index.subscribe();
        loop {
            let index = Arc::clone(&indexes.borrow_and_update());
            // The smallest first, so that one huge server does not hold up the rest.
            if let Some(segment) = self
                .lacking(&index, model)
                .min_by_key(|segment| segment.entries.len())
            {
                let vectors = self.embed_segment(model, segment).await;
                self.embedded.store(0, std::sync::atomic::Ordering::Relaxed);
                segment
                    .vectors(self.language)
                    .store(Some(Arc::new(vectors?)));
                self.phase.send_modify(|_| {});
                continue;
            }
            for texts in self.unread_lessons(model).chunks(BATCH) {
                let embeddings = model
                    .embed(
                        texts.iter().map(ToString::to_string).collect(),
                        Urgency::Indexing,
                    )
                    .await?;
                let mut learning = self.shared.learning.write();
                texts.iter().zip(embeddings).for_each(|(text, it)| {
                    learning.attach(text, &model.id, &Direction::of(&it.whole))
                });
            }
            drop(index);
            platform::release_free_memory();
            let _ = indexes.changed().await;
        }
    }

    async fn embed_segment(
        &self,
        model: &Model,
        segment: &Segment,
    ) -> Result<Vectors, SemanticError> {
        let key =
            |position: usize| digest(format!("{} {}", model.id, segment.entries[position].text));
        let mut vectors = self
            .shared
            .store
            .get((0..segment.entries.len()).map(key).collect())
            .await;
        let missing: Vec<_> = (0..vectors.len())
            .filter(|&position| vectors[position].is_none())
            .collect();
        self.shared
            .vector_cache
            .note(true, vectors.len() - missing.len());
        self.shared.vector_cache.note(false, missing.len());
        for batch in missing.chunks(BATCH) {
            let texts = batch
                .iter()
                .map(|&position| &segment.entries[position])
                .flat_map(|it| [it.text.to_string(), it.title().to_owned()]);
            let mut embeddings = model
                .embed(texts.collect(), Urgency::Indexing)
                .await?
                .into_iter();
            let mut fresh = Vec::new();
            for &position in batch {
                let (text, title) = embeddings
                    .next()
                    .zip(embeddings.next())
                    .ok_or(SemanticError::BadReply)?;
                fresh.push((
                    key(position),
                    vectors[position]
                        .insert(ToolVector::new(text, &title))
                        .to_bytes(),
                ));
            }
            self.shared.store.put(fresh).await;
            self.embedded
                .fetch_add(batch.len(), std::sync::atomic::Ordering::Relaxed);
        }
        Ok(Vectors::new(
            Arc::clone(&model.id),
            vectors.into_iter().flatten().collect(),
        ))
    }
}
