//! The rmcp transport over a local server's stdin and stdout.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use super::adapter::{from_rmcp, to_rmcp};
use crate::base::text;
use crate::secrets::scrub;
use crate::wire::{LineReader, LineWriter, Sender};

/// Far more than is logged, so that a secret is whole when it is scrubbed.
const SCRUBBED_BYTES: usize = 16 << 10;

pub(super) struct StdioTransport {
    reader: LineReader,
    writer: Arc<Mutex<LineWriter>>,
    decoded: VecDeque<ServerJsonRpcMessage>,
    ended: CancellationToken,
}

impl StdioTransport {
    pub fn new(stdout: ChildStdout, stdin: ChildStdin) -> Self {
        Self {
            reader: LineReader::new(stdout, Sender::Server),
            writer: Arc::new(Mutex::new(LineWriter::new(stdin))),
            decoded: VecDeque::new(),
            ended: CancellationToken::new(),
        }
    }

    /// Returns a token that is cancelled when the server's stdout ends.
    pub fn ended(&self) -> CancellationToken {
        self.ended.clone()
    }

    fn log_stray_line(&self) {
        let line = self.reader.last_line();
        let line = String::from_utf8_lossy(&line[..line.len().min(SCRUBBED_BYTES)]);
        tracing::info!(
            line = text::one_line(&scrub(&line), 300),
            "stdout is not MCP"
        );
    }
}

impl Transport<RoleClient> for StdioTransport {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let writer = Arc::clone(&self.writer);
        async move { writer.lock().await.write(&from_rmcp(message)).await }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        while self.decoded.is_empty() {
            let Some(messages) = self.reader.next_line().await else {
                self.ended.cancel();
                return None;
            };
            for message in messages {
                match to_rmcp(message) {
                    Some(message) => self.decoded.push_back(message),
                    None => self.log_stray_line(),
                }
            }
        }
        self.decoded.pop_front()
    }

    async fn close(&mut self) -> io::Result<()> {
        self.ended.cancel();
        // A write that is stuck holds the lock. The process is ended by signals then.
        if let Ok(mut writer) = self.writer.try_lock() {
            writer.close();
        }
        Ok(())
    }
}
