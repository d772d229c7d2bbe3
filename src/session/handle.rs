//! One client of the router: an editor's window, an HTTP session, or the commands of one folder.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use lru::LruCache;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{Semaphore, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::binder::{Binder, Connected};
use super::context::Context;
use super::failure::Failure;
use super::searches::Trail;
use crate::base::home::Home;
use crate::base::{Env, SessionId, blocking, limits, text};
use crate::catalog::{Catalog, Snapshot};
use crate::clients::{self, Exclusions};
use crate::downstream::{Connection, ListingOwner};
use crate::launch::root_of;
use crate::stats::Origin;
use crate::wire::ClientFeatures;

/// How long a request waits for a client that was asked for its roots.
const ROOTS_WAIT: Duration = Duration::from_secs(2);
const REMEMBERED_LINKS: NonZeroUsize = NonZeroUsize::new(4096).expect("not zero");

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum SessionKind {
    /// One editor window or HTTP session. The servers that it calls keep running until it ends.
    Client,
    /// All commands that run in one folder.
    Commands,
    /// The daemon's own, which also serves REST, or that of all stateless HTTP clients of one name.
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
    /// The id of its client, from `connect --client`.
    pub client: Option<String>,
}

impl SessionOptions {
    /// Describes a client that has no folder and sees every server.
    pub fn new(kind: SessionKind, env: Env) -> Self {
        Self {
            kind,
            env,
            directory: None,
            only: None,
            client: None,
        }
    }
}

pub struct Session {
    pub id: SessionId,
    pub kind: SessionKind,
    pub opened: Instant,
    pub ended: CancellationToken,
    /// One permit for each call that it may still have in flight.
    pub call_slots: Semaphore,
    /// Resources that its results linked to, and the server of each.
    pub links: Mutex<LruCache<String, Arc<str>>>,
    pub searches: Mutex<Trail>,
    /// The level that its servers are asked to log at.
    pub server_log_level: ArcSwapOption<String>,
    /// Whose instances of `session`-scoped servers it uses. That is its own id, except for a
    /// command that could not join its folder's session.
    pub(super) scope_id: SessionId,
    pub(super) only: Option<Vec<String>>,
    /// The connection that it used last.
    pub(super) connection: watch::Sender<Weak<Connection>>,
    /// By server name, the instance whose listing it is shown.
    pub(super) instances: Mutex<HashMap<String, ListingOwner>>,
    pub(super) catalog: Catalog,
    pub(super) binder: Arc<Binder>,
    home: Home,
    context: watch::Sender<Arc<Context>>,
}

impl Session {
    pub(super) fn new(options: SessionOptions, home: &Home, binder: &Arc<Binder>) -> Self {
        // Bounded afterwards, so that it starts with no memory.
        let mut links = LruCache::unbounded();
        links.resize(REMEMBERED_LINKS);
        let client = options.client.map(clients::window_client);
        let context = Context::new(client, options.directory, options.env);
        let id = SessionId::next();
        Self {
            id,
            kind: options.kind,
            opened: Instant::now(),
            ended: CancellationToken::new(),
            call_slots: Semaphore::new(limits::CALLS_PER_WINDOW),
            links: Mutex::new(links),
            searches: Mutex::default(),
            server_log_level: ArcSwapOption::empty(),
            scope_id: id,
            only: options.only,
            connection: watch::Sender::default(),
            instances: Mutex::default(),
            catalog: binder.catalog.clone(),
            binder: Arc::clone(binder),
            home: home.clone(),
            context: watch::Sender::new(Arc::new(context)),
        }
    }

    pub fn context(&self) -> Arc<Context> {
        Arc::clone(&self.context.borrow())
    }

    /// Returns the client's name and workspace, as far as they are known.
    pub fn origin(&self) -> Arc<Origin> {
        Arc::clone(&self.context.borrow().origin)
    }

    pub(super) fn change_context(&self, change: impl FnOnce(&mut Context)) {
        self.context.send_modify(|context| {
            let mut next = Context::clone(context);
            change(&mut next);
            *context = Arc::new(next);
        });
    }

    /// Starts to watch for changes of what it sees.
    pub fn view_changes(&self) -> ViewChanges {
        ViewChanges {
            snapshots: self.catalog.subscribe(),
            contexts: self.context.subscribe(),
        }
    }

    /// Whether it belongs to one client alone, and ends with that client.
    pub fn is_client(&self) -> bool {
        self.kind == SessionKind::Client
    }

    /// Notes which instance of a server it has.
    pub(super) fn note_instance(&self, server: &str, owner: &ListingOwner) {
        let mut instances = self.instances.lock();
        match instances.get_mut(server) {
            Some(known) => known.clone_from(owner),
            None => drop(instances.insert(server.to_owned(), owner.clone())),
        }
    }

    /// Returns its connection to a server, starting the server if need be.
    pub async fn connect(&self, server: &str) -> Result<Connected, Failure> {
        self.binder.connect(self, server).await
    }

    /// Returns the connection of its instance of a server, if that is running.
    pub fn open_connection(&self, server: &str) -> Option<Arc<Connection>> {
        self.binder.open_connection(self, server)
    }

    /// In the background, starts the servers that it needs running.
    pub fn warm(self: &Arc<Self>) {
        self.binder.warm(self);
    }

    /// Returns a receiver that has the connection that it used last.
    pub fn connections(&self) -> watch::Receiver<Weak<Connection>> {
        self.connection.subscribe()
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

    /// Returns the id that holds its pending calls. All commands of one folder have the same.
    pub fn owner_id(&self) -> SessionId {
        match self.kind {
            SessionKind::Commands => self.scope_id,
            SessionKind::Client | SessionKind::Daemon | SessionKind::Observer => self.id,
        }
    }

    /// Notes the capabilities that its client has declared.
    ///
    /// Until a client tells its roots, its folder stands in for them, which is what most clients go
    /// on to answer.
    pub fn note_capabilities(&self, declared: &Value) {
        let known = self.context();
        let features = known.features.union(ClientFeatures::of(declared));
        let gains_roots = declared["roots"].is_object() && known.roots.is_none();
        if features != known.features || gains_roots {
            self.change_context(|context| {
                context.features = features;
                if gains_roots {
                    let folder = context.directory.as_deref().and_then(root_of);
                    context.roots = Some(folder.into_iter().collect());
                }
            });
        }
    }

    /// Has the servers that it may come to share told of its client's features.
    pub fn offer_features(&self) {
        self.binder.expect_features(self);
    }

    pub fn set_client_name(&self, name: &str) {
        let name = Some(text::one_line(name, 100));
        if self.origin().client != name {
            self.change_context(|context| {
                let workspace = context.origin.workspace.clone();
                context.origin = Arc::new(Origin {
                    client: name,
                    workspace,
                });
            });
        }
    }

    /// Recognises the client by the name in its handshake, since an entry without `--client` can
    /// stand in for ours.
    pub async fn recognise_client(&self, name: &str) {
        let known = self.context();
        if known.client.is_some() || known.directory.is_none() {
            return;
        }
        let (home, name) = (self.home.clone(), name.to_owned());
        if let Some(id) = blocking(move || clients::installed_client_named(&home, &name)).await {
            self.change_context(|context| context.client = Some(clients::window_client(id)));
        }
    }

    /// Hides the servers that its client's own rules keep from a search entry, from now on.
    pub async fn apply_client_rules(&self) {
        let known = self.context();
        if known.exclusions.is_none()
            && let Some(read) = self.read_exclusions(known.origin.workspace.clone()).await
        {
            self.change_context(|context| context.exclusions = Some(read));
        }
    }

    /// Reads the files of its client, for its folder and `workspace`.
    async fn read_exclusions(&self, workspace: Option<String>) -> Option<Arc<Exclusions>> {
        let context = self.context();
        let client = context.client.as_ref()?.id.clone();
        let home = self.home.clone();
        let config = self.catalog.config();
        let directory = context.directory.clone();
        let folders = Vec::from_iter(directory.into_iter().chain(workspace.map(PathBuf::from)));
        let read = move || Exclusions::read(&home, &config, &client, &context.env, &folders);
        Some(Arc::new(blocking(read).await))
    }

    /// Notes that the client will be asked for its roots. Until it answers, requests that depend
    /// on the workspace wait briefly.
    pub fn expect_roots(&self) {
        self.change_context(|context| context.awaits_roots = true);
    }

    /// Takes the client's answer to `roots/list`, or `None` if it gave none.
    pub async fn set_roots(self: &Arc<Self>, roots: Option<Arc<[Value]>>) {
        let known = self.context();
        let workspace = known.workspace_for(roots.as_deref());
        let mut exclusions = known.exclusions.clone();
        if exclusions.is_some() && workspace != known.origin.workspace {
            exclusions = self.read_exclusions(workspace.clone()).await;
        }
        self.change_context(|context| {
            let client = context.origin.client.clone();
            context.origin = Arc::new(Origin { client, workspace });
            context.roots = roots.or(context.roots.take());
            context.exclusions = exclusions;
            context.awaits_roots = false;
        });
        self.warm();
    }

    /// Waits for the client's roots, and stops expecting them if they do not come in time.
    pub(super) async fn wait_for_roots(&self) {
        let mut contexts = self.context.subscribe();
        let told = async { contexts.wait_for(|it| !it.awaits_roots).await.is_ok() };
        if tokio::time::timeout(ROOTS_WAIT, told).await.is_err() {
            self.change_context(|context| context.awaits_roots = false);
        }
    }

    /// Whether `connect --servers` lets it see this name.
    pub(super) fn admits(&self, server: &str) -> bool {
        self.only
            .as_ref()
            .is_none_or(|only| only.iter().any(|name| name == server))
    }
}

/// Tells when a session's view may have changed.
pub struct ViewChanges {
    snapshots: watch::Receiver<Arc<Snapshot>>,
    contexts: watch::Receiver<Arc<Context>>,
}

impl ViewChanges {
    /// Waits for the next change. Safe to cancel.
    pub async fn next(&mut self) {
        tokio::select! {
            Ok(()) = self.snapshots.changed() => {}
            Ok(()) = self.contexts.changed() => {}
            else => std::future::pending().await,
        }
    }
}
