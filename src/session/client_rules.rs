//! Makes the rules in a client's own files hold for its sessions.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::context::Context;
use super::handle::{Session, SessionKind};
use crate::base::blocking;
use crate::catalog::Snapshot;
use crate::clients::{self, Exclusion, Exclusions};
use crate::config::Server;

/// How long requests go by the client's files without another look at them.
const TRUSTED_FOR: Duration = Duration::from_millis(200);

impl Session {
    /// Recognises the client by the name in its handshake, since an entry without `--client` can
    /// stand in for ours.
    pub async fn recognise_client(&self, name: &str) {
        let known = self.context();
        if known.client.is_some() || known.directory.is_none() {
            return;
        }
        let (home, name) = (self.around.home.clone(), name.to_owned());
        if let Some(id) = blocking(move || clients::installed_client_named(&home, &name)).await {
            self.change_context(|context| context.client = Some(clients::window_client(id)));
        }
    }

    /// Reads what its client's own files keep from it, and holds to that from now on.
    pub async fn apply_client_rules(&self) {
        *self.rules_checked.lock() = Instant::now();
        let known = self.context();
        if let Some(read) = self.read_exclusions(known.origin.workspace.clone()).await
            && known
                .exclusions
                .as_ref()
                .is_none_or(|it| !Arc::ptr_eq(it, &read))
            && known.origin.workspace == self.origin().workspace
        {
            self.change_context(|context| context.exclusions = Some(read));
        }
    }

    /// Whether the client's files or the config may have changed since its exclusions were read.
    pub(super) fn are_client_rules_due(&self, context: &Context, snapshot: &Snapshot) -> bool {
        context.exclusions.as_ref().is_some_and(|it| {
            !it.is_for(&snapshot.config) || self.rules_checked.lock().elapsed() > TRUSTED_FOR
        })
    }

    /// Reads the files of its client, for its folder and `workspace`.
    pub(super) async fn read_exclusions(
        &self,
        workspace: Option<String>,
    ) -> Option<Arc<Exclusions>> {
        let context = self.context();
        let client = match self.kind {
            SessionKind::Commands => clients::client_of_shell(&context.env)?.to_owned(),
            _ => context.client.as_ref()?.id.clone(),
        };
        let around = Arc::clone(&self.around);
        let folders = Vec::from_iter(
            context
                .directory
                .clone()
                .into_iter()
                .chain(workspace.map(PathBuf::from)),
        );
        let read = move || {
            around.client_rules.get(
                &around.home,
                &around.catalog.config(),
                &client,
                &context.env,
                &folders,
            )
        };
        Some(blocking(read).await)
    }

    /// Returns why its client must not reach a server this way, if it must not.
    pub(super) fn exclusion(&self, context: &Context, server: &Server) -> Option<Exclusion> {
        let exclusions = context.exclusions.as_ref()?;
        match (&self.wrapped, self.kind) {
            (Some(wrapped), _) => exclusions.of_command(&wrapped.words),
            _ if server.wrapped.is_some() => None,
            (None, SessionKind::Commands) => exclusions.in_shell(server),
            (None, _) => exclusions.in_search(server),
        }
    }
}
