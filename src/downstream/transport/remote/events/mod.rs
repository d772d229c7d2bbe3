//! Reads a response as server-sent events, and decodes their messages.

mod parser;

use reqwest::Response;
use reqwest::header::CONTENT_TYPE;
use rmcp::model::RequestId;

use super::endpoint::too_large;
use crate::base::{limits, offload};
use crate::downstream::transport::messages::Inbound;
use crate::oauth::HttpError;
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
pub fn messages(bytes: &[u8], reply_to: Option<&RequestId>) -> Vec<Inbound> {
    let decoded = wire::decode(bytes, Sender::Server).into_iter();
    decoded.filter_map(|it| Inbound::of(it, reply_to)).collect()
}
