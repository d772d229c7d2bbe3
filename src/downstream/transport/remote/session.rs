//! The requests of Streamable HTTP, with a session id (2025) and without (2026).
//!
//! Each message is a POST, whose response is the reply as JSON or an event stream that leads up to
//! it. After a handshake, a standing GET stream carries what the server sends outside any request.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::body::Bytes;
use parking_lot::Mutex;
use reqwest::header::{ACCEPT, HeaderValue};
use reqwest::{Method as HttpMethod, RequestBuilder, Response, StatusCode};
use rmcp::model::RequestId;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::endpoint::{Endpoint, read_body, with_json};
use super::events::{self, Events};
use super::opening::{OpeningStream, OpeningStreams};
use crate::base::backoff::Backoff;
use crate::base::{cause, offload, tasks};
use crate::downstream::transport::messages::{Inbound, Outbound};
use crate::oauth::HttpError;
use crate::wire::{Message, Method, Notification, Payload, headers, meta, to_line};

const RECONNECT: Backoff = Backoff::from_millis(1000, 60_000);
/// How long closing waits for the server to delete the session.
const DELETE_TIMEOUT: Duration = Duration::from_secs(1);
const REPLY_TYPES: &str = "application/json, text/event-stream";

/// The state that the requests of one connection share.
pub struct HttpSession {
    endpoint: Arc<Endpoint>,
    /// The server's id for the session, if its reply to `initialize` gave one.
    id: OnceLock<HeaderValue>,
    /// Set by the reply to `initialize`, so it stays empty for a stateless server.
    revision: OnceLock<String>,
    /// The id of the last `initialize` request.
    handshake_id: Mutex<Option<RequestId>>,
    /// Takes the server's messages to its connection.
    incoming: mpsc::Sender<Inbound>,
    opening_streams: OpeningStreams,
    closed: CancellationToken,
}

/// Where and when a broken event stream can be resumed.
#[derive(Default)]
struct ResumePoint {
    last_event_id: Option<String>,
    /// The wait that the server asked for.
    retry_after: Option<Duration>,
}

impl HttpSession {
    pub fn new(endpoint: Arc<Endpoint>, incoming: mpsc::Sender<Inbound>) -> Self {
        Self {
            endpoint,
            id: OnceLock::new(),
            revision: OnceLock::new(),
            handshake_id: Mutex::default(),
            incoming,
            opening_streams: OpeningStreams::new(),
            closed: CancellationToken::new(),
        }
    }

    /// Posts a message, and delivers what comes back.
    pub async fn send(self: &Arc<Self>, message: Outbound<'_>) -> Result<(), HttpError> {
        let outcome = self
            .closed
            .run_until_cancelled(self.exchange(message))
            .await;
        outcome.unwrap_or(Ok(()))
    }

    pub fn has_id(&self) -> bool {
        self.id.get().is_some()
    }

    /// Ends every open request and the standing stream, without telling the server.
    pub fn abort(&self) {
        self.closed.cancel();
    }

    /// Asks the server to delete the session if it keeps one.
    pub async fn delete(&self) {
        if self.has_id() {
            let delete = self.request(HttpMethod::DELETE, |request| self.identify(request));
            let _ = tokio::time::timeout(DELETE_TIMEOUT, delete).await;
        }
    }

    /// Whether the server has answered `initialize`, which a stateless one never does.
    fn has_shaken_hands(&self) -> bool {
        self.revision.get().is_some()
    }

    /// Sends an HTTP request to the server's URL.
    async fn request(
        &self,
        method: HttpMethod,
        fill: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response, HttpError> {
        self.endpoint.send(method, &self.endpoint.url, fill).await
    }

    /// Adds the headers that name the session and its revision, as far as they are known.
    fn identify(&self, mut request: RequestBuilder) -> RequestBuilder {
        if let Some(id) = self.id.get() {
            request = request.header(headers::SESSION, id);
        }
        if let Some(revision) = self.revision.get() {
            request = request.header(headers::VERSION, revision);
        }
        request
    }

    async fn exchange(self: &Arc<Self>, message: Outbound<'_>) -> Result<(), HttpError> {
        let name = message.method;
        let id = message.request.map(|(id, _)| id);
        let method = name.parse::<Method>().ok();
        let notification = name.parse::<Notification>().ok();
        // For a stateless server, closing the response is the whole of a cancellation.
        if notification == Some(Notification::Cancelled) && !self.has_shaken_hands() {
            return Ok(());
        }

        if method == Some(Method::Initialize) {
            *self.handshake_id.lock() = id.cloned();
        }
        let is_stateless = |params: &&Payload| {
            params
                .get("_meta")
                .is_some_and(|it| it.get(meta::VERSION).is_some())
        };
        let stateless = message
            .request
            .map(|(_, params)| params)
            .filter(is_stateless);
        let mirrored = stateless.map(|params| self.endpoint.stateless_headers(name, params));
        if is_for_one_item(method) {
            self.opening_streams.until_none().await;
        }
        message.leave();
        let posting = self.post(message.line, mirrored);
        let posted = match method {
            Some(Method::Listen) => self.opening_streams.add().open(posting).await,
            _ => posting.await,
        };
        let response = match posted {
            Ok(response) => response,
            Err(error) => return Err(self.reinterpret(error, method).await),
        };
        if method == Some(Method::Initialize)
            && let Some(session_id) = response.headers().get(headers::SESSION)
        {
            let _ = self.id.set(session_id.clone());
        }
        if notification == Some(Notification::Initialized) {
            let (this, opening) = (Arc::clone(self), self.opening_streams.add());
            tasks::spawn("standing stream", async move {
                this.closed
                    .run_until_cancelled(this.follow_standing_stream(opening))
                    .await;
            });
        }

        let is_success = response.status().is_success();
        match id {
            None if is_success => Ok(()),
            Some(id) if is_success && events::is_stream(&response) => {
                self.follow_reply_stream(response, id).await
            }
            _ => self.read_reply(response, id).await,
        }
    }

    /// Tells what a server's demand for a sign-in really stands for.
    async fn reinterpret(&self, error: HttpError, method: Option<Method>) -> HttpError {
        match error {
            HttpError::NeedsScope { .. } if !is_for_one_item(method) => HttpError::NeedsAuth,
            // It opened the session with no token. A new handshake shows whether it now wants one.
            HttpError::NeedsAuth
                if self.has_id()
                    && !self.endpoint.has_token()
                    && self.ping_confirms_expiry().await =>
            {
                HttpError::SessionExpired
            }
            other => other,
        }
    }

    /// Posts a message with the session's headers, or a stateless one with those that mirror it.
    async fn post(
        &self,
        body: Vec<u8>,
        mirrored: Option<Vec<(String, String)>>,
    ) -> Result<Response, HttpError> {
        let body = Bytes::from(body);
        let fill = |mut request: RequestBuilder| {
            match &mirrored {
                Some(headers) => {
                    for (name, value) in headers {
                        request = request.header(name, value);
                    }
                }
                None => request = self.identify(request),
            }
            with_json(request.header(ACCEPT, REPLY_TYPES), &body)
        };
        self.request(HttpMethod::POST, fill).await
    }

    /// Delivers the reply in a response that is no event stream, or explains why there is none.
    async fn read_reply(
        &self,
        response: Response,
        id: Option<&RequestId>,
    ) -> Result<(), HttpError> {
        let status = response.status();
        let body = read_body(response).await?;
        offload::if_large(body.len()).await;
        let seems_expired = self.id.get().is_some()
            && status.is_client_error()
            && says_session_is_gone(status, &body);
        if seems_expired && self.ping_confirms_expiry().await {
            return Err(HttpError::SessionExpired);
        }
        if id.is_some() {
            let has_replied = self.deliver(&body, id).await;
            let will_reply_on_standing_stream =
                status == StatusCode::ACCEPTED && self.has_shaken_hands();
            if has_replied || will_reply_on_standing_stream {
                return Ok(());
            }
        }
        Err(HttpError::from_status(status, &body))
    }

    /// Sends a ping, and returns whether that too is refused for want of a session.
    ///
    /// A tool's own failure can look like an expired session, and its call must not be sent again.
    async fn ping_confirms_expiry(&self) -> bool {
        // Far above the ids that a connection counts out.
        let id = fastrand::u32(1 << 30..1 << 31);
        let method = Method::Ping.as_str();
        let ping = json!({ "jsonrpc": "2.0", "id": id, "method": method });
        let response = match self.post(to_line(&ping), None).await {
            Ok(response) => response,
            Err(error) => return matches!(error, HttpError::NeedsAuth),
        };
        let status = response.status();
        if !status.is_client_error() {
            return false;
        }
        let body = read_body(response).await;
        body.is_ok_and(|body| says_session_is_gone(status, &body))
    }

    /// Delivers a request's event stream up to the reply, and resumes the stream if it breaks.
    async fn follow_reply_stream(
        &self,
        mut response: Response,
        id: &RequestId,
    ) -> Result<(), HttpError> {
        let mut resume = ResumePoint::default();
        loop {
            let has_replied = self.deliver_events(response, Some(id), &mut resume).await?;
            if has_replied {
                return Ok(());
            }
            if resume.last_event_id.is_none() {
                break;
            }
            tokio::time::sleep(resume.retry_after.unwrap_or(RECONNECT.delay(1))).await;
            match self.open_stream(&resume).await {
                Ok(Some(resumed)) => response = resumed,
                // The request did arrive, so this failure must not pass for `NotSent`.
                Ok(None) | Err(_) => break,
            }
        }
        Err(HttpError::Interrupted(cause!(
            "its event stream ended before the reply"
        )))
    }

    /// Delivers the standing stream and reopens it when it ends, unless the server offers none.
    async fn follow_standing_stream(&self, opening: OpeningStream) {
        let mut resume = ResumePoint::default();
        let mut failures = 0;
        let mut opened = opening.open(self.open_stream(&resume)).await;
        loop {
            match opened {
                Ok(None) => return,
                Ok(Some(response)) => {
                    failures = 0;
                    let _ = self.deliver_events(response, None, &mut resume).await;
                }
                Err(_) => failures += 1,
            }
            let asked_for = resume.retry_after.unwrap_or_default();
            tokio::time::sleep(RECONNECT.delay(failures).max(asked_for)).await;
            opened = self.open_stream(&resume).await;
        }
    }

    /// Opens an event stream with a GET, from `resume` on. `None` if the server offers no stream.
    async fn open_stream(&self, resume: &ResumePoint) -> Result<Option<Response>, HttpError> {
        let fill = |request| {
            let request = self.identify(request).header(ACCEPT, "text/event-stream");
            match &resume.last_event_id {
                Some(id) => request.header("last-event-id", id),
                None => request,
            }
        };
        let response = self.request(HttpMethod::GET, fill).await?;
        let status = response.status();
        let is_passing = (status.is_server_error() && status != StatusCode::NOT_IMPLEMENTED)
            || matches!(
                status,
                StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS
            );
        if is_passing {
            return Err(HttpError::from_status(status, &[]));
        }
        let is_stream = status.is_success() && events::is_stream(&response);
        Ok(is_stream.then_some(response))
    }

    /// Delivers a stream's events, and keeps `resume` up to date.
    ///
    /// Returns true at the reply to `reply_to`, and false if the stream ends first.
    async fn deliver_events(
        &self,
        response: Response,
        reply_to: Option<&RequestId>,
        resume: &mut ResumePoint,
    ) -> Result<bool, HttpError> {
        let mut events = Events::of(response);
        while let Some(event) = events.next().await? {
            if let Some(millis) = event.retry {
                resume.retry_after = Some(Duration::from_millis(millis));
            }
            let has_replied = self.deliver(events::data_of(&event), reply_to).await;
            if has_replied && reply_to.is_some() {
                return Ok(true);
            }
            if event.id.is_some() {
                resume.last_event_id = event.id;
            }
        }
        Ok(false)
    }

    /// Hands the messages in `bytes` to the connection, and returns whether one of them was a reply.
    async fn deliver(&self, bytes: &[u8], reply_to: Option<&RequestId>) -> bool {
        let mut has_replied = false;
        let is_handshake = reply_to.is_some() && reply_to == self.handshake_id.lock().as_ref();
        offload::if_large(bytes.len()).await;
        for message in events::messages(bytes, reply_to) {
            if is_handshake && let Some(revision) = negotiated_revision(&message.message) {
                self.revision.get_or_init(|| revision);
            }
            has_replied |= message.is_reply();
            let _ = self.incoming.send(message).await;
        }
        has_replied
    }
}

/// Whether a request calls a tool, gets a prompt or reads a resource.
fn is_for_one_item(method: Option<Method>) -> bool {
    matches!(
        method,
        Some(Method::CallTool | Method::GetPrompt | Method::ReadResource)
    )
}

/// Returns the revision that `message` names, if it is the reply to `initialize`.
fn negotiated_revision(message: &Message) -> Option<String> {
    match message {
        Message::Response { result, .. } => Payload::parse(result.get())?.string("protocolVersion"),
        _ => None,
    }
}

/// Whether a response says that the server no longer knows the session.
///
/// The specification says 404. Many servers say 400 or 401, but then with no reply to the request itself.
fn says_session_is_gone(status: StatusCode, body: &[u8]) -> bool {
    let reply: Value = serde_json::from_slice(body).unwrap_or_default();
    let message = reply["error"]["message"].as_str().unwrap_or_default();
    let message = message.to_lowercase();
    let is_about_the_request = reply["id"].is_number()
        && !message.contains("session")
        && !message.contains("not initialized");
    matches!(
        status,
        StatusCode::NOT_FOUND | StatusCode::BAD_REQUEST | StatusCode::UNAUTHORIZED
    ) && !is_about_the_request
}
