//! The halves of a Unix socket, made so that a message wakes only its receiver.
//!
//! Reading a message tells its sender that there is room again. That wakes a plain blocking read,
//! and tokio's `UnixStream` too, for nothing: two context switches on the path of every call.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use rustix::event::{PollFd, PollFlags, poll};
use tokio::io::AsyncWrite;
use tokio::net::unix::pipe;

/// A client's blocking reading half. It waits in `poll`, which only incoming bytes wake.
pub struct Reader(pub(super) UnixStream);

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        poll(&mut [PollFd::new(&self.0, PollFlags::IN)], None)?;
        self.0.read(buffer)
    }
}

/// The daemon's writing half. Dropping it shuts that direction down.
pub struct AsyncWriter {
    socket: UnixStream,
    /// A copy of the socket that is registered with the runtime, only while the socket is full.
    waiting: Option<pipe::Sender>,
}

/// Splits an accepted socket. As a `pipe::Receiver`, the reading half is woken only to read.
pub(super) fn split(stream: tokio::net::UnixStream) -> io::Result<(pipe::Receiver, AsyncWriter)> {
    let socket = stream.into_std()?;
    let reader = pipe::Receiver::from_owned_fd_unchecked(socket.try_clone()?.into())?;
    let writer = AsyncWriter {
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
