//! Which model reads a query, and whether it is ready. Until it is, keywords answer.

mod bert;
mod download;
mod lane;
mod model;
mod store;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use download::{ENGLISH, MULTILINGUAL};
use lane::{Lane, Phase, Running, Source};
use model::Endpoint;
use parking_lot::{Mutex, RwLock};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use store::Store;
use tokio::sync::watch;

use crate::base::files::FileError;
use crate::base::home::Home;
use crate::base::{HitRate, net, text};
use crate::config::{Multilingual, SearchMode, SearchSettings};
use crate::search::analysis::is_in_other_script;
use crate::search::vectors::{Language, Meaning};
use crate::search::{Index, Learning, Query};
use crate::secrets::Secret;
use bert::ModelError;

/// Keywords do little for a query in another script, so it is worth waiting for a model that is only unloaded.
const RELOAD_WAIT: Duration = Duration::from_secs(3);

#[derive(Debug, thiserror::Error)]
enum SemanticError {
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
    #[error("the encoder crashed")]
    Crashed,
}

impl From<reqwest::Error> for SemanticError {
    fn from(error: reqwest::Error) -> Self {
        let host = error
            .url()
            .and_then(url::Url::host_str)
            .unwrap_or("the request")
            .to_owned();
        Self::Http(format!("{host}: {}", net::cause(error)))
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Readiness {
    /// `keyword`, `indexing` or `hybrid`.
    pub state: String,
    /// What is under way, or what went wrong.
    pub detail: Option<String>,
}

struct Shared {
    index: watch::Sender<Arc<Index>>,
    learning: RwLock<Learning>,
    store: Store,
    query_cache: HitRate,
    vector_cache: HitRate,
}

pub struct Embedder {
    models: PathBuf,
    shared: Arc<Shared>,
    /// By [`Language`].
    lanes: Mutex<[Option<Running>; 2]>,
}

/// A query, as far as it could be read.
pub struct Reading {
    pub query: Query,
    pub meaning: Option<Arc<Meaning>>,
    /// It is in another script, and no model for that is ready.
    pub needs_english: bool,
}

fn sources(settings: &SearchSettings, folder: &Path, models: &Path) -> [Option<Source>; 2] {
    let source = |local: &Option<String>, model: &'static download::Published| match local
        .as_ref()
        .filter(|name| !name.ends_with(model.name) || folder.join(name).is_dir())
    {
        Some(local) => Source::Folder(folder.join(local)),
        None => Source::Published {
            model,
            folder: models.join(model.name),
            mirror: settings.mirror.clone(),
        },
    };
    match &settings.endpoint {
        _ if settings.mode == SearchMode::Keyword => [None, None],
        Some(url) => {
            let endpoint = Endpoint {
                url: Secret::new(url.clone()),
                model: settings.model.clone(),
                key: settings.api_key.clone().map(Secret::new),
            };
            [Some(Source::Endpoint(endpoint)), None]
        }
        None => {
            let other = (settings.multilingual != Multilingual::Always(false))
                .then(|| source(&settings.multilingual_model, &MULTILINGUAL));
            [Some(source(&settings.model, &ENGLISH)), other]
        }
    }
}

/// The folder that the English model should be in and is not, and whether the router will download it.
pub fn missing_model(
    settings: &SearchSettings,
    folder: &Path,
    home: &Home,
) -> Option<(PathBuf, bool)> {
    let [english, _] = sources(settings, folder, &home.models());
    let wanted = match english? {
        Source::Published { folder, .. } => (folder, true),
        Source::Folder(folder) => (folder, false),
        Source::Endpoint(_) => return None,
    };
    (!download::is_complete(&wanted.0)).then_some(wanted)
}

/// A sentence for each model that the router would fetch.
pub fn planned_downloads(settings: &SearchSettings, folder: &Path, home: &Home) -> Vec<String> {
    let other = if settings.multilingual == Multilingual::Always(true) {
        "for other languages"
    } else {
        "on the first query in Chinese or another script"
    };
    let sentence = |(source, when): (Option<Source>, &str)| match source? {
        Source::Published { model, folder, .. } if !download::is_complete(&folder) => {
            Some(format!(
                "Search will download {} ({} MB) {when}, to {}",
                model.name,
                model.weight_bytes.div_ceil(1_000_000),
                home.models().display()
            ))
        }
        _ => None,
    };
    sources(settings, folder, &home.models())
        .into_iter()
        .zip(["in the background", other])
        .filter_map(sentence)
        .collect()
}

impl Embedder {
    pub fn new(home: &Home) -> Self {
        let shared = Shared {
            index: watch::Sender::default(),
            learning: RwLock::default(),
            store: Store(home.cache().join("vectors.db")),
            query_cache: HitRate::default(),
            vector_cache: HitRate::default(),
        };
        Self {
            models: home.models(),
            shared: Arc::new(shared),
            lanes: Mutex::default(),
        }
    }

    /// `settings` has its variables expanded, and `folder` is where its paths start. With no servers, nothing is
    /// fetched.
    pub fn configure(&self, settings: &SearchSettings, folder: &Path, has_servers: bool) {
        let wanted = [
            has_servers,
            has_servers && settings.multilingual == Multilingual::Always(true),
        ];
        let plans = [Language::English, Language::Other]
            .into_iter()
            .zip(sources(settings, folder, &self.models))
            .zip(wanted);
        for (running, ((language, source), is_wanted)) in self.lanes.lock().iter_mut().zip(plans) {
            if running.as_ref().map(|it| &it.lane.source) != source.as_ref() {
                *running =
                    source.map(|source| Lane::start(language, source, Arc::clone(&self.shared)));
            }
            running
                .iter()
                .filter(|_| is_wanted)
                .for_each(|running| running.lane.want());
        }
    }

    pub fn follow(&self, index: Arc<Index>) {
        self.shared.index.send_replace(index);
    }

    pub fn learning(&self) -> &RwLock<Learning> {
        &self.shared.learning
    }

    /// Of queries, and of tools' vectors.
    pub fn caches(&self) -> [&HitRate; 2] {
        [&self.shared.query_cache, &self.shared.vector_cache]
    }

    fn lanes(&self) -> [Option<Arc<Lane>>; 2] {
        self.lanes
            .lock()
            .each_ref()
            .map(|running| running.as_ref().map(|it| Arc::clone(&it.lane)))
    }

    pub async fn read(&self, text: &str, index: &Index) -> Reading {
        let [english, other] = self.lanes();
        let is_foreign = is_in_other_script(text);
        let reads_all = english
            .as_ref()
            .is_some_and(|lane| matches!(lane.source, Source::Endpoint(_)));
        let lane = if is_foreign && !reads_all {
            other
        } else {
            english
        }
        .filter(|_| index.documents > 0 && !text.trim().is_empty());
        if let Some(lane) = &lane {
            lane.want();
            if lane.language == Language::Other {
                lane.warmed_up(index, RELOAD_WAIT).await;
            }
        }
        let model = lane.as_ref().and_then(|lane| lane.model());
        let query = Query::read(text, index, |word| {
            model.as_ref().is_some_and(|model| model.knows_word(word))
        });
        let (meaning, is_embedded) = match lane.zip(model) {
            Some((lane, model)) => (
                lane.understand(&model, &query.mended).await,
                lane.backlog(index, &model).is_none(),
            ),
            None => (None, false),
        };
        Reading {
            needs_english: is_foreign && !(meaning.is_some() && is_embedded),
            query,
            meaning,
        }
    }

    pub fn readiness(&self, index: &Index) -> Readiness {
        let (mut is_busy, mut is_hybrid, mut details) = (false, false, Vec::new());
        for lane in self.lanes().into_iter().flatten() {
            let name = match &lane.source {
                Source::Published { model, .. } => model.name,
                Source::Folder(_) => "the local model",
                Source::Endpoint(_) => "search.endpoint",
            };
            let work = match &*lane.phase.borrow() {
                Phase::Dormant => None,
                Phase::Downloading(percent) => Some(format!("downloading {name}: {percent}%")),
                Phase::Loading => Some(format!("loading {name}")),
                Phase::Ready(model) => {
                    is_hybrid |= lane.language == Language::English;
                    lane.backlog(index, model)
                        .map(|tools| format!("{} left to embed", text::count(tools, "tool")))
                }
                Phase::Failed(reason, _) => {
                    details.push(format!("{name} is unavailable: {reason}"));
                    None
                }
            };
            is_busy |= work.is_some();
            details.extend(work);
        }
        let state = if is_busy {
            "indexing"
        } else if is_hybrid {
            "hybrid"
        } else {
            "keyword"
        };
        Readiness {
            state: state.to_owned(),
            detail: (!details.is_empty()).then(|| details.join("; ")),
        }
    }
}
