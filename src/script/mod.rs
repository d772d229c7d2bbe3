//! Runs a model's JavaScript in QuickJS, within limits, with no way out but the function `call`.
//!
//! `prelude.js` defines `call`. The engine blocks its thread, and talks over [`Channels`].

use std::cell::Cell;
use std::rc::Rc;
use std::sync::mpsc;
use std::time::Instant;

use rquickjs::context::EvalOptions;
use rquickjs::{Coerced, Context, Ctx, Exception, Function, Object, Promise, Runtime};
use tokio::sync::mpsc::UnboundedSender;
use tokio_util::sync::CancellationToken;

use crate::base::{Json, limits, text};
use crate::wire;

/// The file name that the script has in stack traces.
const FILE_NAME: &str = "script";

/// A tool call that a script makes.
pub struct InnerCall {
    /// Counts from 0.
    pub number: usize,
    /// The tool's id, as the script gave it.
    pub id: String,
    /// As JSON.
    pub arguments: String,
}

/// The engine's ends of its channels to the task that makes the script's calls.
pub struct Channels {
    pub calls: UnboundedSender<InnerCall>,
    /// The result of each call, under its [`InnerCall::number`].
    pub results: mpsc::Receiver<(usize, Json)>,
    /// Cancelled when nobody waits for the script any more.
    pub abandoned: CancellationToken,
}

/// Why a script gave no result.
#[derive(Debug, thiserror::Error)]
pub enum ScriptError {
    #[error("{0}")]
    Threw(String),
    #[error(
        "it computed for longer than the time limit of {}",
        text::duration(limits::SCRIPT_CPU)
    )]
    TooSlow,
    #[error("it ran out of memory; the limit is {} MiB", limits::SCRIPT_MEMORY_BYTES >> 20)]
    TooLarge,
    #[error(
        "it went past the limit of {} calls, or of {} MiB of arguments",
        limits::SCRIPT_CALLS,
        limits::MESSAGE_BYTES >> 20
    )]
    TooManyCalls,
    #[error("it waits for a promise that can never settle")]
    Stuck,
    #[error("it was cancelled")]
    Abandoned,
    #[error("{0}")]
    Engine(#[from] rquickjs::Error),
}

/// What a script has used of its limits.
struct Meter {
    /// When its computing time runs out. It is put off by the time spent waiting for calls.
    deadline: Cell<Instant>,
    calls: Cell<usize>,
    argument_bytes: Cell<usize>,
    abandoned: CancellationToken,
}

impl Meter {
    fn new(abandoned: CancellationToken) -> Self {
        Self {
            deadline: Cell::new(Instant::now() + limits::SCRIPT_CPU),
            calls: Cell::new(0),
            argument_bytes: Cell::new(0),
            abandoned,
        }
    }

    /// Counts a call whose id and arguments have `bytes` in all, and returns its number.
    fn count_call(&self, bytes: usize) -> usize {
        let number = self.calls.get();
        self.calls.set(number + 1);
        self.argument_bytes.update(|total| total + bytes);
        number
    }

    /// Fails if the script is past a limit, or has been abandoned.
    fn check(&self) -> Result<(), ScriptError> {
        if self.abandoned.is_cancelled() {
            Err(ScriptError::Abandoned)
        } else if self.calls.get() > limits::SCRIPT_CALLS
            || self.argument_bytes.get() > limits::MESSAGE_BYTES
        {
            Err(ScriptError::TooManyCalls)
        } else if Instant::now() > self.deadline.get() {
            Err(ScriptError::TooSlow)
        } else {
            Ok(())
        }
    }
}

/// Runs `code` as the body of an async function, and returns what it returned, as text.
///
/// It blocks until the script and all its calls have ended, so it needs a thread of its own.
pub fn run(code: &str, channels: Channels) -> Result<String, ScriptError> {
    let meter = Rc::new(Meter::new(channels.abandoned));
    let runtime = limited_runtime(Rc::clone(&meter))?;
    let send_call = call_sender(channels.calls, Rc::clone(&meter));
    Context::full(&runtime)?.with(|context| {
        let outcome = Execution::start(&context, code, send_call)
            .and_then(|execution| execution.finish(&channels.results, &meter));
        // A limit interrupts the script with an exception, and is the better explanation.
        meter.check()?;
        match outcome {
            Err(ScriptError::Engine(rquickjs::Error::Exception)) => Err(take_exception(&context)),
            outcome => outcome,
        }
    })
}

/// Makes an engine with limited memory and stack, which stops once `meter` finds a limit passed.
fn limited_runtime(meter: Rc<Meter>) -> rquickjs::Result<Runtime> {
    let runtime = Runtime::new()?;
    runtime.set_memory_limit(limits::SCRIPT_MEMORY_BYTES);
    runtime.set_max_stack_size(limits::SCRIPT_STACK_BYTES);
    runtime.set_interrupt_handler(Some(Box::new(move || meter.check().is_err())));
    Ok(runtime)
}

/// Makes the function behind `call`. It sends a call within the limits, and returns its number.
fn call_sender(
    calls: UnboundedSender<InnerCall>,
    meter: Rc<Meter>,
) -> impl Fn(String, String) -> usize {
    move |id, arguments| {
        let number = meter.count_call(id.len() + arguments.len());
        if meter.check().is_ok() {
            let _ = calls.send(InnerCall {
                number,
                id,
                arguments,
            });
        }
        number
    }
}

/// A script that has started.
struct Execution<'js> {
    context: Ctx<'js>,
    /// Settles with what the script returns or throws.
    promise: Promise<'js>,
    /// The prelude's function that resolves a call with its result.
    deliver: Function<'js>,
}

impl<'js> Execution<'js> {
    /// Loads the prelude, and runs the script as far as its first `await`.
    fn start(
        context: &Ctx<'js>,
        code: &str,
        send_call: impl Fn(String, String) -> usize + 'static,
    ) -> Result<Self, ScriptError> {
        let prelude: Function = context.eval(include_str!("prelude.js"))?;
        let send_call = Function::new(context.clone(), send_call)?;
        let controls: Object = prelude.call((send_call,))?;
        let start: Function = controls.get("start")?;
        let deliver: Function = controls.get("deliver")?;

        let mut options = EvalOptions::default();
        options.filename = Some(FILE_NAME.to_owned());
        options.strict = false;
        // The code starts on the first line, so that errors count lines as its author does.
        let source = format!("(async () => {{{code}\n}})");
        let script: Function = context.eval_with_options(source, options)?;
        Ok(Self {
            context: context.clone(),
            promise: start.call((script,))?,
            deliver,
        })
    }

    /// Hands the script the results of its calls until it has returned and no call is left.
    ///
    /// Calls that it did not await are finished too: cancelling would leave their outcome unknown.
    fn finish(
        self,
        results: &mpsc::Receiver<(usize, Json)>,
        meter: &Meter,
    ) -> Result<String, ScriptError> {
        let mut delivered = 0;
        loop {
            self.context
                .drain_jobs()
                .map_err(|_| rquickjs::Error::Exception)?;
            meter.check()?;
            let returned = self.promise.result::<String>().transpose()?;
            if delivered == meter.calls.get() {
                return returned.ok_or(ScriptError::Stuck);
            }

            let waiting_since = Instant::now();
            let (number, mut result) = results.recv().map_err(|_| ScriptError::Abandoned)?;
            meter
                .deadline
                .update(|deadline| deadline + waiting_since.elapsed());

            result.insert("text".into(), wire::text_of(&result).into());
            let result = serde_json::Value::Object(result).to_string();
            self.deliver.call::<_, ()>((number, result))?;
            delivered += 1;
        }
    }
}

/// Takes the pending exception out of `context`, and words it with the line that threw it.
fn take_exception(context: &Ctx<'_>) -> ScriptError {
    let exception = context.catch();
    // With no memory left, QuickJS may be unable to make the error, or its text.
    let Ok(Coerced(message)) = exception.get::<Coerced<String>>() else {
        return ScriptError::TooLarge;
    };
    if exception.is_null() || message.contains("out of memory") {
        return ScriptError::TooLarge;
    }
    let stack = exception.as_exception().and_then(Exception::stack);
    match stack.as_deref().and_then(line_in_script) {
        Some(line) => ScriptError::Threw(format!("line {line}: {message}")),
        None => ScriptError::Threw(message),
    }
}

/// Finds the number of the script's line in a stack trace.
fn line_in_script(stack: &str) -> Option<&str> {
    let in_function = stack.split_once(&format!("({FILE_NAME}:"));
    let (_, position) = in_function.or_else(|| stack.split_once(&format!("at {FILE_NAME}:")))?;
    position.split(|c: char| !c.is_ascii_digit()).next()
}
