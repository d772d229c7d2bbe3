//! Process trees that end with their owner.
//!
//! Each child leads a session and a process group, and the [`Reaper`] is told of each. What a child
//! starts in a group of its own has been detached on purpose, and is left alone.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use rustix::io::FdFlags;
use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use tokio::process::{Child, Command};

use super::reaper::{self, INPUT_GRACE, POLL_INTERVAL, Reaper, SIGNAL_GRACE};
use crate::platform::{Env, Pipes, Program};

/// Starts processes on behalf of one owner.
#[derive(Clone)]
pub struct Spawner {
    program: Arc<Path>,
    reaper: Arc<Mutex<Reaper>>,
}

impl Spawner {
    /// Makes a spawner. `program` is this binary, which has the `reaper` command.
    pub fn new(program: &Path) -> Self {
        Self {
            program: program.into(),
            reaper: Arc::default(),
        }
    }

    /// Returns a path that runs this binary. On Linux it does so even after an upgrade.
    pub fn own_program(&self) -> PathBuf {
        let running = Path::new("/proc/self/exe");
        if running.exists() {
            return running.to_owned();
        }
        self.program.to_path_buf()
    }

    /// Starts a program with its streams piped.
    pub fn start(&self, program: &Program) -> io::Result<(ProcessTree, Pipes)> {
        let mut files = Vec::new();
        let mut options = Vec::new();
        for (option, content) in &program.file_options {
            let file = in_memory(content)?;
            options.extend([option.clone(), file.as_raw_fd().to_string()]);
            files.push(file);
        }
        self.spawn_with(program.command(&options), files)
    }

    /// Starts `command` with its streams piped.
    pub fn spawn(&self, command: Command) -> io::Result<(ProcessTree, Pipes)> {
        self.spawn_with(command, Vec::new())
    }

    /// Makes the user's shell read its profile and then run this binary with `argument`.
    pub fn spawn_login_shell(&self, env: &Env, argument: &str) -> io::Result<(ProcessTree, Pipes)> {
        let program = self.program.to_string_lossy();
        let line = shlex::try_join([&*program, argument]).map_err(io::Error::other)?;
        let shell = env.get("SHELL").map_or("/bin/sh", String::as_str);
        let mut command = Command::new(shell);
        // Interactive as well, because version managers such as nvm add themselves to `.bashrc` and
        // `.zshrc`.
        if shell.ends_with("csh") {
            // It takes `-l` only alone, and is a login shell if its name starts with a dash.
            command.arg0("-csh").args(["-c", &line]);
        } else {
            command.args(["-i", "-l", "-c", &line]);
        }
        command.env_clear().envs(env).current_dir("/");
        self.spawn(command)
    }

    /// Starts `command` in a session of its own, and lets it inherit `files`. In a mere group, it
    /// would be stopped as soon as it touched its owner's terminal.
    #[expect(
        unsafe_code,
        reason = "std has no stable way to start a child in a new session"
    )]
    fn spawn_with(
        &self,
        mut command: Command,
        files: Vec<OwnedFd>,
    ) -> io::Result<(ProcessTree, Pipes)> {
        let mut reaper = self.reaper.lock();
        let to_reaper = reaper.pipe(&self.own_program()).inspect_err(|error| {
            tracing::warn!(%error, "no reaper: a server could outlive an owner that is killed");
        });
        let prepare = move || {
            rustix::process::setsid()?;
            if let Ok(pipe) = &to_reaper {
                reaper::report_self(pipe)?;
            }
            for file in &files {
                rustix::io::fcntl_setfd(file, FdFlags::empty())?;
            }
            Ok(())
        };
        // SAFETY: these are plain system calls, with no allocation and no lock, so they may run
        // between fork and exec.
        unsafe { command.pre_exec(prepare) };
        Pipes::request(&mut command);
        let child = command.spawn();
        let group = child
            .as_ref()
            .ok()
            .and_then(Child::id)
            .map(u32::cast_signed);
        // This also withdraws the report of a child that could not run its program.
        reaper.change(|groups| groups.extend(group));
        drop(reaper);

        let mut child = child?;
        let pipes = Pipes::collect(child.stdin.take(), child.stdout.take(), child.stderr.take());
        let tree = ProcessTree {
            child,
            group: group.and_then(Pid::from_raw),
            spawner: self.clone(),
        };
        Ok((tree, pipes?))
    }

    /// Ends the reaper if it has nothing to watch, so that a window with no server pays for none.
    pub fn rest(&self) {
        self.reaper.lock().stop_if_idle();
    }

    /// Ends what is left, the reaper included. Blocks until the reaper has exited.
    pub fn finish(&self) {
        self.reaper.lock().stop_helper();
    }
}

/// Puts bytes in a file that exists only in memory.
#[cfg(target_os = "linux")]
fn in_memory(bytes: &[u8]) -> io::Result<OwnedFd> {
    use std::io::{Seek, Write};

    use rustix::fs::{MemfdFlags, memfd_create};

    let mut file = std::fs::File::from(memfd_create("options", MemfdFlags::CLOEXEC)?);
    file.write_all(bytes)?;
    file.rewind()?;
    Ok(file.into())
}

#[cfg(not(target_os = "linux"))]
fn in_memory(_: &[u8]) -> io::Result<OwnedFd> {
    Err(io::ErrorKind::Unsupported.into())
}

/// A child and the rest of its group. Dropping it kills them at once; [`end`](Self::end) asks
/// first.
pub struct ProcessTree {
    child: Child,
    /// `None` once it has been killed, since its id may then be reused.
    group: Option<Pid>,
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

    /// Ends a tree whose input has been closed: waits, then sends SIGTERM, then SIGKILL, each only
    /// to what outlived the step before.
    pub async fn end(mut self) {
        let _ = tokio::time::timeout(INPUT_GRACE, self.child.wait()).await;
        if let Some(group) = self.group {
            let _ = kill_process_group(group, Signal::TERM);
            let deadline = Instant::now() + SIGNAL_GRACE;
            while self.child.try_wait().is_ok()
                && test_kill_process_group(group).is_ok()
                && Instant::now() < deadline
            {
                tokio::time::sleep(POLL_INTERVAL).await;
            }
        }
        self.kill();
        let _ = self.child.wait().await;
    }

    fn kill(&mut self) {
        if let Some(group) = self.group.take() {
            let _ = kill_process_group(group, Signal::KILL);
            let id = group.as_raw_nonzero().get();
            self.spawner
                .reaper
                .lock()
                .change(|groups| groups.retain(|it| *it != id));
        }
    }
}

impl Drop for ProcessTree {
    fn drop(&mut self) {
        self.kill();
    }
}
