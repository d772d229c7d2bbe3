//! What holds for every transport to a server: its queues are bounded, a large message is written
//! off the shared thread, and a request that is given up before it has left never leaves.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rmcp::RoleClient;
use rmcp::model::{
    ClientJsonRpcMessage, ClientRequest, ClientResult, GetExtensions, JsonRpcMessage,
    ServerJsonRpcMessage,
};
use rmcp::transport::Transport;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::adapter::from_rmcp;
use crate::base::{limits, offload};
use crate::downstream::connection::Inbox;

/// Settles whether a request leaves for its server or is given up first.
#[derive(Default)]
pub struct Departure {
    has_left: AtomicBool,
    pub given_up: CancellationToken,
}

impl Departure {
    /// Returns the departure of a message. One that is no request is never given up.
    pub fn of(message: &ClientJsonRpcMessage) -> Arc<Self> {
        match message {
            JsonRpcMessage::Request(it) => it.request.extensions().get().cloned(),
            _ => None,
        }
        .unwrap_or_default()
    }

    /// Notes that the first byte is about to be written. Returns false if it is too late for that.
    pub fn leave(&self) -> bool {
        self.has_left.store(true, Ordering::SeqCst);
        !self.given_up.is_cancelled()
    }

    /// Gives the request up. Returns true if it may have left, so that the server must be told.
    pub fn give_up(&self) -> bool {
        self.given_up.cancel();
        self.has_left.load(Ordering::SeqCst)
    }
}

/// Wraps a transport in the rules above.
pub struct Bounded<T> {
    server: String,
    inner: T,
    inbox: Arc<Inbox>,
    /// One permit for each reply that may still wait for the server to read it.
    unread_replies: Arc<Semaphore>,
    has_dropped_replies: bool,
}

impl<T> Bounded<T> {
    pub fn new(server: &str, inner: T, inbox: Arc<Inbox>) -> Self {
        Self {
            server: server.to_owned(),
            inner,
            inbox,
            unread_replies: Arc::new(Semaphore::new(limits::UNREAD_REPLIES)),
            has_dropped_replies: false,
        }
    }
}

fn is_reply<Q, R, N>(message: &JsonRpcMessage<Q, R, N>) -> bool {
    matches!(
        message,
        JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_)
    )
}

fn is_large(message: &ClientJsonRpcMessage) -> bool {
    let content = match message {
        JsonRpcMessage::Request(it) if let ClientRequest::CustomRequest(request) = &it.request => {
            request.params.as_ref()
        }
        JsonRpcMessage::Response(it) if let ClientResult::CustomResult(result) = &it.result => {
            Some(&result.0)
        }
        _ => None,
    };
    content.is_some_and(|it| offload::size_of_value(it) >= offload::LARGE_BYTES)
}

impl<T: Transport<RoleClient>> Transport<RoleClient> for Bounded<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        let place =
            is_reply(&message).then(|| Arc::clone(&self.unread_replies).try_acquire_owned());
        let is_dropped = matches!(place, Some(Err(_)));
        if is_dropped && !std::mem::replace(&mut self.has_dropped_replies, true) {
            let server = &self.server;
            tracing::warn!(
                server,
                "it asks more than it reads; some replies are dropped"
            );
        }
        let is_large = is_large(&message);
        let sending = (!is_dropped).then(|| self.inner.send(from_rmcp(message)));
        async move {
            let _place = place;
            match sending {
                None => Ok(()),
                Some(sending) if is_large => {
                    offload::movable(async move {
                        offload::leave_shared_thread().await;
                        sending.await
                    })
                    .await
                }
                Some(sending) => sending.await,
            }
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        // rmcp starts a task for each message, and those need their turn.
        tokio::task::coop::consume_budget().await;
        let message = self.inner.receive().await?;
        if is_reply(&message) {
            self.inbox.liveness.note_sign_of_life();
        }
        Some(message)
    }

    async fn close(&mut self) -> Result<(), T::Error> {
        self.inner.close().await
    }
}
