//! Vectors on disk, by content. A cache: whatever goes wrong here only costs the time to embed again.

use std::path::PathBuf;
use std::time::Duration;

use rusqlite::{Connection, ErrorCode, OptionalExtension};

use crate::base::blocking;
use crate::platform;
use crate::search::vectors::ToolVector;

const UNUSED_WEEKS: i64 = 10;

#[derive(Clone)]
pub struct Store(pub PathBuf);

fn this_week() -> i64 {
    jiff::Timestamp::now().as_second() / (7 * 86_400)
}

impl Store {
    /// One entry for each key.
    pub async fn get(&self, keys: Vec<String>) -> Vec<Option<ToolVector>> {
        let count = keys.len();
        let read = move |connection: &Connection| {
            let mut select =
                connection.prepare("SELECT vector, used FROM vectors WHERE key = ?")?;
            let mut touch = connection.prepare("UPDATE vectors SET used = ? WHERE key = ?")?;
            let one = |key: &String| {
                let Some((bytes, used)) = select
                    .query_row([key], |row| <(Vec<u8>, i64)>::try_from(row))
                    .optional()?
                else {
                    return Ok(None);
                };
                if used < this_week() {
                    touch.execute((this_week(), key))?;
                }
                Ok(ToolVector::from_bytes(&bytes))
            };
            keys.iter().map(one).collect()
        };
        self.with(read)
            .await
            .unwrap_or_else(|| (0..count).map(|_| None).collect())
    }

    pub async fn put(&self, vectors: Vec<(String, Vec<u8>)>) {
        self.with(move |connection| {
            connection.execute(
                "DELETE FROM vectors WHERE used < ?",
                [this_week() - UNUSED_WEEKS],
            )?;
            let mut insert =
                connection.prepare("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)")?;
            vectors
                .iter()
                .try_for_each(|(key, bytes)| insert.execute((key, this_week(), bytes)).map(drop))
        })
        .await;
    }

    /// Opened for each use, since the cache may be deleted at any time.
    async fn with<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Option<T> {
        let path = self.0.clone();
        blocking(move || {
            platform::create_private_dir(path.parent()?).ok()?;
            let outcome = Connection::open(&path).and_then(|mut connection| {
                connection.busy_timeout(Duration::from_secs(2))?;
                connection.execute_batch(
                    "PRAGMA synchronous = OFF;
                     CREATE TABLE IF NOT EXISTS vectors
                         (key TEXT PRIMARY KEY, used INTEGER NOT NULL, vector BLOB NOT NULL);
                     CREATE INDEX IF NOT EXISTS vectors_used ON vectors (used)",
                )?;
                let transaction = connection.transaction()?;
                let value = job(&transaction)?;
                transaction.commit().map(|()| value)
            });
            let report = |error: &rusqlite::Error| {
                tracing::warn!(%error, "cannot use the vector cache");
                if matches!(
                    error.sqlite_error_code(),
                    Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)
                ) {
                    let _ = std::fs::remove_file(&path);
                }
            };
            outcome.inspect_err(report).ok()
        })
        .await
    }
}
