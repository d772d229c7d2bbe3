//! Runs a tool by its id: checks and corrects the arguments, and fits the result to a model.

use std::sync::Arc;

use futures::FutureExt;
use serde_json::Value;

use super::arguments;
use super::built_in::BuiltIns;
use super::resources::uris;
use super::results::{Filter, Results, shape};
use crate::base::{Json, ToolId, offload};
use crate::call::{self, CallRecorder, Calls, Clock, Target, Terms, Unlisted};
use crate::catalog::{BuiltInTool, Tool};
use crate::config::BUILT_IN;
use crate::downstream::Caller;
use crate::session::SessionKind;
use crate::session::{Denial, Failure, Session};
use crate::wire::{LongNumbers, Payload};

/// A request to run a tool.
pub struct Execution {
    /// As the caller wrote it. It may name no tool.
    pub id: String,
    pub arguments: Value,
    /// The numbers of `arguments` as they were written.
    pub long_numbers: LongNumbers,
    /// Passed on as the request's `_meta`.
    pub meta: Json,
    pub caller: Arc<dyn Caller>,
    /// Whether to refuse a tool that is not annotated as read-only.
    pub must_be_read_only: bool,
    /// Narrows the result down.
    pub filter: Filter,
}

impl Execution {
    /// Makes one that has no `_meta` and may run any tool. A string stands for the JSON in it.
    pub fn new(id: String, arguments: Value, caller: Arc<dyn Caller>) -> Self {
        Self {
            long_numbers: LongNumbers::of(arguments.as_str().unwrap_or_default()),
            id,
            arguments,
            meta: Json::new(),
            caller,
            must_be_read_only: false,
            filter: Filter::default(),
        }
    }
}

pub struct Executor {
    calls: Arc<Calls>,
    results: Arc<Results>,
    built_ins: BuiltIns,
}

/// Gives a result that stands for a task the id under which its client will know the task.
pub(super) fn name_task(server: &str, result: &mut Payload) {
    if result.is_task()
        && let Some(Value::String(id)) = result.get_mut("taskId")
    {
        *id = ToolId::new(server, id).to_string();
    }
}

/// Makes a server's result fit for a model, apart from its length.
pub(super) fn prepare_result(session: &Session, server: &Arc<str>, result: &mut Payload) {
    if result.is_task() {
        return name_task(server, result);
    }
    shape::normalize(result);
    uris::claim_links(&session.view_now(), server, result);
    if result.is_error() {
        result.scrub();
    }
}

/// A command's output may go to a file or a pipe, so it is never cut.
fn longest_result(session: &Session) -> usize {
    match session.kind {
        SessionKind::Commands => usize::MAX,
        _ => session.view_now().settings().max_result_chars.get(),
    }
}

impl Executor {
    pub fn new(calls: Arc<Calls>, built_ins: BuiltIns) -> Self {
        Self {
            calls,
            results: Arc::clone(&built_ins.results),
            built_ins,
        }
    }

    /// Runs a tool, and returns its result, filtered and cut to `maxResultChars`.
    pub async fn execute(
        &self,
        session: &Arc<Session>,
        mut execution: Execution,
    ) -> Result<Payload, Failure> {
        let filter = std::mem::take(&mut execution.filter);
        let (tool, result) = self.execute_uncut(session, execution).await?;
        if !filter.is_empty() && !result.is_error() && !result.is_task() {
            let limit = longest_result(session);
            return Ok(Box::pin(self.results.filter(result, &filter, limit)).await);
        }
        let is_a_page = BuiltInTool::from_id(&tool.id) == Some(BuiltInTool::ReadResult);
        if is_a_page {
            return Ok(result);
        }
        Ok(self.cut(session, result))
    }

    /// Cuts a result to `maxResultChars`, and keeps the rest for paging.
    pub(super) fn cut(&self, session: &Session, result: Payload) -> Payload {
        let limit = longest_result(session);
        self.results.cut(result, limit)
    }

    /// Runs a tool and records the call. Returns the tool that the id named, and its whole result.
    async fn execute_uncut(
        &self,
        session: &Arc<Session>,
        execution: Execution,
    ) -> Result<(Arc<Tool>, Payload), Failure> {
        let mut record = self.calls.begin(session, &execution.id, || {
            let given = &execution.arguments;
            arguments::as_object(given.clone()).map_or_else(|_| given.clone(), Value::Object)
        })?;
        let mut outcome = self.run(session, execution, &mut record).await;
        match &mut outcome {
            Ok((tool, result)) => {
                prepare_result(session, &tool.server, result);
                record.note_result(&tool.id, result);
            }
            Err(failure) => record.note_failure(failure),
        }
        outcome
    }

    /// Finds the tool that an id names, and runs it here or on its server.
    async fn run(
        &self,
        session: &Arc<Session>,
        execution: Execution,
        record: &mut CallRecorder<'_>,
    ) -> Result<(Arc<Tool>, Payload), Failure> {
        let tool = session.find_tool(&execution.id).await?;
        record.identify(tool.id.clone());
        let result = if *tool.server == *BUILT_IN
            && let Ok(which) = tool.name.parse()
        {
            self.run_built_in(session, which, &tool, execution).await?
        } else {
            self.run_on_server(session, &tool, execution, record)
                .await?
        };
        Ok((tool, result))
    }

    /// Boxed, because a script's calls come back here.
    fn run_built_in<'a>(
        &'a self,
        session: &'a Arc<Session>,
        which: BuiltInTool,
        tool: &'a Tool,
        execution: Execution,
    ) -> futures::future::BoxFuture<'a, Result<Payload, Failure>> {
        let inner_call = move |id, arguments, caller| {
            let running = self.execute_uncut(session, Execution::new(id, arguments, caller));
            running.map(|outcome| Ok(outcome?.1)).boxed()
        };
        async move {
            let given = arguments::as_object(execution.arguments)?.into();
            if execution.must_be_read_only && !tool.is_read_only {
                return Err(Failure::denied(&tool.id, Denial::NotReadOnly));
            }
            let caller = execution.caller;
            let running = self
                .built_ins
                .run(session, which, tool, given, caller, &inner_call);
            Ok(running.await?.into())
        }
        .boxed()
    }

    async fn run_on_server(
        &self,
        session: &Session,
        tool: &Tool,
        execution: Execution,
        record: &mut CallRecorder<'_>,
    ) -> Result<Payload, Failure> {
        let mut given = arguments::as_object(execution.arguments)?.into();
        if tool.server.is_empty() {
            return Err(Failure::invalid(format!(
                "{} was registered with no server, so it can be found but not run.",
                tool.id
            )));
        }
        if tool.id.parts() != Some((&tool.server, &tool.name)) {
            // A registered id is another name for a server's tool, and the history tells what ran.
            record.identify(ToolId::new(&tool.server, &tool.name));
        }
        let terms = Terms {
            unlisted: Unlisted::Refuse,
            clock: Clock::Router,
            must_be_read_only: execution.must_be_read_only,
        };
        let target = Target::find(session, &tool.server, &tool.name, terms).await?;
        let listed = Arc::clone(&target.tool);
        offload::if_large(arguments::cost_of_check(&listed, &given)).await;
        let confidence = arguments::check(&listed, &mut given)?;

        let mut params = Payload::default();
        params.insert("name", &*tool.name);
        let text = execution
            .long_numbers
            .restore(&given)
            .map_err(Failure::invalid)?;
        drop(given);
        params.insert_raw("arguments", text);
        if !execution.meta.is_empty() {
            params.insert("_meta", execution.meta);
        }
        let allowed = self
            .calls
            .authorize(target, params, &execution.caller)
            .await?;
        let mut reply = call::send(allowed, record).await;
        arguments::explain_complaint(&listed, confidence, &mut reply);
        reply
    }
}
