//! Drains a server's stderr from its start, into the log and a short tail for error messages.

mod tail;

use std::sync::Arc;
use std::time::Duration;

use super::log_quota::LogQuota;
use crate::base::tasks::{self, OwnedTask};
use crate::base::text;
use crate::secrets;
use parking_lot::Mutex;
use tail::StderrTail;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};

/// Far more than is shown, so that a secret is whole when it is scrubbed.
const READ_BYTES: u64 = 16 << 10;
const SHOWN_CHARS: usize = 500;
pub struct Stderr {
    tail: Arc<Mutex<StderrTail>>,
    reader: OwnedTask,
}

impl Stderr {
    pub fn capture(server: String, stream: impl AsyncRead + Send + Unpin + 'static) -> Self {
        let tail = Arc::<Mutex<StderrTail>>::default();
        Self {
            reader: tasks::spawn_owned("stderr", drain(server, stream, Arc::clone(&tail))),
            tail,
        }
    }

    /// Returns the tail as a clause to end an error with, after a moment for more to arrive.
    pub async fn last_lines(&mut self) -> String {
        if !self.reader.is_finished() {
            let _ = tokio::time::timeout(Duration::from_millis(100), &mut self.reader).await;
        }
        let tail = self.tail.lock();
        let lines = tail.explanation();
        if lines.is_empty() {
            String::new()
        } else {
            format!("; stderr: {}", lines.join(" / "))
        }
    }
}

async fn drain(server: String, stream: impl AsyncRead + Unpin, tail: Arc<Mutex<StderrTail>>) {
    let mut stream = BufReader::new(stream);
    let mut bytes = Vec::new();
    let mut is_mid_line = false;
    let mut log_quota = LogQuota::new("stderr");
    while let Ok(1..) = (&mut stream)
        .take(READ_BYTES)
        .read_until(b'\n', &mut bytes)
        .await
    {
        let is_continuation = is_mid_line;
        is_mid_line = !bytes.ends_with(b"\n");
        if !is_continuation && !bytes.trim_ascii().is_empty() {
            let line = text::one_line(
                &secrets::scrub(&String::from_utf8_lossy(&bytes)),
                SHOWN_CHARS,
            );
            if log_quota.allows(&server, line.len()) {
                tracing::info!(server, line, "stderr");
            }
            let is_indented = bytes.first().is_some_and(u8::is_ascii_whitespace);
            tail.lock().push(line, is_indented);
        }
        bytes.clear();
        tokio::task::coop::consume_budget().await;
    }
}
