//! The tools that a model is shown, and what a call of each one does.

use std::sync::Arc;

use rmcp::model::ErrorCode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::arguments::{self, envelope};
use super::built_in::execute;
use super::context::Context;
use super::{Reader, apps, definitions, discovery, exposure, schemas};
use crate::base::{Json, object, offload, text};
use crate::call::{Call, name_task};
use crate::catalog::{BuiltInTool, MetaTool};
use crate::downstream::Caller;
use crate::reports::servers::{self, ServerList};
use crate::reports::usage::{self, Usage, UsageRequest};
use crate::session::Failure;
use crate::wire::{self, Payload, RpcError};

/// Keeps the instructions under the 2 KB at which Claude Code cuts them.
const SERVER_NAMES_CHARS: usize = 400;
/// What models write in place of `query`.
const MISNAMED_QUERY: [&str; 4] = ["q", "search", "text", "keywords"];

/// A client's `tools/call`.
pub struct ToolCall<'a> {
    pub name: &'a str,
    pub arguments: Value,
    /// The part of its `_meta` that is for the server.
    pub meta: Json,
    pub caller: Arc<dyn Caller>,
}

/// Writes the server instructions, which tell a model how to use the meta-tools.
pub fn instructions(context: Context<'_>) -> String {
    let view = context.view_now();
    let roles = MetaTool::roles(view.settings().toolset);
    let runnable = view.servers().filter(|server| server.is_runnable());
    let names = Vec::from_iter(runnable.map(|server| &*server.name));
    let offer = if names.is_empty() {
        view.no_servers_note()
            .unwrap_or_else(|| "No server is on offer in this window.".to_owned())
    } else {
        format!(
            "Servers on offer: {}.",
            text::one_line(&names.join(", "), SERVER_NAMES_CHARS)
        )
    };
    let run = if context.session.has_read_only_tool() {
        "run it by id, or with execute_read_only if it is marked [read-only]"
    } else {
        "run it by id"
    };
    format!(
        "This router stands for many MCP servers, whose tools are not listed. {offer}\n\
         Before you say that something cannot be done, search.\n\
         1. {}: describe the task in a few words. The best tools come with their ids, \
         SERVER::TOOL, and their arguments; more follow by name.\n\
         2. {}: read a tool's whole description, if you need more than that.\n\
         3. {}: {run}. Wrong arguments get the tool's signature back. If you need only part of a \
         long result, add `result_grep` or `result_jq`.\n\
         {} shows each server's state and, for one server, its own instructions.\n\
         To chain tools, execute router::run_script with JavaScript in `code`, such as `const r = \
         await callOrThrow(id, args); return r.text.length`: only what it returns enters your \
         context. router::read_result reads on in a result that was cut.",
        roles.search, roles.describe, roles.execute, roles.list_servers
    )
}

/// Answers `tools/list`: the meta-tools, and the servers' tools that `expose` names.
pub async fn list_tools(context: Context<'_>) -> Vec<Json> {
    let mut view = context.view_now();
    // The default list is the same in any workspace, and must not wait for one.
    let expose = &view.settings().expose;
    if !expose.tools.is_empty() || expose.top > 0 {
        view = context.view().await;
        offload::if_large(view.listed_bytes()).await;
    }
    let mut tools = definitions::meta_tools(
        view.settings().toolset,
        context.session.has_read_only_tool(),
    );
    tools.extend(exposure::exposed(&view, &tools));
    tools.extend(apps::definitions(&view));
    tools
}

/// Returns the input schema of a server's tool that is listed beside the meta-tools.
pub async fn exposed_schema(context: Context<'_>, name: &str) -> Option<Value> {
    if name.parse::<MetaTool>().is_ok() {
        return None;
    }
    let mut tools = list_tools(context).await.into_iter();
    tools
        .find(|tool| wire::str_field(tool, "name") == Some(name))?
        .remove("inputSchema")
}

/// Reports a session's usage, and the tokens that its tool list saves.
pub async fn usage(context: Context<'_>, request: &UsageRequest) -> Result<Usage, Failure> {
    let listed = list_tools(context).await;
    usage::usage(context.router, context.session, &listed, request).await
}

/// Answers `tools/call`.
///
/// A failure that a model can act on is a result. Only one that its client must act on is an error.
pub async fn call_tool(context: Context<'_>, call: ToolCall<'_>) -> Result<Payload, RpcError> {
    // A client's rule on `execute_tool` would not cover a second way to run tools.
    let is_callable = |tool: &MetaTool| {
        *tool != MetaTool::ExecuteReadOnly || context.session.has_read_only_tool()
    };
    let meta_tool = call.name.parse::<MetaTool>().ok().filter(is_callable);
    let outcome = match meta_tool {
        Some(tool) => call_meta_tool(context, tool, call).await,
        None if let Some(server) = apps::server_of(&context.view().await, call.name) => {
            call_for_app(context, &server, call).await
        }
        None => {
            let id = exposed_id(context, call.name).await?;
            execute(
                context,
                Call {
                    meta: call.meta,
                    ..Call::new(id, call.arguments, call.caller)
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
    context: Context<'_>,
    server: &str,
    call: ToolCall<'_>,
) -> Result<Payload, Failure> {
    let mut params =
        object! { "name": call.name, "arguments": arguments::as_object(call.arguments)? };
    if !call.meta.is_empty() {
        params.insert("_meta".into(), call.meta.into());
    }
    let executor = &context.router.executor;
    let running = executor.execute_direct(context.session, server, params, &call.caller);
    let mut result = Box::pin(running).await?;
    name_task(server, &mut result);
    Ok(result)
}

/// Finds the id of the tool that is listed under `name`.
async fn exposed_id(context: Context<'_>, name: &str) -> Result<String, RpcError> {
    if let Some(id) = exposure::id_of(&context.view().await, name) {
        return Ok(id.to_string());
    }
    let view = context.listed_view(None).await;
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

async fn call_meta_tool(
    context: Context<'_>,
    tool: MetaTool,
    call: ToolCall<'_>,
) -> Result<Payload, Failure> {
    let ToolCall {
        arguments,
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
            return execute(
                context,
                Call {
                    id,
                    arguments,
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
            let call = Call::new(id, given.into(), caller);
            return execute(context, call).await;
        }
        MetaTool::GetToolSchema => {
            return Ok(schemas::describe(context, parse(tool, given)?)
                .await?
                .into());
        }
        MetaTool::SearchTools => search(context, given).await?,
        MetaTool::ToolStats => usage(context, &parse(tool, given)?).await?.text(),
        MetaTool::ListServers => list_servers(context, parse(tool, given)?).await?.text(),
        MetaTool::ListMcpServers => {
            json!(list_servers(context, parse(tool, given)?).await?).to_string()
        }
        MetaTool::DiscoverTools => {
            json!(discovery::discover(context, parse(tool, given)?).await?).to_string()
        }
        MetaTool::ProvisionTools => {
            json!(discovery::provision(context, parse(tool, given)?).await?).to_string()
        }
    };
    Ok(wire::text_result(text).into())
}

fn parse<T: serde::de::DeserializeOwned>(tool: MetaTool, given: Json) -> Result<T, Failure> {
    arguments::typed(definitions::of_meta_tool(tool), given.into())
}

async fn search(context: Context<'_>, given: Json) -> Result<String, Failure> {
    // With no query a search browses, and that list would pass for matches.
    if !given.contains_key("query") && MISNAMED_QUERY.iter().any(|key| given.contains_key(*key)) {
        return Err(Failure::invalid("The words to search for go in `query`."));
    }
    let request = parse(MetaTool::SearchTools, given)?;
    let found = context
        .router
        .searcher
        .search(context.session, &request, Reader::Model)
        .await?;
    Ok(found.results.text())
}

#[derive(Deserialize)]
struct ServerFilter {
    server: Option<String>,
}

async fn list_servers(context: Context<'_>, filter: ServerFilter) -> Result<ServerList, Failure> {
    servers::for_session(context.router, context.session, filter.server.as_deref()).await
}
