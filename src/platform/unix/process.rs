//! Process trees that end with their owner.
//!
//! Each child leads a process group, and the [`Reaper`] is told of each.

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use rustix::io::FdFlags;
use rustix::process::Signal;
use tokio::process::{Child, Command};

use super::groups::{GRACE, Groups, POLL_INTERVAL, any_left, signal, with_descendants};
use super::reaper::Reaper;
use crate::platform::{Env, Pipes};

/// Starts processes on behalf of one owner.
#[derive(Clone)]
pub struct Spawner {
    reaper: Arc<Mutex<Reaper>>,
}

impl Spawner {
    /// Makes a spawner. `program` is this binary, which has the `reaper` command.
    pub fn new(program: &Path) -> Self {
        Self {
            reaper: Arc::new(Mutex::new(Reaper::new(program))),
        }
    }

    /// Returns a path that runs this binary. On Linux it does so even after an upgrade.
    pub fn own_program(&self) -> PathBuf {
        let running = Path::new("/proc/self/exe");
        if running.exists() {
            return running.to_owned();
        }
        self.reaper.lock().program().to_owned()
    }

    /// Starts `command` in a process group of its own, with its streams piped.
    pub fn spawn(&self, mut command: Command) -> io::Result<(ProcessTree, Pipes)> {
        command.process_group(0);
        self.spawn_leader(command)
    }

    /// Makes the user's shell read its profile and then run this binary with `argument`.
    pub fn spawn_login_shell(&self, env: &Env, argument: &str) -> io::Result<(ProcessTree, Pipes)> {
        let program = self.reaper.lock().program().to_string_lossy().into_owned();
        let line = shlex::try_join([&program, argument]).map_err(io::Error::other)?;
        let shell = env.get("SHELL").map_or("/bin/sh", String::as_str);
        let mut command = Command::new(shell);
        // Interactive as well, because version managers such as nvm add themselves to `.bashrc` and
        // `.zshrc`.
        command
            .args(["-i", "-l", "-c", &line])
            .env_clear()
            .envs(env)
            .current_dir("/");
        // An interactive shell would otherwise fight a foreground daemon for its terminal.
        self.spawn_in_session(command, Vec::new())
    }

    /// Starts `command` in a session of its own, where it has no terminal, and lets it inherit
    /// `files`.
    #[expect(
        unsafe_code,
        reason = "std has no stable way to start a child in a new session"
    )]
    pub fn spawn_in_session(
        &self,
        mut command: Command,
        files: Vec<OwnedFd>,
    ) -> io::Result<(ProcessTree, Pipes)> {
        let prepare = move || {
            rustix::process::setsid()?;
            for file in &files {
                rustix::io::fcntl_setfd(file, FdFlags::empty())?;
            }
            Ok(())
        };
        // SAFETY: `setsid` and `fcntl` are single system calls, with no allocation and no lock, so
        // they may run between fork and exec.
        unsafe { command.pre_exec(prepare) };
        self.spawn_leader(command)
    }

    /// Starts a command that is set up to lead a group, and tells the reaper of the group.
    fn spawn_leader(&self, mut command: Command) -> io::Result<(ProcessTree, Pipes)> {
        Pipes::request(&mut command);
        let mut child = command.spawn()?;
        let group = child
            .id()
            .and_then(|id| i32::try_from(id).ok())
            .ok_or(io::ErrorKind::NotFound)?;
        let pipes = Pipes::collect(child.stdin.take(), child.stdout.take(), child.stderr.take());
        let tree = ProcessTree {
            child,
            leader: group,
            groups: Groups::from([group]),
            spawner: self.clone(),
        };
        self.reaper.lock().add(group);
        Ok((tree, pipes?))
    }

    /// Ends what is left, the reaper included. Blocks until the reaper has exited.
    pub fn finish(&self) {
        self.reaper.lock().stop_helper();
    }
}

/// A child and its descendants. Dropping it kills them at once; [`end`](Self::end) asks first.
pub struct ProcessTree {
    child: Child,
    /// The child's id, which is also that of its group.
    leader: i32,
    /// The groups to signal.
    groups: Groups,
    spawner: Spawner,
}

impl ProcessTree {
    /// Returns the child's process id, until it has been waited for.
    pub fn id(&self) -> Option<u32> {
        self.child.id()
    }

    /// Waits for the child itself to exit. Its descendants may live on.
    pub async fn exited(&mut self) -> io::Result<ExitStatus> {
        self.child.wait().await
    }

    /// Ends the tree: runs `close_stdin`, then sends SIGTERM, then SIGKILL, each only to what
    /// outlived the step before.
    pub async fn end(mut self, close_stdin: impl Future<Output = ()>) {
        // Before the child can exit: after that, nothing leads to a grandchild that has left the
        // group.
        let groups = self.groups.clone();
        if let Ok(all) = tokio::task::spawn_blocking(move || with_descendants(groups)).await {
            self.groups = all;
        }
        let voluntary_exit = async {
            close_stdin.await;
            self.child.wait().await
        };
        let _ = tokio::time::timeout(GRACE, voluntary_exit).await;
        signal(&self.groups, Signal::TERM);
        let deadline = Instant::now() + GRACE;
        while self.child.try_wait().is_ok() && any_left(&self.groups) && Instant::now() < deadline {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        signal(&self.groups, Signal::KILL);
        // Their ids may be reused from here on, so `drop` must not signal them.
        self.groups.clear();
        let _ = self.child.wait().await;
    }
}

impl Drop for ProcessTree {
    fn drop(&mut self) {
        signal(&self.groups, Signal::KILL);
        self.spawner.reaper.lock().remove(self.leader);
    }
}
