//! The HTTP+SSE transport of revision 2024-11-05: one event stream in, a POST for each message out.
//!
//! The stream is the session. When it ends so does the connection, and the next one shakes hands
//! again.

use std::collections::VecDeque;
use std::sync::Arc;

use reqwest::header::ACCEPT;
use reqwest::{Method, StatusCode};
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use tokio_util::sync::CancellationToken;
use url::Url;

use super::endpoint::{Endpoint, read_body};
use super::error::HttpError;
use super::events::{self, Events};
use crate::downstream::adapter::from_rmcp;

/// An open event stream, and the URL that takes this session's messages.
pub struct SseTransport {
    endpoint: Arc<Endpoint>,
    post_to: Url,
    events: Events,
    /// Messages of the last event that have not been handed on. An event may hold a batch.
    decoded: VecDeque<ServerJsonRpcMessage>,
    ended: CancellationToken,
}

impl SseTransport {
    /// Opens the event stream, and waits until the server names the URL to post to.
    pub async fn open(endpoint: Arc<Endpoint>) -> Result<Self, HttpError> {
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
            events,
            decoded: VecDeque::new(),
            ended: CancellationToken::new(),
        })
    }

    /// Returns a token that is cancelled when the event stream ends.
    pub fn ended(&self) -> CancellationToken {
        self.ended.clone()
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
            Ok(url) => Err(HttpError::NotSent(format!(
                "it named an endpoint on another host, {}; use that one in its `url`",
                url.origin().ascii_serialization()
            ))),
            Err(error) => Err(HttpError::NotSent(format!(
                "it named an endpoint that is no URL: {error}"
            ))),
        };
    }
    Err(HttpError::NotSent(
        "its event stream ended before it named an endpoint".into(),
    ))
}

impl Transport<RoleClient> for SseTransport {
    type Error = HttpError;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), HttpError>> + Send + 'static {
        let endpoint = Arc::clone(&self.endpoint);
        let url = self.post_to.clone();
        let message = from_rmcp(message);
        async move {
            let response = endpoint
                .send(Method::POST, &url, |request| request.json(&message))
                .await?;
            match response.status() {
                status if status.is_success() => Ok(()),
                StatusCode::NOT_FOUND => Err(HttpError::SessionExpired),
                status => Err(HttpError::from_status(status, &read_body(response).await?)),
            }
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        while self.decoded.is_empty() {
            let Ok(Some(event)) = self.events.next().await else {
                self.ended.cancel();
                return None;
            };
            self.decoded
                .extend(events::messages(events::data_of(&event), None));
        }
        self.decoded.pop_front()
    }

    async fn close(&mut self) -> Result<(), HttpError> {
        Ok(())
    }
}
