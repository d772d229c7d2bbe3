//! Newline-delimited MCP over any byte stream: a window's socket or a server's stdio.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use rmcp::model::JsonRpcMessage;
use rmcp::service::{RxJsonRpcMessage, TxJsonRpcMessage};
use rmcp::transport::Transport;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use super::{Malformed, Side, decode};
use crate::base::presence::Presence;
use crate::base::{limits, text};
use crate::secrets;

/// How much of each end of an oversized line is kept, to find its id.
const END_BYTES: usize = 256;
/// A buffer that grew past this for one large message is given back.
const KEPT_BUFFER_BYTES: usize = 64 << 10;

struct Output {
    stream: Option<Box<dyn AsyncWrite + Send + Unpin>>,
    /// Bytes not yet written. They outlive a dropped send, so no line is ever left half written.
    unwritten: io::Cursor<Vec<u8>>,
}

pub struct LineTransport<R: Side> {
    input: BufReader<Box<dyn AsyncRead + Send + Unpin>>,
    line: Vec<u8>,
    oversized: bool,
    decoded: VecDeque<RxJsonRpcMessage<R>>,
    output: Arc<Mutex<Output>>,
    unsent: Presence,
    ended: CancellationToken,
}

impl<R: Side> LineTransport<R> {
    pub fn new(
        input: impl AsyncRead + Send + Unpin + 'static,
        output: impl AsyncWrite + Send + Unpin + 'static,
    ) -> Self {
        Self {
            input: BufReader::with_capacity(32 << 10, Box::new(input)),
            line: Vec::new(),
            oversized: false,
            decoded: VecDeque::new(),
            output: Arc::new(Mutex::new(Output {
                stream: Some(Box::new(output)),
                unwritten: io::Cursor::default(),
            })),
            unsent: Presence::default(),
            ended: CancellationToken::new(),
        }
    }

    /// Cancelled when the peer's output ends.
    pub fn ended(&self) -> CancellationToken {
        self.ended.clone()
    }

    /// When awaited, closes the output after what is being written. Nothing is sent from then on.
    pub fn hang_up(&self) -> impl Future<Output = ()> + use<R> {
        let output = Arc::clone(&self.output);
        async move { output.lock().await.stream = None }
    }

    /// Fills `self.line`; false at the end of input. Safe to cancel.
    async fn read_line(&mut self) -> bool {
        loop {
            let Ok(chunk @ [_, ..]) = self.input.fill_buf().await else {
                return !self.line.is_empty();
            };
            let newline = memchr::memchr(b'\n', chunk);
            let taken = newline.map_or(chunk.len(), |at| at + 1);
            self.line.extend_from_slice(&chunk[..taken]);
            self.input.consume(taken);
            self.oversized |= self.line.len() > limits::MESSAGE_BYTES;
            if self.oversized {
                self.line.drain(END_BYTES..self.line.len() - END_BYTES);
            }
            if newline.is_some() {
                return true;
            }
        }
    }

    fn decode_line(&mut self) {
        let messages = if std::mem::take(&mut self.oversized) {
            vec![Err(Malformed::oversized(
                &self.line[..END_BYTES],
                &self.line[END_BYTES..],
            ))]
        } else {
            decode::<R>(&self.line)
        };
        for message in messages {
            match message {
                Ok(message) => self.decoded.push_back(message),
                Err(Malformed::Reply(id, error)) => self
                    .decoded
                    .push_back(JsonRpcMessage::error(error, Some(id))),
                Err(Malformed::Request(..)) if R::IS_CLIENT => {
                    let line = String::from_utf8_lossy(&self.line[..self.line.len().min(16 << 10)]);
                    tracing::info!(
                        line = text::one_line(&secrets::scrub(&line), 300),
                        "stdout is not MCP"
                    );
                }
                Err(Malformed::Request(id, error)) => {
                    drop(tokio::spawn(self.send(JsonRpcMessage::error(error, id))))
                }
            }
        }
        self.line.clear();
        self.line.shrink_to(KEPT_BUFFER_BYTES);
    }
}

impl<R: Side> Transport<R> for LineTransport<R> {
    type Error = io::Error;

    /// An error means that the line's end was never written, so the peer cannot have acted on it.
    fn send(
        &mut self,
        message: TxJsonRpcMessage<R>,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let output = Arc::clone(&self.output);
        let unsent = self.unsent.enter();
        async move {
            let _unsent = unsent;
            let Output { stream, unwritten } = &mut *output.lock().await;
            let open = stream.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
            serde_json::to_writer(unwritten.get_mut(), &message)?;
            unwritten.get_mut().push(b'\n');
            let written = open.write_all_buf(unwritten).await;
            unwritten.set_position(0);
            unwritten.get_mut().clear();
            unwritten.get_mut().shrink_to(KEPT_BUFFER_BYTES);
            written.inspect_err(|_| *stream = None)
        }
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<R>> {
        loop {
            // A server is always read: it may be unable to take more until its replies are.
            if !R::IS_CLIENT && self.unsent.count() >= limits::UNSENT_MESSAGES {
                self.unsent.fewer_than(limits::UNSENT_MESSAGES).await;
            }
            if let Some(message) = self.decoded.pop_front() {
                return Some(message);
            }
            if !self.read_line().await {
                self.ended.cancel();
                return None;
            }
            self.decode_line();
            tokio::task::coop::consume_budget().await;
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        self.ended.cancel();
        if let Ok(mut output) = self.output.try_lock() {
            output.stream = None;
        }
        Ok(())
    }
}
