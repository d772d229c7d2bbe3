use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use serde_json::{Value, json};

use super::caller::RequestCaller;
use super::exchange::Exchanges;
use super::*;
use crate::base::{Json, SessionId, object};
use crate::downstream::Caller;
use crate::wire::{self, Payload, Revision, RpcError, Sender, meta};

/// Does what the method's name says.
struct Scripted;

impl Responder for Scripted {
    fn answer(
        self: Arc<Self>,
        request: Request,
        outbox: &Outbox,
    ) -> BoxFuture<'_, Result<Payload, RpcError>> {
        async move {
            match request.method_name.as_str() {
                "echo" => Ok(request.params),
                "ask" => {
                    Ok(object! { "answer": outbox.request("question", Json::new()).await? }.into())
                }
                "hang" => std::future::pending().await,
                _ => panic!("on purpose"),
            }
        }
        .boxed()
    }

    fn notified(&self, _: String, _: Payload) {}
}

struct Peer {
    session: RpcSession,
    outbox: Outbox,
    queue: Queue,
}

impl Peer {
    fn new() -> Self {
        let (outbox, queue) = Outbox::new(8);
        Self {
            session: RpcSession::new(Arc::new(Scripted)),
            outbox,
            queue,
        }
    }

    fn send(&self, message: Value) {
        let message = wire::decode(message.to_string().as_bytes(), Sender::Client).remove(0);
        self.session.receive(message.unwrap(), &self.outbox);
    }

    fn cancel(&self, id: u64) {
        self.send(json!({ "method": "notifications/cancelled", "params": { "requestId": id } }));
    }

    /// Returns the next message for the client, or null if none comes.
    async fn next(&mut self) -> Value {
        match tokio::time::timeout(Duration::from_secs(60), self.queue.next()).await {
            Ok(Some(message)) => serde_json::from_slice(&message.line).unwrap(),
            Ok(None) | Err(_) => Value::Null,
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_request_holds_up_no_other() {
    let mut peer = Peer::new();
    peer.send(json!({ "id": 1, "method": "hang" }));
    peer.send(json!({ "id": "b", "method": "echo", "params": { "n": 1 } }));
    assert_eq!(
        peer.next().await,
        json!({ "jsonrpc": "2.0", "id": "b", "result": { "n": 1 } })
    );
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_request_ends_without_a_reply() {
    let mut peer = Peer::new();
    peer.send(json!({ "id": 1, "method": "hang" }));
    peer.cancel(1);
    assert_eq!(peer.next().await, Value::Null);
    assert_eq!(peer.session.requests.count(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_request_past_the_limit_is_refused() {
    let mut peer = Peer::new();
    for id in 0..=crate::base::limits::REQUESTS_PER_WINDOW {
        peer.send(json!({ "id": id, "method": "hang" }));
    }
    let refusal = peer.next().await["error"]["message"].to_string();
    assert!(refusal.contains("which is the limit"), "{refusal}");
    assert_eq!(peer.next().await, Value::Null);
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_a_handler_is_answered_with_an_error() {
    let mut peer = Peer::new();
    peer.send(json!({ "id": 1, "method": "panic" }));
    assert_eq!(peer.next().await["error"]["code"], -32603);
}

#[tokio::test(start_paused = true)]
async fn an_answer_reaches_the_request_that_asked() {
    let mut peer = Peer::new();
    peer.send(json!({ "id": 7, "method": "ask" }));
    let question = peer.next().await;
    peer.send(json!({ "id": question["id"], "result": "yes" }));
    assert_eq!(peer.next().await["result"], json!({ "answer": "yes" }));
}

#[tokio::test(start_paused = true)]
async fn cancelling_a_request_withdraws_its_question() {
    let mut peer = Peer::new();
    peer.send(json!({ "id": 7, "method": "ask" }));
    let question = peer.next().await;
    peer.cancel(7);
    let withdrawal = peer.next().await;
    assert_eq!(withdrawal["method"], "notifications/cancelled");
    assert_eq!(withdrawal["params"]["requestId"], question["id"]);
}

/// Sends a stateless `tools/call` whose work asks one question, and returns its answer.
async fn call_that_asks(exchanges: &Exchanges, mut params: Json) -> Result<Json, RpcError> {
    params.insert(
        "_meta".into(),
        json!({ meta::VERSION: Revision::STATELESS }),
    );
    let request = Request::new(
        rmcp::model::RequestId::Number(1),
        "tools/call".into(),
        params.into(),
    );
    let client = RequestCaller {
        stream: Default::default(),
        questions: None,
        progress_for: crate::downstream::ProgressFor::Client,
        accepts_tasks: false,
        id: SessionId::next(),
        capabilities: Arc::default(),
        log_level: None,
    };
    let work = |_, caller: Arc<dyn Caller>| {
        async move { Ok(caller.ask(object! { "q": {} }).await?.into()) }.boxed()
    };
    let reply = exchanges.run(request, client, work).await;
    reply.map(Payload::into_tree)
}

fn repeated(name: &str, parked: &Json) -> Json {
    object! {
        "name": name,
        "requestState": parked["requestState"],
        "inputResponses": { "q": { "action": "accept" } },
    }
}

#[tokio::test(start_paused = true)]
async fn a_parked_call_resumes_only_once() {
    let exchanges = Exchanges::default();
    let parked = call_that_asks(&exchanges, object! { "name": "t" })
        .await
        .unwrap();
    assert_eq!(parked["resultType"], "input_required");
    let result = call_that_asks(&exchanges, repeated("t", &parked))
        .await
        .unwrap();
    assert_eq!(result["q"]["action"], "accept");
    assert!(
        call_that_asks(&exchanges, repeated("t", &parked))
            .await
            .is_err()
    );
}

#[tokio::test(start_paused = true)]
async fn a_request_state_does_not_fit_another_tool() {
    let exchanges = Exchanges::default();
    let parked = call_that_asks(&exchanges, object! { "name": "t" })
        .await
        .unwrap();
    assert!(
        call_that_asks(&exchanges, repeated("other", &parked))
            .await
            .is_err()
    );
}

#[tokio::test(start_paused = true)]
async fn a_parked_call_expires() {
    let exchanges = Exchanges::default();
    let parked = call_that_asks(&exchanges, object! { "name": "t" })
        .await
        .unwrap();
    tokio::time::sleep(crate::base::limits::PARKED_CALL_TIME * 2).await;
    assert!(
        call_that_asks(&exchanges, repeated("t", &parked))
            .await
            .is_err()
    );
}
