//! Puts the config file in force: all of it, or none of it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::sync::Notify;

use super::Router;
use crate::base::{blocking, files};
use crate::config::variables::VariableError;
use crate::config::{self, Config, SearchSettings};
use crate::secrets::scrub;

/// The file and its text when it was last read; no text if it was missing.
#[derive(Default)]
pub struct LastRead(Option<(PathBuf, Option<String>)>);

impl Router {
    pub(super) async fn watch_config(self: &Arc<Self>) {
        let touched = Notify::new();
        let reloading = async {
            loop {
                touched.notified().await;
                self.reload(false).await;
            }
        };
        tokio::join!(
            config::watch(self.home.config_candidates().to_vec(), || touched
                .notify_one()),
            reloading
        );
    }

    /// With `even_unchanged`, variables and secrets are read again although the file is the same.
    pub async fn reload(self: &Arc<Self>, even_unchanged: bool) {
        let mut last = self.reloading.lock().await;
        let path = self.home.config().to_owned();
        let (path, text, stamp) = blocking(move || {
            let stamp = path.metadata().and_then(|file| file.modified()).ok();
            let text = files::read_optional(&path);
            (path, text, stamp)
        })
        .await;
        // With its time, since saving the file as it is asks for failed servers to be tried again.
        let read = text.as_ref().ok().map(|text| {
            (
                path.clone(),
                text.as_ref().map(|text| format!("{stamp:?} {text}")),
            )
        });
        if std::mem::replace(&mut last.0, read.clone()) == read && read.is_some() && !even_unchanged
        {
            return;
        }
        self.login_shell.refresh();
        let is_first = self.catalog.snapshot().config.servers.is_empty();
        let loaded = match text {
            Ok(Some(text)) => blocking(move || Config::parse(&path, text))
                .await
                .map_err(|error| error.to_string()),
            Ok(None) if is_first => Ok(Config::empty(&path)),
            Ok(None) => Err(format!("{}: the file is gone", path.display())),
            Err(error) => Err(error.to_string()),
        };
        let config = match loaded {
            Ok(config) => config,
            Err(problem) => {
                tracing::warn!(problem, "the config is not loaded");
                return self
                    .catalog
                    .report_config_problem(scrub(&problem).into_owned())
                    .await;
            }
        };
        tracing::info!(servers = config.servers.len(), warnings = ?config.warnings, "config loaded");
        self.catalog.reload(config).await;

        let config = Arc::clone(&self.catalog.snapshot().config);
        self.pool.reconcile(&config);
        self.wanted_since.lock().retain(|digest, _| {
            config
                .servers
                .values()
                .any(|server| server.launch_digest == *digest)
        });
        self.all_windows()
            .iter()
            .for_each(|window| self.warm(window));
        let search = self
            .expanded(&config.settings.search, config.folder())
            .await;
        self.semantics.configure(
            &search,
            config.folder(),
            config.servers.values().any(|server| server.is_runnable()),
        );
    }

    /// Expands a setting, with the variables of the daemon and then of the login shell.
    pub async fn expand(&self, template: &str, folder: &Path) -> Result<String, VariableError> {
        let attempt = || {
            let (sources, template, folder) = (
                self.sources(&self.own_window),
                template.to_owned(),
                folder.to_owned(),
            );
            blocking(move || sources.expand(&template, &folder))
        };
        match attempt().await {
            Err(VariableError::Unset(_)) => {
                self.login_shell.settled().await;
                attempt().await
            }
            outcome => outcome,
        }
    }

    async fn expanded(&self, written: &SearchSettings, folder: &Path) -> SearchSettings {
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
            match self.expand(text, folder).await {
                Ok(expanded) => *text = expanded,
                Err(error) => tracing::warn!(%error, "a search setting is used as it is written"),
            }
        }
        settings.mirror = settings.mirror.or_else(|| {
            self.sources(&self.own_window)
                .variable("HF_ENDPOINT")
                .filter(|it| !it.is_empty())
                .cloned()
        });
        settings
            .api_key
            .iter()
            .for_each(|key| crate::secrets::conceal(key));
        settings
            .endpoint
            .iter()
            .chain(&settings.mirror)
            .for_each(|url| config::masking::conceal_in_url(url));
        settings
    }
}
