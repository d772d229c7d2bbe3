//! One client of the router: an editor's window, an HTTP session, or the commands of one folder.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use arc_swap::{ArcSwap, ArcSwapOption};
use lru::LruCache;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{Semaphore, watch};
use tokio::time::Instant;

use crate::base::files::as_workspace;
use crate::base::{Env, SessionId, limits, text};
use crate::clients::{self, Exclusion, Exclusions};
use crate::config::Server;
use crate::downstream::{Connection, ListingOwner};
use crate::launch::root_of;
use crate::launch::variables::WindowClient;
use crate::stats::Origin;
use crate::wire::{ClientFeatures, LOG_LEVELS};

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

/// How a session presents servers.
pub enum Mode {
    /// Through the meta-tools.
    Search {
        /// Whether `execute_read_only` is among them.
        has_read_only_tool: bool,
    },
    /// One server as itself.
    Direct(Direct),
}

pub struct Direct {
    pub server: String,
    /// Whether the handshake waits for the server to run, even if its listing is cached.
    pub waits: bool,
}

/// What a client says of itself when it connects.
pub struct SessionOptions {
    pub kind: SessionKind,
    pub env: Env,
    /// The folder that it runs in.
    pub directory: Option<PathBuf>,
    /// The only servers that it may see.
    pub only: Option<Vec<String>>,
    pub mode: Mode,
    /// The id of its client, from `connect --client`.
    pub client: Option<String>,
}

impl SessionOptions {
    /// Describes a client that has no folder and sees every server.
    pub fn new(kind: SessionKind, env: Env) -> Self {
        let mode = Mode::Search {
            has_read_only_tool: false,
        };
        Self {
            kind,
            env,
            directory: None,
            only: None,
            mode,
            client: None,
        }
    }
}

pub struct Session {
    pub id: SessionId,
    pub kind: SessionKind,
    pub opened: Instant,
    /// Whose instances of `session`-scoped servers it uses. That is its own id, except for a
    /// command that could not join its folder's session.
    pub scope_id: SessionId,
    pub env: ArcSwap<Env>,
    pub directory: Option<PathBuf>,
    pub only: Option<Vec<String>>,
    pub mode: Mode,
    /// Which client it belongs to, once that is known.
    pub client: OnceLock<WindowClient>,
    /// The client's roots, or `None` if it does not support roots.
    pub roots: Mutex<Option<Arc<[Value]>>>,
    /// The servers that its client must not reach through search.
    pub exclusions: ArcSwapOption<Exclusions>,
    pub call_slots: Semaphore,
    /// Resources that its results linked to, and the server of each.
    pub links: Mutex<LruCache<String, Arc<str>>>,
    /// As the client set it with `logging/setLevel`.
    pub log_level: ArcSwapOption<String>,
    /// In direct mode, the connection that it used last.
    pub connection: watch::Sender<Weak<Connection>>,
    /// All that its client, or any of the callers that share it, has declared.
    pub client_features: Mutex<ClientFeatures>,
    /// By server name, the instance whose listing it is shown.
    pub instances: Mutex<HashMap<String, ListingOwner>>,
    origin: ArcSwap<Origin>,
    awaits_roots: watch::Sender<bool>,
}

impl Session {
    pub fn new(options: SessionOptions) -> Self {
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
            only: match &options.mode {
                Mode::Direct(direct) => Some(vec![direct.server.clone()]),
                Mode::Search { .. } => options.only,
            },
            mode: options.mode,
            client: options
                .client
                .map(clients::window_client)
                .map_or_else(OnceLock::new, OnceLock::from),
            roots: Mutex::default(),
            client_features: Mutex::default(),
            instances: Mutex::default(),
            log_level: ArcSwapOption::empty(),
            connection: watch::Sender::default(),
            exclusions: ArcSwapOption::empty(),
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

    /// Returns its server, if it is in direct mode.
    pub fn direct(&self) -> Option<&Direct> {
        match &self.mode {
            Mode::Direct(direct) => Some(direct),
            Mode::Search { .. } => None,
        }
    }

    pub fn client_features(&self) -> ClientFeatures {
        *self.client_features.lock()
    }

    /// Notes which instance of a server it has.
    pub fn note_instance(&self, server: &str, owner: &ListingOwner) {
        let mut instances = self.instances.lock();
        match instances.get_mut(server) {
            Some(known) => known.clone_from(owner),
            None => drop(instances.insert(server.to_owned(), owner.clone())),
        }
    }

    /// Whether it lists `execute_read_only`.
    pub fn has_read_only_tool(&self) -> bool {
        matches!(
            self.mode,
            Mode::Search {
                has_read_only_tool: true
            }
        )
    }

    /// Notes that the client supports roots. Until it tells them, its folder stands in for them,
    /// which is what most clients go on to answer.
    pub fn assume_roots(&self) {
        let guess = || {
            self.directory
                .as_deref()
                .and_then(root_of)
                .into_iter()
                .collect()
        };
        self.roots.lock().get_or_insert_with(guess);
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

    pub fn set_log_level(&self, level: &str) {
        self.log_level.store(Some(Arc::new(level.to_owned())));
    }

    /// Returns the lowest level of servers' log messages that reach the client, if any do.
    ///
    /// In direct mode a client that has set no level gets whatever its server sends.
    pub fn log_level(&self) -> Option<String> {
        let set = self.log_level.load().as_deref().cloned();
        set.or_else(|| self.direct().map(|_| LOG_LEVELS[0].to_owned()))
    }

    /// Returns a receiver that has, in direct mode, the connection that the session used last.
    pub fn connections(&self) -> watch::Receiver<Weak<Connection>> {
        self.connection.subscribe()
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

    /// Returns the workspace that these roots give: the first root, or else the client's folder.
    pub fn workspace_for(&self, roots: Option<&[Value]>) -> Option<String> {
        let first = roots
            .into_iter()
            .flatten()
            .find_map(|root| folder_of(root["uri"].as_str()?));
        first
            .as_deref()
            .and_then(as_workspace)
            .or_else(|| self.directory.as_deref().and_then(as_workspace))
    }

    /// Takes the client's answer to `roots/list`, or `None` if it gave none.
    pub fn set_roots(&self, roots: Option<Arc<[Value]>>) {
        let workspace = self.workspace_for(roots.as_deref());
        if roots.is_some() {
            *self.roots.lock() = roots;
        }
        let client = self.origin().client.clone();
        self.origin.store(Arc::new(Origin { client, workspace }));
        self.awaits_roots.send_replace(false);
    }

    pub fn is_awaiting_roots(&self) -> bool {
        *self.awaits_roots.borrow()
    }

    /// Waits for the client's roots, and stops expecting them if they do not come in time.
    pub async fn wait_for_roots(&self) {
        let mut awaits_roots = self.awaits_roots.subscribe();
        let _ = tokio::time::timeout(ROOTS_WAIT, awaits_roots.wait_for(|awaits| !awaits)).await;
        self.awaits_roots.send_replace(false);
    }

    /// Whether `connect --servers` lets it see this name.
    pub fn admits(&self, server: &str) -> bool {
        self.only
            .as_ref()
            .is_none_or(|only| only.iter().any(|name| name == server))
    }

    /// Whether a server is on offer to it, going by `--servers`, its workspace and its client.
    pub fn sees(&self, server: &Server) -> bool {
        self.kind == SessionKind::Observer
            || (self.is_within_reach(server) && self.exclusion(server).is_none())
    }

    /// Whether `--servers` and the server's `workspaces` allow it here.
    pub fn is_within_reach(&self, server: &Server) -> bool {
        let origin = self.origin.load();
        // The home folder is no workspace, and a server can still be tied to it.
        let folder = origin
            .workspace
            .as_deref()
            .map(Path::new)
            .or(self.directory.as_deref());
        self.admits(&server.name) && server.is_offered_in(folder)
    }

    /// Returns why its client must not reach a server through search, if it must not.
    pub fn exclusion(&self, server: &Server) -> Option<Exclusion> {
        self.exclusions.load().as_ref()?.of(server)
    }
}

fn folder_of(uri: &str) -> Option<PathBuf> {
    let from_url = url::Url::parse(uri)
        .ok()
        .and_then(|url| url.to_file_path().ok());
    // Some editors send a plain path.
    from_url.or_else(|| Some(PathBuf::from(uri)).filter(|path| path.is_absolute()))
}
