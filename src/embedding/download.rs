//! Fetches a built-in model: verified, and in place only when whole.

use std::path::{Path, PathBuf};
use std::time::Duration;

use sha2::{Digest, Sha256};
use tokio::io::AsyncWriteExt;

use super::SemanticError;
use crate::base::files::{self, AtPath};
use crate::base::{blocking, net};
use crate::embedding::bert::FILES;

const HUB: &str = "https://huggingface.co";
const STALL: Duration = Duration::from_secs(120);
/// For each file but the weights.
const SMALL_FILE_BYTES: u64 = 32 << 20;

#[derive(Debug, PartialEq)]
pub struct Published {
    pub name: &'static str,
    pub weight_bytes: u64,
    /// SHA-256 of each of [`FILES`].
    digests: [&'static str; 3],
}

pub const ENGLISH: Published = Published {
    name: "all-MiniLM-L6-v2",
    weight_bytes: 90_868_376,
    digests: [
        "953f9c0d463486b10a6871cc2fd59f223b2c70184f49815e7efbcab5d8908b41",
        "be50c3628f2bf5bb5e3a7f17b1f74611b2561a3a27eeab05e5aa30f411572037",
        "53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db",
    ],
};

pub const MULTILINGUAL: Published = Published {
    name: "paraphrase-multilingual-MiniLM-L12-v2",
    weight_bytes: 470_641_600,
    digests: [
        "6300193cb75e01cf80c96decef7187dfb33094d97cc1490b7ead6ff134476e4e",
        "2c3387be76557bd40970cec13153b3bbf80407865484b209e655e5e4729076b8",
        "eaa086f0ffee582aeb45b36e34cdd1fe2d6de2bef61f8a559a1bbc9bd955917b",
    ],
};

pub fn is_complete(folder: &Path) -> bool {
    FILES.iter().all(|name| folder.join(name).is_file())
}

impl Published {
    /// `progress` gets the share of the weights that has arrived, in percent.
    pub async fn fetch(
        &self,
        folder: &Path,
        mirror: Option<&str>,
        progress: impl Fn(u8),
    ) -> Result<(), SemanticError> {
        // Homes share the folder, so another daemon may be at it.
        let lock = files::lock_file(&folder.join(".lock"))?;
        while let Err(std::fs::TryLockError::WouldBlock) = lock.try_lock() {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        for (name, digest) in FILES
            .into_iter()
            .zip(self.digests)
            .filter(|(name, _)| !folder.join(name).is_file())
        {
            let address = format!(
                "{}/sentence-transformers/{}/resolve/main/{name}",
                mirror.unwrap_or(HUB).trim_end_matches('/'),
                self.name
            );
            let partial = Partial(folder.join(format!("{name}.part")));
            let is_weights = name == FILES[2];
            let report = |bytes| {
                if is_weights {
                    progress((bytes * 100 / self.weight_bytes) as u8)
                }
            };
            let limit = if is_weights {
                self.weight_bytes
            } else {
                SMALL_FILE_BYTES
            };
            if save(&address, &partial.0, limit, report).await? != digest {
                return Err(SemanticError::Checksum(name));
            }
            let target = folder.join(name);
            blocking(move || std::fs::rename(&partial.0, &target).at(&target)).await?;
        }
        Ok(())
    }
}

struct Partial(PathBuf);

impl Drop for Partial {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.0);
    }
}

/// Gives the SHA-256 of what it saved.
async fn save(
    address: &str,
    path: &Path,
    limit: u64,
    progress: impl Fn(u64),
) -> Result<String, SemanticError> {
    let url = url::Url::parse(address)
        .map_err(|_| SemanticError::BadUrl("search.mirror or HF_ENDPOINT"))?;
    let client = net::client_for(&url).read_timeout(STALL).build()?;
    let mut response = client.get(url).send().await?.error_for_status()?;
    let mut file =
        tokio::io::BufWriter::with_capacity(1 << 20, tokio::fs::File::create(path).await.at(path)?);
    let (mut hasher, mut saved) = (Sha256::new(), 0);
    while let Some(chunk) = response.chunk().await? {
        hasher.update(&chunk);
        saved += chunk.len() as u64;
        if saved > limit {
            break;
        }
        file.write_all(&chunk).await.at(path)?;
        progress(saved);
    }
    file.flush().await.at(path)?;
    file.get_ref().sync_all().await.at(path)?;
    Ok(hex::encode(hasher.finalize()))
}
