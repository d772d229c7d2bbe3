//! Downloads one file, and resumes where the connection was cut.
//!
//! What has arrived is kept in `NAME.part`, also from one daemon to the next. The file gets its own
//! name only when it is whole and verified.

use std::path::{Path, PathBuf};
use std::time::Duration;

use reqwest::header::{CONTENT_RANGE, RANGE};
use reqwest::{Client, Response, StatusCode};
use tokio::io::{AsyncWriteExt, BufWriter};
use url::Url;

use super::error::EmbeddingError;
use super::integrity::ModelFile;
use crate::base::files::AtPath;
use crate::base::{blocking, net};

/// A request fails when nothing has arrived for this long.
const READ_TIMEOUT: Duration = Duration::from_secs(120);
/// The pause before the rest of a cut download is asked for.
const RESUME_DELAY: Duration = Duration::from_millis(250);
const WRITE_BUFFER_BYTES: usize = 1 << 20;

/// Downloads `file` from `url`. `on_progress` gets the number of bytes that are there.
///
/// The caller must hold the folder's lock.
pub async fn fetch(
    url: &Url,
    network: &net::Network,
    file: &ModelFile,
    on_progress: &impl Fn(u64),
) -> Result<(), EmbeddingError> {
    let (network, first) = (network.clone(), url.clone());
    let builder = blocking(move || network.client_for(&first)).await?;
    let transfer = Transfer {
        client: builder.read_timeout(READ_TIMEOUT).build()?,
        url,
        file,
        partial: file.path.with_added_extension("part"),
    };
    let has_earlier_part = transfer.saved_bytes().await > 0;
    match transfer.run(on_progress).await {
        // The fault may be in the earlier part, which has now been removed.
        Err(EmbeddingError::Checksum(_)) if has_earlier_part => transfer.run(on_progress).await,
        outcome => outcome,
    }
}

/// The download of one file.
struct Transfer<'a> {
    client: Client,
    url: &'a Url,
    file: &'a ModelFile,
    partial: PathBuf,
}

impl Transfer<'_> {
    /// Asks for the rest of the file while each request gets further, and then installs it.
    async fn run(&self, on_progress: &impl Fn(u64)) -> Result<(), EmbeddingError> {
        let mut saved = self.saved_bytes().await;
        while saved < self.file.bytes {
            let Err(error) = self.request_rest(saved, on_progress).await else {
                break;
            };
            let saved_before = saved;
            saved = self.saved_bytes().await;
            if saved <= saved_before {
                return Err(error);
            }
            tracing::info!(%error, saved, "a model's download was cut; resuming it");
            tokio::time::sleep(RESUME_DELAY).await;
        }
        let file = self.file.clone();
        let partial = self.partial.clone();
        blocking(move || install(&partial, &file)).await
    }

    async fn saved_bytes(&self) -> u64 {
        let metadata = tokio::fs::metadata(&self.partial).await;
        metadata.map_or(0, |metadata| metadata.len())
    }

    /// Saves what follows the first `saved` bytes, or the whole file if the server sends that.
    ///
    /// It succeeds once there is no more to ask for, even if what arrived is the wrong file.
    async fn request_rest(
        &self,
        saved: u64,
        on_progress: &impl Fn(u64),
    ) -> Result<(), EmbeddingError> {
        let mut request = self.client.get(self.url.clone());
        if saved > 0 {
            request = request.header(RANGE, format!("bytes={saved}-"));
        }
        let response = request.send().await?;
        let status = response.status();
        if status == StatusCode::PARTIAL_CONTENT && range_start(&response) == Some(saved) {
            return self.save(response, saved, on_progress).await;
        }
        let is_range_refused = matches!(
            status,
            StatusCode::PARTIAL_CONTENT | StatusCode::RANGE_NOT_SATISFIABLE
        );
        let response = if is_range_refused {
            self.client.get(self.url.clone()).send().await?
        } else {
            response
        };
        if response.status() != StatusCode::OK {
            return Err(EmbeddingError::from_response(response).await);
        }
        self.save(response, 0, on_progress).await
    }

    /// Writes the body of `response` to the partial file, after its first `offset` bytes.
    async fn save(
        &self,
        mut response: Response,
        offset: u64,
        on_progress: &impl Fn(u64),
    ) -> Result<(), EmbeddingError> {
        let path = &self.partial;
        // Without a length, a cut connection looks like the end of the body.
        let is_whole_file =
            response.status() == StatusCode::OK && response.content_length().is_some();
        let mut options = tokio::fs::File::options();
        if offset == 0 {
            options.create(true).write(true).truncate(true);
        } else {
            options.append(true);
        }
        let file = options.open(path).await.at(path)?;
        let mut file = BufWriter::with_capacity(WRITE_BUFFER_BYTES, file);

        let mut saved = offset;
        let outcome = loop {
            let chunk = match response.chunk().await {
                Ok(Some(chunk)) => chunk,
                Ok(None) if is_whole_file || saved == self.file.bytes => break Ok(()),
                Ok(None) => break Err(EmbeddingError::Cut(self.file.name)),
                Err(error) => break Err(error.into()),
            };
            file.write_all(&chunk).await.at(path)?;
            saved += chunk.len() as u64;
            if saved > self.file.bytes {
                break Ok(());
            }
            on_progress(saved);
        };
        file.flush().await.at(path)?;
        file.get_ref().sync_all().await.at(path)?;
        outcome
    }
}

/// Gives the offset at which the body of a partial response starts.
fn range_start(response: &Response) -> Option<u64> {
    let range = response.headers().get(CONTENT_RANGE)?.to_str().ok()?;
    let (start, _rest) = range.strip_prefix("bytes ")?.split_once('-')?;
    start.parse().ok()
}

/// Moves `partial` into the place of `file` if its content is right, and otherwise removes it.
fn install(partial: &Path, file: &ModelFile) -> Result<(), EmbeddingError> {
    if !file.matches(partial) {
        std::fs::remove_file(partial).at(partial)?;
        return Err(EmbeddingError::Checksum(file.name));
    }
    std::fs::rename(partial, &file.path).at(&file.path)?;
    file.remember_check();
    Ok(())
}
