//! Opens `router.db`: migrates an older one, sets a corrupt one aside and leaves a newer one alone.

use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::limits::Limit;
use rusqlite::{Connection, ErrorCode, OpenFlags};
use rusqlite_migration::{M, Migrations};

use crate::base::files::{self, AtPath, FileError};
use crate::base::home::Home;
use crate::base::{Cause, cause};
use crate::platform;

/// Every version of the schema, oldest first. Append only: a released migration is never edited.
const MIGRATIONS: [M<'static>; 3] = [
    M::up(include_str!("../../migrations/0001_history.sql")),
    M::up(include_str!("../../migrations/0002_call_details.sql")),
    M::up(include_str!("../../migrations/0003_servers.sql")),
];

#[derive(Debug, thiserror::Error)]
#[error("{}", self.cause())]
pub enum HistoryError {
    Newer,
    /// SQLite's own message.
    Sqlite(String),
    Corrupt(String),
    File(#[from] FileError),
    Restarting,
}

impl HistoryError {
    pub fn cause(&self) -> Cause {
        match self {
            Self::Newer => cause!(
                "router.db is from a newer mcp-router, and is left untouched; upgrade to use it"
            ),
            Self::Sqlite(message) | Self::Corrupt(message) => {
                Cause::quoting(format!("router.db: {message}"))
            }
            Self::File(error) => Cause::quoting(error),
            Self::Restarting => cause!("the history is restarting; try again"),
        }
    }
}

impl From<rusqlite::Error> for HistoryError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
                Self::Corrupt(error.to_string())
            }
            _ => Self::Sqlite(error.to_string()),
        }
    }
}

/// The database, opened on first use and made again if it turns out to be corrupt or is deleted.
pub struct Database {
    path: PathBuf,
    connection: Option<Connection>,
    /// Tells the open file from another that takes its place.
    identity: Option<u64>,
    notice: Option<Cause>,
}

impl Database {
    pub fn at(path: PathBuf) -> Self {
        Self {
            path,
            connection: None,
            identity: None,
            notice: None,
        }
    }

    /// Returns a sentence for the user if the file has been corrupt or deleted.
    pub fn notice(&self) -> Option<Cause> {
        self.notice.clone()
    }

    /// Runs `job` on the connection. Blocks.
    pub fn with<T>(
        &mut self,
        job: impl FnOnce(&mut Connection) -> rusqlite::Result<T>,
    ) -> Result<T, HistoryError> {
        let mut connection = match self.connect() {
            Err(HistoryError::Corrupt(_)) => self.start_over()?,
            opened => opened?,
        };
        let outcome = job(&mut connection).map_err(HistoryError::from);
        if matches!(outcome, Err(HistoryError::Corrupt(_))) {
            drop(connection);
            connection = self.start_over()?;
        }
        self.connection = Some(connection);
        outcome
    }

    /// Takes the open connection, or opens the file that is at the path now.
    fn connect(&mut self) -> Result<Connection, HistoryError> {
        let identity = platform::file_identity(&self.path).ok();
        let earlier = match self.connection.take() {
            Some(connection) if identity == self.identity => return Ok(connection),
            earlier => earlier,
        };
        let mut kept = Vec::new();
        if let Some(earlier) = earlier {
            // The pins guard the user, and the deleted file can still be read.
            kept = super::queries::pins(&earlier).unwrap_or_default();
            self.notice = Some(cause!(
                "router.db was deleted or replaced while in use; the pins were kept, and earlier rows are gone"
            ));
        }
        // A deleted home stays deleted.
        let home = self.path.parent().unwrap_or(&self.path);
        std::fs::metadata(home).at(home)?;
        let mut connection = self.open()?;
        if !kept.is_empty() {
            super::writer::write(&mut connection, "", &[], &kept)?;
        }
        Ok(connection)
    }

    fn open(&mut self) -> Result<Connection, HistoryError> {
        let connection = open(&self.path)?;
        self.identity = platform::file_identity(&self.path).ok();
        Ok(connection)
    }

    fn start_over(&mut self) -> Result<Connection, HistoryError> {
        let aside = self
            .path
            .with_extension(format!("db.corrupt-{}", super::event::now_ms()));
        let sibling =
            |path: &Path, suffix: &str| PathBuf::from(format!("{}{suffix}", path.display()));
        std::fs::rename(&self.path, &aside).at(&self.path)?;
        for suffix in ["-wal", "-shm"] {
            let _ = std::fs::rename(sibling(&self.path, suffix), sibling(&aside, suffix));
        }
        self.notice = Some(cause!(
            "router.db was corrupt, and is kept as {path}; a new one is in use",
            path = aside.display()
        ));
        let connection = self.open()?;
        super::writer::note_lost_pins(&connection)?;
        Ok(connection)
    }
}

/// Returns the value of the `config` column in the rows of this home's config.
pub fn config_mark(home: &Home) -> String {
    // The default config is not marked by its path, so that a home can be moved.
    match home.named_config() {
        Some(_) => home.daemon_id(),
        None => String::new(),
    }
}

fn format_of(connection: &Connection) -> rusqlite::Result<usize> {
    let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    Ok(version as usize)
}

fn open(path: &Path) -> Result<Connection, HistoryError> {
    // Daemons of one home may start at the same moment.
    let _turn = files::lock(&path.with_file_name("run").join("migrate.lock"))?;
    let mut connection = Connection::open(path)?;
    connection.busy_timeout(Duration::from_millis(250))?;
    if format_of(&connection)? > MIGRATIONS.len() {
        return Err(HistoryError::Newer);
    }
    // The system caches the file too, so SQLite's own cache can be small.
    connection.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
         PRAGMA journal_size_limit = 8388608; PRAGMA cache_size = -256",
    )?;
    Migrations::from_slice(&MIGRATIONS)
        .to_latest(&mut connection)
        .map_err(|error| HistoryError::Sqlite(error.to_string()))?;
    Ok(connection)
}

/// Opens a connection that can change neither this file nor any other. A file that is missing or
/// in an older format is first brought up to date.
pub fn open_read_only(path: &Path) -> Result<Connection, HistoryError> {
    if !path.exists() {
        open(path)?;
    }
    let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    if format_of(&connection)? < MIGRATIONS.len() {
        open(path)?;
    }
    connection.pragma_update(None, "query_only", true)?;
    // Also stops `VACUUM INTO`.
    connection.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
    Ok(connection)
}
