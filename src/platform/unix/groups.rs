//! Finds and signals the process groups of a tree.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use rustix::process::{Pid, Signal};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

/// How long a tree gets to exit after its stdin closes, and again after SIGTERM.
pub const GRACE: Duration = Duration::from_secs(1);
/// How often to look whether it has.
pub const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// The ids of process groups.
pub type Groups = BTreeSet<i32>;

/// Sends `signal` to every process of `groups`.
pub fn signal(groups: &Groups, signal: Signal) {
    for group in pids(groups) {
        let _ = rustix::process::kill_process_group(group, signal);
    }
}

/// Whether any of `groups` still has a process.
pub fn any_left(groups: &Groups) -> bool {
    pids(groups).any(|group| rustix::process::test_kill_process_group(group).is_ok())
}

/// Returns the ids that are safe to signal. To `kill`, 0 means our own group, and 1 every process.
fn pids(groups: &Groups) -> impl Iterator<Item = Pid> {
    groups
        .iter()
        .filter(|&&group| group > 1)
        .filter_map(|&group| Pid::from_raw(group))
}

/// Adds the groups that descendants have started for themselves, as browsers do.
///
/// It reads the whole process table, which blocks.
pub fn with_descendants(mut groups: Groups) -> Groups {
    let mut children = children_by_parent();
    let mut pending: Vec<i32> = groups.iter().copied().collect();
    while let Some(parent) = pending.pop() {
        for child in children.remove(&parent).unwrap_or_default() {
            pending.push(child);
            // Only a group that the descendant leads: one that it merely joined may be anyone's.
            if leads_a_group(child) {
                groups.insert(child);
            }
        }
    }
    groups
}

/// Returns the ids of each process's children, or nothing if the process table cannot be read.
fn children_by_parent() -> HashMap<i32, Vec<i32>> {
    let mut children: HashMap<i32, Vec<i32>> = HashMap::new();
    let Ok(mut system) = System::new() else {
        return children;
    };
    let ids_only = ProcessRefreshKind::nothing().without_tasks();
    system.refresh_processes_specifics(ProcessesToUpdate::All, false, ids_only);
    for (id, process) in system.processes() {
        if let Some(parent) = process.parent() {
            let siblings = children.entry(parent.as_u32().cast_signed()).or_default();
            siblings.push(id.as_u32().cast_signed());
        }
    }
    children
}

fn leads_a_group(id: i32) -> bool {
    Pid::from_raw(id).is_some_and(|pid| rustix::process::getpgid(Some(pid)) == Ok(pid))
}
