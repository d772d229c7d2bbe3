//! Queries that let a daemon carry on where the last one stopped: pins, registered tools, and
//! the calls and searches that ranking learns from.

use std::collections::HashMap;

use rusqlite::{Connection, OptionalExtension, Result};

use super::event::Pin;
use crate::base::DefinitionDigest;
use crate::secrets::MASK;

/// What a listed tool is compared with.
#[derive(PartialEq)]
pub struct StoredPin {
    pub digest: DefinitionDigest,
    /// The pinned definition, only if something is masked in it.
    pub masked_definition: Option<String>,
}

/// The digest of each pin, by server and then by tool.
pub type StoredPins = HashMap<String, HashMap<String, StoredPin>>;

/// The server name whose pin says that all others went with a corrupt database. No real server
/// can have it.
pub const LOST_PINS: &str = "";

pub fn pin_digests(connection: &mut Connection) -> Result<StoredPins> {
    let mut digests = StoredPins::new();
    let sql = "SELECT server, tool, digest, iif(instr(definition, ?), definition, NULL) FROM pins";
    let mut statement = connection.prepare(sql)?;
    let mut rows = statement.query([MASK])?;
    while let Some(row) = rows.next()? {
        digests.entry(row.get(0)?).or_default().insert(
            row.get(1)?,
            StoredPin {
                digest: DefinitionDigest::stored(row.get(2)?),
                masked_definition: row.get(3)?,
            },
        );
    }
    Ok(digests)
}

pub fn pinned_definition(
    connection: &Connection,
    server: &str,
    tool: &str,
) -> Result<Option<String>> {
    connection
        .query_row(
            "SELECT definition FROM pins WHERE server = ? AND tool = ?",
            [server, tool],
            |row| row.get(0),
        )
        .optional()
}

pub fn registrations(connection: &mut Connection) -> Result<Vec<String>> {
    connection
        .prepare("SELECT definition FROM registrations ORDER BY rowid")?
        .query_map([], |row| row.get(0))?
        .collect()
}

pub fn most_used(connection: &mut Connection) -> Result<Vec<String>> {
    let sql = "SELECT tool_id FROM tool_totals WHERE calls > errors
               ORDER BY calls - errors DESC, tool_id LIMIT 1000";
    connection
        .prepare(sql)?
        .query_map([], |row| row.get(0))?
        .collect()
}

pub struct PastCall {
    pub at: i64,
    pub tool_id: String,
    pub succeeded: bool,
    pub workspace: Option<String>,
}

/// Reads the newest calls that say something about their tool, oldest first.
pub fn recent_calls(connection: &Connection, limit: u32) -> Result<Vec<PastCall>> {
    let sql = "SELECT at, tool_id, outcome = 'ok', workspace
               FROM (SELECT * FROM call_log ORDER BY at DESC LIMIT ?)
               WHERE outcome IN ('ok', 'tool_error', 'timeout') AND client IS NOT 'cli' ORDER BY at";
    let read = |row: &rusqlite::Row<'_>| {
        Ok(PastCall {
            at: row.get(0)?,
            tool_id: row.get(1)?,
            succeeded: row.get(2)?,
            workspace: row.get(3)?,
        })
    };
    connection.prepare(sql)?.query_map([limit], read)?.collect()
}

pub struct PastChoice {
    pub at: i64,
    pub query: String,
    pub tool_id: String,
}

/// Reads those of the newest searches that led to a call, oldest first.
pub fn recent_choices(connection: &Connection, limit: u32) -> Result<Vec<PastChoice>> {
    let sql = "SELECT at, query, chosen_id FROM (SELECT * FROM search_log ORDER BY id DESC LIMIT ?)
               WHERE query IS NOT NULL AND chosen_id IS NOT NULL AND client IS NOT 'cli' ORDER BY id";
    let read = |row: &rusqlite::Row<'_>| {
        Ok(PastChoice {
            at: row.get(0)?,
            query: row.get(1)?,
            tool_id: row.get(2)?,
        })
    };
    connection.prepare(sql)?.query_map([limit], read)?.collect()
}

/// Reads every pin whole.
pub fn pins(connection: &Connection) -> Result<Vec<Pin>> {
    let mut statement = connection.prepare("SELECT server, tool, digest, definition FROM pins")?;
    let pins = statement.query_map([], |row| {
        Ok(Pin {
            server: row.get(0)?,
            tool: row.get(1)?,
            digest: DefinitionDigest::stored(row.get(2)?),
            definition: row.get(3)?,
        })
    })?;
    pins.collect()
}
