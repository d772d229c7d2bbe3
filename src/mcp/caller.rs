//! The way to a client during one of its requests.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::{BoxFuture, try_join_all};
use parking_lot::Mutex;
use rmcp::model::ErrorCode;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

use super::outbox::Outbox;
use super::translation;
use crate::base::{Json, SessionId};
use crate::downstream::{Caller, Pace, ProgressFor};
use crate::wire::{self, Notification, RpcError, rpc_error, str_field};

/// A client's answers, under the keys of the questions.
pub(super) type Answers = Result<Json, RpcError>;

/// Requests for a stateless client, by key, and where their answers go.
pub(super) struct Questions {
    pub asked: Json,
    pub answers: oneshot::Sender<Answers>,
}

/// Where the messages of a request go.
#[derive(Clone)]
pub(super) struct Stream {
    pub outbox: Outbox,
    pub progress_token: Option<Value>,
}

pub(super) struct RequestCaller {
    pub id: SessionId,
    pub capabilities: Arc<Value>,
    pub log_level: Option<String>,
    pub progress_for: ProgressFor,
    pub accepts_tasks: bool,
    /// `None` while a stateless client's request is parked.
    pub stream: Mutex<Option<Stream>>,
    /// Takes the questions for a stateless client, which cannot be sent a request.
    pub questions: Option<mpsc::Sender<Questions>>,
}

pub(super) fn call_ended() -> RpcError {
    rpc_error(ErrorCode::INTERNAL_ERROR, "the call has ended")
}

impl Caller for RequestCaller {
    fn id(&self) -> SessionId {
        self.id
    }

    fn capabilities(&self) -> &Value {
        &self.capabilities
    }

    fn log_level(&self) -> Option<String> {
        self.log_level.clone()
    }

    fn progress_token(&self) -> Option<Value> {
        self.stream.lock().as_ref()?.progress_token.clone()
    }

    fn progress_for(&self) -> ProgressFor {
        self.progress_for
    }

    fn accepts_tasks(&self) -> bool {
        self.accepts_tasks
    }

    fn notify<'a>(&'a self, method: &'a str, params: Json, pace: Pace) -> BoxFuture<'a, ()> {
        let stream = self.stream.lock().clone();
        let stream = stream.filter(|stream| match method.parse() {
            Ok(Notification::Log) => {
                wire::is_log_wanted(str_field(&params, "level"), self.log_level.as_deref())
            }
            Ok(Notification::Progress) => stream.progress_token.is_some(),
            _ => true,
        });
        async move {
            if let Some(stream) = stream {
                stream.outbox.notify(method, params, pace).await;
            }
        }
        .boxed()
    }

    fn ask(&self, asked: Json) -> BoxFuture<'_, Answers> {
        async move {
            let Some(questions) = &self.questions else {
                let stream = self.stream.lock().clone().ok_or_else(call_ended)?;
                return ask_each(&stream.outbox, asked).await;
            };
            let (answers, answered) = oneshot::channel();
            questions
                .send(Questions { asked, answers })
                .await
                .map_err(|_| call_ended())?;
            answered.await.map_err(|_| call_ended())?
        }
        .boxed()
    }
}

/// Puts questions to a client that has a handshake, as requests.
pub(super) async fn ask_each(outbox: &Outbox, asked: Json) -> Answers {
    let ask = async |(key, mut question): (String, Value)| {
        let mut params = wire::into_object(question.get_mut("params").map(Value::take));
        translation::adapt_question(&mut params);
        let method = question["method"].as_str().unwrap_or_default();
        Ok((key, outbox.request(method, params).await?))
    };
    try_join_all(asked.into_iter().map(ask))
        .await
        .map(Json::from_iter)
}
