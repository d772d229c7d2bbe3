//! `router::run_script`: runs a script on a thread of its own, and its calls through the router like any others.

use std::sync::Arc;

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::{Call, Failure, Router, Window};
use crate::base::{Json, limits, text};
use crate::config::Timeouts;
use crate::downstream::Caller;
use crate::script::{self, Channels, InnerCall};
use crate::secrets::scrub;
use crate::wire::{self, RpcError};

const RUN_SCRIPT: &str = "router::run_script";

/// The script's caller, less progress: that of several calls under one token would run backwards.
struct Inner(Arc<dyn Caller>);

impl Caller for Inner {
    fn window_id(&self) -> u64 {
        self.0.window_id()
    }

    fn capabilities(&self) -> &Value {
        self.0.capabilities()
    }

    fn log_level(&self) -> Option<String> {
        self.0.log_level()
    }

    fn notify(&self, method: &str, params: Json) {
        if method != "notifications/progress" {
            self.0.notify(method, params);
        }
    }

    fn ask(&self, questions: Json) -> BoxFuture<'_, Result<Json, RpcError>> {
        self.0.ask(questions)
    }
}

impl Router {
    pub(super) async fn run_script(
        self: &Arc<Self>,
        window: &Arc<Window>,
        code: String,
        caller: Arc<dyn Caller>,
    ) -> Result<Json, Failure> {
        let too_many = |_| {
            Failure::Busy(format!(
                "{} scripts are running, which is the limit",
                limits::CONCURRENT_SCRIPTS
            ))
        };
        let turn = Arc::clone(&self.scripts)
            .try_acquire_owned()
            .map_err(too_many)?;
        let (calls, mut requested) = tokio::sync::mpsc::unbounded_channel();
        let (replies, results) = std::sync::mpsc::channel();
        let (finish, mut finished) = tokio::sync::oneshot::channel();
        let abandoned = CancellationToken::new();
        let _stop_on_drop = abandoned.clone().drop_guard();
        let thread = std::thread::Builder::new()
            .name("script".into())
            .stack_size(8 * limits::SCRIPT_STACK_BYTES)
            .spawn(move || {
                let outcome = script::run(
                    &code,
                    Channels {
                        calls,
                        results,
                        abandoned,
                    },
                );
                drop(turn);
                let _ = finish.send(outcome);
            });
        thread.map_err(|error| Failure::Busy(format!("no thread for the script: {error}")))?;

        let caller: Arc<dyn Caller> = Arc::new(Inner(caller));
        let (mut running, mut made) = (FuturesUnordered::new(), Vec::new());
        let patience = Timeouts::DEFAULT
            .with(self.catalog.snapshot().config.settings.timeouts)
            .max_call;
        let mut deadline = std::pin::pin!(tokio::time::sleep(patience));
        let problem = loop {
            tokio::select! {
                biased;
                Some((number, result)) = running.next() => {
                    let entry: &mut (String, &str) = &mut made[number];
                    entry.1 = if wire::is_error(&result) { "failed" } else { "ok" };
                    let _ = replies.send((number, result));
                }
                Some(call) = requested.recv() => {
                    let InnerCall { id, .. } = &call;
                    made.push((text::one_line(id, 100), "unfinished"));
                    running.push(self.inner_call(window, call, Arc::clone(&caller)));
                }
                outcome = &mut finished => match outcome {
                    Ok(Ok(returned)) => return Ok(wire::text_result(returned)),
                    Ok(Err(error)) => break error.to_string(),
                    Err(_) => break "the engine crashed".to_owned(),
                },
                () = &mut deadline => break format!("it ran for longer than {} (maxCallMs)", text::duration(patience)),
            }
        };
        let made: Vec<_> = made
            .iter()
            .map(|(id, outcome)| format!("{id} ({outcome})"))
            .collect();
        let made = if made.is_empty() {
            "none".to_owned()
        } else {
            made.join(", ")
        };
        Ok(wire::error_result(format!(
            "The script failed: {}\nCalls already made: {made}",
            text::head(&scrub(&problem), 2000)
        )))
    }

    /// Boxed, since this is a call from within a call.
    fn inner_call<'a>(
        self: &'a Arc<Self>,
        window: &'a Arc<Window>,
        call: InnerCall,
        caller: Arc<dyn Caller>,
    ) -> BoxFuture<'a, (usize, Json)> {
        let InnerCall {
            number,
            id,
            arguments,
        } = call;
        async move {
            if self
                .view_now(window)
                .tool(&id)
                .is_ok_and(|tool| *tool.id == *RUN_SCRIPT)
            {
                return (
                    number,
                    wire::error_result(format!("A script cannot run {RUN_SCRIPT}.")),
                );
            }
            let outcome = self
                .execute_whole(
                    window,
                    Call {
                        id,
                        arguments: arguments.into(),
                        meta: Json::new(),
                        caller,
                    },
                )
                .await;
            (
                number,
                outcome.map_or_else(Failure::into_result, |(_, result)| result),
            )
        }
        .boxed()
    }
}
