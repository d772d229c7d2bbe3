//! Every statement that changes the database.

use std::collections::HashMap;

use rusqlite::{Connection, Result, Transaction, TransactionBehavior, params};

use super::event::{CallRecord, Event, Pin};
use crate::base::ToolId;

/// Small enough that a prune never keeps a report or another daemon waiting for long.
const PRUNED_AT_ONCE: u32 = 20_000;
pub const MINUTE_MS: i64 = 60_000;

/// What one batch adds to one tool's totals in one minute.
#[derive(Default)]
struct Counts {
    hits: i64,
    views: i64,
    calls: i64,
    errors: i64,
    duration_ms: f64,
    last_used: Option<i64>,
}

/// A batch's counts, by minute and tool.
#[derive(Default)]
struct Totals<'a>(HashMap<(i64, &'a ToolId), Counts>);

impl<'a> Totals<'a> {
    fn of(&mut self, at: i64, tool_id: &'a ToolId) -> &mut Counts {
        self.0.entry((at - at % MINUTE_MS, tool_id)).or_default()
    }

    fn add_call(&mut self, call: &'a CallRecord) {
        let counts = self.of(call.at, &call.tool_id);
        counts.calls += 1;
        if call.outcome.is_error() {
            counts.errors += 1;
        }
        counts.duration_ms += duration_ms(call);
        counts.last_used = Some(call.at);
    }
}

fn duration_ms(call: &CallRecord) -> f64 {
    call.duration.as_micros() as f64 / 1000.0
}

/// Returns the `server` and `tool` columns of an id.
fn columns(tool_id: &ToolId) -> (&str, &str) {
    tool_id.parts().unwrap_or(("", tool_id))
}

fn execute(connection: &Connection, sql: &str, values: &[&dyn rusqlite::ToSql]) -> Result<()> {
    connection.prepare_cached(sql)?.execute(values)?;
    Ok(())
}

/// Writes a batch in one transaction. A pin is added only if its tool has none.
pub fn write(
    connection: &mut Connection,
    config: &str,
    events: &[Event],
    first_seen: &[Pin],
) -> Result<()> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let mut totals = Totals::default();
    for event in events {
        write_event(&transaction, config, event, &mut totals)?;
    }
    for ((minute, tool_id), counts) in &totals.0 {
        add_to_totals(&transaction, config, *minute, tool_id, counts)?;
    }
    let sql = "INSERT OR IGNORE INTO pins VALUES (?, ?, ?, ?)";
    write_pins(&transaction, sql, first_seen)?;
    transaction.commit()
}

fn write_event<'a>(
    transaction: &Transaction<'_>,
    config: &str,
    event: &'a Event,
    totals: &mut Totals<'a>,
) -> Result<()> {
    match event {
        Event::Call(call) => {
            if call.is_known {
                totals.add_call(call);
            }
            let (server, tool) = columns(&call.tool_id);
            let details = call.details.as_deref();
            execute(
                transaction,
                "INSERT INTO call_log VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                params![
                    call.at,
                    call.tool_id.as_str(),
                    server,
                    tool,
                    call.outcome.as_str(),
                    duration_ms(call),
                    call.result_chars as i64,
                    call.origin.client,
                    call.origin.workspace,
                    config,
                    details.and_then(|it| it.arguments.as_ref()),
                    details.and_then(|it| it.result.as_ref()),
                    call.is_known
                ],
            )
        }
        Event::Search(search) => {
            for tool_id in search.shown.iter() {
                totals.of(search.at, tool_id).hits += 1;
            }
            execute(
                transaction,
                "INSERT OR IGNORE INTO search_log VALUES (?, ?, ?, ?, NULL, ?, ?, ?, NULL)",
                params![
                    search.id,
                    search.at,
                    search.query,
                    search.shown.len() as i64,
                    search.origin.client,
                    search.origin.workspace,
                    config
                ],
            )
        }
        Event::Chosen { search, tool_id } => execute(
            transaction,
            "UPDATE search_log SET chosen_id = ? WHERE id = ?",
            params![tool_id.as_str(), search],
        ),
        Event::Replied { search, tokens } => execute(
            transaction,
            "UPDATE search_log SET reply_tokens = ? WHERE id = ?",
            params![*tokens as i64, search],
        ),
        Event::Servers(names) => {
            let sql =
                "UPDATE known_servers SET removed_at = ? WHERE config = ? AND removed_at IS NULL";
            execute(transaction, sql, params![super::event::now_ms(), config])?;
            let sql = "REPLACE INTO known_servers VALUES (?, ?, NULL)";
            names
                .iter()
                .try_for_each(|name| execute(transaction, sql, params![name, config]))
        }
        Event::SchemaView { at, tool_id } => {
            totals.of(*at, tool_id).views += 1;
            Ok(())
        }
        Event::Server {
            at,
            server,
            kind,
            cause,
        } => execute(
            transaction,
            "INSERT INTO server_log VALUES (?, ?, ?, ?, ?, ?)",
            params![
                at,
                server,
                kind.as_str(),
                cause.to_string(),
                config,
                serde_json::json!(cause).to_string()
            ],
        ),
    }
}

fn add_to_totals(
    transaction: &Transaction<'_>,
    config: &str,
    minute: i64,
    tool_id: &ToolId,
    counts: &Counts,
) -> Result<()> {
    const ADD: &str = "search_hits = search_hits + excluded.search_hits,
        schema_views = schema_views + excluded.schema_views,
        calls = calls + excluded.calls,
        errors = errors + excluded.errors,
        duration_ms = duration_ms + excluded.duration_ms";
    let Counts {
        hits,
        views,
        calls,
        errors,
        duration_ms,
        last_used,
    } = counts;
    let id = tool_id.as_str();
    let (server, tool) = columns(tool_id);
    execute(
        transaction,
        &format!(
            "INSERT INTO tool_minutes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)
             ON CONFLICT DO UPDATE SET {ADD}"
        ),
        params![
            minute,
            id,
            server,
            hits,
            views,
            calls,
            errors,
            duration_ms,
            config
        ],
    )?;
    execute(
        transaction,
        &format!(
            "INSERT INTO tool_totals VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)
             ON CONFLICT DO UPDATE SET {ADD}, last_used =
                 coalesce(max(last_used, excluded.last_used), last_used, excluded.last_used)"
        ),
        params![
            id,
            server,
            tool,
            hits,
            views,
            calls,
            errors,
            duration_ms,
            last_used
        ],
    )
}

fn write_pins(transaction: &Transaction<'_>, sql: &str, pins: &[Pin]) -> Result<()> {
    for pin in pins {
        let values = params![pin.server, pin.tool, pin.digest.to_string(), pin.definition];
        execute(transaction, sql, values)?;
    }
    Ok(())
}

/// Stores `pins` in place of their tools' present ones.
pub fn replace_pins(connection: &mut Connection, pins: &[Pin]) -> Result<()> {
    let transaction = connection.transaction()?;
    write_pins(&transaction, "REPLACE INTO pins VALUES (?, ?, ?, ?)", pins)?;
    transaction.commit()
}

/// Notes that the pins went with a corrupt database.
pub fn note_lost_pins(connection: &Connection) -> Result<()> {
    let sql = "REPLACE INTO pins VALUES (?, '', '', '')";
    execute(connection, sql, params![super::queries::LOST_PINS])
}

/// Stores a registered tool in place of any with its id.
pub fn register(connection: &Connection, tool_id: &str, definition: &str) -> Result<()> {
    let sql = "REPLACE INTO registrations VALUES (?, ?)";
    execute(connection, sql, params![tool_id, definition])
}

/// Deletes some of one config's rows that are older than `before`, and says how many.
pub fn prune_some(connection: &Connection, config: &str, before: i64) -> Result<usize> {
    let mut deleted = 0;
    for table in ["call_log", "search_log", "server_log", "tool_minutes"] {
        let rows = format!("FROM {table} WHERE config = ? AND at <= ?");
        let sql =
            format!("SELECT max(at) FROM (SELECT at {rows} ORDER BY at LIMIT {PRUNED_AT_ONCE})");
        let newest: Option<i64> = connection.query_row(&sql, (config, before), |row| row.get(0))?;
        if let Some(newest) = newest {
            deleted += connection.execute(&format!("DELETE {rows}"), (config, newest))?;
        }
    }
    // A wrapped server's pins have its package after its name.
    let removed = "SELECT server FROM known_servers GROUP BY server HAVING count(removed_at) = count(*) AND max(removed_at) <= ?";
    let sql = format!(
        "DELETE FROM pins WHERE substr(server, 1, instr(server || '::', '::') - 1) IN ({removed})"
    );
    Ok(deleted + connection.execute(&sql, [before])?)
}
