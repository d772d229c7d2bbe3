//! Newline-delimited JSON-RPC over any byte stream: a client's socket or a server's stdio.

use std::io;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};

use super::decode::{Malformed, decode};
use super::message::{Message, Sender};
use crate::base::{blocking, limits, offload, tasks};

/// How much of each end of an oversized line is kept, to find its id.
const END_BYTES: usize = 256;
/// How much of a line is kept for the log. A secret in the part that is shown must be whole.
const START_BYTES: usize = 16 << 10;

/// Giving this much memory back to the system takes milliseconds.
const SLOW_TO_FREE_BYTES: usize = 4 << 20;

type Decoded = Vec<Result<Message, Malformed>>;

/// Reads lines, and never holds more than the limit of one message.
pub struct LineReader {
    input: BufReader<Box<dyn AsyncRead + Send + Unpin>>,
    sender: Sender,
    line: Vec<u8>,
    is_oversized: bool,
    /// Whether the input ended in the middle of `line`.
    is_cut: bool,
    /// Whether `line` has been handed out, as opposed to being half read.
    is_finished: bool,
    /// A large line that a worker thread is decoding.
    decoding: Option<BoxFuture<'static, Decoded>>,
}

impl LineReader {
    pub fn new(input: impl AsyncRead + Send + Unpin + 'static, sender: Sender) -> Self {
        Self {
            input: BufReader::with_capacity(32 << 10, Box::new(input)),
            sender,
            line: Vec::new(),
            is_oversized: false,
            is_cut: false,
            is_finished: false,
            decoding: None,
        }
    }

    /// Reads the messages of the next line, or `None` at the end of input. Safe to cancel.
    pub async fn next_line(&mut self) -> Option<Decoded> {
        if self.decoding.is_some() {
            return self.finish_decoding().await;
        }
        if self.is_finished {
            self.line.clear();
            self.line.shrink_to(2 * offload::LARGE_BYTES);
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
        self.is_cut = !self.line.ends_with(b"\n");
        if self.is_oversized {
            let (head, tail) = self.line.split_at(END_BYTES);
            return Some(vec![Err(Malformed::oversized(head, tail))]);
        }
        if self.line.len() < offload::LARGE_BYTES {
            return Some(decode(&self.line, self.sender));
        }
        let start = self.line[..START_BYTES].to_vec();
        let line = std::mem::replace(&mut self.line, start);
        let sender = self.sender;
        self.decoding = Some(blocking(move || decode(&line, sender)).boxed());
        self.finish_decoding().await
    }

    async fn finish_decoding(&mut self) -> Option<Decoded> {
        let messages = self.decoding.as_mut()?.await;
        self.decoding = None;
        Some(messages)
    }

    /// Whether the input ended in the middle of the line that was read last.
    pub fn is_last_line_cut(&self) -> bool {
        self.is_cut
    }

    /// Returns the first few kilobytes of the line that was read last.
    pub fn start_of_last_line(&self) -> &[u8] {
        &self.line[..self.line.len().min(START_BYTES)]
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

    /// Writes a line. After an error the line was never ended, so the peer cannot act on it.
    pub async fn write(&mut self, line: Vec<u8>) -> io::Result<()> {
        self.write_unwritten().await?;
        self.unwritten = io::Cursor::new(line);
        self.write_unwritten().await
    }

    /// Finishes the line of a write that was cancelled.
    pub async fn write_unwritten(&mut self) -> io::Result<()> {
        let output = self.output.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
        let length = self.unwritten.get_ref().len() as u64;
        let mut outcome = Ok(());
        while outcome.is_ok() && self.unwritten.position() < length {
            if self.unwritten.position() > 0 {
                // A long line to a quick reader must not keep other tasks from running.
                tokio::task::yield_now().await;
            }
            outcome = match output.write_buf(&mut self.unwritten).await {
                Ok(0) => Err(io::ErrorKind::WriteZero.into()),
                written => written.map(drop),
            };
        }
        let written = std::mem::take(&mut self.unwritten).into_inner();
        if written.len() >= SLOW_TO_FREE_BYTES {
            tasks::spawn("freeing", blocking(move || drop(written)));
        }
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
