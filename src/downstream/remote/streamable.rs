//! Streamable HTTP, with sessions (2025) and without (2026).

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::header::{ACCEPT, HeaderValue};
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use rmcp::RoleClient;
use rmcp::model::{
    ClientJsonRpcMessage, JsonRpcMessage, RequestId, ServerJsonRpcMessage, ServerResult,
};
use rmcp::transport::Transport;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::endpoint::{read_body, refusal};
use super::events::{self, Events};
use super::{Endpoint, HttpError};
use crate::base::backoff::Backoff;
use crate::wire::{headers, meta};

const RECONNECT: Backoff = Backoff::from_millis(1000, 60_000);
const REPLY_TYPES: &str = "application/json, text/event-stream";

pub struct StreamableTransport {
    session: Arc<Session>,
    incoming: mpsc::Receiver<ServerJsonRpcMessage>,
}

struct Session {
    endpoint: Arc<Endpoint>,
    id: OnceLock<HeaderValue>,
    /// Set by the reply to `initialize`, so it stays empty for a stateless server.
    revision: OnceLock<String>,
    incoming: mpsc::Sender<ServerJsonRpcMessage>,
    awaiting_reply: Mutex<HashMap<RequestId, CancellationToken>>,
    closed: CancellationToken,
}

/// Where a broken event stream can be taken up again.
#[derive(Default)]
struct Bookmark {
    last_event: Option<String>,
    retry: Option<Duration>,
}

impl StreamableTransport {
    pub fn new(endpoint: Arc<Endpoint>) -> Self {
        let (sender, incoming) = mpsc::channel(16);
        let session = Session {
            endpoint,
            id: OnceLock::new(),
            revision: OnceLock::new(),
            incoming: sender,
            awaiting_reply: Mutex::default(),
            closed: CancellationToken::new(),
        };
        Self {
            session: Arc::new(session),
            incoming,
        }
    }
}

impl Drop for StreamableTransport {
    fn drop(&mut self) {
        self.session.closed.cancel();
    }
}

impl Transport<RoleClient> for StreamableTransport {
    type Error = HttpError;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), HttpError>> + Send + 'static {
        let session = Arc::clone(&self.session);
        let given_up = session.closed.child_token();
        let id = if let JsonRpcMessage::Request(request) = &message {
            Some(request.id.clone())
        } else {
            None
        };
        session
            .awaiting_reply
            .lock()
            .extend(id.clone().map(|id| (id, given_up.clone())));
        async move {
            let message = serde_json::to_value(message)
                .map_err(|error| HttpError::NotSent(error.to_string()))?;
            let outcome = given_up
                .run_until_cancelled(session.post(&message, id.as_ref()))
                .await;
            id.and_then(|id| session.awaiting_reply.lock().remove(&id));
            outcome.unwrap_or(Ok(()))
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        self.incoming.recv().await
    }

    async fn close(&mut self) -> Result<(), HttpError> {
        let session = &self.session;
        session.closed.cancel();
        if session.id.get().is_some() {
            let goodbye = session
                .endpoint
                .send(Method::DELETE, &session.endpoint.url, |request| {
                    session.identify(request)
                });
            let _ = tokio::time::timeout(Duration::from_secs(1), goodbye).await;
        }
        Ok(())
    }
}

impl Session {
    fn identify(&self, request: RequestBuilder) -> RequestBuilder {
        let request = self
            .id
            .get()
            .iter()
            .fold(request, |request, id| request.header(headers::SESSION, *id));
        self.revision
            .get()
            .iter()
            .fold(request, |request, revision| {
                request.header(headers::VERSION, *revision)
            })
    }

    async fn post(
        self: &Arc<Self>,
        message: &Value,
        id: Option<&RequestId>,
    ) -> Result<(), HttpError> {
        let (method, params) = (
            message["method"].as_str().unwrap_or_default(),
            &message["params"],
        );
        if method == "notifications/cancelled" {
            let stream = RequestId::deserialize(&params["requestId"])
                .ok()
                .and_then(|id| self.awaiting_reply.lock().remove(&id));
            stream.iter().for_each(CancellationToken::cancel);
            // Without sessions, closing the stream is the whole of a cancellation.
            if self.revision.get().is_none() {
                return Ok(());
            }
        }
        let is_stateless = params["_meta"].get(meta::VERSION).is_some();
        let mirrored = if is_stateless {
            self.endpoint.stateless_headers(method, params)
        } else {
            Vec::new()
        };
        let fill = |request: RequestBuilder| {
            let request = if is_stateless {
                request
            } else {
                self.identify(request)
            };
            let request = mirrored.iter().fold(request, |request, (name, value)| {
                request.header(name, value)
            });
            request.header(ACCEPT, REPLY_TYPES).json(message)
        };
        let response = self
            .endpoint
            .send(Method::POST, &self.endpoint.url, fill)
            .await?;
        if method == "initialize"
            && let Some(session) = response.headers().get(headers::SESSION)
        {
            let _ = self.id.set(session.clone());
        }
        if method == "notifications/initialized" {
            let this = Arc::clone(self);
            tokio::spawn(async move { this.closed.run_until_cancelled(this.listen()).await });
        }
        match id {
            None if response.status().is_success() => Ok(()),
            Some(id) if response.status().is_success() && events::is_stream(&response) => {
                self.follow_reply(response, id).await
            }
            _ => self.read_reply(response, id).await,
        }
    }

    async fn read_reply(
        &self,
        response: Response,
        id: Option<&RequestId>,
    ) -> Result<(), HttpError> {
        let status = response.status();
        let body = read_body(response).await?;
        if self.id.get().is_some()
            && says_session_is_gone(status, &body)
            && self.refuses_a_ping().await
        {
            return Err(HttpError::SessionExpired);
        }
        match id {
            Some(id) if self.deliver(&body, Some(id)).await => Ok(()),
            // The reply will come on the standing stream.
            Some(_) if status == StatusCode::ACCEPTED && self.revision.get().is_some() => Ok(()),
            _ => Err(refusal(status, &body)),
        }
    }

    /// A tool's own failure can look like an expired session, and its call must not be sent again.
    async fn refuses_a_ping(&self) -> bool {
        // Far above the ids that rmcp counts out.
        let ping =
            json!({ "jsonrpc": "2.0", "id": fastrand::u32(1 << 30..1 << 31), "method": "ping" });
        let fill = |request| {
            self.identify(request)
                .header(ACCEPT, REPLY_TYPES)
                .json(&ping)
        };
        let Ok(response) = self
            .endpoint
            .send(Method::POST, &self.endpoint.url, fill)
            .await
        else {
            return false;
        };
        let status = response.status();
        status.is_client_error()
            && read_body(response)
                .await
                .is_ok_and(|body| says_session_is_gone(status, &body))
    }

    async fn follow_reply(&self, mut response: Response, id: &RequestId) -> Result<(), HttpError> {
        let mut bookmark = Bookmark::default();
        let interrupted =
            || HttpError::Interrupted("its event stream ended before the reply".into());
        while !self.pump(response, Some(id), &mut bookmark).await? {
            bookmark.last_event.as_ref().ok_or_else(interrupted)?;
            tokio::time::sleep(bookmark.retry.unwrap_or(RECONNECT.delay(1))).await;
            // The request did arrive, whatever goes wrong from here.
            response = self
                .open_stream(&bookmark)
                .await
                .ok()
                .flatten()
                .ok_or_else(interrupted)?;
        }
        Ok(())
    }

    /// The standing stream, for what the server sends outside any request.
    async fn listen(&self) {
        let (mut bookmark, mut failures) = (Bookmark::default(), 0);
        loop {
            match self.open_stream(&bookmark).await {
                Ok(None) => return,
                Ok(Some(response)) => {
                    failures = 0;
                    let _ = self.pump(response, None, &mut bookmark).await;
                }
                Err(_) => failures += 1,
            }
            tokio::time::sleep(
                RECONNECT
                    .delay(failures)
                    .max(bookmark.retry.unwrap_or_default()),
            )
            .await;
        }
    }

    /// `None` if the server offers no stream.
    async fn open_stream(&self, bookmark: &Bookmark) -> Result<Option<Response>, HttpError> {
        let fill = |request| {
            let request = self.identify(request).header(ACCEPT, "text/event-stream");
            bookmark
                .last_event
                .iter()
                .fold(request, |request, id| request.header("last-event-id", id))
        };
        let response = self
            .endpoint
            .send(Method::GET, &self.endpoint.url, fill)
            .await?;
        Ok((response.status().is_success() && events::is_stream(&response)).then_some(response))
    }

    /// True once the reply to `id` has come.
    async fn pump(
        &self,
        response: Response,
        id: Option<&RequestId>,
        bookmark: &mut Bookmark,
    ) -> Result<bool, HttpError> {
        let mut events = Events::of(response);
        while let Some(event) = events.next().await? {
            bookmark.retry = event.retry.map(Duration::from_millis).or(bookmark.retry);
            if self.deliver(events::data_of(&event), id).await && id.is_some() {
                return Ok(true);
            }
            bookmark.last_event = event.id.or(bookmark.last_event.take());
        }
        Ok(false)
    }

    /// True if `bytes` held a reply.
    async fn deliver(&self, bytes: &[u8], reply_to: Option<&RequestId>) -> bool {
        let mut replied = false;
        for message in events::messages(bytes, reply_to) {
            if let JsonRpcMessage::Response(response) = &message
                && let ServerResult::CustomResult(result) = &response.result
                && let Some(revision) = result.0["protocolVersion"].as_str()
            {
                self.revision.get_or_init(|| revision.to_owned());
            }
            replied |= matches!(
                message,
                JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_)
            );
            let _ = self.incoming.send(message).await;
        }
        replied
    }
}

/// The specification says 404. Many servers say 400, but then with no reply to the request itself.
fn says_session_is_gone(status: StatusCode, body: &[u8]) -> bool {
    let reply: Value = serde_json::from_slice(body).unwrap_or_default();
    let message = reply["error"]["message"]
        .as_str()
        .unwrap_or_default()
        .to_lowercase();
    let is_about_the_request = reply["id"].is_number()
        && !message.contains("session")
        && !message.contains("not initialized");
    matches!(status, StatusCode::NOT_FOUND | StatusCode::BAD_REQUEST) && !is_about_the_request
}
