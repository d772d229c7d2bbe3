//! What was searched for and called, and what the router saves.

use std::sync::Arc;

use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::savings::Savings;
use super::sources::Reports;
use crate::base::time::parse_time;
use crate::base::{Json, ToolId, offload, text};
use crate::catalog::Tool;
use crate::search::tokens;
use crate::session::{Failure, Purpose, Session, SessionKind, View};
use crate::stats::{PastSearch, Step, ToolUsage, UnknownId, UsageFilter, UsageRows, now_ms};

/// How many tools a text lists.
pub const TOP_TOOLS: usize = 15;

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct UsageRequest {
    /// A span such as `7d`, `24h` or `30m`, or a date.
    pub since: Option<String>,
    pub server: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Usage {
    pub calls: i64,
    pub errors: i64,
    pub mean_ms: f64,
    pub searches: i64,
    pub schema_views: i64,
    /// Most called first, with those that were never used.
    #[serde(default)]
    pub servers: Vec<ServerUsage>,
    /// Most called first.
    pub top_tools: Vec<ToolUsage>,
    /// Calls of ids that name no tool on offer, and the most called of those ids. `calls`,
    /// `errors` and `timeline` leave them out.
    #[serde(default)]
    pub unknown_calls: i64,
    #[serde(default)]
    pub unknown_ids: Vec<UnknownId>,
    pub recent_searches: Vec<PastSearch>,
    /// Searches that no call followed.
    pub fruitless_searches: Vec<PastSearch>,
    /// The period asked for, or else the last day.
    pub timeline: Vec<Step>,
    /// How many tools on offer have never been called, and their ids.
    pub never_used: usize,
    pub never_used_ids: Vec<String>,
    /// What listing every tool would add to each request to a model.
    pub tokens_of_all_tools: usize,
    /// What the router's own list adds.
    pub tokens_listed: usize,
    pub tokens_saved: usize,
    /// At least this many in the period: `tokens_saved` for each request that searched or followed a
    /// search, less the searches' replies.
    #[serde(default)]
    pub tokens_saved_in_period: i64,
    pub tools_listed: usize,
    #[serde(default)]
    pub savings: Savings,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct ServerUsage {
    pub server: String,
    pub calls: i64,
    pub errors: i64,
}

impl UsageRequest {
    /// Reads the request. The dashboard's session is shown its own config's rows, and any other
    /// those of the whole home.
    pub(super) fn filter(
        &self,
        reports: &Reports,
        session: &Session,
    ) -> Result<UsageFilter, Failure> {
        let since = match self.since.as_deref().unwrap_or_default().trim() {
            "" | "all" => None,
            written => {
                let time = parse_time(written, &TimeZone::UTC)
                    .map_err(|error| Failure::invalid(format!("`since` {error}.")))?;
                Some(time.as_millisecond().clamp(0, now_ms()))
            }
        };
        Ok(UsageFilter {
            since,
            server: self.server.clone().filter(|name| !name.is_empty()),
            config: (session.kind == SessionKind::Observer).then(|| reports.history.own_config()),
        })
    }
}

/// Reports the usage that a session may see. `listed` is the tool list that its model is given.
pub async fn usage(
    reports: &Reports,
    session: &Arc<Session>,
    listed: &[Json],
    request: &UsageRequest,
) -> Result<Usage, Failure> {
    let filter = request.filter(reports, session)?;
    let server = filter.server.as_deref();
    let view = session.cached_view(Purpose::Call, None).await.for_report();
    let mut rows = reports.history.usage(filter.clone()).await?;
    hide_other_servers(&view, &mut rows);
    // A removed server still has its history, so a name is refused only if it has none.
    if let Some(name) = server
        && rows.ever_called.is_empty()
        && rows.tools.is_empty()
    {
        view.check_filter(name)?;
    }

    // Counting the tokens of every tool takes a while.
    offload::leave_shared_thread().await;
    let groups = view
        .listed_groups()
        .filter(|group| server.is_none_or(|name| name == group.name));
    // A wrapped server is not searched, so it saves no tokens.
    let groups = groups.filter(|group| {
        view.named(&group.name)
            .is_none_or(|it| it.wrapped.is_none())
    });
    let names = view
        .servers()
        .map(|it| it.name.as_str())
        .filter(|name| server.is_none_or(|it| it == *name));
    let servers = by_server(names, &rows.tools);
    let offered: Vec<_> = groups
        .flat_map(|group| group.tools.iter().cloned())
        .collect();
    Ok(Usage {
        servers,
        savings: Savings::now(reports).await,
        ..summarise(rows, &offered, listed)
    })
}

/// Removes what concerns servers that the session does not see.
///
/// A session that is kept from some servers is also kept from what other projects searched for.
fn hide_other_servers(view: &View<'_>, rows: &mut UsageRows) {
    let all = view.snapshot.config.servers.values();
    let hidden = Vec::from_iter(all.filter(|server| !view.sees(server)).map(|it| &*it.name));
    if hidden.is_empty() {
        return;
    }
    let is_hidden =
        |id: &str| ToolId::split(id).is_some_and(|(server, _)| hidden.contains(&server));
    let origin = view.session.origin();
    rows.tools.retain(|tool| !is_hidden(&tool.tool_id));
    rows.unknown_ids.clear();
    for searches in [&mut rows.recent_searches, &mut rows.fruitless_searches] {
        searches.retain(|search| {
            search.workspace == origin.workspace
                && !search.chosen_id.as_deref().is_some_and(is_hidden)
        });
    }
}

fn by_server<'a>(names: impl Iterator<Item = &'a str>, tools: &'a [ToolUsage]) -> Vec<ServerUsage> {
    let mut totals = indexmap::IndexMap::<_, _>::from_iter(names.map(|name| (name, (0, 0))));
    for tool in tools.iter().filter(|it| it.calls > 0) {
        if let Some((server, _)) = ToolId::split(&tool.tool_id) {
            let (calls, errors) = totals.entry(server).or_default();
            *calls += tool.calls;
            *errors += tool.errors;
        }
    }
    totals.sort_by_key(|_, (calls, _)| std::cmp::Reverse(*calls));
    totals
        .into_iter()
        .map(|(server, (calls, errors))| ServerUsage {
            server: server.to_owned(),
            calls,
            errors,
        })
        .collect()
}

fn summarise(rows: UsageRows, offered: &[Arc<Tool>], listed: &[Json]) -> Usage {
    let total = |count: fn(&ToolUsage) -> i64| rows.tools.iter().map(count).sum::<i64>();
    let calls = total(|tool| tool.calls);
    let errors = total(|tool| tool.errors);
    let schema_views = total(|tool| tool.schema_views);
    // Not `sum`, which gives -0.0 for no tools.
    let total_ms = rows
        .tools
        .iter()
        .fold(0.0, |sum, tool| sum + tool.mean_ms * tool.calls as f64);
    let unknown_calls = rows.unknown_ids.iter().map(|id| id.calls).sum();

    let unused = Vec::from_iter(
        offered
            .iter()
            .filter(|tool| !rows.ever_called.contains(tool.id.as_str())),
    );
    let tokens_of_all_tools: usize = offered.iter().map(|tool| tool.tokens()).sum();
    let tokens_listed = tokens::count(&serde_json::json!(listed).to_string());
    let tokens_saved = tokens_of_all_tools.saturating_sub(tokens_listed);
    let (searches, reply_tokens) = rows.model_searches;
    Usage {
        calls,
        errors,
        mean_ms: total_ms / calls.max(1) as f64,
        searches: rows.search_count,
        schema_views,
        top_tools: rows.tools,
        unknown_calls,
        unknown_ids: rows.unknown_ids,
        recent_searches: rows.recent_searches,
        fruitless_searches: rows.fruitless_searches,
        timeline: rows.timeline,
        never_used: unused.len(),
        never_used_ids: unused.iter().map(|tool| tool.id.to_string()).collect(),
        tokens_of_all_tools,
        tokens_listed,
        tokens_saved,
        tools_listed: listed.len(),
        savings: Savings::default(),
        servers: Vec::new(),
        tokens_saved_in_period: 2 * searches * tokens_saved as i64 - reply_tokens,
    }
}

impl Usage {
    /// Writes the totals and the tokens saved.
    pub fn totals(&self) -> String {
        let count = |number: i64, noun| text::count(number as usize, noun);
        format!(
            "{}, {}, {:.1} ms on average; {}, {}\n\
             Tokens saved on each request: {} (all tools: {}; listed: {})\n\
             In this period, less the search replies: at least {}",
            count(self.calls, "call"),
            count(self.errors, "error"),
            self.mean_ms,
            count(self.searches, "search"),
            count(self.schema_views, "schema view"),
            self.tokens_saved,
            self.tokens_of_all_tools,
            self.tokens_listed,
            self.tokens_saved_in_period
        )
    }

    /// Writes the reply to a model.
    pub fn text(&self) -> String {
        let mut lines = vec![
            self.totals(),
            format!("Tools never used: {}", self.never_used),
        ];
        if !self.top_tools.is_empty() {
            lines.push("Top tools:".into());
        }
        for tool in self.top_tools.iter().take(TOP_TOOLS) {
            lines.push(format!(
                "{} | {} hits | {} schema views | {} calls | {} errors | {:.1} ms",
                tool.tool_id,
                tool.search_hits,
                tool.schema_views,
                tool.calls,
                tool.errors,
                tool.mean_ms
            ));
        }
        if !self.recent_searches.is_empty() {
            lines.push("Recent searches:".into());
        }
        for search in &self.recent_searches {
            let query = text::one_line(search.query.as_deref().unwrap_or("(not stored)"), 100);
            let chosen = search.chosen_id.as_deref().unwrap_or("no call");
            lines.push(format!("{query} | {} results | {chosen}", search.results));
        }
        lines.join("\n")
    }
}
