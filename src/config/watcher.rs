//! Notices that the config may have changed.
//!
//! A watch on the file itself dies with the first save by rename, so the folders are watched: the config's, and that
//! of a symlink's target. A slow poll covers what events miss, such as a folder that does not exist yet.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use notify::{EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::base::files;

/// A save is a burst of events, and one in place has an empty file in the middle.
const QUIET: Duration = Duration::from_millis(50);
const POLL: Duration = Duration::from_millis(750);

type Fingerprint = Vec<Option<(PathBuf, u64, Option<SystemTime>)>>;

fn fingerprint(paths: &[PathBuf]) -> Fingerprint {
    let of = |path: &PathBuf| {
        path.metadata()
            .ok()
            .map(|it| (files::canonical(path), it.len(), it.modified().ok()))
    };
    paths.iter().map(of).collect()
}

/// Calls `changed` once the watch is in place, and after each save of any of `paths`. Never returns.
pub async fn watch(paths: Vec<PathBuf>, changed: impl Fn()) {
    let touched = Arc::new(Notify::new());
    let files_of_interest = Arc::new(Mutex::new(BTreeSet::<PathBuf>::new()));
    let (signal, interest) = (Arc::clone(&touched), Arc::clone(&files_of_interest));
    let on_event = move |event: notify::Result<notify::Event>| {
        if event.is_ok_and(|event| {
            event
                .paths
                .iter()
                .any(|path| interest.lock().contains(path))
        }) {
            signal.notify_one();
        }
    };
    let mut watcher = RecommendedWatcher::new(
        on_event,
        notify::Config::default().with_event_kinds(EventKindMask::CORE),
    )
    .inspect_err(|error| tracing::warn!(%error, "cannot watch the config; polling it instead"))
    .ok();
    let mut watched = BTreeSet::new();
    loop {
        let seen = fingerprint(&paths);
        let targets: BTreeSet<_> = paths
            .iter()
            .flat_map(|path| [path.clone(), files::canonical(path)])
            .collect();
        let folders: BTreeSet<_> = targets
            .iter()
            .filter_map(|path| Some(path.parent()?.to_owned()))
            .collect();
        *files_of_interest.lock() = targets;
        if let Some(watcher) = &mut watcher {
            watched
                .difference(&folders)
                .for_each(|folder: &PathBuf| drop(watcher.unwatch(folder)));
            let is_watched = |folder: &PathBuf| {
                watched.contains(folder)
                    || watcher.watch(folder, RecursiveMode::NonRecursive).is_ok()
            };
            watched = folders.into_iter().filter(is_watched).collect();
        }
        changed();
        while tokio::time::timeout(POLL, touched.notified())
            .await
            .is_err()
            && fingerprint(&paths) == seen
        {}
        // Bounded, so that a file that is written without pause is still read.
        for _ in 0..10 {
            if tokio::time::timeout(QUIET, touched.notified())
                .await
                .is_err()
            {
                break;
            }
        }
    }
}
