//! Calls that a `confirm` rule refused because their client cannot ask the user.
//!
//! The user answers them with `mcp-router pending` or in the dashboard, and the caller then repeats
//! the call. They are kept in memory only.

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::base::limits::{ANSWER_TIME, PENDING_CALL_TIME, PENDING_CALLS_PER_WINDOW};
use crate::base::{CallDigest, SessionId, ToolId, cause, text, unguessable};
use crate::session::Failure;

const ID_CHARS: usize = 6;

/// A call as the user is shown it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PendingCall {
    /// What the user answers it by.
    pub id: String,
    pub at: jiff::Timestamp,
    pub tool_id: ToolId,
    /// As JSON. The end of very long ones is replaced by a note that says so.
    pub arguments: String,
    /// The same, as each field's name and JSON, shortest first.
    #[serde(default)]
    pub fields: Vec<(String, String)>,
    pub client: Option<String>,
    pub workspace: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Approved,
    Denied,
}

/// What makes two calls the same call.
#[derive(PartialEq)]
pub struct CallKey {
    pub session: SessionId,
    pub digest: CallDigest,
}

struct Entry {
    key: CallKey,
    call: PendingCall,
    answer: Option<Answer>,
    expires: Instant,
    window_ended: CancellationToken,
}

/// Every session's pending calls, oldest first.
#[derive(Default)]
pub struct PendingCalls(Mutex<Vec<Entry>>);

impl PendingCall {
    pub fn new_id() -> String {
        text::head(&unguessable(), ID_CHARS).to_owned()
    }
}

impl PendingCalls {
    fn unexpired(&self) -> parking_lot::MutexGuard<'_, Vec<Entry>> {
        let mut entries = self.0.lock();
        entries
            .retain(|entry| Instant::now() < entry.expires && !entry.window_ended.is_cancelled());
        entries
    }

    /// Takes the user's answer to a call, which uses the answer up.
    pub fn take_answer(&self, key: &CallKey) -> Option<Answer> {
        let mut entries = self.unexpired();
        let is_answered = |entry: &Entry| entry.key == *key && entry.answer.is_some();
        let position = entries.iter().position(is_answered)?;
        entries.remove(position).answer
    }

    /// Notes a call as pending, and returns its id. A call that is repeated keeps its first id.
    pub fn add(&self, key: CallKey, call: PendingCall, window_ended: CancellationToken) -> String {
        let mut entries = self.unexpired();
        if let Some(earlier) = entries.iter().find(|entry| entry.key == key) {
            return earlier.call.id.clone();
        }
        let is_own = |entry: &Entry| entry.key.session == key.session && entry.answer.is_none();
        if entries.iter().filter(|it| is_own(it)).count() >= PENDING_CALLS_PER_WINDOW
            && let Some(oldest) = entries.iter().position(is_own)
        {
            entries.remove(oldest);
        }
        let id = call.id.clone();
        entries.push(Entry {
            key,
            call,
            answer: None,
            expires: Instant::now() + PENDING_CALL_TIME,
            window_ended,
        });
        id
    }

    /// Lists the calls that have no answer yet, oldest first.
    pub fn unanswered(&self) -> Vec<PendingCall> {
        let entries = self.unexpired();
        let unanswered = entries.iter().filter(|entry| entry.answer.is_none());
        unanswered.map(|entry| entry.call.clone()).collect()
    }

    /// Keeps the user's answer for the caller's next try, and returns the call.
    pub fn answer(&self, id: &str, answer: Answer) -> Result<PendingCall, Failure> {
        let mut entries = self.unexpired();
        let Some(entry) = entries.iter_mut().find(|entry| entry.call.id == id) else {
            return Err(Failure::Invalid(cause!(
                "No call `{id}` is pending. It may have expired, or its window may have closed.",
                id = text::one_line(id, 50)
            )));
        };
        if let Some(first) = entry.answer {
            return Err(Failure::Invalid(if first == Answer::Approved {
                cause!("That call has been approved already, and the first answer stands.")
            } else {
                cause!("That call has been denied already, and the first answer stands.")
            }));
        }
        entry.answer = Some(answer);
        entry.expires = Instant::now() + ANSWER_TIME;
        tracing::info!(tool = entry.call.tool_id.as_str(), ?answer, "call answered");
        Ok(entry.call.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(session: SessionId, digest: usize) -> CallKey {
        CallKey {
            session,
            digest: CallDigest::of(digest.to_string()),
        }
    }

    fn add(pending: &PendingCalls, key: CallKey) -> String {
        let call = PendingCall {
            id: PendingCall::new_id(),
            at: jiff::Timestamp::now(),
            tool_id: "a::t".into(),
            arguments: "{}".into(),
            fields: Vec::new(),
            client: None,
            workspace: None,
        };
        pending.add(key, call, CancellationToken::new())
    }

    #[tokio::test(start_paused = true)]
    async fn an_approval_expires() {
        let pending = PendingCalls::default();
        let session = SessionId::next();
        let id = add(&pending, key(session, 0));
        pending.answer(&id, Answer::Approved).unwrap();
        tokio::time::advance(ANSWER_TIME).await;
        assert_eq!(pending.take_answer(&key(session, 0)), None);
    }

    #[tokio::test(start_paused = true)]
    async fn an_unanswered_call_expires() {
        let pending = PendingCalls::default();
        let id = add(&pending, key(SessionId::next(), 0));
        tokio::time::advance(PENDING_CALL_TIME).await;
        assert!(pending.answer(&id, Answer::Approved).is_err());
    }

    #[tokio::test]
    async fn one_windows_flood_does_not_push_out_anothers_call() {
        let pending = PendingCalls::default();
        let first = add(&pending, key(SessionId::next(), 0));
        let flooder = SessionId::next();
        for digest in 0..1000 {
            add(&pending, key(flooder, digest));
        }
        assert_eq!(pending.unanswered().len(), 1 + PENDING_CALLS_PER_WINDOW);
        assert_eq!(pending.unanswered()[0].id, first);
    }
}
