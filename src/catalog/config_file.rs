//! The handle through which the daemon edits its config file, or has it read again.

use tokio::sync::{mpsc, oneshot};

use super::handle::CatalogError;
use crate::base::home::Home;
use crate::base::{blocking, tasks};
use crate::config::edit::{self, Draft, EditError};

const WAITING_RELOADS: usize = 16;

/// A request to read the config file again. The daemon's reloader answers it.
pub struct Reload {
    /// Whether to read variables and secrets again even if the file is the same.
    pub even_unchanged: bool,
    pub done: oneshot::Sender<()>,
}

#[derive(Clone)]
pub struct ConfigFile {
    home: Home,
    reloads: mpsc::Sender<Reload>,
}

impl ConfigFile {
    /// Makes the handle, and the queue of its requests to reload.
    pub fn new(home: &Home) -> (Self, mpsc::Receiver<Reload>) {
        let (reloads, requests) = mpsc::channel(WAITING_RELOADS);
        let home = home.clone();
        (Self { home, reloads }, requests)
    }

    /// Has the file read again, and waits for that. The reload goes on if this is dropped.
    pub async fn reload(&self, even_unchanged: bool) {
        let (done, is_done) = oneshot::channel();
        let request = Reload {
            even_unchanged,
            done,
        };
        if self.reloads.send(request).await.is_ok() {
            let _ = is_done.await;
        }
    }

    /// Changes the file, and waits until the change is in force.
    pub async fn edit(
        &self,
        change: impl FnOnce(&mut Draft) -> Result<(), EditError> + Send + 'static,
    ) -> Result<(), CatalogError> {
        let this = self.clone();
        // In a task of its own, so that the reload follows even if the request is cancelled.
        let edit = tasks::spawn("config edit", async move {
            let home = this.home.clone();
            blocking(move || edit::update(&home, change)).await?;
            this.reload(false).await;
            Ok(())
        });
        let outcome = tasks::join(edit).await;
        outcome.map_err(|_| CatalogError::BuildFailed)?
    }
}
