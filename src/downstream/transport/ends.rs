//! The two ends of a transport, of whichever kind.

use std::io;
use std::sync::Arc;

use tokio::io::AsyncRead;
use tokio::process::ChildStdin;
use tokio::sync::mpsc;

use super::messages::{Inbound, Outbound};
use super::remote::{Endpoint, HttpSession, SseSession};
use super::stdio::{StdioInput, StdioOutput};
use crate::oauth::HttpError;

/// How many of a remote server's messages may wait before its responses are no longer read.
const WAITING_MESSAGES: usize = 16;

#[derive(Debug, thiserror::Error)]
pub enum SendError {
    /// The line was never ended, so the server cannot have acted on it.
    #[error(transparent)]
    Pipe(#[from] io::Error),
    #[error(transparent)]
    Http(#[from] HttpError),
}

/// What a server sends.
pub enum Input {
    Stdio(Box<StdioInput>),
    Http(mpsc::Receiver<Inbound>),
}

/// What takes a server's messages.
pub enum Output {
    Stdio(StdioOutput),
    Streamable(Arc<HttpSession>),
    Sse(SseSession),
}

impl Input {
    /// Waits for the next message. `None` once the server has hung up.
    pub async fn next(&mut self) -> Option<Inbound> {
        match self {
            Self::Stdio(input) => input.next().await,
            Self::Http(messages) => messages.recv().await,
        }
    }
}

impl Output {
    pub fn stdio(
        server: &str,
        stdin: ChildStdin,
        stdout: impl AsyncRead + Send + Unpin + 'static,
    ) -> (Self, Input) {
        let input = Box::new(StdioInput::new(server, stdout));
        (Self::Stdio(StdioOutput::new(stdin)), Input::Stdio(input))
    }

    /// Nothing is sent before the first message.
    pub fn streamable(endpoint: Arc<Endpoint>) -> (Self, Input) {
        let (sender, messages) = mpsc::channel(WAITING_MESSAGES);
        let session = Arc::new(HttpSession::new(endpoint, sender));
        (Self::Streamable(session), Input::Http(messages))
    }

    pub async fn sse(endpoint: Arc<Endpoint>) -> Result<(Self, Input), HttpError> {
        let (sender, messages) = mpsc::channel(WAITING_MESSAGES);
        let session = SseSession::open(endpoint, sender).await?;
        Ok((Self::Sse(session), Input::Http(messages)))
    }

    /// Sends a message. Over Streamable HTTP, the future also reads the response, and dropping it
    /// closes that.
    pub async fn send(&self, message: Outbound<'_>) -> Result<(), SendError> {
        // The others are boxed, so that a local call's future need not have room for them.
        match self {
            Self::Stdio(output) => Ok(output.send(message).await?),
            Self::Streamable(session) => Ok(Box::pin(session.send(message)).await?),
            Self::Sse(session) => Ok(Box::pin(session.send(message)).await?),
        }
    }

    /// Whether it is a session that the server has named, which outlasts a failed request.
    pub fn has_session_id(&self) -> bool {
        matches!(self, Self::Streamable(session) if session.has_id())
    }

    /// Whether the server can keep state for this connection.
    pub fn can_keep_state(&self) -> bool {
        !matches!(self, Self::Streamable(session) if !session.has_id())
    }

    /// Stops all that runs in the background, without telling the server.
    pub fn abort(&self) {
        match self {
            Self::Stdio(output) => output.abort(),
            Self::Streamable(session) => session.abort(),
            Self::Sse(session) => session.abort(),
        }
    }

    /// Closes a process's input, or ends a remote session.
    pub async fn close(&self) {
        self.abort();
        match self {
            Self::Stdio(output) => output.close().await,
            Self::Streamable(session) => session.delete().await,
            Self::Sse(_) => {}
        }
    }
}
