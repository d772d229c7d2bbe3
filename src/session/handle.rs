//! One client of the router: an editor's window, an HTTP session, or the commands of a terminal.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use lru::LruCache;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{Semaphore, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::context::Context;
use super::search_trail::Trail;
use super::slot::{Called, Slot};
use crate::base::home::Home;
use crate::base::offload;
use crate::base::worktree::Worktree;
use crate::base::{Env, SessionId, limits, text};
use crate::catalog::{Catalog, Snapshot};
use crate::clients::{self, ExclusionCache};
use crate::config::Wrapped;
use crate::downstream::Caller;
use crate::downstream::keeper::KeeperHandle;
use crate::downstream::keeper::protocol::Kept;
use crate::launch::variables::VariableSources;
use crate::launch::{LoginShell, root_of};
use crate::platform::Spawner;
use crate::pool::Pool;
use crate::secrets::Vault;
use crate::stats::Origin;
use crate::wire::{ClientFeatures, Introduction};

/// How long a request waits for a client that was asked for its roots.
const ROOTS_WAIT: Duration = Duration::from_secs(2);
const REMEMBERED_LINKS: NonZeroUsize = NonZeroUsize::new(4096).expect("not zero");

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum SessionKind {
    /// One window of a client, on the socket or pipe.
    Window,
    /// One session of `/mcp`.
    Http,
    /// The commands of one folder and one terminal or agent run.
    Commands,
    /// The daemon's own, which also serves REST, or that of all stateless HTTP clients of one name.
    /// Together they count as one window.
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
    /// What it has from earlier daemons, if it starts its own processes.
    pub kept: Option<Kept>,
    /// The process id of the shell or agent that a command runs for.
    pub terminal: Option<u32>,
    pub wrapped: Option<WrappedCommand>,
    /// Whether its client is confined just as the daemon is.
    pub is_like_daemon: bool,
}

/// The server of a window that was started with `mcp-router run`.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct WrappedCommand {
    pub server: Wrapped,
    /// Its program and arguments.
    pub words: Arc<[String]>,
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
            kept: None,
            terminal: None,
            wrapped: None,
            is_like_daemon: true,
        }
    }
}

/// What every session works with.
pub struct Surroundings {
    pub home: Home,
    pub catalog: Catalog,
    pub pool: Pool,
    pub login_shell: LoginShell,
    pub vault: Vault,
    pub client_rules: ExclusionCache,
    /// Starts the processes of sessions that have no keeper, and those that are shared.
    pub spawner: Spawner,
}

pub struct Session {
    pub id: SessionId,
    /// The window whose processes it uses. Sessions of one terminal, or without an id over HTTP,
    /// have the same.
    pub window: SessionId,
    pub kind: SessionKind,
    pub opened: Instant,
    pub ended: CancellationToken,
    /// Starts its processes, unless the daemon does.
    pub keeper: Option<Arc<KeeperHandle>>,
    /// One permit for each call that it may still have in flight.
    pub call_slots: Semaphore,
    /// Resources that its results linked to, and the server of each.
    pub links: Mutex<LruCache<String, Arc<str>>>,
    pub searches: Mutex<Trail>,
    /// The level that its servers are asked to log at.
    pub server_log_level: ArcSwapOption<String>,
    /// Takes what its servers say between requests.
    pub listener: OnceLock<Weak<dyn Caller>>,
    pub wrapped: Option<WrappedCommand>,
    is_like_daemon: bool,
    pub(super) only: Option<Vec<String>>,
    /// When its client's files were last looked at.
    pub(super) rules_checked: Mutex<Instant>,
    /// By server name.
    pub(super) slots: Mutex<HashMap<String, Slot>>,
    pub(super) slots_changed: watch::Sender<()>,
    /// Held from asking the pool for an instance until that is in its slot.
    pub(super) asking_pool: tokio::sync::Mutex<()>,
    pub(super) around: Arc<Surroundings>,
    context: watch::Sender<Arc<Context>>,
}

impl Session {
    /// Makes a session that is part of `window`, or else a window of its own.
    pub(super) fn new(
        options: SessionOptions,
        window: Option<SessionId>,
        around: &Arc<Surroundings>,
    ) -> Self {
        // Bounded afterwards, so that it starts with no memory.
        let mut links = LruCache::unbounded();
        links.resize(REMEMBERED_LINKS);
        let client = options.client.map(clients::window_client);
        let mut context = Context::new(client, options.directory, options.env);
        if options.kind == SessionKind::Daemon {
            context.introduction = Arc::new(Introduction::of_router(ClientFeatures::ALL));
        }
        let mut slots = HashMap::<String, Slot>::new();
        let keeper = options.kept.map(|kept| {
            for (server, run) in kept.called {
                slots.entry(server).or_default().called = Some(Called {
                    run,
                    connection: None,
                    hold: None,
                });
            }
            KeeperHandle::new(kept.running)
        });
        let id = SessionId::next();
        Self {
            id,
            window: window.unwrap_or(id),
            kind: options.kind,
            opened: Instant::now(),
            ended: CancellationToken::new(),
            keeper,
            call_slots: Semaphore::new(limits::CALLS_PER_WINDOW),
            links: Mutex::new(links),
            searches: Mutex::default(),
            server_log_level: ArcSwapOption::empty(),
            listener: OnceLock::new(),
            wrapped: options.wrapped,
            is_like_daemon: options.is_like_daemon,
            only: options.only,
            rules_checked: Mutex::new(Instant::now()),
            slots: Mutex::new(slots),
            slots_changed: watch::Sender::default(),
            asking_pool: tokio::sync::Mutex::default(),
            around: Arc::clone(around),
            context: watch::Sender::new(Arc::new(context)),
        }
    }

    /// Ends its servers, and all that waits on its behalf.
    pub(super) fn end(&self) {
        self.ended.cancel();
        self.slots.lock().clear();
        self.around.pool.session_ended(self.id);
    }

    /// Returns where its variables and secrets come from.
    pub fn sources(&self) -> VariableSources {
        self.sources_in(&self.context())
    }

    pub(super) fn sources_in(&self, context: &Context) -> VariableSources {
        let Surroundings {
            home,
            vault,
            login_shell,
            ..
        } = &*self.around;
        login_shell.behind(VariableSources {
            directory: context.directory.clone(),
            roots: context.roots.clone(),
            client: context.client.clone(),
            is_like_daemon: self.is_like_daemon,
            command: self
                .wrapped
                .as_ref()
                .map(|it| Arc::clone(&it.words))
                .unwrap_or_default(),
            workspace: context.origin.workspace.as_ref().map(Into::into),
            introduction: Arc::clone(&context.introduction),
            ..VariableSources::new(Arc::clone(&context.env), home, vault.clone())
        })
    }

    /// Reads its slot for a server, if it has one.
    pub(super) fn read_slot<T>(
        &self,
        server: &str,
        read: impl FnOnce(&Slot) -> Option<T>,
    ) -> Option<T> {
        self.slots.lock().get(server).and_then(read)
    }

    pub(super) fn change_slot<T>(&self, server: &str, change: impl FnOnce(&mut Slot) -> T) -> T {
        let mut slots = self.slots.lock();
        match slots.get_mut(server) {
            Some(slot) => change(slot),
            None => change(slots.entry(server.to_owned()).or_default()),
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

    /// Takes the rest of the task off the shared thread if a look at each server would be long work.
    pub async fn leave_shared_thread_if_many(&self) {
        const MANY_SERVERS: usize = 50;
        if self.around.catalog.config().servers.len() > MANY_SERVERS {
            offload::leave_shared_thread().await;
        }
    }

    /// Starts to watch for changes of what it sees.
    pub fn view_changes(&self) -> ViewChanges {
        ViewChanges {
            snapshots: self.around.catalog.subscribe(),
            contexts: self.context.subscribe(),
            slots: self.slots_changed.subscribe(),
        }
    }

    /// Whether it belongs to one client alone, and ends with that client.
    pub fn is_client(&self) -> bool {
        matches!(self.kind, SessionKind::Window | SessionKind::Http)
    }

    /// Returns the id under which a request reaches servers.
    ///
    /// Callers that share a session are strangers, and each gets a new id so that none is asked
    /// another's questions.
    pub fn caller_id(&self) -> SessionId {
        match self.kind {
            SessionKind::Daemon => SessionId::next(),
            _ => self.window,
        }
    }

    /// Returns the id that holds its pending calls. All commands of one window have the same.
    pub fn owner_id(&self) -> SessionId {
        match self.kind {
            SessionKind::Commands => self.window,
            _ => self.id,
        }
    }

    /// Notes the capabilities that its client has declared, and what its servers are to be told.
    ///
    /// Until a client tells its roots, its folder stands in for them, which is what most clients go
    /// on to answer.
    pub fn introduce(&self, declared: &Value, introduction: Introduction) {
        let features = ClientFeatures::of(declared);
        let known = self.context();
        let gains_roots =
            declared["roots"].is_object() && known.roots.is_none() && self.is_client();
        // The callers of the daemon's sessions are strangers, whose servers must suit them all.
        let is_new = self.kind != SessionKind::Daemon && introduction != *known.introduction;
        if features != known.features || is_new || gains_roots {
            self.change_context(|context| {
                context.features = features;
                if is_new {
                    context.introduction = Arc::new(introduction);
                }
                if gains_roots {
                    let folder = context.directory.as_deref().and_then(root_of);
                    context.roots = Some(folder.into_iter().collect());
                }
            });
        }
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

    /// Notes that the client will be asked for its roots. Until it answers, requests that depend
    /// on the workspace wait briefly.
    pub fn expect_roots(&self) {
        self.change_context(|context| context.awaits_roots = true);
    }

    /// Takes the client's answer to `roots/list`. If it gave none, nothing changes.
    pub async fn set_roots(&self, roots: Option<Arc<[Value]>>) {
        let Some(roots) = roots else {
            return self.change_context(|context| context.awaits_roots = false);
        };
        let known = self.context();
        let workspace = known.workspace_for(&roots);
        let mut exclusions = known.exclusions.clone();
        if exclusions.is_some() && workspace != known.origin.workspace {
            exclusions = self.read_exclusions(workspace.clone()).await;
        }
        self.change_context(|context| {
            let client = context.origin.client.clone();
            context.worktree = workspace.as_ref().and_then(|it| Worktree::of(it.as_ref()));
            context.origin = Arc::new(Origin { client, workspace });
            context.roots = Some(roots);
            context.exclusions = exclusions;
            context.awaits_roots = false;
        });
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
    slots: watch::Receiver<()>,
}

impl ViewChanges {
    /// Waits for the next change. Safe to cancel.
    pub async fn next(&mut self) {
        tokio::select! {
            Ok(()) = self.snapshots.changed() => {}
            Ok(()) = self.contexts.changed() => {}
            Ok(()) = self.slots.changed() => {}
            else => std::future::pending().await,
        }
    }
}
