//! Listings on disk, so that a session finds tools with nothing running.
//!
//! They are kept by launch digest, which stands for the server's entry as it is written.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use crate::base::home::Home;
use crate::base::{HitRate, LaunchDigest, ListingDigest, files};
use crate::downstream::Listing;

#[derive(Clone)]
pub(super) struct CachedListing {
    pub listing: Arc<Listing>,
    /// Of the listing's content.
    pub digest: ListingDigest,
    /// When the server gave it.
    pub at: SystemTime,
    /// Those of the instance that gave it. They are not stored on disk.
    pub credentials: Option<u64>,
}

pub(super) struct ListingCache {
    folder: PathBuf,
    pub hits: HitRate,
}

impl ListingCache {
    pub fn new(home: &Home) -> Self {
        Self {
            folder: home.cache().join("tools"),
            hits: HitRate::default(),
        }
    }

    fn path(&self, launch_digest: &LaunchDigest) -> PathBuf {
        self.folder.join(format!("{launch_digest}.json"))
    }

    /// Reads a server's listing, if the cache has a readable one. Blocks.
    pub fn load(&self, launch_digest: &LaunchDigest) -> Option<CachedListing> {
        let path = self.path(launch_digest);
        let cached = std::fs::read(&path).ok().and_then(|bytes| {
            let at = path.metadata().ok()?.modified().ok()?;
            Some(CachedListing {
                listing: serde_json::from_slice(&bytes).ok()?,
                digest: ListingDigest::of(&bytes),
                at,
                credentials: None,
            })
        });
        self.hits.note(cached.is_some(), 1);
        cached
    }

    /// Writes a server's listing. A failure is only logged. Blocks.
    pub fn store(&self, launch_digest: &LaunchDigest, listing: Arc<Listing>) -> CachedListing {
        let bytes = serde_json::to_vec(&listing).unwrap_or_default();
        if let Err(error) = files::write_cache(&self.path(launch_digest), &bytes) {
            tracing::warn!(%error, "cannot cache a listing");
        }
        CachedListing {
            listing,
            digest: ListingDigest::of(&bytes),
            at: SystemTime::now(),
            credentials: None,
        }
    }
}
