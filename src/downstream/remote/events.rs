//! Reads a response as server-sent events, and hands their messages to rmcp.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::{Stream, StreamExt};

use rmcp::model::{GetExtensions, JsonRpcMessage, RequestId, ServerJsonRpcMessage};
use rmcp::service::InboundStreamOrigin;
use sse_stream::{Sse, SseStream};

use super::HttpError;
use super::endpoint::too_large;
use crate::base::limits;
use crate::downstream::adapter::to_rmcp;
use crate::wire::{self, Sender};

pub struct Events {
    stream: Pin<Box<dyn Stream<Item = Result<Sse, sse_stream::Error>> + Send>>,
    /// Bytes since the last event, which the parser would otherwise buffer without limit.
    buffered: Arc<AtomicUsize>,
}

impl Events {
    pub fn of(response: reqwest::Response) -> Self {
        let buffered = Arc::new(AtomicUsize::new(0));
        let counter = Arc::clone(&buffered);
        let bytes = response.bytes_stream().take_while(move |chunk| {
            let length = chunk.as_ref().map_or(0, |chunk| chunk.len());
            std::future::ready(
                counter.fetch_add(length, Ordering::Relaxed) <= limits::MESSAGE_BYTES,
            )
        });
        Self {
            stream: Box::pin(SseStream::from_bytes_stream(bytes)),
            buffered,
        }
    }

    /// Reads the next event. `None` when the stream ends or breaks.
    pub async fn next(&mut self) -> Result<Option<Sse>, HttpError> {
        let event = self.stream.next().await.and_then(Result::ok);
        if self.buffered.swap(0, Ordering::Relaxed) > limits::MESSAGE_BYTES {
            Err(too_large())
        } else {
            Ok(event)
        }
    }
}

pub fn is_stream(response: &reqwest::Response) -> bool {
    response
        .headers()
        .get(reqwest::header::CONTENT_TYPE)
        .is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"))
}

pub fn data_of(event: &Sse) -> &[u8] {
    event
        .data
        .as_deref()
        .filter(|_| matches!(event.event.as_deref(), None | Some("" | "message")))
        .unwrap_or_default()
        .as_bytes()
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
