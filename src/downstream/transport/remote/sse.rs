//! The HTTP+SSE transport of revision 2024-11-05: one event stream in, a POST for each message out.
//!
//! The stream is the session. When it ends so does the connection, and the next one shakes hands
//! again.

use std::sync::Arc;

use reqwest::header::ACCEPT;
use reqwest::{Method, StatusCode};
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use url::Url;

use super::endpoint::{Endpoint, read_body};
use super::error::HttpError;
use super::events::{self, Events};
use crate::base::offload;
use crate::base::tasks::{self, OwnedTask};
use crate::downstream::transport::bounded::Departure;

/// An open event stream, and the URL that takes this session's messages.
pub struct SseTransport {
    endpoint: Arc<Endpoint>,
    post_to: Url,
    incoming: mpsc::Receiver<ServerJsonRpcMessage>,
    _reader: OwnedTask,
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
        let (sender, incoming) = mpsc::channel(1);
        Ok(Self {
            endpoint,
            post_to,
            incoming,
            _reader: tasks::spawn_owned("event stream", read_messages(events, sender)),
            ended: CancellationToken::new(),
        })
    }

    /// Returns a token that is cancelled when the event stream ends.
    pub fn ended(&self) -> CancellationToken {
        self.ended.clone()
    }
}

/// Passes on the messages of a stream's events, until the stream ends.
async fn read_messages(mut events: Events, incoming: mpsc::Sender<ServerJsonRpcMessage>) {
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
        let departure = Departure::of(&message);
        async move {
            departure.leave();
            let posting = endpoint.send(Method::POST, &url, |request| request.json(&message));
            let response = departure.given_up.run_until_cancelled(posting).await;
            let response =
                response.ok_or_else(|| HttpError::NotSent("it was cancelled".into()))??;
            match response.status() {
                status if status.is_success() => Ok(()),
                StatusCode::NOT_FOUND => Err(HttpError::SessionExpired),
                status => Err(HttpError::from_status(status, &read_body(response).await?)),
            }
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        let message = self.incoming.recv().await;
        if message.is_none() {
            self.ended.cancel();
        }
        message
    }

    async fn close(&mut self) -> Result<(), HttpError> {
        Ok(())
    }
}
