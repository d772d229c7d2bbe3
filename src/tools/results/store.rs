//! Keeps the whole text of results that were cut, for a while.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::base::tasks::{self, OwnedTask};
use crate::base::{limits, unguessable};

/// The text of a result, followed by its structured content if the text does not repeat that.
pub struct WholeResult {
    pub text: String,
    /// The part of the text that a jq filter reads.
    pub json: Range<usize>,
}

impl WholeResult {
    pub fn json(&self) -> &str {
        &self.text[self.json.clone()]
    }
}

struct StoredResult {
    handle: String,
    whole: Arc<WholeResult>,
    _expiry: OwnedTask,
}

/// The stored results, oldest first.
#[derive(Default)]
pub struct ResultStore(Arc<Mutex<VecDeque<StoredResult>>>);

impl ResultStore {
    /// Stores a text, dropping the oldest ones to make room, and returns its handle.
    pub fn keep(&self, whole: Arc<WholeResult>) -> String {
        let handle = unguessable();
        let store = Arc::downgrade(&self.0);
        let expiring = handle.clone();
        let expiry = tasks::spawn_owned("result expiry", async move {
            tokio::time::sleep(limits::KEPT_RESULT_TIME).await;
            if let Some(store) = store.upgrade() {
                store.lock().retain(|kept| kept.handle != expiring);
            }
        });
        let mut all = self.0.lock();
        let mut bytes =
            whole.text.len() + all.iter().map(|kept| kept.whole.text.len()).sum::<usize>();
        while (bytes > limits::KEPT_RESULT_BYTES || all.len() >= limits::KEPT_RESULTS)
            && let Some(oldest) = all.pop_front()
        {
            bytes -= oldest.whole.text.len();
        }
        all.push_back(StoredResult {
            handle: handle.clone(),
            whole,
            _expiry: expiry,
        });
        handle
    }

    pub fn get(&self, handle: &str) -> Option<Arc<WholeResult>> {
        let all = self.0.lock();
        let kept = all.iter().find(|kept| kept.handle == handle)?;
        Some(Arc::clone(&kept.whole))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_result_is_kept_until_it_expires() {
        let store = ResultStore::default();
        let handle = store.keep(Arc::new(WholeResult {
            text: "text".into(),
            json: 0..0,
        }));
        assert_eq!(store.get(&handle).unwrap().text, "text");
        tokio::time::sleep(limits::KEPT_RESULT_TIME * 2).await;
        assert!(store.get(&handle).is_none());
    }
}
