//! The halves of a Unix socket, made so that a message wakes only its receiver.
//!
//! Reading a message tells its sender that there is room again. That wakes a plain blocking read,
//! and tokio's `UnixStream` too, for nothing: two context switches on the path of every call.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use rustix::event::{PollFd, PollFlags, poll};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::unix::pipe;
use tokio::process::ChildStdout;

use super::lending::LentPipes;

/// A client's blocking reading half. It waits in `poll`, which only incoming bytes wake.
pub struct Reader(pub UnixStream);

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        poll(&mut [PollFd::new(&self.0, PollFlags::IN)], None)?;
        self.0.read(buffer)
    }
}

/// The daemon's writing half. Dropping it shuts that direction down.
pub struct AsyncWriter {
    /// The process at the other end.
    pub(super) peer_id: Option<u32>,
    socket: UnixStream,
    /// A copy of the socket that is registered with the runtime, only while the socket is full.
    waiting: Option<pipe::Sender>,
}

/// Reads a socket or a pipe. As a `pipe::Receiver`, it is woken only to read.
pub struct AsyncReader(pipe::Receiver);

/// Reads a socket on which pipes may arrive.
struct PipeReader {
    socket: pipe::Receiver,
    pipes: LentPipes,
}

/// Makes a reader that keeps the pipes which a peer lends.
pub fn with_lent_pipes(input: AsyncReader) -> (impl AsyncRead + Send + Unpin, LentPipes) {
    let pipes = LentPipes::default();
    let reader = PipeReader {
        socket: input.0,
        pipes: pipes.clone(),
    };
    (reader, pipes)
}

impl AsyncRead for PipeReader {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        loop {
            ready!(self.socket.poll_read_ready(context))?;
            let read = || {
                self.pipes
                    .read(self.socket.as_fd(), buffer.initialize_unfilled())
            };
            match self.socket.try_io(read) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                outcome => return Poll::Ready(outcome.map(|count| buffer.advance(count))),
            }
        }
    }
}

/// Makes the reader for a child's stdout.
pub fn reader_of(stdout: ChildStdout) -> io::Result<AsyncReader> {
    pipe::Receiver::from_owned_fd(stdout.into_owned_fd()?).map(AsyncReader)
}

impl AsyncRead for AsyncReader {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        loop {
            ready!(self.0.poll_read_ready(context))?;
            let mut count = 0;
            // A read that leaves room has taken all there is. Saying that it would block spares
            // the second read that would find this out.
            let outcome = self.0.try_io(|| {
                count = rustix::io::read(&self.0, buffer.initialize_unfilled())?;
                if (1..buffer.remaining()).contains(&count) {
                    return Err(io::ErrorKind::WouldBlock.into());
                }
                Ok(())
            });
            match outcome {
                Err(error) if error.kind() != io::ErrorKind::WouldBlock => {
                    return Poll::Ready(Err(error));
                }
                Err(_) if count == 0 => {}
                Ok(()) | Err(_) => {
                    buffer.advance(count);
                    return Poll::Ready(Ok(()));
                }
            }
        }
    }
}

/// Splits an accepted socket.
pub fn split(stream: tokio::net::UnixStream) -> io::Result<(AsyncReader, AsyncWriter)> {
    let peer_id = stream.peer_cred()?.pid().and_then(|id| id.try_into().ok());
    let socket = stream.into_std()?;
    let reader = AsyncReader(pipe::Receiver::from_owned_fd_unchecked(
        socket.try_clone()?.into(),
    )?);
    let writer = AsyncWriter {
        peer_id,
        socket,
        waiting: None,
    };
    Ok((reader, writer))
}

impl AsyncWrite for AsyncWriter {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        loop {
            if let Some(waiting) = &self.waiting {
                ready!(waiting.poll_write_ready(context))?;
                self.waiting = None;
            }
            match self.socket.write(bytes) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    let descriptor = self.socket.try_clone()?.into();
                    self.waiting = Some(pipe::Sender::from_owned_fd_unchecked(descriptor)?);
                }
                written => return Poll::Ready(written),
            }
        }
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(self.socket.shutdown(Shutdown::Write))
    }
}

impl Drop for AsyncWriter {
    fn drop(&mut self) {
        let _ = self.socket.shutdown(Shutdown::Write);
    }
}
