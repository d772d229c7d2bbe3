//! Downloads a built-in model. A file gets its name only when it is whole and verified.

use std::fs::TryLockError;
use std::path::{Path, PathBuf};
use std::time::Duration;

use sha2::{Digest, Sha256};
use tokio::io::{AsyncWriteExt, BufWriter};

use super::bert::{FILES, WEIGHTS_FILE};
use super::error::EmbeddingError;
use crate::base::files::{self, AtPath};
use crate::base::{blocking, net};

const HUB: &str = "https://huggingface.co";
/// A download fails when nothing has arrived for this long.
const READ_TIMEOUT: Duration = Duration::from_secs(120);
/// The size limit of each file but the weights.
const MAX_SMALL_FILE_BYTES: u64 = 32 << 20;
const WRITE_BUFFER_BYTES: usize = 1 << 20;

/// A model by sentence-transformers that the router knows how to download.
#[derive(Debug, PartialEq)]
pub struct BuiltInModel {
    pub name: &'static str,
    /// The size of the file of weights.
    pub weight_bytes: u64,
    /// SHA-256 of each of [`FILES`].
    digests: [&'static str; 3],
}

pub const ENGLISH: BuiltInModel = BuiltInModel {
    name: "all-MiniLM-L6-v2",
    weight_bytes: 90_868_376,
    digests: [
        "953f9c0d463486b10a6871cc2fd59f223b2c70184f49815e7efbcab5d8908b41",
        "be50c3628f2bf5bb5e3a7f17b1f74611b2561a3a27eeab05e5aa30f411572037",
        "53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db",
    ],
};

pub const MULTILINGUAL: BuiltInModel = BuiltInModel {
    name: "paraphrase-multilingual-MiniLM-L12-v2",
    weight_bytes: 470_641_600,
    digests: [
        "6300193cb75e01cf80c96decef7187dfb33094d97cc1490b7ead6ff134476e4e",
        "2c3387be76557bd40970cec13153b3bbf80407865484b209e655e5e4729076b8",
        "eaa086f0ffee582aeb45b36e34cdd1fe2d6de2bef61f8a559a1bbc9bd955917b",
    ],
};

/// Whether `folder` has all files of a model. It does not check their contents.
pub fn is_complete(folder: &Path) -> bool {
    FILES.iter().all(|name| folder.join(name).is_file())
}

impl BuiltInModel {
    /// Downloads the files that `folder` lacks, from `mirror` or else from Hugging Face.
    ///
    /// `on_progress` gets the share of the weights that has arrived, in percent.
    pub async fn download(
        &self,
        folder: &Path,
        mirror: Option<&str>,
        on_progress: impl Fn(u8),
    ) -> Result<(), EmbeddingError> {
        // All homes share the folder, so another daemon may be downloading to it.
        let lock = files::lock_file(&folder.join(".lock"))?;
        while let Err(TryLockError::WouldBlock) = lock.try_lock() {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }

        let hub = mirror.unwrap_or(HUB).trim_end_matches('/');
        let repository = format!("{hub}/sentence-transformers/{}", self.name);
        for (name, expected_digest) in FILES.into_iter().zip(self.digests) {
            let target = folder.join(name);
            if target.is_file() {
                continue;
            }
            let url = format!("{repository}/resolve/main/{name}");
            let partial = PartialFile(folder.join(format!("{name}.part")));
            let digest = if name == WEIGHTS_FILE {
                let report = |bytes| on_progress((bytes * 100 / self.weight_bytes) as u8);
                save(&url, &partial.0, self.weight_bytes, report).await?
            } else {
                save(&url, &partial.0, MAX_SMALL_FILE_BYTES, |_| {}).await?
            };
            if digest != expected_digest {
                return Err(EmbeddingError::Checksum(name));
            }
            blocking(move || std::fs::rename(&partial.0, &target).at(&target)).await?;
        }
        Ok(())
    }
}

/// A download in progress. Its file is removed when this is dropped, unless it has been renamed.
struct PartialFile(PathBuf);

impl Drop for PartialFile {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.0);
    }
}

/// Saves `url` to `path`, and gives the SHA-256 of what arrived. `on_progress` gets its size.
///
/// It stops, without an error, once more than `max_bytes` have arrived. The caller must check the
/// digest.
async fn save(
    url: &str,
    path: &Path,
    max_bytes: u64,
    on_progress: impl Fn(u64),
) -> Result<String, EmbeddingError> {
    let url =
        url::Url::parse(url).map_err(|_| EmbeddingError::BadUrl("search.mirror or HF_ENDPOINT"))?;
    let client = net::client_for(&url).read_timeout(READ_TIMEOUT).build()?;
    let mut response = client.get(url).send().await?.error_for_status()?;

    let file = tokio::fs::File::create(path).await.at(path)?;
    let mut file = BufWriter::with_capacity(WRITE_BUFFER_BYTES, file);
    let mut hasher = Sha256::new();
    let mut received_bytes = 0;
    while let Some(chunk) = response.chunk().await? {
        hasher.update(&chunk);
        received_bytes += chunk.len() as u64;
        if received_bytes > max_bytes {
            break;
        }
        file.write_all(&chunk).await.at(path)?;
        on_progress(received_bytes);
    }
    file.flush().await.at(path)?;
    file.get_ref().sync_all().await.at(path)?;
    Ok(hex::encode(hasher.finalize()))
}
