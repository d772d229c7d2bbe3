//! The reaper: a small helper process that ends the servers of an owner that was killed.
//!
//! A dead shim or daemon cannot signal anything. So the helper is told of every process group
//! through a pipe, and ends those that remain when the pipe closes. A line of ids replaces all
//! earlier ones, and a line that starts with `+` adds one.

use std::collections::BTreeSet;
use std::io::{self, BufRead, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};

/// How long a process gets to exit after its input has ended, as the MCP SDKs give it.
pub const INPUT_GRACE: Duration = Duration::from_secs(2);
/// How long its group gets after SIGTERM.
pub const SIGNAL_GRACE: Duration = Duration::from_secs(1);
/// How often to look whether it has.
pub const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// The owner's side: starts the helper when it is first needed, and keeps it informed.
#[derive(Default)]
pub struct Reaper {
    helper: Option<Child>,
    groups: BTreeSet<i32>,
}

impl Reaper {
    /// Returns the pipe for [`report_self`], after starting a helper if none runs. `program` is
    /// this binary.
    pub fn pipe(&mut self, program: &Path) -> io::Result<OwnedFd> {
        let is_running = self
            .helper
            .as_mut()
            .is_some_and(|it| matches!(it.try_wait(), Ok(None)));
        if !is_running {
            let helper = Command::new(program)
                .arg0("mcp-router")
                .arg("reaper")
                .env_clear()
                .current_dir("/")
                .process_group(0)
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()?;
            self.helper = Some(helper);
            self.change(|_| {});
        }
        let pipe = self.helper.as_ref().and_then(|it| it.stdin.as_ref());
        pipe.ok_or(io::ErrorKind::NotConnected)?
            .as_fd()
            .try_clone_to_owned()
    }

    /// Changes the groups that are ended if the owner dies.
    pub fn change(&mut self, change: impl FnOnce(&mut BTreeSet<i32>)) {
        change(&mut self.groups);
        if let Some(pipe) = self.helper.as_mut().and_then(|it| it.stdin.as_mut()) {
            let ids = Vec::from_iter(self.groups.iter().map(i32::to_string));
            // A helper that has been killed is replaced at the next start.
            let _ = pipe.write_all((ids.join(" ") + "\n").as_bytes());
        }
    }

    pub fn stop_if_idle(&mut self) {
        if self.groups.is_empty() {
            self.stop_helper();
        }
    }

    /// Closes the helper's pipe, and blocks until it has ended the groups that remain and exited.
    pub fn stop_helper(&mut self) {
        if let Some(mut helper) = self.helper.take() {
            // `wait` closes the child's stdin first.
            let _ = helper.wait();
        }
    }
}

/// Tells the helper of this process, which has just been forked. Its owner could be killed before
/// it learns the id. This neither allocates nor locks.
pub fn report_self(pipe: &OwnedFd) -> io::Result<()> {
    let mut line = io::Cursor::new([0; 16]);
    writeln!(line, "+{}", std::process::id())?;
    rustix::io::write(pipe, &line.get_ref()[..line.position() as usize])?;
    Ok(())
}

/// Runs the helper: waits for its stdin to close, and then ends the groups that it was told of.
pub fn reap() {
    let mut groups = Vec::new();
    for line in io::stdin().lock().lines().map_while(Result::ok) {
        if !line.starts_with('+') {
            groups.clear();
        }
        let ids = line.split_whitespace().filter_map(|id| id.parse().ok());
        // To `kill`, 0 means our own group, and 1 every process.
        groups.extend(ids.filter(|id| *id > 1).filter_map(Pid::from_raw));
    }
    // Their input has ended with their owner.
    for (grace, signal) in [(INPUT_GRACE, Signal::TERM), (SIGNAL_GRACE, Signal::KILL)] {
        let deadline = Instant::now() + grace;
        while !groups.is_empty() && Instant::now() < deadline {
            std::thread::sleep(POLL_INTERVAL);
            groups.retain(|group| test_kill_process_group(*group).is_ok());
        }
        for group in &groups {
            let _ = kill_process_group(*group, signal);
        }
    }
}
