//! Writes the planned changes to clients' files, with the backups and receipts that undo them.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io};

use super::error::EditorError;
use super::plan::file_edit::FileEdit;
use super::plan::uninstall::Restoration;
use super::read::receipt::Receipt;
use crate::base::digest;
use crate::base::files::{self, AtPath, FileError};
use crate::base::home::Home;

/// The one client's file that has a lock: a folder beside it, which its holder keeps touching.
const LOCKED_FILE: &str = ".claude.json";
const LOCK_IS_STALE: Duration = Duration::from_secs(10);
const LOCK_WAIT: Duration = Duration::from_secs(15);

/// Keeps a client from saving its file, until it is dropped.
struct ClientLock(PathBuf);

impl ClientLock {
    fn take(file: &Path) -> Result<Option<Self>, EditorError> {
        if !file.ends_with(LOCKED_FILE) || !file.exists() {
            return Ok(None);
        }
        let folder = file.with_added_extension("lock");
        let deadline = Instant::now() + LOCK_WAIT;
        while let Err(error) = fs::create_dir(&folder) {
            let age = folder
                .metadata()
                .and_then(|it| it.modified())
                .map(|it| it.elapsed());
            if error.kind() != io::ErrorKind::AlreadyExists {
                return Err(error).at(&folder).map_err(Into::into);
            } else if Instant::now() > deadline {
                return Err(EditorError::Locked(folder));
            } else if matches!(age, Ok(Ok(age)) if age > LOCK_IS_STALE) {
                let _ = fs::remove_dir(&folder);
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(Some(Self(folder)))
    }
}

impl Drop for ClientLock {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.0);
    }
}

/// Copies a file into the home's `backups/`, and returns the copy. `None` if there is no file.
///
/// The copy is not put beside the file, which may hold credentials and stand in a repository.
pub fn back_up(home: &Home, label: &str, path: &Path) -> Result<Option<PathBuf>, FileError> {
    if !path.exists() {
        return Ok(None);
    }
    let content = std::fs::read(path).at(path)?;
    let time = jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S");
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let name = format!("{label}-{time}-{}-{name}", &digest(&content)[..6]);
    let backup = home.root().join("backups").join(name);
    files::write_durably(&backup, &content)?;
    Ok(Some(backup))
}

fn store(home: &Home, receipt: &Receipt) -> Result<(), FileError> {
    let location = receipt.location(home);
    if *receipt == Receipt::empty(&receipt.client, &receipt.path) {
        return remove_if_present(&location);
    }
    files::write_durably(
        &location,
        format!("{:#}", serde_json::json!(receipt)).as_bytes(),
    )
}

fn remove_if_present(path: &Path) -> Result<(), FileError> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error).at(path),
        _ => Ok(()),
    }
}

/// Backs a file up, and writes its receipt and then the file, so that even an interrupted change
/// can be undone. The caller holds the router's lock on edits.
pub fn apply(home: &Home, edit: FileEdit) -> Result<(), EditorError> {
    let FileEdit {
        mut draft,
        receipt,
        earlier,
        ..
    } = edit;
    if Receipt::for_file(home, &earlier.client, &earlier.path)? != earlier {
        return Err(EditorError::Overtaken(earlier.path));
    }
    if !draft.is_changed() {
        return Ok(store(home, &receipt)?);
    }
    let _lock = ClientLock::take(&earlier.path)?;
    let saved = draft.save_with(|draft, text| {
        let mut receipt = receipt.clone();
        let backup = back_up(home, &earlier.client, &earlier.path)?;
        receipt.note_write(&earlier, draft.original(), text, backup);
        Ok::<_, EditorError>(store(home, &receipt)?)
    });
    if saved.is_err() {
        store(home, &earlier)?;
    }
    saved
}

/// Backs a file up, gives it its own entries back, and deletes its receipt.
pub fn apply_restoration(home: &Home, restoration: Restoration) -> Result<(), EditorError> {
    let Restoration {
        receipt,
        mut draft,
        exact,
        ..
    } = restoration;
    let _lock = ClientLock::take(&receipt.path)?;
    back_up(home, &receipt.client, &receipt.path)?;
    let is_restored = match exact.map(|backup| backup.map(fs::read)) {
        Some(Some(Ok(original))) => draft.replace_with(&original)?,
        Some(None) if draft.is_current()? => remove_if_present(&receipt.path).map(|()| true)?,
        _ => false,
    };
    if !is_restored && draft.is_changed() {
        draft.save()?;
    }
    Ok(remove_if_present(&receipt.location(home))?)
}
