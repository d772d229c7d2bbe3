//! One client of the router: an editor's window, an HTTP session, or the commands of one folder.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use lru::LruCache;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};
use tokio::time::Instant;

use crate::base::files::as_workspace;
use crate::base::{Env, SessionId, limits, text};
use crate::config::Server;
use crate::stats::Origin;

/// How long a request waits for a client that was asked for its roots.
const ROOTS_WAIT: Duration = Duration::from_secs(2);
const REMEMBERED_LINKS: NonZeroUsize = NonZeroUsize::new(4096).expect("not zero");

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum SessionKind {
    /// One editor window or HTTP session. The servers that it calls keep running until it ends.
    Client,
    /// All commands that run in one folder.
    Commands,
    /// The daemon's own, which also serves HTTP callers that have no session.
    Daemon,
    /// The dashboard's, which sees every server and starts none.
    Observer,
}

/// What a client says of itself when it connects.
pub struct SessionOptions {
    pub kind: SessionKind,
    pub env: Env,
    /// The folder that it runs in.
    pub directory: Option<PathBuf>,
    /// The only servers that it may see.
    pub only: Option<Vec<String>>,
}

impl SessionOptions {
    /// Describes a client that has no folder and sees every server.
    pub fn new(kind: SessionKind, env: Env) -> Self {
        Self {
            kind,
            env,
            directory: None,
            only: None,
        }
    }
}

pub struct Session {
    pub id: SessionId,
    pub kind: SessionKind,
    pub opened: Instant,
    /// Whose instances of `session`-scoped servers it uses. That is its own id, except for a
    /// command that could not join its folder's session.
    pub(super) scope_id: SessionId,
    pub(super) env: ArcSwap<Env>,
    pub(super) directory: Option<PathBuf>,
    pub(super) only: Option<Vec<String>>,
    pub(super) call_slots: Semaphore,
    /// Resources that its results linked to, and the server of each.
    pub(super) links: Mutex<LruCache<String, Arc<str>>>,
    origin: ArcSwap<Origin>,
    awaits_roots: watch::Sender<bool>,
}

impl Session {
    pub(super) fn new(options: SessionOptions) -> Self {
        // Bounded afterwards, so that it starts with no memory.
        let mut links = LruCache::unbounded();
        links.resize(REMEMBERED_LINKS);
        let workspace = options.directory.as_deref().and_then(as_workspace);
        let id = SessionId::next();
        Self {
            id,
            kind: options.kind,
            opened: Instant::now(),
            scope_id: id,
            env: ArcSwap::from_pointee(options.env),
            directory: options.directory,
            only: options.only,
            call_slots: Semaphore::new(limits::CALLS_PER_WINDOW),
            links: Mutex::new(links),
            origin: ArcSwap::from_pointee(Origin {
                client: None,
                workspace,
            }),
            awaits_roots: watch::Sender::new(false),
        }
    }

    /// Returns the client's name and workspace, as far as they are known.
    pub fn origin(&self) -> Arc<Origin> {
        self.origin.load_full()
    }

    /// Whether it belongs to one client alone, and ends with that client.
    pub fn is_client(&self) -> bool {
        self.kind == SessionKind::Client
    }

    /// Returns the id under which a request reaches servers.
    ///
    /// Callers that share a session are strangers, and each gets a new id so that none is asked
    /// another's questions.
    pub fn caller_id(&self) -> SessionId {
        if self.is_client() {
            self.id
        } else {
            SessionId::next()
        }
    }

    pub fn set_client_name(&self, name: &str) {
        let origin = self.origin.load();
        if origin.client.as_deref() != Some(name) {
            self.origin.store(Arc::new(Origin {
                client: Some(text::one_line(name, 100)),
                workspace: origin.workspace.clone(),
            }));
        }
    }

    /// Returns a receiver that changes whenever the workspace may have.
    pub fn workspace_changes(&self) -> watch::Receiver<bool> {
        self.awaits_roots.subscribe()
    }

    /// Notes that the client will be asked for its roots. Until it answers, requests that depend
    /// on the workspace wait briefly.
    pub fn expect_roots(&self) {
        self.awaits_roots.send_replace(true);
    }

    /// Takes the client's root for the workspace, or its folder if it has no usable root.
    pub(super) fn set_root(&self, root: Option<&Path>) {
        let workspace = root
            .and_then(as_workspace)
            .or_else(|| self.directory.as_deref().and_then(as_workspace));
        let client = self.origin().client.clone();
        self.origin.store(Arc::new(Origin { client, workspace }));
        self.awaits_roots.send_replace(false);
    }

    pub(super) fn is_awaiting_roots(&self) -> bool {
        *self.awaits_roots.borrow()
    }

    /// Waits for the client's roots, and stops expecting them if they do not come in time.
    pub(super) async fn wait_for_roots(&self) {
        let mut awaits_roots = self.awaits_roots.subscribe();
        let _ = tokio::time::timeout(ROOTS_WAIT, awaits_roots.wait_for(|awaits| !awaits)).await;
        self.awaits_roots.send_replace(false);
    }

    /// Whether `connect --servers` lets it see this name.
    pub(super) fn admits(&self, server: &str) -> bool {
        self.only
            .as_ref()
            .is_none_or(|only| only.iter().any(|name| name == server))
    }

    /// Whether a server is on offer to it, going by `--servers` and its workspace.
    pub fn sees(&self, server: &Server) -> bool {
        if self.kind == SessionKind::Observer {
            return true;
        }
        let origin = self.origin.load();
        self.admits(&server.name)
            && server.is_offered_in(origin.workspace.as_deref().map(Path::new))
    }
}
