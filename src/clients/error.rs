//! Why a client's files could not be read or changed.

use std::path::PathBuf;

use crate::base::files::FileError;
use crate::config::ConfigError;
use crate::config::edit::EditError;

#[derive(Debug, thiserror::Error)]
pub enum EditorError {
    #[error("`{name}` is no client that the router knows: {known}")]
    UnknownClient { name: String, known: String },
    #[error("{}: damaged; the backups folder has the original", .0.display())]
    DamagedReceipt(PathBuf),
    #[error("{}: another `mcp-router` command changed it just now; try again", .0.display())]
    Overtaken(PathBuf),
    #[error("{}: its client holds this lock; try again", .0.display())]
    Locked(PathBuf),
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Edit(#[from] EditError),
    #[error(transparent)]
    File(#[from] FileError),
}
