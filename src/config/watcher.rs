//! Notices that the config may have changed.
//!
//! A watch on the file itself dies with the first save by rename, so the folders are watched: the
//! config's, and that of a symlink's target. A slow poll covers what events miss, such as a folder
//! that does not exist yet.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use notify::{EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::timeout;

use crate::base::files;

/// The pause that ends a save. A save is a burst of events, with the file empty in the middle.
const QUIET_TIME: Duration = Duration::from_millis(50);
/// Bounds the wait for that pause, so that a file that is written without end is still read.
const MAX_EVENTS_PER_SAVE: usize = 10;
const POLL_INTERVAL: Duration = Duration::from_millis(750);

/// Calls `changed` once the watch is in place, and after each save of any of `paths`.
///
/// It never returns.
pub async fn watch(paths: Vec<PathBuf>, changed: impl Fn()) {
    let mut events = FileEvents::new();
    loop {
        let seen = fingerprints(&paths);
        events.follow(&paths);
        changed();
        loop {
            if events.arrives_within(POLL_INTERVAL).await || fingerprints(&paths) != seen {
                break;
            }
        }
        for _ in 0..MAX_EVENTS_PER_SAVE {
            if !events.arrives_within(QUIET_TIME).await {
                break;
            }
        }
    }
}

/// What the poll compares to tell that a file has changed.
#[derive(PartialEq)]
struct Fingerprint {
    target: PathBuf,
    length: u64,
    modified: Option<SystemTime>,
}

impl Fingerprint {
    /// Takes the fingerprint of a file, or returns `None` if it is missing.
    fn of(path: &Path) -> Option<Self> {
        let metadata = path.metadata().ok()?;
        Some(Self {
            target: files::canonical(path),
            length: metadata.len(),
            modified: metadata.modified().ok(),
        })
    }
}

fn fingerprints(paths: &[PathBuf]) -> Vec<Option<Fingerprint>> {
    paths.iter().map(|path| Fingerprint::of(path)).collect()
}

/// The operating system's events about a set of files.
struct FileEvents {
    /// `None` if the system gives no events, which leaves the poll.
    watcher: Option<RecommendedWatcher>,
    watched_folders: BTreeSet<PathBuf>,
    /// The files whose events count. The watcher's thread reads it.
    files: Arc<Mutex<BTreeSet<PathBuf>>>,
    arrived: Arc<Notify>,
}

impl FileEvents {
    fn new() -> Self {
        let files = Arc::new(Mutex::new(BTreeSet::new()));
        let arrived = Arc::new(Notify::new());
        let watcher = start_watcher(Arc::clone(&files), Arc::clone(&arrived));
        if let Err(error) = &watcher {
            tracing::warn!(%error, "cannot watch the config; polling it instead");
        }
        Self {
            watcher: watcher.ok(),
            watched_folders: BTreeSet::new(),
            files,
            arrived,
        }
    }

    /// Points the watch at `paths`, and at the files that they link to now.
    fn follow(&mut self, paths: &[PathBuf]) {
        let mut targets = BTreeSet::new();
        for path in paths {
            targets.insert(path.clone());
            targets.insert(files::canonical(path));
        }
        let parents = targets.iter().filter_map(|path| path.parent());
        let folders: BTreeSet<PathBuf> = parents.map(Path::to_owned).collect();
        *self.files.lock() = targets;

        let Some(watcher) = &mut self.watcher else {
            return;
        };
        for folder in self.watched_folders.difference(&folders) {
            let _ = watcher.unwatch(folder);
        }
        self.watched_folders
            .retain(|folder| folders.contains(folder));
        for folder in folders {
            if !self.watched_folders.contains(&folder)
                && watcher.watch(&folder, RecursiveMode::NonRecursive).is_ok()
            {
                self.watched_folders.insert(folder);
            }
        }
    }

    /// Waits up to `limit` for an event, and returns whether one came.
    async fn arrives_within(&self, limit: Duration) -> bool {
        timeout(limit, self.arrived.notified()).await.is_ok()
    }
}

/// Starts a watcher that signals `arrived` for each event about one of `files`.
fn start_watcher(
    files: Arc<Mutex<BTreeSet<PathBuf>>>,
    arrived: Arc<Notify>,
) -> notify::Result<RecommendedWatcher> {
    let on_event = move |event: notify::Result<notify::Event>| {
        if let Ok(event) = event
            && event.paths.iter().any(|path| files.lock().contains(path))
        {
            arrived.notify_one();
        }
    };
    let config = notify::Config::default().with_event_kinds(EventKindMask::CORE);
    RecommendedWatcher::new(on_event, config)
}
