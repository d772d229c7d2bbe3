//! Servers' tools that are listed beside the router's own, under names that every client takes.

use std::sync::Arc;

use serde_json::Value;

use crate::base::{Json, digest, text};
use crate::catalog::Tool;
use crate::router::view::View;
use crate::wire::str_field;

/// Cursor allows 60 for the server's name and the tool's together.
const NAME_CHARS: usize = 50;
const DESCRIPTION_CHARS: usize = 1024;

fn portable(view: &View<'_>, tool: &Tool, is_taken: impl Fn(&str) -> bool) -> String {
    let wanted = view
        .server(&tool.server)
        .map(|server| server.prefix())
        .unwrap_or_default()
        + &tool.name;
    let name = wanted.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    if wanted.is_ascii() && name.len() <= NAME_CHARS && !is_taken(&name) {
        return name;
    }
    format!(
        "{}_{}",
        text::head(&name, NAME_CHARS - 7),
        &digest(&*tool.id)[..6]
    )
}

/// The tools that `expose.tools` matches, in the order of the config and by name, then the most used.
fn chosen<'a>(view: &'a View<'_>) -> Vec<&'a Arc<Tool>> {
    let expose = &view.settings().expose;
    let mut tools = Vec::new();
    for shelf in view
        .shelves()
        .filter(|shelf| !expose.tools.is_empty() && !shelf.is_registered())
    {
        let from = tools.len();
        tools.extend(
            shelf
                .tools
                .iter()
                .filter(|tool| expose.tools.matches(&tool.id)),
        );
        tools[from..].sort_by_key(|tool| &tool.name);
    }
    let used = view
        .snapshot
        .most_used
        .iter()
        .filter_map(|id| id.split_once("::"))
        .filter_map(|(server, name)| view.on_shelf(server, name)?.ok());
    tools.extend(
        used.take(expose.top)
            .filter(|tool| !expose.tools.matches(&tool.id)),
    );
    tools
}

fn named<'a>(
    view: &'a View<'_>,
    own: &[Json],
) -> impl Iterator<Item = (String, &'a Arc<Tool>)> + use<'a> {
    let mut taken: std::collections::HashSet<_> = own
        .iter()
        .filter_map(|tool| str_field(tool, "name"))
        .map(str::to_owned)
        .collect();
    let view: &'a View<'a> = view;
    chosen(view).into_iter().map(move |tool| {
        let name = portable(view, tool, |name| {
            taken.contains(name) || super::is_meta_tool(name)
        });
        taken.insert(name.clone());
        (name, tool)
    })
}

/// Also of a tool that the limits left out: a client may know it from an earlier list.
pub fn id_of(view: &View<'_>, own: &[Json], name: &str) -> Option<String> {
    let exposed = named(view, own)
        .find(|(other, _)| other == name)
        .map(|(_, tool)| tool.id.to_string());
    // One that has since been withheld must be refused as such.
    exposed.or_else(|| {
        let ids = view
            .servers()
            .filter_map(|server| Some((&server.name, name.strip_prefix(&server.prefix())?)));
        ids.filter(|(server, tool)| view.on_shelf(server, tool).is_some_and(|it| it.is_err()))
            .map(|(server, tool)| format!("{server}::{tool}"))
            .next()
    })
}

/// What fits within the limits, which count `own` too.
pub fn exposed(view: &View<'_>, own: &[Json]) -> Vec<Json> {
    let expose = &view.settings().expose;
    let chars = |tool: &Json| {
        str_field(tool, "description")
            .unwrap_or_default()
            .chars()
            .count()
    };
    let mut room = expose
        .max_description_chars
        .saturating_sub(own.iter().map(chars).sum());
    let listed = named(view, own).filter_map(|(name, tool)| {
        let mut definition = tool.definition();
        // A result may be cut, and would then break the schema's promise; and the router runs no tasks.
        definition.retain(|key, value| {
            !["outputSchema", "execution"].contains(&key.as_str()) && !value.is_null()
        });
        definition.insert("name".into(), name.into());
        if let Some(Value::String(description)) = definition.get_mut("description") {
            description.truncate(text::head(description, DESCRIPTION_CHARS).len());
        }
        if let Some(Value::Object(schema)) = definition.get_mut("inputSchema") {
            schema.insert("type".into(), "object".into());
        }
        room = room.checked_sub(chars(&definition))?;
        Some(definition)
    });
    listed
        .take(expose.max_tools.saturating_sub(own.len()))
        .collect()
}
