//! The HTTP+SSE transport of revision 2024-11-05: one event stream in, and a POST for each message out.
//!
//! The stream is the session. When it ends so does the connection, and the next one shakes hands again.

use std::collections::VecDeque;
use std::sync::Arc;

use reqwest::header::ACCEPT;
use reqwest::{Method, StatusCode};
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use tokio_util::sync::CancellationToken;
use url::Url;

use super::endpoint::{read_body, refusal};
use super::events::{self, Events};
use super::{Endpoint, HttpError};

pub struct SseTransport {
    endpoint: Arc<Endpoint>,
    post_to: Url,
    events: Events,
    decoded: VecDeque<ServerJsonRpcMessage>,
    ended: CancellationToken,
}

impl SseTransport {
    pub async fn open(endpoint: Arc<Endpoint>) -> Result<Self, HttpError> {
        let response = endpoint
            .send(Method::GET, &endpoint.url, |request| {
                request.header(ACCEPT, "text/event-stream")
            })
            .await?;
        if !response.status().is_success() || !events::is_stream(&response) {
            return Err(refusal(response.status(), b"not an event stream"));
        }
        let mut events = Events::of(response);
        let address = loop {
            match events.next().await? {
                Some(event) if event.event.as_deref() == Some("endpoint") => {
                    break event.data.unwrap_or_default();
                }
                Some(_) => {}
                None => {
                    return Err(HttpError::NotSent(
                        "its event stream ended before it named an endpoint".into(),
                    ));
                }
            }
        };
        // Credentials go with every POST, so it must stay on the configured origin.
        let post_to = endpoint
            .url
            .join(address.trim())
            .ok()
            .filter(|url| url.origin() == endpoint.url.origin());
        let post_to = post_to
            .ok_or_else(|| HttpError::NotSent("it named an endpoint on another host".into()))?;
        Ok(Self {
            endpoint,
            post_to,
            events,
            decoded: VecDeque::new(),
            ended: CancellationToken::new(),
        })
    }

    pub fn ended(&self) -> CancellationToken {
        self.ended.clone()
    }
}

impl Transport<RoleClient> for SseTransport {
    type Error = HttpError;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), HttpError>> + Send + 'static {
        let (endpoint, url) = (Arc::clone(&self.endpoint), self.post_to.clone());
        async move {
            let response = endpoint
                .send(Method::POST, &url, |request| request.json(&message))
                .await?;
            match response.status() {
                status if status.is_success() => Ok(()),
                StatusCode::NOT_FOUND => Err(HttpError::SessionExpired),
                status => Err(refusal(status, &read_body(response).await?)),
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
