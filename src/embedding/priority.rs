//! The threads that the encoder runs on: one pool for queries and one for indexing, so that
//! indexing never delays a query.

use std::sync::LazyLock;

use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};
use tokio::sync::oneshot;

use super::error::EmbeddingError;
use crate::platform;

/// One for each half of an encoder's layer.
const THREADS_PER_POOL: usize = 2;

type LazyPool = LazyLock<Result<ThreadPool, ThreadPoolBuildError>>;

static QUERY_POOL: LazyPool = LazyLock::new(|| pool_builder("queries").build());
static INDEXING_POOL: LazyPool = LazyLock::new(|| {
    pool_builder("indexing")
        .start_handler(|_| platform::lower_thread_priority())
        .build()
});

fn pool_builder(thread_name: &'static str) -> ThreadPoolBuilder {
    let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get());
    ThreadPoolBuilder::new()
        .num_threads(cores.min(THREADS_PER_POOL))
        .thread_name(|_| thread_name.into())
        // Without a handler, a panic in a job would abort the process.
        .panic_handler(|_| {})
}

/// Whether somebody is waiting for a piece of work.
#[derive(Clone, Copy)]
pub enum Priority {
    Query,
    Indexing,
}

impl Priority {
    /// Runs `work` on this priority's threads. A panic in it becomes an error.
    pub async fn run<T: Send + 'static>(
        self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, EmbeddingError> {
        let pool = match self {
            Self::Query => &*QUERY_POOL,
            Self::Indexing => &*INDEXING_POOL,
        };
        let Ok(pool) = pool else {
            return Err(EmbeddingError::Crashed);
        };
        let (sender, receiver) = oneshot::channel();
        pool.spawn(move || {
            // The caller may have stopped waiting.
            let _ = sender.send(work());
        });
        receiver.await.map_err(|_| EmbeddingError::Crashed)
    }
}
