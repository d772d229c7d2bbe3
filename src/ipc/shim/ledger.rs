//! What a shim must remember to carry an editor's session over to the next daemon.

use std::collections::HashMap;

use indexmap::IndexMap;
use rmcp::model::{ErrorCode, RequestId};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::wire::{self, meta, rpc_error};

const REPLAYED: &str = "mcp-router-replay:";
/// Each daemon numbers its questions from zero. A late answer must never be taken for that of a new question.
const QUESTIONS_PER_DAEMON: i64 = 1 << 24;
const LOST: &str = "The router stopped during the call, and starts again with the next request. The outcome is \
                    unknown: check whether it took effect before you try again.";

/// The little of a message that a shim reads.
#[derive(Clone, Deserialize)]
pub struct Outline {
    id: Option<RequestId>,
    method: Option<String>,
    params: Option<Params>,
}

#[derive(Clone, Deserialize)]
struct Params {
    #[serde(rename = "_meta")]
    meta: Option<HashMap<String, serde::de::IgnoredAny>>,
    #[serde(rename = "requestId")]
    request_id: Option<RequestId>,
    uri: Option<String>,
}

/// Empty for a line that is no message; the daemon says what is wrong with it.
pub fn outline(line: &[u8]) -> Vec<Outline> {
    let parsed = if line.trim_ascii_start().starts_with(b"[") {
        serde_json::from_slice(line)
    } else {
        serde_json::from_slice(line).map(|one| vec![one])
    };
    parsed.unwrap_or_default()
}

impl Outline {
    pub fn is_request(&self) -> bool {
        self.id.is_some() && self.method.is_some()
    }

    fn failure(&self, reason: &str) -> Value {
        if self.method.as_deref() != Some("tools/call") {
            let error = rpc_error(ErrorCode::INTERNAL_ERROR, reason.to_owned());
            return json!({ "jsonrpc": "2.0", "id": self.id, "error": error });
        }
        let mut result = wire::error_result(reason);
        if self
            .params
            .as_ref()
            .and_then(|params| params.meta.as_ref())
            .is_some_and(|keys| keys.contains_key(meta::VERSION))
        {
            result.insert("resultType".into(), "complete".into());
        }
        json!({ "jsonrpc": "2.0", "id": self.id, "result": result })
    }
}

/// A line for each request among `messages`.
pub fn refusals<'a>(messages: impl IntoIterator<Item = &'a Outline>, reason: &str) -> Vec<u8> {
    messages
        .into_iter()
        .filter(|it| it.is_request())
        .flat_map(|request| as_line(&request.failure(reason)))
        .collect()
}

fn as_line(message: &Value) -> Vec<u8> {
    format!("{message}\n").into_bytes()
}

/// Replaces the value at `pointer` in a line.
fn rewrite(line: &mut Vec<u8>, pointer: &str, value: Value) {
    if let Ok(mut message) = serde_json::from_slice::<Value>(line)
        && let Some(place) = message.pointer_mut(pointer)
    {
        *place = value;
        *line = as_line(&message);
    }
}

#[derive(Default)]
pub struct Ledger {
    pub is_connected: bool,
    /// How many daemons have gone.
    generation: i64,
    unanswered: IndexMap<RequestId, Outline>,
    /// The lines that set up the session, by what each one sets.
    setup: IndexMap<String, Vec<u8>>,
}

impl Ledger {
    pub fn awaits_replies(&self) -> bool {
        !self.unanswered.is_empty()
    }

    /// Gives the lines that bring a new daemon to where the last one was.
    pub fn connected(&mut self) -> Vec<u8> {
        self.is_connected = true;
        self.setup.values().flatten().copied().collect()
    }

    /// Gives the lines that fail what was in flight.
    pub fn disconnected(&mut self) -> Vec<u8> {
        self.is_connected = false;
        self.generation += 1;
        refusals(std::mem::take(&mut self.unanswered).values(), LOST)
    }

    /// For a line that needs no reply, while there is no daemon.
    pub fn note_unsent(&mut self, messages: &[Outline], line: &[u8]) {
        messages
            .iter()
            .for_each(|message| self.note_setup(message, line, messages.len() == 1));
    }

    /// Whether the line, perhaps rewritten, is for this daemon.
    pub fn note_sent(&mut self, messages: &[Outline], line: &mut Vec<u8>) -> bool {
        if let [
            Outline {
                id: Some(RequestId::Number(id)),
                method: None,
                ..
            },
        ] = messages
            && self.generation > 0
        {
            rewrite(line, "/id", (id % QUESTIONS_PER_DAEMON).into());
            return id / QUESTIONS_PER_DAEMON == self.generation;
        }
        for message in messages {
            self.note_setup(message, line, messages.len() == 1);
            if let (Some(id), Some(method)) = (&message.id, &message.method)
                && method != "subscriptions/listen"
            {
                self.unanswered.insert(id.clone(), message.clone());
            }
        }
        true
    }

    fn note_setup(&mut self, message: &Outline, line: &[u8], is_alone: bool) {
        let Some(method) = message.method.as_deref() else {
            return;
        };
        let params = message.params.as_ref();
        let subscription = || {
            format!(
                "resources/subscribe {}",
                params.and_then(|it| it.uri.as_deref()).unwrap_or_default()
            )
        };
        let key = match (
            method,
            &message.id,
            params.and_then(|it| it.request_id.as_ref()),
        ) {
            ("notifications/cancelled", _, Some(id)) => {
                self.unanswered.shift_remove(id);
                return drop(self.setup.shift_remove(&format!("listen {id}")));
            }
            ("resources/unsubscribe", ..) => return drop(self.setup.shift_remove(&subscription())),
            _ if !is_alone => return,
            // Under its own id, which its notifications carry.
            ("subscriptions/listen", Some(id), _) => {
                return drop(self.setup.insert(format!("listen {id}"), line.to_vec()));
            }
            ("resources/subscribe", ..) => subscription(),
            ("initialize" | "notifications/initialized" | "logging/setLevel", ..) => {
                method.to_owned()
            }
            _ => return,
        };
        let mut line = line.to_vec();
        rewrite(&mut line, "/id", format!("{REPLAYED}{key}").into());
        self.setup.insert(key, line);
    }

    /// Forgets requests that never left. False if they have been failed already, or there are none.
    pub fn take_back(&mut self, messages: &[Outline]) -> bool {
        let requests = messages
            .iter()
            .filter(|message| message.is_request())
            .filter_map(|request| request.id.as_ref());
        requests
            .filter(|id| self.unanswered.shift_remove(*id).is_some())
            .count()
            > 0
    }

    /// Whether the line, perhaps rewritten, is for the editor.
    pub fn note_received(&mut self, messages: &[Outline], line: &mut Vec<u8>) -> bool {
        let (offset, [message]) = (self.generation * QUESTIONS_PER_DAEMON, messages) else {
            return true;
        };
        match (
            &message.id,
            &message.method,
            message
                .params
                .as_ref()
                .and_then(|it| it.request_id.as_ref()),
        ) {
            (Some(RequestId::String(id)), None, _) if id.starts_with(REPLAYED) => return false,
            (Some(id), None, _) if self.unanswered.shift_remove(id).is_none() => {
                drop(self.setup.shift_remove(&format!("listen {id}")))
            }
            (Some(RequestId::Number(id)), Some(_), _) if offset > 0 => {
                rewrite(line, "/id", (id + offset).into())
            }
            (None, _, Some(RequestId::Number(id))) if offset > 0 => {
                rewrite(line, "/params/requestId", (id + offset).into())
            }
            _ => {}
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn send(ledger: &mut Ledger, message: Value) -> Option<Value> {
        let mut line = as_line(&message);
        ledger
            .note_sent(&outline(&line), &mut line)
            .then(|| serde_json::from_slice(&line).unwrap())
    }

    #[test]
    fn a_late_answer_never_reaches_the_next_daemon() {
        let mut ledger = Ledger::default();
        ledger.disconnected();
        let mut question = as_line(&json!({ "id": 0, "method": "elicitation/create" }));
        assert!(ledger.note_received(&outline(&question), &mut question));
        let id = &outline(&question)[0].id;
        assert_eq!(
            send(&mut ledger, json!({ "id": 0, "result": "late" })),
            None
        );
        assert_eq!(
            send(&mut ledger, json!({ "id": id, "result": "new" })),
            Some(json!({ "id": 0, "result": "new" }))
        );
    }

    #[test]
    fn only_what_still_stands_is_replayed_or_failed() {
        let mut ledger = Ledger::default();
        for id in [1, 2] {
            send(
                &mut ledger,
                json!({ "id": id, "method": "subscriptions/listen" }),
            );
            send(
                &mut ledger,
                json!({ "id": id + 10, "method": "tools/call" }),
            );
        }
        for id in [1, 11] {
            send(
                &mut ledger,
                json!({ "method": "notifications/cancelled", "params": { "requestId": id } }),
            );
        }
        assert_eq!(
            serde_json::from_slice::<Value>(&ledger.disconnected()).unwrap()["id"],
            12
        );
        assert_eq!(
            ledger.connected(),
            as_line(&json!({ "id": 2, "method": "subscriptions/listen" }))
        );
    }
}
