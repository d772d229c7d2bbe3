//! Asks a client for its roots, which say what its workspace is.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::Value;
use tokio::sync::watch;

use super::outbox::Outbox;
use crate::base::{Json, object};
use crate::downstream::Caller;
use crate::session::{Purpose, Session};
use crate::wire::{ClientMethod, RpcError};

/// Asks a stateless client, and sets `has_roots`. That costs a round trip, so it is done only where
/// the workspace matters.
pub(super) async fn ask_once(
    session: &Arc<Session>,
    caller: &dyn Caller,
    has_roots: &AtomicBool,
) -> Result<(), RpcError> {
    let is_needed = caller.capabilities()["roots"].is_object()
        && session.is_client()
        && session.view_now().depends_on_workspace();
    if is_needed {
        let method = ClientMethod::ListRoots.as_str();
        let question = object! { "roots": { "method": method, "params": {} } };
        let answers = caller.ask(question).await?;
        has_roots.store(true, Ordering::Relaxed);
        adopt(session, answers.get("roots")).await;
    }
    Ok(())
}

/// Asks a client that has a handshake, and again each time that it says they have changed.
pub(super) async fn follow(
    session: &Arc<Session>,
    outbox: &Outbox,
    mut changes: watch::Receiver<()>,
) {
    loop {
        // A client that never answers must not keep a later change from being asked about.
        tokio::select! {
            answer = outbox.request(ClientMethod::ListRoots.as_str(), Json::new()) => {
                adopt(session, answer.ok().as_ref()).await;
            }
            Ok(()) = changes.changed() => continue,
        }
        if changes.changed().await.is_err() {
            return;
        }
    }
}

async fn adopt(session: &Arc<Session>, answer: Option<&Value>) {
    let roots = answer.and_then(|answer| answer["roots"].as_array());
    session
        .set_roots(roots.map(|it| it.as_slice().into()))
        .await;
    session.prepare(Purpose::Listings, None);
}
