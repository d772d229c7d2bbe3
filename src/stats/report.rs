//! Usage over a period, for `tool_stats`, `stats` and the dashboard.

use std::collections::HashSet;

use rusqlite::{Connection, Result, Row};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::event::now_ms;

const CHART_STEPS: i64 = 48;
/// What the chart covers when no period is asked for.
const CHARTED_MS: i64 = 24 * 3_600_000;
const LISTED_SEARCHES: u32 = 10;
const LISTED_EVENTS: u32 = 30;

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
}

/// All that the history knows of a period.
pub struct UsageRows {
    /// Most called first.
    pub tools: Vec<ToolUsage>,
    /// The ids of the tools that were called at any time, also before the period.
    pub ever_called: HashSet<String>,
    pub search_count: i64,
    pub recent_searches: Vec<PastSearch>,
    /// Searches that no call followed.
    pub fruitless_searches: Vec<PastSearch>,
    pub timeline: Vec<Step>,
}

/// Reads the usage of one server or of all, since a time or for all time.
pub fn usage(
    connection: &Connection,
    since: Option<i64>,
    server: Option<&str>,
) -> Result<UsageRows> {
    let from = since.unwrap_or(0);
    let charted_from = since.unwrap_or(now_ms() - CHARTED_MS);
    let ever_called = tools(connection, None, server)?
        .into_iter()
        .filter(|tool| tool.calls > 0)
        .map(|tool| tool.tool_id);
    Ok(UsageRows {
        tools: tools(connection, since, server)?,
        ever_called: ever_called.collect(),
        search_count: search_count(connection, from)?,
        recent_searches: searches(connection, from, false)?,
        fruitless_searches: searches(connection, from, true)?,
        timeline: timeline(connection, charted_from, CHART_STEPS, server)?,
    })
}

/// Reads every tool that was found, viewed or called, most called first. Periods start on a
/// whole minute.
fn tools(
    connection: &Connection,
    since: Option<i64>,
    server: Option<&str>,
) -> Result<Vec<ToolUsage>> {
    let rows = if since.is_some() {
        "tool_minutes WHERE at > ?1 - 60000"
    } else {
        "tool_totals WHERE ?1 IS NULL"
    };
    let sql = format!(
        "SELECT tool_id, sum(search_hits), sum(schema_views), sum(calls), sum(errors),
                sum(duration_ms) / max(sum(calls), 1)
         FROM {rows} AND server = coalesce(?2, server) GROUP BY tool_id ORDER BY 4 DESC, 3 DESC, 2 DESC, 1"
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
        .query_map((since, server), read)?
        .collect()
}

fn search_count(connection: &Connection, since: i64) -> Result<i64> {
    connection.query_row(
        "SELECT count(*) FROM search_log WHERE at >= ?",
        [since],
        |row| row.get(0),
    )
}

/// Reads the newest searches; with `fruitless`, only those that no call followed.
fn searches(connection: &Connection, since: i64, fruitless: bool) -> Result<Vec<PastSearch>> {
    let sql = "SELECT at, query, results, chosen_id, workspace FROM search_log
               WHERE at >= ?1 AND (NOT ?2 OR chosen_id IS NULL AND query <> '') ORDER BY at DESC LIMIT ?3";
    let read = |row: &Row<'_>| {
        Ok(PastSearch {
            at: row.get(0)?,
            query: row.get(1)?,
            results: row.get(2)?,
            chosen_id: row.get(3)?,
            workspace: row.get(4)?,
        })
    };
    connection
        .prepare_cached(sql)?
        .query_map((since, fruitless, LISTED_SEARCHES), read)?
        .collect()
}

/// Counts calls in at most `steps` equal steps of whole minutes, from `since` to now.
fn timeline(
    connection: &Connection,
    since: i64,
    steps: i64,
    server: Option<&str>,
) -> Result<Vec<Step>> {
    let now = now_ms();
    let width = (((now - since) / 60_000 + steps - 1) / steps).max(1) * 60_000;
    let start = (now / width - (steps - 1).min((now - since) / width + 1)) * width;
    let mut timeline: Vec<_> = (start..=now)
        .step_by(width as usize)
        .map(|at| Step {
            at,
            ..Step::default()
        })
        .collect();
    let mut statement = connection.prepare_cached(
        "SELECT (at - ?1) / ?2, sum(calls), sum(errors), sum(duration_ms) / max(sum(calls), 1)
         FROM tool_minutes WHERE at >= ?1 AND server = coalesce(?3, server) GROUP BY 1",
    )?;
    let mut rows = statement.query((start, width, server))?;
    while let Some(row) = rows.next()? {
        if let Some(step) = timeline.get_mut(row.get::<_, i64>(0)? as usize) {
            step.calls = row.get(1)?;
            step.errors = row.get(2)?;
            step.mean_ms = row.get(3)?;
        }
    }
    Ok(timeline)
}

pub fn server_events(connection: &Connection) -> Result<Vec<ServerEvent>> {
    let read = |row: &Row<'_>| {
        Ok(ServerEvent {
            at: row.get(0)?,
            server: row.get(1)?,
            event: row.get(2)?,
            detail: row.get(3)?,
        })
    };
    connection
        .prepare_cached("SELECT * FROM server_log ORDER BY rowid DESC LIMIT ?")?
        .query_map([LISTED_EVENTS], read)?
        .collect()
}
