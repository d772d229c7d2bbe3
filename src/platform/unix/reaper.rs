//! The reaper: a small helper process that ends the servers of an owner that was killed.
//!
//! A dead daemon cannot signal anything. So the helper is told of every process group through a
//! pipe, and ends those that remain when the pipe closes.

use std::io::{self, BufRead, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use rustix::process::Signal;

use super::groups::{GRACE, Groups, POLL_INTERVAL, any_left, signal, with_descendants};

/// The owner's side: starts the helper when it is first needed, and keeps it informed.
pub struct Reaper {
    program: PathBuf,
    helper: Option<Child>,
    groups: Groups,
}

impl Reaper {
    pub fn new(program: &Path) -> Self {
        Self {
            program: program.to_owned(),
            helper: None,
            groups: Groups::new(),
        }
    }

    /// Returns the path of this binary, which is run as the helper.
    pub fn program(&self) -> &Path {
        &self.program
    }

    /// Has `group` ended if the owner dies.
    pub fn add(&mut self, group: i32) {
        self.groups.insert(group);
        self.report();
    }

    /// Forgets a group that the owner has ended itself.
    pub fn remove(&mut self, group: i32) {
        self.groups.remove(&group);
        if self.helper.is_some() {
            self.report();
        }
    }

    /// Closes the helper's pipe, and blocks until it has ended the groups that remain and exited.
    pub fn stop_helper(&mut self) {
        if let Some(mut helper) = self.helper.take() {
            // `wait` closes the child's stdin first.
            let _ = helper.wait();
        }
    }

    /// Sends the whole set as one line, so that a killed helper's replacement needs nothing else.
    fn report(&mut self) {
        let mut line = String::new();
        for group in &self.groups {
            line.push_str(&format!("{group} "));
        }
        line.push('\n');
        if self.send(&line).is_ok() {
            return;
        }
        if let Err(error) = self.start_helper().and_then(|()| self.send(&line)) {
            tracing::warn!(%error, "no reaper: servers would outlive a killed daemon");
        }
    }

    fn send(&mut self, line: &str) -> io::Result<()> {
        match self
            .helper
            .as_mut()
            .and_then(|helper| helper.stdin.as_mut())
        {
            Some(pipe) => pipe.write_all(line.as_bytes()),
            None => Err(io::ErrorKind::NotConnected.into()),
        }
    }

    /// Starts a helper in a group of its own, in place of any earlier one.
    fn start_helper(&mut self) -> io::Result<()> {
        self.stop_helper();
        let helper = Command::new(&self.program)
            .arg("reaper")
            .env_clear()
            .current_dir("/")
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        self.helper = Some(helper);
        Ok(())
    }
}

/// Runs the helper: waits for its stdin to close, then ends the groups of the last line it read.
pub fn reap() {
    let lines = io::stdin().lock().lines().map_while(Result::ok);
    let last_line = lines.last().unwrap_or_default();
    let groups: Groups = last_line
        .split_whitespace()
        .filter_map(|group| group.parse().ok())
        .collect();
    if groups.is_empty() {
        return;
    }
    let groups = with_descendants(groups);
    signal(&groups, Signal::TERM);
    let deadline = Instant::now() + GRACE;
    while any_left(&groups) && Instant::now() < deadline {
        std::thread::sleep(POLL_INTERVAL);
    }
    signal(&groups, Signal::KILL);
}
