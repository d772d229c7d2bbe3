//! Reads the config file when it changes, and puts all of it in force or none of it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use tokio::sync::{Notify, mpsc};

use super::parts::Parts;
use crate::base::{Cause, blocking, cause, files, tasks};
use crate::catalog::Reload;
use crate::config::{self, Config, SearchSettings};
use crate::secrets::{conceal, scrub_cause};
use crate::session::Purpose;

/// The config file at one moment.
#[derive(Clone, PartialEq)]
struct FileState {
    path: PathBuf,
    /// `None` if the file is missing.
    text: Option<String>,
    /// Saving the file unchanged counts as a change, which has failed servers tried again.
    modified: Option<SystemTime>,
}

/// Does one reload at a time.
pub(super) struct Reloader {
    parts: Arc<Parts>,
    last_read: Option<FileState>,
}

impl Reloader {
    pub fn new(parts: Arc<Parts>) -> Self {
        Self {
            parts,
            last_read: None,
        }
    }

    /// Reloads after each save of the config, and on request. Never returns.
    pub async fn run(mut self, mut requests: mpsc::Receiver<Reload>, own_purpose: Purpose) {
        let saved = Notify::new();
        let paths = self.parts.home.config_candidates().to_vec();
        let reloading = async {
            loop {
                let request = tokio::select! {
                    () = saved.notified() => None,
                    Some(request) = requests.recv() => Some(request),
                };
                let even_unchanged = request.as_ref().is_some_and(|it| it.even_unchanged);
                match tasks::watch("reload", self.reload(even_unchanged)).await {
                    Ok(true) => self.parts.sessions.prepare_all(own_purpose),
                    Ok(false) => {}
                    Err(panicked) => self.report(panicked.cause()).await,
                }
                if let Some(request) = request {
                    let _ = request.done.send(());
                }
            }
        };
        tokio::join!(config::watch(paths, || saved.notify_one()), reloading);
    }

    /// Reads the file, and applies it if it has changed or `even_unchanged` is set. Returns false
    /// if there was nothing to do.
    pub async fn reload(&mut self, even_unchanged: bool) -> bool {
        let path = self.parts.home.config().to_owned();
        let read = blocking(move || read(path)).await;
        let is_unchanged = read
            .as_ref()
            .is_ok_and(|file| self.last_read.as_ref() == Some(file));
        if is_unchanged && !even_unchanged {
            return false;
        }
        self.last_read = read.as_ref().ok().cloned();
        self.parts.sessions.around.login_shell.refresh();
        let outcome = match read {
            Ok(file) => self.apply(file).await,
            Err(error) => Err(Cause::quoting(error)),
        };
        if let Err(problem) = outcome {
            self.report(problem).await;
        }
        true
    }

    async fn report(&self, problem: Cause) {
        tracing::warn!(%problem, "the config is not loaded");
        self.parts
            .catalog
            .report_config_problem(scrub_cause(problem))
            .await;
    }

    /// Puts a file in force, or says why it cannot be.
    async fn apply(&self, FileState { path, text, .. }: FileState) -> Result<(), Cause> {
        let parts = &self.parts;
        let config = match text {
            Some(text) => blocking(move || Config::parse(&path, text))
                .await
                .map_err(|error| error.cause())?,
            None if parts.catalog.config().servers.is_empty() => Config::empty(&path),
            None => return Err(cause!("{path}: the file is gone", path = path.display())),
        };
        let servers = config.servers.len();
        let warnings = Vec::from_iter(config.warnings.iter().map(Cause::to_string));
        tracing::info!(servers, ?warnings, "config loaded");
        let snapshot = parts
            .catalog
            .reload(config)
            .await
            .map_err(|error| error.cause())?;
        let config = &snapshot.config;
        parts.sessions.around.pool.config_changed();

        let search = self.expand(&config.settings.search, config.folder()).await;
        let has_servers = config.servers.values().any(|server| server.is_runnable());
        parts
            .embedder
            .configure(&search, config.folder(), has_servers);
        Ok(())
    }

    /// Expands the variables in the search settings, and conceals the credentials in them.
    async fn expand(&self, written: &SearchSettings, folder: &Path) -> SearchSettings {
        let login_shell = &self.parts.sessions.around.login_shell;
        let sources = self.parts.sessions.own().sources();
        let mut settings = written.clone();
        let SearchSettings {
            model,
            multilingual_model,
            mirror,
            endpoint,
            api_key,
            ..
        } = &mut settings;
        for text in [model, multilingual_model, mirror, endpoint, api_key]
            .into_iter()
            .flatten()
        {
            match login_shell.expand(text, folder, &sources).await {
                Ok(expanded) => *text = expanded,
                Err(error) => tracing::warn!(%error, "a search setting is used as it is written"),
            }
        }
        if settings.mirror.is_none() {
            let sources = login_shell.behind(sources);
            settings.mirror = sources
                .variable("HF_ENDPOINT")
                .filter(|it| !it.is_empty())
                .cloned();
        }
        if let Some(key) = &settings.api_key {
            conceal(key);
        }
        for url in settings.endpoint.iter().chain(&settings.mirror) {
            config::credentials::conceal_in_url(url);
        }
        settings
    }
}

fn read(path: PathBuf) -> Result<FileState, files::FileError> {
    let modified = path.metadata().and_then(|file| file.modified()).ok();
    let text = files::read_optional(&path)?;
    Ok(FileState {
        path,
        text,
        modified,
    })
}
