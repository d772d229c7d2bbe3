//! Servers' tools that are listed beside the meta-tools, under names that every client takes.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::Value;

use super::listed;
use super::resources::uris;
use crate::base::{Json, ToolId, digest, text};
use crate::catalog::{MetaTool, Tool};
use crate::session::View;
use crate::wire::str_field;

/// Cursor allows 60 for the server's name and the tool's together.
const NAME_CHARS: usize = 50;
const DESCRIPTION_CHARS: usize = 1024;

/// Makes a tool's listed name: its server's prefix and its own name, with a digest added if that
/// is too long, not ASCII or taken.
fn portable_name(view: &View<'_>, tool: &Tool, taken: &HashSet<String>) -> String {
    let prefix = view
        .server(&tool.server)
        .map(|server| server.prefix())
        .unwrap_or_default();
    let wanted = prefix + &tool.name;
    let name = wanted.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    let is_taken = taken.contains(&name) || name.parse::<MetaTool>().is_ok();
    if wanted.is_ascii() && name.len() <= NAME_CHARS && !is_taken {
        return name;
    }
    format!(
        "{}_{}",
        text::head(&name, NAME_CHARS - 7),
        &digest(tool.id.as_str())[..6]
    )
}

/// Picks the tools that `expose.tools` matches, in the config's order and by name, and then the
/// most used.
fn chosen<'a>(view: &'a View<'_>) -> Vec<&'a Arc<Tool>> {
    let expose = &view.settings().expose;
    let mut tools = Vec::new();
    if !expose.tools.is_empty() {
        for group in view.groups().filter(|group| !group.is_registered()) {
            let from = tools.len();
            tools.extend(
                group
                    .tools
                    .iter()
                    .filter(|tool| expose.tools.matches(&tool.id)),
            );
            tools[from..].sort_by_key(|tool| &tool.name);
        }
    }
    let most_used = view.snapshot.most_used().iter().filter_map(|id| {
        let (server, name) = ToolId::split(id)?;
        view.tool_of(server, name)?.ok()
    });
    tools.extend(
        most_used
            .take(expose.top)
            .filter(|tool| !expose.tools.matches(&tool.id)),
    );
    tools
}

/// Returns the exposed tools, each with the name that it is listed under.
pub(super) fn with_names<'a>(view: &'a View<'a>) -> impl Iterator<Item = (String, &'a Arc<Tool>)> {
    let mut taken = HashSet::new();
    chosen(view).into_iter().map(move |tool| {
        let name = portable_name(view, tool, &taken);
        taken.insert(name.clone());
        (name, tool)
    })
}

/// Finds the id behind a listed name.
///
/// A client may know the name from an earlier list, so this also finds a tool that the limits now
/// leave out, and one that has been withheld and must be refused as such.
pub(super) fn id_of(view: &View<'_>, name: &str) -> Option<ToolId> {
    if let Some((_, tool)) = with_names(view).find(|(other, _)| other == name) {
        return Some(tool.id.clone());
    }
    view.servers().find_map(|server| {
        let tool = name.strip_prefix(&server.prefix())?;
        let is_withheld = view.tool_of(&server.name, tool)?.is_err();
        is_withheld.then(|| ToolId::new(&server.name, tool))
    })
}

/// Lists the exposed tools that fit within the limits, which count `meta_tools` too.
pub(super) fn exposed(view: &View<'_>, meta_tools: &[Json]) -> Vec<Json> {
    let expose = &view.settings().expose;
    let chars = |tool: &Json| {
        str_field(tool, "description")
            .unwrap_or_default()
            .chars()
            .count()
    };
    let mut room = expose
        .max_description_chars
        .saturating_sub(meta_tools.iter().map(chars).sum());
    let fitting = with_names(view).filter_map(|(name, tool)| {
        let definition = listed_definition(view, tool, name);
        room = room.checked_sub(chars(&definition))?;
        Some(definition)
    });
    fitting
        .take(expose.max_tools.saturating_sub(meta_tools.len()))
        .collect()
}

fn listed_definition(view: &View<'_>, tool: &Tool, name: String) -> Json {
    let mut definition = tool.definition();
    // A result that is cut would not match an output schema, and `execution` is about the tasks of
    // revision 2025-11-25, which search mode does not pass on.
    definition.retain(|key, _| key != "outputSchema" && key != "execution");
    listed::repair(&mut definition);
    definition.insert("name".into(), name.into());
    if let Some(Value::String(description)) = definition.get_mut("description") {
        description.truncate(text::head(description, DESCRIPTION_CHARS).len());
    }
    if let Some(uri) = &tool.app_uri
        && let Some(meta) = definition.get_mut("_meta")
    {
        for pointer in ["/ui/resourceUri", "/ui~1resourceUri"] {
            if let Some(place) = meta.pointer_mut(pointer) {
                *place = uris::shown_app_uri(view, &tool.server, uri).into();
            }
        }
    }
    definition
}
