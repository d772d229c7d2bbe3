//! One client of the router, and all that is kept for it.

use std::collections::{HashMap, VecDeque};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::time::Duration;

use arc_swap::ArcSwap;
use futures::FutureExt;
use futures::future::BoxFuture;
use lru::LruCache;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{Semaphore, watch};
use tokio::time::Instant;

use super::binding::Binding;
use super::choosing::RecentSearch;
use super::{Failure, Router};
use crate::base::{Env, Json, files, limits, text};
use crate::config::Server;
use crate::downstream::Caller;
use crate::stats::Origin;
use crate::wire::{self, RpcError};

/// How long a request waits for a client that was asked for its roots.
const ROOTS_WAIT: Duration = Duration::from_secs(2);
const COMMAND_WINDOW_LIFE: Duration = Duration::from_secs(3600);
const LINKS: NonZeroUsize = NonZeroUsize::new(4096).expect("not zero");

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum WindowKind {
    /// One connection or session. The servers that it calls keep running until it ends.
    Session,
    /// All commands run in one directory.
    Commands,
    /// The daemon's own.
    Shared,
    /// The dashboard's, which sees every server and starts none.
    Observer,
}

/// What a client brings.
pub struct Arrival {
    pub kind: WindowKind,
    pub env: Env,
    pub directory: Option<PathBuf>,
    /// The only servers that it may see.
    pub only: Option<Vec<String>>,
}

pub struct Window {
    pub id: u64,
    /// Whose session-scoped servers it gets: its own, unless it stands in for a directory's window.
    pub(super) session: u64,
    /// Who is using it now. Only a directory's window is ever without.
    users: AtomicUsize,
    pub(super) kind: WindowKind,
    pub(super) env: ArcSwap<Env>,
    directory: Option<PathBuf>,
    pub(super) only: Option<Vec<String>>,
    origin: ArcSwap<Origin>,
    awaits_roots: watch::Sender<bool>,
    pub(super) call_slots: Semaphore,
    pub(super) opened: Mutex<Instant>,
    /// By server name; `None` once the window has closed.
    pub(super) bindings: Mutex<Option<HashMap<String, Binding>>>,
    /// Newest first.
    pub(super) searches: Mutex<VecDeque<RecentSearch>>,
    /// Resources that results linked to, and whose they are.
    pub(super) links: Mutex<LruCache<String, Arc<str>>>,
}

fn next_id() -> u64 {
    static LAST_ID: AtomicU64 = AtomicU64::new(0);
    LAST_ID.fetch_add(1, Ordering::Relaxed) + 1
}

/// `/` and the user's home are where editors start a process when they have no project.
pub fn as_workspace(folder: &Path) -> Option<String> {
    let folder = files::canonical(folder);
    let is_home = std::env::home_dir().is_some_and(|home| files::canonical(&home) == folder);
    (folder.parent().is_some() && !is_home).then(|| folder.to_string_lossy().into_owned())
}

impl Window {
    pub(super) fn new(
        Arrival {
            kind,
            env,
            directory,
            only,
        }: Arrival,
    ) -> Self {
        // Bounded afterwards, so that it starts with no memory.
        let mut links = LruCache::unbounded();
        links.resize(LINKS);
        let id = next_id();
        Self {
            id,
            session: id,
            users: AtomicUsize::new(1),
            env: ArcSwap::from_pointee(env),
            origin: ArcSwap::from_pointee(Origin {
                client: None,
                workspace: directory.as_deref().and_then(as_workspace),
            }),
            awaits_roots: watch::Sender::new(false),
            call_slots: Semaphore::new(limits::CALLS_PER_WINDOW),
            opened: Mutex::new(Instant::now()),
            bindings: Mutex::new(Some(HashMap::new())),
            searches: Mutex::default(),
            links: Mutex::new(links),
            kind,
            directory,
            only,
        }
    }

    pub fn origin(&self) -> Arc<Origin> {
        self.origin.load_full()
    }

    /// For a caller that shares this window with strangers, whose questions must not reach it.
    pub fn caller_id(&self) -> u64 {
        if self.is_session() {
            self.id
        } else {
            next_id()
        }
    }

    pub fn is_session(&self) -> bool {
        self.kind == WindowKind::Session
    }

    fn is_stand_in(&self) -> bool {
        self.session != self.id
    }

    /// Changes when the workspace may have.
    pub fn moves(&self) -> watch::Receiver<bool> {
        self.awaits_roots.subscribe()
    }

    pub fn name_client(&self, name: &str) {
        let origin = self.origin.load();
        if origin.client.as_deref() != Some(name) {
            self.origin.store(Arc::new(Origin {
                client: Some(text::one_line(name, 100)),
                workspace: origin.workspace.clone(),
            }));
        }
    }

    /// Requests that depend on the workspace wait, briefly, for [`Router::set_root`].
    pub fn expect_roots(&self) {
        self.awaits_roots.send_replace(true);
    }

    pub(super) fn is_awaiting_roots(&self) -> bool {
        *self.awaits_roots.borrow()
    }

    pub(super) async fn roots_known(&self) {
        let _ = tokio::time::timeout(ROOTS_WAIT, async {
            self.awaits_roots
                .subscribe()
                .wait_for(|awaits| !awaits)
                .await
                .is_ok()
        })
        .await;
        self.awaits_roots.send_replace(false);
    }

    pub(super) fn admits(&self, server: &str) -> bool {
        self.only
            .as_ref()
            .is_none_or(|only| only.iter().any(|name| name == server))
    }

    pub(super) fn sees(&self, server: &Server) -> bool {
        self.kind == WindowKind::Observer
            || self.admits(&server.name)
                && server.is_offered_in(self.origin.load().workspace.as_deref().map(Path::new))
    }
}

impl Router {
    /// The caller ends with [`Router::leave_window`], and calls [`Router::warm`] once the
    /// client has introduced itself.
    pub fn open_window(&self, arrival: Arrival) -> Result<Arc<Window>, Failure> {
        let mut windows = self.windows.lock();
        let is_same_place = |it: &&Arc<Window>| {
            [it.kind, arrival.kind] == [WindowKind::Commands; 2]
                && it.directory == arrival.directory
                && !it.is_stand_in()
        };
        let standing = windows.values().find(is_same_place);
        if let Some(window) = standing {
            *window.opened.lock() = Instant::now();
            // A command with other variables, and so perhaps other credentials, must not change a running one's.
            let is_alike = **window.env.load() == arrival.env;
            if is_alike || window.users.load(Ordering::Relaxed) == 0 {
                window.users.fetch_add(1, Ordering::Relaxed);
                if !is_alike {
                    window.env.store(Arc::new(arrival.env));
                }
                return Ok(Arc::clone(window));
            }
        }
        // By kind, so that `stop` and `status` get through when editors have taken every place.
        if windows
            .values()
            .filter(|window| window.kind == arrival.kind)
            .count()
            >= limits::WINDOWS
        {
            return Err(Failure::Busy(format!(
                "the router serves {} windows, which is the limit",
                limits::WINDOWS
            )));
        }
        let mut window = Window::new(arrival);
        window.session = standing.map_or(window.id, |standing| standing.id);
        let window = Arc::new(window);
        windows.insert(window.id, Arc::clone(&window));
        Ok(window)
    }

    /// A session's window ends with it. Those of directories and of the daemon outlast each caller.
    pub fn leave_window(&self, window: &Window) {
        if window.is_session() || window.is_stand_in() {
            self.close_window(window);
        } else if window.kind == WindowKind::Commands {
            window.users.fetch_sub(1, Ordering::Relaxed);
        }
    }

    fn close_window(&self, window: &Window) {
        self.windows.lock().remove(&window.id);
        drop(window.bindings.lock().take());
        let others = self.all_windows();
        self.pool.window_closed(window.id, |instance| {
            others.iter().any(|other| other.is_bound_to(instance))
        });
    }

    pub(super) fn close_unused_command_windows(&self) {
        let is_unused = |it: &&Arc<Window>| {
            it.users.load(Ordering::Relaxed) == 0
                && it.opened.lock().elapsed() > COMMAND_WINDOW_LIFE
        };
        self.all_windows()
            .iter()
            .filter(is_unused)
            .for_each(|window| self.close_window(window));
    }

    /// `None` where the client has no roots.
    pub fn set_root(self: &Arc<Self>, window: &Arc<Window>, root: Option<&Path>) {
        let workspace = root
            .and_then(as_workspace)
            .or_else(|| window.directory.as_deref().and_then(as_workspace));
        window.origin.store(Arc::new(Origin {
            client: window.origin().client.clone(),
            workspace,
        }));
        window.awaits_roots.send_replace(false);
        self.warm(window);
    }

    pub(super) fn all_windows(&self) -> Vec<Arc<Window>> {
        self.windows
            .lock()
            .values()
            .chain([&self.own_window])
            .cloned()
            .collect()
    }

    /// Editors and HTTP sessions.
    pub fn sessions(&self) -> Vec<Arc<Window>> {
        let mut sessions = self.all_windows();
        sessions.retain(|window| window.kind == WindowKind::Session);
        sessions.sort_by_key(|window| window.id);
        sessions
    }
}

/// A caller with nobody behind it to ask or tell.
pub struct Unattended(u64);

impl Unattended {
    pub fn new() -> Self {
        Self(next_id())
    }
}

impl Caller for Unattended {
    fn window_id(&self) -> u64 {
        self.0
    }

    fn capabilities(&self) -> &Value {
        &Value::Null
    }

    fn log_level(&self) -> Option<String> {
        None
    }

    fn notify(&self, _: &str, _: Json) {}

    fn ask(&self, _: Json) -> BoxFuture<'_, Result<Json, RpcError>> {
        std::future::ready(Err(wire::unknown_method("elicitation/create"))).boxed()
    }
}
