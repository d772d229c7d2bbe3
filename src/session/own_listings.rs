//! Has a server listed for a window that must not be offered what another window's token was.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;

use super::binder::Binder;
use super::handle::{Session, SessionKind};
use crate::config::Server;
use crate::downstream::State;

/// Starts the session's instance of each server, or of `only` one, that has so far been listed
/// only with other credentials. Waits for their listings, but no longer than `patience`.
pub async fn list_with_own_credentials(
    binder: &Binder,
    session: &Session,
    only: Option<&str>,
    patience: Duration,
) {
    if session.kind == SessionKind::Observer {
        return;
    }
    let view = session.view_now();
    let in_doubt = view.servers().filter(|server| {
        server.has_variables
            && only.is_none_or(|name| name == server.name)
            && view.may_show_anothers_listing(server)
            && !matches!(binder.last_bound(session, &server.name), Some(Err(_)))
    });
    let listings = Vec::from_iter(in_doubt.map(|server| list(binder, session, server)));
    if !listings.is_empty() {
        let _ = tokio::time::timeout(patience, join_all(listings)).await;
    }
}

async fn list(binder: &Binder, session: &Session, server: &Arc<Server>) {
    let Ok(instance) = binder.bind(session, server).await else {
        return;
    };
    let is_unlisted = session.view_now().may_show_anothers_listing(server);
    let is_untried = matches!(instance.state(), State::Idle | State::Starting)
        && instance.status().last_error.is_none();
    if is_unlisted && is_untried {
        let _ = instance.connection().await;
    }
}
