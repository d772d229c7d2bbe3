//! Questions to the system's table of processes. Each of them blocks.

use std::collections::HashMap;

use sysinfo::{
    Pid, Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind,
};

const MAX_ANCESTORS: usize = 64;
const SHELLS: [&str; 10] = [
    "sh",
    "bash",
    "dash",
    "zsh",
    "ksh",
    "fish",
    "nu",
    "cmd",
    "powershell",
    "pwsh",
];

/// Whether a process exists, and has not exited.
pub fn is_running(id: u32) -> bool {
    let id = Pid::from_u32(id);
    let table = read(
        ProcessesToUpdate::Some(&[id]),
        ProcessRefreshKind::nothing(),
    );
    table.is_some_and(|table| {
        table
            .process(id)
            .is_some_and(|it| it.status() != ProcessStatus::Zombie)
    })
}

fn read(which: ProcessesToUpdate<'_>, details: ProcessRefreshKind) -> Option<System> {
    let mut table = System::new().ok()?;
    table.refresh_processes_specifics(which, true, details.without_tasks());
    Some(table)
}

fn with_words() -> ProcessRefreshKind {
    ProcessRefreshKind::nothing().with_cmd(UpdateKind::Always)
}

/// Finds the terminal's shell or the agent that this process runs for: the nearest ancestor that
/// was not started for this one command line.
pub fn own_terminal() -> Option<u32> {
    let mut id = Pid::from_u32(std::process::id());
    let own_job = super::os::job_of(id.as_u32());
    for step in 0..MAX_ANCESTORS {
        let table = read(ProcessesToUpdate::Some(&[id]), with_words())?;
        let process = table.process(id)?;
        let is_in_own_job = own_job.is_some() && super::os::job_of(id.as_u32()) == own_job;
        let is_passing = step == 0 || is_in_own_job || is_for_one_command(process);
        match process.parent() {
            Some(parent) if is_passing && parent.as_u32() > 1 => id = parent,
            _ => return (step > 0).then_some(id.as_u32()),
        }
    }
    None
}

/// Whether it is a shell that was given a command line, or the launcher of our npm package.
fn is_for_one_command(process: &Process) -> bool {
    let name = process.name().to_string_lossy().to_lowercase();
    let is_shell = SHELLS.contains(&name.trim_end_matches(".exe"));
    let mut words = process
        .cmd()
        .iter()
        .skip(1)
        .map(|it| it.to_string_lossy().to_lowercase());
    words.any(|word| {
        let gives_a_line = ["-c", "-lc", "-ic", "/c", "-command"].contains(&&*word);
        (is_shell && gives_a_line) || word.contains("mcp-routerd")
    })
}

/// Returns the ids of a process and of its ancestors.
fn lineage<'a>(table: &'a System, process: &'a Process) -> impl Iterator<Item = u32> + 'a {
    let line = std::iter::successors(Some(process), |it| table.process(it.parent()?));
    line.take(MAX_ANCESTORS).map(|it| it.pid().as_u32())
}

/// Makes a test of whether a process is one of `roots`, or descends from one.
fn family<'a>(table: &'a System, roots: &'a [u32]) -> impl Fn(&Process) -> bool + 'a {
    move |process| lineage(table, process).any(|id| roots.contains(&id))
}

/// Returns how many milliseconds a process and its descendants have computed.
pub fn cpu_time(id: u32) -> u64 {
    let Some(table) = read(
        ProcessesToUpdate::All,
        ProcessRefreshKind::nothing().with_cpu(),
    ) else {
        return 0;
    };
    let roots = [id];
    let is_of_family = family(&table, &roots);
    let processes = table.processes().values().filter(|it| is_of_family(it));
    processes.map(Process::accumulated_cpu_time).sum()
}

/// Returns the bytes of memory that each of these processes takes with its descendants. Where the
/// system tells, a page that several processes share counts in proportion.
pub fn memory_of(ids: &[u32]) -> Vec<u64> {
    let Some(table) = read(
        ProcessesToUpdate::All,
        ProcessRefreshKind::nothing().with_memory(),
    ) else {
        return vec![0; ids.len()];
    };
    let proportional = |process: &Process| {
        let totals =
            std::fs::read_to_string(format!("/proc/{}/smaps_rollup", process.pid())).ok()?;
        Some(
            totals
                .split_once("\nPss:")?
                .1
                .split_whitespace()
                .next()?
                .parse::<u64>()
                .ok()?
                << 10,
        )
    };
    let mut sizes: HashMap<u32, u64> = ids.iter().map(|id| (*id, 0)).collect();
    for process in table.processes().values() {
        for id in lineage(&table, process) {
            if let Some(size) = sizes.get_mut(&id) {
                *size += proportional(process).unwrap_or(process.memory());
            }
        }
    }
    ids.iter().map(|id| sizes[id]).collect()
}

/// Returns the command line of every process, except `known` ones with their descendants, and this
/// one with its ancestors.
pub fn command_lines(known: &[u32]) -> Vec<String> {
    let Some(table) = read(ProcessesToUpdate::All, with_words()) else {
        return Vec::new();
    };
    let is_known = family(&table, known);
    let own = table.process(Pid::from_u32(std::process::id()));
    let own = Vec::from_iter(own.into_iter().flat_map(|it| lineage(&table, it)));
    let others = table.processes().values();
    let others = others.filter(|it| !is_known(it) && !own.contains(&it.pid().as_u32()));
    let line = |it: &Process| {
        it.cmd()
            .join(" ".as_ref())
            .to_string_lossy()
            .trim()
            .to_owned()
    };
    others.map(line).collect()
}
