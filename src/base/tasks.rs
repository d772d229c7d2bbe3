//! Background tasks whose panics are noticed.
//!
//! Tokio keeps a task's panic in its `JoinHandle`, where nobody may look. So clippy.toml forbids
//! `tokio::spawn`, and every task starts here. Each can leave the shared thread; see `offload.rs`.

use super::{Cause, cause};
use std::panic::AssertUnwindSafe;

use futures::FutureExt;
use tokio::task::JoinHandle;
use tokio_util::task::AbortOnDropHandle;

/// A task panicked. The log has the panic's message and place.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("{}", self.cause())]
pub struct Panicked {
    task: &'static str,
}

impl Panicked {
    pub fn cause(&self) -> Cause {
        cause!(
            "an internal error ended the router's {task} task; see `mcp-router logs`",
            task = self.task
        )
    }
}

/// A task that is aborted when this handle is dropped.
pub type OwnedTask<T = ()> = AbortOnDropHandle<Result<T, Panicked>>;

/// Runs `work`, and turns a panic in it into a logged error.
pub fn watch<T>(
    task: &'static str,
    work: impl Future<Output = T>,
) -> impl Future<Output = Result<T, Panicked>> {
    AssertUnwindSafe(work).catch_unwind().map(move |outcome| {
        outcome.map_err(|_| {
            tracing::error!(task, "a task panicked");
            Panicked { task }
        })
    })
}

/// Starts a watched task that runs to its end, even if the handle is dropped.
#[expect(
    clippy::disallowed_methods,
    reason = "this is the one place that spawns"
)]
pub fn spawn<T: Send + 'static>(
    task: &'static str,
    work: impl Future<Output = T> + Send + 'static,
) -> JoinHandle<Result<T, Panicked>> {
    tokio::spawn(super::offload::movable(watch(task, work)))
}

/// Starts a watched task that ends when the handle is dropped.
pub fn spawn_owned<T: Send + 'static>(
    task: &'static str,
    work: impl Future<Output = T> + Send + 'static,
) -> OwnedTask<T> {
    AbortOnDropHandle::new(spawn(task, work))
}

/// Waits for a task's result.
pub async fn join<T>(
    handle: impl Future<Output = Result<Result<T, Panicked>, tokio::task::JoinError>>,
) -> Result<T, Panicked> {
    match handle.await {
        Ok(outcome) => outcome,
        // The runtime is shutting down, and is about to drop the waiting task too.
        Err(_) => std::future::pending().await,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_panic_becomes_an_error_that_names_the_task() {
        let outcome: Result<(), _> = join(spawn("example", async { panic!("on purpose") })).await;
        assert_eq!(outcome, Err(Panicked { task: "example" }));
    }
}
