//! Runs tools: the one path from every way in to a server, where every call is checked.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures::future::BoxFuture;
use serde_json::Value;

use super::choices::Choices;
use super::confirmation::Confirmation;
use super::pending::PendingCalls;
use super::record::CallRecorder;
use crate::base::active::ActiveCount;
use crate::base::backoff::Backoff;
use crate::base::{Json, ToolId, offload};
use crate::catalog::{BuiltInTool, Catalog, Tool, Withheld};
use crate::config::{BUILT_IN, OnChange, Server};
use crate::downstream::{CallError, Caller, Outgoing};
use crate::platform::Spawner;
use crate::session::{
    Binder, Connected, Denial, Failure, Limit, Outage, Session, View, cold_start,
};
use crate::stats::History;
use crate::telemetry::metrics::CallMetrics;
use crate::tools::arguments;
use crate::tools::resources::uris;
use crate::tools::results::{Filter, Results, shape};
use crate::wire::{self, Method, Payload};

const ATTEMPTS: u32 = 3;
const RETRIES: Backoff = Backoff::from_millis(25, 1000);

/// A request to run a tool.
pub struct Call {
    /// As the caller wrote it. It may name no tool.
    pub id: String,
    pub arguments: Value,
    /// Passed on as the request's `_meta`.
    pub meta: Json,
    pub caller: Arc<dyn Caller>,
    /// Whether to refuse a tool that is not annotated as read-only.
    pub must_be_read_only: bool,
    /// Narrows the result down.
    pub filter: Filter,
}

impl Call {
    /// Makes a call that has no `_meta` and may run any tool.
    pub fn new(id: String, arguments: Value, caller: Arc<dyn Caller>) -> Self {
        Self {
            id,
            arguments,
            meta: Json::new(),
            caller,
            must_be_read_only: false,
            filter: Filter::default(),
        }
    }
}

/// What is checked before a call goes to its server, besides the config's rules.
#[derive(Clone, Copy, PartialEq)]
enum Checks {
    Arguments,
    ArgumentsAndReadOnly,
    /// Direct mode: the server judges its own tools' names and arguments.
    None,
}

/// Runs the tools of the server `router`, which live in the layer above.
pub trait BuiltInRunner: Sync {
    fn run<'a>(
        &'a self,
        which: BuiltInTool,
        definition: &'a Tool,
        arguments: Value,
        caller: Arc<dyn Caller>,
    ) -> BoxFuture<'a, Result<Json, Failure>>;
}

pub struct Executor {
    pub results: Results,
    pub metrics: CallMetrics,
    pub calls_in_flight: ActiveCount,
    pub pending: PendingCalls,
    pub catalog: Catalog,
    pub history: History,
    pub choices: Arc<Choices>,
    binder: Arc<Binder>,
    last_request_id: AtomicU64,
}

/// Gives a result that stands for a task the id under which its client will know the task.
pub fn name_task(server: &str, result: &mut Payload) {
    if result.is_task()
        && let Some(Value::String(id)) = result.get_mut("taskId")
    {
        *id = ToolId::new(server, id).to_string();
    }
}

fn arguments_in(params: &Json) -> &Value {
    params.get("arguments").unwrap_or(&Value::Null)
}

fn not_read_only(id: &ToolId) -> Failure {
    Failure::Denied {
        id: id.to_string(),
        reason: Denial::NotReadOnly,
    }
}

impl Executor {
    pub fn new(
        catalog: Catalog,
        history: History,
        binder: Arc<Binder>,
        choices: Arc<Choices>,
        spawner: Spawner,
    ) -> Self {
        Self {
            results: Results::new(spawner),
            metrics: CallMetrics::new(),
            calls_in_flight: ActiveCount::default(),
            pending: PendingCalls::default(),
            last_request_id: AtomicU64::new(0),
            catalog,
            history,
            binder,
            choices,
        }
    }

    /// Runs a tool, and returns its result, filtered and cut to `maxResultChars`.
    pub async fn execute(
        &self,
        session: &Session,
        mut call: Call,
        built_in: &dyn BuiltInRunner,
    ) -> Result<Payload, Failure> {
        let filter = std::mem::take(&mut call.filter);
        let (tool, result) = self.execute_uncut(session, call, built_in).await?;
        if !filter.is_empty() && !result.is_error() && !result.is_task() {
            let limit = self.catalog.config().settings.max_result_chars.get();
            return Ok(Box::pin(self.results.filter(result, &filter, limit)).await);
        }
        let is_a_page = BuiltInTool::from_id(&tool.id) == Some(BuiltInTool::ReadResult);
        if is_a_page {
            return Ok(result);
        }
        Ok(self.cut(result))
    }

    /// Cuts a result to `maxResultChars`, and keeps the rest for paging.
    pub fn cut(&self, result: Payload) -> Payload {
        let limit = self.catalog.config().settings.max_result_chars.get();
        self.results.cut(result, limit)
    }

    /// Makes a server's result fit for a session in search mode, apart from its length.
    pub fn prepare_result(&self, session: &Session, server: &Arc<str>, result: &mut Payload) {
        if result.is_task() {
            return name_task(server, result);
        }
        shape::normalize(result);
        uris::claim_links(&View::new(&self.catalog, session), server, result);
        if result.is_error() {
            result.scrub();
        }
    }

    /// Runs a tool and records the call. Returns the tool that the id named, and its whole result.
    pub async fn execute_uncut(
        &self,
        session: &Session,
        call: Call,
        built_in: &dyn BuiltInRunner,
    ) -> Result<(Arc<Tool>, Payload), Failure> {
        let _in_flight = self.calls_in_flight.enter();
        let mut recorder = CallRecorder::new(self, session, &call.id, &call.arguments);
        let mut outcome = self.run(session, call, built_in, &mut recorder).await;
        match &mut outcome {
            Ok((tool, result)) => {
                self.prepare_result(session, &tool.server, result);
                recorder.note_result(&tool.id, result);
            }
            Err(failure) => recorder.note_failure(failure),
        }
        outcome
    }

    /// Runs a server's tool in direct mode or for an MCP App, and records the call. The params and
    /// the result pass unchanged.
    pub async fn execute_direct(
        &self,
        session: &Session,
        server: &str,
        params: Json,
        caller: &Arc<dyn Caller>,
    ) -> Result<Payload, Failure> {
        let _in_flight = self.calls_in_flight.enter();
        let name = wire::str_field(&params, "name")
            .unwrap_or_default()
            .to_owned();
        let id = ToolId::new(server, &name);
        let mut recorder = CallRecorder::new(self, session, &id, arguments_in(&params));
        let outcome = async {
            let _slot = session
                .call_slots
                .try_acquire()
                .map_err(|_| Failure::Busy(Limit::Calls))?;
            let view = View::new(&self.catalog, session);
            view.runnable_server(server)?;
            if let Some(found) = view
                .group(server)
                .and_then(|group| group.find_for_app(&name))
            {
                found.map_err(|reason| Failure::withheld(&id, reason))?;
                recorder.identify(id.clone());
            }
            self.call_server(&recorder, server, &name, params, caller, Checks::None)
                .await
        }
        .await;
        match &outcome {
            Ok(result) => recorder.note_result(&id, result),
            Err(failure) => recorder.note_failure(failure),
        }
        outcome
    }

    /// Finds the tool that a call names, and runs it here or on its server.
    async fn run(
        &self,
        session: &Session,
        call: Call,
        built_in: &dyn BuiltInRunner,
        recorder: &mut CallRecorder<'_>,
    ) -> Result<(Arc<Tool>, Payload), Failure> {
        let _slot = session
            .call_slots
            .try_acquire()
            .map_err(|_| Failure::Busy(Limit::Calls))?;
        let tool = self.find_tool(session, &call.id).await?;
        recorder.identify(tool.id.clone());
        let arguments = Value::Object(arguments::as_object(call.arguments)?);

        if *tool.server == *BUILT_IN
            && let Ok(which) = tool.name.parse()
        {
            if call.must_be_read_only && !tool.is_read_only {
                return Err(not_read_only(&tool.id));
            }
            let result = built_in.run(which, &tool, arguments, call.caller).await?;
            return Ok((tool, result.into()));
        }
        if tool.server.is_empty() {
            return Err(Failure::Invalid(format!(
                "{} was registered with no server, so it can be found but not run.",
                tool.id
            )));
        }
        if tool.id.parts() != Some((&tool.server, &tool.name)) {
            // A registered id is another name for a server's tool, and the history tells what ran.
            recorder.identify(ToolId::new(&tool.server, &tool.name));
        }

        let mut params = Json::new();
        params.insert("name".into(), Value::from(&*tool.name));
        params.insert("arguments".into(), arguments);
        if !call.meta.is_empty() {
            params.insert("_meta".into(), call.meta.into());
        }
        let checks = if call.must_be_read_only {
            Checks::ArgumentsAndReadOnly
        } else {
            Checks::Arguments
        };
        let result = self
            .call_server(
                recorder,
                &tool.server,
                &tool.name,
                params,
                &call.caller,
                checks,
            )
            .await?;
        Ok((tool, result))
    }

    /// Checks a call and sends it. It is sent again only if it never left, or is safe to repeat.
    async fn call_server(
        &self,
        recorder: &CallRecorder<'_>,
        server: &str,
        name: &str,
        mut params: Json,
        caller: &Arc<dyn Caller>,
        checks: Checks,
    ) -> Result<Payload, Failure> {
        let session = recorder.session;
        let mut is_confirmed = false;
        let mut tries = 0;
        let mut earlier_loss = None;
        loop {
            let connected = match self.binder.connect(session, server).await {
                Ok(connected) => connected,
                // A server that cannot be reached again must not hide that the call may have run.
                Err(failure) => return Err(earlier_loss.unwrap_or(failure)),
            };
            let (server, target) = self.check_policy(session, &connected, name, checks).await?;
            if checks == Checks::ArgumentsAndReadOnly && !target.is_read_only {
                return Err(not_read_only(&target.id));
            }
            let fit = match checks {
                Checks::None => None,
                _ => {
                    let arguments = &mut params["arguments"];
                    offload::if_large(arguments::cost_of_check(&target, arguments)).await;
                    Some(arguments::check(&target, arguments)?)
                }
            };
            if !is_confirmed && server.entry.confirm.matches(name) {
                let confirmation = Confirmation {
                    session,
                    server: &server,
                    tool_id: ToolId::new(&server.name, name),
                    arguments: arguments_in(&params),
                };
                Box::pin(confirmation.obtain(caller.as_ref(), &self.pending)).await?;
                // Start over, since the rules may have changed while the user was thinking.
                is_confirmed = true;
                continue;
            }

            let timeouts = match checks {
                Checks::None => server.direct_timeouts_for(name, &self.catalog.config().settings),
                Checks::Arguments | Checks::ArgumentsAndReadOnly => server.timeouts_for(name),
            };
            let request = Outgoing {
                id: recorder.request_id,
                method: Method::CallTool.as_str(),
                params: &params,
                caller,
                timeouts,
            };
            tries += 1;
            let mut reply = connected.connection.call(request).await;
            if let Some(fit) = fit {
                arguments::explain_complaint(&target, fit, &mut reply);
            }
            match reply {
                Ok(result) => return Ok(result),
                Err(CallError::NotSent(_)) if tries < ATTEMPTS => {}
                Err(error @ CallError::Lost(_)) if tries < ATTEMPTS && target.is_repeatable => {
                    earlier_loss = Some(Failure::of_call(&server.name, error));
                }
                Err(error) => return Err(Failure::of_call(&server.name, error)),
            }
            tokio::time::sleep(RETRIES.delay(tries)).await;
        }
    }

    /// Finds a tool by its id, first waiting for its server if that has never been listed.
    ///
    /// A large definition takes the rest of the task off the shared thread.
    pub async fn find_tool(&self, session: &Session, id: &str) -> Result<Arc<Tool>, Failure> {
        let view = View::once_located(&self.catalog, session).await;
        let tool = match view.tool(id).cloned() {
            Err(Failure::UnknownTool { .. }) => {
                Box::pin(self.find_unlisted_tool(&view, id)).await?
            }
            found => found?,
        };
        offload::if_large(tool.bytes()).await;
        Ok(tool)
    }

    /// Looks for a tool again, after listing the server that its id names if that is still to do.
    async fn find_unlisted_tool(&self, view: &View<'_>, id: &str) -> Result<Arc<Tool>, Failure> {
        let is_named = |server: &&Arc<Server>| {
            let rest = id.strip_prefix(&server.name).unwrap_or_default();
            server.is_runnable() && (rest.starts_with(ToolId::SEPARATOR) || rest.starts_with('_'))
        };
        for server in Vec::from_iter(view.servers().filter(is_named)) {
            if view.snapshot.is_listed(server) {
                let name = Some(server.name.as_str());
                cold_start::wait_for_own_listings(&self.binder, view.session, name).await;
            } else {
                self.binder.connect(view.session, &server.name).await?;
            }
        }
        View::new(&self.catalog, view.session).tool(id).cloned()
    }

    /// Checks a tool against the rules in force now, and returns those rules and its definition.
    ///
    /// It uses the definition that this very connection listed, which may differ from the
    /// catalog's.
    async fn check_policy(
        &self,
        session: &Session,
        connected: &Connected,
        name: &str,
        checks: Checks,
    ) -> Result<(Arc<Server>, Arc<Tool>), Failure> {
        let view = View::new(&self.catalog, session);
        let server = view.server(&connected.server.name)?;
        let Some(group) = view.group(&server.name) else {
            return Err(Failure::unavailable(&server.name, Outage::JustDisabled));
        };
        let found = match connected.connection.listing() {
            Some(own) if !group.is_made_from(&own) => {
                offload::leave_shared_thread().await;
                self.catalog.review(server, view.settings(), &own, name)
            }
            _ => group.find_for_app(name).map(|found| found.cloned()),
        };
        match found {
            Some(Ok(tool)) => Ok((Arc::clone(server), tool)),
            Some(Err(reason)) => Err(Failure::withheld(&ToolId::new(&server.name, name), reason)),
            None if checks == Checks::None => {
                // Some servers run tools that they do not list. The rules go for those too.
                let withheld = match server.rule_against(name, false) {
                    Some(rule) => Withheld::Rule(rule),
                    None if view.settings().trust.on_change == OnChange::Block => {
                        Withheld::Unapproved
                    }
                    None => {
                        let unlisted = Tool::standalone(&serde_json::json!({ "name": name }));
                        return Ok((Arc::clone(server), Arc::new(unlisted)));
                    }
                };
                Err(Failure::withheld(
                    &ToolId::new(&server.name, name),
                    withheld,
                ))
            }
            None => {
                view.tool(&ToolId::new(&server.name, name))?;
                Err(Failure::Invalid(format!(
                    "This window's instance of `{}` has no tool `{name}`.",
                    server.name
                )))
            }
        }
    }

    /// Sends a server a request that is no tool call. Most of MCP's own may be repeated.
    pub async fn forward(
        &self,
        session: &Session,
        server: &str,
        method: &str,
        params: &Json,
        caller: &Arc<dyn Caller>,
    ) -> Result<Payload, Failure> {
        let id = self.next_request_id();
        let mut tries = 0;
        loop {
            let connected = self.binder.connect(session, server).await?;
            let timeouts = match session.direct() {
                Some(_) => connected
                    .server
                    .direct_timeouts_for("", &self.catalog.config().settings),
                None => connected.server.timeouts,
            };
            let is_repeatable = method
                .parse()
                .is_ok_and(|it: Method| it != Method::UpdateTask);
            tries += 1;
            match connected
                .connection
                .call(Outgoing {
                    id,
                    method,
                    params,
                    caller,
                    timeouts,
                })
                .await
            {
                Err(CallError::NotSent(_)) if tries < ATTEMPTS => {}
                Err(CallError::Lost(_)) if tries < ATTEMPTS && is_repeatable => {}
                outcome => return outcome.map_err(|error| Failure::of_call(server, error)),
            }
            tokio::time::sleep(RETRIES.delay(tries)).await;
        }
    }

    pub fn next_request_id(&self) -> u64 {
        self.last_request_id.fetch_add(1, Ordering::Relaxed) + 1
    }
}
