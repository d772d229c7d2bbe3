//! The HTTP+SSE transport of revision 2024-11-05: one event stream in, a POST for each message out.
//!
//! The stream is the session. When it ends so does the connection, and the next one shakes hands
//! again.

use std::sync::Arc;

use axum::body::Bytes;
use reqwest::header::ACCEPT;
use reqwest::{Method, StatusCode};
use tokio::sync::mpsc;
use url::Url;

use super::endpoint::{Endpoint, read_body, with_json};
use super::events::{self, Events};
use crate::base::tasks::{self, OwnedTask};
use crate::base::{cause, offload};
use crate::downstream::transport::messages::{Inbound, Outbound};
use crate::oauth::HttpError;

/// An open event stream, and the URL that takes this session's messages.
pub struct SseSession {
    endpoint: Arc<Endpoint>,
    post_to: Url,
    reader: OwnedTask,
}

impl SseSession {
    /// Opens the event stream, and waits until the server names the URL to post to.
    pub async fn open(
        endpoint: Arc<Endpoint>,
        incoming: mpsc::Sender<Inbound>,
    ) -> Result<Self, HttpError> {
        let response = endpoint
            .send(Method::GET, &endpoint.url, |request| {
                request.header(ACCEPT, "text/event-stream")
            })
            .await?;
        if !response.status().is_success() || !events::is_stream(&response) {
            return Err(HttpError::from_status(
                response.status(),
                b"not an event stream",
            ));
        }
        let mut events = Events::of(response);
        let post_to = read_post_url(&mut events, &endpoint.url).await?;

        Ok(Self {
            endpoint,
            post_to,
            reader: tasks::spawn_owned("event stream", read_messages(events, incoming)),
        })
    }

    pub async fn send(&self, message: Outbound<'_>) -> Result<(), HttpError> {
        message.leave();
        let body = Bytes::from(message.line);
        let fill = |request| with_json(request, &body);
        let response = self
            .endpoint
            .send(Method::POST, &self.post_to, fill)
            .await?;
        match response.status() {
            status if status.is_success() => Ok(()),
            StatusCode::NOT_FOUND => Err(HttpError::SessionExpired),
            status => Err(HttpError::from_status(status, &read_body(response).await?)),
        }
    }

    /// Closes the event stream.
    pub fn abort(&self) {
        self.reader.abort();
    }
}

/// Passes on the messages of a stream's events, until the stream ends.
async fn read_messages(mut events: Events, incoming: mpsc::Sender<Inbound>) {
    while let Ok(Some(event)) = events.next().await {
        let data = events::data_of(&event);
        offload::if_large(data.len()).await;
        for message in events::messages(data, None) {
            let _ = incoming.send(message).await;
        }
    }
}

/// Waits for the event in which the server at `base` says where to post messages.
async fn read_post_url(events: &mut Events, base: &Url) -> Result<Url, HttpError> {
    while let Some(event) = events.next().await? {
        if event.name != "endpoint" {
            continue;
        }
        let address = String::from_utf8_lossy(&event.data);
        return match base.join(address.trim()) {
            // Credentials go with every POST, so it must stay on the configured origin.
            Ok(url) if url.origin() == base.origin() => Ok(url),
            Ok(url) => Err(HttpError::NotSent(cause!(
                "it named an endpoint on another host, {origin}; use that one in its `url`",
                origin = url.origin().ascii_serialization()
            ))),
            Err(error) => Err(HttpError::NotSent(cause!(
                "it named an endpoint that is no URL: {error}",
                error
            ))),
        };
    }
    Err(HttpError::NotSent(cause!(
        "its event stream ended before it named an endpoint"
    )))
}
