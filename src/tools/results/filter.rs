//! Narrows a result down with a jq filter, a regular expression or both.
//!
//! Neither can be interrupted, so each runs in a worker process.

use std::borrow::Cow;

use serde::Deserialize;
use tokio::sync::Semaphore;

use super::store::WholeResult;
use crate::base::limits;
use crate::platform::Spawner;
use crate::worker::{Job, Matches, Report, Worker, WorkerError};

/// What a caller wants of a result. The jq filter runs first.
#[derive(Debug, Default, Deserialize)]
pub struct Filter {
    #[serde(rename = "result_jq", alias = "jq")]
    pub jq: Option<String>,
    #[serde(rename = "result_grep", alias = "pattern")]
    pub grep: Option<String>,
}

impl Filter {
    /// Drops the empty strings that a model writes for "not given".
    pub fn without_blanks(self) -> Self {
        Self {
            jq: self.jq.filter(|it| !it.trim().is_empty()),
            grep: self.grep.filter(|it| !it.is_empty()),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.jq.is_none() && self.grep.is_none()
    }
}

#[derive(Debug, thiserror::Error)]
pub enum FilterError {
    #[error("The jq filter failed: {0}")]
    Jq(String),
    #[error("The `pattern` failed: {0}")]
    Grep(String),
    #[error("The jq filter gave nothing, or only null")]
    NoValues,
}

/// Runs filters, a few at a time.
pub struct Filters {
    spawner: Spawner,
    turns: Semaphore,
}

impl Filters {
    pub fn new(spawner: Spawner) -> Self {
        Self {
            spawner,
            turns: Semaphore::new(limits::CONCURRENT_FILTERS),
        }
    }

    /// Returns what a jq filter makes of a result, or the result's text if there is no filter.
    pub async fn jq<'a>(
        &self,
        whole: &'a WholeResult,
        filter: Option<&str>,
    ) -> Result<Cow<'a, str>, FilterError> {
        let Some(filter) = filter.map(str::to_owned) else {
            return Ok(Cow::Borrowed(&whole.text));
        };
        match self.run(Job::Jq { filter }, whole.json()).await {
            Ok(Report::Text(output)) if output.lines().all(|line| line == "null") => {
                Err(FilterError::NoValues)
            }
            Ok(Report::Text(output)) => Ok(Cow::Owned(output)),
            other => Err(FilterError::Jq(reason_of(other))),
        }
    }

    /// Collects the lines that match, from the byte `start` on, up to `limit` characters.
    pub async fn grep(
        &self,
        text: &str,
        pattern: &str,
        start: usize,
        limit: usize,
    ) -> Result<Matches, FilterError> {
        let job = Job::Grep {
            pattern: pattern.to_owned(),
            start,
            limit,
        };
        match self.run(job, text).await {
            Ok(Report::Matches(matches)) => Ok(matches),
            other => Err(FilterError::Grep(reason_of(other))),
        }
    }

    async fn run(&self, job: Job, input: &str) -> Result<Report, WorkerError> {
        let _turn = self.turns.acquire().await;
        Worker::start(&self.spawner, job, input)
            .await?
            .report()
            .await
    }
}

fn reason_of(outcome: Result<Report, WorkerError>) -> String {
    match outcome {
        Ok(Report::Failed(reason)) => crate::base::text::one_line(&reason, 400),
        Ok(_) => WorkerError::Died.to_string(),
        Err(error) => error.to_string(),
    }
}
