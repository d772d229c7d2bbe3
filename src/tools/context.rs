//! What every handler in this layer starts from.

use std::sync::Arc;

use crate::base::offload;
use crate::daemon::Router;
use crate::session::cold_start::{Listed, wait_for_listings};
use crate::session::{Session, View};

/// The router, and the session that a request came from.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub router: &'a Arc<Router>,
    pub session: &'a Arc<Session>,
}

impl<'a> Context<'a> {
    /// Returns the catalog as the session sees it, once its workspace is known if that matters.
    pub async fn view(self) -> View<'a> {
        self.router.view(self.session).await
    }

    /// Returns the catalog as the session sees it at this moment.
    pub fn view_now(self) -> View<'a> {
        self.router.view_now(self.session)
    }

    /// Returns the session's view after a brief wait for servers that have never been listed.
    ///
    /// It is for reading their lists, so large ones take the rest of the task off the shared
    /// thread.
    pub async fn listed_view(self, only: Option<&str>) -> View<'a> {
        let Listed { view, .. } = wait_for_listings(&self.router.binder, self.session, only).await;
        offload::if_large(view.listed_bytes()).await;
        view
    }
}
