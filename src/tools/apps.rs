//! MCP Apps in search mode: lets the page of an exposed tool call its server's other tools.
//!
//! Such a page knows tools by their server's own names, and its client passes on only calls of
//! listed tools. So they are listed again under those names, visible to apps and not to the model.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::json;

use super::{exposure, listed};
use crate::base::Json;
use crate::catalog::{MetaTool, Tool};
use crate::session::View;

/// Returns the tools that the pages of exposed tools may call, unless their names are taken.
fn callable<'a>(view: &'a View<'_>) -> Vec<&'a Arc<Tool>> {
    if !view.context.features.has_apps() {
        return Vec::new();
    }
    let mut taken = HashSet::new();
    let mut servers = HashSet::new();
    for (name, tool) in exposure::with_names(view) {
        taken.insert(name);
        if tool.app_uri.is_some() {
            servers.insert(&*tool.server);
        }
    }
    let mut tools = Vec::new();
    for group in view
        .listed_groups()
        .filter(|it| servers.contains(&*it.name))
    {
        for tool in group.tools.iter().chain(&group.app_only_tools) {
            let is_free =
                tool.name.parse::<MetaTool>().is_err() && taken.insert(tool.name.to_string());
            if tool.is_for_apps && is_free {
                tools.push(tool);
            }
        }
    }
    tools
}

/// Lists the tools that are only for apps to call.
pub(super) fn definitions(view: &View<'_>) -> Vec<Json> {
    let for_apps = |tool: &Arc<Tool>| {
        let mut definition = tool.definition();
        definition.insert("_meta".into(), json!({ "ui": { "visibility": ["app"] } }));
        definition.shift_remove("outputSchema");
        listed::repair(&mut definition);
        definition
    };
    callable(view).into_iter().map(for_apps).collect()
}

/// Finds the server of the tool that an app calls by `name`.
pub(super) fn server_of(view: &View<'_>, name: &str) -> Option<Arc<str>> {
    let tool = callable(view)
        .into_iter()
        .find(|tool| *tool.name == *name)?;
    Some(Arc::clone(&tool.server))
}
