//! `router::run_script`: runs a script in a worker process, and its calls like any others.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use serde_json::Value;
use tokio::sync::Semaphore;

use crate::base::{Json, SessionId, limits, object, text};
use crate::catalog::BuiltInTool;
use crate::config::Timeouts;
use crate::downstream::{Caller, Pace};
use crate::platform::Spawner;
use crate::secrets::scrub;
use crate::session::Session;
use crate::session::{Failure, Limit};
use crate::wire::{self, Notification, Payload, RpcError};
use crate::worker::{InnerCall, Job, Report, Worker, WorkerError};

/// One permit for each script that may run.
static SCRIPTS: Semaphore = Semaphore::const_new(limits::CONCURRENT_SCRIPTS);

/// How much of a failed call's text a reply repeats.
const FAILURE_CHARS: usize = 200;
const LISTED_FAILURES: usize = 10;

/// Runs a tool by its id, and returns its whole result.
pub(super) type RunTool<'a> =
    dyn Fn(String, Value, Arc<dyn Caller>) -> BoxFuture<'a, Result<Payload, Failure>> + Sync + 'a;

/// The script's caller. It counts progress itself, since that of several calls would run backwards.
struct ScriptCaller {
    outer: Arc<dyn Caller>,
    steps: AtomicU64,
}

impl ScriptCaller {
    async fn report_progress(&self, message: String) {
        let steps = self.steps.fetch_add(1, Ordering::Relaxed) + 1;
        let token = self.outer.progress_token();
        let params = object! { "progressToken": token, "progress": steps, "message": message };
        let method = Notification::Progress.as_str();
        self.outer.notify(method, params, Pace::Brief).await;
    }
}

impl Caller for ScriptCaller {
    fn id(&self) -> SessionId {
        self.outer.id()
    }

    fn capabilities(&self) -> &Value {
        self.outer.capabilities()
    }

    fn log_level(&self) -> Option<String> {
        self.outer.log_level()
    }

    fn notify<'a>(&'a self, method: &'a str, params: Json, pace: Pace) -> BoxFuture<'a, ()> {
        if method != Notification::Progress.as_str() {
            return self.outer.notify(method, params, pace);
        }
        let numbers = ["progress", "total"]
            .iter()
            .filter_map(|key| params.get(*key));
        let count = Vec::from_iter(numbers.map(Value::to_string)).join(" of ");
        self.report_progress(wire::str_field(&params, "message").map_or(count, str::to_owned))
            .boxed()
    }

    fn ask(&self, questions: Json) -> BoxFuture<'_, Result<Json, RpcError>> {
        self.outer.ask(questions)
    }
}

/// A call that the script has made.
struct MadeCall {
    id: String,
    outcome: CallOutcome,
}

#[derive(strum::Display)]
#[strum(serialize_all = "lowercase")]
enum CallOutcome {
    Unfinished,
    Ok,
    /// With the start of its text.
    Failed(String),
}

/// Runs a script, and returns what it returned. Dropping the future kills the script.
pub(super) async fn run(
    spawner: &Spawner,
    session: &Session,
    run_tool: &RunTool<'_>,
    code: String,
    caller: Arc<dyn Caller>,
) -> Result<Json, Failure> {
    let _turn = SCRIPTS
        .try_acquire()
        .map_err(|_| Failure::Busy(Limit::Scripts))?;
    let mut worker = match Worker::start(spawner, Job::Script, &code).await {
        Ok(worker) => worker,
        Err(error) => return Ok(failure_report(&error.to_string(), &[])),
    };

    let caller = Arc::new(ScriptCaller {
        outer: caller,
        steps: AtomicU64::new(0),
    });
    let mut running = FuturesUnordered::new();
    let mut made = Vec::<MadeCall>::new();
    let time_limit = Timeouts::DEFAULT
        .with(session.view_now().settings().timeouts)
        .max_call;
    let mut deadline = pin!(tokio::time::sleep(time_limit));
    let problem = loop {
        tokio::select! {
            biased;
            Some((number, result)) = running.next() => {
                let (call, result): (&mut MadeCall, Payload) = (&mut made[number], result);
                call.outcome = if result.is_error() {
                    CallOutcome::Failed(text::one_line(&result.text(), FAILURE_CHARS))
                } else {
                    CallOutcome::Ok
                };
                caller.report_progress(format!("{}: {}", call.id, call.outcome)).await;
                worker.deliver(number, &result).await;
            }
            report = worker.report() => match report {
                Ok(Report::Call(call)) => {
                    let id = text::one_line(&call.id, 100);
                    made.push(MadeCall { id, outcome: CallOutcome::Unfinished });
                    running.push(run_inner_call(session, run_tool, call, caller.clone()));
                }
                Ok(Report::Text(returned)) => {
                    let max_chars = session.view_now().settings().max_result_chars;
                    return Ok(success_report(returned, &made, max_chars.get()));
                }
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
    session: &Session,
    run_tool: &RunTool<'_>,
    call: InnerCall,
    caller: Arc<dyn Caller>,
) -> (usize, Payload) {
    let run_script = BuiltInTool::RunScript.id();
    let is_nested = session
        .view_now()
        .tool(&call.id)
        .is_ok_and(|tool| tool.id == run_script);
    if is_nested {
        let refusal = wire::error_result(format!("A script cannot run {run_script}."));
        return (call.number, refusal.into());
    }
    match run_tool(call.id, call.arguments.into(), caller).await {
        Ok(result) => (call.number, result),
        Err(failure) => (call.number, failure.into_result().into()),
    }
}

/// Writes what a script returned, and then its failed calls. They go first if a cut at `max_chars`
/// could hide them.
fn success_report(returned: String, made: &[MadeCall], max_chars: usize) -> Json {
    let mut failures = Vec::new();
    for (number, call) in (1..).zip(made) {
        if let CallOutcome::Failed(reason) = &call.outcome {
            failures.push(format!("call {number}, {}: {reason}", call.id));
        }
    }
    let mut result = wire::text_result(returned);
    if !failures.is_empty()
        && let Some(Value::Array(blocks)) = result.get_mut("content")
    {
        let count = failures.len();
        failures.truncate(LISTED_FAILURES);
        let note = format!(
            "[{count} of the script's {} failed:\n{}]",
            text::count(made.len(), "call"),
            failures.join("\n")
        );
        let fits = blocks[0]["text"].as_str().map_or(0, str::len) + note.len() <= max_chars;
        blocks.insert(usize::from(fits), wire::text_block(note));
    }
    result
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
