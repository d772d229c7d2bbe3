//! The worker process: does one job, and exits when that ends, its time is up or the daemon goes.

use std::io::{self, BufRead, Read, Write};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::protocol::{Assignment, InnerCall, Job, Report};
use super::{grep, jq, script};
use crate::base::{limits, text};
use crate::platform;
use crate::wire::to_line;

const WATCH_INTERVAL: Duration = Duration::from_millis(50);

/// When the time for computing runs out. `None` while the job waits for the daemon.
static DEADLINE: Mutex<Option<Instant>> = Mutex::new(None);

/// Runs the job that stdin describes, and writes its reports to stdout.
pub fn run() -> io::Result<()> {
    platform::limit_own_memory(limits::WORKER_MEMORY_BYTES);
    let (job, input) = read_assignment(&mut io::stdin().lock())?;
    *DEADLINE.lock() = Some(Instant::now() + limits::WORKER_TIME);
    let (replies, results) = mpsc::channel();
    std::thread::spawn(move || {
        let _ = read_results(&replies);
        std::process::exit(0);
    });
    let working = std::thread::Builder::new()
        .stack_size(8 * limits::SCRIPT_STACK_BYTES)
        .spawn(move || finish(&work(job, &input, results)))?;
    while !working.is_finished() {
        std::thread::sleep(WATCH_INTERVAL);
        if DEADLINE.lock().is_some_and(|end| Instant::now() > end) {
            let limit = text::duration(limits::WORKER_TIME);
            let reason = format!("it computed for longer than the time limit of {limit}");
            finish(&Report::Failed(reason));
        }
    }
    Err(io::Error::other("the job panicked"))
}

fn read_assignment(input: &mut impl BufRead) -> io::Result<(Job, String)> {
    let mut line = String::new();
    input.read_line(&mut line)?;
    let Assignment { job, input_bytes } = serde_json::from_str(&line)?;
    Ok((job, io::read_to_string(input.take(input_bytes as u64))?))
}

/// Passes on the results of a script's calls, until the daemon closes stdin.
fn read_results(replies: &mpsc::Sender<(usize, String)>) -> io::Result<()> {
    let mut lines = io::stdin().lines();
    while let (Some(number), Some(result)) = (lines.next(), lines.next()) {
        let _ = replies.send((serde_json::from_str(&number?)?, result?));
    }
    Ok(())
}

fn work(job: Job, input: &str, results: mpsc::Receiver<(usize, String)>) -> Report {
    let outcome = match job {
        Job::Script => {
            let send_call = |call: InnerCall| send(&Report::Call(call));
            let next_result = || wait_off_the_clock(&results);
            let outcome = script::run(input, send_call, next_result);
            outcome.map(Report::Text).map_err(|it| it.to_string())
        }
        Job::Jq { filter } => {
            let outcome = jq::run(&filter, input);
            outcome.map(Report::Text).map_err(|it| it.to_string())
        }
        Job::Grep {
            pattern,
            start,
            limit,
        } => {
            let outcome = grep::matching_lines(input, &pattern, start, limit);
            outcome.map(Report::Matches).map_err(|it| it.to_string())
        }
    };
    outcome.unwrap_or_else(Report::Failed)
}

/// Waits for the result of a call. The wait does not count as computing.
fn wait_off_the_clock(results: &mpsc::Receiver<(usize, String)>) -> Option<(usize, String)> {
    let deadline = DEADLINE.lock().take();
    let began = Instant::now();
    let result = results.recv().ok();
    *DEADLINE.lock() = deadline.map(|deadline| deadline + began.elapsed());
    result
}

fn send(report: &Report) {
    let _ = io::stdout().lock().write_all(&to_line(report));
}

/// Sends the last report, and exits.
fn finish(report: &Report) {
    // Held until the exit, so that no other thread writes after it.
    let _output = io::stdout().lock();
    send(report);
    std::process::exit(0);
}
