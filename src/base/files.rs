//! Reads text as people save it, replaces files atomically, takes locks, and normalises paths.
//!
//! Everything here blocks.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::NamedTempFile;

use super::limits;
use crate::platform;

/// How often a rename is tried again. Windows refuses one while the daemon or a virus scanner is
/// reading the old file.
const RENAME_RETRIES: usize = if cfg!(windows) { 50 } else { 0 };
const RENAME_RETRY_DELAY: Duration = Duration::from_millis(20);

/// An I/O error that says which file it is about.
#[derive(Debug, thiserror::Error)]
#[error("{}: {source}", path.display())]
pub struct FileError {
    pub path: PathBuf,
    pub source: io::Error,
}

impl FileError {
    pub fn is_missing(&self) -> bool {
        self.source.kind() == io::ErrorKind::NotFound
    }
}

/// Turns the error of an [`io::Result`] into a [`FileError`] about `path`.
pub trait AtPath<T> {
    fn at(self, path: &Path) -> Result<T, FileError>;
}

impl<T> AtPath<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T, FileError> {
        self.map_err(|source| FileError {
            path: path.to_owned(),
            source,
        })
    }
}

/// Reads UTF-8, or UTF-16 with a byte order mark. Fails past [`limits::TEXT_FILE_BYTES`].
pub fn decode(source: impl Read) -> io::Result<String> {
    let mut text = String::new();
    let mut decoder = encoding_rs_io::DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(source);
    decoder
        .by_ref()
        .take(limits::TEXT_FILE_BYTES + 1)
        .read_to_string(&mut text)?;
    if text.len() as u64 > limits::TEXT_FILE_BYTES {
        return Err(io::Error::other(format!(
            "larger than {} MiB",
            limits::TEXT_FILE_BYTES >> 20
        )));
    }
    Ok(text)
}

/// Reads a whole text file with [`decode`].
pub fn read_text(path: &Path) -> Result<String, FileError> {
    File::open(path).and_then(decode).at(path)
}

/// Like [`read_text`], for a file that need not exist.
pub fn read_optional(path: &Path) -> Result<Option<String>, FileError> {
    match read_text(path) {
        Err(error) if error.is_missing() => Ok(None),
        other => other.map(Some),
    }
}

/// Replaces a user's file through any symlink, keeping its permissions. A new file is private.
pub fn write_durably(path: &Path, content: &[u8]) -> Result<(), FileError> {
    write_durably_if(path, content, |_| true).map(drop)
}

/// The same, provided that `is_expected` accepts the file that is replaced. Returns whether it did.
pub fn write_durably_if(
    path: &Path,
    content: &[u8],
    is_expected: impl Fn(&Path) -> bool,
) -> Result<bool, FileError> {
    let target = dunce::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let temporary = fill_beside(&target, |file| {
        file.write_all(content)?;
        if let Ok(existing) = fs::metadata(&target) {
            file.set_permissions(existing.permissions())?;
        }
        file.sync_all()
    })?;
    if !is_expected(&target) {
        return Ok(false);
    }
    // Where the two can change places, a save that came after that check is still there to see.
    if target.is_file() && platform::exchange(temporary.path(), &target).is_ok() {
        let is_replaced = is_expected(temporary.path());
        if !is_replaced {
            platform::exchange(temporary.path(), &target).at(&target)?;
        }
        return Ok(is_replaced);
    }
    rename_into_place(temporary, &target).at(&target)?;
    Ok(true)
}

/// Replaces a file that can be made again, so it does not wait for the disk.
pub fn write_cache(path: &Path, content: &[u8]) -> Result<(), FileError> {
    replace(path, |file| file.write_all(content))
}

/// Has `fill` write a temporary file beside `path`, and then renames that over it.
fn replace(path: &Path, fill: impl FnOnce(&mut File) -> io::Result<()>) -> Result<(), FileError> {
    rename_into_place(fill_beside(path, fill)?, path).at(path)
}

fn fill_beside(
    path: &Path,
    fill: impl FnOnce(&mut File) -> io::Result<()>,
) -> Result<NamedTempFile, FileError> {
    let folder = path.parent().unwrap_or(Path::new("."));
    platform::create_private_dir(folder).at(folder)?;
    let mut temporary = NamedTempFile::new_in(folder).at(folder)?;
    fill(temporary.as_file_mut()).at(path)?;
    Ok(temporary)
}

fn rename_into_place(mut temporary: NamedTempFile, path: &Path) -> io::Result<()> {
    let mut retries_left = RENAME_RETRIES;
    while let Err(failure) = temporary.persist(path) {
        if retries_left == 0 {
            return Err(failure.error);
        }
        retries_left -= 1;
        temporary = failure.file;
        std::thread::sleep(RENAME_RETRY_DELAY);
    }
    Ok(())
}

/// Opens a file whose only use is its operating-system lock.
pub fn lock_file(path: &Path) -> Result<File, FileError> {
    let folder = path.parent().unwrap_or(Path::new("."));
    platform::create_private_dir(folder).at(folder)?;
    File::options()
        .create(true)
        .append(true)
        .read(true)
        .open(path)
        .at(path)
}

/// Waits for the lock, and holds it until the file is dropped.
pub fn lock(path: &Path) -> Result<File, FileError> {
    let file = lock_file(path)?;
    file.lock().at(path)?;
    Ok(file)
}

/// Makes a path absolute, and resolves its symlinks as far as it exists.
pub fn canonical(path: &Path) -> PathBuf {
    let absolute = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    dunce::canonicalize(&absolute).unwrap_or_else(|_| in_canonical_folder(&absolute))
}

/// Like [`canonical`], but a symlink at the end stays, so that it can be pointed elsewhere.
pub fn in_canonical_folder(path: &Path) -> PathBuf {
    let absolute = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    match (absolute.parent(), absolute.file_name()) {
        (Some(folder), Some(name)) => canonical(folder).join(name),
        _ => absolute,
    }
}

/// Symbolic links by their location, each with its target as written.
pub type Links = BTreeMap<PathBuf, PathBuf>;

/// Returns a path's canonical form, and adds to `links` every link on the way there.
pub fn follow_links(path: &Path, links: &mut Links) -> io::Result<PathBuf> {
    let real = dunce::canonicalize(path)?;
    for part in path.ancestors() {
        if let Ok(target) = part.components().as_path().read_link() {
            let link = in_canonical_folder(part);
            if links.insert(link.clone(), target.clone()).is_none() {
                follow_links(&link.with_file_name(target), links)?;
            }
        }
    }
    Ok(real)
}

/// Returns a folder's canonical path, unless it cannot be a workspace.
///
/// `/` and the user's home are where editors start a process when they have no project.
pub fn as_workspace(folder: &Path) -> Option<String> {
    let folder = canonical(folder);
    let is_home = std::env::home_dir().is_some_and(|home| canonical(&home) == folder);
    if is_home || folder.parent().is_none() {
        return None;
    }
    Some(folder.to_string_lossy().into_owned())
}

/// Replaces a leading `~` with the user's home folder.
pub fn with_home(text: &str) -> String {
    if let Some(rest) = text.strip_prefix('~')
        && (rest.is_empty() || rest.starts_with(['/', '\\']))
        && let Some(home) = std::env::home_dir()
    {
        format!("{}{rest}", home.display())
    } else {
        text.to_owned()
    }
}
