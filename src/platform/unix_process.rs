//! Process trees that end with their owner.
//!
//! Each child leads a process group. A dead daemon cannot signal anything, so a small helper, the reaper, is told of
//! every group through a pipe and ends those that remain when the pipe closes.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, BufRead, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::process::{Pid, Signal};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use super::{Env, Pipes};

/// How long a tree gets after its stdin closes, and again after SIGTERM.
const GRACE: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(10);

type Groups = BTreeSet<i32>;

/// Starts processes on behalf of one owner.
#[derive(Clone)]
pub struct Spawner(Arc<Mutex<Reaper>>);

struct Reaper {
    program: PathBuf,
    helper: Option<std::process::Child>,
    groups: Groups,
}

impl Reaper {
    /// Sends the whole set, one line, so that a replacement for a killed helper needs nothing else.
    fn report(&mut self) {
        let line = self
            .groups
            .iter()
            .map(|group| format!("{group} "))
            .collect::<String>()
            + "\n";
        if self.send(&line).is_err()
            && let Err(error) = self.start().and_then(|()| self.send(&line))
        {
            tracing::warn!(%error, "no reaper: servers would outlive a killed daemon");
        }
    }

    fn send(&mut self, line: &str) -> io::Result<()> {
        let pipe = self
            .helper
            .as_mut()
            .and_then(|helper| helper.stdin.as_mut());
        pipe.ok_or(io::ErrorKind::NotConnected)?
            .write_all(line.as_bytes())
    }

    fn start(&mut self) -> io::Result<()> {
        self.dismiss();
        let mut command = std::process::Command::new(&self.program);
        command
            .arg("reaper")
            .env_clear()
            .current_dir("/")
            .process_group(0);
        self.helper = Some(
            command
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()?,
        );
        Ok(())
    }

    fn dismiss(&mut self) {
        if let Some(mut helper) = self.helper.take() {
            let _ = helper.wait();
        }
    }
}

impl Spawner {
    /// `program` is this binary, which has the `reaper` command.
    pub fn new(program: &Path) -> Self {
        Self(Arc::new(Mutex::new(Reaper {
            program: program.to_owned(),
            helper: None,
            groups: Groups::new(),
        })))
    }

    pub fn spawn(&self, mut command: tokio::process::Command) -> io::Result<(ProcessTree, Pipes)> {
        command.process_group(0);
        self.spawn_leader(command)
    }

    /// Makes the user's shell read its profile and then run this binary with `argument`.
    #[expect(
        unsafe_code,
        reason = "std has no stable way to start a child in a new session"
    )]
    pub fn spawn_login_shell(&self, env: &Env, argument: &str) -> io::Result<(ProcessTree, Pipes)> {
        let program = self.0.lock().program.to_string_lossy().into_owned();
        let line = shlex::try_join([&program, argument]).map_err(io::Error::other)?;
        let mut command =
            tokio::process::Command::new(env.get("SHELL").map_or("/bin/sh", String::as_str));
        // Interactive as well, because version managers such as nvm add themselves to `.bashrc` and `.zshrc`.
        command
            .args(["-i", "-l", "-c", &line])
            .env_clear()
            .envs(env)
            .current_dir("/");
        // An interactive shell would otherwise fight a foreground daemon for its terminal.
        // SAFETY: `setsid` is one system call, with no allocation and no lock, so it may run between fork and exec.
        unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
        self.spawn_leader(command)
    }

    fn spawn_leader(
        &self,
        mut command: tokio::process::Command,
    ) -> io::Result<(ProcessTree, Pipes)> {
        Pipes::request(&mut command);
        let mut child = command.spawn()?;
        let group = child
            .id()
            .and_then(|id| i32::try_from(id).ok())
            .ok_or(io::ErrorKind::NotFound)?;
        let (stdin, stdout, stderr) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let tree = ProcessTree {
            child,
            leader: group,
            groups: Groups::from([group]),
            spawner: self.clone(),
        };
        let mut reaper = self.0.lock();
        reaper.groups.insert(group);
        reaper.report();
        drop(reaper);
        Ok((tree, Pipes::collect(stdin, stdout, stderr)?))
    }

    /// Ends what is left, the reaper included.
    pub fn finish(&self) {
        self.0.lock().dismiss();
    }
}

pub struct ProcessTree {
    child: tokio::process::Child,
    leader: i32,
    groups: Groups,
    spawner: Spawner,
}

impl ProcessTree {
    pub fn id(&self) -> Option<u32> {
        self.child.id()
    }

    pub async fn exited(&mut self) -> io::Result<ExitStatus> {
        self.child.wait().await
    }

    /// Runs `close_stdin`, then sends SIGTERM, then SIGKILL, each only to what outlived the step before.
    pub async fn end(mut self, close_stdin: impl Future<Output = ()>) {
        // Before the child can exit: after that, nothing leads to a grandchild that has left the group.
        let groups = self.groups.clone();
        if let Ok(all) = tokio::task::spawn_blocking(move || with_descendants(groups)).await {
            self.groups = all;
        }
        let polite = async {
            close_stdin.await;
            self.child.wait().await
        };
        let _ = tokio::time::timeout(GRACE, polite).await;
        signal(&self.groups, Signal::TERM);
        let deadline = Instant::now() + GRACE;
        while self.child.try_wait().is_ok() && any_left(&self.groups) && Instant::now() < deadline {
            tokio::time::sleep(POLL).await;
        }
        signal(&std::mem::take(&mut self.groups), Signal::KILL);
        let _ = self.child.wait().await;
    }
}

impl Drop for ProcessTree {
    fn drop(&mut self) {
        signal(&self.groups, Signal::KILL);
        let mut reaper = self.spawner.0.lock();
        reaper.groups.remove(&self.leader);
        if reaper.helper.is_some() {
            reaper.report();
        }
    }
}

fn pids(groups: &Groups) -> impl Iterator<Item = Pid> {
    groups
        .iter()
        .filter(|&&group| group > 1)
        .filter_map(|&group| Pid::from_raw(group))
}

fn signal(groups: &Groups, signal: Signal) {
    for group in pids(groups) {
        let _ = rustix::process::kill_process_group(group, signal);
    }
}

fn any_left(groups: &Groups) -> bool {
    pids(groups).any(|group| rustix::process::test_kill_process_group(group).is_ok())
}

/// Adds the groups that descendants have started for themselves, as browsers do.
fn with_descendants(mut groups: Groups) -> Groups {
    let Ok(mut system) = System::new() else {
        return groups;
    };
    system.refresh_processes_specifics(
        ProcessesToUpdate::All,
        false,
        ProcessRefreshKind::nothing().without_tasks(),
    );
    let mut children: HashMap<i32, Vec<i32>> = HashMap::new();
    for (id, process) in system.processes() {
        if let Some(parent) = process.parent() {
            children
                .entry(parent.as_u32().cast_signed())
                .or_default()
                .push(id.as_u32().cast_signed());
        }
    }
    let mut pending: Vec<i32> = groups.iter().copied().collect();
    while let Some(parent) = pending.pop() {
        for child in children.remove(&parent).unwrap_or_default() {
            pending.push(child);
            // Only a group that the descendant leads: one that it merely joined may be anyone's.
            if Pid::from_raw(child)
                .is_some_and(|child| rustix::process::getpgid(Some(child)) == Ok(child))
            {
                groups.insert(child);
            }
        }
    }
    groups
}

/// The reaper's whole life: waits for its owner to go, then ends the groups of the last line it was sent.
pub fn reap() {
    let last = io::stdin()
        .lock()
        .lines()
        .map_while(Result::ok)
        .last()
        .unwrap_or_default();
    let groups: Groups = last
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
        std::thread::sleep(POLL);
    }
    signal(&groups, Signal::KILL);
}
