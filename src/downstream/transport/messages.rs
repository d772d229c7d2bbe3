//! A message on its way to a server, and one on its way back.

use std::sync::atomic::{AtomicBool, Ordering};

use rmcp::model::RequestId;

use crate::wire::{Malformed, Message, Payload};

pub struct Outbound<'a> {
    /// Its JSON, and a line break.
    pub line: Vec<u8>,
    /// Empty for a reply.
    pub method: &'a str,
    /// The id and the params, if it is a request.
    pub request: Option<(&'a RequestId, &'a Payload)>,
    /// Set when its first byte is about to leave. A message that is given up before never does.
    pub has_left: &'a AtomicBool,
}

impl Outbound<'_> {
    pub(super) fn leave(&self) {
        self.has_left.store(true, Ordering::Relaxed);
    }
}

pub struct Inbound {
    pub message: Message,
    /// The request in whose response it came, over HTTP.
    pub during: Option<RequestId>,
}

impl Inbound {
    /// Takes what was decoded. An unreadable reply becomes an error for its call, and any other
    /// unreadable line gives `None`.
    pub(super) fn of(
        decoded: Result<Message, Malformed>,
        during: Option<&RequestId>,
    ) -> Option<Self> {
        let mut message = match decoded {
            Ok(message) => message,
            Err(Malformed::Reply(id, error)) => Message::Error {
                id: Some(id),
                error,
            },
            Err(Malformed::Request(..)) => return None,
        };
        // A response answers its own request, whatever id it gives.
        match (&mut message, during) {
            (Message::Response { id, .. }, Some(request)) => *id = request.clone(),
            (Message::Error { id, .. }, Some(request)) => *id = Some(request.clone()),
            _ => {}
        }
        let during = during.cloned();
        Some(Self { message, during })
    }

    pub fn is_reply(&self) -> bool {
        matches!(
            self.message,
            Message::Response { .. } | Message::Error { .. }
        )
    }
}
