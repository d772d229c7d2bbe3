//! Events to rows, one transaction a batch.

use std::collections::HashMap;

use rusqlite::{Connection, Transaction, TransactionBehavior, params};

use super::{Event, Outcome, Pin};

/// Small enough that a prune never keeps a report or another daemon waiting for long.
const PRUNED_AT_ONCE: u32 = 20_000;

#[derive(Default)]
struct Counts {
    hits: i64,
    views: i64,
    calls: i64,
    errors: i64,
    duration_ms: f64,
    last_used: Option<i64>,
}

fn split(tool_id: &str) -> (&str, &str) {
    tool_id.split_once("::").unwrap_or(("", tool_id))
}

pub fn write(connection: &mut Connection, config: &str, events: &[Event]) -> rusqlite::Result<()> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let run = |sql: &str, values: &[&dyn rusqlite::ToSql]| {
        transaction.prepare_cached(sql)?.execute(values).map(drop)
    };
    let mut counts: HashMap<(i64, &str), Counts> = HashMap::new();
    let minute = |at: &i64| at - at % 60_000;
    for event in events {
        match event {
            Event::Call(call) => {
                let ((server, tool), origin) = (split(&call.tool_id), &call.origin);
                let duration_ms = call.duration.as_micros() as f64 / 1000.0;
                let (outcome, chars) = (call.outcome.as_str(), call.result_chars as i64);
                run(
                    "INSERT INTO call_log VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                    params![
                        call.at,
                        call.tool_id,
                        server,
                        tool,
                        outcome,
                        duration_ms,
                        chars,
                        origin.client,
                        origin.workspace,
                        config
                    ],
                )?;
                if call.is_known {
                    let counts = counts.entry((minute(&call.at), &call.tool_id)).or_default();
                    counts.calls += 1;
                    counts.errors +=
                        i64::from(!matches!(call.outcome, Outcome::Ok | Outcome::Cancelled));
                    counts.duration_ms += duration_ms;
                    counts.last_used = Some(call.at);
                }
            }
            Event::Search {
                id,
                at,
                query,
                shown,
                origin,
            } => {
                run(
                    "INSERT OR IGNORE INTO search_log VALUES (?, ?, ?, ?, NULL, ?, ?, ?)",
                    params![
                        id,
                        at,
                        query,
                        shown.len() as i64,
                        origin.client,
                        origin.workspace,
                        config
                    ],
                )?;
                shown
                    .iter()
                    .for_each(|tool_id| counts.entry((minute(at), tool_id)).or_default().hits += 1);
            }
            Event::Chosen { search, tool_id } => run(
                "UPDATE search_log SET chosen_id = ? WHERE id = ?",
                params![tool_id, search],
            )?,
            Event::SchemaView { at, tool_id } => {
                counts.entry((minute(at), tool_id)).or_default().views += 1
            }
            Event::Server {
                at,
                server,
                event,
                detail,
            } => {
                run(
                    "INSERT INTO server_log VALUES (?, ?, ?, ?, ?)",
                    params![at, server, event, detail, config],
                )?;
            }
            Event::FirstSeen(pins) => insert_pins(&transaction, pins, "IGNORE")?,
        }
    }
    for (
        (minute, tool_id),
        Counts {
            hits,
            views,
            calls,
            errors,
            duration_ms,
            last_used,
        },
    ) in counts
    {
        const ADD: &str = "search_hits = search_hits + excluded.search_hits,
            schema_views = schema_views + excluded.schema_views, calls = calls + excluded.calls,
            errors = errors + excluded.errors, duration_ms = duration_ms + excluded.duration_ms";
        let (server, tool) = split(tool_id);
        run(
            &format!(
                "INSERT INTO tool_minutes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET {ADD}"
            ),
            params![
                minute,
                tool_id,
                server,
                hits,
                views,
                calls,
                errors,
                duration_ms,
                config
            ],
        )?;
        run(
            &format!(
                "INSERT INTO tool_totals VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET {ADD},
                 last_used = coalesce(max(last_used, excluded.last_used), last_used, excluded.last_used)"
            ),
            params![tool_id, server, tool, hits, views, calls, errors, duration_ms, last_used],
        )?;
    }
    transaction.commit()
}

pub fn insert_pins(
    transaction: &Transaction<'_>,
    pins: &[Pin],
    on_conflict: &str,
) -> rusqlite::Result<()> {
    let mut insert = transaction.prepare_cached(&format!(
        "INSERT OR {on_conflict} INTO pins VALUES (?, ?, ?, ?)"
    ))?;
    pins.iter().try_for_each(|pin| {
        insert
            .execute(params![pin.server, pin.tool, pin.digest, pin.definition])
            .map(drop)
    })
}

/// Deletes some of one config's rows that are older than `before`, and says how many.
pub fn prune_some(connection: &Connection, config: &str, before: i64) -> rusqlite::Result<usize> {
    let mut deleted = 0;
    for table in ["call_log", "search_log", "server_log", "tool_minutes"] {
        let rows = format!("FROM {table} WHERE config = ? AND at <= ?");
        let newest =
            format!("SELECT max(at) FROM (SELECT at {rows} ORDER BY at LIMIT {PRUNED_AT_ONCE})");
        if let Some(newest) = connection.query_row(&newest, (config, before), |row| {
            row.get::<_, Option<i64>>(0)
        })? {
            deleted += connection.execute(&format!("DELETE {rows}"), (config, newest))?;
        }
    }
    Ok(deleted)
}
