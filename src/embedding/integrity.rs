//! Tells whether a model's file has the content that it should.
//!
//! Hashing the weights takes longer than loading them. So a file that has passed gets a note beside
//! it with its time of change, and is read again only once that differs.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use sha2::{Digest, Sha256};

use crate::base::files;

const READ_BUFFER_BYTES: usize = 1 << 20;

/// One file of a built-in model: where it belongs, and what it must hold. Its methods block.
#[derive(Clone)]
pub struct ModelFile {
    pub name: &'static str,
    pub path: PathBuf,
    pub bytes: u64,
    /// SHA-256, in hex.
    pub digest: &'static str,
}

impl ModelFile {
    /// Whether the file is there with the right content. One that cannot be read is not.
    pub fn is_sound(&self) -> bool {
        let Some(note) = self.note() else {
            return false;
        };
        if files::read_text(&self.note_path()).is_ok_and(|stored| stored == note) {
            return true;
        }
        let is_sound = self.matches(&self.path);
        if is_sound {
            self.remember_check();
        }
        is_sound
    }

    /// Whether the file at `path` has the content that this one should.
    pub fn matches(&self, path: &Path) -> bool {
        sha256(path).is_ok_and(|digest| digest == self.digest)
    }

    /// Notes that the file has passed. A failure is ignored, since the folder may be read-only.
    pub fn remember_check(&self) {
        if let Some(note) = self.note() {
            let _ = files::write_cache(&self.note_path(), note.as_bytes());
        }
    }

    /// Removes the note that the file has passed.
    pub fn forget_check(&self) {
        let _ = std::fs::remove_file(self.note_path());
    }

    /// Gives the note for the file as it is now, or `None` if it is missing or of another size.
    fn note(&self) -> Option<String> {
        let metadata = self.path.metadata().ok()?;
        if metadata.len() != self.bytes {
            return None;
        }
        let modified = metadata.modified().unwrap_or(UNIX_EPOCH);
        let since_epoch = modified.duration_since(UNIX_EPOCH).unwrap_or_default();
        Some(format!("{} {}", self.digest, since_epoch.as_nanos()))
    }

    fn note_path(&self) -> PathBuf {
        self.path.with_added_extension("checked")
    }
}

fn sha256(path: &Path) -> io::Result<String> {
    let mut file = File::open(path)?;
    let mut hasher = Sha256::new();
    let mut buffer = vec![0; READ_BUFFER_BYTES];
    loop {
        let count = file.read(&mut buffer)?;
        if count == 0 {
            return Ok(hex::encode(hasher.finalize()));
        }
        hasher.update(&buffer[..count]);
    }
}
