//! Listings on disk, so that a session finds tools with nothing running.
//!
//! A window's is kept by what was really started for it. A server's latest is also kept by its
//! launch digest, for overviews that belong to no window.

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use crate::base::home::Home;
use crate::base::{HitRate, ListingDigest, digest, files};
use crate::config::Wrapped;
use crate::downstream::Listing;

/// An older listing is still used, but its server is started to list it again.
const FRESH_FOR: Duration = Duration::from_secs(24 * 3600);
const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 3600);

#[derive(Clone)]
pub(super) struct CachedListing {
    pub listing: Arc<Listing>,
    /// Of the listing's content.
    pub digest: ListingDigest,
    /// When the server gave it.
    pub at: SystemTime,
}

impl CachedListing {
    /// Returns for how much longer it is fresh: for a day, and within its own time to live.
    pub fn fresh_for(&self) -> Duration {
        let ttl = self.listing.ttl_ms.map_or(FRESH_FOR, Duration::from_millis);
        // Version 0.1.0 kept no server info, and masked ordinary values.
        match self.listing.server_info {
            Some(_) => ttl
                .min(FRESH_FOR)
                .saturating_sub(self.at.elapsed().unwrap_or_default()),
            None => Duration::ZERO,
        }
    }
}

pub(super) struct ListingCache {
    folder: PathBuf,
    wrapped: PathBuf,
    pub hits: HitRate,
}

impl ListingCache {
    pub fn new(home: &Home) -> Self {
        Self {
            folder: home.cache().join("tools"),
            wrapped: home.wrapped_notes(),
            hits: HitRate::default(),
        }
    }

    fn path(&self, name: &dyn Display) -> PathBuf {
        self.folder.join(format!("{name}.json"))
    }

    /// Reads a listing, if the cache has a readable one. One that equals a `known` one is not
    /// parsed again. Blocks.
    pub fn load(&self, name: &dyn Display, known: Option<&CachedListing>) -> Option<CachedListing> {
        let path = self.path(name);
        let cached = std::fs::read(&path).ok().and_then(|bytes| {
            let at = path.metadata().ok()?.modified().ok()?;
            let digest = ListingDigest::of(&bytes);
            let listing = match known.filter(|it| it.digest == digest) {
                Some(known) => Arc::clone(&known.listing),
                None => serde_json::from_slice(&bytes).ok()?,
            };
            Some(CachedListing {
                listing,
                digest,
                at,
            })
        });
        self.hits.note(cached.is_some(), 1);
        cached
    }

    /// Deletes the listings that have not been renewed for a long time. Blocks.
    pub fn prune(&self) {
        for file in [&self.folder, &self.wrapped]
            .into_iter()
            .flat_map(|it| it.read_dir())
            .flatten()
            .flatten()
        {
            let age = file
                .metadata()
                .and_then(|it| it.modified())
                .map(|at| at.elapsed());
            if matches!(age, Ok(Ok(age)) if age > KEPT_FOR) {
                let _ = std::fs::remove_file(file.path());
            }
        }
    }

    /// Notes that a window has run a wrapped server. Blocks.
    pub fn note_wrapped(&self, wrapped: &Wrapped) {
        let note = serde_json::json!(wrapped).to_string();
        let _ = files::write_cache(&self.wrapped.join(digest(&note)), note.as_bytes());
    }

    /// Blocks.
    pub fn noted_wrapped(&self) -> Vec<Wrapped> {
        let notes = self.wrapped.read_dir().into_iter().flatten().flatten();
        let read = |note: std::fs::DirEntry| {
            serde_json::from_slice(&std::fs::read(note.path()).ok()?).ok()
        };
        notes.filter_map(read).collect()
    }

    /// Writes a listing under each of these names. A failure is only logged. Blocks.
    pub fn store(&self, names: &[&dyn Display], listing: Arc<Listing>) -> CachedListing {
        let bytes = serde_json::to_vec(&listing).unwrap_or_default();
        for name in names {
            if let Err(error) = files::write_cache(&self.path(name), &bytes) {
                tracing::warn!(%error, "cannot cache a listing");
            }
        }
        CachedListing {
            listing,
            digest: ListingDigest::of(&bytes),
            at: SystemTime::now(),
        }
    }
}
