//! `router::run_script`: runs a script in a worker process, and its calls like any others.

use std::pin::pin;
use std::sync::Arc;

use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use serde_json::Value;
use tokio::sync::Semaphore;

use super::context::Context;
use crate::base::{Json, SessionId, limits, text};
use crate::config::Timeouts;
use crate::downstream::Caller;
use crate::router::{BuiltInRunner, BuiltInTool, Call, Failure, Limit};
use crate::secrets::scrub;
use crate::wire::{self, Notification, Payload, RpcError};
use crate::worker::{InnerCall, Job, Report, Worker, WorkerError};

/// One permit for each script that may run.
static SCRIPTS: Semaphore = Semaphore::const_new(limits::CONCURRENT_SCRIPTS);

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

/// Runs a script, and returns what it returned. Dropping the future kills the script.
pub(super) async fn run(
    context: Context<'_>,
    built_in: &dyn BuiltInRunner,
    code: String,
    caller: Arc<dyn Caller>,
) -> Result<Json, Failure> {
    let _turn = SCRIPTS
        .try_acquire()
        .map_err(|_| Failure::Busy(Limit::Scripts))?;
    let mut worker = match Worker::start(&context.router.spawner, Job::Script, &code).await {
        Ok(worker) => worker,
        Err(error) => return Ok(failure_report(&error.to_string(), &[])),
    };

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
                let (call, result): (&mut MadeCall, Payload) = (&mut made[number], result);
                call.outcome = if result.is_error() { "failed" } else { "ok" };
                worker.deliver(number, &result).await;
            }
            report = worker.report() => match report {
                Ok(Report::Call(call)) => {
                    let id = text::one_line(&call.id, 100);
                    made.push(MadeCall { id, outcome: "unfinished" });
                    running.push(run_inner_call(context, built_in, call, Arc::clone(&caller)));
                }
                Ok(Report::Text(returned)) => return Ok(wire::text_result(returned)),
                Ok(Report::Failed(reason)) => break reason,
                Ok(Report::Matches(_)) | Err(_) => break WorkerError::Died.to_string(),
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
    call: InnerCall,
    caller: Arc<dyn Caller>,
) -> (usize, Payload) {
    let run_script = BuiltInTool::RunScript.id();
    let is_nested = context
        .view_now()
        .tool(&call.id)
        .is_ok_and(|tool| tool.id == run_script);
    if is_nested {
        let refusal = wire::error_result(format!("A script cannot run {run_script}."));
        return (call.number, refusal.into());
    }
    let executor = &context.router.executor;
    let inner = Call::new(call.id, call.arguments.into(), caller);
    match executor
        .execute_uncut(context.session, inner, built_in)
        .await
    {
        Ok((_, result)) => (call.number, result),
        Err(failure) => (call.number, failure.into_result().into()),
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
