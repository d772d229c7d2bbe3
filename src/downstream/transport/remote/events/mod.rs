//! Reads a response as server-sent events, and hands their messages to rmcp.

mod parser;

use reqwest::Response;
use reqwest::header::CONTENT_TYPE;
use rmcp::model::{GetExtensions, JsonRpcMessage, RequestId, ServerJsonRpcMessage};
use rmcp::service::InboundStreamOrigin;

use super::HttpError;
use super::endpoint::too_large;
use crate::base::{limits, offload};
use crate::downstream::transport::adapter::to_rmcp;
use crate::wire::{self, Sender};
use parser::{Event, EventParser};

pub struct Events {
    /// `None` once it has ended.
    response: Option<Response>,
    parser: EventParser,
}

impl Events {
    pub fn of(response: Response) -> Self {
        Self {
            response: Some(response),
            parser: EventParser::default(),
        }
    }

    /// Reads the next event. `None` when the stream ends or breaks.
    pub async fn next(&mut self) -> Result<Option<Event>, HttpError> {
        while self.parser.events.is_empty()
            && let Some(response) = &mut self.response
        {
            offload::if_large(self.parser.buffered()).await;
            if let Ok(Some(chunk)) = response.chunk().await {
                self.parser.push(&chunk);
            } else {
                self.parser.finish();
                self.response = None;
            }
            if self.parser.buffered() > limits::MESSAGE_BYTES {
                return Err(too_large());
            }
        }
        Ok(self.parser.events.pop_front())
    }
}

pub fn is_stream(response: &Response) -> bool {
    let kind = response.headers().get(CONTENT_TYPE);
    kind.is_some_and(|it| {
        it.as_bytes()
            .to_ascii_lowercase()
            .starts_with(b"text/event-stream")
    })
}

/// Returns the data of an event that carries messages, and nothing for any other.
pub fn data_of(event: &Event) -> &[u8] {
    match event.name.as_str() {
        "" | "message" => &event.data,
        _ => &[],
    }
}

/// Decodes the messages in `bytes`, and marks them with the request that they came in reply to.
pub fn messages(bytes: &[u8], reply_to: Option<&RequestId>) -> Vec<ServerJsonRpcMessage> {
    let decoded = wire::decode(bytes, Sender::Server);
    let mut messages: Vec<_> = decoded.into_iter().filter_map(to_rmcp).collect();
    let Some(id) = reply_to else {
        return messages;
    };
    for message in &mut messages {
        let origin = InboundStreamOrigin::OutboundRequest(id.clone());
        match message {
            JsonRpcMessage::Request(it) => {
                it.request.extensions_mut().insert(origin);
            }
            JsonRpcMessage::Notification(it) => {
                it.notification.extensions_mut().insert(origin);
            }
            JsonRpcMessage::Error(it) => it.id = Some(id.clone()),
            JsonRpcMessage::Response(it) => it.id = id.clone(),
        }
    }
    messages
}
