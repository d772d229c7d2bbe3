//! QuickJS with nothing of the outside world but `call`, and with limits on what it can use up. Blocks.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::mpsc;
use std::time::Instant;

use rquickjs::context::EvalOptions;
use rquickjs::{Coerced, Context, Ctx, Exception, Function, Object, Promise, Runtime};
use tokio_util::sync::CancellationToken;

use crate::base::{Json, limits, text};
use crate::wire;

const FILE: &str = "script";

pub struct InnerCall {
    /// Counts from 0.
    pub number: usize,
    pub id: String,
    /// As JSON.
    pub arguments: String,
}

pub struct Channels {
    pub calls: tokio::sync::mpsc::UnboundedSender<InnerCall>,
    pub results: mpsc::Receiver<(usize, Json)>,
    pub abandoned: CancellationToken,
}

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

/// What the script has used.
struct Meter {
    /// Moves back by the time spent waiting for calls.
    deadline: Cell<Instant>,
    calls: Cell<usize>,
    argument_bytes: Cell<usize>,
    abandoned: CancellationToken,
}

impl Meter {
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

/// What the script returned, as text.
pub fn run(
    code: &str,
    Channels {
        calls,
        results,
        abandoned,
    }: Channels,
) -> Result<String, ScriptError> {
    let deadline = Cell::new(Instant::now() + limits::SCRIPT_CPU);
    let meter = Rc::new(Meter {
        deadline,
        calls: Cell::new(0),
        argument_bytes: Cell::new(0),
        abandoned,
    });
    let runtime = Runtime::new()?;
    runtime.set_memory_limit(limits::SCRIPT_MEMORY_BYTES);
    runtime.set_max_stack_size(limits::SCRIPT_STACK_BYTES);
    let watched = Rc::clone(&meter);
    runtime.set_interrupt_handler(Some(Box::new(move || watched.check().is_err())));

    let counted = Rc::clone(&meter);
    let send = move |id: String, arguments: String| {
        let number = counted.calls.replace(counted.calls.get() + 1);
        counted
            .argument_bytes
            .update(|bytes| bytes + id.len() + arguments.len());
        if counted.check().is_ok() {
            let _ = calls.send(InnerCall {
                number,
                id,
                arguments,
            });
        }
        number
    };
    Context::full(&runtime)?.with(|context| {
        let outcome = drive(&context, code, send, &results, &meter);
        meter.check()?;
        outcome.map_err(|error| match error {
            ScriptError::Engine(rquickjs::Error::Exception) => thrown(&context),
            other => other,
        })
    })
}

fn drive(
    context: &Ctx<'_>,
    code: &str,
    send: impl Fn(String, String) -> usize + 'static,
    results: &mpsc::Receiver<(usize, Json)>,
    meter: &Meter,
) -> Result<String, ScriptError> {
    let prelude: Function = context.eval(include_str!("prelude.js"))?;
    let controls: Object = prelude.call((Function::new(context.clone(), send)?,))?;
    let (start, deliver): (Function, Function) = (controls.get("start")?, controls.get("deliver")?);
    let mut options = EvalOptions::default();
    (options.filename, options.strict) = (Some(FILE.to_owned()), false);
    // On the first line, so that errors count lines as the script's author does.
    let script: Function =
        context.eval_with_options(format!("(async () => {{{code}\n}})"), options)?;
    let promise: Promise = start.call((script,))?;
    let mut delivered = 0;
    loop {
        context
            .drain_jobs()
            .map_err(|_| rquickjs::Error::Exception)?;
        meter.check()?;
        // Calls that the script did not await are finished too: to cancel them would leave their outcome unknown.
        let returned = promise.result::<String>().transpose()?;
        if delivered == meter.calls.get() {
            return returned.ok_or(ScriptError::Stuck);
        }
        let waiting = Instant::now();
        let (number, mut result) = results.recv().map_err(|_| ScriptError::Abandoned)?;
        meter
            .deadline
            .update(|deadline| deadline + waiting.elapsed());
        result.insert("text".into(), wire::text_of(&result).into());
        deliver.call::<_, ()>((number, serde_json::Value::Object(result).to_string()))?;
        delivered += 1;
    }
}

fn thrown(context: &Ctx<'_>) -> ScriptError {
    let value = context.catch();
    // With no memory left, QuickJS cannot even make the error.
    let message = value
        .get::<Coerced<String>>()
        .map(|text| text.0)
        .ok()
        .filter(|_| !value.is_null());
    let Some(message) = message.filter(|message| !message.contains("out of memory")) else {
        return ScriptError::TooLarge;
    };
    let stack = value
        .as_exception()
        .and_then(Exception::stack)
        .unwrap_or_default();
    let after_file = [format!("({FILE}:"), format!("at {FILE}:")]
        .iter()
        .find_map(|mark| Some(stack.split_once(mark)?.1.to_owned()));
    let line = after_file.and_then(|rest| {
        rest.split(|c: char| !c.is_ascii_digit())
            .next()
            .map(|line| format!("line {line}: "))
    });
    ScriptError::Threw(line.unwrap_or_default() + &message)
}
