//! The transport over a local server's stdin and stdout.

use std::collections::VecDeque;
use std::io;

use tokio::io::AsyncRead;
use tokio::process::ChildStdin;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use super::log_quota::LogQuota;
use super::messages::{Inbound, Outbound};
use crate::base::text;
use crate::secrets::scrub;
use crate::wire::{LineReader, LineWriter, Sender};

const SHOWN_CHARS: usize = 300;

pub struct StdioInput {
    server: String,
    log_quota: LogQuota,
    reader: LineReader,
    decoded: VecDeque<Inbound>,
}

impl StdioInput {
    pub fn new(server: &str, stdout: impl AsyncRead + Send + Unpin + 'static) -> Self {
        Self {
            server: server.to_owned(),
            log_quota: LogQuota::new("stdout"),
            reader: LineReader::new(stdout, Sender::Server),
            decoded: VecDeque::new(),
        }
    }

    pub async fn next(&mut self) -> Option<Inbound> {
        while self.decoded.is_empty() {
            for decoded in self.reader.next_line().await? {
                // The server died as it wrote, which says nothing of what it did.
                if decoded.is_err() && self.reader.is_last_line_cut() {
                    return None;
                }
                match Inbound::of(decoded, None) {
                    Some(message) => self.decoded.push_back(message),
                    None => self.log_stray_line(),
                }
            }
        }
        self.decoded.pop_front()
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

pub struct StdioOutput {
    writer: Mutex<LineWriter>,
    /// Frees a write that is stuck, so that the pipe can be closed.
    aborted: CancellationToken,
}

impl StdioOutput {
    pub fn new(stdin: ChildStdin) -> Self {
        Self {
            writer: Mutex::new(LineWriter::new(stdin)),
            aborted: CancellationToken::new(),
        }
    }

    pub async fn send(&self, message: Outbound<'_>) -> io::Result<()> {
        let writing = async {
            let mut writer = self.writer.lock().await;
            writer.write_unwritten().await?;
            message.leave();
            writer.write(message.line).await
        };
        let outcome = self.aborted.run_until_cancelled(writing).await;
        outcome.unwrap_or_else(|| Err(io::ErrorKind::BrokenPipe.into()))
    }

    pub fn abort(&self) {
        self.aborted.cancel();
    }

    pub async fn close(&self) {
        self.writer.lock().await.close();
    }
}
