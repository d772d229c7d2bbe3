//! Newline-delimited JSON-RPC over any byte stream: a client's socket or a server's stdio.

use std::io;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};

use super::decode::{Malformed, decode};
use super::message::{Message, Sender};
use crate::base::limits;

/// How much of each end of an oversized line is kept, to find its id.
const END_BYTES: usize = 256;
/// A buffer that grew past this for one large message is given back.
const KEPT_BUFFER_BYTES: usize = 64 << 10;

/// Reads lines, and never holds more than the limit of one message.
pub struct LineReader {
    input: BufReader<Box<dyn AsyncRead + Send + Unpin>>,
    sender: Sender,
    line: Vec<u8>,
    is_oversized: bool,
    /// Whether `line` has been handed out, as opposed to being half read.
    is_finished: bool,
}

impl LineReader {
    pub fn new(input: impl AsyncRead + Send + Unpin + 'static, sender: Sender) -> Self {
        Self {
            input: BufReader::with_capacity(32 << 10, Box::new(input)),
            sender,
            line: Vec::new(),
            is_oversized: false,
            is_finished: false,
        }
    }

    /// Reads the messages of the next line, or `None` at the end of input. Safe to cancel.
    pub async fn next_line(&mut self) -> Option<Vec<Result<Message, Malformed>>> {
        if self.is_finished {
            self.line.clear();
            self.line.shrink_to(KEPT_BUFFER_BYTES);
            self.is_oversized = false;
            self.is_finished = false;
        }
        // A peer that never pauses must not keep other tasks from running.
        tokio::task::coop::consume_budget().await;
        self.fill_line().await;
        if self.line.is_empty() {
            return None;
        }
        self.is_finished = true;
        if self.is_oversized {
            let (head, tail) = self.line.split_at(END_BYTES);
            return Some(vec![Err(Malformed::oversized(head, tail))]);
        }
        Some(decode(&self.line, self.sender))
    }

    /// Returns the line that was read last.
    pub fn last_line(&self) -> &[u8] {
        &self.line
    }

    /// Reads up to a newline or the end of input.
    async fn fill_line(&mut self) {
        while let Ok(chunk @ [_, ..]) = self.input.fill_buf().await {
            let newline = memchr::memchr(b'\n', chunk);
            let taken = newline.map_or(chunk.len(), |at| at + 1);
            self.line.extend_from_slice(&chunk[..taken]);
            self.input.consume(taken);
            if self.line.len() > limits::MESSAGE_BYTES {
                self.is_oversized = true;
            }
            if self.is_oversized {
                self.line.drain(END_BYTES..self.line.len() - END_BYTES);
            }
            if newline.is_some() {
                return;
            }
        }
    }
}

/// Writes one message a line, and never leaves a line half written.
pub struct LineWriter {
    /// `None` once closed or broken.
    output: Option<Box<dyn AsyncWrite + Send + Unpin>>,
    /// Bytes not yet written. If a write is cancelled, the next one finishes them first.
    unwritten: io::Cursor<Vec<u8>>,
}

impl LineWriter {
    pub fn new(output: impl AsyncWrite + Send + Unpin + 'static) -> Self {
        Self {
            output: Some(Box::new(output)),
            unwritten: io::Cursor::default(),
        }
    }

    /// Writes a message. After an error its line was never ended, so the peer cannot act on it.
    pub async fn write(&mut self, message: &impl serde::Serialize) -> io::Result<()> {
        let output = self.output.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
        serde_json::to_writer(self.unwritten.get_mut(), message)?;
        self.unwritten.get_mut().push(b'\n');
        let outcome = output.write_all_buf(&mut self.unwritten).await;
        self.unwritten.set_position(0);
        self.unwritten.get_mut().clear();
        self.unwritten.get_mut().shrink_to(KEPT_BUFFER_BYTES);
        if outcome.is_err() {
            self.close();
        }
        outcome
    }

    /// Closes the stream, so that the peer sees the end of its input.
    pub fn close(&mut self) {
        self.output = None;
    }
}
