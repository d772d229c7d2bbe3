//! What a call of each meta-tool does.

use std::sync::Arc;

use rmcp::model::ErrorCode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::arguments::{self, envelope};
use super::execute::{Execution, Executor, name_task};
use super::offer::{self, ReadOnlyTool};
use super::searcher::Searcher;
use super::{Reader, apps, definitions, discovery, exposure, schemas};
use crate::base::{Json, object, text};
use crate::call::Calls;
use crate::catalog::{BuiltInTool, MetaTool};
use crate::downstream::Caller;
use crate::reports::Reports;
use crate::reports::servers::{self, ServerList};
use crate::reports::usage::{self, Usage, UsageRequest};
use crate::search::tokens;
use crate::session::{Failure, Purpose, Session};
use crate::stats::Event;
use crate::stats::History;
use crate::wire::{self, LongNumbers, Payload, RpcError};

/// What models write in place of `query`.
const MISNAMED_QUERY: [&str; 4] = ["q", "search", "text", "keywords"];

/// A client's `tools/call`.
pub struct ToolCall<'a> {
    pub name: &'a str,
    pub arguments: Value,
    pub long_numbers: LongNumbers,
    /// The part of its `_meta` that is for the server.
    pub meta: Json,
    pub caller: Arc<dyn Caller>,
}

pub struct MetaTools {
    pub calls: Arc<Calls>,
    pub executor: Arc<Executor>,
    pub searcher: Arc<Searcher>,
    pub reports: Arc<Reports>,
    pub history: History,
}

impl MetaTools {
    /// Reports a session's usage, and the tokens that its tool list saves.
    pub async fn usage(
        &self,
        session: &Arc<Session>,
        read_only_tool: ReadOnlyTool,
        request: &UsageRequest,
    ) -> Result<Usage, Failure> {
        let listed = offer::list_tools(session, read_only_tool).await;
        usage::usage(&self.reports, session, &listed, request).await
    }

    /// Answers `tools/call`.
    ///
    /// A failure that a model can act on is a result. Only one that its client must act on is an error.
    pub async fn call_tool(
        &self,
        session: &Arc<Session>,
        read_only_tool: ReadOnlyTool,
        call: ToolCall<'_>,
    ) -> Result<Payload, RpcError> {
        // A client's rule on `execute_tool` would not cover a second way to run tools.
        let is_callable = |tool: &MetaTool| {
            *tool != MetaTool::ExecuteReadOnly || read_only_tool == ReadOnlyTool::Listed
        };
        let meta_tool = call.name.parse::<MetaTool>().ok().filter(is_callable);
        let outcome = match meta_tool {
            Some(tool) => {
                self.call_meta_tool(session, read_only_tool, tool, call)
                    .await
            }
            None if let Some(server) =
                apps::server_of(&session.cached_view(Purpose::Call, None).await, call.name) =>
            {
                self.call_for_app(session, &server, call).await
            }
            None => {
                let id = exposed_id(session, call.name).await?;
                self.executor
                    .execute(
                        session,
                        Execution {
                            meta: call.meta,
                            long_numbers: call.long_numbers,
                            ..Execution::new(id, call.arguments, call.caller)
                        },
                    )
                    .await
            }
        };
        let is_for_client = |code: ErrorCode| {
            code.0 == wire::URL_ELICITATION_REQUIRED
                || (code == ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY && meta_tool.is_none())
        };
        match outcome {
            Ok(result) => Ok(result),
            Err(
                failure @ Failure::Rpc {
                    error: RpcError { code, .. },
                    ..
                },
            ) if is_for_client(code) => Err(failure.into_rpc()),
            Err(failure) => Ok(failure.into_result().into()),
        }
    }

    /// Runs a tool for an MCP App, whose arguments and result are no model's and pass unchanged.
    async fn call_for_app(
        &self,
        session: &Arc<Session>,
        server: &str,
        call: ToolCall<'_>,
    ) -> Result<Payload, Failure> {
        let given = arguments::as_object(call.arguments)?.into();
        let mut params = Payload::from(object! { "name": call.name });
        params.insert_raw(
            "arguments",
            call.long_numbers
                .restore(&given)
                .map_err(Failure::invalid)?,
        );
        if !call.meta.is_empty() {
            params.insert("_meta", call.meta);
        }
        let running = self
            .calls
            .pass_through(session, server, params, &call.caller);
        let mut result = Box::pin(running).await?;
        name_task(server, &mut result);
        Ok(result)
    }

    async fn call_meta_tool(
        &self,
        session: &Arc<Session>,
        read_only_tool: ReadOnlyTool,
        tool: MetaTool,
        call: ToolCall<'_>,
    ) -> Result<Payload, Failure> {
        let ToolCall {
            arguments,
            long_numbers,
            meta,
            caller,
            ..
        } = call;
        let mut given = arguments::as_object(arguments)?;
        let text = match tool {
            MetaTool::ExecuteTool | MetaTool::ExecuteReadOnly => {
                let filter = envelope::take_filter(&mut given)?;
                let (id, arguments) = envelope::open(given)?;
                let must_be_read_only = tool == MetaTool::ExecuteReadOnly;
                return self
                    .executor
                    .execute(
                        session,
                        Execution {
                            id,
                            arguments,
                            long_numbers,
                            meta,
                            caller,
                            must_be_read_only,
                            filter,
                        },
                    )
                    .await;
            }
            MetaTool::RegisterTool => {
                let id = BuiltInTool::RegisterTool.id().to_string();
                let call = Execution::new(id, given.into(), caller);
                return self.executor.execute(session, call).await;
            }
            MetaTool::GetToolSchema => {
                return Ok(
                    schemas::describe(&self.history, session, parse(tool, given)?)
                        .await?
                        .into(),
                );
            }
            MetaTool::SearchTools => self.search(session, given).await?,
            MetaTool::ToolStats => self
                .usage(session, read_only_tool, &parse(tool, given)?)
                .await?
                .text(),
            MetaTool::ListServers => self
                .list_servers(session, parse(tool, given)?)
                .await?
                .text(),
            MetaTool::ListMcpServers => {
                json!(self.list_servers(session, parse(tool, given)?).await?).to_string()
            }
            MetaTool::DiscoverTools => {
                json!(discovery::discover(&self.searcher, session, parse(tool, given)?).await?)
                    .to_string()
            }
            MetaTool::ProvisionTools => {
                json!(discovery::provision(&self.history, session, parse(tool, given)?).await?)
                    .to_string()
            }
        };
        Ok(wire::text_result(text).into())
    }

    async fn search(&self, session: &Arc<Session>, given: Json) -> Result<String, Failure> {
        // With no query a search browses, and that list would pass for matches.
        if !given.contains_key("query") && MISNAMED_QUERY.iter().any(|key| given.contains_key(*key))
        {
            return Err(Failure::invalid("The words to search for go in `query`."));
        }
        let request = parse(MetaTool::SearchTools, given)?;
        let found = self
            .searcher
            .search(session, &request, Reader::Model)
            .await?;
        let reply = found.results.text();
        self.history.record(Event::Replied {
            search: found.search_id,
            tokens: tokens::estimate(&reply),
        });
        Ok(reply)
    }

    async fn list_servers(
        &self,
        session: &Arc<Session>,
        filter: ServerFilter,
    ) -> Result<ServerList, Failure> {
        servers::for_session(
            &self.reports,
            session,
            filter.server.as_deref(),
            Purpose::Request,
        )
        .await
    }
}

/// Finds the id of the tool that is listed under `name`.
async fn exposed_id(session: &Arc<Session>, name: &str) -> Result<String, RpcError> {
    if let Some(id) = exposure::id_of(&session.view().await, name) {
        return Ok(id.to_string());
    }
    let view = session.listed_view(None).await;
    if let Some(id) = exposure::id_of(&view, name) {
        return Ok(id.to_string());
    }
    let roles = MetaTool::roles(view.settings().toolset);
    let message = format!(
        "Unknown tool `{}`. Find it with {}, and run it with {}.",
        text::one_line(name, 100),
        roles.search,
        roles.execute
    );
    Err(wire::rpc_error(ErrorCode::INVALID_PARAMS, message))
}

fn parse<T: serde::de::DeserializeOwned>(tool: MetaTool, given: Json) -> Result<T, Failure> {
    arguments::typed(definitions::of_meta_tool(tool), given.into())
}

#[derive(Deserialize)]
struct ServerFilter {
    server: Option<String>,
}
