//! Works out from the settings where each model comes from.

use std::path::{Path, PathBuf};

use super::download::{self, BuiltInModel, Hub};
use super::endpoint::Endpoint;
use crate::base::home::Home;
use crate::config::{Multilingual, SearchMode, SearchSettings};
use crate::secrets::Secret;

/// Where a model comes from. A model is reloaded when its source changes.
#[derive(Debug, Clone, PartialEq)]
pub enum Source {
    /// One of the router's own two models, which is downloaded to `folder` if it is not there.
    BuiltIn {
        model: &'static BuiltInModel,
        folder: PathBuf,
        hub: Hub,
    },
    /// A model that the user has put in a folder.
    Folder(PathBuf),
    Endpoint(Endpoint),
}

impl Source {
    /// Gives what to call the model in a message.
    pub fn name(&self) -> &'static str {
        match self {
            Self::BuiltIn { model, .. } => model.name,
            Self::Folder(_) => "the local model",
            Self::Endpoint(_) => "search.endpoint",
        }
    }

    /// Gives the model that will be downloaded first, if any. Looks at the disk.
    pub fn pending_download(&self) -> Option<&'static BuiltInModel> {
        match self {
            Self::BuiltIn {
                hub: Hub::Offline, ..
            } => None,
            Self::BuiltIn { model, folder, .. } if !download::is_complete(folder) => Some(model),
            _ => None,
        }
    }

    pub fn is_endpoint(&self) -> bool {
        matches!(self, Self::Endpoint(_))
    }
}

/// The sources of both models. `None` where a model is turned off.
#[derive(Default)]
pub struct VariableSources {
    pub english: Option<Source>,
    pub multilingual: Option<Source>,
}

impl VariableSources {
    /// Reads `settings`, whose relative paths start at `config_folder`.
    pub fn new(settings: &SearchSettings, config_folder: &Path, models_folder: &Path) -> Self {
        if settings.mode == SearchMode::Keyword {
            return Self::default();
        }
        if let Some(url) = &settings.endpoint {
            let endpoint = Endpoint {
                url: Secret::new(url.clone()),
                model: settings.model.clone(),
                key: settings.api_key.clone().map(Secret::new),
            };
            // It serves all languages.
            return Self {
                english: Some(Source::Endpoint(endpoint)),
                multilingual: None,
            };
        }

        let source = |setting: Option<&str>, mut model: &'static BuiltInModel| {
            if setting.is_some_and(|it| it.ends_with(download::FORMER_MULTILINGUAL.name)) {
                model = &download::FORMER_MULTILINGUAL;
            }
            if let Some(folder) = custom_folder(setting, model, config_folder) {
                return Source::Folder(folder);
            }
            Source::BuiltIn {
                model,
                folder: models_folder.join(model.name),
                hub: Hub::new(settings.mirror.as_deref()),
            }
        };
        let mut sources = Self {
            english: Some(source(settings.model.as_deref(), &download::ENGLISH)),
            multilingual: None,
        };
        if settings.multilingual != Multilingual::Always(false) {
            let setting = settings.multilingual_model.as_deref();
            sources.multilingual = Some(source(setting, &download::MULTILINGUAL));
        }
        sources
    }
}

/// Gives the folder that a model's setting names, unless it just names the built-in model.
fn custom_folder(
    setting: Option<&str>,
    built_in: &BuiltInModel,
    config_folder: &Path,
) -> Option<PathBuf> {
    let setting = setting?;
    let folder = config_folder.join(setting);
    if setting.ends_with(built_in.name) && !folder.is_dir() {
        return None;
    }
    Some(folder)
}

/// Checks that the English model is on disk.
///
/// If it is not, gives the folder that it should be in, and whether the router will download it.
pub fn missing_model(
    settings: &SearchSettings,
    config_folder: &Path,
    home: &Home,
) -> Option<(PathBuf, bool)> {
    let source = VariableSources::new(settings, config_folder, &home.models()).english?;
    let will_download = matches!(source, Source::BuiltIn { .. });
    let folder = match source {
        Source::BuiltIn { folder, .. } | Source::Folder(folder) => folder,
        Source::Endpoint(_) => return None,
    };
    if download::is_complete(&folder) {
        return None;
    }
    Some((folder, will_download))
}

/// Describes, in a sentence each, the models that the router would download.
pub fn planned_downloads(
    settings: &SearchSettings,
    config_folder: &Path,
    home: &Home,
) -> Vec<String> {
    let models_folder = home.models();
    let sources = VariableSources::new(settings, config_folder, &models_folder);
    let when_multilingual = if settings.multilingual == Multilingual::Always(true) {
        "for other languages"
    } else {
        "on the first query in Chinese or another language"
    };

    let mut sentences = Vec::new();
    for (source, when) in [
        (sources.english, "in the background"),
        (sources.multilingual, when_multilingual),
    ] {
        if let Some(model) = source.as_ref().and_then(Source::pending_download) {
            sentences.push(format!(
                "Search will download {} ({} MB) {when}, to {}",
                model.name,
                model.weight_bytes().div_ceil(1_000_000),
                models_folder.display()
            ));
        }
    }
    sentences
}
