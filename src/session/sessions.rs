//! The open sessions, and which of them a new client joins.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::binder::Binder;
use super::failure::{Failure, Limit};
use super::handle::{Session, SessionKind, SessionOptions};
use crate::base::home::Home;
use crate::base::{Env, SessionId, current_env, limits};

/// How long a folder's session outlasts its last command.
const COMMANDS_LIFE: Duration = Duration::from_secs(3600);

pub struct Sessions {
    home: Home,
    pub binder: Arc<Binder>,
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
    /// Whether it stays open for the next command in its folder.
    is_reusable: bool,
    users: usize,
    last_joined: Instant,
}

impl Sessions {
    pub fn new(home: &Home, binder: Binder) -> Arc<Self> {
        let binder = Arc::new(binder);
        let session = |kind, env| Session::new(SessionOptions::new(kind, env), home, &binder);
        let own = Arc::new(session(SessionKind::Daemon, current_env()));
        binder.add_session(&own);
        Arc::new(Self {
            own,
            observer: Arc::new(session(SessionKind::Observer, Env::new())),
            open: Mutex::default(),
            home: home.clone(),
            binder,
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
    pub fn all(&self) -> Vec<Arc<Session>> {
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

    /// Opens a session, or lets a command join the one of its folder.
    pub fn open(self: &Arc<Self>, options: SessionOptions) -> Result<SessionGuard, Failure> {
        let guard = |session| SessionGuard {
            session,
            sessions: Arc::clone(self),
        };
        let mut open = self.open.lock();
        let is_command = options.kind == SessionKind::Commands;
        let of_folder = open.values_mut().find(|entry| {
            is_command
                && entry.is_reusable
                && entry.session.context().directory == options.directory
        });
        let mut folders_id = None;
        if let Some(entry) = of_folder {
            entry.last_joined = Instant::now();
            // Other variables may mean other credentials, which a running command must not get.
            let has_same_env = *entry.session.context().env == options.env;
            if has_same_env || entry.users == 0 {
                if !has_same_env {
                    entry
                        .session
                        .change_context(|it| it.env = Arc::new(options.env));
                }
                entry.users += 1;
                return Ok(guard(Arc::clone(&entry.session)));
            }
            folders_id = Some(entry.session.id);
        }

        // Counted by kind, so that `stop` and `status` work when editors have taken every place.
        let of_kind = open
            .values()
            .filter(|entry| entry.session.kind == options.kind);
        if of_kind.count() >= limits::WINDOWS {
            return Err(Failure::Busy(Limit::Sessions));
        }
        let mut session = Session::new(options, &self.home, &self.binder);
        session.scope_id = match session.kind {
            SessionKind::Daemon => self.own.id,
            _ => folders_id.unwrap_or(session.id),
        };
        let session = Arc::new(session);
        let entry = Entry {
            session: Arc::clone(&session),
            is_reusable: is_command && folders_id.is_none(),
            users: 1,
            last_joined: Instant::now(),
        };
        open.insert(session.id, entry);
        self.binder.add_session(&session);
        Ok(guard(session))
    }

    /// Notes that one user of a session has gone, and ends it unless others may use it again.
    fn leave(&self, session: &Session) {
        let mut open = self.open.lock();
        match open.get_mut(&session.id) {
            Some(entry) if entry.is_reusable => entry.users -= 1,
            _ => {
                open.remove(&session.id);
                self.end(session);
            }
        }
    }

    fn end(&self, session: &Session) {
        session.ended.cancel();
        self.binder.remove_session(session.id);
    }

    /// Ends the sessions of folders in which no command has run for a long time.
    pub fn end_unused(&self) {
        let mut open = self.open.lock();
        let unused = open
            .extract_if(|_, entry| entry.users == 0 && entry.last_joined.elapsed() > COMMANDS_LIFE);
        unused.for_each(|(_, entry)| self.end(&entry.session));
    }

    /// Starts what any session needs running, as after a change of the config.
    pub fn warm_all(&self) {
        self.all().iter().for_each(Session::warm);
    }

    /// Returns a session that has an instance of a server, or else the daemon's own.
    pub fn using(&self, server: &str) -> Arc<Session> {
        let has_instance =
            |session: &Arc<Session>| matches!(self.binder.last_bound(session, server), Some(Ok(_)));
        let found = self.all().into_iter().find(has_instance);
        found.unwrap_or_else(|| Arc::clone(&self.own))
    }

    /// Restarts every instance of a server, or else starts that of the session `asking`.
    pub async fn restart(&self, asking: &Session, server: &str) -> Result<(), Failure> {
        self.binder.restart(asking, &self.all(), server).await
    }
}
