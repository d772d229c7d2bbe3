//! Moves a task off the daemon's shared thread once it meets large input.
//!
//! Nearly every request is less work than waking a second thread, so all start on one. A request
//! that comes across something large calls [`if_large`]. The rest of it then runs on worker
//! threads, and the code that follows needs no care of its own.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use serde_json::Value;
use tokio::sync::Notify;

use super::{Json, blocking};

/// Work on this much JSON takes about a millisecond.
pub const LARGE_BYTES: usize = 64 << 10;
/// What each value counts for, besides its text.
const BYTES_PER_VALUE: usize = 8;

/// Where the task that this thread is polling stands.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// It is on a worker thread, or cannot be moved.
    Settled,
    Shared,
    /// It has asked to be moved.
    Leaving,
}

thread_local! {
    // Clippy does not see the `const` when it checks for Windows with the GNU toolchain.
    #[allow(clippy::missing_const_for_thread_local)]
    static PLACE: Cell<Place> = const { Cell::new(Place::Settled) };
}

/// Runs `work` where it is until it asks to leave, and on worker threads from then on.
pub fn movable<F>(work: F) -> impl Future<Output = F::Output>
where
    F: Future<Output: Send> + Send + 'static,
{
    let mut work = Box::pin(work);
    async move {
        let here = poll_fn(|context| {
            let outer = PLACE.replace(Place::Shared);
            let poll = work.as_mut().poll(context);
            let is_leaving = PLACE.replace(outer) == Place::Leaving;
            match poll {
                Poll::Ready(output) => Poll::Ready(Some(output)),
                Poll::Pending if is_leaving => Poll::Ready(None),
                Poll::Pending => Poll::Pending,
            }
        });
        match here.await {
            Some(output) => output,
            None => finish_on_workers(work).await,
        }
    }
}

struct Wakeup(Notify);

impl Wake for Wakeup {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}

/// Polls `work` on a worker thread each time that it is woken. It holds no thread while it waits.
async fn finish_on_workers<F>(mut work: Pin<Box<F>>) -> F::Output
where
    F: Future<Output: Send> + Send + 'static,
{
    let wakeup = Arc::new(Wakeup(Notify::new()));
    loop {
        let waker = Waker::from(Arc::clone(&wakeup));
        let poll_once = move || match work.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => Ok(output),
            Poll::Pending => Err(work),
        };
        match blocking(poll_once).await {
            Ok(output) => return output,
            Err(unfinished) => work = unfinished,
        }
        wakeup.0.notified().await;
    }
}

/// Moves the rest of this task to worker threads. It does nothing outside [`movable`].
pub async fn leave_shared_thread() {
    poll_fn(|context| {
        if PLACE.get() == Place::Settled {
            return Poll::Ready(());
        }
        PLACE.set(Place::Leaving);
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

/// Moves the rest of this task to worker threads if it is about to work on many bytes.
pub async fn if_large(bytes: usize) {
    if bytes >= LARGE_BYTES {
        leave_shared_thread().await;
    }
}

/// Estimates the bytes of a value as JSON. It stops counting soon after [`LARGE_BYTES`].
pub fn size_of_value(value: &Value) -> usize {
    add_value(0, value)
}

/// Estimates the bytes of an object as JSON. It stops counting soon after [`LARGE_BYTES`].
pub fn size_of_object(object: &Json) -> usize {
    add_object(0, object)
}

fn add_value(mut size: usize, value: &Value) -> usize {
    size += BYTES_PER_VALUE;
    match value {
        Value::String(text) => size + text.len(),
        Value::Object(object) => add_object(size, object),
        Value::Array(items) => {
            for item in items {
                if size >= LARGE_BYTES {
                    break;
                }
                size = add_value(size, item);
            }
            size
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => size,
    }
}

fn add_object(mut size: usize, object: &Json) -> usize {
    for (key, value) in object {
        if size >= LARGE_BYTES {
            break;
        }
        size = add_value(size + key.len(), value);
    }
    size
}

#[cfg(test)]
mod tests {
    use std::thread;
    use std::time::Duration;

    use serde_json::json;

    use super::*;

    async fn thread_after(bytes: usize) -> thread::ThreadId {
        if_large(bytes).await;
        tokio::time::sleep(Duration::from_millis(1)).await;
        thread::current().id()
    }

    #[tokio::test]
    async fn small_work_stays_on_the_shared_thread() {
        assert_eq!(movable(thread_after(10)).await, thread::current().id());
    }

    #[tokio::test]
    async fn large_work_leaves_it_for_good() {
        let worker = movable(thread_after(LARGE_BYTES)).await;
        assert_ne!(worker, thread::current().id());
    }

    #[tokio::test]
    async fn other_tasks_run_while_moved_work_blocks() {
        let (release, released) = std::sync::mpsc::channel();
        let (begin, has_begun) = tokio::sync::oneshot::channel();
        let heavy = movable(async move {
            leave_shared_thread().await;
            begin.send(()).unwrap();
            released.recv().unwrap()
        });
        let bystander = async {
            has_begun.await.unwrap();
            release.send("served").unwrap();
        };
        assert_eq!(tokio::join!(heavy, bystander).0, "served");
    }

    #[test]
    fn the_size_of_a_large_value_is_not_counted_to_its_end() {
        let size = size_of_value(&json!({ "rows": vec![[1, 2]; 100_000] }));
        assert!((LARGE_BYTES..2 * LARGE_BYTES).contains(&size));
    }
}
