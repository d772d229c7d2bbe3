//! What a model is shown up front: the list of tools, and the instructions.

use std::sync::Arc;

use serde_json::Value;

use super::{apps, definitions, exposure};
use crate::base::{Json, offload, text};
use crate::catalog::MetaTool;
use crate::session::{Purpose, Session};
use crate::wire;

/// Keeps the instructions under the 2 KB at which Claude Code cuts them.
const SERVER_NAMES_CHARS: usize = 400;

/// Whether `execute_read_only` is among the meta-tools.
#[derive(Clone, Copy, PartialEq)]
pub enum ReadOnlyTool {
    Listed,
    Hidden,
}

/// Writes the server instructions, which tell a model how to use the meta-tools.
pub fn instructions(session: &Arc<Session>, read_only_tool: ReadOnlyTool) -> String {
    let view = session.view_now();
    let roles = MetaTool::roles(view.settings().toolset);
    let runnable = view.servers().filter(|server| server.is_runnable());
    let names = Vec::from_iter(runnable.map(|server| &*server.name));
    let offer = if names.is_empty() {
        view.no_servers_note().map_or_else(
            || "No server is on offer in this window.".to_owned(),
            |it| it.to_string(),
        )
    } else {
        format!(
            "Servers on offer: {}.",
            text::one_line(&names.join(", "), SERVER_NAMES_CHARS)
        )
    };
    let run = if read_only_tool == ReadOnlyTool::Listed {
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
pub async fn list_tools(session: &Arc<Session>, read_only_tool: ReadOnlyTool) -> Vec<Json> {
    let mut view = session.view_now();
    // The default list is the same in any workspace, and must not wait for one.
    let expose = &view.settings().expose;
    if !expose.tools.is_empty() || expose.top > 0 {
        view = session.cached_view(Purpose::Listings, None).await;
        offload::if_large(view.listed_bytes()).await;
    }
    let mut tools = definitions::meta_tools(
        view.settings().toolset,
        read_only_tool == ReadOnlyTool::Listed,
    );
    tools.extend(exposure::exposed(&view, &tools));
    tools.extend(apps::definitions(&view));
    tools
}

/// Returns the input schema of a server's tool that is listed beside the meta-tools.
pub async fn exposed_schema(session: &Arc<Session>, name: &str) -> Option<Value> {
    if name.parse::<MetaTool>().is_ok() {
        return None;
    }
    let mut tools = list_tools(session, ReadOnlyTool::Hidden).await.into_iter();
    tools
        .find(|tool| wire::str_field(tool, "name") == Some(name))?
        .remove("inputSchema")
}
