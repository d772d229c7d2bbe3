//! Process trees that end with their owner.
//!
//! Each is a job object, which Windows kills when its last handle closes.

use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::Duration;

use process_wrap::tokio::{ChildWrapper, CommandWrap, CreationFlags, JobObject, KillOnDrop};
use windows::Win32::System::Threading::CREATE_NO_WINDOW;

use crate::platform::{Pipes, Program};

/// How long a child gets to exit after its stdin closes.
const GRACE: Duration = Duration::from_secs(2);

/// Starts processes on behalf of one owner.
#[derive(Clone)]
pub struct Spawner {
    program: PathBuf,
}

impl Spawner {
    pub fn new(program: &Path) -> Self {
        Self {
            program: program.to_owned(),
        }
    }

    pub fn own_program(&self) -> PathBuf {
        self.program.clone()
    }

    /// Jobs need no helper process.
    pub fn rest(&self) {}

    pub fn start(&self, program: &Program) -> io::Result<(ProcessTree, Pipes)> {
        self.spawn(program.command(&[]))
    }

    /// Starts `command` in a job of its own, with its streams piped and no console.
    pub fn spawn(&self, mut command: tokio::process::Command) -> io::Result<(ProcessTree, Pipes)> {
        Pipes::request(&mut command);
        let mut command = CommandWrap::from(command);
        let mut child = command
            .wrap(CreationFlags(CREATE_NO_WINDOW))
            .wrap(KillOnDrop)
            .wrap(JobObject)
            .spawn()?;
        let pipes = Pipes::collect(
            child.stdin().take(),
            child.stdout().take(),
            child.stderr().take(),
        )?;
        Ok((ProcessTree(child), pipes))
    }

    /// Always fails. Windows has no profile: programs get the user's variables from the registry.
    pub fn spawn_login_shell(
        &self,
        _env: &crate::platform::Env,
        _argument: &str,
    ) -> io::Result<(ProcessTree, Pipes)> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn finish(&self) {}
}

/// A child and its descendants. Dropping it kills them at once; [`end`](Self::end) asks first.
pub struct ProcessTree(Box<dyn ChildWrapper>);

impl ProcessTree {
    pub fn id(&self) -> Option<u32> {
        self.0.id()
    }

    /// Waits for the child alone: the job's own wait is for every process in it.
    pub async fn exited(&mut self) -> io::Result<ExitStatus> {
        self.0.inner_mut().wait().await
    }

    /// Ends a tree whose input has been closed: gives the child time to exit, and kills the rest.
    pub async fn end(mut self) {
        let _ = tokio::time::timeout(GRACE, self.exited()).await;
        let _ = self.0.start_kill();
        let _ = self.exited().await;
    }
}

/// Does nothing, since job objects need no helper.
pub fn reap() {}
