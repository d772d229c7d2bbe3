//! What the daemon and a worker say to each other: one line of JSON for each message.
//!
//! The daemon sends a [`Job`] and then the job's input as plain bytes. It answers each
//! [`Report::Call`] with the call's number on one line and its result on the next.

use serde::{Deserialize, Serialize};

use super::grep::Matches;

#[derive(Serialize, Deserialize)]
pub enum Job {
    /// Runs the input as the body of an async JavaScript function.
    Script,
    /// Runs a jq filter over the input.
    Jq { filter: String },
    /// Collects the input's lines that match, from the byte `start` on, up to `limit` characters.
    Grep {
        pattern: String,
        start: usize,
        limit: usize,
    },
}

/// The first line that a worker reads.
#[derive(Serialize, Deserialize)]
pub(super) struct Assignment {
    pub job: Job,
    pub input_bytes: usize,
}

/// A tool call that a script makes.
#[derive(Serialize, Deserialize)]
pub struct InnerCall {
    /// Counts from 0.
    pub number: usize,
    /// The tool's id, as the script gave it.
    pub id: String,
    /// As JSON.
    pub arguments: String,
}

/// A worker's message. Any but a call is its last.
#[derive(Serialize, Deserialize)]
pub enum Report {
    Call(InnerCall),
    Text(String),
    Matches(Matches),
    /// The reason, as a clause.
    Failed(String),
}
