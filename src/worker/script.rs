//! Runs a model's JavaScript in QuickJS, within limits, with no way out but the function `call`.
//!
//! `prelude.js` defines `call`. The worker process around it enforces the time limit.

use std::cell::Cell;
use std::rc::Rc;

use rquickjs::context::EvalOptions;
use rquickjs::{Coerced, Context, Ctx, Exception, Function, Object, Promise, Runtime};

use super::protocol::InnerCall;
use crate::base::limits;

/// The file name that the script has in stack traces.
const FILE_NAME: &str = "script";

/// Why a script gave no result.
#[derive(Debug, thiserror::Error)]
pub enum ScriptError {
    #[error("{0}")]
    Threw(String),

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
#[derive(Default)]
struct Meter {
    calls: Cell<usize>,
    argument_bytes: Cell<usize>,
}

impl Meter {
    /// Counts a call whose id and arguments have `bytes` in all, and returns its number.
    fn count_call(&self, bytes: usize) -> usize {
        let number = self.calls.get();
        self.calls.set(number + 1);
        self.argument_bytes.update(|total| total + bytes);
        number
    }

    /// Fails if the script is past a limit.
    fn check(&self) -> Result<(), ScriptError> {
        if self.calls.get() > limits::SCRIPT_CALLS
            || self.argument_bytes.get() > limits::MESSAGE_BYTES
        {
            return Err(ScriptError::TooManyCalls);
        }
        Ok(())
    }
}

/// Runs `code` as the body of an async function, and returns what it returned, as text.
///
/// `next_result` waits for the result of a call, and gives the call's number and the result's JSON.
pub fn run(
    code: &str,
    send_call: impl Fn(InnerCall) + 'static,
    next_result: impl Fn() -> Option<(usize, String)>,
) -> Result<String, ScriptError> {
    let meter = Rc::<Meter>::default();
    let runtime = limited_runtime(Rc::clone(&meter))?;
    let send_call = call_sender(send_call, Rc::clone(&meter));
    Context::full(&runtime)?.with(|context| {
        let outcome = Execution::start(&context, code, send_call)
            .and_then(|execution| execution.finish(next_result, &meter));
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
    send_call: impl Fn(InnerCall),
    meter: Rc<Meter>,
) -> impl Fn(String, String) -> usize {
    move |id, arguments| {
        let number = meter.count_call(id.len() + arguments.len());
        if meter.check().is_ok() {
            send_call(InnerCall {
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
        next_result: impl Fn() -> Option<(usize, String)>,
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

            let (number, result) = next_result().ok_or(ScriptError::Abandoned)?;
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
