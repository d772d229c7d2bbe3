//! The daemon's end of a worker: starts the process, talks to it, and kills it when dropped.

use std::io;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout, Command};

use super::protocol::{Assignment, Job, Report};
use crate::base::offload;
use crate::platform::{ProcessTree, Spawner};
use crate::wire::{Payload, to_line};

#[derive(Debug, thiserror::Error)]
pub enum WorkerError {
    #[error("its process could not be started: {0}")]
    NotStarted(io::Error),
    #[error("its process ended early, most likely for lack of memory or stack")]
    Died,
}

pub struct Worker {
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    /// The part of a report that has been read so far.
    line: Vec<u8>,
    _process: ProcessTree,
}

impl Worker {
    /// Starts a worker on a job.
    pub async fn start(spawner: &Spawner, job: Job, input: &str) -> Result<Self, WorkerError> {
        let mut command = Command::new(spawner.own_program());
        command.arg("worker").env_clear();
        // Windows cannot load a program without it.
        command.envs(std::env::var_os("SYSTEMROOT").map(|root| ("SYSTEMROOT", root)));
        let (process, pipes) = spawner.spawn(command).map_err(WorkerError::NotStarted)?;
        let mut worker = Self {
            input: pipes.stdin,
            output: BufReader::new(pipes.stdout),
            line: Vec::new(),
            _process: process,
        };
        let input_bytes = input.len();
        let assignment = to_line(&Assignment { job, input_bytes });
        worker.write(&[&assignment, input.as_bytes()]).await;
        Ok(worker)
    }

    /// Gives a script the result of one of its calls.
    pub async fn deliver(&mut self, number: usize, result: &Payload) {
        self.write(&[&to_line(&number), &to_line(result)]).await;
    }

    /// Writes to the worker. If it has ended, its next report says so.
    async fn write(&mut self, parts: &[&[u8]]) {
        for part in parts {
            let _ = self.input.write_all(part).await;
        }
    }

    /// Waits for the worker's next report. Safe to cancel.
    pub async fn report(&mut self) -> Result<Report, WorkerError> {
        if !self.line.ends_with(b"\n") {
            let _ = self.output.read_until(b'\n', &mut self.line).await;
        }
        offload::if_large(self.line.len()).await;
        let line = std::mem::take(&mut self.line);
        serde_json::from_slice(&line).map_err(|_| WorkerError::Died)
    }
}
