//! Who has called each server.

use std::collections::HashMap;
use std::path::Path;

use super::database::{HistoryError, open_read_only};

/// Reads which clients have called each server, by the names that they gave. Blocks, and needs no
/// daemon.
pub fn callers_by_server(database: &Path) -> Result<HashMap<String, Vec<String>>, HistoryError> {
    let mut callers = HashMap::<String, Vec<String>>::new();
    if database.exists() {
        let database = open_read_only(database)?;
        let mut statement =
            database.prepare("SELECT DISTINCT server, coalesce(client, '') FROM call_log")?;
        for row in statement.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))? {
            let (server, client) = row?;
            callers.entry(server).or_default().push(client);
        }
    }
    Ok(callers)
}
