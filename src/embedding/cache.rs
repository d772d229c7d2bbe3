//! Keeps tools' embeddings in SQLite, by a digest of the model and the text.
//!
//! It is only a cache: whatever goes wrong here just costs the time to embed again.

use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, ErrorCode, OptionalExtension};

use crate::base::blocking;
use crate::platform;
use crate::search::vectors::ToolEmbedding;

/// An embedding that has gone unused for longer than this is deleted.
const MAX_UNUSED_WEEKS: i64 = 10;

/// The database of embeddings. Its `used` column is the week of a row's last use.
pub struct VectorCache {
    path: PathBuf,
}

impl VectorCache {
    /// Names the database's file, which is created on first use.
    pub fn new(path: PathBuf) -> Self {
        Self { path }
    }

    /// Looks up each key, and marks what it finds as used. The result has an item for each key.
    pub async fn get(&self, keys: Vec<String>) -> Vec<Option<ToolEmbedding>> {
        let count = keys.len();
        let found = self.transact(move |connection| select(connection, &keys));
        match found.await {
            Some(embeddings) => embeddings,
            None => (0..count).map(|_| None).collect(),
        }
    }

    /// Stores serialized embeddings under their keys, and deletes those that are long unused.
    pub async fn put(&self, rows: Vec<(String, Vec<u8>)>) {
        self.transact(move |connection| insert(connection, &rows))
            .await;
    }

    /// Runs `job` in a transaction, off the async thread. Gives `None` if anything fails.
    ///
    /// A corrupt database is deleted, so that the next use starts afresh.
    async fn transact<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Option<T> {
        let path = self.path.clone();
        blocking(move || {
            platform::create_private_dir(path.parent()?).ok()?;
            match open_and_transact(&path, job) {
                Ok(value) => Some(value),
                Err(error) => {
                    tracing::warn!(%error, "cannot use the vector cache");
                    if is_corruption(&error) {
                        let _ = std::fs::remove_file(&path);
                    }
                    None
                }
            }
        })
        .await
    }
}

/// Opens the database for one job, since the cache folder may be deleted at any time.
fn open_and_transact<T>(
    path: &Path,
    job: impl FnOnce(&Connection) -> rusqlite::Result<T>,
) -> rusqlite::Result<T> {
    let mut connection = Connection::open(path)?;
    connection.busy_timeout(Duration::from_secs(2))?;
    connection.execute_batch(
        "PRAGMA synchronous = OFF;
         CREATE TABLE IF NOT EXISTS vectors
             (key TEXT PRIMARY KEY, used INTEGER NOT NULL, vector BLOB NOT NULL);
         CREATE INDEX IF NOT EXISTS vectors_used ON vectors (used)",
    )?;
    let transaction = connection.transaction()?;
    let value = job(&transaction)?;
    transaction.commit()?;
    Ok(value)
}

fn select(
    connection: &Connection,
    keys: &[String],
) -> rusqlite::Result<Vec<Option<ToolEmbedding>>> {
    let mut select = connection.prepare("SELECT vector, used FROM vectors WHERE key = ?")?;
    let mut mark_used = connection.prepare("UPDATE vectors SET used = ? WHERE key = ?")?;
    let this_week = this_week();
    let mut embeddings = Vec::with_capacity(keys.len());
    for key in keys {
        let row = select.query_row([key], |row| <(Vec<u8>, i64)>::try_from(row));
        let Some((bytes, week_used)) = row.optional()? else {
            embeddings.push(None);
            continue;
        };
        if week_used < this_week {
            mark_used.execute((this_week, key))?;
        }
        embeddings.push(ToolEmbedding::from_bytes(&bytes));
    }
    Ok(embeddings)
}

fn insert(connection: &Connection, rows: &[(String, Vec<u8>)]) -> rusqlite::Result<()> {
    let this_week = this_week();
    let oldest_kept = this_week - MAX_UNUSED_WEEKS;
    connection.execute("DELETE FROM vectors WHERE used < ?", [oldest_kept])?;
    let mut insert = connection.prepare("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)")?;
    for (key, bytes) in rows {
        insert.execute((key, this_week, bytes))?;
    }
    Ok(())
}

fn is_corruption(error: &rusqlite::Error) -> bool {
    matches!(
        error.sqlite_error_code(),
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)
    )
}

/// Counts the weeks since the Unix epoch.
fn this_week() -> i64 {
    jiff::Timestamp::now().as_second() / (7 * 86_400)
}
