//! Listings on disk, by the server's definition as written, so that a window finds tools with nothing running. Blocks.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use crate::base::home::Home;
use crate::base::{HitRate, digest, files};
use crate::downstream::Listing;

#[derive(Clone)]
pub(super) struct Known {
    pub listing: Arc<Listing>,
    pub digest: String,
    pub at: SystemTime,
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

    fn path(&self, launch_digest: &str) -> PathBuf {
        self.folder.join(format!("{launch_digest}.json"))
    }

    pub fn load(&self, launch_digest: &str) -> Option<Known> {
        let path = self.path(launch_digest);
        let known = std::fs::read(&path).ok().and_then(|bytes| {
            let at = path.metadata().ok()?.modified().ok()?;
            Some(Known {
                listing: serde_json::from_slice(&bytes).ok()?,
                digest: digest(&bytes),
                at,
            })
        });
        self.hits.note(known.is_some(), 1);
        known
    }

    pub fn store(&self, launch_digest: &str, listing: Arc<Listing>) -> Known {
        let bytes = serde_json::to_vec(&listing).unwrap_or_default();
        if let Err(error) = files::write_cache(&self.path(launch_digest), &bytes) {
            tracing::warn!(%error, "cannot cache a listing");
        }
        Known {
            listing,
            digest: digest(&bytes),
            at: SystemTime::now(),
        }
    }
}
