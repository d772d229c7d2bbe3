//! The sessions behind `/mcp`, by their `Mcp-Session-Id`.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::base::active::ActiveCount;
use crate::base::{current_env, limits, tasks, text, unguessable};
use crate::mcp::{Modes, Outbox, Queue, RpcSession, Start};
use crate::session::{Failure, Session, SessionKind, SessionOptions, Sessions};
use crate::tools::offer::ReadOnlyTool;

/// Messages that may wait on one event stream.
const STREAM_BUFFER: usize = 32;

pub struct HttpSession {
    pub rpc: RpcSession,
    /// Takes what belongs to no request.
    pub outbox: Outbox,
    /// What `outbox` has queued, for the client's GET.
    pub queue: Arc<tokio::sync::Mutex<Queue>>,
    /// Ends the current GET, which a newer one replaces.
    pub listener: Mutex<CancellationToken>,
    session: Arc<Session>,
    last_used: Mutex<Instant>,
}

impl HttpSession {
    fn new(modes: &Modes, session: &Arc<Session>) -> Arc<Self> {
        let (outbox, queue) = Outbox::new(STREAM_BUFFER);
        let mcp = modes.search(session, ReadOnlyTool::Hidden, outbox.clone(), Start::Fresh);
        Arc::new(Self {
            rpc: RpcSession::new(mcp),
            outbox,
            queue: Arc::new(queue.into()),
            listener: Mutex::default(),
            session: Arc::clone(session),
            last_used: Mutex::new(Instant::now()),
        })
    }
}

pub struct HttpSessions {
    sessions: Arc<Sessions>,
    modes: Arc<Modes>,
    by_id: SessionMap,
    /// One for the stateless clients of each name, so that the history can tell them apart.
    by_client_name: SessionMap,
    /// The session of stateless clients that give no name.
    nameless: Mutex<Arc<HttpSession>>,
}

type SessionMap = Arc<Mutex<HashMap<String, Arc<HttpSession>>>>;

impl HttpSessions {
    pub fn new(sessions: &Arc<Sessions>, modes: &Arc<Modes>) -> Self {
        let nameless = HttpSession::new(modes, sessions.own());
        Self {
            sessions: Arc::clone(sessions),
            modes: Arc::clone(modes),
            by_id: Arc::default(),
            by_client_name: Arc::default(),
            nameless: Mutex::new(nameless),
        }
    }

    /// Finds or opens the session of the stateless clients that give this name.
    pub fn stateless(&self, name: Option<&str>) -> Result<Arc<HttpSession>, Failure> {
        let Some(name) = name.map(|name| text::one_line(name, 100)) else {
            return Ok(Arc::clone(&self.nameless.lock()));
        };
        let mut by_name = self.by_client_name.lock();
        if let Some(session) = by_name.get(&name).filter(|it| !it.rpc.ended.is_cancelled()) {
            return Ok(Arc::clone(session));
        }
        let session =
            self.open_until_unused(SessionKind::Daemon, &self.by_client_name, &name, ())?;
        by_name.insert(name, Arc::clone(&session));
        Ok(session)
    }

    /// Finds a session that has not ended.
    pub fn get(&self, id: &str) -> Option<Arc<HttpSession>> {
        let by_id = self.by_id.lock();
        by_id
            .get(id)
            .filter(|session| !session.rpc.ended.is_cancelled())
            .inspect(|session| *session.last_used.lock() = Instant::now())
            .cloned()
    }

    /// Opens a session, and returns it with its id.
    ///
    /// It counts among `clients` until it is ended or has long been unused.
    pub fn open(&self, clients: &ActiveCount) -> Result<(String, Arc<HttpSession>), Failure> {
        self.make_room();
        let id = unguessable();
        let present = clients.enter();
        let session = self.open_until_unused(SessionKind::Http, &self.by_id, &id, present)?;
        self.by_id.lock().insert(id.clone(), Arc::clone(&session));
        Ok((id, session))
    }

    /// Ends the longest unused session if there are too many, since some clients open one for each
    /// call and close none.
    fn make_room(&self) {
        let mut by_id = self.by_id.lock();
        if by_id.len() < limits::HTTP_SESSIONS {
            return;
        }
        let has_no_call = |it: &HttpSession| {
            it.session.call_slots.available_permits() == limits::CALLS_PER_WINDOW
        };
        let unused = by_id.iter().filter(|(_, it)| has_no_call(it));
        let oldest = unused
            .min_by_key(|(_, it)| *it.last_used.lock())
            .map(|(id, _)| id.clone());
        if let Some(oldest) = oldest.and_then(|id| by_id.remove(&id)) {
            oldest.rpc.ended.cancel();
        }
    }

    /// Opens a session. Once it is ended or has long been unused, it is taken from under `key` in
    /// `map`, and `held` is dropped.
    fn open_until_unused(
        &self,
        kind: SessionKind,
        map: &SessionMap,
        key: &str,
        held: impl Send + 'static,
    ) -> Result<Arc<HttpSession>, Failure> {
        let options = SessionOptions::new(kind, current_env());
        let guard = self.sessions.open(options)?;
        let opened = HttpSession::new(&self.modes, &guard.session);
        let session = Arc::clone(&opened);
        let map = Arc::clone(map);
        let key = key.to_owned();
        tasks::spawn("http session", async move {
            let unused = session
                .rpc
                .requests
                .idle_for(limits::HTTP_SESSION_IDLE_TIME);
            session.rpc.ended.run_until_cancelled(unused).await;
            map.lock()
                .retain(|other_key, other| *other_key != key || !Arc::ptr_eq(other, &session));
            session.rpc.ended.cancel();
            drop((guard, held));
        });
        Ok(opened)
    }

    /// Ends every session and every stateless request, as when the token has changed.
    pub fn end_all(&self) {
        for map in [&self.by_id, &self.by_client_name] {
            for session in map.lock().values() {
                session.rpc.ended.cancel();
            }
        }
        let mut nameless = self.nameless.lock();
        nameless.rpc.ended.cancel();
        *nameless = HttpSession::new(&self.modes, self.sessions.own());
    }
}
