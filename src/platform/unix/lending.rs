//! Lends a child's stdin and stdout to the process at the other end of a socket.

use std::collections::VecDeque;
use std::io::{self, IoSlice, IoSliceMut, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::io::FdFlags;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use serde::{Deserialize, Serialize};
use tokio::process::{ChildStdin, ChildStdout};

const CONTROL_BYTES: usize = rustix::cmsg_space!(ScmRights(2));

/// The part of a message by which its receiver finds the pipes. Here they travel with it.
#[derive(Serialize, Deserialize)]
pub struct PipeTicket {}

/// A child's stdin and stdout, which their owner keeps open and does not use.
pub struct KeptPipes([OwnedFd; 2]);

impl KeptPipes {
    pub fn new(stdin: ChildStdin, stdout: ChildStdout) -> io::Result<Self> {
        Ok(Self([stdin.into_owned_fd()?, stdout.into_owned_fd()?]))
    }

    /// Sends the line that `message` makes, and copies of the pipes with it. Blocks.
    pub fn lend(
        &self,
        socket: &mut UnixStream,
        message: impl FnOnce(PipeTicket) -> Vec<u8>,
    ) -> io::Result<()> {
        let line = message(PipeTicket {});
        let pipes = self.0.each_ref().map(AsFd::as_fd);
        let mut space = [MaybeUninit::uninit(); CONTROL_BYTES];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&pipes));
        let send = || {
            sendmsg(
                &*socket,
                &[IoSlice::new(&line)],
                &mut control,
                SendFlags::empty(),
            )
        };
        let sent = rustix::io::retry_on_intr(send)?;
        socket.write_all(&line[sent..])
    }
}

/// The pipes that have arrived on a socket, oldest first. Clones share them.
#[derive(Clone, Default)]
pub struct LentPipes(Arc<Mutex<VecDeque<OwnedFd>>>);

impl LentPipes {
    /// Takes the pipes of a message that has just been read.
    pub fn take(&self, _: &PipeTicket) -> io::Result<(ChildStdin, ChildStdout)> {
        let mut arrived = self.0.lock();
        let (Some(stdin), Some(stdout)) = (arrived.pop_front(), arrived.pop_front()) else {
            return Err(io::Error::other("its pipes did not reach the daemon"));
        };
        Ok((
            ChildStdin::from_std(stdin.into())?,
            ChildStdout::from_std(stdout.into())?,
        ))
    }

    /// Reads from a socket, and keeps the pipes that come with the bytes.
    pub(super) fn read(&self, socket: BorrowedFd<'_>, buffer: &mut [u8]) -> io::Result<usize> {
        #[cfg(target_os = "linux")]
        let flags = RecvFlags::CMSG_CLOEXEC;
        #[cfg(not(target_os = "linux"))]
        let flags = RecvFlags::empty();
        let mut space = [MaybeUninit::uninit(); CONTROL_BYTES];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let received = recvmsg(socket, &mut [IoSliceMut::new(buffer)], &mut control, flags)?;
        for message in control.drain() {
            if let RecvAncillaryMessage::ScmRights(pipes) = message {
                for pipe in pipes {
                    rustix::io::fcntl_setfd(&pipe, FdFlags::CLOEXEC)?;
                    self.0.lock().push_back(pipe);
                }
            }
        }
        Ok(received.bytes)
    }
}
