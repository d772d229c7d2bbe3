//! The definitions of the router's own tools, which are written in `definitions.json`.

use std::sync::LazyLock;

use serde_json::Value;
use strum::VariantArray;

use crate::base::Json;
use crate::catalog::{BuiltInTool, MetaTool, Tool};
use crate::config::{Settings, Toolset};

static ALL: LazyLock<Vec<Tool>> = LazyLock::new(|| {
    let definitions: Vec<Value> =
        serde_json::from_str(include_str!("definitions.json")).expect("tested to be JSON");
    definitions.iter().map(Tool::standalone).collect()
});

fn named(name: &str) -> &'static Tool {
    ALL.iter()
        .find(|tool| *tool.name == *name)
        .expect("tested to have a definition")
}

/// Returns the definition that a meta-tool's arguments are checked against.
pub(super) fn of_meta_tool(tool: MetaTool) -> &'static Tool {
    named(tool.as_str())
}

/// Lists the five meta-tools of a toolset, and `execute_read_only` if it is asked for.
pub fn meta_tools(toolset: Toolset, has_read_only_tool: bool) -> Vec<Json> {
    let roles = MetaTool::roles(toolset);
    let listed = |tool: MetaTool| {
        // Both toolsets have an `execute_tool`, and they call its id differently.
        let mut definition = match (toolset, tool) {
            (Toolset::Relay, MetaTool::ExecuteTool) => named("relay_execute_tool").definition(),
            _ => of_meta_tool(tool).definition(),
        };
        definition.insert("name".into(), tool.as_str().into());
        // Claude Code would otherwise hide them until its own tool search had found them.
        definition.insert(
            "_meta".into(),
            serde_json::json!({ "anthropic/alwaysLoad": true }),
        );
        definition
    };
    let mut tools = vec![
        roles.search,
        roles.describe,
        roles.execute,
        roles.list_servers,
        roles.extra,
    ];
    if has_read_only_tool {
        tools.push(MetaTool::ExecuteReadOnly);
    }
    tools.into_iter().map(listed).collect()
}

/// Lists the tools of the server `router` that the settings allow.
pub fn built_in_definitions(settings: &Settings) -> Vec<Value> {
    BuiltInTool::VARIANTS
        .iter()
        .filter(|tool| settings.trust.agents_may_manage || !tool.is_managing())
        .map(|tool| named(tool.as_str()).definition().into())
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_toolset_is_five_small_portable_tools() {
        for toolset in [Toolset::Router, Toolset::Relay] {
            let tools = meta_tools(toolset, false);
            assert_eq!(tools.len(), 5);
            let length = json!(tools).to_string().len();
            assert!(length < 3450, "{length}");
            for tool in tools {
                let schema = &tool["inputSchema"];
                assert!(schema["type"] == "object" && !tool.contains_key("outputSchema"));
                for property in schema["properties"].as_object().unwrap().values() {
                    assert!(property["type"].is_string());
                    assert!(property["type"] != "array" || property["items"].is_object());
                    assert!(
                        property["type"] != "object" || property["additionalProperties"] == true
                    );
                }
                assert!(
                    tool["name"] != "execute_tool" || tool["annotations"]["readOnlyHint"] == false
                );
            }
        }
    }

    #[test]
    fn every_own_tool_has_a_schema_that_compiles() {
        let meta = MetaTool::VARIANTS.iter().map(|tool| tool.as_str());
        let built_in = BuiltInTool::VARIANTS.iter().map(|tool| tool.as_str());
        for name in meta.chain(built_in).chain(["relay_execute_tool"]) {
            assert!(
                jsonschema::validator_for(named(name).input_schema()).is_ok(),
                "{name}"
            );
        }
    }
}
