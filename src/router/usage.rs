//! What was searched for and called, and what the router saves.

use std::collections::HashSet;
use std::fmt::Write;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Failure, Router, Window};
use crate::base::{blocking, text};
use crate::catalog::Tool;
use crate::search::tokens;
use crate::stats::now_ms;
use crate::stats::report::{self, PastSearch, Step, ToolUsage};

const TOP_TOOLS: usize = 15;
const NAMED_UNUSED: usize = 10;
const CHART_STEPS: i64 = 48;
const CHARTED_MS: i64 = 24 * 3_600_000;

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
    /// Most called first.
    pub top_tools: Vec<ToolUsage>,
    pub recent_searches: Vec<PastSearch>,
    /// Searches that no call followed.
    pub fruitless_searches: Vec<PastSearch>,
    /// The period asked for, or else the last day.
    pub timeline: Vec<Step>,
    /// How many tools on offer have never been called, and the first few of them.
    pub never_used: usize,
    pub never_used_ids: Vec<String>,
    /// What listing every tool would add to each request to a model.
    pub tokens_of_all_tools: usize,
    /// What the router's own list adds.
    pub tokens_listed: usize,
    pub tokens_saved: usize,
    pub tools_listed: usize,
}

/// In milliseconds since 1970; `None` for all time.
fn start_of(since: &str) -> Result<Option<i64>, Failure> {
    if ["", "all"].contains(&since.trim()) {
        return Ok(None);
    }
    let now = jiff::Timestamp::now().to_zoned_datetime(jiff::tz::TimeZone::UTC);
    let ago = since
        .trim()
        .parse::<jiff::Span>()
        .and_then(|span| now.checked_sub(span.abs()))
        .map(|then| then.timestamp());
    let date = |_| {
        since
            .parse::<jiff::civil::DateTime>()?
            .to_zoned_datetime(jiff::tz::TimeZone::UTC)
            .map(|then| then.timestamp())
    };
    let start = ago.or_else(|_| since.parse()).or_else(date).map_err(|_| {
        Failure::Invalid(format!(
            "`since` must be a span such as 7d, 24h or 30m, or a date; `{}` is neither.",
            text::one_line(since, 50)
        ))
    })?;
    Ok(Some(start.as_millisecond().clamp(0, now_ms())))
}

impl Router {
    pub async fn usage(&self, window: &Window, request: &UsageRequest) -> Result<Usage, Failure> {
        let since = start_of(request.since.as_deref().unwrap_or_default())?;
        let server = request.server.clone().filter(|name| !name.is_empty());
        let view = self.view(window).await;
        let shelves = view
            .listed_shelves()
            .filter(|shelf| server.as_ref().is_none_or(|name| *name == shelf.name));
        let offered: Vec<Arc<Tool>> = shelves
            .flat_map(|shelf| shelf.tools.iter().cloned())
            .collect();
        let hidden: Vec<_> = view
            .snapshot
            .config
            .servers
            .values()
            .filter(|it| !window.sees(it))
            .map(|it| format!("{}::", it.name))
            .collect();

        let listed = self.list_tools(window).await;
        let (tools_listed, listed) = (listed.len(), serde_json::json!(listed).to_string());

        let origin = window.origin();
        let read = move |database: &mut rusqlite::Connection| {
            let (from, server) = (since.unwrap_or(0), server.as_deref());
            let mut tools = report::tools(database, since, server)?;
            let is_hidden =
                |tool_id: &String| hidden.iter().any(|prefix| tool_id.starts_with(prefix));
            tools.retain(|tool| !is_hidden(&tool.tool_id));
            // A window that is kept from some servers is kept from what other projects looked for, too.
            let is_shown = |search: &PastSearch| {
                hidden.is_empty()
                    || search.workspace == origin.workspace
                        && !search.chosen_id.iter().any(is_hidden)
            };
            let searches = |fruitless| {
                report::searches(database, from, fruitless)
                    .map(|all| all.into_iter().filter(is_shown).collect())
            };
            let total = |count: fn(&ToolUsage) -> i64| tools.iter().map(count).sum::<i64>();
            let called: HashSet<_> = report::tools(database, None, server)?
                .into_iter()
                .filter(|it| it.calls > 0)
                .map(|it| it.tool_id)
                .collect();
            let usage = Usage {
                calls: total(|tool| tool.calls),
                errors: total(|tool| tool.errors),
                mean_ms: tools
                    .iter()
                    .map(|tool| tool.mean_ms * tool.calls as f64)
                    .fold(0.0, |sum, ms| sum + ms)
                    / total(|tool| tool.calls).max(1) as f64,
                schema_views: total(|tool| tool.schema_views),
                searches: report::search_count(database, from)?,
                recent_searches: searches(false)?,
                fruitless_searches: searches(true)?,
                timeline: report::timeline(
                    database,
                    since.unwrap_or(now_ms() - CHARTED_MS),
                    CHART_STEPS,
                    server,
                )?,
                top_tools: tools.into_iter().take(TOP_TOOLS).collect(),
                never_used: 0,
                never_used_ids: Vec::new(),
                tokens_of_all_tools: 0,
                tokens_listed: 0,
                tokens_saved: 0,
                tools_listed,
            };
            Ok((usage, called))
        };
        let (usage, called) = self.history.with(read).await?;
        // A removed server still has its history.
        if let Some(name) = request.server.as_deref().filter(|name| !name.is_empty())
            && called.is_empty()
            && usage.top_tools.is_empty()
        {
            view.check_filter(name)?;
        }
        Ok(blocking(move || {
            let unused = || offered.iter().filter(|tool| !called.contains(&*tool.id));
            let (tokens_of_all_tools, tokens_listed) = (
                offered.iter().map(|tool| tool.tokens()).sum::<usize>(),
                tokens::count(&listed),
            );
            Usage {
                never_used: unused().count(),
                never_used_ids: unused()
                    .take(NAMED_UNUSED)
                    .map(|tool| tool.id.to_string())
                    .collect(),
                tokens_saved: tokens_of_all_tools.saturating_sub(tokens_listed),
                tokens_of_all_tools,
                tokens_listed,
                ..usage
            }
        })
        .await)
    }
}

impl Usage {
    pub fn totals(&self) -> String {
        let Self {
            calls,
            errors,
            mean_ms,
            searches,
            schema_views,
            tokens_saved,
            tokens_of_all_tools,
            tokens_listed,
            ..
        } = self;
        format!(
            "{calls} calls, {errors} errors, {mean_ms:.1} ms on average; \
             {searches} searches, {schema_views} schema views\n\
             Tokens saved on each request: {tokens_saved} (all tools: {tokens_of_all_tools}; listed: {tokens_listed})"
        )
    }

    pub fn text(&self) -> String {
        let mut text = format!("{}\nTools never used: {}", self.totals(), self.never_used);
        if !self.top_tools.is_empty() {
            text += "\nTop tools:";
        }
        for ToolUsage {
            tool_id,
            search_hits,
            schema_views,
            calls,
            errors,
            mean_ms,
        } in &self.top_tools
        {
            let _ = write!(
                text,
                "\n{tool_id} | {search_hits} hits | {schema_views} schema views | {calls} calls | {errors} errors | \
                 {mean_ms:.1} ms"
            );
        }
        if !self.recent_searches.is_empty() {
            text += "\nRecent searches:";
        }
        for PastSearch {
            query,
            results,
            chosen_id,
            ..
        } in &self.recent_searches
        {
            let query = text::one_line(query.as_deref().unwrap_or("(not stored)"), 100);
            let _ = write!(
                text,
                "\n{query} | {results} results | {}",
                chosen_id.as_deref().unwrap_or("no call")
            );
        }
        text
    }
}
