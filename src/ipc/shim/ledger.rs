//! What a shim must remember to carry an editor's session over to the next daemon.

use std::collections::HashSet;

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

/// How many daemons in a row may go without an answer, before requests are no longer repeated.
const MOST_LOSSES: u32 = 3;

/// A line that the next daemon is sent: it sets up the session, or is a harmless open request.
struct Replay {
    line: Vec<u8>,
    /// The id under which the editor awaits the reply.
    awaited: Option<RequestId>,
}

/// What a [`Replay`] is for. A later one for the same subject takes its place.
#[derive(PartialEq, Eq, Hash)]
enum Subject {
    /// A part of the session's setup, which outlasts its reply.
    Setup(String),
    Request(RequestId),
}

/// The state of an editor's session, as seen from the lines that pass. It does no I/O.
#[derive(Default)]
pub struct Ledger {
    pub is_connected: bool,
    /// How many daemons have gone.
    generation: i64,
    /// The editor's requests that await the daemon's reply.
    unanswered: IndexMap<RequestId, MessageHead>,
    /// In the order in which the editor sent them.
    replays: IndexMap<Subject, Replay>,
    /// How many daemons have gone since the editor's last reply.
    losses: u32,
    has_had_reply: bool,
}

impl Ledger {
    /// Whether any of the editor's requests is unanswered.
    pub fn awaits_replies(&self) -> bool {
        !self.unanswered.is_empty()
    }

    /// Whether the editor has been served by a daemon that has gone.
    pub fn is_resumed(&self) -> bool {
        self.generation > 0 && self.has_had_reply
    }

    /// Notes a new daemon, and returns the lines that bring it to where the last one was.
    pub fn connected(&mut self) -> Vec<u8> {
        self.is_connected = true;
        Vec::from_iter(self.replays.values().flat_map(|it| &it.line).copied())
    }

    /// Notes that the daemon has gone, and returns the lines that fail what may have had an effect.
    ///
    /// The other open requests are for the next daemon.
    pub fn disconnected(&mut self) -> Vec<u8> {
        self.is_connected = false;
        self.generation += 1;
        self.losses += 1;
        if self.losses >= MOST_LOSSES {
            return self.fail_all(LOST_CALL);
        }
        let awaited = self.replays.values().filter_map(|it| it.awaited.as_ref());
        let repeated: HashSet<_> = awaited.collect();
        let lost = self
            .unanswered
            .extract_if(.., |id, _| !repeated.contains(id));
        failure_lines(&Vec::from_iter(lost.map(|(_, head)| head)), LOST_CALL)
    }

    /// Returns the lines that fail all open requests, and forgets those.
    pub fn fail_all(&mut self, reason: &str) -> Vec<u8> {
        let open = Vec::from_iter(self.unanswered.values().cloned());
        self.take_back(&open);
        self.losses = 0;
        failure_lines(&open, reason)
    }

    /// Notes an editor's line that needs no reply, and that came while there is no daemon.
    pub fn note_unsent(&mut self, messages: &[MessageHead], line: &[u8]) {
        for message in messages {
            self.forget_withdrawn(message);
        }
        self.remember(messages, line);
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
        self.remember(messages, line);
        true
    }

    /// Forgets requests that could not be sent, and returns whether any was still unanswered.
    ///
    /// If none was, they have been failed already, and must not be sent again.
    pub fn take_back(&mut self, messages: &[MessageHead]) -> bool {
        let count_before = self.unanswered.len();
        for id in messages.iter().filter_map(MessageHead::request_id) {
            if self.unanswered.contains_key(id) {
                self.forget(id);
            }
        }
        self.unanswered.len() < count_before
    }

    fn forget(&mut self, id: &RequestId) {
        self.unanswered.shift_remove(id);
        self.replays.retain(|_, it| it.awaited.as_ref() != Some(id));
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
        for (subject, replay) in &mut self.replays {
            if let Subject::Setup(name) = subject
                && replay.awaited.take_if(|it| it == id).is_some()
            {
                rewrite(
                    &mut replay.line,
                    "/id",
                    format!("{REPLAY_ID_PREFIX}{name}").into(),
                );
            }
        }
        self.forget(id);
        self.losses = 0;
        self.has_had_reply = true;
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
                    self.forget(id);
                }
            }
            Some(MethodName::Request(Method::Unsubscribe)) => {
                self.replays.shift_remove(&subscription(message));
            }
            _ => {}
        }
    }

    /// Keeps `line` if the next daemon is to get it. A batch is never replayed.
    fn remember(&mut self, messages: &[MessageHead], line: &[u8]) {
        if let [message] = messages
            && let Some(subject) = subject_of(message)
        {
            let replay = Replay {
                line: line.to_vec(),
                awaited: message.id.clone(),
            };
            self.replays.insert(subject, replay);
        }
    }
}

/// Returns what `message` is replayed for. `None` if it may have an effect that must not double.
fn subject_of(message: &MessageHead) -> Option<Subject> {
    use Method::{Discover, Initialize, Listen, Ping, SetLogLevel, Subscribe, Unsubscribe};

    match message.method? {
        MethodName::Request(Subscribe) => Some(subscription(message)),
        MethodName::Request(method @ (Initialize | SetLogLevel)) => {
            Some(Subject::Setup(method.to_string()))
        }
        MethodName::Notification(name @ Notification::Initialized) => {
            Some(Subject::Setup(name.to_string()))
        }
        MethodName::Request(method)
            if method.is_list() || matches!(method, Discover | Listen | Ping | Unsubscribe) =>
        {
            message.id.clone().map(Subject::Request)
        }
        _ => None,
    }
}

/// Returns the subscription that `message` starts or ends.
fn subscription(message: &MessageHead) -> Subject {
    let uri = message.uri().unwrap_or_default();
    Subject::Setup(format!("{} {uri}", Method::Subscribe))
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
    fn a_handshake_is_replayed_under_the_editors_id_until_it_is_answered() {
        let mut ledger = Ledger::default();
        let handshake = json!({ "id": 1, "method": "initialize" });
        send(&mut ledger, handshake.clone());
        assert!(ledger.disconnected().is_empty());
        assert_eq!(ledger.connected(), to_line(&handshake));

        let mut reply = to_line(&json!({ "id": 1, "result": {} }));
        assert!(ledger.note_received(&parse_heads(&reply), &mut reply));
        assert!(ledger.disconnected().is_empty());
        let replayed = json!({ "id": "mcp-router-replay:initialize", "method": "initialize" });
        assert_eq!(ledger.connected(), to_line(&replayed));
    }

    #[test]
    fn a_list_is_repeated_until_three_daemons_have_died_of_it() {
        let mut ledger = with_first_of_two_cancelled("tools/list");
        for _ in 1..MOST_LOSSES {
            assert!(ledger.disconnected().is_empty());
            let standing = json!({ "id": 2, "method": "tools/list" });
            assert_eq!(ledger.connected(), to_line(&standing));
        }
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
