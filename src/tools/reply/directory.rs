//! Names many tools in few tokens: a line for each server, with its tools' names alone.

use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::json;

use crate::base::{ToolId, text};
use crate::catalog::Tool;
use crate::search::tokens::{self, Budget};
use crate::session::View;

/// The part of a page that the list of servers may take.
const OVERVIEW_CHARS: usize = 1200;
/// Room for the lines around the names.
const FRAME_TOKENS: usize = 60;

/// Writes `SERVER: tool, tool` for each server, in the order in which they first appear.
pub fn lines_by_server<'a>(ids: impl IntoIterator<Item = &'a ToolId>) -> Vec<String> {
    let mut by_server = IndexMap::<&str, Vec<&str>>::new();
    for id in ids {
        let (server, name) = id.parts().unwrap_or(("(no server)", id));
        by_server.entry(server).or_default().push(name);
    }
    let line = |(server, names): (&str, Vec<&str>)| format!("{server}: {}", names.join(", "));
    by_server.into_iter().map(line).collect()
}

/// Lists the tools of all servers, or of `only` one, from the tool at `offset` on, as far as
/// `max_tokens` goes. If that is not all, it says how to go on.
pub fn page(view: &View<'_>, only: Option<&str>, offset: usize, max_tokens: usize) -> Vec<String> {
    let groups = view
        .groups()
        .filter(|group| only.is_none_or(|name| name == group.name));
    let groups = Vec::from_iter(groups.filter(|group| !group.tools.is_empty()));
    let all = Vec::from_iter(groups.iter().flat_map(|group| &group.tools));
    let rest = all.get(offset..).unwrap_or_default();
    let total = text::count(all.len(), "tool");
    let mut room = max_tokens.saturating_sub(FRAME_TOKENS);
    if offset == 0 && count_fitting(rest, room) == rest.len() {
        let mut lines = vec![format!("All {total}, by server. An id is SERVER::TOOL.")];
        lines.extend(lines_by_server(all.iter().map(|tool| &tool.id)));
        return lines;
    }

    let mut lines = Vec::new();
    if offset == 0 && groups.len() > 1 {
        let counts = Vec::from_iter(
            groups
                .iter()
                .map(|it| format!("{} ({})", it.name, it.tools.len())),
        );
        let overview = text::one_line(&counts.join(", "), OVERVIEW_CHARS.min(room));
        room = room.saturating_sub(tokens::count(&overview));
        lines.push(format!("Servers: {overview}"));
    }
    let shown = &rest[..count_fitting(rest, room).max(1).min(rest.len())];
    lines.extend(lines_by_server(shown.iter().map(|tool| &tool.id)));
    let end = offset.min(all.len()) + shown.len();
    lines.push(if end == all.len() {
        format!("That is the last of {total}. An id is SERVER::TOOL.")
    } else {
        let next = match only {
            Some(server) => json!({ "server": server, "offset": end }),
            None => json!({ "offset": end }),
        };
        format!(
            "Listed {end} of {total}. An id is SERVER::TOOL. Search with {next} to go on, or give \
             a `query` or a `server`."
        )
    });
    lines
}

/// Says how many tools there are, if that is more than were `shown`.
pub fn note_of_more(view: &View<'_>, only: Option<&str>, shown: usize) -> Option<String> {
    let groups = view
        .groups()
        .filter(|group| only.is_none_or(|name| name == group.name));
    let total: usize = groups.map(|group| group.tools.len()).sum();
    (total > shown)
        .then(|| format!("These are {shown} of {total} tools. With no limit, all are named."))
}

/// Counts how many of the first tools can be named in `max_tokens`.
fn count_fitting(tools: &[&Arc<Tool>], max_tokens: usize) -> usize {
    // A short list needs no vocabulary.
    let budget = Budget::new(max_tokens);
    if tools
        .iter()
        .map(|tool| budget.upper_bound(&tool.id) + 1)
        .sum::<usize>()
        <= max_tokens
    {
        return tools.len();
    }
    let mut used = 0;
    let mut server = None;
    let fits = |tool: &&&Arc<Tool>| {
        let starts_line = server.replace(Arc::clone(&tool.server)).as_ref() != Some(&tool.server);
        used += 1 + tokens::count(if starts_line { &tool.id } else { &tool.name });
        used <= max_tokens
    };
    tools.iter().take_while(fits).count()
}
