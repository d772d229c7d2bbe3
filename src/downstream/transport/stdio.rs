//! The rmcp transport over a local server's stdin and stdout.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use tokio::io::AsyncRead;
use tokio::process::ChildStdin;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use super::adapter::to_rmcp;
use super::bounded::Departure;
use super::log_quota::LogQuota;
use crate::base::text;
use crate::secrets::scrub;
use crate::wire::{LineReader, LineWriter, Sender, to_line};

const SHOWN_CHARS: usize = 300;

pub struct StdioTransport {
    server: String,
    log_quota: LogQuota,
    reader: LineReader,
    writer: Arc<Mutex<LineWriter>>,
    decoded: VecDeque<ServerJsonRpcMessage>,
    ended: CancellationToken,
}

impl StdioTransport {
    pub fn new(
        server: &str,
        stdout: impl AsyncRead + Send + Unpin + 'static,
        stdin: ChildStdin,
    ) -> Self {
        Self {
            server: server.to_owned(),
            log_quota: LogQuota::new("stdout"),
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

    fn log_stray_line(&mut self) {
        let line = self.reader.start_of_last_line();
        if self
            .log_quota
            .allows(&self.server, line.len().min(SHOWN_CHARS))
        {
            let line = text::one_line(&scrub(&String::from_utf8_lossy(line)), SHOWN_CHARS);
            tracing::info!(server = self.server, line, "stdout is not MCP");
        }
    }
}

impl Transport<RoleClient> for StdioTransport {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let writer = Arc::clone(&self.writer);
        let departure = Departure::of(&message);
        async move {
            let turn = departure.given_up.run_until_cancelled(writer.lock()).await;
            match turn {
                Some(mut writer) if departure.leave() => {
                    let line = to_line(&message);
                    drop(message);
                    writer.write(line).await
                }
                Some(_) | None => Err(io::ErrorKind::Interrupted.into()),
            }
        }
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
