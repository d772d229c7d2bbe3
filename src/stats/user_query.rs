//! Users' own SQL over the history, on a connection that can change nothing.

use std::path::Path;

use rusqlite::types::ValueRef;
use serde_json::Value;

use super::database::{HistoryError, open_read_only};

#[derive(Debug, thiserror::Error)]
pub enum QueryError {
    #[error("the history is read-only; only queries can run")]
    NotAQuery,
    /// SQLite's own message.
    #[error("{0}")]
    Sql(String),
    #[error(transparent)]
    History(#[from] HistoryError),
}

impl From<rusqlite::Error> for QueryError {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sql(error.to_string())
    }
}

/// The result of a query.
#[derive(Debug)]
pub struct Table {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Value>>,
}

/// Runs one query on the database at `path`. Blocks, and needs no daemon.
pub fn run_user_query(path: &Path, sql: &str) -> Result<Table, QueryError> {
    let database = open_read_only(path)?;
    let mut statement = database.prepare(sql)?;
    // SQLite counts ATTACH and BEGIN as read-only.
    if !statement.readonly() || statement.column_count() == 0 {
        return Err(QueryError::NotAQuery);
    }
    let columns = Vec::from_iter(statement.column_names().map(str::to_owned));
    let read_row = |row: &rusqlite::Row<'_>| {
        (0..columns.len())
            .map(|column| row.get_ref(column).map(to_json))
            .collect()
    };
    let rows = statement
        .query_map([], read_row)?
        .collect::<Result<_, _>>()?;
    Ok(Table { columns, rows })
}

fn to_json(stored: ValueRef<'_>) -> Value {
    match stored {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => number.into(),
        ValueRef::Real(number) => number.into(),
        ValueRef::Text(bytes) => String::from_utf8_lossy(bytes).into(),
        ValueRef::Blob(bytes) => hex::encode(bytes).into(),
    }
}
