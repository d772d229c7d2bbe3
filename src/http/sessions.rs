//! The sessions behind `/mcp`, by their `Mcp-Session-Id`.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::base::presence::Presence;
use crate::base::{current_env, limits, tasks, unguessable};
use crate::mcp::{McpSession, Outbox, RpcSession};
use crate::router::{Failure, Router, Session, SessionKind, SessionOptions};
use crate::wire::Message;

/// Messages that may wait on one event stream.
const STREAM_BUFFER: usize = 32;

pub struct HttpSession {
    pub rpc: RpcSession,
    /// Takes what belongs to no request.
    pub outbox: Outbox,
    /// What `outbox` has queued, for the client's GET.
    pub queue: Arc<tokio::sync::Mutex<mpsc::Receiver<Message>>>,
    /// Ends the current GET, which a newer one replaces.
    pub listener: Mutex<CancellationToken>,
    mcp: Arc<McpSession>,
}

impl HttpSession {
    fn new(router: &Arc<Router>, session: Arc<Session>) -> Arc<Self> {
        let (outbox, queue) = Outbox::new(STREAM_BUFFER);
        let mcp = McpSession::new(Arc::clone(router), session, outbox.clone());
        Arc::new(Self {
            rpc: RpcSession::new(mcp.clone()),
            outbox,
            queue: Arc::new(queue.into()),
            listener: Mutex::default(),
            mcp,
        })
    }

    fn end(&self) {
        self.rpc.ended.cancel();
        self.mcp.end();
    }
}

pub struct HttpSessions {
    router: Arc<Router>,
    by_id: Arc<Mutex<HashMap<String, Arc<HttpSession>>>>,
    /// The one session of all stateless callers.
    stateless: Mutex<Arc<HttpSession>>,
}

impl HttpSessions {
    pub fn new(router: &Arc<Router>) -> Self {
        let stateless = HttpSession::new(router, Arc::clone(router.sessions.own()));
        Self {
            router: Arc::clone(router),
            by_id: Arc::default(),
            stateless: Mutex::new(stateless),
        }
    }

    pub fn stateless(&self) -> Arc<HttpSession> {
        Arc::clone(&self.stateless.lock())
    }

    /// Finds a session that has not ended.
    pub fn get(&self, id: &str) -> Option<Arc<HttpSession>> {
        let by_id = self.by_id.lock();
        by_id
            .get(id)
            .filter(|session| !session.rpc.ended.is_cancelled())
            .cloned()
    }

    /// Opens a session, and returns it with its id.
    ///
    /// It counts among `clients` until it is ended or has long been unused.
    pub fn open(&self, clients: &Presence) -> Result<(String, Arc<HttpSession>), Failure> {
        let options = SessionOptions::new(SessionKind::Client, current_env());
        let session = HttpSession::new(&self.router, self.router.open_session(options)?);
        let id = unguessable();
        self.by_id.lock().insert(id.clone(), Arc::clone(&session));
        let opened = (id.clone(), Arc::clone(&session));

        let by_id = Arc::clone(&self.by_id);
        let present = clients.enter();
        tasks::spawn("http session", async move {
            let unused = session
                .rpc
                .requests
                .idle_for(limits::HTTP_SESSION_IDLE_TIME);
            session.rpc.ended.run_until_cancelled(unused).await;
            by_id.lock().remove(&id);
            session.end();
            drop(present);
        });
        Ok(opened)
    }

    /// Ends every session and every stateless request, as when the token has changed.
    pub fn end_all(&self) {
        for session in self.by_id.lock().values() {
            session.rpc.ended.cancel();
        }
        let mut stateless = self.stateless.lock();
        stateless.end();
        *stateless = HttpSession::new(&self.router, Arc::clone(self.router.sessions.own()));
    }
}
