//! The Streamable HTTP transport, as rmcp sees it. `session.rs` makes its requests.

use std::sync::Arc;

use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use tokio::sync::mpsc;

use super::endpoint::Endpoint;
use super::error::HttpError;
use super::session::HttpSession;
use crate::base::offload;

/// How many of a server's messages may wait for rmcp before its responses are no longer read.
const INCOMING_MESSAGES: usize = 16;

/// Sends each message as a POST, and merges the messages of all responses into one queue.
///
/// Dropping it ends every request that is still open.
pub struct StreamableTransport {
    session: Arc<HttpSession>,
    incoming: mpsc::Receiver<ServerJsonRpcMessage>,
}

impl StreamableTransport {
    /// Makes the transport. Nothing is sent before the first message.
    pub fn new(endpoint: Arc<Endpoint>) -> Self {
        let (sender, incoming) = mpsc::channel(INCOMING_MESSAGES);
        Self {
            session: Arc::new(HttpSession::new(endpoint, sender)),
            incoming,
        }
    }
}

impl Drop for StreamableTransport {
    fn drop(&mut self) {
        self.session.abort();
    }
}

impl Transport<RoleClient> for StreamableTransport {
    type Error = HttpError;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), HttpError>> + Send + 'static {
        // The same future reads the reply, which may be large.
        offload::movable(Arc::clone(&self.session).send(message))
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        self.incoming.recv().await
    }

    async fn close(&mut self) -> Result<(), HttpError> {
        self.session.close().await;
        Ok(())
    }
}
