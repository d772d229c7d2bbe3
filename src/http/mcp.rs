//! `/mcp`: Streamable HTTP, with sessions (2025) and without (2026).
//!
//! It is ours because rmcp's decodes messages into types that drop fields.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Response, Sse};
use axum::routing::post;
use futures::{Stream, StreamExt, stream};
use rmcp::RoleServer;
use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, ClientResult, ErrorCode, GetMeta, JsonRpcMessage,
    RequestId,
};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::Web;
use super::guard::text_header;
use super::sessions::{self, Session};
use crate::base::limits;
use crate::mcp::Incoming;
use crate::wire::{self, Malformed, Revision, RpcError, headers, rpc_error};

/// A slower reply becomes an event stream, since clients and proxies give up on a response that has not begun.
const PLAIN_REPLY_WAIT: Duration = Duration::from_secs(3);

pub fn routes() -> axum::Router<Arc<Web>> {
    axum::Router::new()
        .route("/mcp", post(receive).get(listen).delete(end))
        .layer(DefaultBodyLimit::max(limits::MESSAGE_BYTES))
}

struct Refusal(StatusCode, Option<RequestId>, RpcError);

impl Refusal {
    fn new(status: StatusCode, reason: &'static str) -> Self {
        Self(status, None, rpc_error(ErrorCode::INVALID_REQUEST, reason))
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (
            self.0,
            Json(json!({ "jsonrpc": "2.0", "id": self.1, "error": self.2 })),
        )
            .into_response()
    }
}

fn session_of(
    web: &Web,
    headers: &HeaderMap,
    without_one: StatusCode,
) -> Result<Arc<Session>, Refusal> {
    if let Some(requested) =
        text_header(headers, headers::VERSION).filter(|version| Revision::parse(version).is_none())
    {
        return Err(Refusal(
            StatusCode::BAD_REQUEST,
            None,
            Incoming::unsupported_revision(requested),
        ));
    }
    let id = text_header(headers, headers::SESSION)
        .ok_or_else(|| Refusal::new(without_one, "no Mcp-Session-Id; send initialize first"))?;
    web.sessions.get(id).ok_or_else(|| {
        Refusal::new(
            StatusCode::NOT_FOUND,
            "the session has ended; send initialize again",
        )
    })
}

fn events(messages: impl Stream<Item = Value> + Send + 'static) -> Response {
    let events =
        messages.map(|message| Ok::<_, Infallible>(Event::default().data(message.to_string())));
    (
        [("x-accel-buffering", "no")],
        Sse::new(events).keep_alive(KeepAlive::default()),
    )
        .into_response()
}

async fn end(State(web): State<Arc<Web>>, headers: HeaderMap) -> Result<(), Refusal> {
    session_of(&web, &headers, StatusCode::METHOD_NOT_ALLOWED).map(|session| session.ended.cancel())
}

async fn listen(State(web): State<Arc<Web>>, headers: HeaderMap) -> Result<Response, Refusal> {
    let session = session_of(&web, &headers, StatusCode::METHOD_NOT_ALLOWED)?;
    let (over, visit) = (session.ended.child_token(), session.requests.enter());
    std::mem::replace(&mut *session.listener.lock(), over.clone()).cancel();
    let standing = Arc::clone(&session.standing);
    let messages = stream::unfold((standing, visit), async |state| {
        let message = state.0.lock().await.recv().await?;
        Some((message, state))
    });
    Ok(events(messages.take_until(over.cancelled_owned())))
}

async fn receive(
    State(web): State<Arc<Web>>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Response, Refusal> {
    // Any other type could be sent by a web page without asking first.
    if !text_header(&headers, header::CONTENT_TYPE)
        .is_some_and(|kind| kind.starts_with("application/json"))
    {
        return Err(Refusal::new(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "Content-Type must be application/json",
        ));
    }
    let (mut requests, mut others) = (Vec::new(), Vec::new());
    for message in wire::decode::<RoleServer>(&body) {
        match message {
            Ok(JsonRpcMessage::Request(mut it)) => {
                let meta = std::mem::take(&mut it.request.get_meta_mut().0.0);
                requests.push(Incoming::new(it.id, it.request, meta));
            }
            Ok(other) => others.push(other),
            Err(Malformed::Request(id, error)) => {
                return Err(Refusal(StatusCode::BAD_REQUEST, id, error));
            }
            Err(Malformed::Reply(_, error)) => {
                return Err(Refusal(StatusCode::BAD_REQUEST, None, error));
            }
        }
    }
    if !(1..=limits::CALLS_PER_WINDOW).contains(&(requests.len() + others.len())) {
        return Err(Refusal::new(
            StatusCode::BAD_REQUEST,
            "the body must hold a message, or a batch of at most 128",
        ));
    }
    let claims_stateless =
        text_header(&headers, headers::VERSION) == Some(Revision::STATELESS.as_str());
    let (session, new_id) = match &requests[..] {
        [request]
            if request.is_stateless() || claims_stateless && request.method != "initialize" =>
        {
            check_stateless(&web, &headers, request)
                .await
                .map_err(|error| {
                    Refusal(StatusCode::BAD_REQUEST, Some(request.id.clone()), error)
                })?;
            return Ok(respond(&web, web.sessions.stateless(), requests).await);
        }
        [] if claims_stateless => return Ok(StatusCode::ACCEPTED.into_response()),
        [request] if request.method == "initialize" => {
            let full = |failure: crate::router::Failure| {
                Refusal(
                    StatusCode::SERVICE_UNAVAILABLE,
                    Some(request.id.clone()),
                    failure.into_rpc(),
                )
            };
            web.sessions
                .open(&web.clients)
                .map(|(id, session)| (session, Some([(headers::SESSION, id)])))
                .map_err(full)?
        }
        _ => (session_of(&web, &headers, StatusCode::BAD_REQUEST)?, None),
    };
    others
        .into_iter()
        .for_each(|message| take_in(&session, message));
    if requests.is_empty() {
        return Ok(StatusCode::ACCEPTED.into_response());
    }
    Ok((new_id, respond(&web, session, requests).await).into_response())
}

/// The headers must say what the body says, since something in between may have acted on them.
async fn check_stateless(web: &Web, given: &HeaderMap, request: &Incoming) -> Result<(), RpcError> {
    if !request.meta.contains_key(wire::meta::VERSION) {
        return request.check_stateless();
    }
    let tool = wire::str_field(&request.params, "name").filter(|_| request.method == "tools/call");
    let schema = if let Some(tool) = tool {
        web.router
            .exposed_schema(&web.router.own_window, tool)
            .await
    } else {
        None
    };
    let mirrored = schema
        .and_then(|schema| headers::mirrored_parameters(&schema).ok())
        .unwrap_or_default();
    for (name, expected) in
        headers::expected(&request.method, &request.params, &request.meta, &mirrored)
    {
        let found = text_header(given, &name).map(|value| headers::decode(value.trim()));
        if found != expected.map(Some) {
            return Err(rpc_error(
                ErrorCode::HEADER_MISMATCH,
                format!("the header {name} does not match the body"),
            ));
        }
    }
    request.check_stateless()
}

fn take_in(session: &Session, message: ClientJsonRpcMessage) {
    match message {
        JsonRpcMessage::Response(it) => {
            if let ClientResult::CustomResult(result) = it.result {
                session.take_answer(&it.id, Ok(result.0));
            }
        }
        JsonRpcMessage::Error(it) => it
            .id
            .iter()
            .for_each(|id| session.take_answer(id, Err(it.error.clone()))),
        JsonRpcMessage::Notification(it) => match it.notification {
            ClientNotification::CustomNotification(notice) => {
                session.conversation.hear(&notice.method)
            }
            ClientNotification::CancelledNotification(notice) => {
                notice
                    .params
                    .request_id
                    .and_then(|id| session.in_flight.lock().remove(&id))
                    .inspect(CancellationToken::cancel);
            }
            _ => {}
        },
        JsonRpcMessage::Request(_) => {}
    }
}

async fn respond(web: &Web, session: Arc<Session>, requests: Vec<Incoming>) -> Response {
    let (is_alone, is_stateless) = (
        requests.len() == 1,
        requests.iter().all(Incoming::is_stateless),
    );
    let (outlet, messages) = session.new_stream();
    let (outlet, given_up) = (Arc::new(outlet), session.ended.child_token());
    for request in requests {
        let (answering, visit) = (
            answer(
                Arc::clone(&session),
                request,
                Arc::clone(&outlet),
                given_up.child_token(),
            ),
            web.clients.enter(),
        );
        tokio::spawn(async move { (answering.await, visit) });
    }
    drop(outlet);
    // In a session, a broken connection is not a cancellation.
    let mut state: (mpsc::Receiver<Value>, _) =
        (messages, is_stateless.then(|| given_up.drop_guard()));
    let first = tokio::time::timeout(PLAIN_REPLY_WAIT, state.0.recv())
        .await
        .ok()
        .flatten();
    match first {
        Some(reply) if is_alone && reply.get("method").is_none() => {
            let code = reply["error"]["code"]
                .as_i64()
                .filter(|_| is_stateless)
                .map(|code| ErrorCode(code as i32));
            let status = match code {
                Some(ErrorCode::METHOD_NOT_FOUND) => StatusCode::NOT_FOUND,
                Some(ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY) => StatusCode::BAD_REQUEST,
                _ => StatusCode::OK,
            };
            (status, Json(reply)).into_response()
        }
        _ => events(
            stream::iter(first).chain(stream::unfold(state, async |mut state| {
                Some((state.0.recv().await?, state))
            })),
        ),
    }
}

async fn answer(
    session: Arc<Session>,
    request: Incoming,
    outlet: Arc<sessions::Stream>,
    cancelled: CancellationToken,
) {
    let (id, _visit) = (request.id.clone(), session.requests.enter());
    session
        .in_flight
        .lock()
        .insert(id.clone(), cancelled.clone());
    let replying = async {
        let (key, value) = match session.conversation.answer(request, outlet.as_ref()).await {
            Ok(result) => ("result", result.into()),
            Err(error) => ("error", json!(error)),
        };
        let mut reply = json!({ "jsonrpc": "2.0", "id": id });
        reply[key] = value;
        outlet.messages.send(reply).await
    };
    cancelled.run_until_cancelled(replying).await;
    session.in_flight.lock().remove(&id);
}
