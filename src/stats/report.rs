//! Usage over a period, for `tool_stats`, `stats` and the dashboard.

use std::collections::HashSet;
use std::sync::Arc;

use rusqlite::{Connection, Result, Row};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::event::now_ms;
use super::writer::MINUTE_MS;
use crate::base::Cause;

const CHART_STEPS: i64 = 48;
/// What the chart covers when no period is asked for.
const CHARTED_MS: i64 = 24 * 3_600_000;
const LISTED_SEARCHES: u32 = 10;
const LISTED_EVENTS: u32 = 30;
/// The condition that a [`UsageFilter`] stands for.
const IN_FILTER: &str =
    "at >= ?1 AND server = coalesce(?2, server) AND config = coalesce(?3, config)";

#[derive(Debug, Default, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ToolUsage {
    pub tool_id: String,
    pub search_hits: i64,
    pub schema_views: i64,
    pub calls: i64,
    pub errors: i64,
    pub mean_ms: f64,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct PastSearch {
    pub at: i64,
    pub query: Option<String>,
    pub results: i64,
    pub chosen_id: Option<String>,
    #[serde(skip)]
    pub workspace: Option<String>,
}

/// The calls that began in one step of a chart.
#[derive(Debug, Default, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Step {
    pub at: i64,
    pub calls: i64,
    pub errors: i64,
    pub mean_ms: f64,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ServerEvent {
    pub at: i64,
    pub server: String,
    pub event: String,
    pub detail: String,
    /// `detail` as data, for a page in another language.
    pub cause: Cause,
    /// How often this happened to this server in the period. The other fields tell of the last time.
    pub times: i64,
}

/// An id that was called although no tool on offer has it.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct UnknownId {
    pub tool_id: String,
    pub calls: i64,
}

/// All that the history knows of a period.
pub struct UsageRows {
    /// Most called first.
    pub tools: Vec<ToolUsage>,
    /// The ids of the tools that were called at any time, also before the period.
    pub ever_called: HashSet<String>,
    /// Most called first. `tools` and `timeline` leave these calls out.
    pub unknown_ids: Vec<UnknownId>,
    pub search_count: i64,
    /// How many of them were a model's, and the tokens of their replies.
    pub model_searches: (i64, i64),
    pub recent_searches: Vec<PastSearch>,
    /// Searches that no call followed.
    pub fruitless_searches: Vec<PastSearch>,
    pub timeline: Vec<Step>,
}

/// The rows that a report covers.
#[derive(Debug, Default, Clone)]
pub struct UsageFilter {
    /// `None` stands for all time.
    pub since: Option<i64>,
    pub server: Option<String>,
    /// One config's mark, or `None` for all of the home's. The totals of all time have no config.
    pub config: Option<Arc<str>>,
}

impl UsageFilter {
    /// Returns the start of the period, on the whole minute by which calls are counted.
    fn start(&self) -> Option<i64> {
        self.since.map(|since| since - since % MINUTE_MS)
    }

    /// Returns the parameters of [`IN_FILTER`].
    fn parameters(&self) -> (i64, Option<&str>, Option<&str>) {
        let start = self.start().unwrap_or(0);
        (start, self.server.as_deref(), self.config.as_deref())
    }
}

pub fn usage(connection: &Connection, filter: &UsageFilter) -> Result<UsageRows> {
    let all_time = UsageFilter {
        since: None,
        ..filter.clone()
    };
    let charted = UsageFilter {
        since: filter.since.or(Some(now_ms() - CHARTED_MS)),
        ..filter.clone()
    };
    let ever_called = tools(connection, &all_time)?
        .into_iter()
        .filter(|tool| tool.calls > 0)
        .map(|tool| tool.tool_id);
    Ok(UsageRows {
        tools: tools(connection, filter)?,
        ever_called: ever_called.collect(),
        unknown_ids: unknown_ids(connection, filter)?,
        search_count: search_count(connection, filter)?,
        model_searches: model_searches(connection, filter)?,
        recent_searches: searches(connection, filter, false)?,
        fruitless_searches: searches(connection, filter, true)?,
        timeline: timeline(connection, &charted)?,
    })
}

fn model_searches(connection: &Connection, filter: &UsageFilter) -> Result<(i64, i64)> {
    let sql = "SELECT count(reply_tokens), coalesce(sum(reply_tokens), 0) FROM search_log
               WHERE at >= ?1 AND (?2 IS NULL OR config = ?2)";
    connection.query_row(sql, (filter.since.unwrap_or(0), &filter.config), |row| {
        Ok((row.get(0)?, row.get(1)?))
    })
}

/// Reads every tool that was found, viewed or called, most called first.
fn tools(connection: &Connection, filter: &UsageFilter) -> Result<Vec<ToolUsage>> {
    let rows = match filter.since {
        Some(_) => "tool_minutes",
        None => "(SELECT *, 0 AS at, coalesce(?3, '') AS config FROM tool_totals)",
    };
    let sql = format!(
        "SELECT tool_id, sum(search_hits), sum(schema_views), sum(calls), sum(errors),
                sum(duration_ms) / max(sum(calls), 1)
         FROM {rows} WHERE {IN_FILTER} GROUP BY tool_id ORDER BY 4 DESC, 3 DESC, 2 DESC, 1"
    );
    let read = |row: &Row<'_>| {
        Ok(ToolUsage {
            tool_id: row.get(0)?,
            search_hits: row.get(1)?,
            schema_views: row.get(2)?,
            calls: row.get(3)?,
            errors: row.get(4)?,
            mean_ms: row.get(5)?,
        })
    };
    connection
        .prepare_cached(&sql)?
        .query_map(filter.parameters(), read)?
        .collect()
}

fn unknown_ids(connection: &Connection, filter: &UsageFilter) -> Result<Vec<UnknownId>> {
    let sql = format!(
        "SELECT tool_id, count(*) FROM call_log WHERE NOT is_known AND {IN_FILTER}
         GROUP BY tool_id ORDER BY 2 DESC, 1"
    );
    let read = |row: &Row<'_>| {
        Ok(UnknownId {
            tool_id: row.get(0)?,
            calls: row.get(1)?,
        })
    };
    connection
        .prepare_cached(&sql)?
        .query_map(filter.parameters(), read)?
        .collect()
}

fn search_count(connection: &Connection, filter: &UsageFilter) -> Result<i64> {
    connection.query_row(
        "SELECT count(*) FROM search_log WHERE at >= ? AND config = coalesce(?, config)",
        (filter.start().unwrap_or(0), filter.config.as_deref()),
        |row| row.get(0),
    )
}

/// Reads the newest searches; with `fruitless`, only those that no call followed.
fn searches(
    connection: &Connection,
    filter: &UsageFilter,
    fruitless: bool,
) -> Result<Vec<PastSearch>> {
    let sql = "SELECT at, query, results, chosen_id, workspace FROM search_log
               WHERE at >= ?1 AND config = coalesce(?2, config)
                   AND (NOT ?3 OR chosen_id IS NULL AND query <> '')
               ORDER BY at DESC LIMIT ?4";
    let read = |row: &Row<'_>| {
        Ok(PastSearch {
            at: row.get(0)?,
            query: row.get(1)?,
            results: row.get(2)?,
            chosen_id: row.get(3)?,
            workspace: row.get(4)?,
        })
    };
    let (start, _, config) = filter.parameters();
    connection
        .prepare_cached(sql)?
        .query_map((start, config, fruitless, LISTED_SEARCHES), read)?
        .collect()
}

/// Counts the calls of a period in equal steps of whole minutes. Steps lie on a fixed grid, so that
/// a chart does not flicker as time passes, and the first may be cut short by the period's start.
fn timeline(connection: &Connection, filter: &UsageFilter) -> Result<Vec<Step>> {
    let now = now_ms();
    let (start, server, config) = filter.parameters();
    let minutes = (now - start) / MINUTE_MS;
    let width = ((minutes + CHART_STEPS - 1) / CHART_STEPS).max(1) * MINUTE_MS;
    let first = start / width;
    let last = (now / width).max(first);
    let mut timeline = Vec::from_iter((first..=last).map(|step| Step {
        at: (step * width).max(start),
        ..Step::default()
    }));
    // A call from before the clock was set back goes into the last step.
    let mut statement = connection.prepare_cached(&format!(
        "SELECT min(at / ?4, ?5), sum(calls), sum(errors), sum(duration_ms) / max(sum(calls), 1)
         FROM tool_minutes WHERE {IN_FILTER} GROUP BY 1"
    ))?;
    let mut rows = statement.query((start, server, config, width, last))?;
    while let Some(row) = rows.next()? {
        if let Some(step) = timeline.get_mut((row.get::<_, i64>(0)? - first) as usize) {
            step.calls = row.get(1)?;
            step.errors = row.get(2)?;
            step.mean_ms = row.get(3)?;
        }
    }
    Ok(timeline)
}

/// Reads each server's latest event of each kind, newest first. So a server that keeps failing
/// takes no more room than one that failed once.
pub fn server_events(connection: &Connection, filter: &UsageFilter) -> Result<Vec<ServerEvent>> {
    // Beside `max`, SQLite takes the other columns from the row that has the maximum.
    let sql = format!(
        "SELECT at, server, event, detail, count(*), cause, max(rowid) AS latest FROM server_log
         WHERE {IN_FILTER} GROUP BY server, event ORDER BY latest DESC LIMIT {LISTED_EVENTS}"
    );
    let read = |row: &Row<'_>| {
        let detail: String = row.get(3)?;
        let cause = row
            .get_ref(5)?
            .as_str_or_null()?
            .and_then(|it| serde_json::from_str(it).ok());
        Ok(ServerEvent {
            at: row.get(0)?,
            server: row.get(1)?,
            event: row.get(2)?,
            cause: cause.unwrap_or_else(|| Cause::quoting(&detail)),
            detail,
            times: row.get(4)?,
        })
    };
    connection
        .prepare_cached(&sql)?
        .query_map(filter.parameters(), read)?
        .collect()
}
