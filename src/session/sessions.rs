//! The open sessions, and which of them a new client joins.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::failure::{Failure, Limit};
use super::handle::{Session, SessionKind, SessionOptions};
use crate::base::{Env, SessionId, current_env, limits};

/// How long a folder's session outlasts its last command.
const COMMANDS_LIFE: Duration = Duration::from_secs(3600);

pub struct Sessions {
    own: Arc<Session>,
    observer: Arc<Session>,
    open: Mutex<HashMap<SessionId, Entry>>,
}

struct Entry {
    session: Arc<Session>,
    /// Whether it stays open for the next command in its folder.
    is_reusable: bool,
    users: usize,
    last_joined: Instant,
}

impl Sessions {
    pub fn new() -> Self {
        let session = |kind, env| Arc::new(Session::new(SessionOptions::new(kind, env)));
        Self {
            own: session(SessionKind::Daemon, current_env()),
            observer: session(SessionKind::Observer, Env::new()),
            open: Mutex::default(),
        }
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
    pub fn open(&self, options: SessionOptions) -> Result<Arc<Session>, Failure> {
        let mut open = self.open.lock();
        let is_command = options.kind == SessionKind::Commands;
        let of_folder = open.values_mut().find(|entry| {
            is_command && entry.is_reusable && entry.session.directory == options.directory
        });
        let mut folders_id = None;
        if let Some(entry) = of_folder {
            entry.last_joined = Instant::now();
            // Other variables may mean other credentials, which a running command must not get.
            let has_same_env = **entry.session.env.load() == options.env;
            if has_same_env || entry.users == 0 {
                if !has_same_env {
                    entry.session.env.store(Arc::new(options.env));
                }
                entry.users += 1;
                return Ok(Arc::clone(&entry.session));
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
        let mut session = Session::new(options);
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
        Ok(session)
    }

    /// Notes that one user of a session has gone. Returns true if that closed it.
    pub fn leave(&self, session: &Session) -> bool {
        let mut open = self.open.lock();
        match open.get_mut(&session.id) {
            None => false,
            Some(entry) if entry.is_reusable => {
                entry.users -= 1;
                false
            }
            Some(_) => open.remove(&session.id).is_some(),
        }
    }

    /// Closes and returns the sessions of folders in which no command has run for a long time.
    pub fn remove_unused(&self) -> Vec<Arc<Session>> {
        let mut open = self.open.lock();
        let unused = open
            .extract_if(|_, entry| entry.users == 0 && entry.last_joined.elapsed() > COMMANDS_LIFE);
        unused.map(|(_, entry)| entry.session).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn command(token: &str) -> SessionOptions {
        let env = Env::from([("TOKEN".to_owned(), token.to_owned())]);
        SessionOptions::new(SessionKind::Commands, env)
    }

    #[tokio::test]
    async fn commands_in_one_folder_share_a_session() {
        let sessions = Sessions::new();
        let first = sessions.open(command("a")).unwrap();
        assert!(!sessions.leave(&first));
        assert_eq!(sessions.open(command("b")).unwrap().id, first.id);
    }

    #[tokio::test]
    async fn a_running_command_keeps_its_variables() {
        let sessions = Sessions::new();
        let running = sessions.open(command("a")).unwrap();
        let other = sessions.open(command("b")).unwrap();
        assert_eq!(running.env.load()["TOKEN"], "a");
        assert_eq!(other.scope_id, running.id);
        assert!(sessions.leave(&other));
    }
}
