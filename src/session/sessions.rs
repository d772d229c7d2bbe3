//! The open sessions, and which of them a new client joins.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::failure::{Failure, Limit, Outage};
use super::handle::{Session, SessionKind, SessionOptions, Surroundings};
use super::server_state::ServerState;
use super::slot::Purpose;
use crate::base::{Cause, Env, ListingKey, SessionId, blocking, cause, current_env, limits};
use crate::clients::client_of_shell;
use crate::config::Server;
use crate::downstream::{CloseReason, Instance, State};
use crate::launch::is_incidental;
use crate::platform::processes;

/// How long a session of commands outlasts the last of them, unless a server has its state.
const COMMANDS_LIFE: Duration = Duration::from_secs(3600);
/// Variables that tell apart the runs of agents that one terminal or editor has started.
const RUN_VARIABLES: [&str; 7] = [
    "CLAUDE_CODE_SESSION_ID",
    "CODEX_THREAD_ID",
    "COPILOT_AGENT_SESSION_ID",
    "GEMINI_SESSION_ID",
    "OPENCODE_RUN_ID",
    "QWEN_CODE_SESSION_ID",
    "TMUX_PANE",
];

pub struct Sessions {
    pub around: Arc<Surroundings>,
    own: Arc<Session>,
    observer: Arc<Session>,
    open: Mutex<HashMap<SessionId, Entry>>,
}

/// Keeps a session open until it is dropped.
pub struct SessionGuard {
    pub session: Arc<Session>,
    sessions: Arc<Sessions>,
}

impl Drop for SessionGuard {
    fn drop(&mut self) {
        self.sessions.leave(&self.session);
    }
}

struct Entry {
    session: Arc<Session>,
    /// Set if it stays open for the next command of this terminal.
    terminal: Option<u32>,
    users: usize,
    last_joined: Instant,
}

impl Entry {
    /// Whether a command with these options runs in the same window.
    fn is_window_of(&self, options: &SessionOptions) -> bool {
        let context = self.session.context();
        self.terminal == options.terminal
            && context.directory == options.directory
            && client_of_shell(&context.env) == client_of_shell(&options.env)
            && RUN_VARIABLES
                .iter()
                .all(|name| context.env.get(*name) == options.env.get(*name))
    }

    /// Other variables may mean other credentials, which the running servers do not have.
    fn has_variables_of(&self, options: &SessionOptions) -> bool {
        let matters = |(name, _): &(&String, &String)| !is_incidental(name);
        self.session
            .context()
            .env
            .iter()
            .filter(matters)
            .eq(options.env.iter().filter(matters))
    }
}

impl Sessions {
    pub fn new(around: Surroundings) -> Arc<Self> {
        let around = Arc::new(around);
        let session =
            |kind, env| Arc::new(Session::new(SessionOptions::new(kind, env), None, &around));
        Arc::new(Self {
            own: session(SessionKind::Daemon, current_env()),
            observer: session(SessionKind::Observer, Env::new()),
            open: Mutex::default(),
            around,
        })
    }

    /// Returns the session of the daemon itself, and of HTTP callers that have none.
    pub fn own(&self) -> &Arc<Session> {
        &self.own
    }

    /// Returns the dashboard's session, which sees every server.
    pub fn observer(&self) -> &Arc<Session> {
        &self.observer
    }

    /// Returns every session that can have instances.
    fn all(&self) -> Vec<Arc<Session>> {
        let open = self.open.lock();
        let sessions = open.values().map(|entry| &entry.session);
        sessions.chain([&self.own]).cloned().collect()
    }

    /// Returns the sessions of editors and HTTP clients, oldest first.
    pub fn clients(&self) -> Vec<Arc<Session>> {
        let mut sessions = self.all();
        sessions.retain(|session| session.is_client());
        sessions.sort_by_key(|session| session.id);
        sessions
    }

    /// Opens a session, or lets a command join the one of its terminal.
    pub fn open(self: &Arc<Self>, options: SessionOptions) -> Result<SessionGuard, Failure> {
        let guard = |session| SessionGuard {
            session,
            sessions: Arc::clone(self),
        };
        let mut open = self.open.lock();
        let mut window = (options.kind == SessionKind::Daemon).then_some(self.own.id);
        if options.terminal.is_some() {
            for entry in open
                .values_mut()
                .filter(|entry| entry.is_window_of(&options))
            {
                if entry.has_variables_of(&options) {
                    entry.users += 1;
                    entry.last_joined = Instant::now();
                    return Ok(guard(Arc::clone(&entry.session)));
                }
                window = Some(entry.session.window);
            }
        }
        // Counted by kind, so that `stop` and `status` work when editors have taken every place.
        let of_kind = || {
            open.values()
                .filter(|entry| entry.session.kind == options.kind)
        };
        if of_kind().count() >= limits::WINDOWS {
            let unused = of_kind().filter(|entry| entry.users == 0);
            let oldest = unused.min_by_key(|entry| (entry.session.has_state(), entry.last_joined));
            let oldest = Arc::clone(&oldest.ok_or(Failure::Busy(Limit::Sessions))?.session);
            open.remove(&oldest.id);
            oldest.end();
        }
        let terminal = options.terminal;
        let session = Arc::new(Session::new(options, window, &self.around));
        let entry = Entry {
            session: Arc::clone(&session),
            terminal,
            users: 1,
            last_joined: Instant::now(),
        };
        open.insert(session.id, entry);
        Ok(guard(session))
    }

    /// Notes that one user of a session has gone, and ends it unless others may use it again.
    fn leave(&self, session: &Session) {
        let mut open = self.open.lock();
        match open.get_mut(&session.id) {
            Some(entry) if entry.terminal.is_some() => entry.users -= 1,
            _ => {
                open.remove(&session.id);
                session.end();
            }
        }
    }

    /// Ends the sessions of commands whose terminal has closed, or that have long been unused.
    pub async fn end_unused(&self) {
        let terminals =
            HashSet::<u32>::from_iter(self.open.lock().values().filter_map(|it| it.terminal));
        if terminals.is_empty() {
            return;
        }
        let closed = move || {
            Vec::from_iter(
                terminals
                    .into_iter()
                    .filter(|id| !processes::is_running(*id)),
            )
        };
        let closed = blocking(closed).await;
        let is_over = |entry: &Entry| {
            let is_forgotten =
                entry.last_joined.elapsed() > COMMANDS_LIFE && !entry.session.has_called();
            entry.users == 0
                && (is_forgotten || entry.terminal.is_some_and(|it| closed.contains(&it)))
        };
        for (_, entry) in self.open.lock().extract_if(|_, entry| is_over(entry)) {
            entry.session.end();
        }
    }

    /// Whether a running server may hold the state of some session.
    pub fn have_state(&self) -> bool {
        self.all().iter().any(|session| session.has_state())
    }

    /// Brings every window's servers up to date, as after a change of the config. The daemon's own
    /// are prepared for `own_purpose` while no window is open.
    pub fn prepare_all(&self, own_purpose: Purpose) {
        let windows = self.clients();
        for window in windows.iter().filter(|it| it.context().is_introduced) {
            window.prepare_soon(Purpose::Listings);
        }
        self.own.prepare(
            if windows.is_empty() {
                own_purpose
            } else {
                Purpose::Eager
            },
            None,
        );
    }

    /// Has each server listed that never was and needs no project, for a person who is watching.
    pub fn list_unlisted(&self) {
        let view = self.observer.view_now();
        let is_untried = |server: &&Arc<Server>| {
            let needs_window =
                server.uses_workspace || server.is_moved() || server.wrapped.is_some();
            !needs_window
                && !view.is_listed(server)
                && view.state_of(server).state == ServerState::Idle
                && self.any_error(server).is_none()
        };
        for server in view.servers().filter(is_untried) {
            self.own.prepare(Purpose::Overview, Some(&server.name));
        }
    }

    /// Ends the process of one instance, and starts it again for a session that uses it.
    async fn restart_one(&self, instance: &Arc<Instance>) -> Result<(), Failure> {
        let name = instance.server.load().name.clone();
        instance.reset(CloseReason::Restarted).await;
        let uses_it = |session: &Arc<Session>| {
            session
                .read_slot(&name, |slot| slot.instance.clone())
                .is_some_and(|it| Arc::ptr_eq(&it, instance))
        };
        match self.all().into_iter().find(uses_it) {
            Some(session) => session.route(&name).await.map(drop),
            None => Ok(()),
        }
    }

    /// Ends the processes of a server, or that of one instance, and fails their calls.
    pub async fn kill(&self, target: &str) -> Result<(), Failure> {
        match self.instance_named(target) {
            Some(instance) => instance.reset(CloseReason::Killed).await,
            None => {
                self.observer.view_now().server(target)?;
                self.around.pool.reset(target, CloseReason::Killed).await;
            }
        }
        Ok(())
    }

    /// Finds the instance that has this number or process id, unless a server has it as its name.
    fn instance_named(&self, target: &str) -> Option<Arc<Instance>> {
        let number = target
            .parse()
            .ok()
            .filter(|_| self.observer.view_now().named(target).is_none())?;
        let all = self.around.pool.instances();
        let by_number = all.iter().find(|it| it.number == number);
        by_number
            .or_else(|| all.iter().find(|it| it.process_id() == Some(number)))
            .cloned()
    }

    /// Returns the keys of the listings that sessions are shown.
    pub fn listing_keys(&self) -> HashSet<ListingKey> {
        let mut keys = HashSet::new();
        for session in self.all() {
            let slots = session.slots.lock();
            let resolutions = slots.values().filter_map(|slot| slot.resolution.as_ref());
            keys.extend(resolutions.filter_map(|it| it.outcome.clone()?.ok()));
        }
        keys
    }

    /// Returns why some session cannot start a server, if that is so.
    pub fn any_error(&self, server: &Server) -> Option<Cause> {
        let error = |session: &Arc<Session>| {
            session.read_slot(&server.name, |slot| {
                slot.resolution_of(server)?.outcome.clone()?.err()
            })
        };
        self.all().iter().find_map(error)
    }

    /// Returns a session that has an instance of a server, or else the daemon's own.
    pub fn using(&self, server: &str) -> Arc<Session> {
        let has_instance = |session: &Arc<Session>| {
            session
                .read_slot(server, |slot| slot.instance.clone())
                .is_some()
        };
        let found = self.all().into_iter().find(has_instance);
        found.unwrap_or_else(|| Arc::clone(&self.own))
    }

    /// Ends every process of a server, and starts it again for the sessions that had one. If none
    /// had, it is started for `asking`.
    pub async fn restart(&self, asking: Option<&Arc<Session>>, name: &str) -> Result<(), Failure> {
        if let Some(instance) = self.instance_named(name) {
            return self.restart_one(&instance).await;
        }
        let view = self.observer.view_now();
        let server = Arc::clone(view.server(name)?);
        if server.entry.disabled {
            return Err(Failure::unavailable(
                name,
                Outage::Other(cause!("it is disabled")),
            ));
        }
        let asking = asking.filter(|_| server.wrapped.is_none());
        if server.wrapped.is_none() {
            view.runnable_server(name)?;
        }
        self.around.login_shell.refresh();
        self.around.login_shell.settled().await;

        let mut users = self.all();
        for keeper in users.iter().filter_map(|session| session.keeper.as_ref()) {
            keeper.end_unclaimed(|kept| kept.server == name);
        }
        users.retain(|session| {
            let instance = session.read_slot(name, |slot| {
                slot.instance.clone().filter(|it| !it.is_retired())
            });
            instance.is_some_and(|it| {
                it.is_live() || (session.is_client() && !matches!(it.state(), State::Idle))
            })
        });
        if users.is_empty() {
            users.extend(asking.cloned());
        }
        self.around.pool.reset(name, CloseReason::Restarted).await;
        let routes = join_all(users.iter().map(|session| session.route(name))).await;
        routes.into_iter().try_for_each(|route| route.map(drop))
    }
}
