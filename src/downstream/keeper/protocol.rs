//! What a daemon and a keeper say to each other, as lines of JSON on a connection of their own.
//!
//! An old shim meets a new daemon here, so things may be added but never changed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::RunId;
use crate::platform::{PipeTicket, Program};

/// From the daemon.
#[derive(Serialize, Deserialize)]
pub enum Order {
    /// Ends any earlier process of this server, starts the program, and lends its pipes.
    Start {
        run: RunId,
        server: String,
        program: Program,
    },
    /// Lends the pipes of a process that an earlier daemon had started.
    Lend { run: RunId },
    /// Keeps what the next daemon needs to go on with a process. One that has no memo ends with
    /// this daemon.
    Remember { run: RunId, memo: Value },
    /// Notes that the window has called a run of a server, whoever started that.
    Called { server: String, run: RunId },
    /// Closes the input of a process, and ends it.
    End { run: RunId },
}

/// From the keeper.
#[derive(Serialize, Deserialize)]
pub enum Event {
    Lent {
        run: RunId,
        pid: Option<u32>,
        pipes: PipeTicket,
    },
    NotStarted {
        run: RunId,
        cause: String,
    },
    Stderr {
        run: RunId,
        base64: String,
    },
    Exited {
        run: RunId,
        status: String,
    },
    /// Nothing is left of it.
    Ended {
        run: RunId,
    },
    /// The window has closed, and the keeper is ending all of its processes.
    Leaving,
}

/// What a keeper has from earlier daemons. It goes with the hello.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Kept {
    pub running: Vec<KeptRun>,
    /// By server, the run that the window called last.
    pub called: BTreeMap<String, RunId>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct KeptRun {
    pub run: RunId,
    pub server: String,
    pub memo: Value,
    /// How many daemons have had its pipes.
    pub loans: u32,
}
