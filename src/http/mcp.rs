//! `/mcp`: the Streamable HTTP transport, with sessions (2025) and without (2026).
//!
//! It is ours because rmcp's decodes messages into types that drop fields.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use futures::{Stream, StreamExt, stream};
use rmcp::model::{ErrorCode, RequestId};
use serde_json::json;

use super::guard::text_header;
use super::sessions::HttpSession;
use super::state::AppState;
use crate::base::{limits, offload};
use crate::mcp::{Queue, Request, unsupported_revision};
use crate::session::Failure;
use crate::tools;
use crate::wire::{
    self, Encoded, Kind, Malformed, Message, Method, Revision, RpcError, Sender, headers, rpc_error,
};

/// A slower reply becomes an event stream, since clients and proxies give up on a response that
/// has not begun.
const PLAIN_REPLY_WAIT: Duration = Duration::from_secs(3);

/// An event stream that is silent for this long gets a comment, so that no proxy closes it.
const KEEP_ALIVE: Duration = Duration::from_secs(15);

type App = State<Arc<AppState>>;

pub fn routes() -> axum::Router<Arc<AppState>> {
    let methods = post(receive).get(listen).delete(end);
    axum::Router::new()
        .route("/mcp", methods.clone())
        .route("/mcp/", methods)
        .layer(DefaultBodyLimit::max(limits::MESSAGE_BYTES))
}

/// An HTTP error with a JSON-RPC error as its body.
struct Refusal {
    status: StatusCode,
    id: Option<RequestId>,
    error: RpcError,
}

impl Refusal {
    fn new(status: StatusCode, reason: &'static str) -> Self {
        Self {
            status,
            id: None,
            error: rpc_error(ErrorCode::INVALID_REQUEST, reason),
        }
    }

    fn unavailable(request: &Request, failure: Failure) -> Self {
        Self {
            status: StatusCode::SERVICE_UNAVAILABLE,
            id: Some(request.id.clone()),
            error: failure.into_rpc(),
        }
    }

    fn bad_request(id: Option<RequestId>, error: RpcError) -> Self {
        Self {
            status: StatusCode::BAD_REQUEST,
            id,
            error,
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let body = json!({ "jsonrpc": "2.0", "id": self.id, "error": self.error });
        (self.status, Json(body)).into_response()
    }
}

/// Finds the session that the headers name. `if_unnamed` is the status for naming none.
fn session_of(
    state: &AppState,
    given: &HeaderMap,
    if_unnamed: StatusCode,
) -> Result<Arc<HttpSession>, Refusal> {
    if let Some(requested) = text_header(given, headers::VERSION)
        && Revision::parse(requested).is_none()
    {
        return Err(Refusal::bad_request(None, unsupported_revision(requested)));
    }
    let id = text_header(given, headers::SESSION)
        .ok_or_else(|| Refusal::new(if_unnamed, "no Mcp-Session-Id; send initialize first"))?;
    state.sessions.get(id).ok_or_else(|| {
        Refusal::new(
            StatusCode::NOT_FOUND,
            "the session has ended; send initialize again",
        )
    })
}

/// Sends messages as events. Their bytes are not copied, since they can be many.
fn event_stream(messages: impl Stream<Item = Encoded> + Send + 'static) -> Response {
    let events = stream::unfold(Box::pin(messages), async |mut messages| {
        let event = match tokio::time::timeout(KEEP_ALIVE, messages.next()).await {
            Ok(message) => ["data: ".into(), message?.line.into(), "\n".into()],
            Err(_silence) => [":", "\n", "\n"].map(Bytes::from),
        };
        Some((stream::iter(event), messages))
    });
    let headers = [
        ("content-type", "text/event-stream"),
        ("cache-control", "no-cache"),
        ("x-accel-buffering", "no"),
    ];
    let body = Body::from_stream(events.flatten().map(Ok::<Bytes, Infallible>));
    (headers, body).into_response()
}

fn plain_reply(reply: Encoded) -> Response {
    ([(header::CONTENT_TYPE, "application/json")], reply.line).into_response()
}

/// DELETE: ends a session.
async fn end(State(state): App, given: HeaderMap) -> Result<(), Refusal> {
    session_of(&state, &given, StatusCode::METHOD_NOT_ALLOWED)?
        .rpc
        .ended
        .cancel();
    Ok(())
}

/// GET: streams the messages that belong to no request.
async fn listen(State(state): App, given: HeaderMap) -> Result<Response, Refusal> {
    let session = session_of(&state, &given, StatusCode::METHOD_NOT_ALLOWED)?;
    let over = session.rpc.ended.child_token();
    let mut listener = session.listener.lock();
    listener.cancel();
    *listener = over.clone();

    // A session with an open stream is in use.
    let in_use = session.rpc.requests.enter();
    let messages = stream::unfold(
        (Arc::clone(&session.queue), in_use),
        async |(queue, in_use)| {
            let message = queue.lock().await.next().await?;
            Some((message, (queue, in_use)))
        },
    );
    Ok(event_stream(messages.take_until(over.cancelled_owned())))
}

/// POST: takes a message or a batch, and answers its requests.
async fn receive(State(state): App, given: HeaderMap, body: Bytes) -> Result<Response, Refusal> {
    // Any other type could be sent by a web page without asking first.
    let content_type = text_header(&given, header::CONTENT_TYPE).unwrap_or_default();
    if !content_type.starts_with("application/json") {
        let rule = "Content-Type must be application/json";
        return Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, rule));
    }
    offload::if_large(body.len()).await;
    let (mut requests, others) = decode(&body)?;
    drop(body);

    let claims_stateless =
        text_header(&given, headers::VERSION) == Some(Revision::STATELESS.as_str());
    let is_initialize = |request: &Request| request.method == Some(Method::Initialize);
    let (session, new_id) = match &requests[..] {
        [request] if request.is_stateless() || (claims_stateless && !is_initialize(request)) => {
            return answer_stateless(&state, &given, requests.remove(0)).await;
        }
        [] if claims_stateless => return Ok(StatusCode::ACCEPTED.into_response()),
        [request] if is_initialize(request) => {
            let (id, session) = state
                .sessions
                .open(&state.backend.clients)
                .map_err(|failure| Refusal::unavailable(request, failure))?;
            (session, Some([(headers::SESSION, id)]))
        }
        _ => (session_of(&state, &given, StatusCode::BAD_REQUEST)?, None),
    };
    for message in others {
        session.rpc.receive(message, &session.outbox);
    }
    if requests.is_empty() {
        return Ok(StatusCode::ACCEPTED.into_response());
    }

    // In a session, a broken connection cancels nothing.
    let is_alone = requests.len() == 1;
    let (outbox, mut queue) = session.outbox.sibling();
    for request in requests {
        session.rpc.start(request, outbox.clone());
    }
    drop(outbox);
    let response = match first_message(&mut queue).await {
        Some(reply) if is_alone && reply.is_reply() => plain_reply(reply),
        first => stream_rest(first, queue, ()),
    };
    Ok((new_id, response).into_response())
}

/// Decodes a body into its requests and its other messages.
fn decode(body: &[u8]) -> Result<(Vec<Request>, Vec<Message>), Refusal> {
    let mut requests = Vec::new();
    let mut others = Vec::new();
    for message in wire::decode(body, Sender::Client) {
        match message {
            Ok(Message::Request { id, method, params }) => {
                requests.push(Request::new(id, method, params))
            }
            Ok(other) => others.push(other),
            Err(Malformed::Request(id, error)) => return Err(Refusal::bad_request(id, error)),
            Err(Malformed::Reply(_, error)) => return Err(Refusal::bad_request(None, error)),
        }
    }
    if !(1..=limits::CALLS_PER_WINDOW).contains(&(requests.len() + others.len())) {
        let rule = "the body must hold a message, or a batch of at most 128";
        return Err(Refusal::new(StatusCode::BAD_REQUEST, rule));
    }
    Ok((requests, others))
}

/// Answers a request that has no session. Closing the connection cancels it.
async fn answer_stateless(
    state: &AppState,
    given: &HeaderMap,
    request: Request,
) -> Result<Response, Refusal> {
    if let Err(error) = check_stateless(state, given, &request).await {
        return Err(Refusal::bad_request(Some(request.id), error));
    }
    let client = request.meta.get(wire::meta::CLIENT_INFO);
    let name = client.and_then(|client| client["name"].as_str());
    let session = state
        .sessions
        .stateless(name)
        .map_err(|failure| Refusal::unavailable(&request, failure))?;
    let (outbox, mut queue) = session.outbox.sibling();
    let cancel_on_drop = session.rpc.start(request, outbox).drop_guard();
    Ok(match first_message(&mut queue).await {
        Some(reply) if reply.is_reply() => {
            (stateless_status(&reply), plain_reply(reply)).into_response()
        }
        first => stream_rest(
            first,
            queue,
            (cancel_on_drop, state.backend.clients.enter()),
        ),
    })
}

/// Checks that the headers say what the body says, since a proxy may have acted on them.
async fn check_stateless(
    state: &AppState,
    given: &HeaderMap,
    request: &Request,
) -> Result<(), RpcError> {
    if !request.meta.contains_key(wire::meta::VERSION) {
        return request.check_stateless();
    }
    let mut mirrored = Vec::new();
    if request.method == Some(Method::CallTool)
        && let Some(tool) = request.params.string("name")
        && let Some(schema) =
            tools::offer::exposed_schema(state.backend.sessions.own(), &tool).await
    {
        mirrored = headers::mirrored_parameters(&schema).unwrap_or_default();
    }
    for (name, expected) in headers::expected(
        &request.method_name,
        &request.params,
        &request.meta,
        &mirrored,
    ) {
        let found = text_header(given, &name).map(|value| headers::decode(value.trim()));
        if found != expected.map(Some) {
            let problem = format!("the header {name} does not match the body");
            return Err(rpc_error(ErrorCode::HEADER_MISMATCH, problem));
        }
    }
    request.check_stateless()
}

fn stateless_status(reply: &Encoded) -> StatusCode {
    match reply.kind {
        Kind::Error(ErrorCode::METHOD_NOT_FOUND) => StatusCode::NOT_FOUND,
        Kind::Error(ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY) => StatusCode::BAD_REQUEST,
        _ => StatusCode::OK,
    }
}

/// Waits for the first message for as long as a plain reply may take.
async fn first_message(queue: &mut Queue) -> Option<Encoded> {
    tokio::time::timeout(PLAIN_REPLY_WAIT, queue.next())
        .await
        .ok()
        .flatten()
}

/// Streams `first` and all that follows it. `held` is dropped when the stream is.
fn stream_rest(first: Option<Encoded>, queue: Queue, held: impl Send + 'static) -> Response {
    let rest = stream::unfold((queue, held), async |(mut queue, held)| {
        let message = queue.next().await?;
        Some((message, (queue, held)))
    });
    event_stream(stream::iter(first).chain(rest))
}
