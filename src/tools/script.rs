//! `router::run_script`: runs a script on its own thread, and its calls like any others.

use std::pin::pin;
use std::sync::Arc;

use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use serde_json::Value;
use tokio::sync::{Semaphore, oneshot};
use tokio_util::sync::CancellationToken;

use super::context::Context;
use crate::base::{Json, SessionId, limits, text};
use crate::config::Timeouts;
use crate::downstream::Caller;
use crate::router::{BuiltInRunner, BuiltInTool, Call, Failure, Limit};
use crate::script::{self, Channels, InnerCall};
use crate::secrets::scrub;
use crate::wire::{self, Notification, RpcError};

/// One permit for each script thread that may exist in this process.
static THREADS: Semaphore = Semaphore::const_new(limits::CONCURRENT_SCRIPTS);

/// The script's caller, less progress: that of several calls under one token would run backwards.
struct WithoutProgress(Arc<dyn Caller>);

impl Caller for WithoutProgress {
    fn id(&self) -> SessionId {
        self.0.id()
    }

    fn capabilities(&self) -> &Value {
        self.0.capabilities()
    }

    fn log_level(&self) -> Option<String> {
        self.0.log_level()
    }

    fn notify(&self, notification: Notification, params: Json) {
        if notification != Notification::Progress {
            self.0.notify(notification, params);
        }
    }

    fn ask(&self, questions: Json) -> BoxFuture<'_, Result<Json, RpcError>> {
        self.0.ask(questions)
    }
}

/// A call that the script has made, for the report of a script that fails.
struct MadeCall {
    id: String,
    outcome: &'static str,
}

/// Runs a script, and returns what it returned. Dropping the future stops the script.
pub(super) async fn run(
    context: Context<'_>,
    built_in: &dyn BuiltInRunner,
    code: String,
    caller: Arc<dyn Caller>,
) -> Result<Json, Failure> {
    let permit = THREADS
        .try_acquire()
        .map_err(|_| Failure::Busy(Limit::Scripts))?;
    let (calls, mut requested) = tokio::sync::mpsc::unbounded_channel();
    let (replies, results) = std::sync::mpsc::channel();
    let (finish, mut finished) = oneshot::channel();
    let abandoned = CancellationToken::new();
    let _stop_on_drop = abandoned.clone().drop_guard();
    std::thread::Builder::new()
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
            drop(permit);
            let _ = finish.send(outcome);
        })
        .map_err(|error| Failure::Busy(Limit::Threads(error)))?;

    let caller: Arc<dyn Caller> = Arc::new(WithoutProgress(caller));
    let mut running = FuturesUnordered::new();
    let mut made = Vec::<MadeCall>::new();
    let time_limit = Timeouts::DEFAULT
        .with(context.router.catalog.config().settings.timeouts)
        .max_call;
    let mut deadline = pin!(tokio::time::sleep(time_limit));
    let problem = loop {
        tokio::select! {
            biased;
            Some((number, result)) = running.next() => {
                let call: &mut MadeCall = &mut made[number];
                call.outcome = if wire::is_error(&result) { "failed" } else { "ok" };
                let _ = replies.send((number, result));
            }
            Some(call) = requested.recv() => {
                let InnerCall { id, .. } = &call;
                made.push(MadeCall { id: text::one_line(id, 100), outcome: "unfinished" });
                running.push(run_inner_call(context, built_in, call, Arc::clone(&caller)));
            }
            outcome = &mut finished => match outcome {
                Ok(Ok(returned)) => return Ok(wire::text_result(returned)),
                Ok(Err(error)) => break error.to_string(),
                Err(_) => break "the engine crashed".to_owned(),
            },
            () = &mut deadline => {
                break format!("it ran for longer than {} (maxCallMs)", text::duration(time_limit));
            }
        }
    };
    Ok(failure_report(&problem, &made))
}

/// Runs one of the script's calls, and returns its number with its whole result.
async fn run_inner_call(
    context: Context<'_>,
    built_in: &dyn BuiltInRunner,
    InnerCall {
        number,
        id,
        arguments,
    }: InnerCall,
    caller: Arc<dyn Caller>,
) -> (usize, Json) {
    let run_script = BuiltInTool::RunScript.id();
    if context
        .view_now()
        .tool(&id)
        .is_ok_and(|tool| tool.id == run_script)
    {
        return (
            number,
            wire::error_result(format!("A script cannot run {run_script}.")),
        );
    }
    let call = Call::new(id, arguments.into(), caller);
    match context
        .router
        .executor
        .execute_uncut(context.session, call, built_in)
        .await
    {
        Ok((_, result)) => (number, result),
        Err(failure) => (number, failure.into_result()),
    }
}

fn failure_report(problem: &str, made: &[MadeCall]) -> Json {
    let calls = Vec::from_iter(
        made.iter()
            .map(|call| format!("{} ({})", call.id, call.outcome)),
    );
    let calls = if calls.is_empty() {
        "none".to_owned()
    } else {
        calls.join(", ")
    };
    wire::error_result(format!(
        "The script failed: {}\nCalls already made: {calls}",
        text::head(&scrub(problem), 2000)
    ))
}
