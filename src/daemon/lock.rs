//! The file lock that makes a daemon the only one for its config.

use std::fs::{File, Metadata, TryLockError};
use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use crate::base::files::{self, AtPath, FileError};
use crate::base::home::Home;
use crate::platform;

const PREDECESSOR_WAIT: Duration = Duration::from_secs(15);
const POLL: Duration = Duration::from_millis(10);

/// Held for the daemon's whole life.
pub(super) struct DaemonLock {
    file: File,
    path: PathBuf,
}

impl DaemonLock {
    /// Takes the lock, waiting for a daemon that is on its way out. `None` if another is running.
    pub fn take(home: &Home) -> Result<Option<Self>, FileError> {
        let path = home.run_file("lock");
        let file = files::lock_file(&path)?;
        let deadline = Instant::now() + PREDECESSOR_WAIT;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Some(Self { file, path })),
                Err(TryLockError::Error(error)) => return Err(error).at(&path),
                Err(TryLockError::WouldBlock) => {}
            }
            let holder_listens = platform::connect(&home.endpoint()).is_ok();
            if holder_listens || Instant::now() >= deadline {
                return Ok(None);
            }
            std::thread::sleep(POLL);
        }
    }

    /// Whether the lock's file is still there. Once it is deleted, another daemon can lock a new
    /// one.
    pub fn is_held(&self) -> bool {
        let modified = |metadata: io::Result<Metadata>| metadata.and_then(|it| it.modified()).ok();
        modified(self.file.metadata()) == modified(self.path.metadata())
    }
}
