//! Lends a child's stdin and stdout to the daemon, which copies their handles out of this process.

use std::io::{self, Write};
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};

use serde::{Deserialize, Serialize};
use tokio::process::{ChildStdin, ChildStdout};
use windows::Win32::Foundation::{DUPLICATE_SAME_ACCESS, DuplicateHandle, HANDLE};
use windows::Win32::System::Threading::{GetCurrentProcess, OpenProcess, PROCESS_DUP_HANDLE};
use windows::core::Owned;

#[derive(Serialize, Deserialize)]
pub struct PipeTicket {
    owner: u32,
    handles: [usize; 2],
}

pub struct KeptPipes([OwnedHandle; 2]);

impl KeptPipes {
    pub fn new(stdin: ChildStdin, stdout: ChildStdout) -> io::Result<Self> {
        Ok(Self([
            stdin.into_owned_handle()?,
            stdout.into_owned_handle()?,
        ]))
    }

    pub fn lend(
        &self,
        pipe: &mut impl Write,
        message: impl FnOnce(PipeTicket) -> Vec<u8>,
    ) -> io::Result<()> {
        pipe.write_all(&message(PipeTicket {
            owner: std::process::id(),
            handles: self.0.each_ref().map(|it| it.as_raw_handle() as usize),
        }))
    }
}

#[derive(Clone, Default)]
pub struct LentPipes;

impl LentPipes {
    pub fn take(&self, ticket: &PipeTicket) -> io::Result<(ChildStdin, ChildStdout)> {
        let [stdin, stdout] = ticket.handles.map(|handle| copy(ticket.owner, handle));
        Ok((
            ChildStdin::from_std(stdin?.into())?,
            ChildStdout::from_std(stdout?.into())?,
        ))
    }
}

#[expect(unsafe_code, reason = "std cannot copy another process's handle")]
fn copy(owner: u32, handle: usize) -> io::Result<OwnedHandle> {
    let mut copy = HANDLE::default();
    // SAFETY: the calls fail on an id or a handle that is not valid, and `copy` outlives them. Both
    // handles that they return are new, so nothing else closes them.
    unsafe {
        let owner = Owned::new(OpenProcess(PROCESS_DUP_HANDLE, false, owner)?);
        let original = HANDLE(handle as _);
        DuplicateHandle(
            *owner,
            original,
            GetCurrentProcess(),
            &mut copy,
            0,
            false,
            DUPLICATE_SAME_ACCESS,
        )?;
        Ok(OwnedHandle::from_raw_handle(copy.0))
    }
}
