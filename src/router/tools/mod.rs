//! The tools that a model is shown, and what a call of each one does.

mod built_in;
mod envelope;
mod exposure;

use std::sync::{Arc, LazyLock};

pub(super) use built_in::{definitions as built_in_definitions, refuse_managing};
use rmcp::model::ErrorCode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Call, Failure, Router, Window, arguments};
use crate::base::{Json, text};
use crate::catalog::Tool;
use crate::config::Toolset;
use crate::downstream::Caller;
use crate::wire::{self, RpcError};

/// Claude Code cuts instructions at 2 KB.
const SERVER_NAME_CHARS: usize = 400;

/// Every tool of the router's own, by name: those of both toolsets, and of the server `router`.
static OWN: LazyLock<Vec<Tool>> = LazyLock::new(|| {
    let definitions: Vec<Value> =
        serde_json::from_str(include_str!("definitions.json")).expect("tested to be JSON");
    definitions.iter().map(Tool::standalone).collect()
});

fn own(name: &str) -> Option<&'static Tool> {
    OWN.iter().find(|tool| *tool.name == *name)
}

fn names(toolset: Toolset) -> [&'static str; 5] {
    match toolset {
        Toolset::Router => [
            "search_tools",
            "get_tool_schema",
            "execute_tool",
            "list_servers",
            "tool_stats",
        ],
        Toolset::Relay => [
            "discover_tools",
            "provision_tools",
            "execute_tool",
            "list_mcp_servers",
            "register_tool",
        ],
    }
}

/// Both toolsets answer, whichever is listed, since a client may not have seen the change.
fn is_meta_tool(name: &str) -> bool {
    [Toolset::Router, Toolset::Relay]
        .into_iter()
        .any(|toolset| names(toolset).contains(&name))
}

/// The tools that search, describe and execute.
pub(super) fn flow(toolset: Toolset) -> [&'static str; 3] {
    let [search, describe, execute, ..] = names(toolset);
    [search, describe, execute]
}

fn listed_own(toolset: Toolset) -> Vec<Json> {
    let definition = |name| {
        own(if (toolset, name) == (Toolset::Relay, "execute_tool") {
            "relay_execute_tool"
        } else {
            name
        })
    };
    let named = |name: &'static str| {
        let mut definition = definition(name)?.definition();
        definition.insert("name".into(), name.into());
        Some(definition)
    };
    names(toolset).into_iter().filter_map(named).collect()
}

impl Router {
    pub fn instructions(&self, window: &Window) -> String {
        let view = self.view_now(window);
        let [search, describe, execute, list, _] = names(view.settings().toolset);
        let servers: Vec<_> = view
            .servers()
            .filter(|server| server.is_runnable())
            .map(|server| &*server.name)
            .collect();
        let offer = match servers.len() {
            0 if view.snapshot.config.servers.is_empty() => {
                super::servers::how_to_add_servers(&view.snapshot)
            }
            0 => "No server is on offer in this window.".to_owned(),
            _ => format!(
                "Servers on offer: {}.",
                text::one_line(&servers.join(", "), SERVER_NAME_CHARS)
            ),
        };
        format!(
            "This router stands for many MCP servers, whose tools are not listed. {offer}\n\
             Before you say that something cannot be done, search.\n\
             1. {search}: describe the task in a few words. Each result starts with its id, SERVER::TOOL.\n\
             2. {describe}: read a tool's schema, unless its parameters are obvious.\n\
             3. {execute}: run it by id.\n\
             {list} shows each server's state and, for one server, its own instructions.\n\
             To chain tools or boil a large result down, execute router::run_script with JavaScript in `code`, such as \
             `const r = await call(id, args); return r.text.length`: only what it returns enters your context. \
             router::read_result reads on in a result that was cut."
        )
    }

    pub async fn list_tools(&self, window: &Window) -> Vec<Json> {
        // The default list is the same in any workspace, and must not wait for one.
        let expose = self.catalog.snapshot().config.settings.expose.clone();
        let view = if expose.tools.is_empty() && expose.top == 0 {
            self.view_now(window)
        } else {
            self.view(window).await
        };
        let mut tools = listed_own(view.settings().toolset);
        tools.extend(exposure::exposed(&view, &tools));
        tools
    }

    /// The input schema of a server's tool that is listed directly.
    pub async fn exposed_schema(&self, window: &Window, name: &str) -> Option<Value> {
        if is_meta_tool(name) {
            return None;
        }
        let mut tools = self.list_tools(window).await.into_iter();
        tools
            .find(|tool| wire::str_field(tool, "name") == Some(name))?
            .remove("inputSchema")
    }

    /// Answers `tools/call`. What a model can act on is a result; only what its client must act on is an error.
    pub async fn call_tool(
        self: &Arc<Self>,
        window: &Arc<Window>,
        name: &str,
        arguments: Value,
        meta: Json,
        caller: Arc<dyn Caller>,
    ) -> Result<Json, RpcError> {
        let is_own = is_meta_tool(name);
        let outcome = match own(name).filter(|_| is_own) {
            Some(tool) => self.call_own(window, tool, arguments, meta, caller).await,
            None => {
                self.execute(
                    window,
                    Call {
                        id: self.exposed_id(window, name).await?,
                        arguments,
                        meta,
                        caller,
                    },
                )
                .await
            }
        };
        match outcome {
            Err(
                failure @ Failure::Rpc {
                    error: RpcError { code, .. },
                    ..
                },
            ) if code.0 == wire::URL_ELICITATION_REQUIRED
                || code == ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY && !is_own =>
            {
                Err(failure.into_rpc())
            }
            outcome => Ok(outcome.unwrap_or_else(Failure::into_result)),
        }
    }

    async fn exposed_id(
        self: &Arc<Self>,
        window: &Arc<Window>,
        name: &str,
    ) -> Result<String, RpcError> {
        let find = |view: &super::view::View<'_>| {
            exposure::id_of(view, &listed_own(view.settings().toolset), name)
        };
        let id = match find(&self.view(window).await) {
            None => find(&self.after_cold_start(window, None).await.0),
            found => found,
        };
        id.ok_or_else(|| {
            let [search, _, execute] = flow(self.catalog.snapshot().config.settings.toolset);
            wire::rpc_error(
                ErrorCode::INVALID_PARAMS,
                format!(
                    "Unknown tool `{}`. Find it with {search}, and run it with {execute}.",
                    text::one_line(name, 100)
                ),
            )
        })
    }

    async fn call_own(
        self: &Arc<Self>,
        window: &Arc<Window>,
        tool: &Tool,
        given: Value,
        meta: Json,
        caller: Arc<dyn Caller>,
    ) -> Result<Json, Failure> {
        #[derive(Deserialize)]
        struct OneServer {
            server: Option<String>,
        }
        let given = arguments::as_object(given)?;
        let text = match &*tool.name {
            "execute_tool" => {
                let (id, arguments) = envelope::open(given)?;
                return self
                    .execute(
                        window,
                        Call {
                            id,
                            arguments,
                            meta,
                            caller,
                        },
                    )
                    .await;
            }
            "get_tool_schema" => {
                return self
                    .describe(window, arguments::typed(tool, given.into())?)
                    .await;
            }
            "register_tool" => {
                return self
                    .execute(window, built_in::call_of(&tool.name, given, caller))
                    .await;
            }
            // With no query it browses, and the list would pass for matches.
            "search_tools"
                if ["q", "search", "text", "keywords"]
                    .iter()
                    .any(|key| given.contains_key(*key))
                    && !given.contains_key("query") =>
            {
                return Err(Failure::invalid("The words to search for go in `query`."));
            }
            "search_tools" => self
                .search(window, &arguments::typed(tool, given.into())?)
                .await?
                .text(),
            "tool_stats" => self
                .usage(window, &arguments::typed(tool, given.into())?)
                .await?
                .text(),
            "discover_tools" => json!(
                self.discover(window, arguments::typed(tool, given.into())?)
                    .await?
            )
            .to_string(),
            "provision_tools" => json!(
                self.provision(window, arguments::typed(tool, given.into())?)
                    .await?
            )
            .to_string(),
            _ => {
                let OneServer { server } = arguments::typed(tool, given.into())?;
                let list = self.list_servers(window, server.as_deref()).await?;
                if &*tool.name == "list_servers" {
                    list.text()
                } else {
                    json!(list).to_string()
                }
            }
        };
        Ok(wire::text_result(text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_toolset_is_five_small_portable_tools() {
        for toolset in [Toolset::Router, Toolset::Relay] {
            let tools = listed_own(toolset);
            assert_eq!(tools.len(), 5);
            assert!(
                json!(tools).to_string().len() < 3200,
                "{}",
                json!(tools).to_string().len()
            );
            for tool in tools {
                let schema = &tool["inputSchema"];
                assert!(schema["type"] == "object" && !tool.contains_key("outputSchema"));
                for property in schema["properties"].as_object().unwrap().values() {
                    assert!(
                        property["type"].is_string()
                            && (property["type"] != "array" || property["items"].is_object())
                    );
                    assert!(
                        property["type"] != "object" || property["additionalProperties"] == true
                    );
                }
                assert!(
                    tool["name"] != "execute_tool" || tool["annotations"]["readOnlyHint"] == false
                );
            }
        }
        assert!(OWN.iter().all(|tool| tool.validator().is_some()));
    }
}
