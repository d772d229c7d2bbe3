//! What a shim must remember to carry an editor's session over to the next daemon.

use indexmap::IndexMap;
use rmcp::model::RequestId;

use super::message::{MessageHead, MethodName, failure_lines, rewrite};
use crate::wire::{Method, Notification};

/// Starts the id of a replayed request, whose reply the editor must not see.
const REPLAY_ID_PREFIX: &str = "mcp-router-replay:";
/// The range of ids that each daemon's requests get on their way to the editor.
///
/// Each daemon counts from zero, and a late answer must never be taken for that of a new request.
const IDS_PER_DAEMON: i64 = 1 << 24;
const LOST_CALL: &str = "The router stopped during the call, and starts again with the next \
                         request. The outcome is unknown: check whether it took effect before you \
                         try again.";

/// The state of an editor's session, as seen from the lines that pass. It does no I/O.
#[derive(Default)]
pub struct Ledger {
    pub is_connected: bool,
    /// How many daemons have gone.
    generation: i64,
    /// The editor's requests that await the daemon's reply.
    unanswered: IndexMap<RequestId, MessageHead>,
    /// The lines that set up the session, by what each one sets.
    setup: IndexMap<String, Vec<u8>>,
}

impl Ledger {
    /// Whether any of the editor's requests is unanswered.
    pub fn awaits_replies(&self) -> bool {
        !self.unanswered.is_empty()
    }

    /// Whether the editor has been served by a daemon that has gone.
    pub fn is_resumed(&self) -> bool {
        self.generation > 0
    }

    /// Notes a new daemon, and returns the lines that bring it to where the last one was.
    pub fn connected(&mut self) -> Vec<u8> {
        self.is_connected = true;
        self.setup.values().flatten().copied().collect()
    }

    /// Notes that the daemon has gone, and returns the lines that fail what was in flight.
    pub fn disconnected(&mut self) -> Vec<u8> {
        self.is_connected = false;
        self.generation += 1;
        let failures = failure_lines(self.unanswered.values(), LOST_CALL);
        self.unanswered.clear();
        failures
    }

    /// Notes an editor's line that needs no reply, and that came while there is no daemon.
    pub fn note_unsent(&mut self, messages: &[MessageHead], line: &[u8]) {
        for message in messages {
            self.forget_withdrawn(message);
        }
        self.remember_setup(messages, line);
    }

    /// Notes an editor's line, and returns whether to send it. The line may be rewritten.
    ///
    /// An answer to a request of an earlier daemon is not sent.
    pub fn note_sent(&mut self, messages: &[MessageHead], line: &mut Vec<u8>) -> bool {
        if self.generation > 0
            && let [answer] = messages
            && answer.method.is_none()
            && let Some(RequestId::Number(id)) = answer.id
        {
            rewrite(line, "/id", (id % IDS_PER_DAEMON).into());
            return id / IDS_PER_DAEMON == self.generation;
        }
        for message in messages {
            self.forget_withdrawn(message);
            // A `listen` stays open, and is replayed rather than failed.
            if let Some(id) = message.request_id()
                && message.method != Some(MethodName::Request(Method::Listen))
            {
                self.unanswered.insert(id.clone(), message.clone());
            }
        }
        self.remember_setup(messages, line);
        true
    }

    /// Forgets requests that could not be sent, and returns whether any was still unanswered.
    ///
    /// If none was, they have been failed already, and must not be sent again.
    pub fn take_back(&mut self, messages: &[MessageHead]) -> bool {
        let count_before = self.unanswered.len();
        for id in messages.iter().filter_map(MessageHead::request_id) {
            self.unanswered.shift_remove(id);
        }
        self.unanswered.len() < count_before
    }

    /// Notes a daemon's line, and returns whether it is for the editor. It may be rewritten.
    pub fn note_received(&mut self, messages: &[MessageHead], line: &mut Vec<u8>) -> bool {
        let [message] = messages else {
            return true;
        };
        if message.method.is_none()
            && let Some(id) = &message.id
        {
            return self.note_reply(id);
        }
        if self.generation > 0 {
            self.move_id_to_range(message, line);
        }
        true
    }

    /// Notes the reply to `id`, and returns whether the editor asked for it.
    fn note_reply(&mut self, id: &RequestId) -> bool {
        if let RequestId::String(text) = id
            && text.starts_with(REPLAY_ID_PREFIX)
        {
            return false;
        }
        if self.unanswered.shift_remove(id).is_none() {
            // The reply to a `listen` ends it.
            self.setup.shift_remove(&listen_key(id));
        }
        true
    }

    /// Moves the id in a daemon's request, or in its cancellation of one, to that daemon's range.
    fn move_id_to_range(&self, message: &MessageHead, line: &mut Vec<u8>) {
        let (pointer, id) = match &message.id {
            Some(id) => ("/id", Some(id)),
            None => ("/params/requestId", message.cancelled_id()),
        };
        if let Some(RequestId::Number(id)) = id {
            rewrite(
                line,
                pointer,
                (id + self.generation * IDS_PER_DAEMON).into(),
            );
        }
    }

    /// Forgets the request that `message` cancels, or the subscription that it ends.
    fn forget_withdrawn(&mut self, message: &MessageHead) {
        match message.method {
            Some(MethodName::Notification(Notification::Cancelled)) => {
                if let Some(id) = message.cancelled_id() {
                    self.unanswered.shift_remove(id);
                    self.setup.shift_remove(&listen_key(id));
                }
            }
            Some(MethodName::Request(Method::Unsubscribe)) => {
                self.setup.shift_remove(&subscription_key(message));
            }
            _ => {}
        }
    }

    /// Keeps `line` for the next daemon if it sets up the session. A batch is never replayed.
    fn remember_setup(&mut self, messages: &[MessageHead], line: &[u8]) {
        let [message] = messages else {
            return;
        };
        let key = match message.method {
            Some(MethodName::Request(Method::Listen)) => {
                // It is replayed under its own id, which its notifications carry.
                if let Some(id) = &message.id {
                    self.setup.insert(listen_key(id), line.to_vec());
                }
                return;
            }
            Some(MethodName::Request(Method::Subscribe)) => subscription_key(message),
            Some(MethodName::Request(method @ (Method::Initialize | Method::SetLogLevel))) => {
                method.to_string()
            }
            Some(MethodName::Notification(Notification::Initialized)) => {
                Notification::Initialized.to_string()
            }
            _ => return,
        };
        let mut line = line.to_vec();
        rewrite(&mut line, "/id", format!("{REPLAY_ID_PREFIX}{key}").into());
        self.setup.insert(key, line);
    }
}

/// Returns the key in [`Ledger::setup`] of the `listen` request with this id.
fn listen_key(id: &RequestId) -> String {
    format!("listen {id}")
}

/// Returns the key in [`Ledger::setup`] of the subscription that `message` starts or ends.
fn subscription_key(message: &MessageHead) -> String {
    format!(
        "{} {}",
        Method::Subscribe,
        message.uri().unwrap_or_default()
    )
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::super::message::{parse_heads, to_line};
    use super::*;

    /// Passes an editor's message through the ledger, and returns what the daemon would get.
    fn send(ledger: &mut Ledger, message: Value) -> Option<Value> {
        let mut line = to_line(&message);
        let is_sent = ledger.note_sent(&parse_heads(&line), &mut line);
        is_sent.then(|| serde_json::from_slice(&line).unwrap())
    }

    /// Returns a ledger that has sent the requests 1 and 2, and a cancellation of the first.
    fn with_first_of_two_cancelled(method: &str) -> Ledger {
        let mut ledger = Ledger::default();
        send(&mut ledger, json!({ "id": 1, "method": method }));
        send(&mut ledger, json!({ "id": 2, "method": method }));
        let cancel = json!({ "method": "notifications/cancelled", "params": { "requestId": 1 } });
        send(&mut ledger, cancel);
        ledger
    }

    #[test]
    fn a_late_answer_never_reaches_the_next_daemon() {
        let mut ledger = Ledger::default();
        ledger.disconnected();
        let mut question = to_line(&json!({ "id": 0, "method": "elicitation/create" }));
        assert!(ledger.note_received(&parse_heads(&question), &mut question));
        let id = &parse_heads(&question)[0].id;

        let late = send(&mut ledger, json!({ "id": 0, "result": "late" }));
        assert_eq!(late, None);
        let new = send(&mut ledger, json!({ "id": id, "result": "new" }));
        assert_eq!(new, Some(json!({ "id": 0, "result": "new" })));
    }

    #[test]
    fn only_a_call_that_still_stands_is_failed() {
        let mut ledger = with_first_of_two_cancelled("tools/call");
        let failure: Value = serde_json::from_slice(&ledger.disconnected()).unwrap();
        assert_eq!(failure["id"], 2);
        assert!(ledger.connected().is_empty());
    }

    #[test]
    fn only_a_listen_that_still_stands_is_replayed() {
        let mut ledger = with_first_of_two_cancelled("subscriptions/listen");
        assert!(ledger.disconnected().is_empty());
        let standing = json!({ "id": 2, "method": "subscriptions/listen" });
        assert_eq!(ledger.connected(), to_line(&standing));
    }
}
